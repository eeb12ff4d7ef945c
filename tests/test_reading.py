"""Pixel values and positions, with odc-stac as the oracle."""

import json
from dataclasses import replace

import numpy as np
import odc.stac
import pystac
import pytest
import rasterio.shutil
import rioxarray  # noqa: F401
import shapely
from odc.geo.geobox import GeoBox
from support.lake import BANDS, Lake, paint, simulated_model, water

import chla_cloud as cc
from chla_cloud.demo.archive import write_cog
from chla_cloud.imagery.grid import Grid, Window, transformer
from chla_cloud.job.sensors import LANDSAT


def oracle(job, cube, band, **options):
    items = pystac.ItemCollection.from_file(job.catalog)
    for item in items:
        item.set_self_href(job.catalog)
        item.make_asset_hrefs_absolute()
    geobox = GeoBox(cube.rio.shape, cube.rio.transform(), cube.rio.crs.to_wkt())
    loaded = odc.stac.load(
        items, [band], geobox=geobox, groupby="solar_day", dtype="uint16", nodata=0, **options
    )
    return loaded[band].where(loaded[band] > 0).values


def textured(shape, seed=0):
    scene = water(shape)
    scene["green"] += np.random.default_rng(seed).integers(0, 200, shape) / 1e4
    return scene


def rewrite(lake, item, key, values, grid=None, **options):
    grid = grid or lake.grid
    write_cog(lake.file(item, key), np.broadcast_to(values, grid.shape).astype("uint16"), grid, **options)
    item["assets"][key] |= {"proj:shape": grid.shape, "proj:transform": tuple(grid.transform)[:6]}


def test_the_grid_is_the_scenes_own_with_centre_coordinates(lake):
    lake.add("2021-06-01", textured(lake.grid.shape))
    job = lake.job()
    for cube in (cc.open_reflectance(job).green, cc.stack(job).sel(band="green")):
        assert (cube.rio.transform(), cube.rio.shape, cube.rio.crs) == (
            lake.grid.transform,
            (60, 80),
            "EPSG:32631",
        )
        assert (cube.x[0], cube.y[0]) == (500_010, 4_399_990)
        np.testing.assert_allclose(cube, oracle(job, cube, "B03") / 1e4, rtol=1e-6)


@pytest.mark.parametrize(
    ("size", "resolution", "overviews"),
    [(10, 20, 0), (10, 20, 1), (60, 20, 0), (20, 10, 0), (10, 30, 1), (10, 60, 1)],
)
def test_bands_of_other_sizes(tmp_path, size, resolution, overviews):
    lake = Lake(tmp_path, 60, 90)
    grid = replace(lake.grid, pixel_size=size, height=1200 // size, width=1800 // size)
    item = lake.add("2021-06-01", water(lake.grid.shape))
    options = (
        {"overviews": "auto", "overview_count": 1, "overview_resampling": "average"} if overviews else {}
    )
    rewrite(lake, item, "B03", np.random.default_rng(0).integers(300, 600, grid.shape), grid, **options)
    job = lake.job(resolution=resolution)
    green = cc.open_reflectance(job).green
    resampling = "average" if size < resolution else "nearest"
    expected = oracle(job, green, "B03", resampling=resampling, use_overviews=False) / 1e4
    np.testing.assert_allclose(green, expected, atol=1.01e-4)


def test_tiles_in_two_utm_zones_make_one_time_step(tmp_path):
    lake = Lake(tmp_path, 200, 300)
    lake.grid = replace(lake.grid, west=754_000)
    x, y = transformer("EPSG:32631", "EPSG:32632").transform(756_400, 4_400_400)
    west, east = replace(lake.grid, width=150), Grid("EPSG:32632", x // 20 * 20, y // 20 * 20, 20, 260, 220)
    lake.add("2021-06-01", textured(west.shape, 1), grid=west, name="a")
    scene = water(east.shape)
    scene["green"] += np.add.outer(np.arange(260), np.arange(220)) / 1e4
    lake.add("2021-06-01", scene, grid=east, name="b")
    job = lake.job()
    green = cc.open_reflectance(job).green.load()
    assert green.shape == (1, 200, 300)
    assert green.notnull().all()
    difference = np.abs(green.values * 1e4 - oracle(job, green, "B03"))
    # GDAL places pixels to an eighth of one, so a few of its nearest neighbours differ.
    assert (difference < 0.01).mean() > 0.95
    assert difference.max() < 2.01


def test_a_clear_scene_beats_a_cloudy_one_and_each_keeps_its_own_offset(lake):
    lake.add("2021-06-01", paint(lake.scene(), np.s_[:30], "cloud"), name="a", **{"s2:mgrs_tile": "31SED"})
    other = lake.add("2022-06-01", name="b", **{"s2:mgrs_tile": "31SEE"})
    other["properties"]["datetime"] = "2021-06-01T10:30:05Z"
    green = cc.open_reflectance(lake.job()).green.values
    assert green.shape[0] == 1
    np.testing.assert_allclose(green[0, :, 13:], lake.scene()["green"][:, 13:], atol=5e-5)


@pytest.mark.parametrize(
    ("day", "stored", "baseline", "flag", "declared"),
    [
        ("2023-06-01", 200, "05.00", True, -0.1),  # the provider took the offset off, and still declares it
        ("2025-03-02", 200, "05.11", False, -0.1),  # and says that it did not
        ("2022-01-26", 1200, "04.00", False, -0.1),  # and truly did not
        ("2021-06-01", 200, "03.00", None, None),
        ("2022-06-01", 1200, "04.00", None, None),
        ("2019-06-01", 1200, "05.00", None, None),  # reprocessed: the date is no guide
        ("2019-06-01", 1200, None, None, None),
        ("2019-06-01", 200, "02.14", None, -0.1),
    ],
)
def test_the_offset_is_taken_exactly_once(lake, day, stored, baseline, flag, declared):
    item = lake.add(day, water(lake.grid.shape), **{"s2:processing_baseline": baseline})
    if flag is not None:
        item["properties"]["earthsearch:boa_offset_applied"] = flag
    for key, asset in item["assets"].items():
        if key != "SCL":
            rewrite(lake, item, key, stored)
            asset["raster:bands"] = [{"scale": 1e-4, "offset": declared}] if declared else []
    job = lake.job()
    np.testing.assert_allclose(cc.open_reflectance(job).red, 0.02, rtol=1e-6)
    np.testing.assert_allclose(cc.stack(job).sel(band="red"), 0.02, rtol=1e-6)
    assert "x 0.0001" in json.loads(lake.mapped().scaling.item())[item["id"]]


def test_dark_pixels_stay_negative_and_untagged_zeros_are_missing(lake):
    item = lake.add("2022-06-01", water(lake.grid.shape))
    rewrite(lake, item, "B02", np.resize([0, 900, 1200, 500], 80), nodata=None)
    cube = cc.open_reflectance(lake.job()).isel(time=0, y=5, x=slice(4))
    np.testing.assert_allclose(cube.blue, [np.nan, -0.01, 0.02, np.nan], rtol=1e-6)
    assert list(cube.flags.values) == [cc.Flag.no_data, 0, 0, cc.Flag.bad_reflectance]


def test_fill_is_not_averaged_in_even_if_an_overview_did(lake):
    item = lake.add("2021-06-01", water(lake.grid.shape))
    fine = replace(lake.grid, pixel_size=10, height=120, width=160)
    options = {"overviews": "auto", "overview_count": 1, "overview_resampling": "average"}
    rewrite(lake, item, "B03", np.where(np.arange(160) < 3, 0, 400), fine, nodata=None, **options)
    np.testing.assert_allclose(
        cc.open_reflectance(lake.job()).green[0, 0, :3], [np.nan, 0.04, 0.04], rtol=1e-6
    )


def test_one_cloudy_pixel_clouds_a_coarser_one(lake):
    lake.add("2021-06-01", paint(water(lake.grid.shape), np.s_[25, 25], "cloud"))
    flags = cc.open_reflectance(lake.job(resolution=240)).flags.values
    assert (flags == cc.Flag.cloud).sum() == 1


def test_jpeg_2000_equals_geotiff(lake):
    item = lake.add("2022-06-01", textured(lake.grid.shape))
    expected = cc.open_reflectance(lake.job()).load()
    for key, asset in item["assets"].items():
        path = lake.file(item, key)
        rasterio.shutil.copy(
            path, path.with_suffix(".jp2"), driver="JP2OpenJPEG", reversible=True, quality=100
        )
        path.unlink()
        asset["href"] = asset["href"].replace(".tif", ".jp2")
    assert cc.open_reflectance(lake.job()).load().identical(expected)


def test_items_without_projection_fields_take_the_grid_from_a_file(lake):
    item = lake.add("2022-06-01")
    del item["properties"]["proj:epsg"]
    item["assets"] = {key: {"href": asset["href"]} for key, asset in item["assets"].items()}
    assert cc.open_reflectance(lake.job()).rio.transform() == lake.grid.transform


def landsat_item(lake, name, quality, red=8000, **more):
    (lake.folder / name).mkdir()
    layers = dict.fromkeys(LANDSAT.bands, 7400) | {"green": 8400, "red": red, "qa_pixel": quality} | more
    for band, values in layers.items():
        values = np.broadcast_to(values, lake.grid.shape).astype("uint16")
        write_cog(lake.folder / name / f"{band}.tif", values, lake.grid)
    lake.items.append(
        {
            "id": f"LC08_L2SP_{name}_20210601_02_T1",
            "geometry": shapely.geometry.mapping(lake.grid.outline(Window(0, 0, *lake.grid.shape))),
            "properties": {"datetime": "2021-06-01T10:30:00Z", "platform": "LANDSAT_8"},
            "assets": {band: {"href": f"{name}/{band}.tif"} for band in layers},
        }
    )


def test_landsat_keeps_its_pixel_edges_and_its_fill_hides_nothing(lake):
    lake.grid = Grid("EPSG:32631", 500_025, 5_000_025, 30, 4, 4)
    landsat_item(lake, "198029", [1, 1, 21952, 21952], red=8000)
    landsat_item(lake, "198030", 21952, red=9000)
    red = cc.open_reflectance(lake.job(sensor="landsat")).red
    assert (red.shape, red.rio.transform()) == ((1, 4, 4), lake.grid.transform)
    np.testing.assert_allclose(red[0, 0], np.array([9000, 9000, 8000, 8000]) * 2.75e-5 - 0.2, atol=1e-7)


def test_landsat_quality_bits(lake):
    lake.grid = Grid("EPSG:32631", 500_025, 5_000_025, 300, 1, 8)
    pixel = [21952, 22280, 23888, 30048, 54724, 21952, 21952, 21952]
    landsat_item(lake, "198029", pixel, qa_radsat=[0] * 5 + [4, 0, 0], qa_aerosol=[64] * 6 + [192, 128])
    flags = cc.open_reflectance(lake.job(sensor="landsat", resolution=300)).flags.values.ravel()
    names = [cc.Flag(int(flag)).name for flag in flags]
    assert names == [None, "cloud", "shadow", "snow_ice", "cloud", "saturated", "high_aerosol", None]


def test_predict_takes_our_cubes_and_the_users_own(lake):
    import stackstac

    lake.add("2021-06-01", paint(lake.scene(), np.s_[:5, 60:], "cloud"))
    job, model = lake.job(), simulated_model()
    expected = lake.mapped().chla[0, 30, 40].item()
    items = [pystac.Item.from_dict(json.loads(json.dumps(item)), href=job.catalog) for item in lake.items]
    items[0].make_asset_hrefs_absolute()
    keys = [key for key in items[0].assets if key != "SCL"]
    raw = items[0].to_dict() | {"properties": lake.items[0]["properties"]}
    for cube in (
        cc.stack(job),
        cc.open_reflectance(job),
        odc.stac.load(items, keys, chunks={"x": 32}) / 1e4,
        stackstac.stack([raw], keys, chunksize=32) / 1e4,
    ):
        result = cc.predict(cube, model)
        assert result.chla.chunks
        assert result.chla.dims == ("time", "y", "x")
        assert result.chla[0, 30, 40].values == pytest.approx(expected, rel=1e-3)
        assert result.chla[0, 30, 2].isnull() and result.chla[0, 2, 70].isnull()
        assert (result.chla.isnull() == (result.flags & 511 > 0)).all()
    assert list(cc.stack(job).band.values) == [*BANDS, "scl"]
