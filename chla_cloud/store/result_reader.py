"""The results of the analysis in a folder, as the report and the command line read them.

The CSV files are the users', who may open and save them. What we read back is kept under `.state`.
"""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely
import xarray as xr
import zarr

from chla_cloud.job.job import AnalysisSettings
from chla_cloud.job.zones import Zones
from chla_cloud.store import zarr_layout
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place
from chla_cloud.store.sparse_rasters import Raster
from chla_cloud.store.table_files import DamagedResultError, read_stored_table

RESULTS = f"{STATE}/results"
ABOUT = f"{RESULTS}/about.json"
SHAPES = f"{RESULTS}/zones.json"


def table_name(table: str) -> str:
    return f"{RESULTS}/{table}.npz"


def stored_samples(folder: Place) -> pd.DataFrame | None:
    """The field samples that the last analysis used, if it had any."""
    file = folder / table_name("samples")
    return read_stored_table(file) if file.exists() else None


class Results:
    """Each part is read when it is first needed. The tables have the columns of the CSV files.

    Attributes
    ----------
    digest
        Changes whenever the results do.
    settings
        Those that the analysis used.
    days
        The dates that it analysed.
    windows
        Rows and columns of the grid, outside which the stores hold nothing.
    """

    def __init__(self, folder: Place) -> None:
        self.folder = folder
        try:
            about = json.loads((folder / ABOUT).read() or b"")
        except ValueError:
            raise DamagedResultError(f"The analysis in {folder}") from None
        self.digest: str = about["digest"]
        self.settings = AnalysisSettings(**about["settings"])
        self.days = pd.DatetimeIndex(about["days"], name="time")
        self.claims: dict[str, dict[str, Any]] = about.get(
            "claims", {}
        )  # of the model, by the cube's identity
        self.windows = [
            (slice(top, bottom), slice(left, right)) for top, left, bottom, right in about["windows"]
        ]

    @cached_property
    def zone_days(self) -> pd.DataFrame:
        """zones.csv"""
        return self._table("zone_days")

    @cached_property
    def zone_trends(self) -> pd.DataFrame:
        """zone_trends.csv"""
        return self._table("zone_trends")

    @cached_property
    def class_areas(self) -> pd.DataFrame:
        """trend_classes.csv"""
        return self._table("class_areas")

    @cached_property
    def masks(self) -> pd.DataFrame:
        """masks.csv"""
        return self._table("masks")

    @cached_property
    def zones(self) -> Zones:
        """Their names and shapes, without the user's other columns."""
        stored = json.loads((self.folder / SHAPES).read() or b"")
        return Zones.of(dict(zip(stored, shapely.from_wkb(list(stored.values())), strict=True)))

    @cached_property
    def trend(self) -> xr.Dataset:
        return self._store(zarr_layout.TREND)

    @property
    def trend_comment(self) -> str:
        """Why there is no trend, or what to know of it."""
        return str(zarr_layout.open_store(self.folder / zarr_layout.TREND).attrs.get("comment", ""))

    @cached_property
    def summary(self) -> xr.Dataset:
        return self._store(zarr_layout.SUMMARY)

    @cached_property
    def seasons(self) -> xr.Dataset:
        return self._store(zarr_layout.SEASONS)

    def chunks(self, store: str, variable: str) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """The rows, columns and values of each stored chunk. The rest of the grid holds nothing."""
        array = zarr.open_array((self.folder / f"{store}/{variable}").zarr_store, mode="r")
        raster, (height, width) = Raster.of(array), array.shape[-2:]
        for window in self.windows:
            for top, left, values in raster.chunks(self.folder / f"{store}/{variable}", window):
                values = values[..., : height - top, : width - left]
                yield slice(top, top + values.shape[-2]), slice(left, left + values.shape[-1]), values

    def _table(self, name: str) -> pd.DataFrame:
        return read_stored_table(self.folder / table_name(name))

    def _store(self, name: str) -> xr.Dataset:
        """Without Dask: only what is indexed is read."""
        return zarr_layout.open_dataset(self.folder / name, chunks=None)
