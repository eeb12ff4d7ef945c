"""A model's response, and rates in field terms, on simulated matchups."""

import json
from dataclasses import asdict

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import chla_cloud as cc
from chla_cloud.stats.censoring import fill_censored
from chla_cloud.stats.field_terms import Estimate, field_change
from chla_cloud.stats.response import Response, general_response, measure_response
from chla_cloud.stats.trend import in_field_terms


def matchups(slope, seed=0, dates=40, stations=5):
    """The model knows the stations and the seasons well, and shows `slope` of every other change."""
    random = np.random.default_rng(seed)
    date, station = np.divmod(np.arange(dates * stations), stations)
    days = random.choice(2000, dates, replace=False)[date]
    usual = station + np.sin(2 * np.pi * days / 365.25)
    change = random.normal(0, 0.4, dates)[date] + random.normal(0, 0.2, len(date))
    error = random.normal(0, 0.15, dates)[date] + random.normal(0, 0.1, len(date))
    table = pd.DataFrame({"station": station, "date": pd.Timestamp("2018") + pd.to_timedelta(days, "D")})
    return table.assign(
        measured=np.exp(usual + change),
        predicted=np.exp(usual + slope * change + error),
        red=0.02 + change / 200,
    )


def test_the_response_is_of_changes_and_its_error_allows_for_the_dates():
    found = [measure_response(matchups(0.3, seed)) for seed in range(100)]
    slopes = np.array([response.slope for response in found])
    assert slopes.mean() == pytest.approx(0.3, abs=0.02)
    assert np.mean([response.error for response in found]) == pytest.approx(slopes.std(), rel=0.2)
    assert found[0].bands == pytest.approx({"red": 0.005}, rel=0.02)
    assert Response(**json.loads(json.dumps(asdict(found[0])))) == found[0]


def test_a_model_that_knows_only_places_and_seasons_cannot_follow_change():
    assert np.mean([measure_response(matchups(0, seed)).follows_change for seed in range(60)]) < 0.12


def test_one_days_samples_give_an_unsure_response_and_a_few_give_none():
    one_day = measure_response(
        matchups(0.3, dates=1, stations=12).assign(predicted=lambda t: t.predicted**0.5)
    )
    assert (one_day.dates, one_day.spread > 0) == (1, True)
    assert measure_response(matchups(0.3, dates=1)) is None


def test_a_general_response_has_the_spread_between_places():
    slopes = np.linspace(0.1, 0.7, 20)
    places = pd.concat(matchups(slope, place).assign(place=place) for place, slope in enumerate(slopes))
    response = general_response(places)
    assert (response.slope, response.spread) == pytest.approx((0.4, slopes.std()), abs=0.04)
    assert general_response(places[places.place < 2]) is None


def test_censored_values_become_the_mean_below_their_limit():
    logs = stats.norm.ppf(np.linspace(0.001, 0.999, 999))
    filled = fill_censored(np.maximum(logs, -0.5), logs < -0.5, np.zeros(999, int))
    assert filled.logs[0] == pytest.approx(stats.truncnorm.mean(-np.inf, -0.5), abs=0.02)
    assert filled.kept[0] == pytest.approx(stats.linregress(logs, filled.logs).slope, abs=0.01)


@given(st.floats(-0.3, 0.3), st.floats(0.001, 0.2), st.floats(0.05, 1), st.floats(0, 0.5), st.floats(0.1, 1))
def test_a_field_rate_is_between_the_mapped_and_the_divided_one(value, reach, slope, doubt, correlation):
    mapped = Estimate(*np.array([value, value - reach, value + reach]))
    found = field_change(mapped, Response(slope, doubt * slope, correlation=correlation, dates=50))
    assert found.low <= found.value <= found.high and found.low < value / slope < found.high
    assert abs(value) - 1e-12 <= abs(found.value) <= abs(value) / slope + 1e-12
    assert (found.low > 0, found.high < 0) == (mapped.low > 0, mapped.high < 0)


def test_an_exact_response_only_divides_the_interval():
    found = field_change(Estimate(*np.array([0.02, 0.019, 0.023])), Response(0.5))
    np.testing.assert_allclose(found, [0.04, 0.038, 0.046], rtol=0.01)


def test_pixels_get_rates_and_classes_in_field_terms_lazily():
    time = pd.date_range("2015-01-01", periods=120, freq="MS")
    mapped = xr.DataArray(1.035 ** (np.arange(120) / 12), {"time": time})
    mapped = mapped.expand_dims(x=200, axis=1) * np.random.default_rng(0).lognormal(0, 0.1, (120, 200))
    with dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("computed")):
        lazy = in_field_terms(cc.trend(mapped.chunk(x=50)), Response(0.5, 0.04, correlation=0.7, dates=60))
    found, plain = lazy.compute(), cc.trend(mapped)
    assert ((found.percent_low < 7.1) & (found.percent_high > 7.1)).mean() > 0.9
    assert found.percent_per_year.median() == pytest.approx(7.1, rel=0.05)
    assert (found.slope / plain.slope).median() == pytest.approx(2, rel=0.05)
    assert (plain.trend_class.median(), found.trend_class.median()) == (5, 6)
    np.testing.assert_array_equal(found.mapped_percent_per_year, plain.percent_per_year)
    assert "field" not in plain.slope.long_name + found.mapped_slope.long_name

    blind = in_field_terms(plain, Response(0.05, 0.05, dates=60))
    assert blind.percent_per_year.isnull().all() and (blind.trend_class == 0).all()
    assert "cannot follow change" in blind.comment
