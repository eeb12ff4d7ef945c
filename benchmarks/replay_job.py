"""A few replays through the ordinary job, on small scenes painted with the real spectra, beside the tables'."""

import json
import logging
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
from harness import check
from replay_waters import PASSES, draw, split, true_percents

import chla_cloud as cc
from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.job.sensors import SENTINEL_2

PLANTED = [0, 0, 4, -4, 7, -7, 12, -12]
SIDE = 16  # pixels of a zone's square, of which the middle ones are reported on
GRID = Grid("EPSG:32631", 500_000, 4_400_000, 20, SIDE, SIDE * len(PLANTED))


def paint_job(folder, table, model):
    items, bands = [], [band for band in SENTINEL_2.bands if band in table]
    for time, rows in table.groupby("time"):
        scene = {band: np.tile(rows[band].to_numpy().repeat(SIDE), (SIDE, 1)) for band in bands}
        if "nir08" not in scene:
            scene["nir08"] = scene["nir"]
        items.append(write_scene(folder, time.date(), scene | {"scl": np.full(GRID.shape, 6, "uint8")}, GRID))
    write_items(folder / "items.json", items)
    model.save(folder / "model.safetensors")
    squares = [GRID.outline(Window(5, SIDE * zone + 5, 11, SIDE * zone + 11)) for zone in range(len(PLANTED))]
    names = {"name": [f"zone {zone}" for zone in range(len(PLANTED))]}
    geopandas.GeoDataFrame(names, geometry=squares, crs=4326).to_file(folder / "zones.geojson")
    job = {"area": GRID.outline(Window(0, 0, *GRID.shape)).bounds, "dates": ["2016", "2025"], "output": "out"}
    job |= {
        "sensor": "sentinel-2",
        "catalog": "items.json",
        "zones": "zones.geojson",
        "model": "model.safetensors",
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    return cc.Job.load(folder / "job.yaml")


def both_ways(water):
    model, _, unseen = split(water, 0)
    painted = unseen.assign(predicted=model.predict(unseen.assign(platform="sentinel-2a")))
    table = draw(painted, PLANTED, 0, PASSES[::2])
    with tempfile.TemporaryDirectory() as folder:
        job = paint_job(Path(folder), table, model)
        cc.map(job)
        by_job = cc.analyse(job)
        days = pd.read_csv(Path(folder) / "out/zones.csv")
    columns = ["verdict", "percent_per_year", "percent_low", "percent_high"]
    result = by_job[columns].join(cc.zone_trends(table, model=model)[columns], rsuffix="_table")
    kept = days["mean"].count() / len(table)
    return result.assign(water=water, truth=true_percents(table), passes_kept=kept)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    zones = pd.concat(map(both_ways, ("Mattamuskeet", "Falls Lake", "Lake Erie")), ignore_index=True)
    print(zones.round(2).to_string())
    print(f"The same verdict in {(zones.verdict == zones.verdict_table).sum()} of {len(zones)} zones")
    rated = zones.dropna()
    apart = (rated.percent_per_year - rated.percent_per_year_table).abs().median()
    check("median distance between the job's rate and the table's, % a year", apart, at_most=0.5)
    held = rated.truth.between(rated.percent_low, rated.percent_high).mean()
    check("the job's intervals that hold the truth, %", 100 * held, at_least=85)
