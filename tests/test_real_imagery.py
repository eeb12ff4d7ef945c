"""The whole job on real pixels. The places were read off true-colour pictures of the scenes."""

import json

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from support.lake import chla

import chla_cloud as cc

WITHOUT_GLINT = ["2023-05-11", "2024-05-20", "2024-05-30", "2025-06-09", "2025-09-12"]


def run(real_data, folder, name, sensor, resolution):
    catalog = real_data / "imagery" / name / "items.json"
    area = json.loads(catalog.read_text())["features"][0]["bbox"]
    job = {"area": area, "dates": [2018, 2025], "sensor": sensor, "output": "out", "resolution": resolution}
    (folder / "job.yaml").write_text(json.dumps(job | {"catalog": str(catalog)}))
    result = chla("run", folder / "job.yaml")
    assert result.exit_code == 0
    return cc.open_cube(folder / "out").load(), result.stderr


def on_pixels_of(cube, path):
    """The cube at a source file's pixels, and that file's values."""
    source = rioxarray.open_rasterio(path, masked=True)
    return cube.sel(x=source.x, y=source.y, method="nearest"), source.values


@pytest.mark.parametrize("resolution", [10, 20])
def test_the_parana(real_data, tmp_path, resolution):
    cube, log = run(real_data, tmp_path, "s2_parana_8dates", "sentinel-2", resolution)
    cube, stored = on_pixels_of(cube, real_data / "imagery/s2_parana_8dates/sen2cor/20240530.tif")
    river, fixed, has_value = stored[2] > stored[9], cube.surface.values >= 4, cube.chla.notnull()
    assert fixed[river].mean() >= 0.8
    for day, path in enumerate(sorted(real_data.glob("imagery/s2_parana_8dates/sen2cor/*.tif"))):
        with rasterio.open(path) as file:  # land and the barge, by their swir16
            assert not has_value.values[day, file.read(10, masked=True).filled(0) > 1800].any()
    for day in WITHOUT_GLINT:
        assert has_value.sel(time=day).values[fixed].mean() >= 0.97
    bridge = np.linspace((60, 42), (155, 145), 80).round().astype(int).T
    assert not has_value.values[:, *bridge].any()
    assert not has_value.sel(time="2024-05-20")[168:174, 74:79].any()  # the barge
    cloudy = cube.flags.sel(time="2024-12-16")
    assert (cloudy[5:22, 140:165] & cc.Flag.cloud).all()
    assert (cloudy[18:24, 66:80] & (cc.Flag.shadow | cc.Flag.not_water)).all()
    assert 2 < cube.chla.sel(time=WITHOUT_GLINT).median() < 15

    assert "Too few years" in log
    trend = xr.open_zarr(tmp_path / "out/trend.zarr")
    assert trend.slope.isnull().all() and (trend.trend_class == 0).all()


def test_multi_band_files_are_read_band_by_band(real_data, tmp_path):
    run(real_data, tmp_path, "s2_parana_8dates", "sentinel-2", 10)
    stack = cc.stack(cc.Job.load(tmp_path / "job.yaml")).sel(time="2024-05-30").load()
    stack, stored = on_pixels_of(stack, real_data / "imagery/s2_parana_8dates/sen2cor/20240530.tif")
    np.testing.assert_allclose(stack, (stored - 1000) / 1e4, atol=1e-7)


def test_the_reservoir_keeps_its_arms_and_none_of_its_clouds(real_data, tmp_path):
    cube, _ = run(real_data, tmp_path, "s2_reservoir_brazil_20181224", "sentinel-2", 20)
    folder = real_data / "imagery/s2_reservoir_brazil_20181224"
    cube, (blue,) = on_pixels_of(cube, folder / "B2_20m_20181224.tif")
    with rasterio.open(folder / "B11_20m_20181224.tif") as file:
        swir = file.read(1)
    has_value = cube.chla[0].notnull().values
    assert not has_value[(blue > 1200) | (swir > 1000)].any()
    assert has_value.sum() > 70_000
    for arm in (
        np.s_[20:90, 230:300],
        np.s_[145:175, 235:290],
        np.s_[715:750, 140:200],
        np.s_[780:850, 270:380],
        np.s_[510:555, 700:750],
    ):
        assert has_value[arm].sum() > 30


@pytest.mark.parametrize(
    ("name", "sensor", "resolution", "least", "most"),
    [
        ("s2_ocean_T22HBD_20210122", "sentinel-2", 1098, 0, 2000),
        ("l8_c2l2_001070_20190114", "landsat", 448.3, 100, 400),
        ("l8_c2l2_098084_20210503", "landsat", 3945.5, 70, 122),
    ],
)
def test_the_shrunk_scenes(real_data, tmp_path, name, sensor, resolution, least, most):
    cube, _ = run(real_data, tmp_path, name, sensor, resolution)
    # The general model refuses some of the water that the masks leave.
    clear = cc.open_reflectance(cc.Job.load(tmp_path / "job.yaml")).green.count()
    assert least <= clear
    assert 0 < cube.chla.count() <= min(clear, most)
    assert (cube.flags & cc.Flag.floating_algae > 0).sum() <= 10
    assert np.array_equal(cube.chla.isnull(), cube.flags & 511 > 0)
    assert "Uncalibrated" in cube.chla.comment
