"""The settings that the fixed mask and the cube are tied to. A job that changes one needs `--reprocess`."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import shapely

from chla_cloud.errors import InputError
from chla_cloud.imagery.water.user_masks import is_raster
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import area_outline
from chla_cloud.models.recipes import METHODS
from chla_cloud.products.key import Key
from chla_cloud.products.run import Run
from chla_cloud.store.cube import Cube
from chla_cloud.store.ownership import STATE

SHAPES = f"{STATE}/shapes"
SAME_PLACE = 1e-5  # degrees, about a metre
FILES = ("area", "mask.water", "mask.exclude")


def water_recipe(run: Run) -> dict[str, Any]:
    """All in a job that the fixed mask depends on. Files count by their content, so they may move."""
    job = run.job
    files = {name: _shape_name(shape) for name, shape in _shapes(run).items()}
    for name, path in _mask_files(job).items():
        if is_raster(path):
            files[name] = _file_digest(path)
    settings = {"sensor": job.sensor, "resolution": job.pixel_size, "mask.shore_m": job.mask.shore_m}
    return dict.fromkeys(FILES) | files | settings


def cube_recipe(run: Run) -> dict[str, Any]:
    own = {"first day": str(run.job.first_day), "mask.max_swir": run.job.mask.max_swir}
    return water_recipe(run) | own | {"model": model_setting(run)}


def model_setting(run: Run) -> str:
    """What the job asks for, not the samples that it happens to have: those may grow."""
    job = run.job
    if job.model not in ("general", *METHODS):
        return run.calibration.given_model.digest
    changed = [
        f"{section}.{name} {value}"
        for section, settings in (("training", job.training), ("matchup", job.matchup))
        for name, value in settings.model_dump(exclude_defaults=True).items()
    ]
    return f"{job.model} with {', '.join(changed)}" if changed and job.model != "general" else job.model


def water_changes(run: Run, stored: Mapping[str, Any]) -> list[str]:
    """The settings in which the job differs from a stored recipe."""
    wanted = water_recipe(run)
    for name, shape in _shapes(run).items():
        if stored[name] and stored[name] != wanted[name] and _is_same_shape(run.job, shape, stored[name]):
            wanted[name] = stored[name]
    return _differences(wanted, stored)


def cube_changes(run: Run, cube: Cube) -> list[str]:
    wanted: dict[str, Any] = {"mask.max_swir": run.job.mask.max_swir}
    if not _has_the_model(run, cube):
        wanted["model"] = model_setting(run)
    return water_changes(run, cube.recipe) + _differences(wanted, cube.recipe)


def refuse_changes(changed: list[str], cube: Cube) -> None:
    if changed:
        raise InputError(
            f"The job's {' and '.join(changed)} changed since {cube.path} was built, and one cube must be made "
            "one way. Run `chla map --reprocess` to rebuild it, or choose another `output`."
        )


def record_shapes(run: Run) -> None:
    """They tell a file that was merely saved again from one that was changed."""
    for shape in _shapes(run).values():
        run.output.write(f"{SHAPES}/{_shape_name(shape).split()[-1]}.wkb", shape.wkb)


def _differences(wanted: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    def key(recipe: Mapping[str, Any]) -> Key:
        settings = {name: recipe[name] for name in wanted if name not in FILES}
        return Key(1, settings, {name: recipe[name] for name in wanted if name in FILES})

    return key(wanted).differences(key(stored))


def _has_the_model(run: Run, cube: Cube) -> bool:
    job, stored, setting = run.job, cube.recipe["model"], model_setting(run)
    if setting in (stored, cube.attributes["model_sha256"]):
        return True
    if job.model in ("auto", "general") and cube.attributes["model_kind"] == "general":
        return True
    # Formats 1 and 2 named the samples in place of the training settings.
    return re.fullmatch(rf"{re.escape(job.model)} on samples\b.*", stored) is not None


def _mask_files(job: Job) -> dict[str, Path]:
    paths = {"mask.water": job.mask.water, "mask.exclude": job.mask.exclude}
    return {name: path for name, path in paths.items() if path}


def _shapes(run: Run) -> dict[str, shapely.Geometry]:
    masks = {name: area_outline(path) for name, path in _mask_files(run.job).items() if not is_raster(path)}
    return {"area": run.area} | masks


def _measures(shape: shapely.Geometry) -> list[float]:
    centre = shape.centroid
    return [*shape.bounds, centre.x, centre.y]


def _shape_name(shape: shapely.Geometry) -> str:
    """Its bounds, centre and area, and a digest."""
    measures = [f"{measure:.5f}" for measure in _measures(shape)]
    return " ".join([*measures, f"{shape.area:.5g}", hashlib.sha256(shape.wkb).hexdigest()[:16]])


def _is_same_shape(job: Job, shape: shapely.Geometry, stored_name: str) -> bool:
    """To about a metre: rounding, or another version of GEOS or PROJ, moves the vertices."""
    words = stored_name.split()
    if len(words) == 1:  # a raster
        return False
    stored = shapely.from_wkb((job.folder / f"{SHAPES}/{words[-1]}.wkb").read(), on_invalid="ignore")
    if stored is not None:
        return all(
            one.buffer(SAME_PLACE, 1).covers(other) for one, other in ((shape, stored), (stored, shape))
        )
    *measures, area = map(float, words[:7])
    moved = max(abs(old - new) for old, new in zip(measures, _measures(shape), strict=True))
    return moved <= 2 * SAME_PLACE and abs(area - shape.area) <= 1e-4 * area + shape.length * SAME_PLACE / 20


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read the mask {path}: {error.strerror}. Check the path.") from None
