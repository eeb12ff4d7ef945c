"""Encoding a tile as the stored object that Zarr expects, so that any process can make it and another store it."""

from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from chla_cloud.jit import kernel

ABSENT = 2**64 - 1  # in a shard's index


def encode_chunk(chunk: np.ndarray, dtype: Any) -> bytes:
    """As `stores.codec` describes it."""
    shuffle = blosc.BITSHUFFLE if np.dtype(dtype).kind == "f" else blosc.NOSHUFFLE
    return blosc.compress(chunk, b"lz4", 1, shuffle, typesize=np.dtype(dtype).itemsize)


def encode_shard(
    values: np.ndarray,
    halo: int,
    shard: tuple[int, ...],
    chunk: tuple[int, ...],
    fill: float,
    dropped_bits: int = 0,
) -> bytes | None:
    """`values` without their halo, and with their last bits rounded away. None if they are all `fill`."""
    words = values.view(f"u{values.itemsize}")
    blank = np.array(fill, values.dtype).view(words.dtype)[()]
    index = np.full((shard[0] // chunk[0], shard[1] // chunk[1], 2), ABSENT, "<u8")
    buffer, parts, size = np.empty(chunk, words.dtype), [], 0
    half, kept = (1 << dropped_bits) >> 1, np.iinfo(words.dtype).max >> dropped_bits << dropped_bits
    rounding = np.array([half, kept, blank], words.dtype)
    for row, column in np.ndindex(index.shape[:2]):
        if _cut(words, halo, row * chunk[0], column * chunk[1], rounding, buffer):
            parts.append(encode_chunk(buffer, values.dtype))
            index[row, column] = size, len(parts[-1])
            size += len(parts[-1])
    table = index.tobytes()
    return b"".join([*parts, table, google_crc32c.value(table).to_bytes(4, "little")]) if parts else None


@kernel
def _cut(words: np.ndarray, halo: int, top: int, left: int, rounding: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` with a chunk, and say whether it holds anything. NaN stays NaN."""
    half, kept, blank = rounding[0], rounding[1], rounding[2]
    height = min(out.shape[0], words.shape[0] - 2 * halo - top)
    width = min(out.shape[1], words.shape[1] - 2 * halo - left)
    if height < out.shape[0] or width < out.shape[1]:
        out[:] = blank
    differing = out.dtype.type(0)
    for row in range(height):
        source, target = words[halo + top + row, halo + left :], out[row]
        for i in range(width):
            word = out.dtype.type((source[i] + half) & kept)
            target[i] = word
            differing = out.dtype.type(differing | (word ^ blank))
    return differing != 0
