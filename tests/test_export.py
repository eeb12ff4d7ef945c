import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from PIL import Image
from rasterio.crs import CRS
from support.lake import chla as command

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


def test_a_users_export_folder_is_left_alone(lake):
    lake.add("2021-01-01")
    cc.map(job := lake.job())
    for name, write in (("export/mine.txt", cc.export), ("figures/mine.png", cc.write_report)):
        (job.output / name).parent.mkdir()
        (job.output / name).write_text("mine")
        with pytest.raises(cc.InputError, match="did not write"):
            write(job)
        assert (job.output / name).read_text() == "mine"
    assert not (job.output / "trend.zarr").exists()


def test_another_cube_that_runs_from_south_to_north_is_turned_north_up(tmp_path):
    random = np.random.default_rng(0)
    axes = {
        "time": pd.date_range("2020", periods=3, freq="MS"),
        "lat": np.arange(300) / 100,
        "lon": [10, 10.01, 10.02],
    }
    chla = xr.DataArray(random.uniform(1, 9, (3, 300, 3)), axes, name="chlor_a", attrs={"units": "mg m-3"})
    chla.to_netcdf(tmp_path / "other.nc")
    assert command("analyse", tmp_path / "other.nc", "--output", tmp_path / "out").exit_code == 0
    with rasterio.open(cc.export(tmp_path / "out") / "summary_mean.tif") as file:
        np.testing.assert_allclose(file.bounds, (9.995, -0.005, 10.025, 2.995))
        np.testing.assert_allclose(file.read(1), chla.mean("time")[::-1], rtol=1e-3)
    assert "another product" in cc.write_report(tmp_path / "out").read_text(encoding="utf-8")
