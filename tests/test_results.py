"""What `chla analyse` and `chla export` leave in the output folder."""

import json
import subprocess
import sys
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import shapely
import xarray as xr
from support.lake import Lake, chla, water

import chla_cloud as cc
from chla_cloud.demo.optics import water_reflectance
from chla_cloud.imagery.grid import Window
from chla_cloud.store.cube_reader import ObservedDays


def passes_cf(path):
    checker = Path(sys.executable).with_name("compliance-checker")
    checked = subprocess.run(
        [checker, "-t", "cf:1.11", "-c", "lenient", path], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


@pytest.mark.xdist_group("demo")
def test_the_demos_verdicts(demo):
    zones = pd.read_csv(demo / "zone_trends.csv", index_col="zone")
    assert zones.verdict.to_dict() == {"North Bay": "rising", "South Bay": "falling", "Offshore": "stable"}
    np.testing.assert_allclose(zones.percent_per_year, [8, -6, 0], atol=1)
    np.testing.assert_allclose(zones.field_percent_per_year, [8, -6, 0], atol=2)
    assert pd.read_csv(demo / "trend_classes.csv").area_km2.sum() == pytest.approx(21.1, abs=0.2)


@pytest.mark.xdist_group("demo")
def test_exports(demo):
    assert chla("export", demo.parent / "job.yaml").exit_code == 0
    folder = demo / "export"
    for name in ("chla", "trend", "seasons", "summary"):
        passes_cf(folder / f"{name}.nc")
    assert np.array_equal(xr.open_dataset(folder / "chla.nc").chla, cc.open_cube(demo).chla, equal_nan=True)
    mean = xr.open_zarr(demo / "summary.zarr")["mean"]
    with rasterio.open(folder / "summary_mean.tif") as file:
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.crs, file.transform) == (
            "COG",
            mean.rio.crs,
            mean.rio.transform(),
        )
        assert np.array_equal(file.read(1), mean, equal_nan=True)
    with rasterio.open(folder / "trend_trend_class.tif") as file:
        assert file.colormap(1)[6][:3] == (178, 24, 43)
    with rasterio.open(folder / "summary_mean_colour.tif") as file:
        assert np.array_equal(file.read_masks(1) > 0, mean.notnull())
        assert sum(file.colormap(1)[0]) > sum(file.colormap(1)[254])
    listed = {
        asset.href
        for item in pystac.ItemCollection.from_file(folder / "items.json")
        for asset in item.assets.values()
    }
    assert listed == {path.name for path in folder.iterdir()} - {"items.json"}


def test_the_stores_equal_the_functions_from_one_reading(tmp_path, monkeypatch):
    lake, random = Lake(tmp_path, 270, 300), np.random.default_rng(0)
    for year in range(2019, 2024):
        for month in (2, 7):
            lake.add(date(year, month, 1), lake.scene(random.uniform(3, 20, lake.grid.shape)))
    names = ["=1+1", "吐露港 <b>"]
    outline = shapely.geometry.mapping(lake.grid.outline(Window(100, 100, 270, 300)))
    features = [{"type": "Feature", "properties": {"name": name}, "geometry": outline} for name in names]
    (tmp_path / "zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    cube = lake.mapped()

    reads, read = Counter(), ObservedDays.read
    monkeypatch.setattr(ObservedDays, "read", lambda self, *key: reads.update([str(key)]) or read(self, *key))
    assert cc.analyse(lake.job(zones="zones.geojson", fill=True)).zone.tolist() == names
    assert set(reads.values()) == {1}
    for store, expected in (
        ("trend", cc.trend(cube.chla)),
        ("seasons", cc.seasons(cube.chla)),
        ("summary", cc.summary(cube.chla)),
    ):
        stored = xr.open_zarr(tmp_path / f"out/{store}.zarr")
        for name in expected:
            np.testing.assert_allclose(stored[name], expected[name], rtol=1e-6)
    zones = pd.read_csv(tmp_path / "out/zone_trends.csv")
    assert zones.zone.tolist() == ["'=1+1", names[1]]
    inside = cc.summary(cube.chla)["mean"][100:, 100:]
    np.testing.assert_allclose(
        zones.loc[0, ["min", "max", "mean"]].astype(float),
        [inside.min(), inside.max(), inside.mean()],
        rtol=1e-4,
    )


def test_a_trend_that_sediment_could_have_made_is_inconclusive(lake):
    for step, day in enumerate(date(year, month, 1) for year in range(2018, 2026) for month in (1, 4, 7, 10)):
        scene = water(lake.grid.shape)
        for band in scene.keys() - {"scl"}:
            scene[band][:] = water_reflectance(band, 8 * 1.02**step, 2 * 1.06**step) + 0.002
        lake.add(day, scene)
    cc.run(lake.job())
    zone = pd.read_csv(lake.folder / "out/zone_trends.csv").iloc[0]
    assert (zone.verdict, "sediment" in zone.reason) == ("inconclusive", True)


@pytest.mark.parametrize("form", ["netcdf", "zarr in other units"])
def test_somebody_elses_25_year_cube(real_data, tmp_path, form):
    path = real_data / "imagery/chl_occci_oahu_1998_2022/occci_chl_monthly.nc"
    chlor = xr.open_dataset(path).chlor_a.load()
    if form != "netcdf":
        path = tmp_path / "other.zarr"
        other = (chlor / 1e6).assign_attrs(units="kg m-3").expand_dims(depth=[0.0]).drop_encoding()
        other.rename(latitude="lat", longitude="lon").to_dataset(name="CHL").to_zarr(path, zarr_format=2)
    (tmp_path / "south.geojson").write_text(shapely.to_geojson(shapely.box(-158.3, 21.1, -157.6, 21.25)))
    result = chla(
        "analyse", path, "--output", tmp_path / "out", "--zones", tmp_path / "south.geojson", "--json"
    )
    (zone,) = json.loads(result.stdout)
    assert zone["n_years"] == 25
    assert 0.05 < zone["mean"] < 0.3
    np.testing.assert_allclose(
        xr.open_zarr(tmp_path / "out/trend.zarr").slope, cc.trend(chlor).slope, atol=1e-6
    )

    assert chla("export", tmp_path / "out").exit_code == 0
    passes_cf(tmp_path / "out/export/trend.nc")
    with rasterio.open(tmp_path / "out/export/summary_mean.tif") as file:
        expected = cc.summary(chlor)["mean"].sel(latitude=21.2, longitude=201.8, method="nearest")
        assert next(file.sample([(-158.2, 21.2)]))[0] == pytest.approx(expected.item(), rel=1e-5)
