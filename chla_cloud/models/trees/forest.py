"""A predictor for trees of any depth."""

import numpy as np
from numpy import uint32, uint64

from chla_cloud.jit import kernel, subkernel

CROWD = 16  # a node that holds more than one pixel in so many is split for all pixels at once


@kernel
def walk_forest(
    values: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
) -> np.ndarray:
    """The sum of the trees, for (feature, pixel) values. Neighbouring pixels mostly go the same way."""
    pixels = values.shape[1]
    total, places = np.zeros(pixels), np.empty(pixels, uint32)
    crowded, stragglers = np.empty(CROWD + 2, uint32), np.empty(pixels, uint32)
    for root in roots:
        places[:], crowded[0], waiting = root, root, 1
        while waiting:
            waiting -= 1
            node = crowded[waiting]
            left, right = children[node, 0], children[node, 1]
            if left != node:
                lefts, rights = _split(values[features[node]], thresholds[node], node, left, right, places)
                for child, count in ((left, lefts), (right, rights)):
                    crowded[waiting] = child
                    waiting += count * CROWD > pixels and child != node and waiting < CROWD
        _finish(values, features, thresholds, children, places, stragglers)
        for i in range(pixels):
            total[i] += leaves[places[i]]
    return total


@subkernel
def _split(
    row: np.ndarray, threshold: float, node: int, left: int, right: int, places: np.ndarray
) -> tuple[uint32, uint32]:
    lefts = rights = uint32(0)
    for i in range(places.size):
        place, above = places[i], row[i] > threshold
        here = place == node
        places[i] = (right if above else left) if here else place
        lefts, rights = uint32(lefts + uint32(here & ~above)), uint32(rights + uint32(here & above))
    return lefts, rights


@subkernel
def _finish(
    values: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    places: np.ndarray,
    stragglers: np.ndarray,
) -> None:
    """Those not yet at a leaf take a step each in turn, without a branch, so that their loads overlap."""
    count = uint64(0)
    for i in range(places.size):
        stragglers[count] = i
        count += uint64(children[places[i], 0] != places[i])
    while count:
        moving, count = count, uint64(0)
        for turn in range(moving):
            pixel = stragglers[turn]
            node = places[pixel]
            places[pixel] = children[node, np.uint8(values[features[node], pixel] > thresholds[node])]
            stragglers[count] = pixel
            count += uint64(places[pixel] != node)
