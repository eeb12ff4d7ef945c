"""The results of the analysis in a folder, as the report and the command line read them.

The CSV files are the users', who may open and save them. What we read back is kept under `.state`.
"""

import json
from functools import cached_property

import pandas as pd
import shapely
import xarray as xr

from chla_cloud.job.job import AnalysisSettings
from chla_cloud.job.zones import Zones
from chla_cloud.store import zarr_layout
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place
from chla_cloud.store.table_files import DamagedResultError, read_stored_table

RESULTS = f"{STATE}/results"
ABOUT = f"{RESULTS}/about.json"
SHAPES = f"{RESULTS}/zones.json"


def table_name(table: str) -> str:
    return f"{RESULTS}/{table}.npz"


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

    @cached_property
    def summary(self) -> xr.Dataset:
        return self._store(zarr_layout.SUMMARY)

    @cached_property
    def seasons(self) -> xr.Dataset:
        return self._store(zarr_layout.SEASONS)

    def _table(self, name: str) -> pd.DataFrame:
        return read_stored_table(self.folder / table_name(name))

    def _store(self, name: str) -> xr.Dataset:
        """Without Dask: only what is indexed is read."""
        return zarr_layout.open_dataset(self.folder / name, chunks=None)
