"""The kernel behind the reductions. Neighbouring pixels go side by side, in the processor's vector lanes."""

import numpy as np

from chla_cloud.jit import kernel, subkernel
from chla_cloud.stats.along_time import PIXELS_AT_A_TIME
from chla_cloud.stats.quantiles import EQUAL_WEIGHT, weighted_quantile

SHARES = (0.5, 0.9)
FEW_STEPS = 20  # up to so many, comparing all pairs is quicker than searching in each pixel


@kernel
def summarise(
    series: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    periods: np.ndarray,
    months: np.ndarray,
    depth: int,
    bloom: float,
) -> np.ndarray:
    """(statistic, group, pixel). A group's `steps` lie between two `bounds`, sorted by month and year."""
    pixels = series.shape[1]
    out = np.empty((depth, len(bounds) - 1, pixels), series.dtype)
    all_values = np.full((len(steps), PIXELS_AT_A_TIME), np.nan, series.dtype)
    all_weights, found = np.empty(all_values.shape), np.empty((5, PIXELS_AT_A_TIME))
    for first in range(0, pixels, PIXELS_AT_A_TIME):
        width = min(PIXELS_AT_A_TIME, pixels - first)
        for place in range(len(steps)):
            source, target = series[steps[place], first:], all_values[place]
            for i in range(width):
                target[i] = source[i] if np.isfinite(source[i]) else np.nan
        for group in range(len(bounds) - 1):
            own = slice(bounds[group], bounds[group + 1])
            values, weights = all_values[own], all_weights[own]
            _weigh_months(values, periods[own], months[own], weights)
            _add_up(values, weights, bloom, found[0], found[1], found[4])
            for statistic in range(2, min(depth, 4)):
                if len(values) <= FEW_STEPS:
                    _compare_pairs(values, weights, SHARES[statistic - 2], found[statistic])
                else:
                    _search_pixels(values, weights, SHARES[statistic - 2], found[statistic])
            for statistic in range(depth):
                for i in range(width):
                    out[statistic, group, first + i] = (
                        found[statistic, i] if found[0, i] or not statistic else np.nan
                    )
    return out


@subkernel
def _weigh_months(values: np.ndarray, periods: np.ndarray, months: np.ndarray, weights: np.ndarray) -> None:
    """Each pixel's weights add up to 1. A period, a month of one year, is a run of steps."""
    width = values.shape[1]
    years, seen, start = np.zeros((12, width)), np.zeros(width), 0
    for step in range(len(values)):
        for i in range(width):
            seen[i] += ~np.isnan(values[step, i])
        if step == len(values) - 1 or periods[step + 1] != periods[step]:
            for earlier in range(start, step + 1):
                for i in range(width):
                    weights[earlier, i] = seen[i]
            tally, start = years[months[step]], step + 1
            for i in range(width):
                tally[i] += seen[i] > 0
                seen[i] = 0
    for month in range(12):
        for i in range(width):
            seen[i] += years[month, i] > 0
    for step in range(len(values)):
        tally, row, own = years[months[step]], values[step], weights[step]
        for i in range(width):
            weight = 1 / (own[i] * tally[i] * seen[i])
            own[i] = 0 if np.isnan(row[i]) else weight


@subkernel
def _add_up(
    values: np.ndarray,
    weights: np.ndarray,
    bloom: float,
    count: np.ndarray,
    mean: np.ndarray,
    above: np.ndarray,
) -> None:
    count[:] = mean[:] = above[:] = 0
    for step in range(len(values)):
        for i in range(values.shape[1]):
            value, weight = values[step, i], weights[step, i]
            count[i] += weight > 0
            mean[i] += weight * value if weight > 0 else 0
            above[i] += weight if value > bloom else 0


@subkernel
def _compare_pairs(values: np.ndarray, weights: np.ndarray, share: float, out: np.ndarray) -> None:
    """As `weighted_quantile`: midway between the least values that reach the share, and that pass it."""
    width = values.shape[1]
    reaching, passing, lighter = np.full(width, np.inf), np.full(width, np.inf), np.empty(width)
    for step in range(len(values)):
        lighter[:] = 0
        for other in range(len(values)):
            for i in range(width):
                weight = weights[other, i]
                lighter[i] += weight if values[other, i] <= values[step, i] else 0
        for i in range(width):
            value = np.float64(values[step, i])
            reaching[i] = (
                value if (lighter[i] >= share - EQUAL_WEIGHT) & (value < reaching[i]) else reaching[i]
            )
            passing[i] = value if (lighter[i] > share + EQUAL_WEIGHT) & (value < passing[i]) else passing[i]
    for i in range(width):
        out[i] = (reaching[i] + passing[i]) / 2


@subkernel
def _search_pixels(values: np.ndarray, weights: np.ndarray, share: float, out: np.ndarray) -> None:
    own, own_weights = np.empty(len(values) + 1, values.dtype), np.empty(len(values) + 1)
    for i in range(values.shape[1]):
        count = 0
        for step in range(len(values)):
            own[count], own_weights[count] = values[step, i], weights[step, i]
            count += weights[step, i] > 0
        out[i] = weighted_quantile(own, own_weights, count, share) if count else np.nan
