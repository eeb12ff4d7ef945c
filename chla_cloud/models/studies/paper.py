"""The Beibu Gulf study's procedure: outliers, screening of features, and a grid search."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.features import Feature, feature_library
from chla_cloud.models.fitting import Learner, fit_regression
from chla_cloud.models.folds import make_folds
from chla_cloud.models.held_out import predict_held_out

MIN_CORRELATION = 0.7
SCREENED = 7  # as many as passed in the study; the best so many stand in where none reaches its bar
MAX_SCREENED = 15


def without_outliers(data: TrainingSet) -> TrainingSet:
    """Drop the samples beyond a box plot's whiskers. They are mostly blooms, so this is not the default."""
    lower, upper = np.percentile(data.chla, (25, 75))
    return data[np.abs(data.chla - (lower + upper) / 2) <= 2 * (upper - lower)]


def correlations(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    x, y = values - values.mean(axis=0, dtype="float64"), target - target.mean()
    return y @ x / np.maximum(np.linalg.norm(x, axis=0) * np.linalg.norm(y), 1e-30)


def best_feature(data: TrainingSet, candidates: Sequence[Feature], target: np.ndarray) -> Feature:
    return candidates[int(np.abs(correlations(data.values(candidates), target)).argmax())]


def rank_features(data: TrainingSet) -> pd.DataFrame:
    """The library by Pearson's r with Chl-a, with the Kolmogorov-Smirnov test of each feature's normality."""
    from scipy import stats

    library = [feature for family in feature_library(data.bands).values() for feature in family]
    values = data.values(library).astype("float64")
    r = correlations(values, data.chla)
    scores = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0, ddof=1), 1e-30)
    t = np.abs(r) * np.sqrt((len(data) - 2) / np.maximum(1 - r**2, 1e-30))
    table = pd.DataFrame({"feature": pd.Series(library), "r": r, "p_value": 2 * stats.t.sf(t, len(data) - 2)})
    table["normality_p"] = stats.kstest(scores, stats.norm.cdf, method="asymp").pvalue
    table = table.sort_values("r", key=np.abs, ascending=False, kind="stable", ignore_index=True)
    passed = min((table.r.abs() > MIN_CORRELATION).sum(), MAX_SCREENED) or SCREENED
    return table.assign(selected=table.index < passed)


def screened_features(data: TrainingSet) -> list[Feature]:
    ranking = rank_features(data)
    return list(ranking.feature[ranking.selected])


def grid_search(
    learner: Learner, data: TrainingSet, features: Sequence[Feature], *, log_target: bool, seed: int
) -> dict[str, Any]:
    """The settings with the least squared error in 10-fold cross-validation."""
    folds = make_folds(data.groups, 10, seed)
    scale = np.log if log_target else np.asarray

    def error(settings: dict[str, Any]) -> float:
        fit = partial(
            fit_regression, learner.tuned(settings), features=features, log_target=log_target, seed=seed
        )
        return float(np.mean((scale(predict_held_out(fit, data, folds)) - scale(data.chla)) ** 2))

    grid = learner.grid
    return min((dict(zip(grid, values, strict=True)) for values in product(*grid.values())), key=error)
