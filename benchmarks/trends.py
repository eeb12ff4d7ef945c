"""`cc.trend` on one core beside skyborn and pymannkendall, and its error rates. Simulated series."""

import numpy as np
import pandas as pd
import pymannkendall
import xarray as xr
from harness import best_time, check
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


if __name__ == "__main__":
    speed()
    error_rates()
