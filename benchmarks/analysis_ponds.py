"""The analysis, report and export of scattered ponds, beside one lake of the same area. Simulated.

With `--ponds 20000 --alone` it gives the memory that a country's lakes take.
"""

import argparse
import json
import os
import shutil
from datetime import date, timedelta

import geopandas
import numpy as np
import shapely
from harness import DATA, check, record, time_process
from rasterio.features import rasterize

from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.demo.optics import water_reflectance
from chla_cloud.imagery.grid import Grid

BANDS = ("coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir08", "swir16")
SCENES = 3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--ponds", type=int, default=300)
parser.add_argument("--km", type=int, default=120)
parser.add_argument("--passes", type=int, default=100)
parser.add_argument("--alone", action="store_true", help="only the ponds, and only their analysis")
given = parser.parse_args()

folder, random = DATA / f"ponds-{given.ponds}-{given.km}", np.random.default_rng(0)
grid = Grid("EPSG:32631", 440_000, 4_500_000, 20, 50 * given.km, 50 * given.km)
across = int(np.ceil(np.sqrt(given.ponds)))
spacing = 1000 * given.km / across
radius = min(250, spacing / 6)
places = np.column_stack(np.divmod(random.permutation(across**2)[: given.ponds], across))
offsets = (places + random.uniform(0.2, 0.8, places.shape)) * spacing * (1, -1)
ponds = shapely.buffer(shapely.points(offsets + grid.transform * (0, 0)), radius, quad_segs=4)
lake = shapely.Point(grid.transform * (grid.width / 2, grid.height / 2)).buffer(
    np.sqrt(shapely.area(ponds).sum() / np.pi)
)


class Scene(dict):
    """Water everywhere, which varies only where it is mapped. A band is made when it is written."""

    def items(self):
        wet = rasterize([*ponds] if given.alone else [*ponds, lake], grid.shape, transform=grid.transform) > 0
        chla = random.lognormal(random.normal(2, 0.3), 0.2, np.count_nonzero(wet))
        for band in BANDS:
            values = np.full(grid.shape, water_reflectance(band, 8.0, 4.0) + 0.002, "float32")
            values[wet] = water_reflectance(band, chla, 4.0) + 0.002
            yield band, values
        yield "scl", np.full(grid.shape, 6, "uint8")


stored = folder / f"scenes{'-alone' if given.alone else ''}" / "scenes.json"
if not stored.exists():
    days = [date(2016, 1, 1 + number) for number in range(SCENES)]
    write_items(stored, [write_scene(stored.parent, day, Scene(), grid) for day in days])
scenes, items = json.loads(stored.read_text())["features"], []
for step in range(given.passes):
    scene, day = scenes[random.integers(SCENES)], date(2016, 1, 5) + timedelta(2190 * step // given.passes)
    properties = scene["properties"] | {"datetime": f"{day}T10:30:00Z"}
    items.append(scene | {"id": f"SIMULATED_{day:%Y%m%d}", "properties": properties})
write_items(stored.with_name("items.json"), items)


def measure(name, shapes, commands):
    """The seconds of the commands, their peak memory, and the files and bytes that they add to the cube."""
    names = [f"{name} {number}" for number in range(len(shapes))]
    geopandas.GeoDataFrame({"name": names}, geometry=list(shapes), crs=grid.crs).to_file(
        folder / f"{name}.gpkg"
    )
    job, output = folder / f"{name}.yaml", folder / name
    settings = {"area": f"{name}.gpkg", "dates": [2016, 2021], "sensor": "sentinel-2", "output": name}
    job.write_text(json.dumps(settings | {"catalog": str(stored.with_name("items.json"))}))
    shutil.rmtree(output, ignore_errors=True)
    time_process("-m", "chla_cloud", "map", job)
    mapped = set(output.rglob("*"))
    used = {command: time_process("-m", "chla_cloud", command, job) for command in commands}
    for command, usage in used.items():
        record(
            command,
            "command",
            f"{name}, {len(shapes)} over {given.km} km, {given.passes} passes",
            usage.seconds,
        )
    sizes = [path.stat().st_size for path in set(output.rglob("*")) - mapped if path.is_file()]
    print(f"{name}: {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB", flush=True)
    return (
        sum(usage.seconds for usage in used.values()),
        max(usage.peak_gb for usage in used.values()),
        sum(sizes),
    )


if given.alone:
    _, peak, _ = measure("ponds", ponds, ["analyse"])
    check("GB a core", peak / os.cpu_count(), at_most=2)
else:
    commands = ["analyse", "report", "export"]
    measure("warm-up", ponds[:1], commands)
    lake_seconds, _, lake_bytes = measure("lake", [lake], commands)
    pond_seconds, _, pond_bytes = measure("ponds", ponds, commands)
    check("the ponds' time over the lake's", pond_seconds / lake_seconds, at_most=2.5)
    check("the ponds' bytes over the lake's", pond_bytes / lake_bytes, at_most=2.5)
