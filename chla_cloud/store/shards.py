"""The stored objects of a Zarr array, made and read without Zarr, so that any process can do it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from numpy.typing import DTypeLike

from chla_cloud.imagery.grid import Window
from chla_cloud.jit import kernel

ABSENT = 2**64 - 1  # in a shard's index

Number = tuple[int, int]  # the row and column of a chunk or a shard


class Coding(NamedTuple):
    """How the last two axes of an array are cut up."""

    chunk: tuple[int, int]
    shard: tuple[int, int] | None  # None where each chunk is an object of its own
    dtype: np.dtype
    fill: float

    @classmethod
    def of(cls, array: zarr.Array) -> "Coding":
        shard = (array.shards[-2], array.shards[-1]) if array.shards else None
        return cls((array.chunks[-2], array.chunks[-1]), shard, np.dtype(array.dtype), array.fill_value)

    @property
    def chunks_in_object(self) -> tuple[int, int]:
        shard = self.shard or self.chunk
        return shard[0] // self.chunk[0], shard[1] // self.chunk[1]


class Encoder:
    """Gathers windows of one array into its objects. A chunk that holds only the fill value is left out.

    `background` is the rest of a chunk that is partly given. `dropped_bits` of each float are rounded away.
    """

    def __init__(self, coding: Coding, *, background: float | None = None, dropped_bits: int = 0) -> None:
        self.coding, self._word = coding, np.dtype(f"u{coding.dtype.itemsize}")
        fill, self._background = np.array(
            [coding.fill, coding.fill if background is None else background], coding.dtype
        ).view(self._word)
        half, kept = (1 << dropped_bits) >> 1, np.iinfo(self._word).max >> dropped_bits << dropped_bits
        self._rounding = np.array([half, kept, fill], self._word)
        self._open: dict[Number, np.ndarray] = {}
        self._filled: set[Number] = set()
        self._encoded: dict[Number, bytes] = {}

    def add(self, window: Window, values: np.ndarray, halo: int = 0) -> None:
        """`values` are (y, x) or (band, y, x), and reach `halo` pixels past the window."""
        words = values.view(self._word).reshape(-1, *values.shape[-2:])
        for number, chunk in window.cells(*self.coding.chunk):
            part = chunk.overlap(window)
            if number not in self._open:
                self._open[number] = np.empty((len(words), *chunk.shape), self._word)
                if part != chunk:
                    self._open[number].fill(self._background)
            source = part.top - window.top + halo, part.left - window.left + halo
            target = part.top - chunk.top, part.left - chunk.left
            if _paste(words, source, self._open[number], target, part.shape, self._rounding):
                self._filled.add(number)
            if part == chunk:
                self._close(number)

    def close_chunks(self) -> None:
        """To save memory, once no later window will touch the chunks that were begun."""
        for number in list(self._open):
            self._close(number)

    def objects(self) -> dict[str, bytes]:
        """By "row/column", as their names end."""
        self.close_chunks()
        if not self.coding.shard:
            return {f"{row}/{column}": content for (row, column), content in self._encoded.items()}
        down, across = self.coding.chunks_in_object
        shards: defaultdict[str, dict[Number, bytes]] = defaultdict(dict)
        for (row, column), content in sorted(self._encoded.items()):
            shards[f"{row // down}/{column // across}"][row % down, column % across] = content
        return {name: join_shard(chunks, (down, across)) for name, chunks in shards.items()}

    def _close(self, number: Number) -> None:
        chunk = self._open.pop(number)
        if number in self._filled:
            self._encoded[number] = encode_chunk(chunk, self.coding.dtype)


def encode_chunk(chunk: np.ndarray, dtype: DTypeLike) -> bytes:
    """As `zarr_layout.codec` describes it."""
    shuffle = blosc.BITSHUFFLE if np.dtype(dtype).kind == "f" else blosc.NOSHUFFLE
    return blosc.compress(chunk, b"lz4", 1, shuffle, typesize=np.dtype(dtype).itemsize)


def join_shard(chunks: dict[Number, bytes], shape: tuple[int, int]) -> bytes:
    index, offset = np.full((*shape, 2), ABSENT, "<u8"), 0
    for number, content in chunks.items():
        index[number] = offset, len(content)
        offset += len(content)
    table = index.tobytes()
    return b"".join([*chunks.values(), table, index_checksum(table)])


def index_checksum(table: bytes) -> bytes:
    return google_crc32c.value(table).to_bytes(4, "little")


def decode_shard(content: bytes, coding: Coding, number: Number) -> Iterator[tuple[Window, np.ndarray]]:
    """The stored chunks of a shard of a (y, x) array. Raises ValueError if it is damaged."""
    down, across = coding.chunks_in_object
    table = content[-16 * down * across - 4 : -4]
    if index_checksum(table) != content[-4:]:
        raise ValueError("the shard is damaged")
    index = np.frombuffer(table, "<u8").reshape(down, across, 2)
    height, width = coding.chunk
    for row, column in np.argwhere(index[..., 0] != ABSENT).tolist():
        offset, size = index[row, column].tolist()
        values = np.frombuffer(blosc.decompress(content[offset : offset + size]), coding.dtype)
        top, left = (number[0] * down + row) * height, (number[1] * across + column) * width
        yield Window(top, left, top + height, left + width), values.reshape(coding.chunk)


@kernel
def _paste(
    words: np.ndarray,
    source: tuple[int, int],
    chunk: np.ndarray,
    target: tuple[int, int],
    shape: tuple[int, int],
    rounding: np.ndarray,
) -> bool:
    """Copy a rectangle, and say whether it holds anything but the fill value. NaN stays NaN."""
    half, kept, fill = rounding[0], rounding[1], rounding[2]
    differing = chunk.dtype.type(0)
    for band in range(len(words)):
        for row in range(shape[0]):
            line, out = words[band, source[0] + row, source[1] :], chunk[band, target[0] + row, target[1] :]
            for i in range(shape[1]):
                word = chunk.dtype.type((line[i] + half) & kept)
                out[i] = word
                differing = chunk.dtype.type(differing | (word ^ fill))
    return differing != 0
