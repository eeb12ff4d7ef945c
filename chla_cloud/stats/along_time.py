"""Running a kernel along the time series of every pixel of a DataArray."""

from collections.abc import Callable

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.jit import subkernel

BLOCK_BYTES = 2**28
PIXELS_AT_A_TIME = 64


def dated(values: xr.DataArray) -> tuple[xr.DataArray, pd.DatetimeIndex]:
    """The array with time first, and its dates."""
    if not isinstance(values, xr.DataArray):
        raise InputError(f"Expected a DataArray, like cube.chla, not a {type(values).__name__}.")
    index = values.indexes.get("time") if "time" in values.dims else None
    if isinstance(index, xr.CFTimeIndex):
        index = index.to_datetimeindex(unsafe=True, time_unit="s")
    if not isinstance(index, pd.DatetimeIndex) or index.hasnans or index.empty:
        raise InputError("The array needs a `time` dimension with a date at every step. Rename or assign it.")
    return values.transpose("time", ...), index


def along_time(
    values: xr.DataArray, function: Callable[[np.ndarray], np.ndarray], outputs: int
) -> xr.DataArray:
    """Apply a function from (time, pixel) to (output, pixel). Lazy in, lazy out."""
    if "output" in (*values.dims, *values.coords):
        raise InputError("The array has a coordinate named 'output', which the results need. Rename it.")
    dtype = np.dtype("float64" if values.dtype == "float64" else "float32")

    def apply(block: np.ndarray) -> np.ndarray:
        series = np.ascontiguousarray(block, dtype).reshape(len(block), -1)
        return function(series).reshape(outputs, *block.shape[1:])

    data = values.data
    if isinstance(data, dask.array.Array):
        if len(data) * np.prod(data.chunksize[1:]) * data.itemsize > BLOCK_BYTES:
            data = data.rechunk((-1, *["auto"] * (data.ndim - 1)), block_size_limit=BLOCK_BYTES)
        data = data.rechunk({0: -1})
        result = data.map_blocks(
            apply, chunks=((outputs,), *data.chunks[1:]), meta=np.empty((0,) * data.ndim, dtype)
        )
    else:
        result = apply(np.asarray(data))
    coordinates = {
        name: coordinate for name, coordinate in values.coords.items() if "time" not in coordinate.dims
    }
    return xr.DataArray(result, coordinates, ("output", *values.dims[1:]))


def keep_provenance(result: xr.Dataset, source: xr.DataArray) -> xr.Dataset:
    """Where the values lie, and the model's caution."""
    mapping = source.encoding.get("grid_mapping") or source.attrs.get("grid_mapping") or "spatial_ref"
    for variable in result.data_vars.values():
        if mapping in result.coords:
            variable.attrs["grid_mapping"] = mapping
        if "comment" in source.attrs:
            variable.attrs["comment"] = source.attrs["comment"]
    return result


def grouped(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct labels, the steps in order of label, and where each label's steps start and end."""
    distinct, counts = np.unique(labels, return_counts=True)
    return distinct, np.argsort(labels, kind="stable"), np.concatenate(([0], np.cumsum(counts)))


@subkernel
def load_pixels(series: np.ndarray, steps: np.ndarray, first: int, block: np.ndarray) -> int:
    """Copy the next few pixels' series into the rows of `block`, and say how many there were."""
    count = min(len(block), series.shape[1] - first)
    for position in range(len(steps)):
        row = series[steps[position], first : first + count]
        for pixel in range(count):
            block[pixel, position] = row[pixel]
    return count
