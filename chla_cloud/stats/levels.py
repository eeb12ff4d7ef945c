"""What field samples would show where a model maps a value, measured on samples that it did not see.

A model gives the best single value, so its map is narrower than the water: it seldom reaches a bloom, and
its mean is low. Samples scatter round each mapped value, and statistics in field terms allow for that.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MIN_SAMPLES = 10
MIN_PLACES = 3
EXPONENT_DOUBT = 0.3  # how far from 1 the exponents of real models lie
EXPONENTS = (0.3, 1.5)


@dataclass(frozen=True)
class Levels:
    """Samples at a mapped value `m` are lognormal, with the mean `factor * m ** exponent`.

    The default takes the mapped values as exact.

    Attributes
    ----------
    spread
        The standard deviation of the samples' logarithms at one mapped value, within one water.
    high
        The 90th percentile of the mapped values that it was measured on; 0 if unknown.
    samples
        How many it was measured on.

    Examples
    --------
    >>> levels = Levels(factor=1.2, spread=0.6)
    >>> float(levels.mean(5)), round(float(levels.chance_above(5, 10)), 2)
    (6.0, 0.12)
    """

    factor: float = 1.0
    exponent: float = 1.0
    spread: float = 0.0
    high: float = 0.0
    samples: int = 0

    def mean(self, mapped: ArrayLike) -> np.ndarray:
        """The mean of samples taken where the map shows these values."""
        return self.factor * np.power(mapped, self.exponent)

    def chance_above(self, mapped: ArrayLike, limit: float) -> np.ndarray:
        """The share of those samples that would exceed a limit."""
        from scipy.special import ndtr  # mapping starts sooner without it

        mean = self.mean(mapped)
        if not self.spread:
            return np.where(np.isnan(mean), np.nan, mean > limit)
        with np.errstate(divide="ignore"):
            return ndtr(np.log(mean / limit) / self.spread - self.spread / 2)


def measure_levels(held_out: pd.DataFrame) -> Levels | None:
    """Fit `Levels` to a model's predictions of samples that it was not trained on.

    Parameters
    ----------
    held_out
        `predicted` and `measured`, and where known `censored` (true where `measured` is a detection limit),
        `date` (the image's) and `place`. With many places, the result is what to expect in a new one.

    Returns
    -------
    The levels, or None with under ten samples.
    """
    rows = held_out[(held_out.predicted > 0) & (held_out.measured > 0)].reset_index(drop=True)
    if len(rows) < MIN_SAMPLES:
        return None
    mapped, measured = rows.predicted.to_numpy(float), rows.measured.to_numpy(float)
    if "censored" in rows:
        measured = np.where(rows.censored.eq(True), measured / 2, measured)
    places = _codes(rows, "place")
    if places is None or places.max() + 1 < MIN_PLACES:
        places = np.zeros(len(rows), int)

    dates = _codes(rows, "date")
    exponent = _exponent(np.log(mapped), np.log(measured), np.arange(len(rows)) if dates is None else dates)
    shaped = mapped**exponent
    # Each place has a level of its own, of which the middle one is the best guess for a new place.
    counts = np.bincount(places)
    factors = np.bincount(places, measured) / np.bincount(places, shaped)
    factor = np.quantile(factors, 0.5, weights=np.sqrt(counts), method="inverted_cdf")
    spread = _spread(np.log(shaped), np.log(measured), places)
    return Levels(float(factor), exponent, spread, float(np.quantile(mapped, 0.9)), len(rows))


def _codes(rows: pd.DataFrame, column: str) -> np.ndarray | None:
    return pd.factorize(rows[column], use_na_sentinel=False)[0] if column in rows else None


def _spread(expected: np.ndarray, measured: np.ndarray, places: np.ndarray) -> float:
    """From logarithms. Only the samples above their place's middle count: very low ones say nothing of blooms."""
    logs = pd.DataFrame({"expected": expected, "measured": measured, "error": measured - expected})
    is_well_sampled = np.bincount(places)[places] >= MIN_SAMPLES
    if not is_well_sampled.any():
        return _spread(expected, measured, np.zeros_like(places))
    logs = logs[is_well_sampled]
    by_place = logs.groupby(places[is_well_sampled])
    variance = 2 * np.square((logs.error - by_place.error.transform("median")).clip(lower=0)).mean()
    if places.any() and variance:
        # Within one water much of a general model's variation is noise, which already widens its map.
        within = (logs - by_place.transform("mean")).var()
        variance *= np.clip((within.measured - within.expected) / within.error, 0.25, 1)
    return float(np.sqrt(variance))


def _exponent(mapped: np.ndarray, measured: np.ndarray, dates: np.ndarray) -> float:
    """The slope between logarithms, drawn towards 1 as far as it is uncertain. A date's errors go together."""
    mapped, measured = mapped - mapped.mean(), measured - measured.mean()
    squares = mapped @ mapped
    if squares < 1e-9:
        return 1.0
    slope = mapped @ measured / squares
    residuals = measured - slope * mapped
    by_date = np.bincount(dates, mapped * residuals)
    variance = max(by_date @ by_date / squares**2, residuals.var() / squares)
    trust = EXPONENT_DOUBT**2 / (EXPONENT_DOUBT**2 + variance)
    return float(np.clip(1 + trust * (slope - 1), *EXPONENTS))
