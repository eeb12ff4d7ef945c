"""5,000 samples against 500 passes: the time, and how often a block is decoded. Simulated data."""

import shutil
import time
from collections import Counter

import numpy as np
import pandas as pd
from archive import simulated_archive
from harness import DATA, check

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
Blocks._decode = lambda self, *at: decoded.update([(self._dataset.name, at)]) or decode(self, *at)
for run in ("first run", "rerun"):
    start = time.perf_counter()
    table = cc.matchups(job)
    print(f"{run}: {len(table)} matchups from {len(listing)} passes in {time.perf_counter() - start:.1f} s")
check("most decodings of one block, both runs together", max(decoded.values()), at_most=1)
