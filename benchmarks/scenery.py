"""Simulated archives unlike the usual coast. Three scenes of each are made; further passes are links to those."""

import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import shapely
from harness import DATA

from chla_cloud.demo.archive import write_cog, write_items, write_scene
from chla_cloud.demo.coast import Coast
from chla_cloud.imagery.grid import Grid, Window, transformer

BANDS = ("coastal", "blue", "green", "red", "nir08", "swir16")
GRID = Grid("EPSG:32631", 500_000, 4_400_000, 20, 2048, 2048)


class River(Coast):
    @property
    def land(self):
        south, east = self._places
        return np.abs(south - 0.5 - 0.35 * np.sin(9 * east)) > 20 / self.height


def plain(coast, grid=GRID, cloud=None):
    return lambda folder, day: [write_scene(folder, day, coast.scene(day, BANDS, cloud), grid)]


def landsat(folder, day):
    grid = replace(GRID, west=500_025, north=4_400_025, pixel_size=30)
    scene = Coast(*grid.shape, seed=2).scene(day, BANDS)
    item, scl = write_scene(folder, day, {}, grid), scene.pop("scl")
    stored = {band: np.rint((values + 0.2) / 2.75e-5).astype("uint16") for band, values in scene.items()}
    stored["qa_pixel"] = np.select([scl == 9, scl == 3, scl >= 6], [22280, 23888, 21952], 21824).astype(
        "uint16"
    )
    stored |= {"qa_radsat": np.zeros_like(scl, "uint16"), "qa_aerosol": np.full_like(scl, 96)}
    for band, values in stored.items():
        write_cog(
            folder / item["id"] / f"{band}.tif",
            values,
            grid,
            blocksize=256,
            nodata=None if "qa" in band else 0,
        )
        item["assets"][band] = placed(item, band, grid)
    item["properties"] |= {"platform": "landsat-8"}
    return [item]


def native(**options):
    """Bands at 10, 20 and 60 m, as providers serve them."""

    def write(folder, day):
        grid = replace(GRID, height=2046, width=2046)
        scene = Coast(*grid.shape, seed=3).scene(day, BANDS)
        item, random = write_scene(folder, day, scene, grid), np.random.default_rng(0)
        for band, key, size in (
            ("coastal", "B01", 60),
            ("blue", "B02", 10),
            ("green", "B03", 10),
            ("red", "B04", 10),
        ):
            values = scene[band][1::3, 1::3] if size == 60 else scene[band].repeat(2, 0).repeat(2, 1)
            values = np.clip(values * 1e4 + random.normal(0, 4, values.shape), 1, None).astype("uint16")
            own = replace(grid, pixel_size=size, height=len(values), width=len(values))
            write_cog(folder / item["id"] / f"{key}.tif", values, own, **options)
            item["assets"][key] = placed(item, key, own)
        return [item]

    return write


def four_tiles(folder, day):
    """Round 6° east, where UTM zones 31 and 32 meet. Neighbours overlap."""
    items = []
    for number, (zone, lon, lat) in enumerate(
        (zone, lon, lat) for zone, lon in ((31, 5.7), (32, 5.97)) for lat in (40, 39.8)
    ):
        x, y = transformer("EPSG:4326", f"EPSG:326{zone}").transform(lon, lat)
        grid = Grid(f"EPSG:326{zone}", x // 20 * 20, y // 20 * 20, 20, 1300, 1400)
        scene = Coast(*grid.shape, seed=number, shore=0.42 if zone == 31 else -1).scene(day, BANDS)
        items.append(item := write_scene(folder / str(number), day, scene, grid))
        item["id"] += f"_T{zone}TA{'ABCD'[number]}"
        for asset in item["assets"].values():
            asset["href"] = f"{number}/{asset['href']}"
    return items


def placed(item, key, grid):
    asset = {"href": f"{item['id']}/{key}.tif", "type": "image/tiff; application=geotiff", "roles": ["data"]}
    return asset | {"proj:shape": grid.shape, "proj:transform": tuple(grid.transform)[:6]}


def inside(window, grid=GRID):
    return grid.outline(window).buffer(-5e-5)


WHOLE = inside(Window(0, 0, 2040, 2040))
CASES = {
    "Landsat": (landsat, 48, inside(Window(0, 5, 3000, 3000))),
    "four tiles in two UTM zones": (four_tiles, 48, shapely.box(5.733, 39.59, 6.27, 39.97)),
    "20 m from 10 m overviews": (native(overviews="auto", blocksize=1024, resampling="average"), 48, WHOLE),
    "20 m from untagged 10 m": (native(nodata=None), 48, WHOLE),
    "open sea": (plain(Coast(2048, 2048, 4, shore=-1)), 48, WHOLE),
    "a thin river": (plain(River(2048, 2048, 5)), 48, WHOLE),
    "90% cloud": (plain(Coast(2048, 2048, 6), cloud=0.9), 48, WHOLE),
    "a pond": (plain(Coast(2048, 2048, 7)), 1000, inside(Window(1500, 1700, 1530, 1740))),
}


def archive_of(name):
    write, passes, area = CASES[name]
    folder = DATA / "".join(letter if letter.isalnum() else "-" for letter in name)
    if not (folder / "items.json").exists():
        made, items = [write(folder, date(2019, month, 1)) for month in (2, 6, 10)], []
        for number in range(passes):
            day = date(2019, 1, 9) + timedelta(days=2100 // passes * number)
            for item in json.loads(json.dumps(made[number % 3])):
                item["id"] += f"_{number}"
                item["properties"] |= {
                    "datetime": f"{day}T10:30:00Z",
                    "eo:cloud_cover": min(item["properties"]["eo:cloud_cover"], 90),
                }
                for asset in item["assets"].values():
                    link = folder / asset["href"].replace(".tif", f"-{number}.tif")
                    link.hardlink_to(folder / asset["href"])
                    asset["href"] = link.relative_to(folder).as_posix()
                items.append(item)
        write_items(folder / "items.json", items)
        (folder / "area.geojson").write_text(shapely.to_geojson(area))
    return folder, folder / "area.geojson", passes
