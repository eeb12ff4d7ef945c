"""Fitting each kind of pixel model with its library, and keeping only the numbers."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from chla_cloud.errors import InputError
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import (
    BoostedTrees,
    Forest,
    Network,
    Regression,
    SupportVectors,
    standardised,
)
from chla_cloud.models.features import Feature
from chla_cloud.models.trees.boosted import DEPTH, sklearn_nodes, trees_from_sklearn, trees_from_xgboost

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Learner:
    """A library's regressor, and how its numbers become an estimator."""

    make: Callable[[Mapping[str, Any], np.ndarray, np.ndarray, int], Any]  # settings, values, target, seed
    form: type[Regression]
    export: Callable[[Any, float, float], Arrays]  # the fitted regressor; its target's level and spread
    settings: Mapping[str, Any]
    grid: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # what a grid search tries
    is_smooth: bool = False  # then its features and target are standardised

    def tuned(self, settings: Mapping[str, Any]) -> Self:
        return replace(self, settings={**self.settings, **settings})


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy and SciPy each bring threads that spin while they wait: on small matrices, ten times the work."""
    import scipy.linalg  # noqa: F401

    return threadpool_limits(1, "blas")


def fit_regression(
    learner: Learner,
    data: TrainingSet,
    features: Sequence[Feature],
    *,
    log_target: bool = True,
    weights: np.ndarray | None = None,
    seed: int = 0,
) -> Regression:
    from sklearn.exceptions import ConvergenceWarning

    values, target = data.values(features), np.log(data.chla) if log_target else data.chla
    arrays: Arrays = {}
    level, spread = target.mean(), target.std() or 1.0
    if learner.is_smooth:
        arrays["scaling"] = _scaling(values)
        values = standardised(values.T, arrays["scaling"]).T.astype("float64")
        target = (target - level) / spread
    regressor = learner.make(learner.settings, values, target, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        regressor.fit(values, target, **{} if weights is None else {"sample_weight": weights})
    return learner.form(
        sensor=data.sensor.name,
        bands=tuple(band for band in data.bands if any(band in feature.bands for feature in features)),
        features=tuple(features),
        log_target=log_target,
        arrays=arrays | learner.export(regressor, level, spread),
    )


def _boosting(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    from sklearn.ensemble import GradientBoostingRegressor

    return GradientBoostingRegressor(**{"max_depth": DEPTH, "random_state": seed, **settings})


def _xgboost(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    try:
        from xgboost import XGBRegressor
    except ImportError:
        raise InputError(
            'xgboost is not installed. In the chla-cloud folder run: pip install ".[ml]"'
        ) from None
    base = float(np.float32(target.mean()))
    return XGBRegressor(
        **{"max_depth": DEPTH, "random_state": seed, "n_jobs": 1, "base_score": base, **settings}
    )


def _random_forest(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(random_state=seed, **settings)


def _svr(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    from sklearn.svm import SVR

    return SVR(C=settings["C"], gamma=settings["gamma"] / values.shape[1])


def _perceptron(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(random_state=seed, **settings)


def _ridge(settings: Mapping[str, Any], values: np.ndarray, target: np.ndarray, seed: int) -> Any:
    from sklearn.linear_model import Ridge

    return Ridge(**settings)


def _scaling(values: np.ndarray) -> np.ndarray:
    lowest, highest = values.min(axis=0), values.max(axis=0)
    spare = 0.25 * (highest - lowest)
    spread = values.std(axis=0, dtype="float64")
    return np.array(
        [lowest - spare, highest + spare, values.mean(axis=0), np.where(spread > 1e-9, spread, 1)], "float32"
    )


def _support_vectors(regressor: Any, level: float, spread: float) -> Arrays:
    arrays = {
        "vectors": regressor.support_vectors_,
        "weights": spread * regressor.dual_coef_[0],
        "intercept": level + spread * regressor.intercept_,
        "gamma": [regressor.gamma],
    }
    return {name: np.array(values, "float32") for name, values in arrays.items()}


def _layers(regressor: Any, level: float, spread: float) -> Arrays:
    if hasattr(regressor, "coefs_"):
        layers = [
            (weights.T, biases)
            for weights, biases in zip(regressor.coefs_, regressor.intercepts_, strict=True)
        ]
    else:
        layers = [(regressor.coef_[None], np.array([regressor.intercept_]))]
    layers[-1] = spread * layers[-1][0], level + spread * layers[-1][1]
    return {
        f"{name}{index}": np.ascontiguousarray(values, "float32")
        for index, layer in enumerate(layers)
        for name, values in zip(("weights", "biases"), layer, strict=True)
    }


def _forest(regressor: Any, level: float, spread: float) -> Arrays:
    trees = [sklearn_nodes(estimator, 1 / len(regressor.estimators_)) for estimator in regressor.estimators_]
    roots = np.cumsum([0, *(len(tree.left) for tree in trees)])[:-1]
    children = [
        root + np.where(tree.left < 0, np.arange(len(tree.left)), [tree.left, tree.right]).T
        for root, tree in zip(roots, trees, strict=True)
    ]
    return {
        "roots": roots.astype("uint32"),
        "features": np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype("uint16"),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "children": np.ascontiguousarray(np.concatenate(children), "uint32"),
        "values": np.concatenate([tree.value for tree in trees]),
    }


def _sklearn_trees(regressor: Any, level: float, spread: float) -> Arrays:
    return trees_from_sklearn(regressor)._asdict()


def _xgboost_trees(regressor: Any, level: float, spread: float) -> Arrays:
    return trees_from_xgboost(regressor)._asdict()


_BOOSTING_GRID = {"n_estimators": (50, 100, 200), "learning_rate": (0.05, 0.1), "max_depth": (2, 3)}
PAPERS_BOOSTING = Learner(
    _boosting, BoostedTrees, _sklearn_trees, {"n_estimators": 100, "learning_rate": 0.1}, _BOOSTING_GRID
)
BOOSTING = PAPERS_BOOSTING.tuned(
    {"n_estimators": 200, "learning_rate": 0.04, "subsample": 0.5, "max_features": 0.2, "min_samples_leaf": 3}
)
XGBOOST = Learner(
    _xgboost,
    BoostedTrees,
    _xgboost_trees,
    {"n_estimators": 200, "learning_rate": 0.04, "subsample": 0.6, "colsample_bynode": 0.3},
    _BOOSTING_GRID,
)
RANDOM_FOREST = Learner(
    _random_forest,
    Forest,
    _forest,
    {"n_estimators": 100, "min_samples_leaf": 3, "max_features": 0.3, "max_depth": 12},
    {"min_samples_leaf": (1, 3, 10)},
)
SVR = Learner(
    _svr,
    SupportVectors,
    _support_vectors,
    {"C": 1.0, "gamma": 0.3},  # gamma is divided by the number of features
    {"C": (0.3, 1, 3, 10), "gamma": (0.1, 0.3, 1)},
    is_smooth=True,
)
PERCEPTRON = Learner(
    _perceptron,
    Network,
    _layers,
    {"hidden_layer_sizes": (32,), "alpha": 10.0, "solver": "lbfgs", "max_iter": 200},
    {"alpha": (1, 10, 30)},
    is_smooth=True,
)
LINEAR = Learner(_ridge, Network, _layers, {"alpha": 1e-6}, is_smooth=True)
