"""CF NetCDF files in which only the chunks that hold values are stored."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from chla_cloud.report.pieces import SMALL_CELL, Pieces


def write_netcdf(dataset: xr.Dataset, rasters: Mapping[str, Pieces], path: Path) -> None:
    """The values of the variables named in `rasters` come from there."""
    described = _for_cf(dataset.drop_vars(rasters))
    encoding: dict[Any, dict[str, Any]] = {name: {"_FillValue": None} for name in described.indexes}
    for name, variable in described.variables.items():
        if variable.dtype.kind == "M":
            variable.attrs["units_metadata"] = "leap_seconds: none"
            encoding[name] = {"units": "seconds since 1970-01-01", "dtype": "float64", "_FillValue": None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "endian-ness")  # Zarr calls the native order by its name
        described.to_netcdf(path, encoding=encoding, engine="netcdf4")

    with netCDF4.Dataset(path, "a") as file:
        if "coordinates" in file.ncattrs():  # xarray lists here those that no variable has yet
            file.delncattr("coordinates")
        for name, pieces in rasters.items():
            variable = dataset.variables[name]
            labels = [
                str(label)
                for label, own in described.coords.items()
                if label not in described.dims and set(own.dims) <= set(variable.dims)
            ]
            own = {"grid_mapping": "spatial_ref", "coordinates": " ".join(labels)}
            _write_raster(file, name, variable, pieces).setncatts(
                _attributes(variable.attrs | own, variable.dtype)
            )


def _for_cf(dataset: xr.Dataset) -> xr.Dataset:
    dataset = dataset.drop_encoding().copy()
    if "spatial_ref" in dataset.coords:
        dataset = dataset.reset_coords("spatial_ref")
    if "season" in dataset.coords:  # a CF coordinate variable is numeric, and names go beside it
        names = dataset.season.values.astype(object)
        numbered = "season", np.arange(1, len(names) + 1), {"long_name": "season number"}
        dataset = dataset.assign_coords(
            season=numbered, season_name=("season", names, {"long_name": "season"})
        )
    texts = {name: own.astype(object) for name, own in dataset.variables.items() if own.dtype.kind == "T"}
    dataset = dataset.assign_coords(texts)
    for variable in dataset.variables.values():
        variable.attrs = _attributes(variable.attrs, variable.dtype)
    dataset.attrs = _attributes(dataset.attrs, None)
    return dataset


def _attributes(attributes: Mapping[Any, Any], dtype: np.dtype | None) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for name, value in attributes.items():
        if name in ("flag_values", "flag_masks"):
            stored[name] = np.array(value, dtype)
        elif isinstance(value, dict | bool):
            stored[name] = json.dumps(value)
        elif value is not None and not (isinstance(value, str) and value == ""):
            stored[name] = value
    return stored


def _write_raster(
    file: netCDF4.Dataset, name: str, variable: xr.Variable, pieces: Pieces
) -> netCDF4.Variable:
    leading = list(variable.shape[:-2])
    if pieces.steps:
        leading[0] = min(pieces.steps, leading[0]) if pieces.cell == SMALL_CELL else 1
    stored = file.createVariable(
        name,
        pieces.fill.dtype,
        tuple(map(str, variable.dims)),
        compression="zlib",
        complevel=1,
        chunksizes=(*leading, *(min(pieces.cell, size) for size in variable.shape[-2:])),
        fill_value=pieces.fill,
    )
    stored.set_auto_maskandscale(False)
    stored.set_var_chunk_cache(size=2**20)  # each chunk is written once, and every variable would keep 16 MB
    batches = [slice(None)]
    if pieces.steps:
        count = variable.shape[0]
        batches = [slice(step, min(step + pieces.steps, count)) for step in range(0, count, pieces.steps)]
    for steps in batches:
        others = (steps, *[slice(None)] * variable.ndim)[: variable.ndim - 2]
        for region in pieces.regions:
            for window, values in pieces.read(region, steps):
                stored[*others, *window.slices] = values
    if pieces.fill.dtype.kind != "f":
        # HDF5 still gives it where nothing is stored, but readers no longer take a count of 0 as missing.
        file.sync()
        stored.delncattr("_FillValue")
    return stored
