"""Opening the cube for analysis. A run may be changing it meanwhile: a read is right, or an error."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, TypeVar

import dask.array
import numpy as np
import xarray as xr

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.imagery.water.surface import is_mapped
from chla_cloud.imagery.water.surface_map import SurfaceMap
from chla_cloud.job.flags import NOT_WATER
from chla_cloud.job.job import Job
from chla_cloud.models.prediction import with_interval
from chla_cloud.store import zarr_layout
from chla_cloud.store.cube import COLUMNS, RASTERS, Cube
from chla_cloud.store.cube_location import CubeLocation, require_whole, undisturbed
from chla_cloud.store.output import storage_fault
from chla_cloud.store.places import Place, place_of
from chla_cloud.store.water_mask import read_surfaces
from chla_cloud.store.zarr_layout import CUBE

Result = TypeVar("Result")

DAYS_PER_CHUNK = 32


def open_cube(
    output: str | os.PathLike[str] | Job, *, chunks: tuple[int, int, int] | None = None
) -> xr.Dataset:
    """Open the daily cube of a job, lazily.

    It holds only the days that are complete, and reads rightly while a run changes the cube.

    Parameters
    ----------
    output
        The job, its output folder, or the address of that in a bucket.
    chunks
        Days, rows and columns. The default suits statistics along time: they need no rechunk across space.

    Returns
    -------
    xarray.Dataset
        `chla` and `flags` by day, the fixed `surface`, and `chla_low` and `chla_high` if the model has an interval.

    Raises
    ------
    UnfinishedError
        If files of some days are missing or cut. `chla map` maps those days again.
    """
    cube, days = describe_cube(output.folder if isinstance(output, Job) else place_of(output))
    require_whole(days.folder)
    chunks = chunks or (DAYS_PER_CHUNK, zarr_layout.CHUNK, zarr_layout.CHUNK)
    token = dask.base.tokenize(days.identity, days.slots, cube.version.values.tolist(), chunks)
    cube = cube.drop_vars("version")
    cube.item_ids.encoding["source"] = str(days.folder)
    for name in (*RASTERS, "surface"):
        variable = cube[name].variable
        data = dask.array.from_array(
            CubeArray(days, name, variable.shape, variable.dtype),
            chunks[-variable.ndim :],
            name=f"{name}-{token}",
            fancy=False,
            meta=np.empty(0, variable.dtype),
        )
        cube[name] = xr.Variable(variable.dims, data, variable.attrs)
    return with_interval(cube.set_coords("spatial_ref"))


def describe_cube(folder: Place) -> tuple[xr.Dataset, "ObservedDays"]:
    """The observed days with their coordinates loaded, and the reader of their values."""
    folder = folder.parent if folder.name == CUBE else folder

    def describe(at: CubeLocation) -> tuple[xr.Dataset, Cube]:
        described = Cube(at.records)
        if damaged := described.damaged_axes():
            raise UnfinishedError(f"{at.records / damaged[0]} is damaged. `chla map` makes it again.")
        records = described.records
        stored = zarr_layout.open_dataset(at.records, chunks=None)
        cube = stored.isel(time=np.array([described.slot(day) for day in records], int))
        for name in cube.variables.keys() - {*RASTERS, "surface"}:
            cube.variables[name].load()
        methods = np.array([record.method for record in records.values()], "int16")
        versions = np.array([record.inventory.version for record in records.values()], object)
        own = {"method": ("time", methods, COLUMNS["method"].attributes), "version": ("time", versions)}
        return cube.assign_coords(own), described

    (cube, described), at = undisturbed(folder, CubeLocation.of(folder), describe)
    slots = np.array([described.slot(day) for day in described.records], int)
    last = int(slots.max(initial=-1))
    return cube, ObservedDays(
        folder, described.id, described.first_day, described.context_bands, slots, at, last
    )


def job_days(cube: xr.Dataset, job: Job) -> np.ndarray:
    """The positions of the days that the job asks for. Until it is mapped again, its cube may hold others."""
    chosen = [
        job.first_day <= day <= job.last_day and all(job.scenes.allow(day, one) for one in ids.split(","))
        for day, ids in zip(cube.indexes["time"].date, cube.item_ids.values, strict=True)
    ]
    if not any(chosen):
        raise InputError(f"The cube in {job.output} holds none of the job's days. Run `chla map` first.")
    return np.flatnonzero(chosen)


@dataclass
class ObservedDays:
    """Reads some days of one cube. Windows with no water are not read."""

    folder: Place
    identity: str
    first_day: date
    context_bands: tuple[str, ...]
    slots: np.ndarray
    at: CubeLocation
    last: int  # the last observed slot, which an array that was opened earlier may lack

    def select(self, chosen: np.ndarray) -> "ObservedDays":
        return replace(self, slots=self.slots[chosen])

    def surface(self, window: tuple[slice, ...]) -> np.ndarray:
        return self._checked(lambda at: np.asarray(self._array(at, at.cube / "surface")[window]))

    def surfaces(self) -> SurfaceMap:
        """The whole fixed mask. Its `windows` are those that hold something to map."""
        return self._checked(lambda at: read_surfaces(at.cube))

    def read(self, name: str, days: slice, window: tuple[slice, ...]) -> np.ndarray:
        """Of any daily array. `window` slices its other axes."""
        slots = self.slots[days]
        try:
            return self._checked(lambda at: self._read(at, name, slots, window))
        except (RuntimeError, ValueError) as error:
            if storage_fault(error) or isinstance(error, UnfinishedError):
                raise
            if len(slots) == 1:
                raise self.damage(name, int(slots[0])) from None
            for position in range(*days.indices(len(self.slots))):  # to name the day
                self.read(name, slice(position, position + 1), window)
            raise

    def damage(self, name: str, slot: int) -> UnfinishedError:
        """The error for an object that cannot be decoded."""
        day, cube = self.first_day + timedelta(days=slot), Cube(self.at.records)
        return UnfinishedError(
            f"The cube's values of {day} are damaged. Delete {self.at.cube / cube.tree(name, day)}, "
            "and `chla map` maps that day again."
        )

    def path(self, name: str, slot: int) -> Place:
        """The array that holds a day just now. It is valid within `consistently`."""
        return (self.at.records if slot in self.at.revised else self.at.cube) / name

    def consistently(self, read: Callable[["ObservedDays"], Result]) -> Result:
        """Read the cube in a way of one's own, and again if a run changed it meanwhile."""
        return self._checked(lambda at: read(replace(self, at=at)))

    def _checked(self, read: Callable[[CubeLocation], Result]) -> Result:
        opened = self.at

        def read_same_cube(at: CubeLocation) -> Result:
            if at != opened:
                cube = Cube(at.records)
                if cube.id != self.identity or not cube.array("observed")[:][self.slots].all():
                    raise UnfinishedError(
                        f"The cube in {self.folder} was rebuilt, or had days taken out, after it was opened. "
                        "Open it again."
                    )
            return read(at)

        values, self.at = undisturbed(self.folder, opened, read_same_cube)
        return values

    def _read(self, at: CubeLocation, name: str, slots: np.ndarray, window: tuple[slice, ...]) -> np.ndarray:
        array = self._array(at, at.cube / name)
        mapped = (
            is_mapped(np.asarray(self._array(at, at.cube / "surface")[window])) if name in RASTERS else None
        )
        if mapped is not None and not (mapped.any() and slots.size):
            values = np.full((len(slots), *mapped.shape), array.fill_value, array.dtype)
        elif at.revised:
            staged = self._array(at, at.records / name)
            values = np.stack(
                [(staged if slot in at.revised else array)[int(slot), *window] for slot in slots]
            )
        else:
            values = np.asarray(array.oindex[slots, *window])
        if name == "flags" and mapped is not None:
            np.copyto(values, NOT_WATER, where=~mapped)  # chunks without water store nothing
        return values

    def _array(self, at: CubeLocation, path: Place) -> Any:
        return _open_array(path, self.identity, at.journal, self.last)


@lru_cache(maxsize=32)
def _open_array(path: Place, *version: object) -> Any:
    return zarr_layout.open_raster(path)


class CubeArray:
    """One of the cube's rasters, as Dask wants it."""

    def __init__(self, days: ObservedDays, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.days, self.name, self.shape, self.dtype, self.ndim = days, name, shape, dtype, len(shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        parts = tuple(slice(part, part + 1 or None) if isinstance(part, int) else part for part in key)
        values = (
            self.days.surface(parts) if self.ndim == 2 else self.days.read(self.name, parts[0], parts[1:])
        )
        return values[tuple(0 if isinstance(part, int) else slice(None) for part in key)]
