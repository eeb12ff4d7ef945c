"""The zones' trends and verdicts, on simulated series."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import chla_cloud as cc
from chla_cloud.demo.series import simulated_series
from chla_cloud.stats.evidence import calibrated_months, with_evidence
from chla_cloud.stats.response import Response

MONTHS = pd.date_range("2015-01-15", periods=120, freq=pd.DateOffset(months=1))
YEARS = np.arange(120) / 12
RISING, LATE, SUMMER = 1.06**YEARS, YEARS >= 5, MONTHS.month.isin([7, 8])
HALF = Response(slope=0.5, error=0.05, correlation=0.7, dates=60)


@dataclass
class Model:
    response: Response | None = field(default_factory=lambda: Response(1.0))
    validation: dict = field(default_factory=dict)
    calibrated: bool = True


def noise(size, seed=0):
    return np.random.default_rng(seed).lognormal(0, size, 120)


def days(mean, scatter=0.05, **columns):
    values = mean * np.exp(np.sin(2 * np.pi * YEARS) / 2) * noise(scatter)
    return pd.DataFrame({"zone": "bay", "time": MONTHS, "mean": values} | columns)


def verdict(mean, scatter=0.05, model=None, samples=None, **columns):
    return cc.zone_trends(days(mean, scatter, **columns), model=model, samples=samples).iloc[0]


def sampled(mean, scatter=0.1, station="a"):
    values = mean * noise(scatter, seed=1)
    return pd.DataFrame(
        {"zone": "bay", "station": station, "time": MONTHS, "chla": values, "censored": False}
    )


def many(series):
    return series.to_series().rename("mean").rename_axis(["time", "zone"]).reset_index()


def test_the_five_verdicts():
    short = np.where(YEARS < 3, RISING, np.nan)
    found = [
        verdict(RISING),
        verdict(1 / RISING),
        verdict(1),
        verdict(1, 0.8),
        verdict(short),
        verdict(np.nan),
    ]
    assert [(zone.verdict, zone.cause) for zone in found] == [
        ("rising", ""),
        ("falling", ""),
        ("stable", ""),
        ("inconclusive", "noise"),
        ("too little data", "short_record"),
        ("too little data", "no_water"),
    ]
    assert found[0].percent_per_year == pytest.approx(6, abs=0.5)
    assert found[2].detectable_percent_per_year < 2 < found[3].detectable_percent_per_year
    assert verdict(1, scatter=0).verdict == "stable"


@given(st.integers(0, 9999))
def test_on_complete_years_the_test_is_a_regression_of_the_yearly_means(seed):
    table = days(RISING * noise(0.4, seed))
    zone = cc.zone_trends(table).iloc[0]
    expected = stats.linregress(range(10), np.log(table["mean"]).groupby(MONTHS.year).mean())
    low = expected.slope - stats.t.ppf(0.975, 8) * expected.stderr
    wanted = [expected.pvalue, *100 * np.expm1([expected.slope, low])]
    np.testing.assert_allclose([zone.p_value, zone.percent_per_year, zone.percent_low], wanted, rtol=1e-6)


def test_summers_that_grow_cloudier_are_no_trend():
    hidden = MONTHS.month.isin([3, 4, 5]) & LATE
    assert verdict(np.where(hidden, np.nan, 1), scatter=0.02).percent_per_year == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(("years", "gaps"), [(5, 0.4), (10, 0.4), (8, 0.8)])
def test_false_alarms_keep_their_level(years, gaps):
    found = cc.zone_trends(many(simulated_series(12 * years, 2000, gaps=gaps)))
    assert (found.p_value.dropna() < 0.05).mean() < 0.07


def test_one_lake_among_fifty_is_found():
    series = simulated_series(72, 50)
    series[:, 7] *= 1.5 ** YEARS[:72]
    found = cc.zone_trends(many(series))
    assert found.zone[found.verdict == "rising"].tolist() == [7]


@pytest.mark.parametrize("method", ["seasonal", "seasonal-independent", "original"])
def test_a_zones_figures_do_not_depend_on_the_others(method):
    sparse = days(np.where(noise(1, 3) > 1.5, RISING, np.nan))
    table = pd.concat([days(1).assign(zone="other"), sparse]).sample(frac=1, random_state=0)
    alone, together = (cc.zone_trends(t, method=method).set_index("zone").loc["bay"] for t in (sparse, table))
    pd.testing.assert_series_equal(alone.drop("q_value"), together.drop("q_value"))


def test_the_original_method_is_the_papers_test():
    table = days(RISING, 0.5)
    zone = cc.zone_trends(table, method="original").iloc[0]
    plain = cc.trend(table.set_index("time")["mean"].to_xarray(), method="original")
    assert (zone.p_value, zone.slope, zone.step) == (plain.p_value, plain.slope, "passes")


def test_a_flattened_trend_is_given_in_field_terms_and_is_not_stable():
    mapped = 1.03 ** (YEARS / 2)
    assert verdict(mapped, 0.02).verdict == "stable"
    zone = verdict(mapped, 0.02, Model(HALF))
    assert zone.verdict == "rising"
    assert zone.percent_low < 3 < zone.percent_high
    assert (zone.percent_per_year, zone.mapped_percent_per_year) == pytest.approx((3, 1.5), rel=0.2)


def test_a_model_that_cannot_follow_change_gives_no_rate():
    zone = verdict(RISING, model=Model(Response(0.05, 0.05, dates=40)))
    assert (zone.verdict, zone.cause) == ("inconclusive", "cannot_follow")
    assert zone[["percent_per_year", "percent_low", "slope", "detectable_percent_per_year"]].isna().all()
    assert zone.mapped_percent_per_year == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("scatter", [0.05, 0.2])
def test_growing_summers_are_named_and_are_not_stable(scatter):
    zone = verdict(np.where(SUMMER, 1.15**YEARS, 0.985**YEARS), scatter)
    assert zone.verdict != "stable"
    assert zone.moving_season == "JJA" and "JJA changes by +" in zone.reason
    assert verdict(RISING, scatter).moving_season == ""


def test_growing_blooms_in_no_one_season_are_not_stable():
    blooms = MONTHS.month == 1 + (5 * (MONTHS.year - 2015)) % 12
    table = days(1, 0.02).assign(mean=np.where(blooms, 1 + 1.2 * YEARS, 0.985**YEARS))
    zone = cc.zone_trends(table, seasons={}).iloc[0]
    assert zone.percent_low > -2 and zone.percent_high < 2
    assert zone.verdict != "stable" and "yearly mean" in zone.reason


def test_only_the_calibrated_months_are_judged():
    model = Model(validation={"samples_by_month": [0] * 4 + [5, 5, 0, 5, 5] + [0] * 3})
    zone = verdict(np.where(MONTHS.month.isin(range(5, 10)), RISING, 1 / RISING), model=model)
    assert (zone.verdict, zone.months, zone.n) == ("rising", "May to Sep", 50)
    assert "May to Sep" in zone.reason
    assert len(calibrated_months(Model(validation={"samples_by_month": [0, 3, 0] * 4}))) == 12


@pytest.mark.parametrize(
    ("mean", "circumstances", "cause", "words"),
    [
        (1 + 0.4 * LATE, {"baseline": np.where(LATE, "04.00", "03.01")}, "step", "baseline 04.00"),
        (1 + 0.4 * LATE, {"platform": np.where(LATE, "landsat-9", "landsat-8")}, "step", "landsat-9"),
        (1 + 0.4 * LATE, {"method": 1 + LATE}, "step", "version 2"),
        (1.03**YEARS / (1 + 0.2 * LATE), {"method": 1 + LATE}, "step", "step by -1"),
        (RISING, {"red": 0.02 * RISING}, "sediment", "may explain"),
        (RISING, {"swir16": 0.002 * YEARS}, "glint", "glint"),
        (RISING, {"blue": 0.04 - 0.001 * YEARS}, "blue", "blue"),
        (1, {"red": 0.02 * RISING}, "sediment", "may hide"),
        (RISING, {"dry_fraction": 0.04 * YEARS}, "wet_area", "wet area"),
        (RISING, {"unlike_training": 0.5}, "unlike_training", "50% of the pixels"),
        (RISING, {"samples": sampled(1 / RISING)[:50]}, "samples", "field samples disagree"),
    ],
)
def test_a_failed_check_changes_the_verdict(mean, circumstances, cause, words):
    unchecked, zone = verdict(mean), verdict(mean, **circumstances)
    assert unchecked.verdict == zone.looks != "inconclusive"
    assert (zone.verdict, zone.cause) == ("inconclusive", cause)
    assert words in zone.reason


def test_what_the_algae_themselves_brighten_is_no_rival():
    table = days(RISING**2, 0.3)
    brought = 0.01 * np.log(table["mean"]) + 0.001 * noise(0.5, 4)
    zone = cc.zone_trends(table.assign(red=0.03 + brought, swir16=0.01 + brought / 2)).iloc[0]
    assert (zone.verdict, zone.checks) == ("rising", "glint, sediment")
    assert cc.zone_trends(table.assign(red=brought + 0.003 * YEARS)).cause[0] == "sediment"


def test_it_says_when_no_check_could_run_and_when_the_model_is_uncalibrated():
    assert "no check" in verdict(RISING).reason
    zone = verdict(RISING, model=Model(calibrated=False), baseline=np.where(LATE, "04.00", "03.01"))
    assert (zone.verdict, zone.indicative, zone.checks) == ("rising", True, "step")
    assert "no check" not in zone.reason


@pytest.mark.parametrize(
    ("mapped", "scatter", "measured", "expected", "rests_on"),
    [
        (RISING, 0.05, RISING, "rising", "satellite and samples"),
        (1, 0.9, RISING, "rising", "samples"),
        (RISING, 0.05, 1 / RISING, "falling", "samples"),
        (RISING, 0.05, 1, "stable", "samples"),
        (np.nan, 0, RISING, "rising", "samples"),
    ],
)
def test_samples_through_the_years_decide(mapped, scatter, measured, expected, rests_on):
    zone = verdict(mapped, scatter, samples=sampled(measured))
    assert (zone.verdict, zone.rests_on) == (expected, rests_on)
    assert zone.percent_per_year == pytest.approx(zone.field_percent_per_year, abs=1)


def test_a_change_of_stations_is_no_trend_and_settles_nothing():
    moved = sampled(1 + 2 * LATE, station=np.where(LATE, "inner", "outer"))
    zone = verdict(1, 0.9, samples=moved)
    assert zone.field_percent_low < 0 < zone.field_percent_high
    assert zone.verdict == "inconclusive"
    added = pd.concat([sampled(RISING), sampled(5 * RISING, station="b")[LATE]])
    assert verdict(1, samples=added).field_percent_per_year == pytest.approx(6, abs=0.6)


def test_censored_samples_do_not_steepen_the_trend_nor_a_lower_limit_make_one():
    def censored(samples, limit):
        return samples.assign(censored=samples.chla < limit, chla=np.maximum(samples.chla, limit))

    samples = sampled(RISING, 0.25)
    whole = verdict(1, samples=samples).field_percent_per_year
    cut = censored(samples, samples.chla.quantile(0.35))
    assert verdict(1, samples=cut).field_percent_per_year == pytest.approx(whole, abs=1)
    assert verdict(1, samples=censored(sampled(1, 0.5), np.where(LATE, 0.3, 1))).field_p_value > 0.05


def test_a_table_without_its_columns_is_refused():
    with pytest.raises(cc.InputError, match="no column mean"):
        cc.zone_trends(days(1).drop(columns="mean"))


def test_a_table_carries_its_model_and_samples():
    table, model, samples = (
        days(RISING).assign(zone="007"),
        Model(HALF),
        sampled(RISING**2).assign(zone="007"),
    )
    expected = cc.zone_trends(table, model=model, samples=samples)
    assert expected.rests_on[0] == "satellite and samples"
    pd.testing.assert_frame_equal(cc.zone_trends(with_evidence(table, model, samples)[::-1]), expected)


def test_samples_add_few_false_trends():
    series, measured = (simulated_series(96, 1000, seed=seed) for seed in (1, 2))
    zones = cc.zone_trends(many(series), samples=many(measured).rename(columns={"mean": "chla"}))
    assert zones.verdict.isin(["rising", "falling"]).mean() < 0.01
    assert (zones.field_p_value < 0.05).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("flagged", [True, False])
def test_samples_that_are_all_at_a_limit_are_not_stable(flagged):
    zone = verdict(RISING, samples=sampled(1).assign(chla=2.0, censored=flagged))
    assert (zone.verdict, zone.rests_on) == ("rising", "satellite")
    assert np.isnan(zone.field_percent_per_year)


def test_a_renamed_station_does_not_flatten_the_trend():
    zone = verdict(1, 0.9, samples=sampled(1.03**YEARS, 0.02, station=np.where(YEARS < 6, "old", "new")))
    assert zone.verdict == "rising"
    assert zone.percent_per_year == pytest.approx(3, abs=0.5)


def test_samples_of_other_years_do_not_decide():
    earlier = sampled(1 / RISING).assign(time=MONTHS - pd.DateOffset(years=10))
    zone = verdict(RISING, samples=earlier)
    assert (zone.verdict, zone.rests_on) == ("rising", "satellite")
    zone = verdict(RISING, samples=pd.concat([earlier, sampled(RISING)]))
    assert zone.field_percent_per_year == pytest.approx(6, abs=1)


def test_a_verdict_of_the_samples_names_their_months():
    zone = verdict(1, 0.9, samples=sampled(RISING, 0.03)[SUMMER])
    assert (zone.verdict, zone.months) == ("rising", "Jul to Aug")
    assert zone.reason.startswith("by the samples of Jul to Aug")


def test_zeros_throughout_are_not_stable():
    assert verdict(0).verdict == "too little data"


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"mean": np.where(LATE, -999, 5)}, "negative values"),
        ({"mean": np.where(YEARS > 9, -999, 5)}, "negative values"),
        ({"mean": YEARS - 5}, "negative values"),
        ({"mean": "high"}, "must be numbers"),
        ({"time": MONTHS.year}, "must be dates"),
        ({"time": MONTHS.strftime("%d/%m/%Y")}, "must be dates"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(columns, words):
    with pytest.raises(cc.InputError, match=words):
        cc.zone_trends(days(1).assign(**columns))


def test_rows_of_one_time_all_count():
    zone = cc.zone_trends(pd.concat([days(1 + YEARS, 0), days(11 - YEARS, 0)]), method="original").iloc[0]
    assert zone.percent_per_year == pytest.approx(0, abs=1)


def test_a_zone_without_values_says_why():
    assert verdict(np.nan, valid_fraction=0.0).reason == "no water was seen clear"
    assert verdict(np.nan, valid_fraction=0.2).reason.startswith("too little of its water")
    in_summer = Model(validation={"samples_by_month": [0] * 6 + [5, 5] + [0] * 4})
    assert "outside the calibrated months" in verdict(np.where(SUMMER, np.nan, 1), model=in_summer).reason
