"""The direct path: the blocks of a plain COG, decoded without GDAL."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import deflate
import numpy as np

from chla_cloud.imagery.tiff_header import Header, Level
from chla_cloud.imagery.unpacking import undo_differencing, unpack_15_bits

CACHE_BYTES = 48 * 2**20  # a file; enough for the row of blocks that two rows of tiles share

Ranges = list[tuple[int, int]]  # offsets and sizes in bytes
Fetch = Callable[[Ranges], Sequence[Any]]  # gives a buffer for each
Extent = tuple[tuple[int, int], tuple[int, int]]  # rows and columns
Piece = tuple[tuple[slice, slice], np.ndarray]  # a part of a window, and its stored values
BlockKey = tuple[int, int, int]  # the level's step, and the block's row and column


class PlainFile:
    """A file whose header is understood. It keeps the blocks that were used last."""

    def __init__(self, header: Header, fetch: Fetch) -> None:
        self.layout, self.nodata, self.overview_method = header.layout, header.nodata, header.overview_method
        self.overview_steps = [step for step in header.levels if step > 1]
        self._levels, self._fetch = header.levels, fetch
        self._fetched: dict[BlockKey, Any] = {}
        self._decoded: dict[BlockKey, np.ndarray] = {}  # the least recently used first

    def fetch(self, extents: Iterable[Extent], step: int) -> bool:
        """Get the bytes that these windows need, all at once."""
        self._fetch_blocks({key for extent in extents for key in self._keys(extent, step)})
        return True

    def read(self, index: int, extent: Extent, step: int) -> list[Piece]:
        if index != 1:
            raise OSError(f"it has one band, not {index}")
        ((top, bottom), (left, right)), (height, width) = extent, self._levels[step].block_shape
        keys, pieces = list(self._keys(extent, step)), []
        self._fetch_blocks(keys)
        for key in keys:
            block = self._decoded[key] = self._decoded.pop(key) if key in self._decoded else self._decode(key)
            y, x = key[1] * height, key[2] * width
            part = block[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
            row, column = max(y - top, 0), max(x - left, 0)
            pieces.append(((slice(row, row + part.shape[0]), slice(column, column + part.shape[1])), part))
        while len(self._decoded) * block.nbytes > CACHE_BYTES:
            del self._decoded[next(iter(self._decoded))]
        return pieces

    def overview_sample(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """A row of an overview, and the rows of the image that it stands for. They take a few kilobytes.

        Only a block's first rows can be had cheaply. They are taken from the largest, which has most to tell.
        """
        image, overview = self._levels[1], self._levels[step]
        # So many of the image's pixels lie between the places where blocks of both begin.
        period = [
            math.lcm(step * own, full)
            for own, full in zip(overview.block_shape, image.block_shape, strict=True)
        ]
        sizes = image.sizes[:: period[0] // image.block_shape[0], :: period[1] // image.block_shape[1]]
        corner = np.multiply(np.unravel_index(sizes.argmax(), sizes.shape), period)
        wanted = (
            (overview, tuple(corner // step // overview.block_shape), 1),
            (image, tuple(corner // image.block_shape), step),
        )
        ranges = [
            (int(level.offsets[at]), min(int(level.sizes[at]), 4 * rows * level.block_shape[1] + 2048))
            for level, at, rows in wanted
        ]
        coarse, fine = (
            _first_rows(content, level, rows)
            for content, (level, _, rows) in zip(self._fetch(ranges), wanted, strict=True)
        )
        width = min(fine.shape[1] // step, coarse.shape[1], overview.shape[1] - corner[1] // step)
        return coarse[:, :width], fine[:, : width * step]

    def _keys(self, extent: Extent, step: int) -> Iterable[BlockKey]:
        ((top, bottom), (left, right)), (height, width) = extent, self._levels[step].block_shape
        rows, columns = range(top // height, -(-bottom // height)), range(left // width, -(-right // width))
        return product((step,), rows, columns)

    def _fetch_blocks(self, keys: Iterable[BlockKey]) -> None:
        if due := sorted(key for key in keys if key not in self._decoded and key not in self._fetched):
            level = self._levels[due[0][0]]
            ranges = [(level.offsets.item(key[1:]), level.sizes.item(key[1:])) for key in due]
            self._fetched.update(zip(due, self._fetch(ranges), strict=True))

    def _decode(self, key: BlockKey) -> np.ndarray:
        level = self._levels[key[0]]
        height, width = level.block_shape
        try:
            content = deflate.zlib_decompress(self._fetched.pop(key), height * width * level.bits // 8)
            return _samples(content, level, height)
        except (deflate.DeflateError, ValueError):
            raise OSError(f"block {key[1]}, {key[2]} is damaged or cut short") from None


def _first_rows(start_of_block: Any, level: Level, rows: int) -> np.ndarray:
    try:
        content = zlib.decompressobj().decompress(
            start_of_block, rows * level.block_shape[1] * level.bits // 8
        )
        return _samples(bytearray(content), level, rows)
    except (zlib.error, ValueError):
        raise OSError("a block is damaged or cut short") from None


def _samples(content: bytearray, level: Level, rows: int) -> np.ndarray:
    """Raises ValueError unless the bytes are exactly so many rows."""
    width = level.block_shape[1]
    if level.bits == 15:
        block = np.empty((rows, width), "uint16")
        unpack_15_bits(np.frombuffer(content, "uint8").reshape(rows * width * 15 // 8), block.ravel())
        return block
    block = np.frombuffer(content, "uint8" if level.bits == 8 else "uint16").reshape(rows, width)
    if level.is_differenced:
        undo_differencing(block)
    return block
