"""Bringing a window of a file onto the grid.

Finer pixels are averaged, or for quality bands OR-ed; others are taken from the nearest pixel.
A pixel's value depends on its place in the grid alone, never on the window that it was read in.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chla_cloud.imagery.blocks import Piece
from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.imagery.placement import Placement, best_placement, placement
from chla_cloud.jit import kernel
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
    if (target := _copy_target(place, window, out, np.nan)) is not None:
        for part, stored in pieces:
            _scale(stored, fills, shift, scale, target[part])
    elif place.size == 1:
        values = np.empty(place.extent.shape, "float32")
        for part, stored in pieces:
            _scale(stored, fills, shift, scale, values[part])
        _nearest(values, place.rows, place.columns, *place.extent[:2], np.float32(np.nan), out)
    else:
        _average(
            _joined(pieces, place.extent), *_indices(place, window), place.size, fills, shift, scale, out
        )


def read_bits(
    file: RasterFile, index: int, table: np.ndarray, outside: int, grid: Grid, window: Window
) -> np.ndarray:
    """A quality band, translated by `table`. Overviews are never used: they may average classes."""
    place = placement(file.layout, grid, window, 1)
    pieces = _read_extent(file, index, place.extent, 1)
    if not pieces:
        return np.full(window.shape, outside, "uint8")
    stored = _joined(pieces, place.extent)
    if stored.dtype not in ("uint8", "uint16"):
        stored = np.where((stored >= 0) & (stored < len(table)), stored, 0).astype("uint16")
    bits = _translate(stored.ravel(), table).reshape(stored.shape)
    out = np.empty(window.shape, "uint8")
    if (target := _copy_target(place, window, out, outside)) is not None:
        target[:] = bits
    elif place.size == 1:
        _nearest(bits, place.rows, place.columns, *place.extent[:2], np.uint8(outside), out)
    else:
        return _any_bit(bits, *_indices(place, window), place.size, outside)
    return out


def fetch_values(file: RasterFile, grid: Grid, windows: Sequence[Window]) -> bool:
    """Have a file fetch at once what `read_values` will ask it for. False if it cannot."""
    places, steps = zip(*(best_placement(file, grid, window) for window in windows), strict=True)
    return file.fetch([place.extent.ranges for place in places if min(place.extent.shape) > 0], steps[0])


def _read_extent(file: RasterFile, index: int, extent: Window, step: int) -> list[Piece]:
    if min(extent.shape) <= 0:
        return []
    return file.read(index, *extent.ranges, step)


def _joined(pieces: list[Piece], extent: Window) -> np.ndarray:
    whole = np.empty(extent.shape, pieces[0][1].dtype)
    for part, stored in pieces:
        whole[part] = stored
    return whole


def _copy_target(place: Placement, window: Window, out: np.ndarray, outside: float) -> np.ndarray | None:
    """The part of `out` that the file covers, if their pixels coincide; the rest is filled."""
    if not place.is_copy:
        return None
    top, left = int(place.rows[0, 0]), int(place.columns[0, 0])
    whole = Window(top, left, top + window.shape[0], left + window.shape[1])
    rows, columns = place.extent.within(whole)
    out[: rows.start] = out[rows.stop :] = out[:, : columns.start] = out[:, columns.stop :] = outside
    return out[rows, columns]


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
    across = int(rows.shape[1] > 1)
    for row in range(out.shape[0]):
        down, along, target = rows[row], columns[min(row, len(columns) - 1)], np.ascontiguousarray(out[row])
        for i in range(target.size):
            y, x = np.uint32(down[i * across] - top), np.uint32(along[i] - left)
            target[i] = values[y, x] if (y < height) & (x < width) else outside


@kernel
def _average(
    stored: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    size: int,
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
                        total += value + shift
                        count += np.float32(1)
            out[row, column] = total / count * scale


@kernel
def _translate(stored: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(stored.size, np.uint8)
    for pixel in range(stored.size):
        out[pixel] = table[stored[pixel]]
    return out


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
