"""Somebody else's NetCDF or Zarr cube, as a record to analyse."""

import uuid
from pathlib import Path

import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.field.columns import chla_rank
from chla_cloud.field.values import unit_factor
from chla_cloud.products.records import Record
from chla_cloud.stats.along_time import dated
from chla_cloud.stats.geography import Geography, spatial_dims


def foreign_record(path: Path, variable: str | None) -> Record:
    try:
        dataset = xr.open_dataset(
            path, engine="zarr" if path.is_dir() else "netcdf4", decode_coords="all", cache=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF or Zarr: {error}. Check the path.") from None
    series = [str(name) for name, array in dataset.data_vars.items() if array.squeeze().ndim >= 2]
    likely = [name for name in series if name.lower() in ("chla", "chlor_a", "chl", "chl_a")]
    likely = likely or [name for name in series if len(series) == 1 or chla_rank(name.replace("_", " "))]
    if (variable is None and len(likely) != 1) or variable not in (None, *series):
        raise InputError(
            f"Say which variable of {path} is Chl-a, with --variable. {suggest(variable or '', series)}"
        )
    values = dataset[variable or likely[0]]
    if "observed" in values.coords:  # one of ours, where other days may be half written
        values = values.isel(time=values.observed.values)
    values = values.rename(
        {dim: "time" for dim in values.indexes if dim != "time" and values[dim].dtype.kind == "M"}
    )
    dims = "time", *spatial_dims(values)
    values, dates = dated(
        values.squeeze([dim for dim in values.dims if dim not in dims and values.sizes[dim] == 1], drop=True)
    )
    if values.ndim > 3:
        raise InputError(
            f"{values.name} has the dimensions {', '.join(map(str, values.dims))}. Save its surface layer alone."
        )
    units = values.attrs.get("units", "mg m-3")
    if not (factor := unit_factor(units)) > 0:
        raise InputError(f"{values.name} is in '{units}', which is no concentration. Convert it to mg m-3.")

    geography = Geography.of(values)
    kept = (
        values.coords.to_dataset()
        .drop_encoding()
        .reset_coords(drop=True)
        .assign_coords(time=dates)
        .drop_attrs()
    )
    kept = (
        kept.rio.set_spatial_dims(dims[2], dims[1]).rio.write_crs(geography.crs).rio.write_coordinate_system()
    )
    kept.spatial_ref.attrs["long_name"] = "coordinate reference system"
    # Never taken as up to date: nothing tells whether the values in a file have changed.
    return Record(
        values.transpose(*dims).variable, kept, dims, geography, uuid.uuid4().hex, {"caution": ""}, factor
    )
