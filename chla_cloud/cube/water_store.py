"""water.zarr: the grid and the fixed mask, built once."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from chla_cloud.catalog.listing import Listing
from chla_cloud.cluster import Workers, with_progress
from chla_cloud.cube import stores
from chla_cloud.errors import InputError, ReadError, UnfinishedError
from chla_cloud.imagery.grid import TILE, Grid, Window, plan_grid
from chla_cloud.imagery.layers import PolygonLayer, is_raster, open_layer
from chla_cloud.imagery.reader import Masking
from chla_cloud.imagery.water import TileSurvey, spread_passes, survey_tile
from chla_cloud.job import Job
from chla_cloud.masks.spectral import mask_bands
from chla_cloud.masks.surface import Surface, is_mapped, is_water
from chla_cloud.vectors import area_outline

log = logging.getLogger(__name__)

SURVEY_SIZE = 2 * TILE  # fewer source blocks are decoded twice than with single tiles
SURFACE_ATTRIBUTES = {
    "long_name": "what each pixel is for the whole record",
    "flag_values": [surface.value for surface in Surface],
    "flag_meanings": " ".join(Surface.__members__),
}


@dataclass(frozen=True)
class WaterMask:
    """A stored fixed mask. It travels to workers as a path, and they read the windows that they need."""

    path: Path
    grid: Grid
    tiles: tuple[Window, ...]  # those with something to map
    recipe: dict[str, Any]
    digest: str

    @classmethod
    def open(cls, path: Path) -> "WaterMask":
        group = stores.open_store(path)
        attributes: Any = group.attrs
        tiles = tuple(Window(*tile) for tile in attributes["tiles"])
        return cls(path, stores.stored_grid(group), tiles, attributes["recipe"], attributes["digest"])

    def read(self, window: Window) -> np.ndarray:
        """The `Surface` of a window; `excluded` beyond the grid. Not to be changed: it is shared."""
        return _read_surface(self.path, self.digest, window)


@lru_cache(maxsize=4)
def _open_surface(path: Path, digest: str) -> Any:
    return stores.open_raster(path / "surface")


@lru_cache(maxsize=128)  # every pass asks for the same windows
def _read_surface(path: Path, digest: str, window: Window) -> np.ndarray:
    stored = _open_surface(path, digest)
    surface = np.zeros(window.shape, "uint8")
    inside = window.clipped((stored.shape[0], stored.shape[1]))
    surface[inside.within(window)] = stored[inside.slices]
    return surface


def water_recipe(job: Job, area: shapely.Geometry) -> dict[str, Any]:
    """All in a job that the fixed mask depends on. Files count by their content, so they may move."""
    return {
        "area": _shape_digest(area),
        "sensor": job.sensor,
        "resolution": job.pixel_size,
        "mask.shore_m": job.mask.shore_m,
        "mask.water": _layer_digest(job.mask.water),
        "mask.exclude": _layer_digest(job.mask.exclude),
    }


def _shape_digest(shape: shapely.Geometry) -> str:
    """Measures to about a metre, which another version of GEOS or PROJ gives again, unlike the vertices."""
    centre = shape.centroid
    measures = [f"{measure:.5f}" for measure in (*shape.bounds, centre.x, centre.y)]
    return " ".join([*measures, f"{shape.area:.5g}"])


def _layer_digest(path: Path | None) -> str | None:
    if path is None:
        return None
    if not is_raster(path):
        return _shape_digest(area_outline(path))
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the mask {path}: {error.strerror}. Check the path.") from None


def build_water_mask(path: Path, listing: Listing, workers: Workers) -> WaterMask:
    job = listing.job
    listing.require_bands(mask_bands(listing.bands), "the mask")
    grid = plan_grid(listing.area, listing.scenes, job.pixel_size)
    masking = Masking.of(job, grid)
    counts, digests = np.zeros(len(Surface), int), {}
    with stores.replacing(path) as partial:
        group = stores.create_store(partial, grid, stores.common_attributes("Fixed water mask"))
        stores.create_raster(group, "surface", "uint8", 0, SURFACE_ATTRIBUTES)
        stores.create_raster(
            group, "water", "bool", False, {"long_name": "water that is mapped on every pass"}
        )
        surfaces, waters = (stores.open_raster(partial / name, "r+") for name in ("surface", "water"))
        results = workers.run(survey_tile, masking, _surveys(listing, masking))
        for survey, surface in with_progress(results, len(grid.tiles(SURVEY_SIZE)), "Finding the water"):
            if isinstance(surface, ReadError):
                raise UnfinishedError(
                    f"No pass could be read to find the water: {surface}. "
                    "Mend the file or the connection, then run again."
                )
            surfaces[survey.tile.slices], waters[survey.tile.slices] = surface, is_water(surface)
            counts += np.bincount(surface.ravel(), minlength=len(Surface))
            for tile in survey.tile.split(TILE):
                if is_mapped(part := surface[tile.within(survey.tile)]).any():
                    digests[tile] = hashlib.sha256(part.tobytes()).digest()

        _require_water(counts, listing)
        areas = {kind.name: counts[kind] * grid.pixel_size**2 / 1e6 for kind in Surface}
        group.attrs.update(
            recipe=water_recipe(job, listing.area),
            tiles=sorted(digests),
            digest=hashlib.sha256(repr((grid, sorted(digests.items()))).encode()).hexdigest(),
            area_km2=areas,
        )
        stores.consolidate(partial)
    log.info(
        "Water: %.1f km², less than %g m from shore a further %.1f km², never seen clear %.1f km².",
        *(areas["water"] + areas["narrow_water"], job.mask.shore_m, areas["shore"], areas["unknown"]),
    )
    return WaterMask.open(path)


def _surveys(listing: Listing, masking: Masking) -> Iterator[TileSurvey]:
    grid, settings = masking.grid, listing.job.mask
    area = PolygonLayer(listing.area, grid)
    water, exclude = (open_layer(path, grid) if path else None for path in (settings.water, settings.exclude))
    for tile in grid.tiles(SURVEY_SIZE):
        window = tile.padded(masking.reach.shore_margin)
        wanted = area.read(window) & ~exclude.read(window) if exclude else area.read(window)
        if not wanted.any():
            continue
        outline = grid.outline(window)
        passes = [] if water else [part for one_pass in listing if (part := one_pass.over(outline)).scenes]
        yield TileSurvey(tile, wanted, water.read(window) if water else None, spread_passes(passes))


def _require_water(counts: np.ndarray, listing: Listing) -> None:
    water = counts[Surface.water] + counts[Surface.narrow_water]
    if water or (counts[Surface.unknown] and not counts[Surface.land]):
        return
    centre, job = listing.area.centroid, listing.job
    if counts[Surface.land]:
        cause = "is land" if not counts[Surface.shore] else "is land, or water too near the shore"
        remedy = "Check the area, and that longitude and latitude are not swapped"
        remedy += "; for a small pond, lower `mask.shore_m` or `resolution`."
    else:
        cause, remedy = "holds no whole pixel", "Widen it, or check `mask.exclude`."
    if job.mask.water:
        cause, remedy = f"meets none of the water in {job.mask.water}", "Check that layer and the area."
    raise InputError(
        f"No water to map: the area at longitude {centre.x:.3f}, latitude {centre.y:.3f} {cause}. {remedy}"
    )
