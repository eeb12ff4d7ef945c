"""A trend test for a few long series: each year's level beside a seasonal cycle, then a t test on those levels.

The months of a year share its weather, so the years are the observations. Unlike a rank test's, p has no floor.
Every array here is (series, year, month), with NaN in the gaps.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from chla_cloud.stats.field_terms import Estimate

MONTHS = tuple(range(1, 13))
HALF_WEIGHT = 4  # months; a year with so few counts half as much as one known exactly
ROUNDING = 1e-7  # a change a year that is only the arithmetic's


def _cycle_penalty() -> np.ndarray:
    """Lets a cycle have two waves almost freely, and a sharper shape as far as the years agree on one."""
    angles = 2 * np.pi / 12 * np.arange(12)[:, None] * np.arange(1, 3)
    waves = np.hstack([np.sin(angles), np.cos(angles)])
    return np.eye(12) - 0.95 * waves @ np.linalg.pinv(waves)


CYCLE_PENALTY = _cycle_penalty()


class Years(NamedTuple):
    levels: np.ndarray  # (series, year); 0 where there is no month
    counts: np.ndarray  # of the months, likewise
    cycle: np.ndarray  # (series, month)


class Line(NamedTuple):
    """Each series' change a year. NaN with under three years."""

    slope: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    leverage: np.ndarray  # the error that a scatter of 1 between the years would bring

    @property
    def p_value(self) -> np.ndarray:
        return 2 * stdtr(self.freedom, -np.abs(self.slope) / np.maximum(self.error, 1e-30))

    def estimate(self, alpha: float) -> Estimate:
        distinct, position = np.unique(self.freedom, return_inverse=True)
        reach = stdtrit(distinct, 1 - alpha / 2)[position] * self.error
        return Estimate(self.slope, self.slope - reach, self.slope + reach)


def fit_years(values: np.ndarray) -> Years:
    """Fit the years' levels and the cycle together, so that a year with a cloudy summer does not read low."""
    seen = np.isfinite(values).astype(float)
    known, counts = np.where(seen, values, 0), seen.sum(axis=2)
    shares = seen / np.maximum(counts, 1)[..., None]
    means = (shares * known).sum(axis=2)
    normal = np.eye(12) * seen.sum(axis=1)[:, None] - seen.swapaxes(1, 2) @ shares + CYCLE_PENALTY
    departures = (known - seen * means[..., None]).sum(axis=1)
    cycle = np.linalg.solve(normal, departures[..., None])
    return Years(means - (shares @ cycle)[..., 0], counts, cycle[..., 0])


def line_through(levels: np.ndarray, counts: np.ndarray) -> Line:
    weights, freedom = counts / (counts + HALF_WEIGHT), np.count_nonzero(counts, axis=1) - 2.0
    freedom[freedom < 1] = np.nan

    def centred(values: np.ndarray) -> np.ndarray:
        return values - ((weights * values).sum(axis=1) / weights.sum(axis=1))[:, None]

    with np.errstate(invalid="ignore", divide="ignore"):
        years, levels = centred(np.arange(counts.shape[1])), centred(levels)
        squares = np.where(np.isnan(freedom), np.nan, (weights * years**2).sum(axis=1))
        slope = (weights * years * levels).sum(axis=1) / squares
        error = np.sqrt((weights * (levels - slope[:, None] * years) ** 2).sum(axis=1) / freedom / squares)
        leverage = np.sqrt(weights.max(axis=1) / squares)
    return Line(np.where(np.abs(slope) < ROUNDING, 0, slope), error, freedom, leverage)


def yearly_trend(values: np.ndarray) -> Line:
    years = fit_years(values)
    return line_through(years.levels, years.counts)


def trend_of_yearly_mean(logs: np.ndarray) -> Line:
    """Of the logarithm of each year's plain mean, in which blooms weigh more than in a mean of logarithms."""
    years = fit_years(logs)
    expected = np.where(np.isfinite(logs), np.exp(years.cycle)[:, None], 0).sum(axis=2)
    ratios = np.divide(np.nansum(np.exp(logs), axis=2), expected, np.ones_like(expected), where=expected > 0)
    return line_through(np.log(ratios), years.counts)


def in_season(values: np.ndarray, months: Collection[int]) -> np.ndarray:
    """Only these months, in years that begin with the season, so that one that crosses New Year stays whole."""
    kept = np.where(np.isin(MONTHS, list(months)), values, np.nan)
    if not {1, 12} <= set(months) or len(set(months)) == 12:
        return kept
    before = 12 - max(set(MONTHS) - set(months))
    padded = np.pad(kept.reshape(len(kept), -1), ((0, 0), (before, 12 - before)), constant_values=np.nan)
    return padded.reshape(len(kept), -1, 12)


def anomalies(values: np.ndarray) -> np.ndarray:
    """(series, month of the record) without the seasonal cycle and the straight line; 0 in the gaps."""
    return detrended(values - fit_years(values).cycle[:, None])[0]


def detrended(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(series, month of the record) less their least-squares line, with 0 in the gaps; and its slope a year."""
    values = values.reshape(len(values), -1)
    seen = np.isfinite(values)
    count = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    years, values = seen * np.arange(values.shape[1]) / 12, np.where(seen, values, 0)
    years, values = (seen * (part - part.sum(axis=1, keepdims=True) / count) for part in (years, values))
    slope = (years * values).sum(axis=1) / np.maximum((years**2).sum(axis=1), 1e-30)
    return values - slope[:, None] * years, slope


def regress(
    target: np.ndarray, term: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each series' coefficient, with its error and p widened for persistence. Both are `detrended` months."""
    count, squares = np.maximum(seen.sum(axis=1), 4), np.maximum((term**2).sum(axis=1), 1e-20)
    coefficient = (target * term).sum(axis=1) / squares
    left = target - coefficient[:, None] * term
    variance = np.maximum((left**2).sum(axis=1) / (count - 3), 1e-14)
    neighbours = np.maximum((seen[:, 1:] & seen[:, :-1]).sum(axis=1), count / 2)
    # Fitting takes some persistence out of what is left; the second term puts it back.
    persistence = np.clip(
        (left[:, 1:] * left[:, :-1]).sum(axis=1) / neighbours / variance + 4 / count, 0, 0.9
    )
    effective = (1 - persistence) / (1 + persistence)
    error = np.sqrt(variance / effective / squares)
    return coefficient, error, 2 * stdtr(np.maximum((count - 3) * effective, 2), -np.abs(coefficient) / error)
