"""A cube in one file, or in a folder or pattern of files that each hold some of its dates."""

import glob
import logging
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.progress import with_progress
from chla_cloud.sources.cubes.cf_axes import Plane
from chla_cloud.sources.cubes.cf_time import Period
from chla_cloud.sources.cubes.cf_values import UnitFactor
from chla_cloud.sources.cubes.cube_file import CubeFile, chla_variables, open_dataset, require_variable
from chla_cloud.sources.cubes.tile_cache import TileCache, is_worth_caching
from chla_cloud.sources.name_dates import is_day_first

log = logging.getLogger(__name__)

NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")
PACKED = re.compile(r"\.nc4?\.(gz|bz2|zip)$|\.hdf$", re.IGNORECASE)


class Series(NamedTuple):
    values: CubeFile | TileCache
    times: pd.DatetimeIndex  # the middle of each step, in order
    plane: Plane


def cube_files(paths: Sequence[Path]) -> list[Path]:
    """The NetCDF files and Zarr stores that these files, folders and patterns name."""
    files = []
    for path in map(Path.expanduser, paths):
        matches = [path] if path.exists() else [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207
        found = [file for match in matches for file in (_netcdf_in(match) if _is_folder(match) else [match])]
        if not found:
            raise InputError(f"There is no NetCDF file or Zarr store at {path}. Check the path.")
        files += found
    return sorted({file.resolve(): file for file in files}.values())


def open_series(
    files: Sequence[Path], variable: str | None, unit_factor: UnitFactor, is_chla: Callable[[str], object]
) -> Series:
    day_first = is_day_first(path.stem for path in files)
    variable = _choose_variable(files, variable, is_chla)
    if len(files) == 1:
        only = CubeFile.of(open_dataset(files[0]), files[0], variable, unit_factor, day_first)
        only.check(files[0])
        order = _in_order([(period, files[0]) for period in only.periods])
        if order == sorted(order) and not is_worth_caching(only):
            return Series(only, pd.DatetimeIndex([period.middle for period in only.periods]), only.plane)

    steps: list[tuple[Period, Path]] = []
    cache, plane, without = None, None, []
    for path in with_progress(files, len(files), "Reading the files"):
        with open_dataset(path) as dataset:
            if variable not in dataset:
                without.append(path)
                continue
            file = CubeFile.of(dataset, path, variable, unit_factor, day_first)
            if cache is None or plane is None:
                cache, plane = TileCache(*file.shape[1:]), file.plane
                if len(files) > 1:
                    file.check(path)
            elif not plane.matches(file.plane):
                raise InputError(f"{path} is on another grid than {steps[0][1]}. Give files of one grid.")
            cache.append(file)
            steps += [(period, path) for period in file.periods]
    if without:
        log.warning("Files without %s are left out: %d, such as %s.", variable, len(without), without[0])
    assert cache is not None and plane is not None  # the variable was chosen from one of the files
    order = _in_order(steps)
    cache.reorder(order)
    return Series(cache, pd.DatetimeIndex([steps[step][0].middle for step in order]), plane)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not any(
        (path / name).exists() for name in ("zarr.json", ".zgroup", ".zmetadata")
    )


def _netcdf_in(folder: Path) -> list[Path]:
    """At any depth, since agencies file them by year. Not those that `chla export` made of an earlier analysis."""
    found = []
    for path in folder.rglob("*"):
        parts = path.relative_to(folder).parts
        if any(part.startswith(".") for part in parts):
            continue
        if PACKED.search(path.name) and not path.with_suffix("").exists():
            raise InputError(f"{path} is not plain NetCDF. Unpack or convert it, or move it away.")
        if path.suffix.lower() in NETCDF_SUFFIXES and not (path.parent.parent / "trend.zarr").exists():
            found.append(path)
    return found


def _choose_variable(files: Sequence[Path], variable: str | None, is_chla: Callable[[str], object]) -> str:
    """From the first file that has it: a folder may hold other products too."""
    for path in files:
        with open_dataset(path) as dataset:
            likely = chla_variables(dataset, is_chla)
            if variable in dataset or (likely and not variable):
                return require_variable(dataset, path, variable, likely)
    with open_dataset(files[0]) as dataset:
        return require_variable(dataset, files[0], variable, [])


def _in_order(steps: Sequence[tuple[Period, Path]]) -> list[int]:
    """The steps by date. None may repeat another, or be a mean over others."""
    if not steps:
        raise InputError("The cube has no dates.")
    order = sorted(range(len(steps)), key=lambda step: steps[step][0].middle)
    for (one, path), (other, other_path) in pairwise(steps[step] for step in order):
        short, long = sorted((one, other), key=lambda period: period.length)
        if one.middle == other.middle or (
            long.start < short.middle < long.end and long.length > 2 * short.length
        ):
            where = f"{path} has two steps that" if path == other_path else f"{path} and {other_path} both"
            raise InputError(
                f"{where} cover {short.middle:%Y-%m-%d}. Give each date once, from one product and period."
            )
    return order
