"""Opening the cube for analysis. A run may be changing it meanwhile: a read is right, or an error."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import dask.array
import numpy as np
import xarray as xr

from chla_cloud.errors import UnfinishedError
from chla_cloud.imagery.water.surface import is_mapped
from chla_cloud.job.flags import NOT_WATER
from chla_cloud.job.job import Job
from chla_cloud.models.prediction import with_interval
from chla_cloud.store import zarr_layout
from chla_cloud.store.cube import RASTERS, Cube
from chla_cloud.store.journal import JOURNAL, pending_steps
from chla_cloud.store.places import ZARR_ROOT, Place, place_of
from chla_cloud.store.zarr_layout import CUBE

Result = TypeVar("Result")

DAYS_PER_CHUNK = 32


class Whereabouts(NamedTuple):
    """Where the cube's parts are at one moment. Until a change has ended, its new parts are read from its stage."""

    journal: bytes | None
    cube: Place
    records: Place
    revised: tuple[int, ...] = ()  # the slots whose values lie beside the records

    @classmethod
    def of(cls, folder: Place) -> "Whereabouts":
        journal = (folder / JOURNAL).read()
        sources = {step.target: folder / step.source for step in pending_steps(journal)}
        if CUBE in sources and (sources[CUBE] / ZARR_ROOT).exists():
            return cls(journal, sources[CUBE], sources[CUBE])
        if slots := [int(name.rpartition("/")[2]) for name in sources if name.startswith(f"{CUBE}/chla/")]:
            return cls(journal, folder / CUBE, sources[f"{CUBE}/observed"].parent, tuple(slots))
        return cls(journal, folder / CUBE, folder / CUBE)


def _undisturbed(
    folder: Place, before: Whereabouts, read: Callable[[Whereabouts], Result]
) -> tuple[Result, Whereabouts]:
    """Read again until nothing has changed meanwhile."""
    while True:
        try:
            result = read(before)
        except Exception:
            if (after := Whereabouts.of(folder)) == before:
                raise
        else:
            if (after := Whereabouts.of(folder)) == before:
                return result, after
        before = after


def open_cube(
    output: str | os.PathLike[str] | Job, *, chunks: tuple[int, int, int] | None = None
) -> xr.Dataset:
    """The observed days of a job's output, lazily, with `chla_low` and `chla_high` added.

    The default `chunks` (days, rows, columns) suit statistics along time: they need no rechunk across space.
    """
    cube, days = describe_cube(output.folder if isinstance(output, Job) else place_of(output))
    chunks = chunks or (DAYS_PER_CHUNK, zarr_layout.CHUNK, zarr_layout.CHUNK)
    token = dask.base.tokenize(days.identity, days.slots, cube.item_ids.values.tolist(), chunks)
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

    def describe(at: Whereabouts) -> tuple[xr.Dataset, np.ndarray]:
        zarr_layout.open_store(at.records)
        stored = zarr_layout.open_dataset(at.records, chunks=None)
        slots = np.flatnonzero(stored.observed.values)
        cube = stored.isel(time=slots)
        for name in cube.variables.keys() - {*RASTERS, "surface"}:
            cube.variables[name].load()
        return cube, slots

    (cube, slots), at = _undisturbed(folder, Whereabouts.of(folder), describe)
    return cube, ObservedDays(folder, cube.attrs["id"], slots, at, int(slots.max(initial=-1)))


class ObservedDays:
    """Reads some days of one cube. Windows with no water are not read."""

    def __init__(self, folder: Place, identity: str, slots: np.ndarray, at: Whereabouts, last: int) -> None:
        self.folder, self.identity, self.slots, self.at, self.last = folder, identity, slots, at, last

    def select(self, chosen: Any) -> "ObservedDays":
        return ObservedDays(self.folder, self.identity, self.slots[chosen], self.at, self.last)

    def surface(self, window: tuple[slice, ...]) -> np.ndarray:
        return self._checked(lambda at: np.asarray(self._array(at, at.cube / "surface")[window]))

    def read(self, name: str, days: slice, window: tuple[slice, ...]) -> np.ndarray:
        """Of any daily array. `window` slices its other axes."""
        return self._checked(lambda at: self._read(at, name, self.slots[days], window))

    def _checked(self, read: Callable[[Whereabouts], np.ndarray]) -> np.ndarray:
        opened = self.at

        def read_same_cube(at: Whereabouts) -> np.ndarray:
            if at != opened:
                cube = Cube(at.records)
                if cube.attributes["id"] != self.identity or not cube.array("observed")[:][self.slots].all():
                    raise UnfinishedError(
                        f"The cube in {self.folder} was rebuilt, or had days taken out, after it was opened. "
                        "Open it again."
                    )
            return read(at)

        values, self.at = _undisturbed(self.folder, opened, read_same_cube)
        return values

    def _read(self, at: Whereabouts, name: str, slots: np.ndarray, window: tuple[slice, ...]) -> np.ndarray:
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
            np.copyto(values, NOT_WATER, where=~mapped)  # tiles without water store nothing
        return values

    def _array(self, at: Whereabouts, path: Place) -> Any:
        return _open_array(path, self.identity, at.journal, self.last)


@lru_cache(maxsize=32)
def _open_array(path: Place, *version: Any) -> Any:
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
