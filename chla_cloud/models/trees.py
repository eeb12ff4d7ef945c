"""Boosted trees of depth 3, and a predictor that puts pixels in the processor's vector lanes."""

from typing import Any, NamedTuple

import numpy as np

from chla_cloud.jit import copy_values, kernel
from chla_cloud.models.features import BLOCK, FeaturePlan, fill_features

DEPTH = 3
SPLITS = 2**DEPTH - 1
TREES_PER_SUM = 16  # leaves are added in float32 for so many trees, then carried in float64


class Trees(NamedTuple):
    """Complete trees in heap order: node i has children 2i + 1 (value <= threshold) and 2i + 2."""

    features: np.ndarray  # (tree, 7) int32
    thresholds: np.ndarray  # (tree, 7) float32
    leaves: np.ndarray  # (tree, 8) float32
    base: np.ndarray  # (1,) float64


def trees_from_sklearn(regressor: Any) -> Trees:
    """Pad a fitted GradientBoostingRegressor's trees to complete ones."""
    count = len(regressor.estimators_)
    features = np.zeros((count, SPLITS), "int32")
    thresholds = np.full((count, SPLITS), np.inf)
    leaves = np.zeros((count, SPLITS + 1), "float32")
    for index, (estimator,) in enumerate(regressor.estimators_):
        tree = estimator.tree_
        assert tree.max_depth <= DEPTH
        nodes = [0]
        for slot in range(SPLITS):
            node = nodes[slot]
            if tree.children_left[node] < 0:
                nodes += [node, node]
            else:
                features[index, slot], thresholds[index, slot] = tree.feature[node], tree.threshold[node]
                nodes += [tree.children_left[node], tree.children_right[node]]
        leaves[index] = regressor.learning_rate * tree.value[nodes[SPLITS:], 0, 0]
    return Trees(
        features, _round_down(thresholds), leaves, regressor.init_.constant_.ravel().astype("float64")
    )


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 that splits float32 values exactly as the float64 threshold does."""
    nearest = thresholds.astype("float32")
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32("-inf")), nearest)


@kernel
def sum_trees(values: np.ndarray, trees: Trees, total: np.ndarray) -> None:
    """The trees' sum for a block of (feature, pixel) values.

    Every split is evaluated and the leaf is selected without a branch, which vectorises.
    """
    pixels = values.shape[1]
    partial = np.zeros(pixels, np.float32)
    total[:] = trees.base[0]
    for tree in range(len(trees.leaves)):
        f, t, leaf = trees.features[tree], trees.thresholds[tree], trees.leaves[tree]
        x0, x1, x2, x3 = values[f[0]], values[f[1]], values[f[2]], values[f[3]]
        x4, x5, x6 = values[f[4]], values[f[5]], values[f[6]]
        t0, t1, t2, t3, t4, t5, t6 = t[0], t[1], t[2], t[3], t[4], t[5], t[6]
        l0, l1, l2, l3, l4, l5, l6, l7 = (
            leaf[0],
            leaf[1],
            leaf[2],
            leaf[3],
            leaf[4],
            leaf[5],
            leaf[6],
            leaf[7],
        )
        for i in range(pixels):
            a = l0 if x3[i] <= t3 else l1
            b = l2 if x4[i] <= t4 else l3
            c = l4 if x5[i] <= t5 else l5
            d = l6 if x6[i] <= t6 else l7
            left = a if x1[i] <= t1 else b
            right = c if x2[i] <= t2 else d
            partial[i] += left if x0[i] <= t0 else right
        if tree % TREES_PER_SUM == TREES_PER_SUM - 1 or tree == len(trees.leaves) - 1:
            for i in range(pixels):
                total[i] += partial[i]
                partial[i] = 0


@kernel
def predict_trees(spectra: np.ndarray, plan: FeaturePlan, trees: Trees) -> np.ndarray:
    """Features and trees together, a block of (band, pixel) spectra at a time."""
    bands, pixels = spectra.shape
    out = np.empty(pixels, np.float32)
    block = np.zeros((bands, BLOCK), np.float32)
    values = np.empty((len(plan.steps), BLOCK), np.float32)
    total = np.empty(BLOCK)
    for start in range(0, pixels, BLOCK):
        count = min(BLOCK, pixels - start)
        for band in range(bands):
            copy_values(spectra[band, start : start + count], block[band])
        fill_features(block, plan.steps, plan.weights, values)
        sum_trees(values, trees, total)
        copy_values(total[:count], out[start : start + count])
    return out
