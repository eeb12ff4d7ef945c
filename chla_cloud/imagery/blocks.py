"""Decoding the blocks of an ordinary COG directly, which takes half as long as through GDAL."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import deflate
import numpy as np

from chla_cloud.jit import kernel

CACHE_BYTES = 48 * 2**20  # a file; enough for the row of blocks that two rows of tiles share

Ranges = list[tuple[int, int]]  # offsets and sizes in bytes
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

    def __init__(self, dataset: Any, fetch: Callable[[Ranges], Sequence[Any]]) -> None:
        self._dataset, self._fetch = dataset, fetch
        self._shape, self._dtype = dataset.block_shapes[0], np.dtype(dataset.dtypes[0])
        self._differenced = dataset.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR") == "2"
        self._size = self._shape[0] * self._shape[1] * self._dtype.itemsize
        self._decoded: dict[tuple[int, int], np.ndarray] = {}  # the least recently used first
        self._is_little_endian: bool | None = None

    def read(self, rows: tuple[int, int], columns: tuple[int, int]) -> list[Piece] | None:
        """A window, or None if the file leaves out one of its blocks or has its bytes in the other order."""
        (top, bottom), (left, right), (height, width) = rows, columns, self._shape
        places = list(
            product(range(top // height, -(-bottom // height)), range(left // width, -(-right // width)))
        )
        if not self._load([place for place in places if place not in self._decoded]):
            return None
        pieces = []
        for place in places:
            block = self._decoded[place] = self._decoded.pop(place)
            y, x = place[0] * height, place[1] * width
            part = block[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
            row, column = max(y - top, 0), max(x - left, 0)
            pieces.append((np.s_[row : row + part.shape[0], column : column + part.shape[1]], part))
        while len(self._decoded) * self._size > CACHE_BYTES:
            del self._decoded[next(iter(self._decoded))]
        return pieces

    def _load(self, places: list[tuple[int, int]]) -> bool:
        ranges = [(self._tag("OFFSET", *place), self._tag("SIZE", *place)) for place in places]
        if not all(size for _, size in ranges):
            return False
        if self._is_little_endian is None:
            mark, *contents = self._fetch([(0, 2), *ranges])
            self._is_little_endian = bytes(mark) == b"II"
        else:
            contents = list(self._fetch(ranges)) if ranges and self._is_little_endian else []
        if self._is_little_endian:
            self._decoded |= {
                place: self._decode(place, content) for place, content in zip(places, contents, strict=True)
            }
        return self._is_little_endian

    def _tag(self, item: str, row: int, column: int) -> int:
        return int(self._dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=1) or 0)

    def _decode(self, place: tuple[int, int], content: Any) -> np.ndarray:
        try:
            block = np.frombuffer(deflate.zlib_decompress(content, self._size), self._dtype).reshape(
                self._shape
            )
        except (deflate.DeflateError, ValueError):
            raise OSError(f"block {place[0]}, {place[1]} is damaged or cut short") from None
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
