"""A stored raster as the rectangles that hold its values, for the exports."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import zarr

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.job.flags import NOT_WATER
from chla_cloud.report.water_pixels import WaterPixels
from chla_cloud.store.cube_reader import ObservedDays
from chla_cloud.store.result_reader import Results
from chla_cloud.store.sparse_rasters import Raster
from chla_cloud.store.zarr_layout import CHUNK

SMALL_CELL = 32  # pixels: a pond's size
DAYS_A_CELL = 32
CUBE_FILLS = {"chla": np.float32(np.nan), "flags": np.uint16(NOT_WATER), "surface": np.uint8(0)}

Piece = tuple[Window, np.ndarray]


class Pieces(NamedTuple):
    regions: list[Window]  # outside these, the raster holds `fill`
    read: Callable[..., Iterator[Piece]]  # from a region, and if wanted a slice of the first of several axes
    fill: np.generic
    cell: int  # the side of a chunk that wastes little on land
    steps: int | None  # of the first axis, to read at a time; None for all


def result_pieces(results: Results, store: str, variable: str) -> Pieces:
    path = results.folder / store / variable
    array = zarr.open_array(path.zarr_store, mode="r")
    raster, shape = Raster.of(array), array.shape[-2:]

    def read(region: Window, steps: slice = slice(None)) -> Iterator[Piece]:
        for top, left, values in raster.chunks(path, region.slices):
            window = Window(0, 0, *raster.chunk).shifted(top, left).clipped(shape)  # type: ignore[arg-type]
            yield window, values[steps][..., : window.shape[0], : window.shape[1]]

    regions = [
        Window(rows.start, columns.start, rows.stop, columns.stop) for rows, columns in results.windows
    ]
    is_scattered = raster.span != (1, 1)
    cell = SMALL_CELL if is_scattered else max(raster.chunk)
    return Pieces(regions, read, array.dtype.type(array.fill_value), cell, None)


def cube_pieces(observed: ObservedDays, variable: str, pixels: WaterPixels) -> Pieces:
    def read(region: Window, steps: slice = slice(None)) -> Iterator[Piece]:
        if variable == "surface":
            yield region, observed.surface(region.slices)
        else:
            yield region, observed.read(variable, steps, region.slices)

    if variable == "surface":  # it also holds the land
        return Pieces(Window(0, 0, *pixels.shape).split(TILE), read, CUBE_FILLS[variable], CHUNK, None)
    cell = SMALL_CELL if pixels.is_scattered else CHUNK
    regions = [_on_cells(window, cell).clipped(pixels.shape) for window in pixels.windows]
    return Pieces(regions, read, CUBE_FILLS[variable], cell, DAYS_A_CELL)


def _on_cells(window: Window, cell: int) -> Window:
    top, left, bottom, right = window
    return Window(top - top % cell, left - left % cell, bottom + -bottom % cell, right + -right % cell)
