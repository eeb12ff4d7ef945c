"""Simulated records with a known answer, through the whole job."""

from datetime import date

import numpy as np
import pytest
import xarray as xr
from support.lake import paint

import chla_cloud as cc
from chla_cloud.demo.coast import FALL, RISE
from chla_cloud.demo.project import COAST, GRID

QUARTERS = [date(year, month, 15) for year in range(2019, 2025) for month in (1, 4, 7, 10)]


pytestmark = pytest.mark.xdist_group("demo")


def planted(values, like):
    coordinates = {name: GRID.coordinates()[name][1] for name in "yx"}
    return xr.DataArray(values, coordinates).sel(y=like.y, x=like.x)


def test_the_demos_planted_trend_comes_back(demo):
    trend = xr.open_zarr(demo / "trend.zarr").load()
    truth = planted(COAST.percent_per_year, trend).where(trend.n > 0)
    for percent in (RISE, FALL, 0):
        holds = (trend.percent_low <= percent) & (percent <= trend.percent_high)
        assert holds.where(truth == percent).mean() > 0.9
    for percent in (RISE, FALL):
        bay = trend.where(truth == percent)
        assert abs(bay.mapped_percent_per_year).median() < abs(percent)
        assert bay.percent_per_year.median() == pytest.approx(percent, rel=0.2)
        assert (trend.p_value < 0.05).where(truth == percent).mean() > 0.45
    assert (trend.p_value < 0.05).where(truth == 0).mean() < 0.07
    assert all((demo / "maps" / name).stat().st_size > 20_000 for name in ("mean.png", "trend.png"))


def test_the_demos_seasons_come_back_and_the_offset_leaves_no_step(demo):
    cube = cc.open_cube(demo).load()
    truth = xr.concat([planted(COAST.patchy_chla(day), cube) for day in cube.indexes["time"].date], cube.time)
    error = np.log(cube.chla / truth).median(("y", "x"))
    before, after = (error[cube.baseline == baseline].mean() for baseline in ("03.01", "04.00"))
    assert abs(before) < 0.1
    assert abs(after - before) < 3 * 2 * error.std() / np.sqrt(len(error))  # three standard errors
    seasons = xr.open_zarr(demo / "seasons.zarr")["mean"].median(("y", "x"))
    assert seasons.sel(season="JJA") / seasons.sel(season="DJF") == pytest.approx(2.2, rel=0.15)


def results(lake):
    cc.run(lake.job())
    return (xr.open_zarr(lake.folder / "out" / name).load() for name in ("trend.zarr", "seasons.zarr"))


def test_a_constant_lake_has_slope_zero_across_the_offset_change(lake):
    for day in QUARTERS:
        lake.add(day)
    trend, _ = results(lake)
    assert (trend.slope[:, 13:] == 0).all()


@pytest.mark.parametrize("mask_from_full_lake", [True, False])
def test_a_falling_water_level_gives_no_trend(lake, mask_from_full_lake):
    for step, day in enumerate(QUARTERS):
        scene, shore = lake.scene(), 10 + 2 * step
        wet = {band: values[0, -1] for band, values in scene.items()}
        paint(scene, np.s_[:, 10:shore], "soil")
        for band in scene.keys() - {"scl"}:  # mixed pixels and shallows, which look like other water
            for column, share in ((shore, 0.12), (shore + 1, 0.05)):
                scene[band][:, column] = wet[band] + share * (scene[band][0, shore - 1] - wet[band])
        lake.add(day, scene)
        if mask_from_full_lake and not step:
            lake.mapped()
    trend, seasons = results(lake)
    assert trend.slope.count() > 1000
    assert np.nanmax(np.abs(trend.slope)) == 0
    assert seasons["mean"].max() == pytest.approx(seasons["mean"].min())


def test_surface_scum_lowers_nothing(lake):
    for step, day in enumerate(QUARTERS):
        scene = lake.scene(40)
        lake.add(day, paint(scene, np.s_[:20, 20:50], "scum") if step >= 10 else scene)
    trend, seasons = results(lake)
    cube = cc.open_cube(lake.folder / "out").load()
    assert cube.chla[:, :, 13:].notnull().all()
    assert (cube.flags[10:, :20, 20:50] & cc.Flag.floating_algae).all()
    assert (seasons["mean"][:, 10, 30] >= seasons["mean"][:, 50, 30]).all()
    assert trend.slope[10, 30] >= 0 == trend.slope[50, 30]
