"""What our Zarr stores have in common: codecs, coordinates and versions."""

import json
import threading
import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from chla_cloud import __version__
from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import TILE, Grid
from chla_cloud.imagery.water.surface_map import SurfaceMap
from chla_cloud.store.places import ZARR_ROOT, OnDisk, Place

if TYPE_CHECKING:
    import xarray as xr

CUBE, WATER = "chla.zarr", "water.zarr"
TREND, SEASONS, SUMMARY = "trend.zarr", "seasons.zarr", "summary.zarr"
ZONE_DAYS, ZONE_TRENDS, CLASS_AREAS = "zones.csv", "zone_trends.csv", "trend_classes.csv"
MASKED = "masks.csv"
NEWEST_FORMAT = 3  # of the cube: 2 changed the names of its objects, and 3 records more of each day
CHUNK = 256  # pixels; all the dates of so small a window fit in memory
GEOREFERENCE = {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"}

SCATTERED_CHUNK = 64
FILE_COST = 32_000  # bytes: one more object costs about as much as these

_CONFIGURING = threading.Lock()


class Tiling(NamedTuple):
    """The pixels along the edge of a raster's chunks, and of the shards that hold them."""

    chunk: int = CHUNK
    shard: int = TILE

    @classmethod
    def for_water(cls, surfaces: SurfaceMap) -> "Tiling":
        """Scattered lakes get small chunks, which hold little land, in large shards, which make few files."""
        chunks = len(surfaces.windows(CHUNK))
        if chunks <= 16 or surfaces.mapped_pixels >= chunks * CHUNK**2 / 8:
            return cls()

        def cost(shard: int) -> int:
            index_bytes = 16 * (shard // SCATTERED_CHUNK) ** 2
            return len(surfaces.windows(shard)) * (FILE_COST + index_bytes)

        return cls(SCATTERED_CHUNK, min((TILE, 2 * TILE, 4 * TILE), key=cost))

    def shapes(self, shape: tuple[int, int]) -> tuple[list[int], list[int]]:
        """The chunks and shards of a raster of this shape."""
        chunks = [min(self.chunk, size) for size in shape]
        whole = [-(-size // chunk) * chunk for size, chunk in zip(shape, chunks, strict=True)]
        return chunks, [min(self.shard, size) for size in whole]


class _DurableStore(LocalStore):
    async def set(self, key: str, value: Buffer) -> None:
        OnDisk(self.root / key).write(value.to_bytes(), durable=True)


def durable_store(path: Place) -> Any:
    """For changes in place: a power cut leaves each object as it was, or as it should be."""
    return _DurableStore(path.path) if isinstance(path, OnDisk) else path.zarr_store


def update_attributes(path: Place, attributes: dict[str, Any]) -> None:
    """In one write."""
    root = json.loads((path / ZARR_ROOT).read() or b"")
    root["attributes"] |= attributes
    (path / ZARR_ROOT).write(json.dumps(root, indent=2).encode(), durable=True)


class DamagedStoreError(InputError):
    def __init__(self, path: Place) -> None:
        if path.exists():
            super().__init__(
                f"{path} is damaged or not made by chla-cloud. Restore it from a copy, "
                "or build the cube anew with `chla map --reprocess`."
            )
        else:
            super().__init__(f"{path} is missing. `chla map` builds it.")


def common_attributes(title: str, **own: Any) -> dict[str, Any]:
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "source": f"chla-cloud {__version__}",
        "history": f"written by chla-cloud {__version__}",
        "format_version": 1,
        **own,
    }


def create_store(path: Place, grid: Grid, attributes: dict[str, Any]) -> zarr.Group:
    group = zarr.create_group(path.zarr_store, attributes=attributes | {"grid": asdict(grid)})
    for name, (dims, values, own) in grid.coordinates().items():
        group.create_array(name, data=values, dimension_names=dims, attributes=own)
    return group


def open_store(path: Place, mode: Any = "r") -> zarr.Group:
    try:
        store = path.zarr_store if mode == "r" else durable_store(path)
        group = zarr.open_group(store, mode=mode, zarr_format=3, use_consolidated=mode == "r" and None)
        version = group.attrs["format_version"]
    except (FileNotFoundError, KeyError, ValueError):
        raise DamagedStoreError(path) from None
    if not isinstance(version, int) or version > NEWEST_FORMAT:
        raise InputError(f"{path} was written by a newer chla-cloud. Upgrade to read it.")
    return group


def open_dataset(path: Place, **options: Any) -> "xr.Dataset":
    import xarray as xr  # mapping does without it

    return xr.open_zarr(path.zarr_store, zarr_format=3, **options)


def stored_grid(group: zarr.Group) -> Grid:
    fields: Any = group.attrs["grid"]
    return Grid(**fields)


def codec(dtype: Any) -> BloscCodec:
    return BloscCodec(
        cname="lz4", clevel=1, shuffle="bitshuffle" if np.dtype(dtype).kind == "f" else "noshuffle"
    )


def create_raster(
    group: zarr.Group,
    name: str,
    dtype: str,
    fill: float,
    attributes: dict[str, Any],
    tiling: Tiling,
    *,
    daily: Any = None,
) -> zarr.Array:
    """One stored object for each shard (and day), which one task owns. `daily` is how those are named."""
    shape = stored_grid(group).shape
    chunks, shards = tiling.shapes(shape)
    days = [1] if daily else []
    return group.create_array(
        name,
        shape=(*(0 for _ in days), *shape),
        chunks=(*days, *chunks),
        shards=(*days, *shards),
        dtype=dtype,
        fill_value=fill,
        compressors=codec(dtype),
        dimension_names=["time"] * len(days) + ["y", "x"],
        chunk_key_encoding=daily,
        attributes=attributes | GEOREFERENCE,
    )


def open_raster(path: Place, mode: Any = "r") -> zarr.Array:
    """An array that codes its chunks in zarrs, outside the GIL."""
    if not path.suits_zarrs:
        return zarr.open_array(path.zarr_store, mode=mode, zarr_format=3)
    with (
        _CONFIGURING,
        zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Successfully reconstructed a store")
        return zarr.open_array(path.zarr_store, mode=mode, zarr_format=3)


def consolidate(path: Place) -> None:
    """xarray expects consolidated metadata, although it is not yet in the Zarr 3 specification."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(durable_store(path))
