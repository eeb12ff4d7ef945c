"""Simulated field samples for a `Lake`."""

import pandas as pd

from chla_cloud.imagery.grid import transformer


def write_samples(lake, rows):
    """From (station, time, row, column, chla)."""
    table = pd.DataFrame(rows, columns=["station", "date", "row", "column", "chla (ug/L)"])
    x, y = lake.grid.x(table.pop("column").to_numpy()), lake.grid.y(table.pop("row").to_numpy())
    table["lon"], table["lat"] = transformer(lake.grid.crs, "EPSG:4326").transform(x, y)
    table.to_csv(lake.folder / "samples.csv", index=False)
    return {"samples": {"path": "samples.csv", "timezone": "UTC"}, "model": "auto"}
