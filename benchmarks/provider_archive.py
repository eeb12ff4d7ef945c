"""A simulated coast in the providers' layouts. A few scenes are made; further passes are links to them."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import shapely
from archive import BANDS
from harness import DATA
from scenery import placed

from chla_cloud.demo.archive import write_cog, write_items, write_scene
from chla_cloud.demo.coast import Coast
from chla_cloud.imagery.grid import Grid, Window

AVERAGED = {"overviews": "auto", "overview_count": 2, "resampling": "average", "level": 6}
LAYOUTS = {
    "15-bit": AVERAGED | {"nbits": 15, "predictor": "no", "blocksize": 512},  # the Planetary Computer's
    "untagged": AVERAGED | {"nbits": 15, "predictor": "no", "blocksize": 512, "nodata": None},
    "16-bit": AVERAGED | {"blocksize": 512},
}
KEYS = dict(
    zip((*BANDS, "scl"), ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B8A", "B11", "SCL"), strict=True)
)
METRES = {"coastal": 60, "blue": 10, "green": 10, "red": 10}
CLOUD = {2: 0.0, 5: 0.12, 8: 0.3, 11: 0.55}  # by month; as much in all as the usual coast has


def stored_bands(coast, day):
    """Each band at its own pixel size, with ESA's offset."""
    random = np.random.default_rng(day.month)
    for band, values in coast.scene(day, BANDS, CLOUD[day.month]).items():
        if METRES.get(band) == 60:
            values = np.pad(values, (0, 2), "edge")[1:-1:3, 1:-1:3]
        elif METRES.get(band) == 10:
            values = values.repeat(2, 0).repeat(2, 1)
            values += 4e-4 * random.standard_normal(values.shape, "float32")
        yield band, values if band == "scl" else np.rint(values * 1e4 + 1000).astype("uint16")


def write_view(folder, grid, options, day):
    item = write_scene(folder, day, {}, grid)
    item["properties"]["eo:cloud_cover"] = 100 * CLOUD[day.month]
    for band, values in stored_bands(Coast(*grid.shape), day):
        own = replace(grid, pixel_size=METRES.get(band, 20), height=len(values), width=len(values))
        layout = options | {"nbits": 8} if band == "scl" else options
        if band not in METRES:
            layout = layout | {"overviews": "none"}  # no row reads them
        write_cog(folder / item["id"] / f"{KEYS[band]}.tif", values, own, **layout)
        item["assets"][KEYS[band]] = placed(item, KEYS[band], own)
    return item


def provider_archive(layout, passes, size):
    """The folder, and the area that covers it. `size` is in pixels of 10 m."""
    folder, grid = DATA / f"{layout}-{size}", Grid("EPSG:32631", 500_040, 4_400_040, 20, size // 2, size // 2)
    if not (folder / "views.json").exists():
        print(f"Simulating {len(CLOUD)} scenes in {folder}", flush=True)
        with ThreadPoolExecutor(2) as pool:
            days = [date(2023, month, 1) for month in CLOUD]
            views = list(pool.map(lambda day: write_view(folder, grid, LAYOUTS[layout], day), days))
        (folder / "views.json").write_text(json.dumps(views))
    items = []
    for number in range(passes):
        item = json.loads((folder / "views.json").read_text())[number % len(CLOUD)]
        item["id"] += f"_{number}"
        item["properties"]["datetime"] = (
            f"{date(2019, 1, 9) + timedelta(days=2190 // passes * number)}T10:30:00Z"
        )
        for asset in item["assets"].values():
            link = folder / asset["href"].replace(".tif", f"-{number}.tif")  # so that no cache knows it again
            if not link.exists():
                link.hardlink_to(folder / asset["href"])
            asset["href"] = link.relative_to(folder).as_posix()
        items.append(item)
    write_items(folder / "items.json", items)
    (folder / "area.geojson").write_text(
        shapely.to_geojson(grid.outline(Window(0, 0, *grid.shape)).buffer(-5e-5))
    )
    return folder, folder / "area.geojson"
