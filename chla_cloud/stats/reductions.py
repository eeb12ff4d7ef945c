"""Means, quantiles and bloom frequency of every pixel: overall, by season and by month.

Months weigh equally: each calendar month counts alike, within it each year, and within that each pass.
Otherwise the season with the clearest skies would rule.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.job.dates import SEASONS
from chla_cloud.stats.along_time import along_time, dated, keep_provenance
from chla_cloud.stats.weighted_summary import summarise

TROPHIC_STATES = ("no_value", "oligotrophic", "mesotrophic", "eutrophic", "hypereutrophic")
TROPHIC_LIMITS = np.exp((np.array([40, 50, 70]) - 30.6) / 9.81)  # Carlson's index: 2.6, 7.2 and 55.5 mg/m3
# A reduction computes the first so many.
STATISTICS = {
    "count": "observations",
    "mean": "mean",
    "median": "median",
    "p90": "90th percentile",
    "bloom_frequency": "share of the observations above the bloom threshold",
}


def summary(values: xr.DataArray, *, bloom: float = 10, equal_months: bool = True) -> xr.Dataset:
    """The long-term `mean`, `median`, `p90`, `count`, `bloom_frequency` and `trophic_state`. Lazy in, lazy out."""
    values, dates = dated(values)
    result = _reduce(values, dates, [np.arange(len(dates))], {}, 5, equal_months, bloom)
    result.bloom_frequency.attrs["threshold"] = bloom
    result["trophic_state"] = xr.apply_ufunc(
        _trophic_state, result["mean"], dask="parallelized", output_dtypes=["uint8"]
    )
    result.trophic_state.attrs = {
        "long_name": "trophic state of the mean, by Carlson's index",
        "flag_values": list(range(len(TROPHIC_STATES))),
        "flag_meanings": " ".join(TROPHIC_STATES),
    }
    return keep_provenance(result, values)


def seasons(
    values: xr.DataArray,
    *,
    by_year: bool = False,
    seasons: Mapping[str, Sequence[int]] = SEASONS,
    equal_months: bool = True,
) -> xr.Dataset:
    """`mean`, `median` and `count` in each season. Lazy in, lazy out.

    With `by_year`, a season that crosses New Year belongs to the year in which it ends: December
    2020 is part of DJF 2021. Where there is no observation the mean is NaN and the count 0.
    `equal_months=False` weighs every observation alike.
    """
    values, dates = dated(values)
    if not seasons or not all(months and set(months) <= set(range(1, 13)) for months in seasons.values()):
        raise InputError("Give each season its months, from 1 to 12, like {'wet': [11, 12, 1, 2, 3]}.")
    members = [np.flatnonzero(dates.month.isin(months)) for months in seasons.values()]
    labels: dict[str, list[Any]] = {"season": list(seasons)}
    if by_year:
        ends = [
            dates.year[steps] + dates.month[steps].isin(_before_new_year(months))
            for steps, months in zip(members, seasons.values(), strict=True)
        ]
        years = range(dates.year.min(), max(dates.year.max(), np.concatenate(ends).max(initial=0)) + 1)
        members = [steps[end == year] for year in years for steps, end in zip(members, ends, strict=True)]
        labels = {"year": list(years)} | labels
    return _reduce(values, dates, members, labels, 3, equal_months)


def climatology(values: xr.DataArray) -> xr.Dataset:
    """`mean` and `count` by calendar `month`. Lazy in, lazy out."""
    values, dates = dated(values)
    months = list(range(1, 13))
    return _reduce(
        values, dates, [np.flatnonzero(dates.month == month) for month in months], {"month": months}, 2, True
    )


def anomalies(values: xr.DataArray) -> xr.DataArray:
    """Each value less its pixel's mean for that calendar month. Lazy in, lazy out."""
    usual = climatology(values)["mean"].sel(month=values.time.dt.month).drop_vars("month")
    kept = {name: values.attrs[name] for name in ("units", "grid_mapping", "comment") if name in values.attrs}
    return (
        (values - usual)
        .drop_attrs(deep=False)
        .assign_attrs(kept, long_name="departure from the month's mean")
        .rename("anomaly")
    )


def _trophic_state(mean: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(mean), 0, 1 + np.digitize(mean, TROPHIC_LIMITS)).astype("uint8")


def _before_new_year(months: Sequence[int]) -> list[int]:
    """The months of a season that run up to December, if it goes on into January."""
    outside = set(range(1, 13)) - set(months)
    return [month for month in months if month > max(outside)] if outside and 1 in months else []


def _reduce(
    values: xr.DataArray,
    dates: pd.DatetimeIndex,
    members: list[np.ndarray],
    labels: dict[str, list[Any]],
    depth: int,
    equal_months: bool,
    bloom: float = np.inf,
) -> xr.Dataset:
    """The first `depth` STATISTICS of each group of steps. `labels` lay the groups out."""
    months = (dates.month.to_numpy("int64") - 1) * equal_months
    periods = months * 10_000 + dates.year.to_numpy("int64") * equal_months
    steps = np.concatenate([group[np.argsort(periods[group], kind="stable")] for group in members])
    bounds = np.cumsum([0, *map(len, members)])
    function = partial(
        summarise,
        steps=steps,
        bounds=bounds,
        periods=periods[steps],
        months=months[steps],
        depth=depth,
        bloom=float(bloom),
    )
    table = along_time(values, function, depth * len(members))
    layers = table.data.reshape(depth, *map(len, labels.values()), *table.shape[1:])
    result = xr.Dataset(coords=dict(table.coords) | labels)
    for i, (name, long_name) in enumerate(list(STATISTICS.items())[:depth]):
        units = values.attrs.get("units", "1") if name in ("mean", "median", "p90") else "1"
        data = layers[i].astype("int32") if name == "count" else layers[i]
        result[name] = (*labels, *table.dims[1:]), data, {"long_name": long_name, "units": units}
    for name in labels:
        result[name].attrs["long_name"] = name
    return keep_provenance(result, values)
