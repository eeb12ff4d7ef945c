"""The stackstac cube of a job's passes.

stackstac builds the array. It is given one corrected item a pass and our reader, because on its own it
misreads current items: their scaling, their nodata, their CRS, and files of several bands.
"""

import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import TILE, Grid, Window
from chla_cloud.imagery.lazy import pass_coordinates
from chla_cloud.imagery.scene_reader import SceneReader
from chla_cloud.job.sensors import Sensor
from chla_cloud.sources.scenes import Pass


def stack_passes(passes: Sequence[Pass], sensor: Sensor, bands: Sequence[str], grid: Grid) -> xr.DataArray:
    try:
        import stackstac
    except ImportError:
        raise InputError("This needs stackstac. Install chla-cloud with its `stackstac` extra.") from None

    run = uuid.uuid4().hex
    # Any grid of the right shape will do: the reader and the coordinates hold the true one.
    bounds = 0, 0, grid.width, grid.height
    items = [
        {
            "id": ",".join(one_pass.item_ids),
            "properties": {"datetime": f"{one_pass.day}T00:00:00Z", "proj:epsg": 3857, "proj:bbox": bounds},
            "assets": {band: {"href": f"{run}/{index}/{band}"} for band in bands},
        }
        for index, one_pass in enumerate(passes)
    ]
    cube = stackstac.stack(
        items,
        assets=list(bands),
        epsg=3857,
        resolution=1,
        bounds=bounds,
        chunksize=TILE,
        dtype="float32",
        fill_value=np.float32("nan"),
        rescale=False,
        xy_coords=False,
        properties=False,
        band_coords=False,
        reader=partial(_BandReader, tuple(passes), grid),
    )
    cube = cube.drop_vars("epsg").assign_coords(pass_coordinates(passes) | grid.coordinates())
    cube.attrs = {
        "sensor": sensor.name,
        "crs": grid.crs,
        "transform": grid.transform,
        "resolution": grid.pixel_size,
    }
    cube.attrs["grid_mapping"] = "spatial_ref"
    return cube.rename("reflectance")


class _BandReader:
    """stackstac's Reader protocol for one band of one pass. The first scene with data wins."""

    def __init__(self, passes: Sequence[Pass], grid: Grid, *, url: str, **unused: Any) -> None:
        _, index, self.band = url.split("/")
        self.scenes = sorted(passes[int(index)].scenes, key=lambda scene: scene.crs != grid.crs)
        self.grid = grid

    def read(self, window: Any) -> np.ndarray:
        (top, bottom), (left, right) = window.toranges()
        part = Window(int(top), int(left), int(bottom), int(right))
        mosaic = np.full(part.shape, np.nan, "float32")
        values = np.empty_like(mosaic)
        for scene in self.scenes:
            with SceneReader(scene, self.grid) as reader:
                reader.read_band(self.band, part, values)
            np.copyto(mosaic, values, where=np.isnan(mosaic))
        return mosaic
