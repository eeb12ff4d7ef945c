"""Simulated monthly series, to try the trend tests on."""

import numpy as np
import pandas as pd
import xarray as xr


def simulated_series(
    months: int, count: int, *, percent: float = 0, gaps: float = 0.4, seed: int = 0
) -> xr.DataArray:
    """Seasonal, with log-normal noise (SD 0.35, lag-1 correlation 0.5) and gaps that vary by season and year."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.35, (months, count))
    for month in range(1, months):
        noise[month] = 0.5 * noise[month - 1] + np.sqrt(0.75) * noise[month]
    years = np.arange(months)[:, None] / 12
    values = 5 * np.exp(0.5 * np.sin(2 * np.pi * years) + noise) * (1 + percent / 100) ** years
    cloudiness = (1 + 0.5 * np.cos(2 * np.pi * years)) * random.uniform(
        0.6, 1.4, (months // 12 + 1, count)
    ).repeat(12, 0)[:months]
    values[random.random(values.shape) < gaps * cloudiness] = np.nan
    time = pd.date_range("2014-01-15", periods=months, freq=pd.DateOffset(months=1))
    return xr.DataArray(values, {"time": time}, ("time", "series"))
