"""One NetCDF file or Zarr store: its Chl-a as (time, y, x) in mg/m3."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.quantities import CHLA
from chla_cloud.sources.cubes.cf_axes import Plane, plane_of
from chla_cloud.sources.cubes.cf_time import Period, axis_periods, file_period, time_axis
from chla_cloud.sources.cubes.cf_values import Decoding, UnitFactor, bad_meanings, flagged_bad

log = logging.getLogger(__name__)

PLAIN_NAMES = ("chla", "chlor_a", "chl", "chl_a")
STANDARD_NAME = re.compile(r"mass_concentration_of_\w*chlorophyll(_a)?_in_sea_water")
NO_CONCENTRATION = re.compile(r"err|unc|flag|bias|rms|std|count|nobs|anom|quality|mask|grad", re.IGNORECASE)
CLEAREST = 0.015  # mg/m3; the middle of an ocean gyre has more
PROBE = (5, 200, 200)  # about so many steps, rows and columns are checked


def open_dataset(path: Path) -> xr.Dataset:
    try:
        engine = "zarr" if path.is_dir() else "netcdf4"
        return xr.open_dataset(
            path, engine=engine, decode_coords="all", decode_times=False, decode_timedelta=False, cache=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF or Zarr: {error}. Check the path.") from None


def chla_variables(dataset: xr.Dataset, is_chla: Callable[[str], object]) -> list[str]:
    """The variables that may be Chl-a, by the surest sign that any of them shows."""
    maps = [name for name in map_variables(dataset) if not NO_CONCENTRATION.search(name)]
    standard = [
        name for name in maps if STANDARD_NAME.fullmatch(str(dataset[name].attrs.get("standard_name")))
    ]
    plain = [name for name in maps if name.lower() in PLAIN_NAMES]
    named = [
        name for name in maps if re.match(r"chl\d", name, re.IGNORECASE) or is_chla(name.replace("_", " "))
    ]
    return plain or standard or named


def map_variables(dataset: xr.Dataset) -> list[str]:
    return [str(name) for name, array in dataset.data_vars.items() if array.ndim >= 2]


def require_variable(dataset: xr.Dataset, path: Path, variable: str | None, likely: list[str]) -> str:
    maps = map_variables(dataset)
    choices = (
        [variable] if variable else likely or [name for name in maps if dataset[name].squeeze().ndim >= 2]
    )
    if len(choices) != 1 or choices[0] not in maps:
        raise InputError(
            f"Say which variable of {path} is Chl-a, with --variable. {suggest(variable or '', maps)}"
        )
    return choices[0]


@dataclass(frozen=True)
class CubeFile:
    """Nothing is read until it is sliced."""

    stored: xr.DataArray
    flags: list[xr.DataArray]  # those that can reject a value
    decoding: Decoding
    periods: list[Period]
    plane: Plane

    @classmethod
    def of(
        cls, dataset: xr.Dataset, path: Path, variable: str, unit_factor: UnitFactor, day_first: bool | None
    ) -> Self:
        try:
            if "observed" in dataset[variable].coords:  # one of ours, where other days may be half written
                dataset = dataset.isel(time=dataset.observed.values)
            values = dataset[variable]
            plane, axis = plane_of(dataset, values), time_axis(dataset, values)
            periods = (
                [file_period(dataset.attrs, path, day_first)] if axis is None else axis_periods(dataset, axis)
            )
            steps = str(axis.dims[0]) if axis is not None and axis.size > 1 else None
            ancillary = str((values.encoding | values.attrs).get("ancillary_variables", "")).split()
            flags = [dataset[name] for name in ancillary if name in dataset and bad_meanings(dataset[name])]
            return cls(
                _arranged(values, steps, plane),
                [_arranged(own, steps, plane) for own in flags],
                Decoding.of(values, unit_factor),
                periods,
                plane,
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (ValueError, OverflowError, IndexError) as error:
            raise InputError(
                f"{path} describes its values or axes in a way that CF does not: {error}."
            ) from None

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.periods), len(self.plane.rows.centres), len(self.plane.columns.centres)

    @property
    def chunks(self) -> dict[str, int]:
        """What must be decoded at once, by the dimensions time, row and column."""
        return self.stored.encoding["own_chunks"]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        try:
            block = self.decoding(_cut(self.stored, key).values)
            for flags in self.flags:
                np.copyto(block, np.nan, where=flagged_bad(_cut(flags, key)).values)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Cannot read {self.stored.encoding.get('source')} ({error}). Download it again."
            ) from None
        return block

    def check(self, path: Path) -> None:
        """Say what a few steps show to be wrong with the file's own description, and which flags are obeyed."""
        key = tuple(
            slice(None, None, max(size // few, 1)) for size, few in zip(self.shape, PROBE, strict=True)
        )
        stored = _cut(self.stored, key).values
        self._check_level(stored, path)
        stored = stored[np.abs(stored) < 90]  # beyond lies fill, and nothing that could be a logarithm
        if not stored.size:
            return
        if self.decoding.base is None and ((stored < 0) & (stored > -5) & (stored != -1)).mean() > 0.2:
            raise InputError(
                f"Much of {self.stored.name} in {path} is negative, as logarithms and anomalies are. If it holds "
                "logarithms, set its units to log10(mg m-3) or ln(mg m-3)."
            )
        if np.isnan(self.decoding.as_stated(stored)).all() and np.ptp(stored):
            raise InputError(
                f"{self.stored.name} in {path} lies outside its own valid range. Mend that attribute."
            )
        for flags in self.flags:
            log.info("Values are left out where %s says %s.", flags.name, " or ".join(bad_meanings(flags)))

    def _check_level(self, stored: np.ndarray, path: Path) -> None:
        stated, name = self.decoding.as_stated(stored), self.stored.name
        if self.decoding.base is None and (stated == 0).any():
            log.warning("%s has values of exactly 0, which no water has. They count as missing.", name)
        distinct = np.unique(stated[(stated > 0) & (stated < 1e19)])  # so that a fill counts once
        if self.decoding.base is not None:
            distinct = distinct[distinct > 1e-8]
        if len(distinct) > 2 and not CLEAREST <= np.median(distinct) <= CHLA.plausible_median[1]:
            raise InputError(
                f"{name} in {path} would be typically {np.median(distinct):.3g} mg/m3, which no water has. "
                "Check its units and scale_factor, and --variable."
            )


def _arranged(array: xr.DataArray, steps: str | None, plane: Plane) -> xr.DataArray:
    """With the dimensions time, row and column, as far as it has them, and still unread."""
    names = {steps: "time", plane.rows.dim: "row", plane.columns.dim: "column"}
    others = [dim for dim in array.dims if dim not in names]
    if several := [str(dim) for dim in others if array.sizes[dim] > 1]:
        raise InputError(
            f"{array.name} has several steps along {', '.join(several)}. If that is depth, save the surface layer "
            "alone; if it is time, give it units like 'days since 2000-01-01'."
        )
    chunks = array.encoding.get("preferred_chunks", {})
    array = array.drop_vars(list(array.coords)).isel(dict.fromkeys(others, 0))
    array = array.isel({axis.dim: axis.order for axis in (plane.rows, plane.columns)}, missing_dims="ignore")
    array = array.rename({dim: names[str(dim)] for dim in array.dims if dim != names[str(dim)]})
    array.encoding["own_chunks"] = {name: chunks.get(dim, 1) for dim, name in names.items()}
    return array


def _cut(array: xr.DataArray, key: tuple[slice, ...]) -> xr.DataArray:
    dims = ("time", "row", "column")
    part = array.isel(dict(zip(dims, key, strict=True)), missing_dims="ignore").load()
    return part.expand_dims([dim for dim in dims if dim not in part.dims]).transpose(*dims)
