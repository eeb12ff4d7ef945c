"""A few trees that imitate a costlier model, so that it maps as fast as any."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees, Estimator, Regression
from chla_cloud.models.features import Feature
from chla_cloud.models.fitting import BOOSTING, fit_regression, one_blas_thread
from chla_cloud.models.trees.boosted import DEPTH, SPLITS, Trees

IMITATED_ROWS = 6000
MOST_FEATURES = 20
SKETCH = BOOSTING.tuned({"n_estimators": 60, "learning_rate": 0.3, "subsample": 0.2, "max_features": 0.3})
PUPIL = BOOSTING.tuned({"n_estimators": 100, "learning_rate": 0.3, "subsample": 0.4, "max_features": 0.4})
LEAF_STIFFNESS = 5.0  # rows; a leaf that holds few keeps near the value that boosting gave it


def nearby_spectra(spectra: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Simulated (band, row) spectra between and round the given ones, as other days will bring them."""
    first, second, third = (spectra[:, random.integers(spectra.shape[1], size=count)] for _ in range(3))
    level = np.abs(first).mean(axis=0)
    step = (second - third) * level / (np.abs(second).mean(axis=0) + np.abs(third).mean(axis=0) + 1e-6)
    varied = (first + random.normal(0, 0.5, count) * step) * random.lognormal(0, 0.1, count)
    return (varied + 0.01 * level * random.normal(size=varied.shape)).astype("float32")


def imitate(teacher: Estimator, data: TrainingSet, features: Sequence[Feature], seed: int) -> BoostedTrees:
    """Trees on the most useful of the features, fitted to the teacher's values on and round the rows."""
    spectra = np.hstack(
        [data.spectra, nearby_spectra(data.spectra, IMITATED_ROWS, np.random.default_rng(seed))]
    )
    lessons = replace(data, spectra=spectra)
    lessons = replace(lessons, rows=pd.DataFrame({"chla": teacher.predict(lessons.inputs(teacher.bands))}))
    chosen = most_used(fit_regression(SKETCH, lessons, features, seed=seed), MOST_FEATURES)
    pupil = fit_regression(PUPIL, lessons, chosen, seed=seed)
    assert isinstance(pupil, BoostedTrees)
    errors = np.log(lessons.chla / pupil.predict(lessons.inputs(pupil.bands)))
    leaves = pupil.trees.leaves + _leaf_corrections(pupil.trees, lessons.values(chosen), errors)
    return replace(pupil, arrays=pupil.arrays | {"leaves": leaves}, platform_factors=teacher.platform_factors)


def most_used(trees: Regression, count: int) -> list[Feature]:
    """The features that boosted trees split on most often. Each that is left out speeds up a map."""
    splits = trees.arrays["features"][np.isfinite(trees.arrays["thresholds"])]
    uses = np.bincount(splits, minlength=len(trees.features))
    return [trees.features[index] for index in np.sort(np.argsort(-uses, kind="stable")[:count])]


def _leaf_corrections(trees: Trees, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Boosting sets each tree's leaves before it knows the later trees. Fitted together, fewer trees do."""
    from scipy import sparse

    rows, count = np.arange(len(values))[:, None], len(trees.leaves)
    tree, node = np.arange(count), np.zeros((len(values), count), int)
    for _ in range(DEPTH):
        node = 2 * node + 1 + (values[rows, trees.features[tree, node]] > trees.thresholds[tree, node])
    leaf = (tree * (SPLITS + 1) + node - SPLITS).ravel()
    reached = sparse.csr_array(
        (np.ones(leaf.size), leaf, np.arange(0, leaf.size + 1, count)), (len(values), trees.leaves.size)
    )
    with one_blas_thread():
        shared = (reached.T @ reached).toarray() + LEAF_STIFFNESS * np.eye(trees.leaves.size)
        return np.linalg.solve(shared, reached.T @ errors).reshape(trees.leaves.shape).astype("float32")
