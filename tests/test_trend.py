import dask
import numpy as np
import pandas as pd
import pymannkendall
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import chla_cloud as cc
from chla_cloud.stats.quantiles import ranked_pair

MONTHS = pd.date_range("2015-01-15", periods=120, freq=pd.DateOffset(months=1))
seeds = st.integers(0, 9999)


def series(values, time=MONTHS):
    return xr.DataArray(np.asarray(values, float), {"time": time[: len(values)]})


def at_years(years):
    return pd.Timestamp("2000-06-01") + pd.to_timedelta(np.asarray(years) * 365.25, "D")


def noisy(seed, size, ties=False, gaps=0.0):
    random = np.random.default_rng(seed)
    values = np.exp(random.normal(np.linspace(1, 1.4, size), 0.4))
    return np.where(random.random(size) < gaps, np.nan, np.ceil(values) if ties else values)


@given(st.lists(st.integers(0, 5) | st.floats(-9, 9), min_size=2, max_size=60), st.data())
def test_selection_equals_sorting(values, data):
    rank, guess = data.draw(st.integers(1, len(values) - 1)), data.draw(st.floats(-99, 99))
    spacing, array = data.draw(st.floats(0, 9)), np.array(values, data.draw(st.sampled_from("fd")))
    assert list(ranked_pair(array, len(array), rank, guess, spacing)) == sorted(array)[rank - 1 : rank + 1]


@given(seeds, st.booleans())
def test_the_original_test_equals_scipy_and_pymannkendall(seed, ties):
    years = np.sort(np.random.default_rng(seed).choice(3000, 50, replace=False)) / 365.25
    values = noisy(seed, 50, ties, gaps=0.3)
    kept = np.isfinite(values)
    result = cc.trend(series(values, at_years(years)), method="original")
    expected = stats.theilslopes(values[kept], years[kept])
    found = [result.slope, result.slope_low, result.slope_high, result.p_value, result.n]
    wanted = [
        expected.slope,
        expected.low_slope,
        expected.high_slope,
        pymannkendall.original_test(values).p,
        kept.sum(),
    ]
    np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-12)
    logs = stats.theilslopes(np.log(values[kept]), years[kept])
    np.testing.assert_allclose(
        [result.percent_per_year, result.percent_low, result.percent_high],
        100 * np.expm1([logs.slope, logs.low_slope, logs.high_slope]),
        atol=1e-7,
    )


def two_sided(score, variance):
    return 2 * stats.norm.sf(max(abs(score) - 1, 0) / np.sqrt(variance))


@given(seeds, st.booleans())
def test_the_seasonal_test_equals_pymannkendalls_on_complete_years(seed, ties):
    values = noisy(seed, 120, ties)
    result, expected = cc.trend(series(values)), pymannkendall.correlated_seasonal_test(values)
    np.testing.assert_allclose(result.p_value, two_sided(expected.s, expected.var_s), rtol=1e-7)
    np.testing.assert_allclose(result.slope, expected.slope, rtol=3e-3)


@given(seeds, st.booleans())
def test_the_seasonal_test_with_gaps_equals_hirsch_and_slacks_formula(seed, ties):
    values = noisy(seed, 120, ties, gaps=0.4)
    table = values.reshape(10, 12)
    counts = np.isfinite(table).sum(axis=0)
    ranks = np.where(np.isfinite(table), stats.rankdata(table, axis=0, nan_policy="omit"), (counts + 1) / 2)
    signs = np.nan_to_num([np.sign(table[j] - table[i]) for i in range(10) for j in range(i + 1, 10)])
    covariance = (signs.T @ signs + 4 * ranks.T @ ranks - 10 * np.outer(counts + 1, counts + 1)) / 3
    np.testing.assert_allclose(
        cc.trend(series(values)).p_value, two_sided(signs.sum(), covariance.sum()), rtol=1e-7
    )


def test_the_passes_of_a_month_count_as_their_median():
    values = noisy(0, 120)
    offsets = pd.to_timedelta([-3, 0, 3], "D")
    passes = xr.concat(
        [series(values * f, MONTHS + d) for f, d in zip((0.1, 1, 7), offsets, strict=True)], "time"
    )
    xr.testing.assert_allclose(cc.trend(passes), cc.trend(series(values)))


def test_the_slope_is_per_year_not_per_sample():
    years = [0, 1, 2, 8, 9]
    assert cc.trend(series(years, at_years(years)), method="original").slope == pytest.approx(1)


def test_series_that_break_other_corrections_still_get_a_p_value():
    awkward = [0.353, 0.387, 0.397, 0.363, 0.420, 0.394, 0.411, 0.432, 0.408, 0.454, 0.416, 0.474]
    for values in (awkward, range(10)):
        for method in ("original", "seasonal"):
            assert cc.trend(series(values, at_years(range(12))), method=method).p_value < 0.01


@pytest.mark.parametrize(
    ("values", "p_value", "trend_class"),
    [([1] * 8 + [2, 2, 3], 0.012, 4), ([3] * 9, 1, 1), ([1, 2, 3, 4], 0.089, 1), ([1, 2, 3, 4, 5], 0.027, 6)],
)
def test_ties_constants_and_few_values(values, p_value, trend_class):
    for method in ("original", "seasonal"):
        result = cc.trend(series(values, at_years(range(11))), method=method)
        assert (round(float(result.p_value), 3), result.trend_class) == (p_value, trend_class)


@pytest.mark.parametrize(("percent", "trend_class"), [(-8, 2), (-3, 3), (0.5, 4), (3, 5), (8, 6)])
def test_classes(percent, trend_class):
    assert cc.trend(series((1 + percent / 100) ** (np.arange(120) / 12))).trend_class == trend_class


@pytest.mark.parametrize(
    "values", [np.arange(36.0), np.full(120, np.nan), np.r_[np.arange(30), [np.nan] * 90]]
)
def test_too_little_data_is_nan_never_zero(values):
    result = cc.trend(series(values))
    assert result.slope.isnull() and result.p_value.isnull() and result.q_value.isnull()
    assert (result.trend_class, result.n) == (0, np.isfinite(values).sum())


def cube(seed=0):
    values = np.array([noisy(seed + pixel, 120, gaps=0.4) for pixel in range(35)], "float32").T.reshape(
        120, 5, 7
    )
    values[:, 0, 0] = np.nan
    return xr.DataArray(values, {"time": MONTHS, "y": range(5), "x": range(7)})


@given(seeds, st.integers(1, 120), st.integers(2, 7), st.sampled_from(["original", "seasonal"]))
def test_order_and_chunking_change_nothing_and_nothing_is_computed_early(seed, days, width, method):
    shuffled = cube(seed).isel(time=np.random.default_rng(seed).permutation(120)).transpose("y", "time", "x")
    with dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("computed")):
        lazy = shuffled.chunk(time=max(days, 20), x=width)
        trend, seasons = cc.trend(lazy, method=method), cc.seasons(lazy, by_year=True)
    xr.testing.assert_allclose(trend.compute(), cc.trend(cube(seed), method=method))
    xr.testing.assert_allclose(seasons.compute(), cc.seasons(cube(seed), by_year=True))


def test_q_values_equal_scipys():
    result = cc.trend(cube().chunk(x=2)).compute()
    tested = result.p_value.notnull().values
    np.testing.assert_allclose(
        result.q_value.values[tested], stats.false_discovery_control(result.p_value.values[tested]), rtol=1e-5
    )


def test_seasons_equal_xarrays_and_an_empty_one_is_nan():
    result, groups = cc.seasons(cube(), equal_months=False), cube().groupby("time.season")
    for name in ("mean", "median", "count"):
        np.testing.assert_allclose(result[name], getattr(groups, name)().sel(season=result.season), rtol=1e-5)
    assert result["mean"][:, 0, 0].isnull().all()


def test_a_season_that_crosses_new_year_belongs_to_the_year_of_its_end():
    result = cc.seasons(series(range(24)), by_year=True, seasons={"wet": [11, 12, 1, 2], "dry": [6, 7]})
    assert result["count"].sel(season="wet").to_series().to_dict() == {2015: 2, 2016: 4, 2017: 2}
    assert result["mean"].sel(year=2016).values.tolist() == [11.5, 17.5]


def test_the_real_25_year_record(real_data):
    chlor = xr.open_dataset(real_data / "imagery/chl_occci_oahu_1998_2022/occci_chl_monthly.nc").chlor_a
    result = cc.trend(chlor, method="original")
    assert (result.slope.notnull() == (result.n_years >= 4)).all()
    expected = pymannkendall.original_test(chlor[:, 0, 0].values).p
    assert result.p_value[0, 0] == pytest.approx(expected, rel=1e-4)


def test_a_depth_named_z_is_kept_and_other_clashing_names_are_refused():
    result = cc.trend(cube().rename(y="z"))
    np.testing.assert_array_equal(result.z_statistic, cc.trend(cube()).z)
    assert result.z.values.tolist() == list(range(5)) and result.z_statistic.units == "1"
    for name in ("slope", "output"):
        with pytest.raises(cc.InputError, match=f"named '{name}'"):
            cc.trend(cube().rename(y=name))
