"""Boosted trees of depth 3, and a predictor that puts pixels in the processor's vector lanes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chla_cloud.float_bits import from_key, to_key
from chla_cloud.jit import copy_values, kernel, subkernel
from chla_cloud.models.features import BLOCK, FeaturePlan, fill_features

DEPTH = 3
SPLITS = 2**DEPTH - 1


class Trees(NamedTuple):
    """Complete trees in heap order: node i has children 2i + 1 (value <= threshold) and 2i + 2."""

    features: np.ndarray  # (tree, 7) int32
    thresholds: np.ndarray  # (tree, 7) float32
    leaves: np.ndarray  # (tree, 8) float32
    base: np.ndarray  # (1,) float64


class Nodes(NamedTuple):
    """One tree as its library holds it. A leaf's `left` is negative; `left` takes values <= threshold."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


def sklearn_nodes(estimator: Any, weight: float) -> Nodes:
    tree = estimator.tree_
    thresholds = _round_down(tree.threshold)
    return Nodes(
        tree.feature, thresholds, tree.children_left, tree.children_right, weight * tree.value[:, 0, 0]
    )


def trees_from_sklearn(regressor: Any) -> Trees:
    nodes = [sklearn_nodes(estimator, regressor.learning_rate) for (estimator,) in regressor.estimators_]
    return _complete(nodes, regressor.init_.constant_.item())


def trees_from_xgboost(regressor: Any) -> Trees:
    learner = json.loads(regressor.get_booster().save_raw("json"))["learner"]
    nodes = []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        # One array holds the leaves' values and the thresholds, and xgboost sends only lower values left.
        values = np.array(tree["split_conditions"], "float32")
        below = np.nextafter(values, np.float32("-inf"))
        nodes.append(
            Nodes(tree["split_indices"], below, tree["left_children"], tree["right_children"], values)
        )
    return _complete(nodes, regressor.base_score)


def _complete(trees: Sequence[Nodes], base: float) -> Trees:
    features = np.zeros((len(trees), SPLITS), "int32")
    thresholds = np.full((len(trees), SPLITS), np.inf, "float32")
    leaves = np.zeros((len(trees), SPLITS + 1), "float32")
    for index, tree in enumerate(trees):
        nodes = [0]
        for slot in range(SPLITS):
            node = nodes[slot]
            if tree.left[node] < 0:
                nodes += [node, node]
            else:
                features[index, slot], thresholds[index, slot] = tree.feature[node], tree.threshold[node]
                nodes += [tree.left[node], tree.right[node]]
        assert all(tree.left[node] < 0 for node in nodes[SPLITS:]), "the tree is too deep"
        leaves[index] = tree.value[nodes[SPLITS:]]
    return Trees(features, thresholds, leaves, np.array([base], "float64"))


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """The float32 that splits float32 values exactly as the float64 threshold does."""
    nearest = thresholds.astype("float32")
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32("-inf")), nearest)


def in_whole_units(trees: Trees) -> tuple[Trees, float]:
    """Leaves are added as integers, so that the sum is the same in any order and for any blocks."""
    largest_sum = max(np.abs(trees.leaves).max(axis=1).sum(dtype="float64"), 1e-30)
    unit = float(largest_sum / (2**31 - 1 - len(trees.leaves)))
    return trees._replace(leaves=np.rint(trees.leaves.astype("float64") / unit).astype("int32")), unit


@kernel
def predict_trees(spectra: np.ndarray, plan: FeaturePlan, trees: Trees, unit: float) -> np.ndarray:
    """Features and trees together, for float32 (band, pixel) spectra and trees `in_whole_units`."""
    bands, pixels = spectra.shape
    out = np.empty(pixels, np.float32)
    block = np.empty((bands, BLOCK), np.float32)
    values = np.empty((len(plan.steps), BLOCK), np.float32)
    lowest, highest = np.empty((2, len(values)), np.float32)
    total, base = np.empty(BLOCK, np.int32), trees.base[0]
    for start in range(0, pixels, BLOCK):
        count = min(BLOCK, pixels - start)
        for band in range(bands):
            copy_values(spectra[band, start : start + count], block[band])
            block[band, count:] = block[band, 0]
        fill_features(block, plan.steps, plan.weights, values)
        _find_ranges(values, lowest, highest)
        shared = _sum_trees(values, lowest, highest, trees, total)
        target = out[start : start + count]
        for i in range(count):
            target[i] = base + unit * np.int32(total[i] + shared)
    return out


@subkernel
def _find_ranges(values: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
    for feature in range(len(values)):
        row = values[feature]
        low = high = to_key(row[0])
        for i in range(row.size):
            low, high = min(low, to_key(row[i])), max(high, to_key(row[i]))
        lowest[feature], highest[feature] = from_key(low), from_key(high)


@subkernel
def _sum_trees(
    values: np.ndarray, lowest: np.ndarray, highest: np.ndarray, trees: Trees, total: np.ndarray
) -> int:
    """Fill `total` with the pixels' own leaves, and return the sum of the leaves that they all share.

    Neighbouring pixels are alike, so most splits send a whole block one way and drop out. The rest are
    all evaluated, and the leaf is selected without a branch, which vectorises.
    """
    features, thresholds, leaves = trees.features, trees.thresholds, trees.leaves
    pixels, shared = values.shape[1], 0
    live = np.arange(2 * SPLITS + 1)  # per node, the first node from there on that splits the block
    total[:] = 0
    for tree in range(len(leaves)):
        f, t, leaf = features[tree], thresholds[tree], leaves[tree]
        for node in range(SPLITS - 1, -1, -1):
            all_left, all_right = highest[f[node]] <= t[node], lowest[f[node]] > t[node]
            below = live[2 * node + 1 + all_right]
            live[node] = below if all_left | all_right else node
        root = live[0]
        if root >= SPLITS:
            shared += leaf[root - SPLITS]
            continue
        x0, t0 = values[f[root]], t[root]
        left, right = live[2 * root + 1], live[2 * root + 2]
        if min(left, right) >= SPLITS:
            l0, l1 = leaf[left - SPLITS], leaf[right - SPLITS]
            for i in range(pixels):
                total[i] += l0 if x0[i] <= t0 else l1
            continue

        n0, n1 = (left, left) if left >= SPLITS else (live[2 * left + 1], live[2 * left + 2])
        n2, n3 = (right, right) if right >= SPLITS else (live[2 * right + 1], live[2 * right + 2])
        left, right = left if left < SPLITS else root, right if right < SPLITS else root
        x1, x2, t1, t2 = values[f[left]], values[f[right]], t[left], t[right]
        if min(n0, n1, n2, n3) >= SPLITS:
            l0, l1, l2, l3 = leaf[n0 - SPLITS], leaf[n1 - SPLITS], leaf[n2 - SPLITS], leaf[n3 - SPLITS]
            for i in range(pixels):
                a = l0 if x1[i] <= t1 else l1
                b = l2 if x2[i] <= t2 else l3
                total[i] += a if x0[i] <= t0 else b
            continue

        x1, x2, x3, x4 = values[f[1]], values[f[2]], values[f[3]], values[f[4]]
        x5, x6 = values[f[5]], values[f[6]]
        t1, t2, t3, t4, t5, t6 = t[1], t[2], t[3], t[4], t[5], t[6]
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
            a = a if x1[i] <= t1 else b
            c = c if x2[i] <= t2 else d
            total[i] += a if x0[i] <= t0 else c
    return shared
