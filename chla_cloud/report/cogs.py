"""Cloud-optimised GeoTIFFs whose cost follows the water.

GDAL's own driver visits every pixel of the grid, once more for each overview. Here tiles that hold nothing are
neither visited nor stored, which the format allows. GDAL still words the georeferencing.
"""

import shutil
import struct
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import deflate
import numpy as np
import rasterio
from rasterio.crs import CRS

from chla_cloud.imagery.grid import Window
from chla_cloud.jit import kernel

SIDE = 128  # pixels of a tile
SMALLEST_OVERVIEW = 256
CLASSIC_BYTES = 4_000_000_000  # a larger file is a BigTIFF
SUBFILE, WIDTH, HEIGHT, OFFSETS, SIZES = 254, 256, 257, 324, 325
FIRST_GEO_TAG, NODATA = 33550, 42113
LONG, LONG8 = 4, 16
TYPE_BYTES = {1: 1, 2: 1, 3: 2, LONG: 4, 5: 8, 12: 8, LONG8: 8}
# By this, GDAL knows the layout without reading on.
LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
PREAMBLE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(LAYOUT), LAYOUT)


class Tag(NamedTuple):
    kind: int
    content: bytes

    @classmethod
    def of(cls, numbers: int | np.ndarray, kind: int = LONG) -> "Tag":
        return cls(kind, np.asarray(numbers, f"<u{TYPE_BYTES[kind]}").tobytes())


class CogHeader(NamedTuple):
    shape: tuple[int, int]
    crs: CRS
    transform: rasterio.Affine
    dtype: np.dtype
    nodata: float | None  # with None, what is not stored reads as 0
    metadata: Mapping[str, object]
    colours: np.ndarray | None = None  # RGBA bytes for each value


class CogWriter(ExitStack):
    """Takes pieces of a north-up raster, from top to bottom, and holds only the rows that are not yet done."""

    def __init__(self, path: Path, header: CogHeader) -> None:
        super().__init__()
        self.path, self.header = path, header
        fill = header.dtype.type(header.nodata or 0)
        self.levels: list[_Level] = []
        height, width = header.shape
        while not self.levels or max(self.levels[-1].shape) > SMALLEST_OVERVIEW:
            spill = self.enter_context(TemporaryFile(dir=path.parent))  # noqa: SIM115
            self.levels.append(_Level((height, width), fill, spill))
            height, width = -(-height // 2), -(-width // 2)

    def add(self, window: Window, values: np.ndarray) -> None:
        for row in range(window.top // SIDE, -(-window.bottom // SIDE)):
            for column in range(window.left // SIDE, -(-window.right // SIDE)):
                tile = Window(0, 0, SIDE, SIDE).shifted(row * SIDE, column * SIDE)
                shared = Window(*map(max, tile[:2], window[:2]), *map(min, tile[2:], window[2:]))
                self.levels[0].tile(row, column)[shared.within(tile)] = values[shared.within(window)]

    def done_above(self, row: int) -> None:
        """Compress the tiles that no later piece can touch."""
        is_all = row >= self.header.shape[0]
        for depth, level in enumerate(self.levels):
            for down, across in sorted(level.open_tiles):
                if is_all or (down + 1) * SIDE * 2**depth <= row:
                    tile = level.store(down, across)
                    if level is not self.levels[-1]:
                        parent = self.levels[depth + 1].tile(down // 2, across // 2)
                        _halve(tile, parent, down % 2, across % 2, level.fill, tile.dtype.kind == "f")

    def finish(self) -> None:
        self.done_above(self.header.shape[0])
        is_big = sum(level.spill.tell() for level in self.levels) > CLASSIC_BYTES
        tags = _gdal_tags(self.header)
        with self.path.open("wb") as file:
            # The directories are as long wherever the tiles begin.
            file.write(self._directories(tags, len(self._directories(tags, 0, is_big)), is_big))
            for level in reversed(self.levels):
                level.spill.seek(0)
                shutil.copyfileobj(level.spill, file)

    def _directories(self, tags: dict[int, Tag], first_tile: int, is_big: bool) -> bytes:
        """The file's start: a directory for the image and each overview, then the tags too long to be in them."""
        directories: list[dict[int, Tag]] = []
        for level in reversed(self.levels):
            own = tags.copy()
            if level is not self.levels[0]:
                own = {code: tag for code, tag in tags.items() if code < FIRST_GEO_TAG or code == NODATA}
                own[SUBFILE] = Tag.of(1)
            own[HEIGHT], own[WIDTH] = map(Tag.of, level.shape)
            offsets = np.where(level.sizes > 0, level.offsets + first_tile, 0)
            own[OFFSETS], own[SIZES] = Tag.of(offsets, LONG8 if is_big else LONG), Tag.of(level.sizes)
            directories.insert(0, own)
            first_tile += level.spill.tell()

        signature, count, pointer = (b"II+\0\x08\0\0\0", "<Q", "Q") if is_big else (b"II*\0", "<H", "I")
        word, entry = struct.calcsize(pointer), struct.Struct(f"<HH{pointer}{struct.calcsize(pointer)}s")
        lengths = [struct.calcsize(count) + len(own) * entry.size + word for own in directories]
        preamble = PREAMBLE + bytes(len(PREAMBLE) % 2)
        start = len(signature) + word + len(preamble)
        head, tail = bytearray(signature + start.to_bytes(word, "little") + preamble), bytearray()
        for own in directories:
            head += struct.pack(count, len(own))
            for code, (kind, content) in sorted(own.items()):
                value = content
                if len(content) > word:
                    value = (start + sum(lengths) + len(tail)).to_bytes(word, "little")
                    tail += content + bytes(len(content) % 2)
                head += entry.pack(code, kind, len(content) // TYPE_BYTES[kind], value)
            head += (0 if own is directories[-1] else len(head) + word).to_bytes(word, "little")
        return bytes(head + tail)


class _Level:
    """The image or one of its overviews. Its finished tiles wait, compressed, in a temporary file."""

    def __init__(self, shape: tuple[int, int], fill: np.generic, spill: IO[bytes]) -> None:
        self.shape, self.fill, self.spill = shape, fill, spill
        self.open_tiles: dict[tuple[int, int], np.ndarray] = {}
        self.offsets, self.sizes = np.zeros((2, *(-(-size // SIDE) for size in shape)), "int64")

    def tile(self, row: int, column: int) -> np.ndarray:
        if (row, column) not in self.open_tiles:
            self.open_tiles[row, column] = np.full((SIDE, SIDE), self.fill)
        return self.open_tiles[row, column]

    def store(self, row: int, column: int) -> np.ndarray:
        tile = self.open_tiles.pop((row, column))
        content = deflate.zlib_compress(tile.data, 1)
        self.offsets[row, column], self.sizes[row, column] = self.spill.tell() + 4, len(content)
        self.spill.write(len(content).to_bytes(4, "little") + content + content[-4:])
        return tile


@kernel
def _halve(
    tile: np.ndarray, parent: np.ndarray, down: int, across: int, fill: np.generic, average: bool
) -> None:
    """Into a quarter of the parent: the mean of each four pixels, or else one of them that holds a value."""
    half = len(tile) // 2
    for row in range(half):
        upper, lower, held = tile[2 * row], tile[2 * row + 1], 0
        for i in range(2 * half):
            held += (upper[i] == upper[i]) & (upper[i] != fill) | (lower[i] == lower[i]) & (lower[i] != fill)
        if not held:  # as most rows of a pond's tile are
            continue
        for column in range(half):
            total, count, last = 0.0, 0, fill
            for corner in range(4):
                value = tile[2 * row + corner // 2, 2 * column + corner % 2]
                if value == value and value != fill:
                    total, count, last = total + value, count + 1, value
            if count and average:
                parent[down * half + row, across * half + column] = total / count
            elif count:
                parent[down * half + row, across * half + column] = last


def _gdal_tags(header: CogHeader) -> dict[int, Tag]:
    """Those of a file of one pixel that GDAL writes with the same header."""
    with rasterio.MemoryFile() as memory:
        with memory.open(
            driver="GTiff",
            width=1,
            height=1,
            count=1,
            dtype=header.dtype,
            crs=header.crs,
            transform=header.transform,
            nodata=header.nodata,
            tiled=True,
            blockxsize=SIDE,
            blockysize=SIDE,
            compress="deflate",
            endianness="little",
            bigtiff="no",
        ) as file:
            file.update_tags(**header.metadata)
            if header.colours is not None:
                file.write_colormap(1, dict(enumerate(map(tuple, header.colours.tolist()))))
        content = memory.read()
    (start,) = struct.unpack_from("<I", content, 4)
    (count,) = struct.unpack_from("<H", content, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * count, 12):
        code, kind, length, pointer = struct.unpack_from("<HHII", content, entry)
        size = length * TYPE_BYTES[kind]
        place = pointer if size > 4 else entry + 8
        tags[code] = Tag(kind, content[place : place + size])
    return tags
