"""Bringing a window of a file onto the grid.

Finer pixels are averaged, to a whole stored number as overviews are, or for quality bands OR-ed;
others are taken from the nearest pixel.
A pixel's value depends on its place in the grid alone, never on the window that it was read in.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chla_cloud.imagery.blocks import Piece
from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.imagery.placement import Placement, best_placement, placement
from chla_cloud.jit import copy_values, kernel
from chla_cloud.sources.scenes import Source


def read_values(
    file: RasterFile, source: Source, grid: Grid, window: Window, out: np.ndarray, *, classes: bool
) -> None:
    """Fill `out` with scaled values, NaN where the file has none. `classes` are never averaged."""
    assert source.offset is not None
    place, step = (
        best_placement(file, grid, window) if not classes else (placement(file.layout, grid, window, 1), 1)
    )
    if classes and place.size > 1:
        middle = np.int32(place.size // 2)
        place = Placement(place.rows + middle, place.columns + middle, 1, place.extent)
    pieces = _read_extent(file, source.index, place.extent, step)
    if not pieces:
        out[:] = np.nan
        return
    fills = np.array([source.nodata, source.nodata if file.nodata is None else file.nodata], "float32")
    # Adding before scaling keeps whole numbers exact, so an offset product equals a plain one bit for bit.
    shift, scale = np.float32(round(source.offset / source.scale, 4)), np.float32(source.scale)
    is_whole = pieces[0][1].dtype.kind in "iu"
    if place.is_regular and place.size == 1:
        target = _covered(place, out, np.nan)
        for part, stored in pieces:
            _scale(stored, fills, shift, scale, target[part])
    elif place.is_regular and place.size == 2 and is_whole and _is_even(place):
        target = _covered(place, out, np.nan)
        for (rows, columns), stored in pieces:
            _halve(stored, fills, shift, scale, target[(rows.start or 0) // 2 :, (columns.start or 0) // 2 :])
    elif place.size == 1:
        values = np.empty(place.extent.shape, "float32")
        for part, stored in pieces:
            _scale(stored, fills, shift, scale, values[part])
        _nearest(values, place.rows, place.columns, *place.extent[:2], np.float32(np.nan), out)
    else:
        stored = _joined(pieces, place.extent)
        _average(stored, *_indices(place, window), place.size, is_whole, fills, shift, scale, out)


def read_bits(
    file: RasterFile, source: Source, table: np.ndarray, outside: int, grid: Grid, window: Window
) -> np.ndarray:
    """A quality band, translated by `table`. Overviews are never used: they may average classes."""
    place = placement(file.layout, grid, window, 1)
    pieces = _read_extent(file, source.index, place.extent, 1)
    if not pieces:
        return np.full(window.shape, outside, "uint8")
    out = np.empty(window.shape, "uint8")
    is_copy = place.is_regular and place.size == 1
    bits = _covered(place, out, outside) if is_copy else np.empty(place.extent.shape, "uint8")
    for part, stored in pieces:
        if (source.scale, source.offset) != (1, 0):  # an export scaled the codes with the bands
            stored = np.rint(stored * np.float64(source.scale) + (source.offset or 0))
        if stored.dtype not in (np.uint8, np.uint16):
            stored = np.where((stored >= 0) & (stored < len(table)), stored, 0).astype("uint16")
        _translate(stored, table, bits[part])
    if is_copy:
        return out
    if place.size == 1:
        _nearest(bits, place.rows, place.columns, *place.extent[:2], np.uint8(outside), out)
    else:
        return _any_bit(bits, *_indices(place, window), place.size, outside)
    return out


def fetch_windows(file: RasterFile, grid: Grid, windows: Sequence[Window], *, classes: bool) -> bool:
    """Have a file fetch at once what reading these windows will ask it for. False if it cannot."""
    step = 1 if classes else best_placement(file, grid, windows[0])[1]
    extents = [placement(file.layout, grid, window, step).extent for window in windows]
    return file.fetch([extent.ranges for extent in extents if min(extent.shape) > 0], step)


def _read_extent(file: RasterFile, index: int, extent: Window, step: int) -> list[Piece]:
    if min(extent.shape) <= 0:
        return []
    return file.read(index, *extent.ranges, step)


def _joined(pieces: list[Piece], extent: Window) -> np.ndarray:
    if len(pieces) == 1:
        return np.ascontiguousarray(pieces[0][1])
    whole = np.empty(extent.shape, pieces[0][1].dtype)
    for part, stored in pieces:
        whole[part] = stored
    return whole


def _covered(place: Placement, out: np.ndarray, outside: float) -> np.ndarray:
    """The part of `out` that the file covers, for a regular placement. The rest is filled."""
    extent, size = place.extent, place.size
    top, left = (extent.top - place.rows.item(0)) // size, (extent.left - place.columns.item(0)) // size
    bottom, right = top + extent.shape[0] // size, left + extent.shape[1] // size
    if (bottom - top, right - left) != out.shape:
        out[:top] = out[bottom:] = out[:, :left] = out[:, right:] = outside
    return out[top:bottom, left:right]


def _is_even(place: Placement) -> bool:
    """Whether no square of two by two pixels is cut by the edge of the file, or of a block."""
    return not any(edge % 2 for edge in (place.rows.item(0), place.columns.item(0), *place.extent))


def _indices(place: Placement, window: Window) -> tuple[np.ndarray, np.ndarray]:
    return (
        np.broadcast_to(place.rows - np.int32(place.extent.top), window.shape),
        np.broadcast_to(place.columns - np.int32(place.extent.left), window.shape),
    )


@kernel
def _scale(
    stored: np.ndarray, fills: np.ndarray, shift: np.float32, scale: np.float32, out: np.ndarray
) -> None:
    fill, tag = fills[0], fills[1]
    for row in range(stored.shape[0]):
        # Rows are contiguous, so this copies nothing; it lets numba vectorise.
        source, target = np.ascontiguousarray(stored[row]), np.ascontiguousarray(out[row])
        for i in range(source.size):
            value = np.float32(source[i])
            target[i] = np.float32(np.nan) if (value == fill) | (value == tag) else (value + shift) * scale


@kernel
def _halve(
    stored: np.ndarray, fills: np.ndarray, shift: np.float32, scale: np.float32, out: np.ndarray
) -> None:
    """`_average` for the usual case, whole numbers from 10 m to 20 m, in a form that vectorises."""
    fill, tag, zero, one = fills[0], fills[1], np.float32(0), np.float32(1)
    width = stored.shape[1] // 2
    for row in range(stored.shape[0] // 2):
        upper, lower = np.ascontiguousarray(stored[2 * row]), np.ascontiguousarray(stored[2 * row + 1])
        target = np.ascontiguousarray(out[row, :width])
        for i in range(width):
            total = count = zero
            for whole in (upper[2 * i], upper[2 * i + 1], lower[2 * i], lower[2 * i + 1]):
                value = np.float32(whole)
                is_data = (value != fill) & (value != tag)
                total += value if is_data else zero
                count += one if is_data else zero
            target[i] = (np.floor(total / count + np.float32(0.5)) + shift) * scale


@kernel
def _nearest(
    values: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    top: int,
    left: int,
    outside: Any,
    out: np.ndarray,
) -> None:
    """`rows` and `columns` are a `Placement`'s, and `values` begin at `top` and `left`."""
    height, width = np.uint32(values.shape[0]), np.uint32(values.shape[1])
    across = rows.shape[1] > 1
    for row in range(out.shape[0]):
        down, along, target = rows[row], columns[min(row, len(columns) - 1)], np.ascontiguousarray(out[row])
        if across:
            for i in range(target.size):
                y, x = np.uint32(down[i] - top), np.uint32(along[i] - left)
                target[i] = values[y, x] if (y < height) & (x < width) else outside
        elif row and len(columns) == 1 and down[0] == rows[row - 1, 0]:
            copy_values(np.ascontiguousarray(out[row - 1]), target)
        elif np.uint32(down[0] - top) < height:
            line = values[down[0] - top]
            for i in range(target.size):
                x = np.uint32(along[i] - left)
                target[i] = line[x] if x < width else outside
        else:
            target[:] = outside


@kernel
def _average(
    stored: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    size: int,
    is_whole: bool,
    fills: np.ndarray,
    shift: np.float32,
    scale: np.float32,
    out: np.ndarray,
) -> None:
    height, width = stored.shape
    fill, tag = fills[0], fills[1]
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            top, left = rows[row, column], columns[row, column]
            total, count = np.float32(0), np.float32(0)
            for i in range(max(top, 0), min(top + size, height)):
                for j in range(max(left, 0), min(left + size, width)):
                    value = np.float32(stored[i, j])
                    if value != fill and value != tag and not np.isnan(value):
                        total += value
                        count += np.float32(1)
            mean = np.floor(total / count + np.float32(0.5)) if is_whole else total / count
            out[row, column] = (mean + shift) * scale


@kernel
def _translate(stored: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for row in range(stored.shape[0]):
        source, target = np.ascontiguousarray(stored[row]), np.ascontiguousarray(out[row])
        for i in range(source.size):
            target[i] = table[source[i]]


@kernel
def _any_bit(bits: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int, outside: int) -> np.ndarray:
    height, width = bits.shape
    out = np.empty(rows.shape, np.uint8)
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            top, left = rows[row, column], columns[row, column]
            merged = outside if top < 0 or left < 0 or top + size > height or left + size > width else 0
            for i in range(max(top, 0), min(top + size, height)):
                for j in range(max(left, 0), min(left + size, width)):
                    merged |= bits[i, j]
            out[row, column] = merged
    return out
