"""A stored raster as the rectangles that hold its values, for the exports."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import zarr
from scipy import ndimage

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.water.surface import is_mapped
from chla_cloud.job.flags import NOT_WATER
from chla_cloud.report.water_pixels import WaterPixels
from chla_cloud.store.cube_reader import ObservedDays
from chla_cloud.store.result_reader import Results
from chla_cloud.store.sparse_rasters import Raster
from chla_cloud.store.zarr_layout import CHUNK

SMALL_CELL = 32  # pixels: a pond's size
DAYS_AT_A_TIME = 32
CUBE_FILLS = {"chla": np.float32(np.nan), "flags": np.uint16(NOT_WATER)}

Piece = tuple[Window, np.ndarray]


class Pieces(NamedTuple):
    regions: list[Window]
    read: Callable[[Window, slice], Iterator[Piece]]  # a region, at some steps of the first of several axes
    fill: Any  # a NumPy scalar: what the raster holds outside its pieces
    cell: int  # the side of a chunk that wastes little on land
    steps: int | None = None  # of the first axis, to read at a time; None for all


class PieceFinder:
    """All the rasters of a grid have their values where the water is, so each piece is found once."""

    def __init__(self, pixels: WaterPixels) -> None:
        self.pixels = pixels
        self.cell = SMALL_CELL if pixels.is_scattered else CHUNK
        self._found: dict[Window, list[Window]] = {}

    def of_result(self, results: Results, store: str, variable: str) -> Pieces:
        path = results.folder / store / variable
        array = zarr.open_array(path.zarr_store, mode="r")
        raster = Raster.of(array)
        height, width = raster.chunk

        def read(region: Window, steps: slice) -> Iterator[Piece]:
            for top, left, values in raster.chunks(path, region.slices):
                yield from self._cut(Window(top, left, top + height, left + width), values[steps])

        regions = [Window(y.start, x.start, y.stop, x.stop) for y, x in results.windows]
        return Pieces(regions, read, array.dtype.type(array.fill_value), min(self.cell, max(raster.chunk)))

    def of_days(self, observed: ObservedDays, variable: str) -> Pieces:
        def read(region: Window, steps: slice) -> Iterator[Piece]:
            return self._cut(region, observed.read(variable, steps, region.slices))

        regions = [self._on_cells(window) for window in self.pixels.windows]
        return Pieces(regions, read, CUBE_FILLS[variable], self.cell, DAYS_AT_A_TIME)

    def of_surface(self) -> Pieces:
        """It also has values on land."""

        def read(region: Window, steps: slice) -> Iterator[Piece]:
            surface = self.pixels.read_surface(region)
            for part in _rectangles(surface > 0, self.cell):
                yield part.shifted(region.top, region.left), surface[part.slices]

        return Pieces(Window(0, 0, *self.pixels.shape).split(TILE), read, np.uint8(0), self.cell)

    def _cut(self, window: Window, values: np.ndarray) -> Iterator[Piece]:
        if window not in self._found:
            surface = self.pixels.read_surface(window.clipped(self.pixels.shape))
            self._found[window] = _rectangles(is_mapped(surface), self.cell)
        for part in self._found[window]:
            yield part.shifted(window.top, window.left), values[..., *part.slices]

    def _on_cells(self, window: Window) -> Window:
        (top, left, bottom, right), cell = window, self.cell
        grown = Window(top - top % cell, left - left % cell, bottom + -bottom % cell, right + -right % cell)
        return grown.clipped(self.pixels.shape)


def _rectangles(mask: np.ndarray, cell: int) -> list[Window]:
    """They are made of whole cells, and cover all that is true."""
    height, width = mask.shape
    for axis, size in enumerate((height, width)):
        mask = np.logical_or.reduceat(mask, np.arange(0, size, cell), axis)
    return [
        Window(*(cell * edge for edge in (y.start, x.start, y.stop, x.stop))).clipped((height, width))
        for y, x in ndimage.find_objects(ndimage.label(mask)[0])
    ]
