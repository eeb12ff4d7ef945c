"""Cutting a raster into the regions that tasks take, so that their number follows the water."""

from typing import NamedTuple

import numpy as np

from chla_cloud.stats.geography import Slices

WINDOW = 256  # pixels across: a region of solid water, and a stored chunk of it
SMALL_CHUNK = 64  # where the water is scattered
LARGEST_REGION = 4096
ENOUGH_WATER, MOST_WATER = 2**14, 2**18  # pixels: in the average region, and in any
REGION_BYTES = 2**28


class Regions(NamedTuple):
    """Squares of `side` pixels, counted from the raster's corner. Each is one stored object of each array."""

    side: int
    chunk: int
    windows: list[Slices]


def regions_of_water(shape: tuple[int, ...], water: dict[tuple[int, int], int]) -> Regions:
    """`water` has the count of pixels in each square of WINDOW that holds any, by its row and column."""
    squares, counts = np.array(list(water), int).reshape(-1, 2), np.array(list(water.values()), int)

    def held(side: int) -> tuple[np.ndarray, np.ndarray]:
        corners, positions = np.unique(squares * WINDOW // side * side, axis=0, return_inverse=True)
        return corners, np.bincount(positions.ravel(), counts)

    side = WINDOW
    while side < LARGEST_REGION:
        corners, pixels = held(side)
        if len(corners) < 2 or pixels.mean() >= ENOUGH_WATER or held(2 * side)[1].max() > MOST_WATER:
            break
        side *= 2
    windows = [window_at(top, left, side, shape) for top, left in held(side)[0].tolist()]
    return Regions(side, WINDOW if side == WINDOW else SMALL_CHUNK, windows)


def regions_of_array(shape: tuple[int, ...], bytes_a_pixel: int) -> Regions:
    """All of a raster, in regions that fit in memory with all their dates."""
    side = WINDOW
    while side > 16 and bytes_a_pixel * min(side, shape[0]) * min(side, shape[1]) > REGION_BYTES:
        side //= 2
    corners = [(top, left) for top in range(0, shape[0], side) for left in range(0, shape[1], side)]
    return Regions(side, side, [window_at(top, left, side, shape) for top, left in corners])


def window_at(top: int, left: int, side: int, shape: tuple[int, ...]) -> Slices:
    return slice(top, min(top + side, shape[0])), slice(left, min(left + side, shape[1]))
