"""Reading and writing chosen pixels of a plain Zarr array, at a cost that follows those pixels.

Zarr's own calls fill a rectangle, which for scattered ponds is nearly all land.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import zarr
from numcodecs import blosc
from zarr.codecs import BloscCodec

from chla_cloud.jit import kernel
from chla_cloud.stats.geography import Pixels, Slices
from chla_cloud.store.places import InBucket, OnDisk, Place, for_each
from chla_cloud.store.shards import ABSENT, index_checksum, join_shard

Shape = tuple[int, ...]
CHECKSUM_BYTES = 4
LEVEL = 5
# What `Raster.encode` writes. The cube's shuffling of bits would double the size of chunks that are mostly land.
CODEC = BloscCodec(cname="lz4", clevel=LEVEL, shuffle="shuffle")


class DamagedObjectError(ValueError):
    """A stored object is cut, or is not what its array describes."""

    folder_number = 0  # where `Raster.read` met it


class ChunkPixels(NamedTuple):
    number: int  # among its object's chunks
    positions: np.ndarray  # among all the pixels
    offsets: np.ndarray  # within the chunk


class StoredObject(NamedTuple):
    size: int
    read: Callable[[int, int], bytes]  # from a start to a stop

    @classmethod
    def of(cls, content: bytes) -> "StoredObject":
        return cls(len(content), lambda start, stop: content[start:stop])


class PixelIndex:
    """Where some pixels lie in the objects of an array. It serves all arrays on one grid."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self._found: dict[tuple[Shape, Shape], dict[str, list[ChunkPixels]]] = {}

    def objects(self, raster: "Raster") -> dict[str, list[ChunkPixels]]:
        """By the end of each object's name: its row and column."""
        if (raster.chunk, raster.span) not in self._found:
            rows, inner_rows = np.divmod(self.pixels.rows, raster.chunk[0])
            columns, inner_columns = np.divmod(self.pixels.columns, raster.chunk[1])
            offsets = (inner_rows * raster.chunk[1] + inner_columns).astype("uint32")
            chunks = rows * (columns.max() + 1) + columns
            by_chunk = np.argsort(chunks, kind="stable").astype("uint32")
            found: dict[str, list[ChunkPixels]] = {}
            for own in np.split(by_chunk, 1 + np.flatnonzero(np.diff(chunks[by_chunk]))):
                name, number = raster.locate(int(rows[own[0]]), int(columns[own[0]]))
                found.setdefault(name, []).append(ChunkPixels(number, own, offsets[own]))
            self._found[raster.chunk, raster.span] = found
        return self._found[raster.chunk, raster.span]


@dataclass(frozen=True)
class Raster:
    """How one of our arrays is stored. Its last two axes are rows and columns."""

    dtype: np.dtype
    fill: Any
    layers: Shape  # a chunk's other axes
    chunk: Shape
    span: tuple[int, int]  # the chunks of an object, down and across
    is_sharded: bool
    prefix: str  # of the objects' names

    @classmethod
    def of(cls, array: zarr.Array) -> Self:
        chunk, shard = array.chunks[-2:], (array.shards or array.chunks)[-2:]
        span = shard[0] // chunk[0], shard[1] // chunk[1]
        prefix = array.metadata.encode_chunk_key((0,)).removesuffix("0")
        return cls(array.dtype, array.fill_value, array.chunks[:-2], chunk, span, bool(array.shards), prefix)

    def folder(self, step: int = 0) -> str:
        """What the names of the objects begin with, at a chunk of the first axis."""
        return self.prefix + "".join(f"{index}/" for index in (step, 0, 0)[: len(self.layers)])

    def locate(self, row: int, column: int) -> tuple[str, int]:
        """The object that holds a chunk, and the chunk's number in it."""
        down, across = self.span
        return f"{row // down}/{column // across}", row % down * across + column % across

    def read(self, folders: Sequence[Place], index: PixelIndex) -> np.ndarray:
        """(folder, layer, pixel). What is not stored reads as the fill value."""
        out = np.full((len(folders), math.prod(self.layers), len(index.pixels)), self.fill, self.dtype)
        objects = index.objects(self)

        def read_object(task: tuple[int, str]) -> None:
            step, name = task
            with _opened(folders[step] / name) as stored:
                try:
                    if stored:
                        self.decode(stored, objects[name], out[step])
                except DamagedObjectError as error:
                    error.folder_number = step
                    raise

        _for_all(read_object, [(step, name) for step in range(len(folders)) for name in objects], folders[0])
        return out

    def decode(self, stored: StoredObject, chunks: Sequence[ChunkPixels], out: np.ndarray) -> None:
        """Into (layer, pixel)."""
        buffer = np.empty((len(out), math.prod(self.chunk)), self.dtype)
        for chunk, content in zip(
            chunks, self._contents(stored, [own.number for own in chunks]), strict=True
        ):
            if content is not None:
                _decompress(content, buffer)
                _copy_pixels(_words(buffer), chunk.offsets, _words(out), chunk.positions)

    def chunks(self, array: Place, window: Slices) -> Iterator[tuple[int, int, np.ndarray]]:
        """The stored chunks that touch a window, each with its first row and column."""
        height, width = self.chunk
        wanted: dict[str, dict[int, tuple[int, int]]] = {}
        for row in range(window[0].start // height, -(-window[0].stop // height)):
            for column in range(window[1].start // width, -(-window[1].stop // width)):
                name, number = self.locate(row, column)
                wanted.setdefault(name, {})[number] = row * height, column * width
        for name, corners in wanted.items():
            with _opened(array / f"{self.folder()}{name}") as stored:
                contents = self._contents(stored, list(corners)) if stored else []
            for (top, left), content in zip(corners.values(), contents, strict=False):
                if content is not None:
                    yield top, left, _decompress(content, np.empty((*self.layers, *self.chunk), self.dtype))

    def encode(self, values: np.ndarray, index: PixelIndex, step: int = 0) -> dict[str, bytes]:
        """The shards, by name, that hold these (..., pixel) values and nothing else."""
        words = _words(np.ascontiguousarray(values, self.dtype).reshape(-1, values.shape[-1]))
        blank = np.full((len(words), math.prod(self.chunk)), self.fill, self.dtype)
        buffer, shards = blank.copy(), {}
        for name, chunks in index.objects(self).items():
            encoded = {}
            for chunk in chunks:
                _copy_pixels(words, chunk.positions, _words(buffer), chunk.offsets)
                encoded[divmod(chunk.number, self.span[1])] = blosc.compress(
                    buffer, b"lz4", LEVEL, blosc.SHUFFLE, typesize=self.dtype.itemsize
                )
                np.copyto(buffer, blank)
            shards[self.folder(step) + name] = join_shard(encoded, self.span)
        return shards

    def _contents(self, stored: StoredObject, numbers: list[int]) -> list[memoryview | None]:
        if not self.is_sharded:
            return [memoryview(stored.read(0, stored.size))]
        tail = stored.read(max(stored.size - 16 * math.prod(self.span) - CHECKSUM_BYTES, 0), stored.size)
        table, checksum = tail[:-CHECKSUM_BYTES], tail[-CHECKSUM_BYTES:]
        if len(table) != 16 * math.prod(self.span) or index_checksum(table) != checksum:
            raise DamagedObjectError
        entries = np.frombuffer(table, "<u8").reshape(-1, 2)[numbers].tolist()
        spans = [(start, start + size) for start, size in entries if start != ABSENT]
        if not spans:
            return [None] * len(entries)
        first = min(spans)[0]
        content = memoryview(stored.read(first, max(spans)[1]))
        return [None if start == ABSENT else content[start - first :][:size] for start, size in entries]


@contextmanager
def _opened(file: Place) -> Iterator[StoredObject | None]:
    """None if there is no such object."""
    with ExitStack() as held:
        try:
            stored = _in_bucket(file) if isinstance(file, InBucket) else _on_disk(file, held)
        except FileNotFoundError:
            stored = None
        yield stored


def _in_bucket(file: InBucket) -> StoredObject:
    def read(start: int, stop: int) -> bytes:
        return bytes(file.client.get_range(file.key, start=start, end=stop)) if stop > start else b""

    return StoredObject(file.client.head(file.key)["size"], read)


def _on_disk(file: OnDisk, held: ExitStack) -> StoredObject:
    opened = held.enter_context(file.path.open("rb", buffering=0))

    def read(start: int, stop: int) -> bytes:
        opened.seek(start)
        return opened.read(stop - start)

    return StoredObject(os.fstat(opened.fileno()).st_size, read)


def _for_all(action: Callable[[Any], None], items: list[Any], place: Place) -> None:
    if isinstance(place, InBucket):
        for_each(action, items)
    else:
        for item in items:
            action(item)


def _decompress(content: memoryview, out: np.ndarray) -> np.ndarray:
    """Blosc trusts the lengths in its header, so they are checked first."""
    if len(content) < 16 or np.frombuffer(content, "<u4", 4)[[1, 3]].tolist() != [out.nbytes, len(content)]:
        raise DamagedObjectError
    try:
        blosc.decompress(content, out)
    except RuntimeError:
        raise DamagedObjectError from None
    return out


def _words(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


@kernel
def _copy_pixels(source: np.ndarray, sources: np.ndarray, target: np.ndarray, targets: np.ndarray) -> None:
    count = len(sources)
    # Both rise, so their ends tell whether they run without a gap, as in solid water.
    is_solid = sources[-1] - sources[0] == targets[-1] - targets[0] == count - 1
    for layer in range(len(source)):
        read, written = source[layer], target[layer]
        if is_solid:
            read, written = read[sources[0] :], written[targets[0] :]
            for i in range(count):
                written[i] = read[i]
        else:
            for i in range(count):
                written[targets[i]] = read[sources[i]]
