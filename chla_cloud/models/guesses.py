"""Guesses at Chl-a that need no satellite. A model earns its place by beating the best of them."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from chla_cloud.models.folds import Fold

NEIGHBOURS = 8
DAYS_APART = 1e3  # one day, as a distance in degrees: farther than any place

# From the samples that are known, log Chl-a for the rows asked about; NaN where the guess does not apply.
Guess = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def climatology(known: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """The usual value, adjusted for the station and the season."""

    def keys(rows: pd.DataFrame) -> list[pd.Series]:
        stations = [rows.station] if "station" in rows else []
        return [*stations, rows.date.dt.month % 12 // 3] if "date" in rows else stations

    logs = pd.Series(np.log(known.measured))
    guess, residuals = np.full(len(asked), logs.median()), logs - logs.median()
    for known_key, asked_key in zip(keys(known), keys(asked), strict=True):
        grouped = residuals.groupby(known_key)
        effects = grouped.sum() / (grouped.count() + 1)
        residuals = residuals - known_key.map(effects).astype(float).fillna(0)
        guess += asked_key.map(effects).astype(float).fillna(0).to_numpy()
    return guess


def between_stations(known: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """The same day's samples, weighted by the inverse square of their distance."""
    from scipy.spatial import KDTree

    if "date" not in known and "lon" not in known:
        return np.full(len(asked), np.nan)
    distances, nearest = KDTree(_points(known)).query(_points(asked), [*range(1, NEIGHBOURS + 1)])
    weights = np.where(distances < DAYS_APART / 2, 1 / (distances**2 + 1e-10), 0)
    logs = np.append(np.log(known.measured), 0)[nearest]
    with np.errstate(invalid="ignore"):
        return (weights * logs).sum(axis=1) / weights.sum(axis=1)


def _points(rows: pd.DataFrame) -> np.ndarray:
    points = np.zeros((len(rows), 3))
    if "lon" in rows:
        points[:, 0], points[:, 1] = rows.lon * np.cos(np.radians(rows.lat.round())), rows.lat
    if "date" in rows:
        points[:, 2] = DAYS_APART * _days(rows)
    return np.nan_to_num(points)


def _days(rows: pd.DataFrame) -> np.ndarray:
    return (rows.date.dt.tz_localize(None) - pd.Timestamp(0)).dt.days.to_numpy(float, na_value=np.nan)


def between_dates(known: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """A straight line between the station's samples before and after."""
    guess = np.full(len(asked), np.nan)
    if "date" not in known or "station" not in known:
        return guess
    known = known.dropna(subset="date").sort_values("date")
    known_days, asked_days, logs = _days(known), _days(asked), np.log(known.measured.to_numpy())
    visits = known.groupby("station").indices
    for station, rows in asked.groupby("station").indices.items():
        if station in visits:
            guess[rows] = np.interp(asked_days[rows], known_days[visits[station]], logs[visits[station]])
    return guess


CLIMATOLOGY = "station climatology"
GUESSES: dict[str, Guess] = {
    CLIMATOLOGY: climatology,
    "interpolation between stations": between_stations,
    "interpolation between dates": between_dates,
}


def guess_held_out(samples: pd.DataFrame, folds: Sequence[Fold]) -> dict[str, np.ndarray]:
    """Each guess that applies, in mg/m3, from the rows that a model would see. Climatology fills its gaps."""
    logs = {name: np.full(len(samples), np.nan) for name in GUESSES}
    for seen, held in folds:
        for name, guess in GUESSES.items():
            logs[name][held] = guess(samples[seen], samples[held])
    return {
        name: np.exp(np.where(np.isnan(values), logs[CLIMATOLOGY], values))
        for name, values in logs.items()
        if np.isfinite(values).any()
    }
