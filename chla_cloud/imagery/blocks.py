"""Decoding the blocks of an ordinary COG directly, which takes half as long as through GDAL."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import deflate
import numpy as np

from chla_cloud.jit import kernel

CACHE_BYTES = 48 * 2**20  # a file; enough for the row of blocks that two rows of tiles share

Piece = tuple[tuple[slice, slice], np.ndarray]  # a part of a window, and its stored values


def is_plain(dataset: Any) -> bool:
    """Whether a file is one band of whole bytes or words in deflated tiles, as providers serve them."""
    structure = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
    return (
        dataset.driver == "GTiff"
        and dataset.dtypes in (("uint8",), ("uint16",))
        and dataset.profile["tiled"]
        and structure.get("COMPRESSION") == "DEFLATE"
        and structure.get("PREDICTOR", "1") in ("1", "2")
        and "NBITS" not in structure
    )


class Blocks:
    """The decoded blocks of a plain file. GDAL says where they lie, and `fetch` gets their bytes."""

    def __init__(self, dataset: Any, fetch: Callable[[int, int], bytes]) -> None:
        self._dataset, self._fetch = dataset, fetch
        self._shape, self._dtype = dataset.block_shapes[0], np.dtype(dataset.dtypes[0])
        self._differenced = dataset.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR") == "2"
        self._size = self._shape[0] * self._shape[1] * self._dtype.itemsize
        self.block = lru_cache(max(CACHE_BYTES // self._size, 1))(self._decode)

    def read(self, rows: tuple[int, int], columns: tuple[int, int]) -> list[Piece] | None:
        """A window, or None if the file leaves out one of its blocks."""
        (top, bottom), (left, right), (height, width) = rows, columns, self._shape
        pieces = []
        for y in range(top - top % height, bottom, height):
            for x in range(left - left % width, right, width):
                block = self.block(y // height, x // width)
                if block is None:
                    return None
                part = block[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                row, column = max(y - top, 0), max(x - left, 0)
                pieces.append((np.s_[row : row + part.shape[0], column : column + part.shape[1]], part))
        return pieces

    def _decode(self, row: int, column: int) -> np.ndarray | None:
        offset, size = (
            self._dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1)
            for item in ("OFFSET", "SIZE")
        )
        if not offset:
            return None
        try:
            content = deflate.zlib_decompress(self._fetch(int(offset), int(size)), self._size)
            block = np.frombuffer(content, self._dtype).reshape(self._shape)
        except (deflate.DeflateError, ValueError):
            raise OSError(f"block {row}, {column} is damaged or cut short") from None
        if self._differenced:
            _add_up(block)
        return block


@kernel
def _add_up(block: np.ndarray) -> None:
    """Undo TIFF's horizontal differencing."""
    for row in range(block.shape[0]):
        line, total = block[row], np.uint64(0)
        for i in range(line.size):
            total += line[i]
            line[i] = total
