"""What our Zarr stores have in common: codecs, coordinates and versions."""

import threading
import warnings
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from chla_cloud import __version__
from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import TILE, Grid
from chla_cloud.store.places import Place

if TYPE_CHECKING:
    import xarray as xr

CUBE, WATER = "chla.zarr", "water.zarr"
TREND, SEASONS, SUMMARY = "trend.zarr", "seasons.zarr", "summary.zarr"
ZONE_DAYS, ZONE_TRENDS, CLASS_AREAS = "zones.csv", "zone_trends.csv", "trend_classes.csv"
MASKED = "masks.csv"
NEWEST_FORMAT = 2  # differs from 1 only in the names of a cube's objects, and only such cubes have it
CHUNK = 256  # pixels; all the dates of so small a window fit in memory
GEOREFERENCE = {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"}

_CONFIGURING = threading.Lock()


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
        group = zarr.open_group(
            path.zarr_store, mode=mode, zarr_format=3, use_consolidated=mode == "r" and None
        )
        version = group.attrs["format_version"]
    except (FileNotFoundError, KeyError, ValueError):
        raise InputError(
            f"{path} is missing, damaged or not made by chla-cloud. `chla map` builds it; "
            "`chla map --reprocess` builds it anew."
        ) from None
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
    group: zarr.Group, name: str, dtype: str, fill: float, attributes: dict[str, Any], *, daily: Any = None
) -> zarr.Array:
    """One stored object for each tile (and day), so that one task owns it. `daily` is how those are named."""
    shape = stored_grid(group).shape
    chunks = [min(CHUNK, size) for size in shape]
    shards = [min(TILE, -(-size // chunk) * chunk) for size, chunk in zip(shape, chunks, strict=True)]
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
        zarr.consolidate_metadata(path.zarr_store)
