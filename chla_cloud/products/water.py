"""A job's fixed water mask: found, kept whole, and held against the passes that come later."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.imagery.grid import Grid, plan_grid
from chla_cloud.imagery.masks.spectral import mask_bands
from chla_cloud.imagery.reader import Masking
from chla_cloud.imagery.water.surface import Surface
from chla_cloud.imagery.water.surface_map import Change, SurfaceMap
from chla_cloud.imagery.water.survey import VOTE_METHOD, Outcome, find_water, is_settled, voting_passes
from chla_cloud.products.key import digest_of
from chla_cloud.products.recipe import refuse_changes
from chla_cloud.products.run import Run
from chla_cloud.sources.listing import Listing
from chla_cloud.store.cube import Cube, list_days
from chla_cloud.store.output import Output
from chla_cloud.store.places import Place
from chla_cloud.store.water_mask import Vote, WaterMask, raster_sizes, read_surfaces, write_water_mask
from chla_cloud.store.zarr_layout import CUBE, WATER, DamagedStoreError, Tiling

log = logging.getLogger(__name__)

# Every vote moves a few pixels of a real shore. A settled mask gives way only to more than this.
SHARE_OF_ALL, SHARE_OF_A_TILE, PIXELS_OF_A_TILE = 0.02, 0.1, 100
UNSEEN_SHARE = 0.05  # of the land; so much that was never seen clear may well be the water


class NewMask(NamedTuple):
    surfaces: SurfaceMap
    vote: Vote


def water_mask(run: Run) -> WaterMask:
    """The mask of the job's cube. Without a cube, it is found unless the output holds it already."""
    output = run.output
    output.claim([WATER])
    if (output.folder / CUBE).exists():
        cube = Cube(output.folder / CUBE)
        refuse_changes(run.recipe.water_changes(cube.recipe), cube)
        return mended_mask(output, cube)
    stored = _readable_mask(output.folder)
    if stored and stored.vote == _vote(run, ()) and not run.recipe.water_changes(stored.recipe):
        return stored
    return build_water_mask(run, output)


def build_water_mask(run: Run, output: Output) -> WaterMask:
    listing = run.passes.listing
    outcome = _take_vote(run, plan_grid(listing.area, listing.scenes, run.job.pixel_size))
    if outcome.failure:
        raise UnfinishedError(
            f"No pass could be read to find the water: {outcome.failure}. "
            "Mend the file or the connection, then run again."
        )
    _require_water(outcome.surfaces, listing)
    return store_water_mask(run, output, NewMask(outcome.surfaces, _vote(run, outcome.unread)))


def store_water_mask(run: Run, output: Output, new: NewMask) -> WaterMask:
    surfaces = new.surfaces
    run.recipe.record_shapes()
    digest, tiling = surfaces.census.digest, Tiling.for_water(surfaces)
    water = _replace_mask(output, new, run.recipe.of_water, digest, tiling)
    areas = water.area_km2
    log.info(
        "Water: %.1f km², too near the shore a further %.1f km², never seen clear %.1f km².",
        *(areas["water"] + areas["narrow_water"], areas["shore"], areas["unknown"]),
    )
    return water


def vote_is_due(run: Run, water: WaterMask, readable: Collection[date]) -> bool:
    """Whether the voters have changed, or one that could not be read is now among the `readable` days."""
    return water.vote.voters != _vote(run, ()).voters or any(day in readable for day in water.vote.unread)


def vote_again(run: Run, water: WaterMask, whole_days: Collection[date]) -> NewMask | None:
    """The mask that should take this one's place. If this one stays, its record says what differs and why."""
    outcome = _take_vote(run, water.grid)
    run.output.confirm()
    unreadable = outcome.unread & set(whole_days)
    vote = _vote(run, outcome.unread - unreadable)
    changes = outcome.surfaces.changes_from(water.surfaces)
    changed, mapped = sum(one.changed for one in changes), sum(one.mapped for one in changes)
    differs = f"A new vote would change {changed:,} of the water mask's {mapped:,} pixels."
    if outcome.failure or unreadable - run.passes.unlisted or (changed and unreadable):
        difference = (
            f"The water mask was not held against the latest passes: {list_days(outcome.unread)} "
            "could not be read."
        )
        vote = vote._replace(unread=tuple(outcome.unread - run.passes.unlisted))
    elif not changed:
        water.record_vote(vote)
        return None
    elif run.passes.irreplaceable:
        difference = (
            f"{differs} It is kept, since {list_days(run.passes.irreplaceable)} cannot be mapped again."
        )
    elif not outcome.surfaces.mapped_pixels:
        difference = f"{differs} It is kept, since no water would be left."
    elif water.vote.settled and vote.settled and _is_slight(changes):
        difference = f"{differs} That is too little to map every pass again; `--reprocess` would."
    else:
        log.info(
            "The water mask changes in %d of its %d pixels, so every pass is mapped again.", changed, mapped
        )
        return NewMask(outcome.surfaces, vote)
    water.record_vote(vote._replace(settled=water.vote.settled, difference=difference))
    return None


def _is_slight(changes: list[Change]) -> bool:
    if any(one.changed >= max(SHARE_OF_A_TILE * one.mapped, PIXELS_OF_A_TILE) for one in changes):
        return False
    return sum(one.changed for one in changes) < SHARE_OF_ALL * sum(one.mapped for one in changes)


def _voting(run: Run) -> Listing:
    return replace(run.passes.listing, passes=voting_passes(run.passes.listing.passes))


def _vote(run: Run, unread: Collection[date]) -> Vote:
    if run.job.mask.water:  # the user's own water needs no passes
        return Vote(digest_of(VOTE_METHOD))
    voting = _voting(run)
    voters = [(scene.id, scene.cloud_cover, run.passes.stamps[scene.id]) for scene in voting.scenes]
    return Vote(digest_of(VOTE_METHOD, voters), is_settled(voting), tuple(sorted(unread)))


def _take_vote(run: Run, grid: Grid) -> Outcome:
    voting = _voting(run)
    voting.require_bands(mask_bands(voting.bands), "the mask")
    return find_water(voting, Masking.of(run.job, grid), run.workers)


def mask_is_whole(folder: Place, cube: Cube) -> bool:
    """The cube has a copy of the mask, and each is checked against the other."""
    water = _readable_mask(folder)
    if not water or water.digest != cube.attributes["water_digest"]:
        return False
    return raster_sizes(water.path / "surface") == raster_sizes(cube.path / "surface")


def mended_mask(output: Output, cube: Cube) -> WaterMask:
    water = _readable_mask(output.folder)
    copy = cube.path / "surface"
    if (
        not water
        or water.digest != cube.attributes["water_digest"]
        or _size(water.path / "surface") < _size(copy)
    ):
        log.warning("%s is missing or damaged, and is made again from the cube.", output.folder / WATER)
        restored = NewMask(read_surfaces(cube.path), Vote())
        if not restored.surfaces.cells:
            raise DamagedStoreError(copy)
        water = _replace_mask(output, restored, cube.recipe, cube.attributes["water_digest"], cube.tiling)
    original = water.path / "surface"
    if raster_sizes(original) != raster_sizes(copy):
        original.copy_to(copy, output.confirm)
    return water


def _size(raster: Place) -> int:
    return sum(raster_sizes(raster).values())


def _readable_mask(folder: Place) -> WaterMask | None:
    try:
        water = WaterMask(folder / WATER)
    except DamagedStoreError:
        return None
    if water.stored_bytes in (None, _size(water.path / "surface") + _size(water.path / "water")):
        return water
    return None


def _replace_mask(
    output: Output, new: NewMask, recipe: Mapping[str, object], digest: str, tiling: Tiling
) -> WaterMask:
    with output.stage() as stage:
        write_water_mask(stage / WATER, new.surfaces, recipe, new.vote, digest=digest, tiling=tiling)
        output.replace(stage, [WATER])
    return WaterMask(output.folder / WATER, new.surfaces)


def _require_water(surfaces: SurfaceMap, listing: Listing) -> None:
    counts = surfaces.census.pixels
    water = counts[Surface.water] + counts[Surface.narrow_water]
    if water or (counts[Surface.unknown] and not counts[Surface.land]):
        return
    if counts[Surface.unknown] > UNSEEN_SHARE * counts[Surface.land] and not is_settled(listing):
        raise UnfinishedError(
            f"No water to map yet: all that the {len(listing)} passes show clear is land, and the rest lies under "
            "cloud or ice. Run again once there are more passes, or give your own water as `mask.water`."
        )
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
