import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.lake import Lake, paint, water

import chla_cloud as cc
from chla_cloud import Flag
from chla_cloud.demo.archive import write_cog
from chla_cloud.demo.coast import Coast
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.spatial import distance_to, grow
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.imagery.scene_reader import cover
from chla_cloud.store.water_mask import WaterMask


def speckle(seed, share, shape=(23, 31)):
    return np.random.default_rng(seed).random(shape) < share


@given(st.integers(0, 999), st.floats(0, 0.3), st.integers(0, 6))
def test_growth_equals_scipys(seed, share, radius):
    seeds = speckle(seed, share)
    flags = seeds.astype("uint8") * 4 + speckle(seed + 1, 0.5)
    grow(flags, 4, radius)
    assert np.array_equal(flags, ndimage.maximum_filter(seeds, 2 * radius + 1) * 4 + speckle(seed + 1, 0.5))


@given(st.integers(0, 999), st.floats(0.02, 0.9), st.integers(1, 6))
def test_distance_equals_scipys(seed, share, radius):
    land = speckle(seed, share)
    expected = np.minimum(ndimage.distance_transform_edt(~land), radius)
    np.testing.assert_allclose(np.minimum(distance_to(land, radius), radius), expected, rtol=1e-6)


@given(st.integers(0, 999), st.floats(0, 1e-4), st.integers(0, 9))
def test_boxes_hold_every_needed_pixel_and_its_margin(seed, share, margin):
    needed = speckle(seed, share, (600, 700))
    left = ndimage.maximum_filter(needed, 2 * margin + 1)
    for box in cover(needed, margin):
        left[box.slices] = False
    assert not left.any()


def test_each_missing_pixel_has_its_reason(tmp_path):
    lake = Lake(tmp_path, 60, 240)
    for day in ("2021-01-01", "2021-04-01"):
        lake.add(day)
    scene = lake.scene()
    paint(scene, np.s_[:12, 20:44], "cloud")  # which can have cast the shadow
    for column, scl in ((30, 10), (50, 3), (70, 11), (90, 1), (110, 0), (220, 5), (230, 2)):
        scene["scl"][30, column] = scl
    paint(scene, np.s_[25:36, 125:136], "soil")
    paint(scene, np.s_[30, 150], "cloud", scl=6)  # a boat
    paint(scene, np.s_[28:33, 168:173], "scum")
    for band in scene.keys() - {"scl"}:
        scene[band][:, 180:200] += 0.03
        scene[band][:, 200:215] += 0.06
    lake.add("2021-07-01", scene)
    day = lake.mapped().isel(time=2)
    expected = {5: "not_water", 12: "not_water", 13: None, 30: "cloud", 35: "cloud", 36: None, 45: "shadow"}
    expected |= {70: "snow_ice", 90: "saturated", 110: "no_data", 130: "dry", 138: "dry", 139: None}
    expected |= {150: "bright", 151: "bright", 152: None, 205: "bright", 220: None, 230: None}
    flags = day.flags.values[30]
    assert {column: Flag(int(flags[column])).name for column in expected} == expected
    assert flags[170] & Flag.floating_algae and flags[190] == Flag.glint
    assert np.array_equal(day.chla.isnull(), day.flags & 511 > 0)


def test_narrow_water_keeps_its_middle(lake):
    scene = paint(water(lake.grid.shape), np.s_[:, :], "plants")
    for rows in (np.s_[10:15], np.s_[30:32]):
        for band, values in water(lake.grid.shape).items():
            scene[band][rows] = values[rows]
    lake.add("2021-06-01", scene)
    day = lake.mapped().isel(time=0, x=40)
    assert np.flatnonzero(day.chla.notnull()).tolist() == [11, 12, 13]
    assert day.flags[12] == Flag.near_shore


def test_one_dissent_is_forgiven_and_cloud_leaves_a_pixel_unknown(lake):
    for month in range(1, 7):
        scene = paint(lake.scene(), np.s_[40:, :], "cloud")
        paint(scene, np.s_[5:10, 30:35], "soil") if month == 1 else None
        paint(scene, np.s_[5:10, 60:65], "soil") if month <= 2 else None
        lake.add(f"2021-{month:02}-01", scene)
    surface = lake.mapped().surface.values
    assert (surface[7, 32], surface[7, 62], surface[55, 40], surface[55, 2]) == (5, 1, 3, 3)

    lake.add("2021-08-01")
    cube = lake.mapped()
    assert cube.surface[55, 40] == 5
    assert np.flatnonzero(cube.chla[-1, 55].notnull()).tolist() == list(range(13, 80))


def test_water_that_the_quality_band_calls_land_is_mapped(lake):
    scene = lake.scene()
    scene["scl"][:] = 5
    lake.add("2021-06-01", scene)
    assert lake.mapped().chla.count() == 60 * 67


@pytest.mark.parametrize("suffix", [".geojson", ".tif"])
def test_the_users_own_water_and_exclusions(lake, suffix):
    lake.add("2021-06-01")
    for name, window in (("water", Window(10, 20, 50, 70)), ("farm", Window(20, 30, 25, 35))):
        if suffix == ".tif":
            values = np.zeros(lake.grid.shape, "uint8")
            values[window.slices] = 1
            write_cog(lake.folder / f"{name}.tif", values, lake.grid)
        else:
            (lake.folder / f"{name}.geojson").write_text(shapely.to_geojson(lake.grid.outline(window)))
    cube = lake.mapped(mask={"water": f"water{suffix}", "exclude": f"farm{suffix}", "shore_m": 40})
    expected = np.zeros(lake.grid.shape, bool)
    expected[12:48, 22:68] = True
    expected[20:25, 30:35] = False
    assert np.array_equal(cube.chla[0].notnull() & (cube.flags[0] & Flag.near_shore == 0), expected)
    assert np.array_equal(xr.open_zarr(lake.folder / "out/water.zarr").water, cube.chla[0].notnull())


@pytest.mark.parametrize("with_quality", [True, False])
def test_the_window_changes_no_pixel(tmp_path, with_quality):
    lake, coast = Lake(tmp_path, 150, 190), Coast(150, 190)
    for month, cloud in ((1, 0), (2, 0), (3, 0), (6, 0.2)):
        day = np.datetime64(f"2021-{month:02}-01").item()
        scene = coast.scene(day, lake.scene().keys() - {"scl"}, cloud)
        if cloud:
            paint(scene, np.abs(coast.offshore) < 0.03, "soil")
        lake.add(day, scene if with_quality else {band: scene[band] for band in scene.keys() - {"scl"}})
    job = lake.job()
    whole = cc.open_reflectance(job).flags[-1].values
    assert all((whole & flag).any() for flag in (Flag.cloud, Flag.shadow, Flag.dry))
    mask = WaterMask(job.folder / "water.zarr")
    with PassReader(cc.search(job)[-1], Masking(mask.grid, 60, 0.05)) as reader:
        for top, left in np.ndindex(6, 7):
            window = Window(top * 29, left * 29, top * 29 + 29, left * 29 + 29).clipped(lake.grid.shape)
            _, flags, core = reader.read(window, mask.read)
            assert np.array_equal(flags[core], whole[window.slices])
