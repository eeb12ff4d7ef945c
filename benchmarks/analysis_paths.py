"""Trends, seasons, zones, export and the report through each interface, beside xarray, flox and skyborn. Simulated."""

import shutil
import warnings
from pathlib import Path

import analysis_peers as peers
import geopandas
from harness import DATA, best_time, dask_cluster, once, record, time_process
from map_process import prepare_models, time_map, write_job
from scenery import GRID, archive_of, inside
from shapely import to_geojson

import chla_cloud as cc
from chla_cloud.imagery.grid import Window

warnings.simplefilter("ignore")
archive, _, _ = archive_of("a pond")
output, area, model = DATA / "analysed", DATA / "analysed.geojson", prepare_models(archive)
area.write_text(to_geojson(inside(Window(700, 900, 1340, 1540))))
settings = {
    "scenes": {
        "include": [
            str(one.day) for one in cc.search(cc.Job.load(write_job(archive, area, model, output)))[::5]
        ]
    }
}
time_map(archive, area, model, output, **settings)
cells = [
    GRID.outline(Window(top, left, top + 16, left + 25))
    for top in range(700, 1340, 16)
    for left in range(900, 1525, 25)
]
zones = {"1,000 zones": geopandas.GeoDataFrame(geometry=cells, crs=4326), "1 zone": geopandas.read_file(area)}

lazy, plain = cc.open_cube(output).chla, peers.observed(output).chla
inputs = {
    "NumPy": ("128² × 200 dates", lazy[:, :128, :128].load(), plain[:, :128, :128].load()),
    "Dask": ("640² × 200 dates", lazy, plain),
}
for interface, (given, ours, theirs) in inputs.items():
    timed = best_time if interface == "NumPy" else once
    for method in ("seasonal", "seasonal-independent", "original"):
        # The plain test's cost goes by the square of the dates, and the peer would take ten minutes.
        part = (slice(None), slice(128 if method == "original" else None))
        record(
            f"trend {method}",
            interface,
            given.replace("640²", "128 × 640") if method == "original" else given,
            timed(lambda: cc.trend(ours[part], method=method).compute()),
            "xarray + skyborn",
            once(lambda: peers.trend(theirs[part], method).compute()),
        )
    record(
        "seasons",
        interface,
        given,
        timed(lambda: cc.seasons(ours).compute()),
        "xarray + flox",
        timed(lambda: peers.seasons(theirs).compute()),
    )
    values_alone = ours.reset_coords(drop=True).rio.write_crs(ours.rio.crs)  # as the peer has them
    for name, frame in zones.items():
        record(
            "zones with their circumstances",
            interface,
            f"{given}, {name}",
            timed(lambda: cc.zonal(ours, frame)),
        )
        record(
            "zones",
            interface,
            f"{given}, {name}",
            timed(lambda: cc.zonal(values_alone, frame)),
            "rasterio + flox",
            timed(lambda: peers.zonal(theirs, frame).compute().to_dataframe()),
        )

script = Path(peers.__file__)
for name, frame in zones.items():
    frame.to_file(DATA / "zones.geojson")
    job = write_job(archive, area, model, output, zones=DATA / "zones.geojson", **settings)
    shutil.rmtree(output / "monthly.zarr", ignore_errors=True)
    given, peer = (
        f"640² × 200 dates, {name}",
        time_process(script, "analyse", output, DATA / "zones.geojson").seconds,
    )
    record(
        "analyse",
        "command",
        given,
        time_process("-m", "chla_cloud", "analyse", job).seconds,
        "xarray + flox + skyborn",
        peer,
    )
    record("report", "command", given, time_process("-m", "chla_cloud", "report", job).seconds)
record(
    "export",
    "command",
    given,
    time_process("-m", "chla_cloud", "export", job).seconds,
    "xarray + rioxarray",
    time_process(script, "export", output, "").seconds,
)
with dask_cluster(2) as (address, _):
    job = write_job(archive, area, model, output, zones=DATA / "zones.geojson", cluster=address, **settings)
    for _ in range(2):  # the first time, the workers load their libraries
        shutil.rmtree(output / "monthly.zarr")
        seconds = time_process("-m", "chla_cloud", "analyse", job).seconds
    record("analyse", "cluster", given, seconds, "xarray + flox + skyborn, on threads", peer)
