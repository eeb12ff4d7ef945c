"""water.zarr: the grid, the fixed mask, and the vote that it rests on."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import zarr

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.water.surface import Surface, is_water
from chla_cloud.imagery.water.surface_map import Cells, SurfaceMap, pack_cells
from chla_cloud.store import zarr_layout
from chla_cloud.store.places import Place, for_each
from chla_cloud.store.shards import Coding, Encoder, decode_shard
from chla_cloud.store.zarr_layout import DamagedStoreError, Tiling

SURFACE_ATTRIBUTES = {
    "long_name": "what each pixel is for the whole record",
    "flag_values": [surface.value for surface in Surface],
    "flag_meanings": " ".join(Surface.__members__),
}
WATER_ATTRIBUTES = {"long_name": "water that is mapped on every pass"}


class Vote(NamedTuple):
    """The last vote that a mask was held against."""

    voters: str = ""  # a digest of the passes and the method
    settled: bool = True  # whether the mask itself rests on enough seasons and years
    unread: tuple[date, ...] = ()  # the vote is taken again once one of these is in the cube
    difference: str = ""  # in words, if the mask was kept although the vote differs


class WaterMask:
    """A stored fixed mask. Its pixels are loaded when first needed, and travel with it to the workers."""

    def __init__(self, path: Place, surfaces: SurfaceMap | None = None) -> None:
        group = zarr_layout.open_store(path)
        attributes: Any = dict(group.attrs)
        self.path, self.grid = path, zarr_layout.stored_grid(group)
        self.recipe: dict[str, Any] = attributes["recipe"]
        self.digest: str = attributes["digest"]
        self.area_km2: dict[str, float] = attributes["area_km2"]
        self.tiling = Tiling(*attributes.get("tiling", ()))
        self.stored_bytes: int | None = attributes.get("stored_bytes")
        vote = Vote(**attributes.get("vote", {}))
        self.vote = vote._replace(unread=tuple(date.fromisoformat(str(day)) for day in vote.unread))
        if surfaces:
            self.surfaces = surfaces

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.loaded())

    def __dask_tokenize__(self) -> str:
        return self.digest

    @cached_property
    def surfaces(self) -> SurfaceMap:
        return read_surfaces(self.path)

    @property
    def tiles(self) -> list[Window]:
        """Those with something to map."""
        return self.surfaces.windows(TILE)

    def loaded(self) -> "WaterMask":
        _ = self.surfaces
        return self

    def read(self, window: Window) -> np.ndarray:
        return self.surfaces.read(window)

    def record_vote(self, vote: Vote) -> None:
        zarr_layout.update_attributes(self.path, {"vote": _vote_attribute(vote)})
        self.vote = vote


def write_water_mask(
    path: Place,
    surfaces: SurfaceMap,
    recipe: Mapping[str, object],
    vote: Vote,
    *,
    digest: str,
    tiling: Tiling,
) -> None:
    square_km = surfaces.grid.pixel_size**2 / 1e6
    attributes = zarr_layout.common_attributes(
        "Fixed water mask",
        recipe=dict(recipe),
        tiles=surfaces.windows(TILE),
        tiling=tiling,
        digest=digest,
        area_km2={kind.name: count * square_km for kind, count in surfaces.census.pixels.items()},
        vote=_vote_attribute(vote),
    )
    group = zarr_layout.create_store(path, surfaces.grid, attributes)
    surface = zarr_layout.create_raster(group, "surface", "uint8", 0, SURFACE_ATTRIBUTES, tiling)
    water = zarr_layout.create_raster(group, "water", "bool", False, WATER_ATTRIBUTES, tiling)
    size = _write_raster(path, surface, surfaces, np.array) + _write_raster(path, water, surfaces, is_water)
    group.attrs["stored_bytes"] = size
    zarr_layout.consolidate(path)


def _vote_attribute(vote: Vote) -> dict[str, object]:
    return vote._asdict() | {"unread": sorted(map(str, vote.unread))}


def _write_raster(
    path: Place, array: zarr.Array, surfaces: SurfaceMap, pick: Callable[[np.ndarray], np.ndarray]
) -> int:
    encoder = Encoder(Coding.of(array))
    for window, surface in surfaces.pieces():
        encoder.add(window, pick(surface))
    objects = encoder.objects()
    (path / f"{array.basename}/c").write_all(objects)
    return sum(map(len, objects.values()))


def raster_sizes(raster: Place) -> dict[tuple[int, int], int]:
    """The bytes of each shard of a (y, x) array, by row and column."""
    named = ((name.partition("/"), size) for name, size in (raster / "c").sizes().items())
    return {(int(row), int(column)): size for (row, _, column), size in named if column.isdecimal()}


def read_surfaces(store: Place) -> SurfaceMap:
    """The `surface` of the mask's store, or of the cube's. Only the shards that exist are read."""
    group: Any = zarr_layout.open_store(store)
    coding, cells = Coding.of(group["surface"]), Cells()

    def read(number: tuple[int, int]) -> None:
        content = (store / f"surface/c/{number[0]}/{number[1]}").read() or b""
        cells.update(pack_cells(decode_shard(content, coding, number)))

    try:
        for_each(read, raster_sizes(store / "surface"))
    except (ValueError, RuntimeError):
        raise DamagedStoreError(store / "surface") from None
    return SurfaceMap(zarr_layout.stored_grid(group), cells)
