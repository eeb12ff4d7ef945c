"""Somebody else's NetCDF or Zarr cube, as a record to analyse."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.field.spelling import name_rank
from chla_cloud.field.values import unit_factor
from chla_cloud.products.records import Record
from chla_cloud.sources.cubes.cube_series import NETCDF_SUFFIXES, cube_files, open_series
from chla_cloud.stats.geography import Geography

WILDCARD = re.compile(r"[*?]")


def is_cube(paths: Sequence[Path]) -> bool:
    """Whether a command's arguments name a cube, and not a job file."""
    first = paths[0]
    is_named_so = first.suffix.lower() in (*NETCDF_SUFFIXES, ".zarr") or WILDCARD.search(str(first))
    return bool(len(paths) > 1 or first.is_dir() or is_named_so)


def cube_name(paths: Sequence[Path]) -> str:
    """That of its file, or of the folder that holds its files."""
    shared = Path(os.path.commonpath([path.resolve() for path in paths]))
    return next(path.stem for path in (shared, *shared.parents) if not WILDCARD.search(str(path))) or "cube"


def foreign_record(path: Path | Sequence[Path], variable: str | None) -> Record:
    """From a file, a Zarr store, or a folder, pattern or list of files that each hold some of the dates."""
    files = cube_files([path] if isinstance(path, Path) else path)
    values, times, (rows, columns, crs) = open_series(files, variable, unit_factor, name_rank)
    coordinates = xr.Dataset(coords={"time": times, rows.name: rows.centres, columns.name: columns.centres})
    coordinates = coordinates.rio.set_spatial_dims(columns.name, rows.name).rio.write_crs(crs)
    coordinates = coordinates.rio.set_spatial_dims(columns.name, rows.name).rio.write_coordinate_system()
    coordinates.spatial_ref.attrs["long_name"] = "coordinate reference system"
    steps = [float(abs(np.diff(axis.centres).mean())) for axis in (rows, columns) if len(axis.centres) > 1]
    if not steps:
        raise InputError(
            f"{files[0]} has one pixel, of no known size. Give a grid, or use cc.trend on the series."
        )
    return Record(
        values=values,
        coordinates=coordinates,
        dims=("time", rows.name, columns.name),
        geography=Geography(rows.centres, columns.centres, crs, (steps[0], steps[-1])),
    )
