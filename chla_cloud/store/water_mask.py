"""water.zarr: the grid and the fixed mask, as tasks read it."""

import math
from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any

import deflate
import numpy as np

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.water.surface import Surface
from chla_cloud.store import zarr_layout
from chla_cloud.store.places import Place, for_each
from chla_cloud.store.shards import encode_shard

SURFACE_ATTRIBUTES = {
    "long_name": "what each pixel is for the whole record",
    "flag_values": [surface.value for surface in Surface],
    "flag_meanings": " ".join(Surface.__members__),
}


class WaterMask:
    """A stored fixed mask. Its tiles are held deflated, so that it travels to workers that cannot see the store."""

    def __init__(self, path: Place, packed: dict[Window, bytes] | None = None) -> None:
        group = zarr_layout.open_store(path)
        attributes: Any = group.attrs
        self.path, self.grid = path, zarr_layout.stored_grid(group)
        self.tiles = tuple(Window(*tile) for tile in attributes["tiles"])  # those with something to map
        self.recipe, self.digest = attributes["recipe"], attributes["digest"]
        self.unread = [date.fromisoformat(day) for day in attributes.get("unread", ())]
        self.last_voter = date.fromisoformat(attributes.get("last_voter", str(date.max)))
        self._packed = packed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.loaded())

    def __dask_tokenize__(self) -> str:
        return self.digest

    def loaded(self) -> "WaterMask":
        if self._packed is None:
            stored = zarr_layout.open_raster(self.path / "surface")
            packed: dict[Window, bytes] = {}
            for part in self.grid.tiles(8 * TILE):
                packed |= pack_tiles(np.asarray(stored[part.slices]), part)
            self._packed = packed
        return self

    def read(self, window: Window) -> np.ndarray:
        """The `Surface` of a window; `excluded` beyond the grid. Not to be changed: it is shared."""
        return _assemble(self, window)

    def store(self, path: Place, array: Any) -> None:
        """Write the surface to an empty array of the store at `path`."""
        store_tiles(self.loaded()._packed or {}, path, array, np.asarray)


def pack_tiles(surface: np.ndarray, window: Window) -> dict[Window, bytes]:
    parts = {tile: surface[tile.within(window)] for tile in window.split(TILE)}
    return {
        tile: bytes(deflate.deflate_compress(part.tobytes(), 1)) for tile, part in parts.items() if part.any()
    }


def _unpack(tile: Window, packed: bytes) -> np.ndarray:
    return np.frombuffer(deflate.deflate_decompress(packed, math.prod(tile.shape)), "uint8").reshape(
        tile.shape
    )


def store_tiles(
    packed: dict[Window, bytes], path: Place, array: Any, pick: Callable[[np.ndarray], np.ndarray]
) -> None:
    def write(tile: Window) -> None:
        if shard := encode_shard(
            np.array(pick(_unpack(tile, packed[tile]))), 0, array.shards, array.chunks, 0
        ):
            (path / f"{array.basename}/c/{tile.top // TILE}/{tile.left // TILE}").write(shard)

    for_each(write, packed)


@lru_cache(maxsize=64)  # every pass asks for the same windows
def _assemble(water: WaterMask, window: Window) -> np.ndarray:
    surface, packed = np.zeros(window.shape, "uint8"), water.loaded()._packed or {}
    inside = window.clipped(water.grid.shape)
    for top in range(inside.top // TILE * TILE, inside.bottom, TILE):
        for left in range(inside.left // TILE * TILE, inside.right, TILE):
            tile = Window(top, left, top + TILE, left + TILE).clipped(water.grid.shape)
            if tile in packed:
                shared = Window(*map(max, tile[:2], inside[:2]), *map(min, tile[2:], inside[2:]))
                surface[shared.within(window)] = _unpack(tile, packed[tile])[shared.within(tile)]
    return surface
