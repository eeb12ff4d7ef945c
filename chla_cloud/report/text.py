"""Results in words."""

from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from chla_cloud.analysis.trend import CLASSES
from chla_cloud.catalog.listing import Listing
from chla_cloud.cube.results import TREND
from chla_cloud.imagery.grid import plan_grid


def describe_search(listing: Listing) -> tuple[dict[str, Any], str]:
    grid = plan_grid(listing.area, listing.scenes, listing.job.pixel_size)
    summary: dict[str, Any] = listing.summary() | {
        "grid": {"crs": grid.crs, "resolution": grid.pixel_size, "height": grid.height, "width": grid.width},
        "pixels": grid.height * grid.width * len(listing),
    }
    table = pd.DataFrame(summary["per_year"]).T
    lines = [
        f"{len(listing)} passes in {summary['items']} items, from {listing[0].day} to {listing[-1].day}.",
        table.to_string(),
        *(f"Left out, {reason}: {count}" for reason, count in summary["left_out"].items()),
        f"Grid: {grid.width} x {grid.height} pixels of {grid.pixel_size:g} m in {grid.crs}; "
        f"{summary['pixels'] / 1e6:,.1f} million over all passes, before land and cloud are skipped.",
    ]
    return summary, "\n".join(lines)


def trend_summary(output: Path) -> str:
    trend = xr.open_zarr(output / TREND)
    if "comment" in trend.attrs:
        return trend.attrs["comment"]
    counts = xr.concat(
        [((trend.trend_class == value) & (trend.n > 0)).sum() for value in range(len(CLASSES))], "c"
    )
    shares = (counts / counts.sum()).values
    parts = [
        f"{name.replace('_', ' ')} {share:.0%}"
        for name, share in zip(CLASSES, shares, strict=True)
        if share >= 0.005
    ]
    return f"Trend, as shares of the water: {', '.join(parts) or 'no water was seen clear'}."
