import json
from dataclasses import replace

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from PIL import Image
from rasterio.crs import CRS

import chla_cloud as cc
from chla_cloud.imagery.grid import Window
from chla_cloud.report import cogs


@pytest.mark.parametrize("is_big", [False, True])
def test_gdal_reads_a_sparse_cog_and_its_overviews(tmp_path, monkeypatch, is_big):
    monkeypatch.setattr(cogs, "CLASSIC_BYTES", 0 if is_big else cogs.CLASSIC_BYTES)
    random, expected = np.random.default_rng(0), np.full((700, 1100), np.nan, "float32")
    transform = rasterio.Affine(20, 0, 500_000, 0, -20, 4_400_000)
    header = cogs.CogHeader(
        expected.shape, CRS.from_epsg(32631), transform, expected.dtype, np.nan, {"a": "é"}
    )
    with cogs.CogWriter(tmp_path / "map.tif", header) as writer:
        for window in (Window(3, 5, 150, 140), Window(300, 601, 303, 604), Window(650, 1000, 700, 1100)):
            expected[window.slices] = random.uniform(1, 9, window.shape)
            writer.done_above(window.top)
            writer.add(window, expected[window.slices])
        writer.finish()

    with rasterio.open(tmp_path / "map.tif") as file:
        assert (file.crs, file.transform, file.tags()["a"]) == (header.crs, transform, "é")
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4, 8])
        assert np.array_equal(file.read(1), expected, equal_nan=True)
        assert file.get_tag_item("BLOCK_OFFSET_5_0", "TIFF", bidx=1) is None
    with rasterio.open(tmp_path / "map.tif", overview_level=0) as file:
        halved = xr.DataArray(expected).coarsen(dim_0=2, dim_1=2).mean()
        np.testing.assert_allclose(file.read(1), halved, rtol=1e-6)
    with Image.open(tmp_path / "map.tif") as image:
        assert (image.size, image.n_frames) == ((1100, 700), 4)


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
        assert (
            "has not been validated on this water" in exported.chla.accuracy
            or "Tested on" in exported.chla.accuracy
        )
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


def test_a_users_export_folder_is_left_alone(lake):
    lake.add("2021-01-01")
    cc.map(job := lake.job())
    for name, command in (("export/mine.txt", cc.export), ("figures/mine.png", cc.write_report)):
        (job.output / name).parent.mkdir()
        (job.output / name).write_text("mine")
        with pytest.raises(cc.InputError, match="did not write"):
            command(job)
        assert (job.output / name).read_text() == "mine"
    assert not (job.output / "trend.zarr").exists()
