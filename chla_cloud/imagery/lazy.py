"""Masked reflectance as a lazy xarray Dataset."""

from collections.abc import Callable, Sequence
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.job.flags import flag_attributes, has_value
from chla_cloud.job.sensors import Sensor
from chla_cloud.sources.scenes import Pass

CHUNK = 2 * TILE  # the source blocks at a chunk's edge are decoded again for its neighbours


def pass_coordinates(passes: Sequence[Pass]) -> dict[str, Any]:
    return {
        "time": np.array([one_pass.day for one_pass in passes], "datetime64[ns]"),
        "platform": ("time", np.array([one_pass.platform for one_pass in passes], object)),
        "baseline": ("time", np.array([one_pass.baseline for one_pass in passes], object)),
    }


def lazy_reflectance(
    passes: Sequence[Pass],
    sensor: Sensor,
    bands: Sequence[str],
    masking: Masking,
    read_surface: Callable[[Window], np.ndarray],
) -> xr.Dataset:
    """One task reads a chunk of a pass, all its bands together, because the masks need several."""
    grid = masking.grid
    chunks = dask.array.core.normalize_chunks((1, CHUNK, CHUNK), (len(passes), *grid.shape))
    table = np.empty([len(sizes) for sizes in chunks], object)
    for layer, one_pass in zip(table, passes, strict=True):
        layer.fill(one_pass)
    layers = dask.array.map_blocks(
        _read_block,
        dask.array.from_array(table, chunks=1, name=False),
        bands=tuple(bands),
        masking=masking,
        read_surface=read_surface,
        new_axis=0,
        chunks=((len(bands) + 1,), *chunks),
        meta=np.empty((0, 0, 0, 0), "float32"),
    )
    dims = "time", "y", "x"
    variables = {
        band: (dims, layers[i], {"long_name": f"{band} surface reflectance", "units": "1"})
        for i, band in enumerate(bands)
    }
    variables["flags"] = (dims, layers[-1].astype("uint16"), flag_attributes())
    dataset = xr.Dataset(variables, pass_coordinates(passes) | grid.coordinates(), {"sensor": sensor.name})
    for variable in dataset.data_vars.values():
        variable.attrs["grid_mapping"] = "spatial_ref"
    return dataset


def _read_block(
    table: np.ndarray,
    bands: Sequence[str],
    masking: Masking,
    read_surface: Callable[[Window], np.ndarray],
    block_info: Any = None,
) -> np.ndarray:
    (top, bottom), (left, right) = block_info[None]["array-location"][2:]
    window = Window(top, left, bottom, right)
    layers = np.empty((len(bands) + 1, 1, *window.shape), "float32")
    with PassReader(table.item(), masking, bands) as reader:
        for tile in window.split(TILE):
            spectra, flags, core = reader.read(tile, read_surface)
            part, clear = layers[:, 0, *tile.within(window)], has_value(flags[core])
            for band, layer in zip(bands, part, strict=False):
                layer[:] = np.where(clear, spectra[reader.bands.index(band)][core], np.nan)
            part[-1] = flags[core]
    return layers
