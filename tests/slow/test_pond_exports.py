import json
from dataclasses import replace

import geopandas
import numpy as np
import rasterio
import shapely
import xarray as xr

import chla_cloud as cc
from chla_cloud.imagery.grid import Window


def test_scattered_ponds_over_a_shorter_period(lake):
    lake.grid, random = replace(lake.grid, height=1100, width=1100), np.random.default_rng(0)
    corners = [(20, 40), (250, 500), (505, 900), (700, 100), (1070, 600), (1040, 1060), (800, 1030)]
    ponds = [lake.grid.outline(Window(0, 0, 24, 24).shifted(*corner)) for corner in corners]
    geopandas.GeoSeries(ponds, crs=4326).to_file(lake.folder / "ponds.gpkg")
    for day in ("2020-01-01", "2020-06-01", "2021-01-01"):
        lake.add(day, lake.scene(random.uniform(3, 20, lake.grid.shape)))
    cc.map(lake.job(area="ponds.gpkg"))
    job = lake.job(area="ponds.gpkg", dates=["2018", "2020"])
    folder = cc.export(job, daily=True)

    accuracy = cc.load_model(lake.folder / "model.safetensors").accuracy
    cube = cc.open_cube(job).sel(time="2020").load()
    with xr.open_dataset(folder / "chla.nc") as exported:
        assert exported.sizes["time"] == 2
        for name in ("chla", "flags", "surface"):
            assert exported[name].dtype == cube[name].dtype
            np.testing.assert_array_equal(exported[name], cube[name])
        assert exported.chla.accuracy == exported.accuracy == accuracy
    for store in ("summary", "seasons", "trend"):
        with xr.open_dataset(folder / f"{store}.nc") as exported:
            for name, stored in xr.open_zarr(job.output / f"{store}.zarr").drop_vars("spatial_ref").items():
                np.testing.assert_array_equal(exported[name], stored)
    with rasterio.open(folder / "chla_2020-06-01.tif") as file:
        assert np.array_equal(file.read(1), cube.chla[1], equal_nan=True)
        assert file.tags()["accuracy"] == accuracy
    with rasterio.open(folder / "summary_count.tif") as file:
        assert np.array_equal(file.read(1), cube.chla.count("time"))
    with rasterio.open(folder / "summary_mean_colour.tif") as file:
        mean, levels = xr.open_zarr(job.output / "summary.zarr")["mean"].values, file.read(1)
        assert (np.diff(levels[mean > 0][np.argsort(mean[mean > 0])].astype(int)) >= 0).all()
        assert (levels[np.isnan(mean)] == file.nodata).all()
    item = json.loads((folder / "items.json").read_text())["features"][0]
    assert item["properties"]["end_datetime"].startswith("2020-06-01")
    assert accuracy in item["properties"]["description"]
    assert shapely.box(*item["bbox"]).buffer(1e-4).covers(shapely.union_all(ponds))
    assert (folder / "summary_mean.tif").stat().st_size < 4 * 4 * cube.chla[0].count() + 20_000
