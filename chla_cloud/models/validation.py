"""Held-out predictions, the figures that judge them, and the guess that they must beat."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import Estimator
from chla_cloud.models.fitting import one_blas_thread
from chla_cloud.models.model import LOWEST_CHLA

Folds = list[np.ndarray]  # each marks the rows that it holds out
Fit = Callable[[TrainingSet], Estimator]

FOLDS = 5
MIN_GAIN = 0.05  # of the baseline's error; less than this is within the noise of the folds
MIN_TIME_SKILL = 0.2  # correlation of the changes at each station


def make_folds(groups: np.ndarray, count: int = FOLDS, seed: int = 0) -> Folds:
    """Whole groups in a random order, each to the fold that holds the fewest rows so far."""
    sizes = np.bincount(groups)
    held = np.zeros(min(count, int(np.count_nonzero(sizes))), int)
    fold_of = np.zeros_like(sizes)
    for group in np.random.default_rng(seed).permutation(np.flatnonzero(sizes)):
        fold_of[group] = held.argmin()
        held[fold_of[group]] += sizes[group]
    return [fold_of[groups] == fold for fold in range(len(held))]


def predict_rows(estimator: Estimator, data: TrainingSet) -> np.ndarray:
    """As a map would show them."""
    return np.maximum(estimator.predict(data.inputs(estimator.bands, estimator.window)), LOWEST_CHLA)


def predict_held_out(fit: Fit, data: TrainingSet, folds: Folds) -> np.ndarray:
    """Each row's prediction by a model that never saw its fold; NaN for rows in no fold."""
    predicted = np.full(len(data), np.nan)
    with one_blas_thread(), ThreadPoolExecutor(CPU_COUNT) as pool:
        results = pool.map(lambda held: predict_rows(fit(data[~held]), data[held]), folds)
        for held, values in zip(folds, results, strict=True):
            predicted[held] = values
    return predicted


def climatology_held_out(data: TrainingSet, folds: Folds) -> np.ndarray:
    """The guess without a satellite: the usual value, adjusted for the station and the season."""
    keys = [data.rows.station] if "station" in data.rows else []
    keys += [data.rows.date.dt.month % 12 // 3] if "date" in data.rows else []
    logs = pd.Series(np.log(data.chla))
    predicted = np.full(len(data), np.nan)
    for held in folds:
        guess = pd.Series(logs[~held].median(), logs.index)
        for key in keys:
            residuals = (logs - guess)[~held].groupby(key[~held])
            guess += key.map(residuals.sum() / (residuals.count() + 1)).astype(float).fillna(0)
        predicted[held] = np.exp(guess[held])
    return predicted


def metrics(predicted: np.ndarray, measured: np.ndarray) -> dict[str, float]:
    """The papers' figures in mg/m3, then the field's, which are taken on logarithms.

    >>> figures = metrics(np.array([2.0, 4.0, 8.0]), np.array([1.0, 2.0, 4.0]))
    >>> [round(figures[name], 2) for name in ("mae", "mape", "r2", "mdsa", "bias", "slope")]
    [2.33, 100.0, -3.5, 100.0, 100.0, 1.0]
    """
    known = np.isfinite(predicted)
    predicted, measured = predicted[known].astype("float64"), measured[known]
    if len(measured) < 2:
        return {"n": len(measured)}
    error, log_ratio = predicted - measured, np.log(predicted / measured)
    centred = np.log(measured) - np.log(measured).mean()
    middle = np.median(log_ratio)
    figures = {
        "mae": np.abs(error).mean(),
        "mape": 100 * np.abs(error / measured).mean(),
        "rmse": np.sqrt((error**2).mean()),
        "r2": 1 - (error**2).mean() / max(measured.var(), 1e-30),
        "mdsa": 100 * np.expm1(np.median(np.abs(log_ratio))),
        "bias": 100 * np.sign(middle) * np.expm1(abs(middle)),
        "slope": centred @ np.log(predicted) / max(centred @ centred, 1e-30),
    }
    return {"n": len(measured)} | {name: float(value) for name, value in figures.items()}


def interval_factors(predicted: np.ndarray, measured: np.ndarray) -> tuple[float, float] | None:
    """What takes a prediction to the ends of its 90% interval."""
    residuals = np.log(measured / predicted)[np.isfinite(predicted)]
    if len(residuals) < 5:
        return None
    if len(residuals) < 40:  # too few for their tails to be read off
        from scipy import stats

        reach = stats.t.ppf(0.95, len(residuals) - 1) * np.sqrt((residuals**2).mean())
        return float(np.exp(-reach)), float(np.exp(reach))
    low, high = np.exp(np.percentile(residuals, (5, 95), method="weibull"))
    return float(low), float(high)


def skill_in_time(predicted: np.ndarray, data: TrainingSet) -> float | None:
    """How well the changes at each station are followed, as a correlation. A trend needs this skill."""
    if "station" not in data.rows:
        return None
    logs = pd.DataFrame({"predicted": np.log(predicted), "measured": np.log(data.chla)}).dropna()
    by_station = logs.groupby(data.rows.station)
    changes = (logs - by_station.transform("mean"))[by_station.measured.transform("size") > 1]
    if len(changes) < 6:
        return None
    return float(changes.predicted.corr(changes.measured)) if changes.std().min() > 1e-9 else 0.0


def summarise(predicted: np.ndarray, data: TrainingSet, folds: Folds) -> dict[str, Any]:
    """What a model file says of its own accuracy."""
    own = metrics(predicted, data.chla)
    baseline = metrics(np.where(np.isfinite(predicted), climatology_held_out(data, folds), np.nan), data.chla)
    if "mdsa" not in own:
        return {}
    months = data.rows.date.dt.month.value_counts() if "date" in data.rows else None
    return own | {
        "held_out": data.grouping,
        "baseline_mdsa": baseline["mdsa"],
        "beats_baseline": own["mdsa"] < (1 - MIN_GAIN) * baseline["mdsa"],
        "skill_in_time": skill_in_time(predicted, data),
        "samples_by_month": None if months is None else [int(months.get(month, 0)) for month in range(1, 13)],
    }
