"""From the rate of change in a map to the rate that field samples would show."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from chla_cloud.stats.response import Response

# For a model that was never tested: responses on real water run from about 0.15 to 1.
UNMEASURED = Response(slope=0.5, spread=0.28, correlation=0.7)
USUAL_RATE = 0.06  # the root mean square of the trends in long field records, in logarithms a year
LABORATORY_NOISE = 0.1  # of a sample's logarithm; it may be twice that
MOST_SAMPLE_NOISE = 0.4  # of the variance of the samples' changes, with patchiness and the days to the image
HALF_TRUSTED = 0.35  # the relative error of a response by which a rate is only half corrected
POWER = 0.8
RATES = ("slope", "slope_low", "slope_high", "percent_per_year", "percent_low", "percent_high")
FIELD_RATES = (*RATES, "detectable_percent_per_year")
CANNOT_FOLLOW = "the satellite cannot follow change in this water"


class Estimate(NamedTuple):
    """Changes of the logarithm, with the ends of their intervals."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def percent_change(logs: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 100 * np.expm1(logs)


def log_change(percent: np.ndarray) -> np.ndarray:
    return np.log1p(np.maximum(percent, -99.9) / 100)


def response_range(response: Response, alpha: float = 0.05) -> tuple[float, float, float]:
    """The likeliest response to a lasting change, and the least and the most that it may be.

    Noise in the samples makes the measured slope read low, by no more than the correlation leaves room for.
    """
    laboratory = (LABORATORY_NOISE / response.variation) ** 2 if response.variation else 0
    likeliest, noiseless = (
        response.slope / max(response.correlation**2, 1 - share)
        for share in (laboratory, max(4 * laboratory, MOST_SAMPLE_NOISE))
    )
    reach = NormalDist().inv_cdf(1 - alpha / 2) * response.relative_error
    return min(likeliest, max(response.slope, 1)), response.slope * math.exp(-reach), noiseless * (1 + reach)


def field_change(
    mapped: Estimate, response: Response, alpha: float = 0.05, usual: float | np.ndarray = USUAL_RATE
) -> Estimate:
    """A change in the map as the samples would show it; NaN if the model cannot follow change.

    The interval carries the errors of both the record and the response, and holds zero just when the
    mapped one does. Dividing by the response multiplies the record's noise too, so the value goes from
    the mapped change towards the divided one only as far as the response is sure, and as the record is
    good enough to tell a change of the `usual` size, or of its own.
    """
    if not response.follows_change:
        return Estimate(*(np.full_like(part, np.nan) for part in mapped))
    likeliest, least, most = response_range(response, alpha)
    low = _lower_ratio(mapped.value, mapped.low, likeliest, least, most)
    high = -_lower_ratio(-mapped.value, -mapped.high, likeliest, least, most)
    divided = mapped.value / likeliest
    noise = ((mapped.high - mapped.low) / (2 * NormalDist().inv_cdf(1 - alpha / 2) * likeliest)) ** 2
    signal = usual**2 + np.maximum(divided**2 - noise, 0) / 2
    trust = signal / (signal + noise) / (1 + (response.relative_error / HALF_TRUSTED) ** 4)
    return Estimate(np.clip(mapped.value + trust * (divided - mapped.value), low, high), low, high)


def field_rates(*rates: np.ndarray, response: Response | None, alpha: float) -> tuple[np.ndarray, ...]:
    """FIELD_RATES from the mapped RATES. Without a response the values are the measurements themselves.

    The detectable rate is the real one that a record with this interval would find four times in five.
    """
    slopes, logs = Estimate(*rates[:3]), Estimate(*map(log_change, rates[3:]))
    widening = 1 + NormalDist().inv_cdf(POWER) / NormalDist().inv_cdf(1 - alpha / 2)
    detectable = widening * (logs.high - logs.low) / 2
    if response is None:
        return *rates, percent_change(detectable)
    with np.errstate(invalid="ignore", divide="ignore"):
        level = np.where(logs.high > logs.low, (slopes.high - slopes.low) / (logs.high - logs.low), 1)
    found = (
        *field_change(slopes, response, alpha, usual=USUAL_RATE * level),
        *map(percent_change, field_change(logs, response, alpha)),
        percent_change(detectable / (response.slope if response.follows_change else np.nan)),
    )
    return tuple(np.asarray(values, rates[0].dtype) for values in found)


def _lower_ratio(value: np.ndarray, low: np.ndarray, divisor: float, least: float, most: float) -> np.ndarray:
    """The lower end for a ratio, from the intervals of its two terms (Donner and Zou, 2012)."""
    own, product = low * (2 * value - low), value * divisor
    smallest, largest = least * (2 * divisor - least), most * (2 * divisor - most)
    with np.errstate(invalid="ignore", divide="ignore"):
        above_zero = own / (product + np.sqrt(np.maximum(product**2 - own * largest, 0)))
        below_zero = (product - np.sqrt(np.maximum(product**2 - own * smallest, 0))) / smallest
    return np.where(low > 0, above_zero, below_zero)
