"""Small simulated archives whose every pixel the test chooses."""

import json
from datetime import date
from functools import cache

import numpy as np
import shapely
import xarray as xr
from typer.testing import CliRunner

import chla_cloud as cc
from chla_cloud.cli import app
from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.demo.optics import surface_reflectance, water_reflectance
from chla_cloud.imagery.grid import Grid, Window

BANDS = ("blue", "green", "red", "rededge1", "nir08", "swir16")
CLASSES = {"plants": 4, "soil": 5, "cloud": 9, "scum": 4}


@cache
def simulated_model():
    return cc.train(simulated_samples(BANDS[:-1], 600), kind="gbdt")


def chla(*arguments):
    """Run the command in this process."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def water(shape, concentration=8.0, bands=BANDS):
    scene = {band: np.zeros(shape) + water_reflectance(band, concentration, 4.0) + 0.002 for band in bands}
    return scene | {"scl": np.full(shape, 6, "uint8")}


def paint(scene, where, surface, scl=None):
    for band, values in scene.items():
        values[where] = (scl or CLASSES[surface]) if band == "scl" else surface_reflectance(band, surface)
    return scene


class Lake:
    """Water with a shore ten pixels wide to the west."""

    def __init__(self, folder, height=60, width=80):
        self.folder = folder
        self.grid = Grid("EPSG:32631", 500_000, 4_400_000, 20, height, width)
        self.items = []

    def scene(self, concentration=8.0):
        return paint(water(self.grid.shape, concentration), np.s_[:, :10], "plants")

    def add(self, day, scene=None, *, grid=None, name="a", **properties):
        folder = self.folder / name
        item = write_scene(folder, date.fromisoformat(str(day)), scene or self.scene(), grid or self.grid)
        item["id"] += f"_{name}"
        item["properties"] |= properties
        for asset in item["assets"].values():
            asset["href"] = f"{name}/{asset['href']}"
        self.items.append(item)
        return item

    def link_to(self, address):
        """Have the items point at a server that holds this folder."""
        for item in self.items:
            for asset in item["assets"].values():
                asset["href"] = asset["href"] if "://" in asset["href"] else f"{address}/{asset['href']}"

    def file(self, item, key):
        return self.folder / item["assets"][key]["href"]

    def job_file(self, **settings):
        write_items(self.folder / "items.json", self.items)
        outline = self.grid.outline(Window(0, 0, *self.grid.shape))
        (self.folder / "area.geojson").write_text(shapely.to_geojson(outline))
        simulated_model().save(self.folder / "model.safetensors")
        usual = {"area": "area.geojson", "dates": ["2018-01-01", "2025-12-31"], "sensor": "sentinel-2"}
        usual |= {"output": "out", "catalog": "items.json", "model": "model.safetensors"}
        (self.folder / "job.yaml").write_text(json.dumps(usual | settings, default=str))
        return self.folder / "job.yaml"

    def job(self, **settings):
        return cc.Job.load(self.job_file(**settings))

    def mapped(self, **settings):
        job = self.job(**settings)
        cc.map(job)
        return cc.open_cube(job.output).load()


def snapshot(folder):
    """Every stored result, byte for byte."""
    files = (
        path
        for path in folder.rglob("*")
        if path.is_file() and path.name not in ("run.json", ".lock", ".journal.json")
    )
    return {path: path.read_bytes() for path in files}


def same_days(a, b):
    for name in ("chla", "flags"):
        xr.testing.assert_identical(a[name], b[name])
