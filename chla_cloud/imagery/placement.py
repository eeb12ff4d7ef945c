"""Where the pixels of a window of the grid lie in a file."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pyproj.exceptions import ProjError

from chla_cloud.errors import ReadError
from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Grid, Window, transformer
from chla_cloud.imagery.tiff_header import Layout
from chla_cloud.jit import copy_values, kernel

LATTICE = 32  # pixels between exactly projected points; the error in between is under a centimetre
NUDGE = 1e-6  # of a pixel, so that a centre on an edge always falls the same way


class Placement(NamedTuple):
    """Each grid pixel covers `size` x `size` file pixels, starting at `rows` and `columns`.

    These are one column and one row where the file's axes run along the grid's.
    """

    rows: np.ndarray
    columns: np.ndarray
    size: int
    extent: Window  # of the file
    is_regular: bool = False  # whether those squares lie side by side, with no gap or overlap


def best_placement(file: RasterFile, grid: Grid, window: Window) -> tuple[Placement, int]:
    place = placement(file.layout, grid, window, 1)
    step = _overview_step(file, place) if place.size > 1 else 1
    return placement(file.layout, grid, window, step) if step > 1 else place, step


def _overview_step(file: RasterFile, place: Placement) -> int:
    """The coarsest overview whose pixels fit a whole number of times into the grid's."""
    multiples = [place.size, *file.layout.shape]
    if place.rows.shape[1] == 1:
        multiples += [int(place.rows[0, 0]), int(place.columns[0, 0])]
    fitting = math.gcd(*multiples)
    if fitting == 1:
        return 1  # and the overviews need not be checked
    return max((step for step in file.overviews if fitting % step == 0), default=1)


@lru_cache(maxsize=64)  # the bands of a scene share their layouts
def placement(layout: Layout, grid: Grid, window: Window, step: int) -> Placement:
    transform, is_regular = layout.transform, False
    if layout.crs == grid.crs and transform.b == transform.d == 0 and transform.e < 0 < transform.a:
        size = _size(grid.pixel_size / max(transform.a, -transform.e), step)
        is_regular = grid.pixel_size == transform.a * step * size == -transform.e * step * size
        rows = _along(
            transform.f - grid.north,
            -transform.e * step,
            float(grid.pixel_size),
            size,
            window.top,
            window.bottom,
        )
        columns = _along(
            grid.west - transform.c,
            transform.a * step,
            float(grid.pixel_size),
            size,
            window.left,
            window.right,
        )
        extent = Window(rows.item(0), columns.item(0), rows.item(-1) + size, columns.item(-1) + size)
        rows, columns = rows[:, None], columns[None, :]
    else:
        *knots, span = _project(layout, grid, window)
        size, start = _size(span, step), (window.top % LATTICE, window.left % LATTICE)
        rows, columns = (
            _interpolate(own / step - (size - 1) / 2 + NUDGE, *start, *window.shape) for own in knots
        )
        extent = Window(
            int(rows.min()), int(columns.min()), int(rows.max()) + size, int(columns.max()) + size
        )
    shape = layout.shape[0] // step, layout.shape[1] // step
    return Placement(rows, columns, size, extent.clipped(shape), is_regular)


@kernel
def _along(gap: float, file_pixel: float, grid_pixel: float, size: int, first: int, stop: int) -> np.ndarray:
    """Along one axis, the file's first pixel for each of the grid's. The grid begins `gap` metres after the file."""
    starts = np.empty(stop - first, np.int32)
    for i in range(stop - first):
        starts[i] = np.floor((gap + (first + i + 0.5) * grid_pixel) / file_pixel - (size - 1) / 2 + NUDGE)
    return starts


def _size(span: float, step: int) -> int:
    return max(int(span / step + 0.05), 1)


def _project(layout: Layout, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray, float]:
    """The file's row and column at the lattice's points, and how many file pixels a grid pixel spans."""
    knot_rows = np.arange(window.top // LATTICE, window.bottom // LATTICE + 2) * LATTICE
    knot_columns = np.arange(window.left // LATTICE, window.right // LATTICE + 2) * LATTICE
    try:
        to_file = transformer(grid.crs, layout.crs)
    except ProjError:
        raise ReadError(
            f"a file's coordinate system, {layout.crs[:60]}, cannot be placed on the earth"
        ) from None
    x, y = to_file.transform(*np.meshgrid(grid.x(knot_columns), grid.y(knot_rows)))
    if layout.transform.is_degenerate or not np.isfinite(x + y).all():
        raise ReadError(f"a file in {layout.crs[:60]} is not placed where its item says")
    inverse = ~layout.transform
    columns, rows = inverse.a * x + inverse.b * y + inverse.c, inverse.d * x + inverse.e * y + inverse.f
    span = min(
        np.hypot(rows[i, j] - rows[0, 0], columns[i, j] - columns[0, 0]) / LATTICE
        for i, j in ((0, 1), (1, 0))
    )
    return rows, columns, span


@kernel
def _interpolate(knots: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    """The floors of the values between the knots."""
    out, line = np.empty((height, width), np.int32), np.empty((knots.shape[1] - 1) * LATTICE, np.int32)
    for row in range(height):
        i, down = divmod(top + row, LATTICE)
        for j in range(knots.shape[1] - 1):
            first = knots[i, j] + (knots[i + 1, j] - knots[i, j]) * (down / LATTICE)
            last = knots[i, j + 1] + (knots[i + 1, j + 1] - knots[i, j + 1]) * (down / LATTICE)
            cell = line[j * LATTICE :]
            for across in range(LATTICE):
                cell[across] = np.int32(np.floor(first + (last - first) * (across / LATTICE)))
        copy_values(line[left : left + width], out[row])
    return out
