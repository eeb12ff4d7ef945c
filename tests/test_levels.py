"""Levels in field terms: on simulated errors with a known answer, and on real matchups."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import chla_cloud as cc
from chla_cloud.stats.levels import Levels, measure_levels


def held_out(count, seed=0, factor=1.4, exponent=0.8, spread=0.6):
    random = np.random.default_rng(seed)
    mapped = random.lognormal(1.5, 0.7, count)
    measured = factor * mapped**exponent * random.lognormal(-(spread**2) / 2, spread, count)
    return pd.DataFrame({"predicted": mapped, "measured": measured})


def test_known_errors_are_found():
    levels = measure_levels(held_out(4000))
    assert (levels.factor, levels.exponent, levels.spread) == pytest.approx((1.4, 0.8, 0.6), rel=0.05)
    assert Levels(**asdict(levels)) == levels
    assert measure_levels(held_out(9)) is None
    assert measure_levels(held_out(20).assign(predicted=3.0)).exponent == 1
    assert measure_levels(held_out(20, factor=1, exponent=1, spread=0)).spread == pytest.approx(0, abs=1e-9)


def test_differences_between_places_do_not_widen_one_water():
    offsets = np.random.default_rng(1).permutation(np.geomspace(1 / 3, 3, 41))
    places = [
        held_out(100, seed, 1.2 * offset, 1, 0.3).assign(place=seed) for seed, offset in enumerate(offsets)
    ]
    levels = measure_levels(pd.concat(places))
    assert (levels.mean(5), levels.spread) == pytest.approx((6, 0.3), rel=0.08)


def test_very_low_samples_make_no_blooms():
    table = held_out(1000, spread=0.3)
    table.loc[::25, "measured"] = 0.01
    assert measure_levels(table).spread == pytest.approx(0.3, rel=0.15)


def test_a_seasonal_records_statistics_are_those_of_its_samples():
    random = np.random.default_rng(0)
    time = pd.date_range("2016-01-01", "2023-12-31", freq="5D")
    mapped = np.where(time.month.isin([7, 8]), 25, 3) * random.lognormal(0, 0.3, len(time))
    samples = 1.3 * mapped[:, None] * random.lognormal(-0.08, 0.4, (len(time), 500))
    values = xr.DataArray(mapped, {"time": time}).chunk()
    found = cc.summary(values, levels=Levels(1.3, 1, 0.4)).compute()
    np.testing.assert_allclose(
        [found[name] for name in ("mean", "median", "p90", "bloom_frequency")],
        [samples.mean(), *np.quantile(samples, (0.5, 0.9)), (samples > 10).mean()],
        rtol=0.03,
    )
    winter = cc.seasons(values, levels=Levels(1.3, 1, 0.4)).sel(season="DJF")
    assert winter["median"].values == pytest.approx(np.median(samples[time.month.isin([12, 1, 2])]), rel=0.02)


def test_hong_kongs_blooms_are_seen(real_data):
    """Held out by image date. The mapped values read a quarter low, and almost never reach a bloom."""
    table = pd.read_csv(real_data / "tables/hk-s2-matchups/df_data.csv")
    table = table[table["Chlorophyll-a ug_L"] > 0]
    measured, dates = table["Chlorophyll-a ug_L"].to_numpy(), pd.factorize(table.Image_date)[0]
    design = np.column_stack([np.ones(len(table)), np.log(table[["B2", "B3", "B4", "B5"]].clip(0) + 0.005)])
    mapped = np.empty(len(table))
    for fold in range(5):
        held = dates % 5 == fold
        mapped[held] = np.exp(design[held] @ np.linalg.lstsq(design[~held], np.log(measured[~held]))[0])
    levels = measure_levels(pd.DataFrame({"predicted": mapped, "measured": measured, "date": dates}))
    values = xr.DataArray(mapped, {"time": np.full(len(mapped), np.datetime64("2020-01-01", "ns"))})
    plain, found = cc.summary(values), cc.summary(values, levels=levels)
    assert plain["mean"] < 0.8 * measured.mean()
    assert found["mean"] == pytest.approx(measured.mean(), rel=0.07)
    assert found.p90 == pytest.approx(np.quantile(measured, 0.9), rel=0.12)
    assert plain.bloom_frequency < (measured > 10).mean() / 3
    assert found.bloom_frequency == pytest.approx((measured > 10).mean(), rel=1 / 3)
