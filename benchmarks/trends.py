"""`cc.trend` on one core beside skyborn and pymannkendall, and the tests' error rates. Simulated series.

python benchmarks/trends.py [speed] [error_rates] [zone_error_rates] [many_zones]
"""

import sys

import numpy as np
import pandas as pd
import pymannkendall
import xarray as xr
from harness import best_time, check, once
from skyborn.calc.mann_kendall import mann_kendall_multidim

import chla_cloud as cc
from chla_cloud.demo.series import simulated_series


def microseconds(function, series):
    return best_time(function) / series * 1e6


def speed():
    rows = []
    for steps, count in ((34, 40_000), (120, 20_000), (600, 1_000)):
        for ties in (False, True):
            complete = simulated_series(steps, count, gaps=0).astype("float32")
            gappy = simulated_series(steps, count).astype("float32")
            if steps == 34:  # as in the Beibu Gulf study: scattered over eight years
                days = np.sort(np.random.default_rng(0).choice(2922, steps, replace=False))
                gappy["time"] = pd.Timestamp("2013-01-01") + pd.to_timedelta(days, "D")
            if ties:  # about eight distinct values
                complete, gappy = (np.exp(np.round(3 * np.log(values)) / 3) for values in (complete, gappy))
            whole_years = complete.values[: steps // 12 * 12, : count // 4].astype("float64")
            some = gappy.values[:, :20].T
            rows.append(
                {
                    "steps": steps,
                    "ties": ties,
                    "seasonal": microseconds(lambda: cc.trend(gappy), count),
                    "skyborn": microseconds(
                        lambda: mann_kendall_multidim(whole_years, test="correlated_seasonal", period=12),
                        count // 4,
                    ),
                    "original": microseconds(lambda: cc.trend(gappy, method="original"), count),
                    "pymannkendall": microseconds(lambda: [*map(pymannkendall.original_test, some)], 20),
                }
            )
    table = pd.DataFrame(rows)
    print(f"Microseconds a series\n{table.round(1).to_string(index=False)}")
    usual = table.query("steps == 120 and not ties").iloc[0]
    check("seasonal against skyborn", usual.skyborn / usual.seasonal, at_least=5)
    check("original against pymannkendall", usual.pymannkendall / usual.original, at_least=200)


def error_rates():
    false_alarms, coverage = {}, {}
    for years in range(5, 13):
        false_alarms[years] = 100 * float(
            (cc.trend(simulated_series(12 * years, 10_000)).p_value < 0.05).mean()
        )
        logs = cc.trend(xr.ufuncs.log(simulated_series(12 * years, 10_000, percent=6)))
        coverage[years] = 100 * float(
            ((logs.slope_low <= np.log(1.06)) & (np.log(1.06) <= logs.slope_high)).mean()
        )
    print(pd.DataFrame({"false alarms, %": false_alarms, "coverage, %": coverage}).T.round(1).to_string())
    check("most false alarms, %", max(false_alarms.values()), at_most=7)
    check("least coverage of the slope's interval, %", min(coverage.values()), at_least=90)
    rising = cc.trend(simulated_series(144, 10_000, percent=6))
    check("6% a year found in 12 years, %", 100 * float((rising.p_value < 0.05).mean()), at_least=80)


def as_zones(series):
    return series.to_series().rename("mean").rename_axis(["time", "zone"]).reset_index()


def zone_error_rates():
    def tested(years, percent):
        return cc.zone_trends(as_zones(simulated_series(12 * years, 10_000, percent=percent)))

    figures = {}
    for years in (4, 5, 6, 8, 10, 12):
        flat, slow, fast = (tested(years, percent) for percent in (0, 6, 15))
        figures[years] = {
            "false alarms": (flat.p_value < 0.05).mean(),
            "coverage": ((slow.percent_low <= 6) & (slow.percent_high >= 6)).mean(),
            "6% found": (slow.p_value < 0.05).mean(),
            "15% found": (fast.p_value < 0.05).mean(),
        }
    table = 100 * pd.DataFrame(figures)
    print(f"Zones, in %, by the record's years\n{table.round(1).to_string()}")
    check("most false alarms from five years on, %", table.loc["false alarms", 5:].max(), at_most=6.5)
    check("15% a year found in six years, %", table.loc["15% found", 6], at_least=55)
    print(
        f"50% a year in six years stands out among fifty zones: {(tested(6, 50).p_value < 0.1 / 50).mean():.0%}"
    )


def many_zones(count=20_000, passes=500):
    """With every check."""
    random, time = np.random.default_rng(0), pd.date_range("2016-01-01", "2025-12-31", passes).normalize()
    table = pd.DataFrame({"zone": np.repeat(range(count), passes), "time": np.tile(time, count)})
    table["mean"] = np.where(random.random(len(table)) < 0.4, np.nan, random.lognormal(2, 0.4, len(table)))
    for name in ("red", "swir16", "blue", "dry_fraction", "unlike_training"):
        table[name] = random.uniform(0, 0.03, len(table))
    table["platform"] = pd.Categorical.from_codes(table.index % 2, ["sentinel-2a", "sentinel-2b"])
    table["baseline"] = pd.Categorical.from_codes(table.time.dt.year - 2016, [f"0{n}.00" for n in range(10)])
    model = cc.load_model("general", sensor="sentinel-2")
    print(
        f"Verdicts of {count} zones on {passes} passes: {once(lambda: cc.zone_trends(table, model=model)):.1f} s"
    )


if __name__ == "__main__":
    for part in (speed, error_rates, zone_error_rates, many_zones):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
