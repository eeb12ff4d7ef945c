"""Mann-Kendall tests and Sen slopes, pixel by pixel.

One kernel serves both tests: values are compared within seasons, and the plain test has one season.
"""

import math
from typing import NamedTuple

import numpy as np

from chla_cloud.analysis.order import median, select
from chla_cloud.analysis.series import PIXELS_AT_A_TIME, keep_finite, load_pixels
from chla_cloud.jit import kernel

OUTPUTS = ("slope", "slope_low", "slope_high", "percent_per_year", "p_value", "n", "n_years")
MIN_PAIRS = 6  # as four values have


class Calendar(NamedTuple):
    """The values to test, season after season and in order of time within each.

    Value i is the median of the steps `steps[bounds[i] : bounds[i + 1]]`.
    """

    steps: np.ndarray
    bounds: np.ndarray
    season_bounds: np.ndarray  # the values of each season, likewise
    times: np.ndarray  # in years
    years: np.ndarray  # calendar years, from 0


@kernel
def kendall_sen(
    series: np.ndarray, calendar: Calendar, covariance: bool, z: float, min_years: int
) -> np.ndarray:
    """OUTPUTS by pixel from (time, pixel). `z` is the normal quantile of the slope's interval."""
    pixels, size = series.shape[1], len(calendar.times)
    out = np.full((len(OUTPUTS), pixels), np.nan, series.dtype)
    block = np.empty((PIXELS_AT_A_TIME, len(calendar.steps)))
    scratch = np.empty(len(calendar.steps) + 1)
    values, times, years = np.empty(size), np.empty(size), np.empty(size, np.int64)
    starts = np.zeros_like(calendar.season_bounds)
    lengths = np.diff(calendar.season_bounds)
    slopes = np.empty((lengths * (lengths - 1) // 2).sum())
    year_count = calendar.years.max() + 1
    seen, signs = np.empty(year_count, np.bool_), np.empty((year_count, year_count))

    for first in range(0, pixels, PIXELS_AT_A_TIME):
        for offset in range(load_pixels(series, calendar.steps, first, block)):
            pixel, count = first + offset, 0
            seen[:] = False
            for season in range(len(lengths)):
                for i in range(calendar.season_bounds[season], calendar.season_bounds[season + 1]):
                    found = keep_finite(block[offset, calendar.bounds[i] : calendar.bounds[i + 1]], scratch)
                    if found:
                        values[count] = median(scratch[:found])
                        times[count], years[count] = calendar.times[i], calendar.years[i]
                        seen[years[count]] = True
                        count += 1
                starts[season + 1] = count
            out[5, pixel], out[6, pixel] = count, seen.sum()
            pairs = _fill_slopes(values, times, starts, slopes)
            if out[6, pixel] < min_years or pairs < MIN_PAIRS:
                continue

            score = np.sign(slopes[:pairs]).sum()
            if covariance:
                variance = _hirsch_slack_variance(values, years, starts, signs)
            else:
                variance = _independent_variance(values, starts)
            corrected = max(abs(score) - 1, 0)
            out[4, pixel] = math.erfc(corrected / math.sqrt(2 * variance)) if corrected else 1.0

            slope = median(slopes[:pairs])
            middle, reach = pairs // 2, z * math.sqrt(variance)
            lower = max(int(np.rint((pairs - reach) / 2)) - 1, 0)
            upper = min(int(np.rint((pairs + reach) / 2)), pairs - 1)
            out[0, pixel] = slope
            out[1, pixel] = select(slopes[: middle + 1], min(lower, middle))
            out[2, pixel] = select(slopes[middle:pairs], max(upper - middle, 0))
            out[3, pixel] = _percent(values[:count], times, starts, slopes, slope)
    return out


@kernel
def _fill_slopes(values: np.ndarray, times: np.ndarray, starts: np.ndarray, slopes: np.ndarray) -> int:
    pairs = 0
    for season in range(len(starts) - 1):
        stop = starts[season + 1]
        for i in range(starts[season], stop - 1):
            later, when, out = values[i + 1 : stop], times[i + 1 : stop], slopes[pairs:]
            value, time = values[i], times[i]
            for j in range(len(later)):
                out[j] = (later[j] - value) / (when[j] - time)
            pairs += len(later)
    return pairs


@kernel
def _independent_variance(values: np.ndarray, starts: np.ndarray) -> float:
    """The variance of S with ties: a third of the untied pairs plus the squared, centred ranks."""
    total = 0.0
    for season in range(len(starts) - 1):
        own = values[starts[season] : starts[season + 1]]
        for value in own:
            below = above = 0
            for j in range(len(own)):
                below += own[j] < value
                above += own[j] > value
            total += (below + above) / 2 + (below - above) ** 2
    return total / 3


@kernel
def _hirsch_slack_variance(
    values: np.ndarray, years: np.ndarray, starts: np.ndarray, signs: np.ndarray
) -> float:
    """The variance of S with the covariance between seasons, gaps and ties (Hirsch and Slack, 1984).

    Their sum over all pairs of seasons is a sum of squares, once signs are added up by pair of years.
    """
    signs[:] = 0
    for season in range(len(starts) - 1):
        for i in range(starts[season], starts[season + 1]):
            for j in range(i + 1, starts[season + 1]):
                signs[years[i], years[j]] += int(values[j] > values[i]) - int(values[j] < values[i])
    total = 0.0
    for year in range(len(signs)):
        rank = 0.0
        for other in range(len(signs)):
            total += signs[year, other] ** 2
            rank += signs[other, year] - signs[year, other]
        total += rank**2
    return total / 3


@kernel
def _percent(
    values: np.ndarray, times: np.ndarray, starts: np.ndarray, slopes: np.ndarray, slope: float
) -> float:
    """The yearly growth by the Sen slope of the logarithms; without them, the slope against the median."""
    if values.min() <= 0:
        return 100 * slope / abs(median(values)) if slope else 0.0
    for i in range(len(values)):
        values[i] = math.log(values[i])
    return 100 * math.expm1(median(slopes[: _fill_slopes(values, times, starts, slopes)]))
