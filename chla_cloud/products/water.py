"""Finding a job's fixed water, and storing it."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from chla_cloud.cluster import Workers
from chla_cloud.errors import InputError, ReadError, UnfinishedError
from chla_cloud.imagery.grid import TILE, Window, plan_grid
from chla_cloud.imagery.masks.spectral import mask_bands
from chla_cloud.imagery.reader import Masking
from chla_cloud.imagery.water.surface import Surface, is_mapped, is_water
from chla_cloud.imagery.water.survey import TileSurvey, spread_passes, survey_tile
from chla_cloud.imagery.water.user_masks import PolygonLayer, is_raster, open_layer
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import area_outline
from chla_cloud.progress import with_progress
from chla_cloud.sources.listing import Listing
from chla_cloud.sources.scenes import demand
from chla_cloud.store import zarr_layout
from chla_cloud.store.output import Output
from chla_cloud.store.water_mask import SURFACE_ATTRIBUTES, WaterMask, pack_tiles, store_tiles

log = logging.getLogger(__name__)

SURVEY_SIZE = 2 * TILE  # fewer source blocks are decoded twice than with single tiles
WATER_ATTRIBUTES = {"long_name": "water that is mapped on every pass"}


def water_recipe(job: Job) -> dict[str, Any]:
    """All in a job that the fixed mask depends on. Files count by their content, so they may move."""
    return {
        "area": _shape_digest(area_outline(job.area)),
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


def build_water_mask(output: Output, listing: Listing, workers: Workers) -> WaterMask:
    job = listing.job
    listing.require_bands(mask_bands(listing.bands), "the mask")
    grid = plan_grid(listing.area, listing.scenes, job.pixel_size)
    masking = Masking.of(job, grid)
    counts, digests, unread = np.zeros(len(Surface), int), {}, set()
    packed: dict[Window, bytes] = {}
    results = workers.run(survey_tile, masking, plan_surveys(listing, masking), demand(listing))
    for survey, result in with_progress(results, len(grid.tiles(SURVEY_SIZE)), "Finding the water"):
        if isinstance(result, ReadError):
            raise UnfinishedError(
                f"No pass could be read to find the water: {result}. Mend the file or the connection, then run again."
            )
        surface, failed = result
        unread |= failed
        packed |= pack_tiles(surface, survey.tile)
        counts += [np.count_nonzero(surface == kind.value) for kind in Surface]
        for tile in survey.tile.split(TILE):
            if is_mapped(part := surface[tile.within(survey.tile)]).any():
                digests[tile] = hashlib.sha256(part.tobytes()).digest()

    _require_water(counts, listing)
    areas = {kind.name: counts[kind] * grid.pixel_size**2 / 1e6 for kind in Surface}
    attributes = zarr_layout.common_attributes(
        "Fixed water mask",
        recipe=water_recipe(job),
        tiles=sorted(digests),
        digest=hashlib.sha256(repr((grid, sorted(digests.items()))).encode()).hexdigest(),
        area_km2=areas,
        unread=sorted(map(str, unread)),
        last_voter=str(listing[-1].day),
    )
    with output.stage() as stage:
        path = stage / zarr_layout.WATER
        group = zarr_layout.create_store(path, grid, attributes)
        store_tiles(
            packed,
            path,
            zarr_layout.create_raster(group, "surface", "uint8", 0, SURFACE_ATTRIBUTES),
            np.asarray,
        )
        store_tiles(
            packed, path, zarr_layout.create_raster(group, "water", "bool", False, WATER_ATTRIBUTES), is_water
        )
        zarr_layout.consolidate(path)
        output.replace(stage, [zarr_layout.WATER])
    log.info(
        "Water: %.1f km², less than %g m from shore a further %.1f km², never seen clear %.1f km².",
        *(areas["water"] + areas["narrow_water"], job.mask.shore_m, areas["shore"], areas["unknown"]),
    )
    return WaterMask(output.folder / zarr_layout.WATER, packed)


def plan_surveys(listing: Listing, masking: Masking) -> Iterator[TileSurvey]:
    grid, settings = masking.grid, listing.job.mask
    area = PolygonLayer(listing.area, grid)
    water, exclude = (open_layer(path, grid) if path else None for path in (settings.water, settings.exclude))
    for tile in grid.tiles(SURVEY_SIZE):
        window = tile.padded(masking.reach.shore_margin)
        wanted = area.read(window) & ~exclude.read(window) if exclude else area.read(window)
        if not wanted.any():
            continue
        passes = [] if water else listing.over(grid.outline(window))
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
