"""Decoding the blocks of an ordinary COG directly, which takes half as long as through GDAL."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import deflate
import numpy as np

from chla_cloud.jit import kernel

CACHE_BYTES = 48 * 2**20  # a file; enough for the row of blocks that two rows of tiles share

Ranges = list[tuple[int, int]]  # offsets and sizes in bytes
Extent = tuple[tuple[int, int], tuple[int, int]]  # rows and columns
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
    """The blocks of a plain file. GDAL says where they lie, and `fetch` gets their bytes."""

    def __init__(self, dataset: Any, fetch: Callable[[Ranges], Sequence[Any]]) -> None:
        self._dataset, self._fetch = dataset, fetch
        self._shape, self._dtype = dataset.block_shapes[0], np.dtype(dataset.dtypes[0])
        self._differenced = dataset.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR") == "2"
        self._size = self._shape[0] * self._shape[1] * self._dtype.itemsize
        self._held: dict[tuple[int, int], Any] = {}  # as fetched or decoded; the least recently used first
        self._byte_order = b""

    def holds(self, extent: Extent) -> bool:
        return all(place in self._held for place in self._places(extent))

    def fetch(self, extents: Iterable[Extent]) -> bool:
        """Get the blocks at once. False if the file leaves one out, or has its bytes in the other order."""
        places = sorted({place for extent in extents for place in self._places(extent)} - self._held.keys())
        ranges = [(self._tag("OFFSET", *place), self._tag("SIZE", *place)) for place in places]
        if self._byte_order == b"MM" or not all(size for _, size in ranges):
            return False
        contents = list(self._fetch(ranges + [(0, 2)] * (not self._byte_order))) if ranges else []
        if ranges and not self._byte_order:
            self._byte_order = bytes(contents.pop())
        if self._byte_order == b"II":
            self._held.update(zip(places, contents, strict=True))
        return self._byte_order == b"II"

    def read(self, extent: Extent) -> list[Piece]:
        """A window whose blocks are held."""
        ((top, bottom), (left, right)), pieces = extent, []
        for place in self._places(extent):
            block = self._held.pop(place)
            block = self._held[place] = block if isinstance(block, np.ndarray) else self._decode(place, block)
            y, x = place[0] * self._shape[0], place[1] * self._shape[1]
            part = block[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
            row, column = max(y - top, 0), max(x - left, 0)
            pieces.append((np.s_[row : row + part.shape[0], column : column + part.shape[1]], part))
        while len(self._held) * self._size > CACHE_BYTES:
            del self._held[next(iter(self._held))]
        return pieces

    def _places(self, extent: Extent) -> Iterable[tuple[int, int]]:
        ((top, bottom), (left, right)), (height, width) = extent, self._shape
        return product(range(top // height, -(-bottom // height)), range(left // width, -(-right // width)))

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
