"""The mean, median and count of every pixel by season."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr

from chla_cloud.analysis.order import median
from chla_cloud.analysis.series import (
    PIXELS_AT_A_TIME,
    along_time,
    dated,
    keep_finite,
    keep_georeference,
    load_pixels,
)
from chla_cloud.dates import SEASONS
from chla_cloud.errors import InputError
from chla_cloud.jit import kernel


def seasons(
    values: xr.DataArray, *, by_year: bool = False, seasons: Mapping[str, Sequence[int]] = SEASONS
) -> xr.Dataset:
    """`mean`, `median` and `count` of the observations in each season. Lazy in, lazy out.

    With `by_year`, a season that crosses New Year belongs to the year in which it ends: December
    2020 is part of DJF 2021. Where there is no observation the mean is NaN and the count 0.
    """
    values, dates = dated(values)
    if not seasons or not all(months and set(months) <= set(range(1, 13)) for months in seasons.values()):
        raise InputError("Give each season its months, from 1 to 12, like {'wet': [11, 12, 1, 2, 3]}.")
    members = [np.flatnonzero(dates.month.isin(months)) for months in seasons.values()]
    labels: dict[str, Sequence[object]] = {"season": list(seasons)}
    if by_year:
        ends = [
            dates.year[steps] + dates.month[steps].isin(_before_new_year(months))
            for steps, months in zip(members, seasons.values(), strict=True)
        ]
        years = range(dates.year.min(), max(dates.year.max(), np.concatenate(ends).max(initial=0)) + 1)
        members = [steps[end == year] for year in years for steps, end in zip(members, ends, strict=True)]
        labels = {"year": years} | labels

    bounds = np.cumsum([0, *map(len, members)])
    function = partial(_summarise, steps=np.concatenate(members), bounds=bounds)
    table = along_time(values, function, 3 * len(members))
    shape = 3, *map(len, labels.values()), *table.shape[1:]
    mean, middle, count = table.data.reshape(shape)
    dims = *labels, *table.dims[1:]
    units = {"units": values.attrs["units"]} if "units" in values.attrs else {}
    result = xr.Dataset(
        {
            "mean": (dims, mean, {"long_name": "mean of the season's observations"} | units),
            "median": (dims, middle, {"long_name": "median of the season's observations"} | units),
            "count": (dims, count.astype("int32"), {"long_name": "observations in the season", "units": "1"}),
        },
        dict(table.coords) | {name: list(given) for name, given in labels.items()},
    )
    return keep_georeference(result, values)


def _before_new_year(months: Sequence[int]) -> list[int]:
    """The months of a season that run up to December, if it goes on into January."""
    outside = set(range(1, 13)) - set(months)
    return [month for month in months if month > max(outside)] if outside and 1 in months else []


@kernel
def _summarise(series: np.ndarray, steps: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    pixels = series.shape[1]
    out = np.empty((3, len(bounds) - 1, pixels), series.dtype)
    block, scratch = np.empty((PIXELS_AT_A_TIME, len(steps))), np.empty(len(steps) + 1)
    for first in range(0, pixels, PIXELS_AT_A_TIME):
        for offset in range(load_pixels(series, steps, first, block)):
            for group in range(len(bounds) - 1):
                count = keep_finite(block[offset, bounds[group] : bounds[group + 1]], scratch)
                out[0, group, first + offset] = scratch[:count].sum() / count
                out[1, group, first + offset] = median(scratch[:count])
                out[2, group, first + offset] = count
    return out
