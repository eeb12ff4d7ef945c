"""Opening the cube for analysis."""

import os
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from chla_cloud.cube import stores
from chla_cloud.cube.cube import RASTERS
from chla_cloud.flags import NOT_WATER
from chla_cloud.job import Job
from chla_cloud.masks.surface import is_mapped
from chla_cloud.models.prediction import with_interval

DAYS_PER_CHUNK = 32


def open_cube(
    output: str | os.PathLike[str] | Job, *, chunks: tuple[int, int, int] | None = None
) -> xr.Dataset:
    """The observed days of a job's output folder, lazily, with `chla_low` and `chla_high` added.

    The default `chunks` (days, rows, columns) suit statistics along time: they need no rechunk across space.
    """
    path = output.output if isinstance(output, Job) else Path(output).expanduser()
    path = (path if path.name == stores.CUBE else path / stores.CUBE).resolve()
    stores.open_store(path)
    stored = xr.open_zarr(path, chunks=None)
    slots = np.flatnonzero(stored.observed.values)
    cube = stored.isel(time=slots).drop_vars([*RASTERS, "surface"]).load()
    chunks = chunks or (DAYS_PER_CHUNK, stores.CHUNK, stores.CHUNK)
    token = dask.base.tokenize(path, stored.attrs["id"], slots, cube.item_ids.values.tolist(), chunks)
    for name in (*RASTERS, "surface"):
        variable = stored[name]
        source = ObservedDays(path, name, slots) if name in RASTERS else stores.open_raster(path / name)
        data = dask.array.from_array(
            source,
            chunks[-variable.ndim :],
            name=f"{name}-{token}",
            fancy=False,
            meta=np.empty(0, variable.dtype),
        )
        cube[name] = xr.Variable(variable.dims, data, variable.attrs)
    return with_interval(cube.set_coords("spatial_ref"))


class ObservedDays:
    """An array of the cube without its empty days. Windows with no water are not read."""

    def __init__(self, path: Path, name: str, slots: np.ndarray) -> None:
        self.path, self.name, self.slots = path, name, slots
        self.array, self.surface = (stores.open_raster(path / part) for part in (name, "surface"))
        self.shape, self.dtype, self.ndim = (len(slots), *self.array.shape[1:]), self.array.dtype, 3

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.name, self.slots)

    def mapped(self, window: tuple[slice, ...]) -> np.ndarray:
        return is_mapped(np.asarray(self.surface[window]))

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        days, *window = (slice(part, part + 1 or None) if isinstance(part, int) else part for part in key)
        slots = self.slots[days]
        mapped = self.mapped(tuple(window))
        if mapped.any() and slots.size:
            values = np.asarray(self.array.oindex[slots, *window])
        else:
            values = np.full((len(slots), *mapped.shape), self.array.fill_value, self.dtype)
        if self.name == "flags":
            values[:, ~mapped] = NOT_WATER  # tiles without water store nothing
        return values[tuple(0 if isinstance(part, int) else slice(None) for part in key)]
