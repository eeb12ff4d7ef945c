"""What `chla analyse` and `chla export` leave in the output folder."""

import json
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import shapely
import xarray as xr
from support.lake import Lake, chla, simulated_model, water

import chla_cloud as cc
from chla_cloud.demo.coast import FALL, RISE
from chla_cloud.demo.optics import water_reflectance
from chla_cloud.imagery.grid import Window
from chla_cloud.stats.trend import in_field_terms
from chla_cloud.store.csv_files import csv_bytes


def passes_cf(path):
    checker = Path(sys.executable).with_name("compliance-checker")
    checked = subprocess.run(
        [checker, "-t", "cf:1.11", "-c", "lenient", path], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout


@pytest.mark.xdist_group("demo")
def test_the_demos_verdicts(demo):
    zones = pd.read_csv(demo / "zone_trends.csv", index_col="zone")
    assert zones.verdict[["North Bay", "South Bay"]].tolist() == ["rising", "falling"]
    assert zones.verdict["Offshore"] in ("stable", "inconclusive")
    planted = pd.Series({"North Bay": RISE, "South Bay": FALL, "Offshore": 0})
    assert planted.between(zones.percent_low, zones.percent_high).all()
    water_km2 = int(xr.open_zarr(demo / "water.zarr").water.sum()) * 0.02**2
    assert pd.read_csv(demo / "trend_classes.csv").area_km2.sum() == pytest.approx(water_km2, rel=0.05)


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


def test_the_stores_equal_the_functions(tmp_path):
    lake, random = Lake(tmp_path, 270, 300), np.random.default_rng(0)
    for year in range(2019, 2024):
        for month, day in ((2, 1), (7, 1), (7, 21)):
            lake.add(date(year, month, day), lake.scene(random.uniform(3, 20, lake.grid.shape)))
    names = ["=1+1", "吐露港 <b>"]
    outline = shapely.geometry.mapping(lake.grid.outline(Window(100, 100, 270, 300)))
    features = [{"type": "Feature", "properties": {"name": name}, "geometry": outline} for name in names]
    (tmp_path / "zones.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    cube, model = lake.mapped(), simulated_model()

    for method in ("seasonal", "original"):
        job = lake.job(zones="zones.geojson", fill=True, trend={"method": method})
        assert cc.analyse(job).zone.tolist() == names
        stored = xr.open_zarr(tmp_path / "out/trend.zarr", chunks=None)
        for name, expected in in_field_terms(cc.trend(cube.chla, method=method), model.response).items():
            np.testing.assert_allclose(stored[name], expected, rtol=1e-5, err_msg=name)
    summary = cc.summary(cube.chla, levels=model.levels)
    for store, result in (("seasons", cc.seasons(cube.chla, levels=model.levels)), ("summary", summary)):
        stored = xr.open_zarr(tmp_path / f"out/{store}.zarr", chunks=None)
        for name, expected in result.items():
            np.testing.assert_array_equal(stored[name], expected)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out/trend_classes.csv"),
        cc.class_areas(xr.open_zarr(tmp_path / "out/trend.zarr")),
        rtol=1e-4,
    )
    zones = pd.read_csv(tmp_path / "out/zone_trends.csv")
    assert zones.zone.tolist() == ["'=1+1", names[1]]
    inside = summary.isel(y=slice(100, None), x=slice(100, None))
    np.testing.assert_allclose(
        zones.loc[0, ["min", "max", "mean", "p90"]].astype(float),
        [inside["mean"].min(), inside["mean"].max(), inside["mean"].mean(), inside.p90.mean()],
        rtol=1e-4,
    )


def test_tables_are_written_as_pandas_would():
    table = pd.DataFrame(
        {
            "zone": ["banana, nan", 'a "b"\nc', None],
            "value": [1 / 3, np.nan, -2e-12],
            "count": [-1, 2, 3],
            "flag": [True, False, True],
            "day": pd.to_datetime(["2020-01-01", None, "2020-01-03"]),
            "time": pd.to_datetime(["2020-01-01 10:30", "2020-01-02 00:00", None], utc=True),
        }
    )
    for rows in (table, table[:0], pd.concat([table] * 34_000)):
        assert csv_bytes(rows) == rows.to_csv(index=False, float_format="%.7g").encode("utf-8-sig")


def test_a_cube_that_the_results_would_replace_is_refused(tmp_path):
    coordinates = {"time": pd.date_range("2020", periods=2), "lat": [1.0, 2.0], "lon": [1.0, 2.0]}
    xr.DataArray(np.ones((2, 2, 2)), coordinates, name="chla").to_zarr(
        tmp_path / "monthly.zarr", zarr_format=2
    )
    result = chla("analyse", tmp_path / "monthly.zarr", "--output", tmp_path)
    assert (result.exit_code, "would replace" in " ".join(result.output.split())) == (2, True)
    assert xr.open_zarr(tmp_path / "monthly.zarr").chla.sum() == 8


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
