"""Bringing a job's cube up to date, or building a new one beside it."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from chla_cloud.catalog.listing import Listing
from chla_cloud.cluster import Workers
from chla_cloud.cube import stores
from chla_cloud.cube.cube import Cube
from chla_cloud.cube.mapping import Mapper, map_passes
from chla_cloud.cube.stores import CUBE, WATER
from chla_cloud.cube.water_store import WaterMask, build_water_mask, water_recipe
from chla_cloud.errors import InputError
from chla_cloud.imagery.reader import Masking
from chla_cloud.models.model import Model

log = logging.getLogger(__name__)

STAGING = ".reprocess"
WHOLE = "whole"  # a file in the staging folder, once its stores are ready to move

GetModel = Callable[[WaterMask], Model]


@dataclass(frozen=True)
class Update:
    mapped: list[date]
    withdrawn: list[date]
    failed: dict[date, str]
    observed: int
    model: Model
    in_place: bool = True  # False while a new cube waits beside the old one


def update_cube(
    listing: Listing, model_name: str, get_model: GetModel, workers: Workers, *, reprocess: bool
) -> Update:
    """`model_name` is what the cube is tied to. The model itself is got only for a new cube."""
    job = listing.job
    recipe = water_recipe(job, listing.area) | {
        "first day": str(job.first_day),
        "mask.max_swir": job.mask.max_swir,
        "model": model_name,
    }
    staging = job.output / STAGING
    if (staging / WHOLE).exists():
        _move_staged(staging)
    resumable = (staging / CUBE).exists() and Cube(staging / CUBE).attributes["recipe"] == recipe
    if not (reprocess or resumable):
        return _update_folder(job.output, listing, get_model, recipe, workers)

    if not resumable:
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
    update = _update_folder(staging, listing, get_model, recipe, workers)
    if update.failed:
        return replace(update, in_place=False)
    (staging / WHOLE).touch()
    _move_staged(staging)
    return update


def ensure_water_mask(folder: Path, listing: Listing, workers: Workers) -> WaterMask:
    """The folder's mask if it fits the job. It is built anew only while no cube depends on it."""
    recipe = water_recipe(listing.job, listing.area)
    if (folder / CUBE).exists():
        cube = Cube(folder / CUBE)
        _require_same(cube, recipe)
        water = WaterMask.open(folder / WATER)
        if water.digest != cube.attributes["water_digest"]:
            raise InputError(f"{water.path} is not the mask of {cube.path}. Run `chla map --reprocess`.")
        return water
    if (folder / WATER).exists() and (water := WaterMask.open(folder / WATER)).recipe == recipe:
        return water
    return build_water_mask(folder / WATER, listing, workers)


def _update_folder(
    folder: Path, listing: Listing, get_model: GetModel, recipe: dict[str, Any], workers: Workers
) -> Update:
    job = listing.job
    water = ensure_water_mask(folder, listing, workers)
    cube = (
        Cube(folder / CUBE)
        if (folder / CUBE).exists()
        else Cube.create(folder / CUBE, water, get_model(water), recipe)
    )
    _require_same(cube, recipe)
    model = cube.model()

    observed = cube.observed()
    withdrawn = [day for day, ids in observed.items() if any(job.scenes.forbid(day, one) for one in ids)]
    cube.withdraw(withdrawn)
    # A day keeps the items that the catalog no longer lists; only a new item has it mapped again.
    due = [p for p in listing if p.day in withdrawn or not set(p.item_ids) <= set(observed.get(p.day, ()))]
    failed = {}
    if due:
        log.info("Mapping %d of %d passes.", len(due), len(listing))
        masking = Masking.of(job, water.grid)
        failed = map_passes(cube, Mapper(water, masking, model, job.device), due, workers)
    mapped = [one_pass.day for one_pass in due if one_pass.day not in failed]
    return Update(mapped, withdrawn, failed, len(cube.observed()), model)


def _require_same(cube: Cube, recipe: dict[str, Any]) -> None:
    stored = cube.attributes["recipe"]
    changes = [
        f"{key} (from {stored[key]} to {value})" if len(f"{stored[key]}{value}") < 63 else key
        for key, value in recipe.items()
        if value not in (stored[key], cube.attributes["model_sha256"])
    ]
    keep = "set `model` to the model.safetensors beside it to keep its calibration, " * (
        "samples" in stored["model"]
    )
    if changes:
        raise InputError(
            f"The job's {' and '.join(changes)} changed since {cube.path} was built, and one cube must be made "
            f"one way. Run `chla map --reprocess` to rebuild it, {keep}or choose another `output`."
        )


def _move_staged(staging: Path) -> None:
    for name in (WATER, CUBE):
        if (staging / name).exists():
            stores.move_into_place(staging / name, staging.parent / name)
    shutil.rmtree(staging)
