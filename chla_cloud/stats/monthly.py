"""The monthly layer: all that the statistics of pixels need to know of a month's passes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from chla_cloud.jit import kernel, subkernel
from chla_cloud.stats.along_time import grouped
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.pass_block import DROPPED_BITS, Passes, field_passes

LANES = 256  # pixels side by side
BYTES_A_MONTH = 20  # for each pixel
LEAST_SPREAD = 0.002
HALVINGS = 9
# An odd polynomial that is within 0.002 of the normal distribution function, less a half, up to REACH.
REACH, NORMAL = 3.0, (0.3981776, -0.06443031, 0.008378022, -0.0006484032, 2.170828e-05)


class Months(NamedTuple):
    """Arrays by month and pixel. Where `count` is 0, the floats are NaN."""

    count: np.ndarray  # type: ignore[assignment]
    scum_count: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    bloom_frequency: np.ndarray
    mapped_median: np.ndarray

    @classmethod
    def empty(cls, months: int, pixels: int) -> "Months":
        counts = np.zeros((2, months, pixels), "uint16")
        return cls(*counts, *np.full((4, months, pixels), np.nan, "float32"))

    def clear_month(self, month: int) -> None:
        for values, nothing in zip(self, Months.empty(1, 1), strict=True):
            values[month] = nothing[0]

    def set_month(self, month: int, passes: Passes, levels: Levels | None) -> None:
        mean, spread, bloom = rounded = np.empty((3, passes.mapped.shape[1]), "float32")
        _add_up_passes(*passes[:3], self.count[month], rounded, self.mapped_median[month])
        # The passes' own variation, and the samples' scatter round each, as one lognormal.
        np.sqrt(np.log1p(spread) + np.float32((levels.spread if levels else 0) ** 2), out=spread)
        if levels:  # no closer than the cube's own values, so that they compress
            words = rounded.view("uint32")
            words += np.uint32(1 << DROPPED_BITS - 1)
            words &= np.uint32(2**32 - 2**DROPPED_BITS)
        self.mean[month], self.spread[month], self.bloom_frequency[month] = mean, spread, bloom
        self.scum_count[month] = 0 if passes.scum is None else passes.scum.sum(axis=0)


def month_numbers(dates: pd.DatetimeIndex) -> np.ndarray:
    """Counted from January of the first year."""
    return (12 * (dates.year - dates.year.min()) + dates.month - 1).to_numpy("int64")


def month_middles(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The mean of the dates in each month that has any."""
    return pd.DatetimeIndex(dates.to_series().groupby(month_numbers(dates)).mean(), name="time")


def monthly_layer(series: np.ndarray, dates: pd.DatetimeIndex, levels: Levels, bloom: float) -> Months:
    """Of (day, pixel) values, for the months that have passes."""
    _, steps, bounds = grouped(month_numbers(dates))
    months = Months.empty(len(bounds) - 1, series.shape[1])
    for month in range(len(bounds) - 1):
        own = steps[bounds[month] : bounds[month + 1]]
        months.set_month(month, field_passes(series[own], levels, bloom), levels)
    return months


@kernel
def _add_up_passes(
    mapped: np.ndarray,
    means: np.ndarray,
    blooms: np.ndarray,
    count: np.ndarray,
    out: np.ndarray,
    median: np.ndarray,
) -> None:
    """`out` gets the mean, the variance over the mean's square, and the chance of a bloom."""
    zero, one, days = np.float32(0), np.float32(1), len(mapped)
    ranked = np.empty((days, LANES), np.float32)
    sums = np.empty((4, LANES), np.float32)
    seen, total, squares, above = sums[0], sums[1], sums[2], sums[3]  # unpacked rows would not vectorise
    for first in range(0, mapped.shape[1], LANES):
        width = min(LANES, mapped.shape[1] - first)
        sums[:] = 0
        for day in range(days):
            values, mean, bloom = mapped[day, first:], means[day, first:], blooms[day, first:]
            new = ranked[day]
            for i in range(width):
                new[i] = values[i] if np.isfinite(values[i]) else np.float32(np.inf)
            for i in range(width):
                seen[i] += one if new[i] < np.inf else zero
            for i in range(width):
                value = mean[i]
                total[i] += value if new[i] < np.inf else zero
                squares[i] += value * value if new[i] < np.inf else zero
            for i in range(width):
                value = bloom[i]
                above[i] += value if new[i] < np.inf else zero
            for rank in range(day):
                old = ranked[rank]
                for i in range(width):
                    a, b = old[i], new[i]
                    old[i], new[i] = a if a < b else b, b if a < b else a
        for i in range(width):
            n, middle = int(seen[i]), total[i] / seen[i]
            variation = squares[i] / seen[i] / (middle * middle) - one
            count[first + i] = n
            out[0, first + i] = middle if n else np.nan
            out[1, first + i] = (variation if variation > 0 else zero) if n else np.nan
            out[2, first + i] = above[i] / seen[i] if n else np.nan
            median[first + i] = (ranked[(n - 1) // 2, i] + ranked[n // 2, i]) / 2 if n else np.nan


def summarise_months(
    months: Months, calendar: np.ndarray, members: list[np.ndarray], depth: int
) -> np.ndarray:
    """(statistic, group, pixel), for the first `depth` of count, mean, median, P90, bloom and scum frequency.

    `calendar` gives each month's place in the year, from 0, and `members` each group's months.
    """
    centres = months.mean
    if depth > 2:
        centres = np.log(np.maximum(months.mean, np.float32(1e-30)))
        centres -= np.square(months.spread) / 2
    steps, bounds = np.concatenate(members), np.cumsum([0, *map(len, members)])
    table = _summarise(*months[:5], centres, calendar.astype("int64"), steps.astype("int64"), bounds, depth)
    np.exp(table[2:4], out=table[2:4])
    return table


@kernel
def _summarise(
    count: np.ndarray,
    scum: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    bloom: np.ndarray,
    centres: np.ndarray,
    calendar: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    depth: int,
) -> np.ndarray:
    """The quantiles come as logarithms."""
    zero, least, pixels = np.float32(0), np.float32(LEAST_SPREAD), count.shape[1]
    out = np.empty((depth, len(bounds) - 1, pixels), np.float32)
    work = np.zeros((3, len(count), LANES), np.float32)
    all_weights, middles, sharpness = work[0], work[1], work[2]  # unpacked rows would not vectorise
    found, shares = np.empty((6, LANES), np.float32), np.empty(LANES, np.float32)
    seen = found[0]
    for first in range(0, pixels, LANES):
        width = min(LANES, pixels - first)
        for group in range(len(bounds) - 1):
            own = steps[bounds[group] : bounds[group + 1]]
            weights = all_weights[: len(own)]
            _weigh(count, calendar, own, first, width, weights)
            found[:] = 0
            for place, month in enumerate(own):
                weight, counts = weights[place], count[month, first:]
                for i in range(width):
                    seen[i] += np.float32(counts[i])
                _add_weighted(mean[month, first:], weight, found[1, :width])
                if depth > 2:
                    centre, scatter = centres[month, first:], spread[month, first:]
                    middle, sharp = middles[place], sharpness[place]
                    for i in range(width):
                        value = centre[i]
                        middle[i] = value if weight[i] > 0 else zero
                    for i in range(width):
                        value = scatter[i]
                        sharp[i] = np.float32(1) / (value if value > least else least)
                if depth > 4:
                    _add_weighted(bloom[month, first:], weight, found[4, :width])
                    scums = scum[month, first:]
                    for i in range(width):
                        shares[i] = np.float32(scums[i]) / np.float32(counts[i])
                    _add_weighted(shares, weight, found[5, :width])
            for statistic in range(2, min(depth, 4)):
                share = 0.5 if statistic == 2 else 0.9
                _mixture_quantile(weights, middles, sharpness, share, found[statistic, :width])
            for statistic in range(depth):
                source, target = found[statistic], out[statistic, group, first:]
                unknown = np.float32(np.nan) if statistic else zero
                for i in range(width):
                    value = source[i]
                    target[i] = value if seen[i] > 0 else unknown
    return out


@subkernel
def _weigh(
    count: np.ndarray, calendar: np.ndarray, own: np.ndarray, first: int, width: int, weights: np.ndarray
) -> None:
    """Each calendar month counts alike, and within it each year. A pixel's weights add up to 1."""
    zero, one = np.float32(0), np.float32(1)
    years, seen = np.zeros((12, LANES), np.float32), np.zeros(LANES, np.float32)
    for month in own:
        counts, tally = count[month, first:], years[calendar[month]]
        for i in range(width):
            has_value, earlier = one if counts[i] > 0 else zero, tally[i]
            seen[i] += has_value if earlier == 0 else zero
            tally[i] = earlier + has_value
    for place, month in enumerate(own):
        counts, tally, weight = count[month, first:], years[calendar[month]], weights[place]
        for i in range(width):
            share = one / (tally[i] * seen[i])
            weight[i] = share if counts[i] > 0 else zero


@subkernel
def _add_weighted(values: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for i in range(total.size):
        part = weights[i] * values[i]
        total[i] += part if weights[i] > 0 else np.float32(0)


@subkernel
def _mixture_quantile(
    weights: np.ndarray, middles: np.ndarray, sharpness: np.ndarray, share: float, out: np.ndarray
) -> None:
    """The value under which that share lies, of a mixture of normals. It lies among theirs, and is found by halving."""
    half, infinity, deviate = np.float32(0.5), np.float32(np.inf), np.float32(0 if share == 0.5 else 1.28155)
    width, reach, target = out.size, np.float32(REACH), np.float32(share - 0.5)
    a, b, c, d, e = np.array(NORMAL, np.float32)
    low, high = np.full(width, np.inf, np.float32), np.full(width, -np.inf, np.float32)
    for month in range(len(weights)):
        weight, middle, sharp = weights[month], middles[month], sharpness[month]
        for i in range(width):
            centre = middle[i] + deviate / sharp[i]
            least, most = centre if weight[i] > 0 else infinity, centre if weight[i] > 0 else -infinity
            low[i], high[i] = np.minimum(least, low[i]), np.maximum(most, high[i])
    guess, step, below = (low + high) * half, (high - low) * half, np.empty(width, np.float32)
    for _ in range(HALVINGS):
        below[:] = 0
        for month in range(len(weights)):
            weight, middle, sharp = weights[month], middles[month], sharpness[month]
            for i in range(width):
                z = (guess[i] - middle[i]) * sharp[i]
                z = z if z < reach else reach
                z = z if z > -reach else -reach
                square = z * z
                below[i] += weight[i] * z * (a + square * (b + square * (c + square * (d + square * e))))
        for i in range(width):
            step[i] *= half
            guess[i] += np.copysign(step[i], target - below[i])
    for i in range(width):
        out[i] = guess[i]
