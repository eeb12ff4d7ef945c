"""Bringing a job's cube up to date, or building a new one beside it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from chla_cloud.cluster import Workers
from chla_cloud.errors import InputError
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.products.mapping import map_passes
from chla_cloud.products.water import build_water_mask, water_recipe
from chla_cloud.sources.listing import Listing
from chla_cloud.sources.scenes import Pass
from chla_cloud.store.cube import Cube, CubeWriter, create_cube
from chla_cloud.store.output import Output
from chla_cloud.store.places import ZARR_ROOT, Place
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, WATER

log = logging.getLogger(__name__)

REBUILDING = ".reprocess"

GetModel = Callable[[WaterMask], Model]


@dataclass(frozen=True)
class Update:
    mapped: list[date]
    withdrawn: list[date]
    failed: dict[date, str]
    observed: int
    model: Model
    in_place: bool = True  # False while a new cube waits beside the old one


def cube_recipe(job: Job, model_name: str) -> dict[str, Any]:
    """What a cube is tied to."""
    own = {"first day": str(job.first_day), "mask.max_swir": job.mask.max_swir, "model": model_name}
    return water_recipe(job) | own


def changes(cube: Cube, recipe: dict[str, Any]) -> list[str]:
    stored = cube.attributes["recipe"]
    return [
        f"{key} (from {stored[key]} to {value})" if len(f"{stored[key]}{value}") < 63 else key
        for key, value in recipe.items()
        if value not in (stored[key], cube.attributes["model_sha256"])
    ]


def passes_due(listing: Listing, observed: dict[date, list[str]]) -> tuple[list[Pass], list[date]]:
    """The passes to map, and the days to take out.

    A day keeps the items that the catalog no longer lists; only a new item has it mapped again.
    """
    forbidden = {
        day for day, ids in observed.items() if any(listing.job.scenes.forbid(day, one) for one in ids)
    }
    due = [p for p in listing if p.day in forbidden or not set(p.item_ids) <= set(observed.get(p.day, ()))]
    return due, sorted(forbidden)


def update_cube(
    listing: Listing,
    model_name: str,
    get_model: GetModel,
    output: Output,
    workers: Workers,
    *,
    reprocess: bool,
) -> Update:
    """`model_name` is what the cube is tied to. The model itself is got only for a new cube."""
    recipe = cube_recipe(listing.job, model_name)
    old = _readable_cube(output.folder)
    output.within(REBUILDING)  # finishes what a dead rebuild had begun
    if not is_being_rebuilt(output.folder, recipe):
        begun = _readable_cube(output.folder / REBUILDING)
        # One for another job is kept, in case that comes back; what an ended one left is not.
        if reprocess or not begun or (old and old.attributes == begun.attributes):
            _clear_rebuild(output)
        if not reprocess:
            update = _update_folder(output, listing, get_model, recipe, workers)
            if not _mend_water_mask(output, listing, recipe, workers):
                return update

    update = _update_folder(output.within(REBUILDING), listing, get_model, recipe, workers, old)
    if update.failed:
        return replace(update, in_place=False)
    output.replace(output.folder / REBUILDING, [WATER, CUBE])
    _clear_rebuild(output)
    return update


def is_being_rebuilt(folder: Place, recipe: dict[str, Any]) -> bool:
    """Whether a new cube of this recipe has been begun beside the old one, and has not yet taken its place."""
    begun = _readable_cube(folder / REBUILDING)
    if not begun or begun.attributes["recipe"] != recipe:
        return False
    return not (old := _readable_cube(folder)) or old.attributes != begun.attributes


def _clear_rebuild(output: Output) -> None:
    output.delete(f"{REBUILDING}/{CUBE}/{ZARR_ROOT}")  # first, so that a half-deleted cube is never resumed
    output.delete(REBUILDING)


def ensure_water_mask(output: Output, listing: Listing, workers: Workers) -> WaterMask:
    """The folder's mask if it fits the job. It is built anew only while no cube depends on it."""
    recipe, folder = water_recipe(listing.job), output.folder
    if (folder / CUBE).exists():
        cube = Cube(folder / CUBE)
        _require_same(cube, recipe)
        water = WaterMask(folder / WATER)
        if water.digest != cube.attributes["water_digest"]:
            raise InputError(f"{water.path} is not the mask of {cube.path}. Run `chla map --reprocess`.")
        return water
    if (folder / WATER).exists() and (water := WaterMask(folder / WATER)).recipe == recipe:
        return water
    return build_water_mask(output, listing, workers)


def _update_folder(
    output: Output,
    listing: Listing,
    get_model: GetModel,
    recipe: dict[str, Any],
    workers: Workers,
    old: Cube | None = None,
) -> Update:
    water = ensure_water_mask(output, listing, workers)
    if not (output.folder / CUBE).exists():
        _start_cube(output, water, get_model(water), recipe, old)
    cube = CubeWriter(output)
    _require_same(cube, recipe)
    model = cube.model()
    due, withdrawn = passes_due(listing, cube.observed())
    cube.withdraw(withdrawn)
    failed = {}
    if due:
        log.info("Mapping %d of %d passes.", len(due), len(listing))
        failed = map_passes(cube, water, model, listing.job, due, workers)
    mapped = [one_pass.day for one_pass in due if one_pass.day not in failed]
    return Update(mapped, withdrawn, failed, len(cube.observed()), model)


def _start_cube(
    output: Output, water: WaterMask, model: Model, recipe: dict[str, Any], old: Cube | None
) -> None:
    with output.stage() as stage:
        create_cube(stage / CUBE, water, model, recipe, successor_to=old)
        output.replace(stage, [CUBE])


def _mend_water_mask(output: Output, listing: Listing, recipe: dict[str, Any], workers: Workers) -> bool:
    """Vote again once a pass that the vote could not read has been mapped. True if the cube must be rebuilt."""
    water, cube = WaterMask(output.folder / WATER), Cube(output.folder / CUBE)
    observed = cube.observed().keys()
    # A rebuild would lose the passes that are no longer listed.
    if observed.isdisjoint(water.unread) or not observed <= {one_pass.day for one_pass in listing}:
        return False
    _clear_rebuild(output)
    beside = output.within(REBUILDING)
    voters = tuple(one_pass for one_pass in listing if one_pass.day <= water.last_voter)
    mended = build_water_mask(beside, replace(listing, passes=voters), workers)
    if mended.digest == water.digest:
        output.replace(beside.folder, [WATER])
        _clear_rebuild(output)
        return False
    log.info(
        "A pass that could not be read when the water was found changes the mask, so the cube is rebuilt."
    )
    _start_cube(beside, mended, cube.model(), recipe, cube)
    return True


def _readable_cube(folder: Place) -> Cube | None:
    try:
        return Cube(folder / CUBE)
    except InputError:
        return None


def _require_same(cube: Cube, recipe: dict[str, Any]) -> None:
    keep = "set `model` to the model.safetensors beside it to keep its calibration, " * (
        "samples" in cube.attributes["recipe"]["model"]
    )
    if changed := changes(cube, recipe):
        raise InputError(
            f"The job's {' and '.join(changed)} changed since {cube.path} was built, and one cube must be made "
            f"one way. Run `chla map --reprocess` to rebuild it, {keep}or choose another `output`."
        )
