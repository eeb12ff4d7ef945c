"""The fixed water mask over the years, and scattered water."""

from datetime import date, timedelta

import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from rasterio.features import geometry_mask
from support.lake import Lake, paint, same_days, simulated_model, water

import chla_cloud as cc
from chla_cloud.imagery.boxes import boxes_round
from chla_cloud.imagery.grid import Grid, Window, project
from chla_cloud.imagery.masks.spatial import Reach
from chla_cloud.imagery.water.surface import Surface, classify_surface, is_water
from chla_cloud.imagery.water.user_masks import PolygonMask
from chla_cloud.job.limits import require_area


def quarters(first_year, count):
    return [date(first_year, 1, 15) + timedelta(days=91 * step) for step in range(count)]


def test_a_first_run_at_low_water_does_not_fix_the_mask(lake):
    lake.add("2021-01-01", paint(lake.scene(), np.s_[:, :40], "soil"))
    assert lake.mapped().chla.count() == 60 * 37
    for day in ("2021-04-01", "2021-07-01"):
        lake.add(day)
    cube = lake.mapped()
    assert cube.chla.count(("x", "y")).values.tolist() == [60 * 37, 60 * 67, 60 * 67]
    same_days(cube, lake.mapped(output="fresh"))


def test_a_first_run_on_ice_waits_for_open_water(lake):
    scene = lake.scene()
    scene["scl"][:, 10:] = 11
    lake.add("2021-01-01", scene)
    with pytest.raises(cc.UnfinishedError, match="cloud or ice"):
        lake.mapped()
    lake.add("2021-07-01")
    assert lake.mapped().chla.count() == 60 * 67


def test_a_reservoir_gains_its_new_arm_and_reclaimed_land_stays_out(tmp_path):
    lake = Lake(tmp_path, 24, 80)
    for day in quarters(2018, 21):
        dry = np.s_[:, :30] if day.year < 2021 else np.s_[:, 60:]
        lake.add(day, paint(lake.scene(), dry, "soil"))
    before = lake.mapped(dates=[2018, 2021])
    assert before.surface[12, [20, 70]].values.tolist() == [Surface.land, Surface.water]
    after = lake.mapped()
    assert after.surface[12, [20, 70]].values.tolist() == [Surface.water, Surface.land]
    assert (after.chla[:, 12, 20].notnull() == (after.time.dt.year >= 2021)).all()


def test_a_settled_mask_is_voted_once_a_year_and_a_slight_difference_is_told(tmp_path):
    lake = Lake(tmp_path, 24, 200)
    for day in quarters(2018, 13):
        lake.add(day)
    settled = lake.mapped().surface
    for day in quarters(2021, 5)[1:]:
        lake.add(day, paint(lake.scene(), np.s_[:4, :11], "soil"))
    assert cc.map(lake.job(dates=[2018, 2021]))["differences"] == []
    record = cc.map(lake.job())
    assert record["counts"]["mapped"] == 1 and "A new vote would change" in record["differences"][0]
    assert cc.open_cube(lake.folder / "out").surface.equals(settled)


@pytest.mark.parametrize(("width", "kept"), [(2, 0), (4, 2), (8, 6), (14, 10), (18, 12), (40, 34)])
def test_the_shore_strip_shrinks_in_narrow_water(width, kept):
    land = np.ones((60, 60), bool)
    land[10 : 10 + width] = False
    surface = classify_surface(~land, land, np.ones_like(land), Reach.at(20, 60), 20)[:, 30]
    assert is_water(surface).sum() == kept
    assert (surface == Surface.water).sum() == max(width - 6, 0)


@given(st.integers(0, 2**32), st.integers(0, 30))
def test_boxes_hold_each_wanted_pixel_once(seed, lakes):
    random, tile = np.random.default_rng(seed), Window(1024, 2048, 2045, 2999)
    wanted, covered = np.zeros(tile.shape, bool), np.zeros(tile.shape, int)
    for top, left, size in random.integers((0, 0, 1), (1021, 951, 90), (lakes, 3)):
        wanted[top : top + size, left : left + size] = True
    for box in boxes_round(wanted, tile):
        assert box.overlap(tile) == box
        covered[box.within(tile)] += 1
    assert covered.max() <= 1 and covered[wanted].all()
    assert covered.sum() <= lakes * 250**2


@given(st.integers(0, 2**32))
def test_polygons_fall_on_the_pixels_that_gdal_gives_them(seed):
    random, grid = np.random.default_rng(seed), Grid("EPSG:32631", 500_000, 4_400_000, 20, 50, 70)
    points = shapely.points(random.uniform((499_900, 4_398_900), (501_500, 4_400_100), (12, 2)))
    discs = shapely.buffer(points, random.uniform(10, 300, 12))
    shape = shapely.union_all(discs[:8]) - shapely.union_all(discs[8:])
    expected = geometry_mask([shape], grid.shape, grid.transform, invert=True)
    window = Window(7, 11, 50, 61)
    assert np.array_equal(
        PolygonMask(project(shape, grid.crs, "EPSG:4326"), grid).read(window), expected[window.slices]
    )


def test_scattered_ponds_equal_predict_and_take_few_files(tmp_path, web):
    lake = Lake(tmp_path, 1300, 1500)
    ponds = [
        Window(0, 0, 24, 24).shifted(top, left) for top in range(5, 1280, 252) for left in range(9, 1480, 251)
    ]
    scene = paint(water(lake.grid.shape), np.s_[:], "plants")
    for number, pond in enumerate(ponds):
        for band, values in water(pond.shape, 3 + number / 2).items():
            scene[band][pond.slices] = values
    lake.add("2021-06-01", paint(scene, np.s_[:40, :40], "cloud"))
    (tmp_path / "ponds.geojson").write_text(
        shapely.to_geojson(shapely.union_all([*map(lake.grid.outline, ponds)]))
    )
    cube = lake.mapped(area="ponds.geojson")
    expected = cc.predict(cc.open_reflectance(lake.job(area="ponds.geojson")), simulated_model()).compute()
    np.testing.assert_allclose(cube.chla, expected.chla, rtol=5e-4)
    assert np.array_equal(cube.flags, expected.flags) and cube.chla.count() >= 35 * 18**2
    assert sum(path.is_file() for path in (tmp_path / "out/chla.zarr").glob("**/c/1247/**/*")) == 3
    red = xr.open_zarr(tmp_path / "out/chla.zarr", group="context", consolidated=False).reflectance[-1, 0]
    row, column = ((ponds[20].top + 7) // 8, (ponds[20].left + 3) // 8)
    assert red[row, column] == pytest.approx(scene["red"][ponds[20].slices].mean(), abs=1e-4)
    lake.link_to(web.url)
    same_days(lake.mapped(area="ponds.geojson", output="served"), cube)


def test_the_limits_count_the_water_and_not_the_land_between():
    lakes = shapely.multipoints([(0, 40), (20, 60)]).buffer(0.01)
    require_area(lakes, 10)
    with pytest.raises(cc.InputError, match="pixels of 10 m"):
        require_area(lakes.envelope, 10)
    with pytest.raises(cc.InputError, match="km wide"):
        require_area(shapely.multipoints([(0, 40), (60, 40)]).buffer(0.01), 10)
