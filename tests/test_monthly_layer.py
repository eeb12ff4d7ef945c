"""The monthly layer and the zones' days: they cost what changed, follow the water, and mend themselves."""

import json
import shutil
from dataclasses import replace
from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from support.lake import Lake, chla, paint, simulated_model, water

import chla_cloud as cc
from chla_cloud.imagery.grid import Window
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.regions import regions_of_water
from chla_cloud.store import sparse_rasters

STORES = ("monthly", "trend", "seasons", "summary")
TABLES = ("zones", "zone_trends", "trend_classes", "masks")
LEVELS = Levels(factor=1.5, exponent=0.9, spread=0.5, high=20, samples=100)


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("chla_cloud.products.result_files.draw_maps", lambda *_: {"maps/mean.png": b"a map"})


@pytest.fixture
def opened(monkeypatch):
    """The slots of the daily objects that are read."""
    slots, original = [], sparse_rasters._opened

    def note(file):
        name = str(file).partition("chla.zarr/")[2]
        if name.startswith(("chla/", "flags/", "context/")):
            slots.append(next(int(part) for part in name.split("/") if part.isdigit()))
        return original(file)

    monkeypatch.setattr(sparse_rasters, "_opened", note)
    return slots


def with_levels(lake, levels=LEVELS, **settings):
    replace(simulated_model(), levels=levels).save(lake.folder / "noisy.safetensors")
    return lake.job(model="noisy.safetensors", **settings)


def clouded(lake, random):
    scene = lake.scene(random.lognormal(2, 0.5) * np.linspace(0.6, 1.5, lake.grid.shape[1]))
    return paint(scene, np.s_[:, random.integers(40, 400) :], "cloud")


def analysed(job):
    cc.map(job)
    cc.analyse(job)
    return everything(job.output)


def everything(folder):
    stores = {name: xr.open_zarr(folder / f"{name}.zarr", chunks=None).load() for name in STORES}
    return stores, {name: (folder / f"{name}.csv").read_bytes() for name in TABLES}


def assert_as_fresh(job):
    stores, tables = everything(job.output)
    fresh = job.output.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    derived = shutil.ignore_patterns("monthly.zarr", "zone-sums", "analysis.json")
    shutil.copytree(job.output, fresh, ignore=derived)
    cc.analyse(job.model_copy(update={"output": fresh}))
    fresh_stores, fresh_tables = everything(fresh)
    assert tables == fresh_tables
    for name in STORES:
        xr.testing.assert_equal(stores[name], fresh_stores[name])

    def objects(folder):
        return {path.relative_to(folder) for path in (folder / "monthly.zarr").rglob("*") if path.is_file()}

    assert objects(job.output) == objects(fresh)


def test_only_changed_months_are_read_and_the_results_are_a_fresh_runs(tmp_path, opened):
    lake, random = Lake(tmp_path, 20, 300), np.random.default_rng(0)
    lake.add("2018-12-30")
    for year in range(2019, 2023):
        for month, day in ((3, 1), (3, 11), (7, 1)):
            lake.add(date(year, month, day), clouded(lake, random))
    analysed(with_levels(lake))

    def days_read(job):
        cc.map(job)
        opened.clear()
        cc.analyse(job)
        return {str(date(2018, 1, 1) + pd.Timedelta(days=slot)) for slot in opened}

    lake.add("2022-07-20", clouded(lake, random))
    lake.add("2023-01-05", clouded(lake, random))
    assert days_read(with_levels(lake)) == {"2022-07-01", "2022-07-20", "2023-01-05"}
    assert_as_fresh(with_levels(lake))
    excluded = {
        "exclude": ["2019-03-11", "2020-07-01", "2021-03-01", "2021-03-11", "2021-07-01", "2023-01-05"]
    }
    job = with_levels(lake, scenes=excluded, seasons={"all": [3, 7]}, trend={"alpha": 0.1})
    assert days_read(job) == {"2019-03-01"}
    assert_as_fresh(job)

    some_years = with_levels(lake, scenes=excluded, dates=[2020, 2022])
    full = everything(job.output)[1]
    cc.analyse(some_years, output=tmp_path / "some years")
    assert everything(job.output)[1] == full
    cc.analyse(some_years)
    assert everything(job.output)[1] == everything(tmp_path / "some years")[1]
    assert pd.read_csv(job.output / "zones.csv").time.str[:4].unique().tolist() == ["2020", "2022"]
    assert_as_fresh(some_years)


def test_the_monthly_layer_is_plain_zarr_and_its_levels_are_those_of_samples(lake):
    random = np.random.default_rng(1)
    for day in pd.date_range("2020-02-03", periods=14, freq="9D"):
        lake.add(day.date(), clouded(lake, random))
    job = with_levels(lake)
    stores, _ = analysed(job)
    mapped = cc.open_cube(job.output).chla.load()
    by_month, monthly = mapped.resample(time="MS"), stores["monthly"].sel(time=slice("2020-02", None))
    np.testing.assert_array_equal(monthly["count"], by_month.count())
    np.testing.assert_allclose(monthly.mapped_median, by_month.median(), rtol=1e-6)
    np.testing.assert_allclose(monthly["mean"], (1.5 * mapped**0.9).resample(time="MS").mean(), rtol=1e-3)

    pixel = mapped[:, 30, 30]
    samples = 1.5 * pixel.values[:, None] ** 0.9 * random.lognormal(-(0.5**2) / 2, 0.5, (14, 40_000))
    weights = np.broadcast_to(
        1 / pixel.time.groupby("time.month").count().sel(month=pixel.time.dt.month).values[:, None],
        samples.shape,
    )
    summary = stores["summary"].isel(y=30, x=30)
    assert summary["mean"] == pytest.approx(np.average(samples, weights=weights), rel=0.01)
    assert summary.bloom_frequency == pytest.approx(np.average(samples > 10, weights=weights), abs=0.005)
    expected = np.quantile(samples, (0.5, 0.9), weights=weights, method="inverted_cdf")
    np.testing.assert_allclose([summary["median"], summary.p90], expected, rtol=0.03)
    for name, values in cc.summary(mapped, levels=LEVELS).items():
        np.testing.assert_array_equal(stores["summary"][name], values)


@pytest.mark.parametrize("is_whole_lake", [False, True])
def test_scum_is_bloom_and_neither_lowers_nor_drives_the_mean(lake, is_whole_lake):
    for month in range(1, 6):
        lake.add(date(2020, month, 1), lake.scene(13))
    where = np.s_[:, 10:] if is_whole_lake else np.s_[20:30, 30:50]
    lake.add("2020-06-01", paint(lake.scene(13), where, "scum"))
    job = with_levels(lake, Levels(high=20), bloom=15)
    stores, _ = analysed(job)
    cube = cc.open_cube(job.output)
    assert cube.chla[-1, 25, 40] > 50
    clear, scum = pd.read_csv(job.output / "zones.csv").iloc[-2:].itertuples()
    share = float((cube.flags[-1] & cc.Flag.floating_algae > 0).sum() / cube.chla[-1].count())
    assert share > 0.04
    assert (scum.scum_fraction, scum.bloom_extent) == pytest.approx((share, share), rel=1e-3)
    assert clear.mean <= scum.mean <= (20.1 if is_whole_lake else 1.02 * clear.mean)
    pixel = stores["summary"].isel(y=25, x=40)
    assert (pixel.scum_frequency, pixel.bloom_frequency) == pytest.approx((1 / 6, 1 / 6))
    assert clear.mean <= pixel["mean"] <= 1.1 * clear.mean


def test_what_is_missing_cut_or_saved_again_is_made_again(lake, opened):
    for day in ("2019-05-01", "2020-05-01", "2020-06-01"):
        lake.add(day)
    job = lake.job()
    (stores, tables), out = analysed(job), job.output

    def cut(path):
        path.write_bytes(path.read_bytes()[:-9])

    def save_again(path):
        pd.read_csv(path).to_csv(path, sep=";", decimal=",", index=False)

    for harms in (
        {"zone_trends.csv": save_again, "monthly.zarr/mean/c/0/0/0": cut},
        {"summary.zarr/mean/c/0/0": cut},
        {".state/zone-sums/2019/0-0.npz": cut, ".state/results/zone_days.npz": cut},
        {"monthly.zarr/zarr.json": cut, "zones.gpkg": lambda path: path.unlink()},
    ):
        for name, harm in harms.items():
            harm(out / name)
        assert cc.status(job)["analysis"] == "stale"
        opened.clear()
        cc.analyse(job)
        assert max(opened, default=0) < 730  # 2020 was whole
        again, tables_again = everything(out)
        assert tables_again == tables
        for name in STORES:
            xr.testing.assert_equal(again[name], stores[name])
    assert cc.status(job)["analysis"] == "done"


def test_zonal_of_the_cube_gives_the_jobs_table_and_verdicts(lake):
    random = np.random.default_rng(2)
    for step, day in enumerate(pd.date_range("2018-01-01", periods=20, freq="QS")):
        lake.add(day.date(), paint(lake.scene(5 * 1.04**step), np.s_[:, random.integers(50, 120) :], "cloud"))
    job = with_levels(lake)
    cc.map(job)
    verdicts, cube = cc.analyse(job), cc.open_cube(job.output)
    table = cc.zonal(cube.chla, job.area)
    stored = pd.read_csv(job.output / "zones.csv", parse_dates=["time"], dtype={"baseline": str})
    pd.testing.assert_frame_equal(table, stored, check_dtype=False, rtol=1e-5)
    own = cc.zone_trends(table)
    pd.testing.assert_frame_equal(own, verdicts[own.columns], check_dtype=False, rtol=1e-4)

    apart = lake.folder / "apart"
    assert chla("analyse", job.output / "chla.zarr", "--output", apart, "--zones", job.area).exit_code == 0
    assert everything(apart)[1] == everything(job.output)[1]

    half_clouded = table.valid_fraction.idxmin()
    (day,) = cc.zonal(cube.chla[half_clouded].load(), job.area).itertuples()
    assert (
        day.valid_fraction == pytest.approx(table.valid_fraction[half_clouded]) and day.valid_fraction < 0.7
    )
    doubled = cc.zonal(2 * cube.chla, job.area)
    np.testing.assert_allclose(doubled["mean"], 2 * table.mapped_mean, rtol=0.01)


def test_valid_fraction_is_of_the_water_in_a_job_of_one_date(lake):
    lake.add("2020-05-01", paint(lake.scene(), np.s_[30:], "cloud"))
    analysed(lake.job())
    assert 0.3 < pd.read_csv(lake.folder / "out/zones.csv").valid_fraction.item() < 0.5


def test_scattered_ponds_share_their_files_and_keep_their_own_columns(tmp_path):
    lake = Lake(tmp_path, 300, 800)
    corners = [(20, 30), (245, 250), (60, 700), (270, 520)]
    for day in ("2020-05-01", "2021-05-01"):
        scene = paint(water(lake.grid.shape), np.s_[:], "plants")
        for number, (top, left) in enumerate(corners):
            for band, values in water((24, 24), 4.0 * (number + 1)).items():
                scene[band][top : top + 24, left : left + 24] = values
        lake.add(day, scene)
    shapes = [lake.grid.outline(Window(top, left, top + 24, left + 24)) for top, left in corners]
    shapes += [shapes[0].centroid, shapely.LineString([shapes[1].centroid, shapes[1].exterior.coords[0]])]
    own = {"name": list("abcdef"), "Mean": range(6), "fid": ["x"] * 6, "county": ["Łódź"] * 6}
    frame = geopandas.GeoDataFrame(own, geometry=shapes, crs=4326)
    (tmp_path / "ponds.geojson").write_text(json.dumps(frame.to_geo_dict(drop_id=True)))
    job = with_levels(lake, Levels(), zones="ponds.geojson")
    stores, _ = analysed(job)

    assert len(list((job.output / "summary.zarr/mean/c").rglob("*/*"))) == 1
    np.testing.assert_allclose(
        stores["summary"]["mean"], cc.open_cube(job.output).chla.mean("time"), rtol=1e-3
    )
    zones = geopandas.read_file(job.output / "zones.gpkg")
    np.testing.assert_allclose(zones["mean"], [4, 8, 12, 16, 4, 8], rtol=0.15)
    assert zones.water_km2[4] == pytest.approx(9 * 0.02**2, rel=0.01)
    assert (zones.Mean_own.tolist(), set(zones.county), set(zones.fid)) == ([*range(6)], {"Łódź"}, {"x"})
    assert zones.trophic_state[:3].tolist() == ["mesotrophic", "eutrophic", "eutrophic"]
    assert shapely.hausdorff_distance(zones.geometry.values, shapes).max() < 1e-9


def test_regions_follow_the_water():
    random = np.random.default_rng(0)
    ponds = dict.fromkeys(map(tuple, random.integers(0, 47, (300, 2)).tolist()), 500)
    assert len(regions_of_water((12_000, 12_000), ponds).windows) == 9
    sea = dict.fromkeys(np.ndindex(8, 8), 256**2)
    assert regions_of_water((2048, 2048), sea)[:2] == (256, 256)
    assert regions_of_water((12_000, 12_000), ponds | dict.fromkeys(np.ndindex(3, 3), 256**2)).side == 512
    assert regions_of_water((100, 100), {}).windows == []
