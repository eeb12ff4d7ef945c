"""5,000 samples against 500 passes: the time, and how often a block is decoded. Simulated data."""

import shutil
from collections import Counter

import numpy as np
import odc.stac
import pandas as pd
import pyproj
import pystac
import xarray as xr
from archive import simulated_archive
from harness import DATA, check, once, record
from map_peers import load_items

import chla_cloud as cc
from chla_cloud.imagery.blocks import Blocks

archive, area = simulated_archive(500, 576)
shutil.rmtree(DATA / "matched", ignore_errors=True)
job = cc.Job(
    area=area,
    dates=[2019, 2024],
    sensor="sentinel-2",
    output=DATA / "matched",
    catalog=archive / "items.json",
    samples=DATA / "samples.csv",
)
listing, random = cc.search(job), np.random.default_rng(0)
west, south, east, north = listing.area.bounds
stations = pd.DataFrame(
    {
        "station": range(100),
        "lon": random.uniform((west + east) / 2, east, 100),
        "lat": random.uniform(south, north, 100),
    }
)
samples = stations.sample(5000, replace=True, random_state=0)
samples.assign(
    date=random.choice([one.day for one in listing], 5000), chla=random.lognormal(2, 1, 5000)
).to_csv(DATA / "samples.csv", index=False)
cc.open_reflectance(job)  # builds the water mask

decoded, decode = Counter(), Blocks._decode
Blocks._decode = lambda self, *at: decoded.update([(self._dataset.name, at[0])]) or decode(self, *at)
seconds, rerun = (once(lambda: cc.matchups(job)) for _ in range(2))
print(f"A rerun takes {rerun:.1f} s")


def with_odc():
    """The median of 3 x 3 pixels that SCL calls water."""
    items = [pystac.Item.from_dict(item) for item in load_items(archive)]
    cube = odc.stac.load(items, groupby="solar_day", dtype="uint16", nodata=0, chunks={})
    rows = pd.read_csv(DATA / "samples.csv")
    x, y = pyproj.Transformer.from_crs(4326, cube.odc.crs.epsg, always_xy=True).transform(rows.lon, rows.lat)
    down, across = (steps.ravel() for steps in np.mgrid[-20:21:20, -20:21:20])
    places = {"x": (("sample", "box"), x[:, None] + across), "y": (("sample", "box"), y[:, None] + down)}
    places["time"] = "sample", pd.to_datetime(rows.date).to_numpy()
    boxes = cube.sel(
        {name: xr.DataArray(values, dims=dims) for name, (dims, values) in places.items()}, method="nearest"
    ).compute()
    return boxes.where(boxes.SCL == 6).median("box")


record("matchups", "Python", "5,000 samples, 500 passes", seconds, "odc-stac", once(with_odc))
check("most decodings of one block, both runs together", max(decoded.values()), at_most=1)
