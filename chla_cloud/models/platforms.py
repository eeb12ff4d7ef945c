"""Satellites of one family read differently: at the same stations, Sentinel-2A maps about 15% above 2B."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

PRIOR_SPREAD = 0.05  # of a platform's logarithmic offset, round what is known from other waters
MIN_DATES = 6


def platform_names(text: str) -> list[str]:
    """The platforms of a pass, as catalogs name them.

    >>> platform_names("S2A, Sentinel_2B"), platform_names("LC09")
    (['sentinel-2a', 'sentinel-2b'], ['landsat-9'])
    """
    names = re.sub(r"[^a-z0-9,]", "", text.lower())
    names = re.sub(r"\b(?:sentinel|s)(2[a-z])\b", r"sentinel-\1", names)
    return re.sub(r"\b(?:landsat|lc|l)0?(\d)\b", r"landsat-\1", names).split(",")


def factor_of(platform: str, factors: Mapping[str, float]) -> float:
    """For a pass of one platform, or of several joined by commas. One that is not known gets 1."""
    return float(np.exp(np.mean([np.log(factors.get(name, 1)) for name in platform_names(platform)])))


def factors_of(platforms: pd.Series, factors: Mapping[str, float]) -> np.ndarray:
    codes, names = pd.factorize(platforms, use_na_sentinel=False)
    return np.array([factor_of(str(name), factors) for name in names], "float32")[codes]


def platform_factors(
    rows: pd.DataFrame, residuals: np.ndarray, known: Mapping[str, float]
) -> dict[str, float]:
    """The `known` factors, moved as far as the samples bear out.

    `residuals` are the logarithms of measured over held-out predicted, after the known factors.
    """
    if "platform" not in rows or "date" not in rows:
        return dict(known)
    errors = pd.Series(residuals, rows.index)
    by_pass = errors.groupby([rows.platform, rows.date]).mean()  # a pass's samples share its error
    if len(by_pass) < MIN_DATES:
        return dict(known)
    by_platform = by_pass.groupby(level=0)
    noise = (by_pass - by_platform.transform("mean")).var()
    weights = 1 / (PRIOR_SPREAD**2 + noise / by_platform.size())
    level = (weights * by_platform.mean()).sum() / weights.sum()
    shifts = (by_platform.mean() - level) * PRIOR_SPREAD**2 * weights
    moved = {str(name): known.get(str(name), 1) * float(np.exp(shift)) for name, shift in shifts.items()}
    return dict(known) | {name: factor for name, factor in moved.items() if "," not in name}
