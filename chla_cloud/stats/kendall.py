"""Mann-Kendall tests and Sen slopes, pixel by pixel.

One kernel serves both tests: values are compared within seasons, and the plain test has one season.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from chla_cloud.jit import kernel, subkernel
from chla_cloud.stats.along_time import PIXELS_AT_A_TIME, load_pixels
from chla_cloud.stats.field_terms import RATES
from chla_cloud.stats.quantiles import ranked_pair, small_median

OUTPUTS = (*RATES, "s", "tau", "z", "p_value", "n", "n_years")
SLOPE, LOW, HIGH, PERCENT, PERCENT_LOW, PERCENT_HIGH = range(6)
SCORE, TAU, Z, P_VALUE, COUNT, YEARS = range(6, len(OUTPUTS))
YEAR = 365.25  # days
LANES = 8  # loops run to a multiple of this, and leave no scalar tail
MIN_PAIRS = 6  # as four values have


class Calendar(NamedTuple):
    """The values to test, season after season and in order of time within each.

    Value i is the median of the steps `steps[bounds[i] : bounds[i + 1]]`.
    """

    steps: np.ndarray
    bounds: np.ndarray
    season_bounds: np.ndarray  # the values of each season, likewise
    days: np.ndarray  # since the first
    years: np.ndarray  # calendar years, from 0
    pairs: int  # within the seasons, if there are no gaps


@kernel
def kendall_sen(
    series: np.ndarray, calendar: Calendar, covariance: bool, z: float, min_years: int
) -> np.ndarray:
    """OUTPUTS by pixel from (time, pixel). `z` is the normal quantile of the slope's interval."""
    pixels, size, kind = series.shape[1], len(calendar.days), series.dtype
    out = np.full((len(OUTPUTS), pixels), np.nan, kind)
    block = np.empty((PIXELS_AT_A_TIME, len(calendar.steps)), kind)
    scratch = np.empty(len(calendar.steps) + 1, kind)
    values, days, years = np.empty(size + 1, kind), np.empty(size + 1, kind), np.empty(size + 1, np.int64)
    starts, slopes = np.zeros_like(calendar.season_bounds), np.empty(calendar.pairs + size + LANES, kind)
    rings = np.ones((2, 2 * size + LANES), kind)
    year_count = calendar.years.max() + 1
    seen, signs = np.empty(year_count, np.bool_), np.empty((year_count, year_count))

    for first in range(0, pixels, PIXELS_AT_A_TIME):
        for offset in range(load_pixels(series, calendar.steps, first, block)):
            pixel = first + offset
            count = _collect(block[offset], calendar, scratch, values, days, years, starts)
            seen[:] = False
            for i in range(count):
                seen[years[i]] = True
            out[COUNT, pixel], out[YEARS, pixel] = count, seen.sum()
            if out[YEARS, pixel] < min_years:
                continue
            pairs = _fill_slopes(values, days, starts, rings, slopes)
            if pairs < MIN_PAIRS:
                continue

            rises, falls = _count_signs(slopes, pairs)
            score = rises - falls
            if covariance:
                variance = _hirsch_slack_variance(values, years, starts, signs)
            else:
                variance = _independent_variance(values, starts, rises + falls < pairs)
            corrected = (score - np.sign(score)) / math.sqrt(variance) if score else 0.0
            out[SCORE, pixel], out[TAU, pixel], out[Z, pixel] = score, score / pairs, corrected
            out[P_VALUE, pixel] = math.erfc(abs(corrected) / math.sqrt(2))

            spacing = _spacing(values, days, count, pairs)
            slope = _median(slopes, pairs, spacing * score / 2, spacing)
            reach = z * math.sqrt(variance) / 2
            lower, upper = (
                max(int(np.rint(pairs / 2 - reach)) - 1, 0),
                min(int(np.rint(pairs / 2 + reach)), pairs - 1),
            )
            low = ranked_pair(slopes, pairs, lower + 1, slope - reach * spacing, spacing)[0]
            high = ranked_pair(slopes, pairs, upper, slope + reach * spacing, spacing)[1]
            out[SLOPE, pixel], out[LOW, pixel], out[HIGH, pixel] = YEAR * slope, YEAR * low, YEAR * high

            # The growth comes from the slopes of the logarithms; without those, from the slope against the median.
            if values[:count].min() <= 0:
                level = abs(small_median(values, count))
                for end in range(3):
                    change = out[SLOPE + end, pixel]
                    out[PERCENT + end, pixel] = 100 * change / level if change else 0.0
                continue
            for i in range(count):
                values[i] = np.log(values[i])
            _fill_slopes(values, days, starts, rings, slopes)
            log_spacing = _spacing(values, days, count, pairs)
            scale = log_spacing / spacing
            growth = _median(slopes, pairs, slope * scale, log_spacing) if slope else 0.0
            least = ranked_pair(slopes, pairs, lower + 1, growth + (low - slope) * scale, log_spacing)[0]
            most = ranked_pair(slopes, pairs, upper, growth + (high - slope) * scale, log_spacing)[1]
            out[PERCENT, pixel] = 100 * math.expm1(YEAR * growth)
            out[PERCENT_LOW, pixel] = 100 * math.expm1(YEAR * least)
            out[PERCENT_HIGH, pixel] = 100 * math.expm1(YEAR * most)
    return out


@subkernel
def _collect(
    series: np.ndarray,
    calendar: Calendar,
    scratch: np.ndarray,
    values: np.ndarray,
    days: np.ndarray,
    years: np.ndarray,
    starts: np.ndarray,
) -> int:
    """One pixel's values without their gaps. Each is written, and kept by counting it: gaps are unpredictable."""
    _, bounds, season_bounds, all_days, all_years, _ = calendar
    count = 0
    for season in range(len(season_bounds) - 1):
        for i in range(season_bounds[season], season_bounds[season + 1]):
            value = series[bounds[i]]
            if bounds[i + 1] - bounds[i] > 1:
                found = 0
                for step in range(bounds[i], bounds[i + 1]):
                    scratch[found] = series[step]
                    found += np.isfinite(series[step])
                value = small_median(scratch, found) if found else value
            values[count], days[count], years[count] = value, all_days[i], all_years[i]
            count += np.isfinite(value)
        starts[season + 1] = count
    return count


@subkernel
def _fill_slopes(
    values: np.ndarray, days: np.ndarray, starts: np.ndarray, rings: np.ndarray, slopes: np.ndarray
) -> int:
    """Every pair within a season once. Pairing each value with the one so far round a ring makes long loops."""
    pairs, ring, when = uint64(0), rings[0], rings[1]
    for season in range(len(starts) - 1):
        start, size = uint64(starts[season]), uint64(starts[season + 1] - starts[season])
        for i in range(size):
            ring[i] = ring[i + size] = values[start + i]
            when[i] = when[i + size] = days[start + i]
        padded = uint64((starts[season + 1] - starts[season] + LANES - 1) // LANES * LANES)
        for lag in range(uint64(1), (size >> uint64(1)) + uint64(1)):
            for i in range(padded):
                slopes[pairs + i] = (ring[i + lag] - ring[i]) / (when[i + lag] - when[i])
            pairs += lag if lag + lag == size else size
    return np.int64(pairs)  # type: ignore[return-value]


@subkernel
def _count_signs(slopes: np.ndarray, pairs: int) -> tuple[int, int]:
    rises = falls = np.int32(0)
    zero = slopes.dtype.type(0)
    for i in range(pairs):
        rises, falls = (
            np.int32(rises + np.int32(slopes[i] > zero)),
            np.int32(falls + np.int32(slopes[i] < zero)),
        )
    return rises, falls  # type: ignore[return-value]


@subkernel
def _spacing(values: np.ndarray, days: np.ndarray, count: int, pairs: int) -> float:
    """Roughly how far apart the middle slopes lie."""
    change, first, last = 0.0, days[0], days[0]
    for i in range(1, count):
        change += abs(values[i] - values[i - 1])
        first, last = min(first, days[i]), max(last, days[i])
    return max(9 * change / (count * (last - first) * pairs), 1e-30)


@subkernel
def _median(slopes: np.ndarray, pairs: int, guess: float, spacing: float) -> float:
    lower, upper = ranked_pair(slopes, pairs, pairs // 2, guess, spacing)
    return upper if pairs % 2 else (lower + upper) / 2


@subkernel
def _independent_variance(values: np.ndarray, starts: np.ndarray, has_ties: bool) -> float:
    """Kendall's variance of S. A group of t ties takes off t(t - 1)(2t + 5), a share for each of its values."""
    total = 0.0
    for season in range(len(starts) - 1):
        start, size = uint64(starts[season]), starts[season + 1] - starts[season]
        total += size * (size - 1) * (2 * size + 5)
        for i in range(uint64(size if has_ties else 0)):
            value, ties = values[start + i], np.int32(0)
            for j in range(uint64(size)):
                ties = np.int32(ties + np.int32(values[start + j] == value))
            total -= (ties - 1) * (2 * ties + 5)
    return total / 18


@subkernel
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
