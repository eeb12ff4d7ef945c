"""Where the water is on the grid, so that maps and exports cost what the water does, however it is scattered."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import zarr

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.water.surface import Surface, is_mapped, is_water
from chla_cloud.stats.geography import Pixels
from chla_cloud.store.places import Place
from chla_cloud.store.result_reader import Results
from chla_cloud.store.sparse_rasters import PixelIndex, Raster
from chla_cloud.store.zarr_layout import SUMMARY, WATER, open_raster

BLOCK = 512  # pixels; no window reaches over the edge of such a square
SCATTERED = 0.05  # of those squares: with less water, it lies in ponds
MAX_SHOWN = 1_200_000
PICTURE_ACROSS = 900
LAND_CELL, OUTSIDE_CELL = -1, -2


class Pick(NamedTuple):
    """The pixels that are shown of one window."""

    window: Window
    rows: np.ndarray
    columns: np.ndarray
    surface: np.ndarray


class WaterPixels:
    """The water of a grid and its shore, as a list of pixels.

    Attributes
    ----------
    windows
        They hold all of it.
    step
        Every so many rows and columns are listed: 1, unless there are more pixels than a map can show.
    picture_step
        The same for a picture of the whole grid.
    """

    def __init__(self, shape: tuple[int, int], read_surface: Callable[[Window], np.ndarray]) -> None:
        self.shape, self.read_surface = shape, read_surface
        self.picture_step = step = -(-max(shape) // PICTURE_ACROSS)
        self._is_land = np.zeros([-(-size // step) for size in shape], bool)
        self.windows: list[Window] = []
        count = 0
        for tile in Window(0, 0, *shape).split(TILE):
            surface = read_surface(tile)
            sampled = surface[-tile.top % step :: step, -tile.left % step :: step]
            top, left = -(-tile.top // step), -(-tile.left // step)
            self._is_land[top : top + sampled.shape[0], left : left + sampled.shape[1]] = sampled > 0
            for block in tile.split(BLOCK):
                is_wet = surface[block.within(tile)] >= Surface.shore.value
                if wet := int(np.count_nonzero(is_wet)):
                    self.windows.append(_bounds(is_wet).shifted(block.top, block.left))
                    count += wet
        self.is_scattered = len(self.windows) > 4 and count < SCATTERED * len(self.windows) * BLOCK**2
        self.step = max(int(np.ceil(np.sqrt(count / MAX_SHOWN))), 1)

    @classmethod
    def of_results(cls, results: Results, output: Place) -> "WaterPixels":
        """By the output's water mask. Another's cube has none, and its water is what was ever seen."""
        has_mask = (output / WATER).exists()
        stored = open_raster(output / WATER / "surface" if has_mask else results.folder / SUMMARY / "count")

        def read_surface(window: Window) -> np.ndarray:
            values = np.asarray(stored[window.slices])
            return (
                values if has_mask else np.where(values > 0, np.uint8(Surface.water), np.uint8(Surface.land))
            )

        return cls((stored.shape[-2], stored.shape[-1]), read_surface)

    def read(self, path: Place, step: int = 0) -> np.ndarray:
        """The listed pixels of a stored array, as (layer, pixel). `step` is a chunk of its first axis."""
        raster = Raster.of(zarr.open_array(path.zarr_store, mode="r"))
        if not len(self.rows):
            return np.empty((math.prod(raster.layers), 0), raster.dtype)
        return raster.read([path / raster.folder(step)], self._index)[0]

    @cached_property
    def _index(self) -> PixelIndex:
        return PixelIndex(Pixels(self.rows, self.columns))

    @cached_property
    def rows(self) -> np.ndarray:
        return _joined(pick.rows + pick.window.top for pick in self._picks)

    @cached_property
    def columns(self) -> np.ndarray:
        return _joined(pick.columns + pick.window.left for pick in self._picks)

    @cached_property
    def surface(self) -> np.ndarray:
        return _joined(pick.surface for pick in self._picks)

    @cached_property
    def picture(self) -> np.ndarray:
        """For each cell of a picture of the whole grid, the number of its pixel, or LAND_CELL or OUTSIDE_CELL."""
        cells = np.where(self._is_land, np.int32(LAND_CELL), np.int32(OUTSIDE_CELL))
        rows, columns = self.rows // self.picture_step, self.columns // self.picture_step
        for kind in (self.surface < Surface.narrow_water, is_water(self.surface)):  # so that no pond is lost
            cells[rows[kind], columns[kind]] = np.flatnonzero(kind)
        return cells

    @cached_property
    def _picks(self) -> list[Pick]:
        picks = []
        for window in self.windows:
            surface = _without_false_shores(self.read_surface(window))
            top, left = -window.top % self.step, -window.left % self.step
            rows, columns = np.nonzero(surface[top :: self.step, left :: self.step] >= Surface.shore.value)
            rows, columns = rows * self.step + top, columns * self.step + left
            picks.append(Pick(window, rows, columns, surface[rows, columns]))
        return picks


def _joined(parts: Iterator[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, "int32"), *parts], dtype="int32")


def _bounds(mask: np.ndarray) -> Window:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return Window(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)


def _without_false_shores(surface: np.ndarray) -> np.ndarray:
    """The rim of a patch that was never seen clear, such as a cloud over fields, is no shore."""
    is_unknown = surface == Surface.unknown.value
    if not is_unknown.any():
        return surface
    from scipy import ndimage

    nearest = ndimage.distance_transform_cdt(~is_mapped(surface), return_distances=False, return_indices=True)
    is_rim = (surface == Surface.shore.value) & is_unknown[tuple(nearest)]
    return np.where(is_rim, np.uint8(Surface.unknown), surface)
