"""The header of a plain COG, read without GDAL, which takes twenty times as long and one more request.

Plain is what the providers serve: one band of 8, 15 or 16 bits in deflated tiles, north up, with an EPSG code.
"""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from affine import Affine

WAVELET = "wavelet"  # as the method of overviews: JPEG 2000's resolution levels
FIRST_BYTES = 2**14  # holds a provider's whole header
MAX_BLOCK_SIDE, MAX_BLOCKS, MAX_LEVELS = 4096, 2**20, 20

SUBFILE, WIDTH, HEIGHT, BITS, COMPRESSION, FILL_ORDER, BANDS, PREDICTOR = (
    254,
    256,
    257,
    258,
    259,
    266,
    277,
    317,
)
TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_SIZES, SAMPLE_FORMAT = 322, 323, 324, 325, 339
PIXEL_SCALE, TIE_POINT, GEO_KEYS, GDAL_METADATA, GDAL_NODATA = 33550, 33922, 34735, 42112, 42113
MODEL_KEY, RASTER_KEY, EPSG_KEY, UNIT_KEY = 1024, 1025, 3072, 3076
PROJECTED, PIXEL_IS_POINT, USER_DEFINED, METRE, OVERVIEW = 1, 2, 32767, 9001, 1
DEFLATE = (8, 32946)
FIELD_TYPES: dict[int, np.dtype] = {
    2: np.dtype("u1"),
    3: np.dtype("<u2"),
    4: np.dtype("<u4"),
    12: np.dtype("<f8"),
    16: np.dtype("<u8"),
}
# By how a file begins: where it gives its first directory, and the form of a pointer, a count and an entry.
FORMATS = {b"II*\0": (4, "<I", "<H", "<HHI4s"), b"II+\0": (8, "<Q", "<Q", "<HHQ8s")}


class Layout(NamedTuple):
    crs: str
    transform: Affine
    shape: tuple[int, int]


class Level(NamedTuple):
    """The image, or one of its overviews. `offsets` and `sizes` have an entry for each block."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    bits: int
    is_differenced: bool
    offsets: np.ndarray
    sizes: np.ndarray


class Header(NamedTuple):
    layout: Layout
    nodata: float | None
    levels: dict[int, Level]  # by the number of the image's pixels that one of its own spans
    overview_method: str | None  # as the file states it


class _NotPlain(Exception):
    pass


def read_header(read: Callable[[int, int], bytes]) -> Header | None:
    """None if the file is not plain, or is damaged: GDAL then judges it. `read` takes an offset and a size."""
    try:
        image, *overviews = _directories(_Pages(read))
        full = _level(image)
        levels = {1: full}
        for directory in overviews:
            _require(directory.number(SUBFILE, 0) == OVERVIEW)  # and not a mask
            level = _level(directory)
            step = round(full.shape[1] / level.shape[1])
            if (level.shape[0] * step, level.shape[1] * step) == full.shape:
                levels.setdefault(step, level)
        nodata = image.text(GDAL_NODATA)
        method = re.search(
            r'"(?:OVR_RESAMPLING_ALG|OVERVIEW_RESAMPLING)"[^>]*>(\w+)<', image.text(GDAL_METADATA)
        )
        return Header(
            _layout(image, full.shape),
            float(nodata) if nodata else None,
            levels,
            method[1] if method else None,
        )
    except (_NotPlain, LookupError, ValueError, OverflowError, struct.error):
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlain


class _Pages:
    """The parts of a file that have been read, so that a header takes as few requests as it can."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        self._read, self._pages = read, {0: read(0, FIRST_BYTES)}

    def get(self, offset: int, size: int) -> bytes:
        _require(offset < 2**48 and size <= 8 * MAX_BLOCKS)
        for start, page in self._pages.items():
            if start <= offset and offset + size <= start + len(page):
                return page[offset - start : offset - start + size]
        page = self._pages[offset] = self._read(offset, max(size, FIRST_BYTES))
        _require(len(page) >= size)
        return page[:size]

    def number(self, offset: int, form: str) -> int:
        return struct.unpack(form, self.get(offset, struct.calcsize(form)))[0]


class _Directory:
    """The tags of one level."""

    def __init__(self, pages: _Pages, entries: bytes, form: str) -> None:
        self._pages = pages
        self._entries = {entry[0]: entry[1:] for entry in struct.iter_unpack(form, entries)}

    def values(self, tag: int) -> np.ndarray:
        field_type, count, content = self._entries[tag]
        dtype = FIELD_TYPES[field_type]
        if count * dtype.itemsize > len(content):
            content = self._pages.get(int.from_bytes(content, "little"), count * dtype.itemsize)
        return np.frombuffer(content, dtype, count)

    def number(self, tag: int, default: int) -> int:
        return int(self.values(tag)[0]) if tag in self._entries else default

    def text(self, tag: int) -> str:
        return self.values(tag).tobytes().rstrip(b"\0").decode("latin-1") if tag in self._entries else ""


def _directories(pages: _Pages) -> list[_Directory]:
    first_pointer, pointer, count, entry = FORMATS[pages.get(0, 4)]
    directories: list[_Directory] = []
    offset = pages.number(first_pointer, pointer)
    while offset:
        _require(len(directories) < MAX_LEVELS)
        start, size = offset + struct.calcsize(count), pages.number(offset, count) * struct.calcsize(entry)
        directories.append(_Directory(pages, pages.get(start, size), entry))
        offset = pages.number(start + size, pointer)
    return directories


def _level(directory: _Directory) -> Level:
    number = directory.number
    shape, block_shape = (
        (number(HEIGHT, 0), number(WIDTH, 0)),
        (number(TILE_HEIGHT, 0), number(TILE_WIDTH, 0)),
    )
    bits, predictor = number(BITS, 1), number(PREDICTOR, 1)
    _require(min(shape) > 0 and all(0 < side <= MAX_BLOCK_SIDE and side % 16 == 0 for side in block_shape))
    _require(
        number(COMPRESSION, 1) in DEFLATE and (bits, predictor) in ((8, 1), (8, 2), (15, 1), (16, 1), (16, 2))
    )
    _require(number(BANDS, 1) == number(SAMPLE_FORMAT, 1) == number(FILL_ORDER, 1) == 1)
    blocks = -(-shape[0] // block_shape[0]), -(-shape[1] // block_shape[1])
    offsets, sizes = (
        directory.values(TILE_OFFSETS).reshape(blocks),
        directory.values(TILE_SIZES).reshape(blocks),
    )
    _require(offsets.dtype.kind == sizes.dtype.kind == "u" and offsets.max() < 2**48)
    _require(sizes.min() > 0 and sizes.max() < 4 * block_shape[0] * block_shape[1])  # none is left out
    return Level(shape, block_shape, bits, predictor == 2, offsets, sizes)


def _layout(image: _Directory, shape: tuple[int, int]) -> Layout:
    entries = image.values(GEO_KEYS).reshape(-1, 4)[1:].tolist()
    keys = {key: value for key, stored_elsewhere, _, value in entries if not stored_elsewhere}
    _require(
        keys[MODEL_KEY] == PROJECTED
        and 0 < keys[EPSG_KEY] < USER_DEFINED
        and keys.get(UNIT_KEY, METRE) == METRE
    )
    width, height = image.values(PIXEL_SCALE)[:2].tolist()
    column, row, _, x, y, _ = image.values(TIE_POINT).tolist()
    _require(width > 0 and height > 0 and np.isfinite(width + height + column + row + x + y))
    if keys.get(RASTER_KEY) == PIXEL_IS_POINT:  # as Landsat's are: the point is a pixel's centre
        column, row = column + 0.5, row + 0.5
    transform = Affine(width, 0, x - column * width, 0, -height, y + row * height)
    return Layout(f"EPSG:{keys[EPSG_KEY]}", transform, shape)
