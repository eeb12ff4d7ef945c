"""Fitting each kind of pixel model with its library, and keeping only the numbers."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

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

SETTINGS: dict[str, dict[str, Any]] = {
    "gbdt": {
        "n_estimators": 200,
        "learning_rate": 0.04,
        "subsample": 0.5,
        "max_features": 0.2,
        "min_samples_leaf": 3,
    },
    "gbdt-paper": {"n_estimators": 100, "learning_rate": 0.1},
    "rf": {"n_estimators": 100, "min_samples_leaf": 3, "max_features": 0.3, "max_depth": 12},
    "xgboost": {"n_estimators": 200, "learning_rate": 0.04, "subsample": 0.6, "colsample_bynode": 0.3},
    "svr": {"C": 1.0, "gamma": 0.3},  # gamma is divided by the number of features
    "mlp": {"hidden_layer_sizes": (32,), "alpha": 10.0, "solver": "lbfgs", "max_iter": 200},
    "linear": {"alpha": 1e-6},
}
SMOOTH_KINDS = ("svr", "mlp", "linear")  # their features and target are standardised


def one_blas_thread() -> AbstractContextManager[Any]:
    """NumPy and SciPy each bring threads that spin while they wait: on small matrices, ten times the work."""
    import scipy.linalg  # noqa: F401

    return threadpool_limits(1, "blas")


def make_regressor(kind: str, feature_count: int, seed: int, **changes: Any) -> Any:
    from sklearn import ensemble, linear_model, neural_network, svm

    settings = SETTINGS[kind] | changes
    if kind == "xgboost":
        try:
            from xgboost import XGBRegressor
        except ImportError:
            raise InputError(
                'xgboost is not installed. In the chla-cloud folder run: pip install ".[ml]"'
            ) from None
        return XGBRegressor(**{"max_depth": DEPTH, "random_state": seed, "n_jobs": 1} | settings)
    if kind == "rf":
        return ensemble.RandomForestRegressor(random_state=seed, **settings)
    if kind == "svr":
        return svm.SVR(**settings | {"gamma": settings["gamma"] / feature_count})
    if kind == "mlp":
        return neural_network.MLPRegressor(random_state=seed, **settings)
    if kind == "linear":
        return linear_model.Ridge(**settings)
    return ensemble.GradientBoostingRegressor(**{"max_depth": DEPTH, "random_state": seed} | settings)


def fit_regression(
    kind: str,
    data: TrainingSet,
    features: Sequence[Feature],
    *,
    log_target: bool = True,
    weighted: bool = False,
    seed: int = 0,
    **changes: Any,
) -> Regression:
    from sklearn.exceptions import ConvergenceWarning

    values, target = data.values(features), np.log(data.chla) if log_target else data.chla
    regressor = make_regressor(kind, len(features), seed, **changes)
    arrays: Arrays = {}
    level, spread = target.mean(), target.std() or 1.0
    if kind in SMOOTH_KINDS:
        arrays["scaling"] = _scaling(values)
        values, target = (
            standardised(values.T, arrays["scaling"]).T.astype("float64"),
            (target - level) / spread,
        )
    elif kind == "xgboost":
        regressor.set_params(base_score=float(np.float32(level)))
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        one_blas_thread() if kind == "mlp" else nullcontext(),
    ):
        regressor.fit(values, target, **{"sample_weight": data.weights} if weighted else {})

    form: type[Regression]
    if kind == "svr":
        form, arrays = SupportVectors, arrays | _support_vectors(regressor, level, spread)
    elif kind in SMOOTH_KINDS:
        form, arrays = Network, arrays | _layers(regressor, level, spread)
    elif kind == "rf":
        form, arrays = Forest, _forest(regressor)
    else:
        form, arrays = (
            BoostedTrees,
            (trees_from_xgboost if kind == "xgboost" else trees_from_sklearn)(regressor)._asdict(),
        )
    bands = tuple(band for band in data.bands if any(band in feature.bands for feature in features))
    return form(
        sensor=data.sensor.name, bands=bands, features=tuple(features), log_target=log_target, arrays=arrays
    )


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


def _forest(regressor: Any) -> Arrays:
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
