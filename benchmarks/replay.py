"""How true the rates, verdicts and levels are on real spectra: replayed, and in their own order of dates.

python benchmarks/replay.py [SPLITS]
"""

import logging
import sys

import numpy as np
import pandas as pd
import xarray as xr
from harness import check
from replay_waters import LONG_RECORDS, WATERS, draw, seasonal_terms, split, true_percents, us_reservoirs

import chla_cloud as cc

PLANTED = np.tile([0, 0, 0, 4, -4, 7, -7], 8)  # % a year; the draws reach most of it
STRONG = 0.4  # a response
BLOOM = 10


def replayed(model, unseen, seed):
    """A row for each zone: what the product says, beside the truth of the drawn measurements."""
    table = draw(unseen, PLANTED, seed)
    zones = cc.zone_trends(table, model=model).assign(planted=PLANTED, truth=true_percents(table))
    zones["by_samples"] = cc.zone_trends(table.assign(mean=table.chla)).verdict
    natural = draw(unseen, 0 * PLANTED, seed, width=np.inf)
    return zones.join([levels_of(natural, model), levels_of(table, model).add_suffix("_narrowed")])


def levels_of(table, model):
    found = []
    for name, column, levels in (
        ("estimated", "mean", model.levels),
        ("mapped", "mean", None),
        ("true", "chla", None),
    ):
        series = xr.DataArray(table.pivot(index="time", columns="zone", values=column))
        summary = cc.summary(series, bloom=BLOOM, levels=levels)
        found.append(summary[["mean", "p90", "bloom_frequency"]].to_dataframe().add_prefix(f"{name}_"))
    return pd.concat(found, axis=1)


def scores(zones):
    """In per cent, but for the ratios. Coverage is of the zones that got a rate."""
    rated, size = zones[zones.percent_per_year.notna()], zones.truth.abs()
    right, six = pd.Series(np.where(zones.truth > 0, "rising", "falling"), zones.index), size.between(5, 7)
    ratios = (zones.percent_per_year / zones.truth)[size >= 3]
    figures = {
        "response": zones.response.mean(),
        "rated": 100 * len(rated) / len(zones),
        "covered": 100 * rated.truth.between(rated.percent_low, rated.percent_high).mean(),
        "mapped covered": 100
        * zones.truth.between(zones.mapped_percent_low, zones.mapped_percent_high).mean(),
        "wrongly stable": 100 * zones.verdict[size >= 3].eq("stable").mean(),
        "false trends": 100 * zones.verdict[zones.planted == 0].isin(["rising", "falling"]).mean(),
        "6% found": 100 * zones.verdict.eq(right)[six].mean(),
        "by samples": 100 * zones.by_samples.eq(right)[six].mean(),  # had every pass been sampled
        "rate ratio": ratios.dropna().median(),
        "mapped ratio": (zones.mapped_percent_per_year / zones.truth)[size >= 3].median(),
    }
    return pd.Series(figures)


def level_scores(zones):
    """Against the samples'. Planting a trend narrows the drawn values, so most are of draws without one."""
    figures = {}
    for source, draws in (("estimated", ""), ("mapped", ""), ("estimated", "_narrowed")):
        label = "mapped " if source == "mapped" else draws.replace("_narrowed", "narrowed ")
        for name in ("mean", "p90"):
            figures[label + name] = (zones[f"{source}_{name}{draws}"] / zones[f"true_{name}{draws}"]).median()
        blooms = zones[f"true_bloom_frequency{draws}"].sum() or np.nan
        figures[f"{label}blooms"] = zones[f"{source}_bloom_frequency{draws}"].sum() / blooms
    return pd.Series(figures)


def replay(splits):
    found = {}
    for water in WATERS:
        for seed in range(splits):
            model, _, unseen = split(water, seed)
            found[water, seed] = replayed(model, unseen, seed)
    return pd.concat(found, names=["water", "seed"]).reset_index(["water", "seed"]).reset_index(drop=True)


def report_replay(zones):
    pooled, strong = scores(zones), scores(zones[zones.response >= STRONG])
    table = zones.groupby("water", sort=False).apply(scores, include_groups=False)
    table.loc["All"], table.loc[f"Response of {STRONG} or more"] = pooled, strong
    print(table.round(2).to_string())
    levels = zones.groupby("water", sort=False).apply(level_scores, include_groups=False)
    levels.loc["All"] = level_scores(zones)
    print(levels.round(2).to_string())
    print("Why true trends of 5% a year or more had no verdict:")
    print(zones.cause[zones.truth.abs() >= 5].value_counts(normalize=True).drop("").round(3).to_string())
    check("intervals that hold the truth, %", pooled.covered, at_least=85)
    check("3% a year or more called stable, %", pooled["wrongly stable"], at_most=3)
    check("false trends, %", pooled["false trends"], at_most=7)
    check("6% a year found where the response is strong, %", strong["6% found"], at_least=60)
    check("  the median rate's distance from the truth, %", 100 * abs(strong["rate ratio"] - 1), at_most=35)
    for name, most in (("mean", 7), ("p90", 12), ("blooms", 33)):
        check(f"error of the {name}, %", 100 * abs(levels.loc["All", name] - 1), at_most=most)


def against_stations(rows, column):
    """Each date's mean, with the stations' levels taken out by least squares beside a trend and the seasons."""
    stations, logs = pd.get_dummies(rows.station).to_numpy(float), np.log(rows[column].to_numpy())
    years = (rows.date - rows.date.mean()).dt.days / 365.25
    fit = np.linalg.lstsq(np.column_stack([years, stations, seasonal_terms(rows.date)[:, 1:3]]), logs)[0]
    adjusted = pd.Series(logs - stations @ fit[1 : 1 + stations.shape[1]], pd.Index(rows.date, name="time"))
    return np.exp(adjusted.groupby("time").mean()), 100 * np.expm1(fit[0])


def in_true_order(model, rows):
    """One place's verdict from its own matchups' spectra, beside its samples' trend."""
    series, _ = against_stations(rows, "predicted")
    table = series.rename("mean").reset_index().assign(zone=rows.place.iloc[0])
    return cc.zone_trends(table, model=model).assign(truth=against_stations(rows, "chla")[1])


def held_out_places():
    """The places with five years of matchups, each with a general model that has not seen it."""
    from model_general import general_without

    table = us_reservoirs()
    years = table.groupby("place").date.agg(lambda dates: dates.dt.year.nunique())
    small = years.index[years >= 5].difference(list(LONG_RECORDS.values())).tolist()
    for places in (*([place] for place in LONG_RECORDS.values()), small):
        model = general_without(places)
        for place in places:
            rows = table[table.place == place]
            yield model, rows.assign(predicted=model.predict(rows))


def report_true_order(zones):
    rates = ["truth", "mapped_percent_per_year", "percent_per_year", "percent_low", "percent_high"]
    print(zones[["zone", "n", "n_years", "response", *rates, "verdict"]].round(2).to_string(index=False))
    zones = zones.dropna(subset="percent_per_year")
    covered = zones.truth.between(zones.percent_low, zones.percent_high)
    reported, mapped = ((zones[name] - zones.truth).abs().median() for name in rates[2:0:-1])
    print(f"Median distance from the samples' trend, % a year: {reported:.2f}, and {mapped:.2f} as mapped")
    check(
        f"of {len(zones)} places, intervals that hold the samples' trend, %",
        100 * covered.mean(),
        at_least=85,
    )
    check("the reported rate's distance against the mapped rate's", reported / mapped, at_most=1.25)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    report_replay(replay(int(sys.argv[1]) if len(sys.argv) > 1 else 6))
    report_true_order(pd.concat(in_true_order(model, rows) for model, rows in held_out_places()))
