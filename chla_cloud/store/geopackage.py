"""The zones with their results, for a GIS."""

from pathlib import Path

import pandas as pd

from chla_cloud.job.zones import Zones

LAYER = "zones"


def write_geopackage(path: Path, zones: Zones, results: pd.DataFrame, changed: pd.Timestamp) -> None:
    """`results` has a row for each zone, in order. Where a name is taken, the user's column gets `_own`."""
    import geopandas
    import pyogrio

    own = pd.DataFrame(zones.frame.drop(columns=zones.frame.geometry.name)).reset_index(drop=True)
    taken = {name.lower() for name in (*results, "geometry")}  # SQLite ignores case

    def unused(name: str) -> str:
        while name.lower() in taken:
            name += "_own"
        taken.add(name.lower())
        return name

    own.columns = [unused(str(name)) for name in own.columns]
    results = results.reset_index(drop=True)
    table = pd.concat([results[["zone"]], own, results.drop(columns="zone")], axis="columns")
    frame = geopandas.GeoDataFrame(table, geometry=list(zones.values()), crs=4326)
    # A fixed date of change, so that the same results give the same bytes.
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": f"{changed:%Y-%m-%d}T00:00:00.000Z"})
    try:
        names = {"FID": unused("fid"), "GEOMETRY_NAME": unused("geom")}
        frame.to_file(path, layer=LAYER, engine="pyogrio", layer_options=names)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})
