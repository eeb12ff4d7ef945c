"""A large simulated archive for the benchmarks, written once."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import shapely
from harness import DATA

from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.demo.coast import Coast
from chla_cloud.imagery.grid import Grid, Window

BANDS = ("coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir08", "swir16")


def simulated_archive(passes=72, size=3072, shore=0.42):
    """The folder, and the area that covers it."""
    folder = DATA / (f"coast-{passes}x{size}" + f"-shore{shore}" * (shore != 0.42))
    coast, grid = Coast(size, size, shore=shore), Grid("EPSG:32631", 500_000, 4_400_000, 20, size, size)
    if not (folder / "items.json").exists():
        print(f"Simulating {passes} passes in {folder}", flush=True)
        days = [date(2019, 1, 9) + timedelta(days=2190 // passes * step) for step in range(passes)]
        with ThreadPoolExecutor(2) as pool:
            items = list(pool.map(lambda day: write_scene(folder, day, coast.scene(day, BANDS), grid), days))
        write_items(folder / "items.json", items)
    area = folder / "area.geojson"
    area.write_text(shapely.to_geojson(grid.outline(Window(0, 0, size, size)).buffer(-5e-5)))
    return folder, area
