"""Predictions of rows by models that never saw them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from dask.system import CPU_COUNT

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import LOWEST_CHLA, Estimator
from chla_cloud.models.fitting import one_blas_thread
from chla_cloud.models.folds import Fold

Fit = Callable[[TrainingSet], Estimator]


def predict_rows(estimator: Estimator, data: TrainingSet) -> np.ndarray:
    """As a map would show them."""
    return np.maximum(data.predicted_by(estimator), LOWEST_CHLA)


def predict_held_out(fit: Fit, data: TrainingSet, folds: Sequence[Fold]) -> np.ndarray:
    """NaN for the rows that no fold holds out."""
    predicted = np.full(len(data), np.nan)
    with one_blas_thread(), ThreadPoolExecutor(CPU_COUNT) as pool:
        results = pool.map(lambda fold: predict_rows(fit(data[fold.seen]), data[fold.held]), folds)
        for fold, values in zip(folds, results, strict=True):
            predicted[fold.held] = values
    return predicted
