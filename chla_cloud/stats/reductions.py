"""Means, quantiles and bloom frequency of every pixel: overall, by season and by month.

Months weigh equally: each calendar month counts alike, within it each year, and within that each pass.
Otherwise the season with the clearest skies would rule.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.job.dates import SEASONS
from chla_cloud.stats.along_time import along_time, dated, keep_provenance
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.monthly import Months, month_middles, monthly_layer, summarise_months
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
    "scum_frequency": "share of the observations with floating algae",
}


class Series(NamedTuple):
    """Values along time that can be reduced: passes, or a monthly layer."""

    like: xr.DataArray  # its coordinates and attributes are the results'
    dates: pd.DatetimeIndex
    # From groups of steps and a number of STATISTICS, to an array of (statistic and group, ...).
    reduce: Callable[[list[np.ndarray], int], xr.DataArray]


def summary(
    values: xr.DataArray, *, bloom: float = 10, equal_months: bool = True, levels: Levels | None = None
) -> xr.Dataset:
    """The long-term statistics of every pixel. Lazy in, lazy out.

    Parameters
    ----------
    values
        Any array with a `time` dimension, such as `cube.chla`.
    bloom
        The threshold for `bloom_frequency`.
    equal_months
        False weighs every observation alike, so that the season with the clearest skies counts most.
    levels
        A model's `levels`, to estimate what field samples would show, as a job's results do. Mapped values
        vary less than the water does, so without them P90 and the bloom frequency read low.

    Returns
    -------
    `count`, `mean`, `median`, `p90`, `bloom_frequency`, and the `trophic_state` of the mean.
    """
    return summary_of(series_of_passes(values, bloom, equal_months, levels), bloom)


def seasons(
    values: xr.DataArray,
    *,
    by_year: bool = False,
    seasons: Mapping[str, Sequence[int]] = SEASONS,
    equal_months: bool = True,
    levels: Levels | None = None,
) -> xr.Dataset:
    """The statistics of every pixel in each season. Lazy in, lazy out.

    Parameters
    ----------
    values, equal_months, levels
        As for `cc.summary`.
    by_year
        Keeps the years apart. A season that crosses New Year belongs to the year in which it ends:
        December 2020 is part of DJF 2021.
    seasons
        Each name with its months, like `{"wet": [11, 12, 1, 2, 3]}`.

    Returns
    -------
    `count`, `mean` and `median`. Where there is no observation the mean is NaN and the count 0.
    """
    return seasons_of(series_of_passes(values, np.inf, equal_months, levels), seasons, by_year=by_year)


def climatology(values: xr.DataArray) -> xr.Dataset:
    """The usual year of every pixel. Lazy in, lazy out.

    Parameters
    ----------
    values
        Any array with a `time` dimension, such as `cube.chla`.

    Returns
    -------
    `mean` and `count` by calendar `month`. Each year counts alike, however many clear passes it has.
    """
    return climatology_of(series_of_passes(values))


def summary_of(series: Series, bloom: float, *, scum: bool = False) -> xr.Dataset:
    result = _reduce(series, [np.arange(len(series.dates))], {}, 6 if scum else 5)
    result.bloom_frequency.attrs["threshold"] = bloom
    result["trophic_state"] = xr.apply_ufunc(
        trophic_state, result["mean"], dask="parallelized", output_dtypes=["uint8"]
    )
    result.trophic_state.attrs = {
        "long_name": "trophic state of the mean, by Carlson's index",
        "flag_values": list(range(len(TROPHIC_STATES))),
        "flag_meanings": " ".join(TROPHIC_STATES),
    }
    return keep_provenance(result, series.like)


def seasons_of(series: Series, seasons: Mapping[str, Sequence[int]], *, by_year: bool) -> xr.Dataset:
    if not seasons or not all(months and set(months) <= set(range(1, 13)) for months in seasons.values()):
        raise InputError("Give each season its months, from 1 to 12, like {'wet': [11, 12, 1, 2, 3]}.")
    step_years, step_months = series.dates.year.to_numpy(), series.dates.month.to_numpy()
    members = [np.flatnonzero(np.isin(step_months, months)) for months in seasons.values()]
    labels: dict[str, list[Any]] = {"season": list(seasons)}
    if by_year:
        ends = [
            step_years[steps] + np.isin(step_months[steps], _before_new_year(months))
            for steps, months in zip(members, seasons.values(), strict=True)
        ]
        years = range(step_years.min(), max(step_years.max(), np.concatenate(ends).max(initial=0)) + 1)
        members = [steps[end == year] for year in years for steps, end in zip(members, ends, strict=True)]
        labels = {"year": list(years)} | labels
    return _reduce(series, members, labels, 3)


def climatology_of(series: Series) -> xr.Dataset:
    months, step_months = list(range(1, 13)), series.dates.month.to_numpy()
    return _reduce(series, [np.flatnonzero(step_months == month) for month in months], {"month": months}, 2)


def anomalies(values: xr.DataArray) -> xr.DataArray:
    """How unusual each value is for its place and time of year. Lazy in, lazy out.

    Parameters
    ----------
    values
        Any array with a `time` dimension, such as `cube.chla`.

    Returns
    -------
    Each value less its pixel's `cc.climatology` for that month, in the same units.
    """
    usual = climatology(values)["mean"].sel(month=values.time.dt.month).drop_vars("month")
    kept = {name: values.attrs[name] for name in ("units", "grid_mapping", "comment") if name in values.attrs}
    return (
        (values - usual)
        .drop_attrs(deep=False)
        .assign_attrs(kept, long_name="departure from the month's mean")
        .rename("anomaly")
    )


def trophic_state(mean: np.ndarray) -> np.ndarray:
    """The place in TROPHIC_STATES."""
    return np.where(np.isnan(mean), 0, 1 + np.digitize(mean, TROPHIC_LIMITS)).astype("uint8")


def _before_new_year(months: Sequence[int]) -> list[int]:
    """The months of a season that run up to December, if it goes on into January."""
    outside = set(range(1, 13)) - set(months)
    return [month for month in months if month > max(outside)] if outside and 1 in months else []


def series_of_passes(
    values: xr.DataArray, bloom: float = np.inf, equal_months: bool = True, levels: Levels | None = None
) -> Series:
    values, dates = dated(values)
    if levels is None:
        return Series(values, dates, partial(_reduce_passes, values, dates, float(bloom), equal_months))
    if not equal_months:
        raise InputError("Statistics in field terms weigh months equally. Leave out `equal_months`.")
    middles = month_middles(dates)

    def reduce(members: list[np.ndarray], depth: int) -> xr.DataArray:
        def reduce_block(block: np.ndarray) -> np.ndarray:
            months = monthly_layer(block, dates, levels, bloom)
            return summarise_months(months, middles.month.to_numpy() - 1, members, depth).astype(block.dtype)

        return along_time(values, reduce_block, depth * len(members))

    return Series(values, middles, reduce)


def series_of_months(months: Months, middles: pd.DatetimeIndex, units: str) -> Series:
    """The results have the one spatial dimension `pixel`."""

    def reduce(members: list[np.ndarray], depth: int) -> xr.DataArray:
        table = summarise_months(months, middles.month.to_numpy() - 1, members, depth)
        return xr.DataArray(table.reshape(depth * len(members), -1), dims=("output", "pixel"))

    return Series(xr.DataArray(attrs={"units": units}), middles, reduce)


def _reduce_passes(
    values: xr.DataArray,
    dates: pd.DatetimeIndex,
    bloom: float,
    equal_months: bool,
    members: list[np.ndarray],
    depth: int,
) -> xr.DataArray:
    months = periods = np.zeros(len(dates), "int64")
    if equal_months:
        months = dates.month.to_numpy("int64") - 1
        periods = months * 10_000 + dates.year.to_numpy("int64")
    steps = np.concatenate([group[np.argsort(periods[group], kind="stable")] for group in members])
    function = partial(
        summarise,
        steps=steps,
        bounds=np.cumsum([0, *map(len, members)]),
        periods=periods[steps],
        months=months[steps],
        depth=depth,
        bloom=bloom,
    )
    return along_time(values, function, depth * len(members))


def _reduce(
    series: Series, members: list[np.ndarray], labels: dict[str, list[Any]], depth: int
) -> xr.Dataset:
    """The first `depth` STATISTICS of each group of steps. `labels` lay the groups out."""
    table = series.reduce(members, depth)
    layers = table.data.reshape(depth, *map(len, labels.values()), *table.shape[1:])
    variables = {}
    for i, (name, long_name) in enumerate(list(STATISTICS.items())[:depth]):
        units = series.like.attrs.get("units", "1") if name in ("mean", "median", "p90") else "1"
        data = layers[i].astype("int32") if name == "count" else layers[i]
        variables[name] = (*labels, *table.dims[1:]), data, {"long_name": long_name, "units": units}
    named = {name: (name, values, {"long_name": name}) for name, values in labels.items()}
    return keep_provenance(xr.Dataset(variables, dict(table.coords) | named), series.like)
