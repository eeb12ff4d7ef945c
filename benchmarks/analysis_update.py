"""What one new pass costs a scheduled job, beside its first run. Whole `chla run`s on a simulated coast."""

import argparse
import json
import shutil
from datetime import date, timedelta

from archive import simulated_archive
from harness import DATA, check, record, time_process

from chla_cloud.demo.archive import OFFSET_BEGINS, write_items

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--passes", type=int, default=500)
parser.add_argument("--pixels", type=int, default=1024, help="across the scene")
given = parser.parse_args()

archive, area = simulated_archive(24, given.pixels)
scenes = [
    item
    for item in json.loads((archive / "items.json").read_text())["features"]
    if item["properties"]["datetime"] < str(OFFSET_BEGINS)
]
folder = DATA / "update"
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir(parents=True)
settings = {"area": area, "dates": [2015, 2021], "sensor": "sentinel-2", "catalog": archive / "repeated.json"}
(folder / "job.yaml").write_text(json.dumps(settings | {"output": "out"}, default=str))


def run(passes):
    """The scenes' files serve in turn for all the dates, since only their size matters."""
    items = []
    for step in range(passes):
        scene, day = scenes[step % len(scenes)], date(2015, 1, 5) + timedelta(2500 * step // given.passes)
        properties = scene["properties"] | {"datetime": f"{day}T10:30:00Z"}
        items.append(scene | {"id": f"SIMULATED_{day:%Y%m%d}", "properties": properties})
    write_items(archive / "repeated.json", items)
    return time_process("-m", "chla_cloud", "run", folder / "job.yaml").seconds


for passes in (8, 9):  # the kernels are compiled
    run(passes)
shutil.rmtree(folder / "out")
first, update = run(given.passes), run(given.passes + 1)
described = f"{given.pixels}² × {given.passes} passes"
record("run, from nothing", "command", described, first)
record("run, one new pass", "command", described, update)
check("one new pass, % of the first run", 100 * update / first, at_most=25)
