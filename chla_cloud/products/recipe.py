"""The settings that the fixed mask and the cube are tied to. A job that changes one needs `--reprocess`."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import shapely

from chla_cloud.errors import InputError
from chla_cloud.imagery.water.user_masks import is_raster
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import area_outline
from chla_cloud.models.recipes import METHODS
from chla_cloud.products.key import Key
from chla_cloud.store.cube import Cube
from chla_cloud.store.ownership import STATE

if TYPE_CHECKING:
    from chla_cloud.products.run import Run

SHAPES = f"{STATE}/shapes"
SAME_PLACE = 1e-5  # degrees, about a metre
FILES = ("area", "mask.water", "mask.exclude")


class JobRecipe:
    """Files count by their content, so they may move."""

    def __init__(self, run: "Run") -> None:
        self.run, self.job = run, run.job
        paths = {"mask.water": self.job.mask.water, "mask.exclude": self.job.mask.exclude}
        self._masks = {name: path for name, path in paths.items() if path}
        self._is_same: dict[tuple[str, str], bool] = {}  # by setting and stored name

    @cached_property
    def of_water(self) -> dict[str, Any]:
        """All in the job that the fixed mask depends on."""
        job = self.job
        shapes = {name: _shape_name(shape) for name, shape in self._shapes.items()}
        rasters = {name: _file_digest(path) for name, path in self._masks.items() if is_raster(path)}
        settings = {"sensor": job.sensor, "resolution": job.pixel_size, "mask.shore_m": job.mask.shore_m}
        return dict.fromkeys(FILES) | shapes | rasters | settings

    @property
    def of_cube(self) -> dict[str, Any]:
        own = {"first day": str(self.job.first_day), "mask.max_swir": self.job.mask.max_swir}
        return self.of_water | own | {"model": self.model_setting}

    @property
    def model_setting(self) -> str:
        """What the job asks for, not the samples that it happens to have: those may grow."""
        job = self.job
        if job.model not in ("general", *METHODS):
            return self.run.calibration.given_model.digest
        changed = [
            f"{section}.{name} {value}"
            for section, settings in (("training", job.training), ("matchup", job.matchup))
            for name, value in settings.model_dump(exclude_defaults=True).items()
        ]
        return f"{job.model} with {', '.join(changed)}" if changed and job.model != "general" else job.model

    def water_changes(self, stored: Mapping[str, Any]) -> list[str]:
        """The settings in which the job differs from a stored recipe."""
        unmoved = {name: stored[name] for name in self._shapes if self._has_shape(name, stored[name])}
        return _differences(self.of_water | unmoved, stored)

    def cube_changes(self, cube: Cube) -> list[str]:
        wanted: dict[str, Any] = {"mask.max_swir": self.job.mask.max_swir}
        if not self._has_model_of(cube):
            wanted["model"] = self.model_setting
        return self.water_changes(cube.recipe) + _differences(wanted, cube.recipe)

    def migrated(self, cube: Cube) -> dict[str, Any]:
        """The recipe of a cube of format 1 or 2 that fits the job."""
        if self._names_samples(cube):
            return cube.recipe | {"model": self.model_setting}
        return cube.recipe

    def record_shapes(self) -> None:
        """They tell a file that was merely saved again from one that was changed."""
        for name, shape in self._shapes.items():
            self.run.output.write(f"{SHAPES}/{self.of_water[name].split()[-1]}.wkb", shape.wkb)

    @cached_property
    def _shapes(self) -> dict[str, shapely.Geometry]:
        masks = {name: area_outline(path) for name, path in self._masks.items() if not is_raster(path)}
        return {"area": self.run.area} | masks

    def _has_shape(self, name: str, stored: str | None) -> bool:
        if stored is None or stored == self.of_water[name]:
            return stored is not None
        if (name, stored) not in self._is_same:
            self._is_same[name, stored] = _is_same_shape(self.job, self._shapes[name], stored)
        return self._is_same[name, stored]

    def _has_model_of(self, cube: Cube) -> bool:
        if self.model_setting in (cube.recipe["model"], cube.attributes["model_sha256"]):
            return True
        is_general = self.job.model in ("auto", "general") and cube.attributes["model_kind"] == "general"
        return is_general or self._names_samples(cube)

    def _names_samples(self, cube: Cube) -> bool:
        """Formats 1 and 2 named the samples in place of the training settings."""
        return cube.recipe["model"].startswith(f"{self.job.model} on samples")


def refuse_changes(changed: list[str], cube: Cube) -> None:
    if changed:
        raise InputError(
            f"The job's {' and '.join(changed)} changed since {cube.path} was built, and one cube must be made "
            "one way. Run `chla map --reprocess` to rebuild it, or choose another `output`."
        )


def _differences(wanted: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    def key(recipe: Mapping[str, Any]) -> Key:
        settings = {name: recipe[name] for name in wanted if name not in FILES}
        return Key(1, settings, {name: recipe[name] for name in wanted if name in FILES})

    return key(wanted).differences(key(stored))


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
