"""The time and memory of `chla analyse`, and how they grow with the area and the dates. Simulated cubes."""

import json
import shutil
from datetime import date, timedelta

import numpy as np
from archive import simulated_archive
from harness import DATA, check, time_process

import chla_cloud as cc
from chla_cloud.store.cube import CubeWriter
from chla_cloud.store.output import holding


def build(folder, size, days):
    """Twelve simulated passes are mapped. The other days are copies of those, since only their size matters."""
    archive, area = simulated_archive(12, size)
    settings = {
        "area": area,
        "dates": [2015, 2026],
        "sensor": "sentinel-2",
        "output": "out",
        "catalog": archive / "items.json",
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "job.yaml").write_text(json.dumps(settings, default=str))
    job = cc.Job.load(folder / "job.yaml")
    cc.map(job)
    passes = cc.search(job)
    spread = {
        date(2015, 1, 1) + timedelta(days=int(step)) for step in np.linspace(0, 4380, days - len(passes))
    }
    new = sorted(spread - {one_pass.day for one_pass in passes})
    mapped = np.random.default_rng(0).choice([one_pass.day for one_pass in passes], len(new))
    with holding(job.folder) as output:
        cube = CubeWriter(output)
        cube.adopt({day: cube.stored_day(model) for day, model in zip(new, mapped, strict=True)})


usage = {}
for name, size, days in (
    ("warm-up", 768, 120),
    ("usual", 768, 120),
    ("10 x the area", 2432, 120),
    ("10 x the dates", 768, 1200),
):
    build(DATA / "analysis", size, days)
    usage[name] = used = time_process("-m", "chla_cloud", "analyse", DATA / "analysis/job.yaml")
    print(
        f"{name:15} {size} px square, {days} dates: {used.seconds:5.1f} s {used.peak_gb:5.2f} GB", flush=True
    )
for name in list(usage)[2:]:
    check(f"memory at {name}", usage[name].peak_gb / usage["usual"].peak_gb, at_most=1.5)
