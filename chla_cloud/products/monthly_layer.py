"""monthly.zarr and the zones' daily sums, which lie between the cube and the statistics.

Both are stored in parts, one for each region and year. A part records the versions of the days that it was made
from, and the checksums of its shards, so only the months that changed or were damaged are read from the cube.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.products.key import digest_of
from chla_cloud.products.records import Record, Region
from chla_cloud.stats.geography import Slices
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.mask_counts import count_flags
from chla_cloud.stats.monthly import Months, month_numbers
from chla_cloud.stats.zonal import Sums, ZoneParts, one_after_another
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place
from chla_cloud.store.sparse_rasters import PixelIndex, Raster, StoredObject
from chla_cloud.store.table_files import DamagedResultError, array_bytes, read_arrays

MONTHLY = "monthly.zarr"
ZONE_SUMS = f"{STATE}/zone-sums"
FLAG_COUNTS = "flag_counts"


class Year(NamedTuple):
    number: int  # its chunk along the time axis
    name: str
    days: list[np.ndarray]  # of each of its twelve months, among the record's
    versions: list[str]  # of each month; empty where there is no pass


class Part(NamedTuple):
    """One year of one region."""

    months: Months
    versions: list[str]
    sums: Sums  # by day
    month_of_day: np.ndarray


class RegionLayer(NamedTuple):
    months: Months  # those that have passes
    sums: Sums  # of all the days
    written: list[str]  # the years that were made anew, in the stage


def years_of(dates: pd.DatetimeIndex, day_versions: list[str], settings: str) -> list[Year]:
    """Those that have passes. `settings` is a digest of all else that a month depends on."""
    numbers, years = month_numbers(dates), []
    for number in np.unique(numbers // 12).tolist():
        days = [np.flatnonzero(numbers == 12 * number + month) for month in range(12)]
        versions = [
            digest_of(settings, [day_versions[day] for day in own]) if own.size else "" for own in days
        ]
        years.append(Year(number, str(dates[0].year + number), days, versions))
    return years


def describe_layer(record: Record) -> xr.Dataset:
    """The variables of monthly.zarr, for one pixel."""
    dates, numbers = record.dates, month_numbers(record.dates)
    time = pd.date_range(str(dates[0].year), periods=numbers[-1] + 1, freq="MS")
    described = {
        "count": ("observations", "1"),
        "scum_count": ("observations with floating algae", "1"),
        "mean": (f"mean of {record.long_name}", record.units),
        "spread": ("standard deviation of the logarithms within the month", "1"),
        "bloom_frequency": ("share of the observations above the bloom threshold", "1"),
        "mapped_median": (f"median of {record.long_name}, as mapped", record.units),
    }
    variables = {
        name: (("time", "pixel"), values, {"long_name": described[name][0], "units": described[name][1]})
        for name, values in Months.empty(len(time), 1)._asdict().items()
    }
    coordinates = {
        "time": ("time", time, {"standard_name": "time", "long_name": "first day of the month"}),
        "passes": ("time", np.bincount(numbers).astype("int32"), {"long_name": "passes in the month"}),
    }
    return xr.Dataset(variables, coordinates)


@dataclass(frozen=True)
class MonthlyLayer:
    """What the tasks need to bring their parts up to date. Only a record with versions has stored parts."""

    years: list[Year]
    rasters: Mapping[str, Raster]
    levels: Levels | None
    bloom: float
    stored_in: Place | None
    stage: Place

    def update(self, region: Region, window: Slices, index: PixelIndex, zones: ZoneParts) -> RegionLayer:
        passed = [np.flatnonzero([own.size for own in year.days]) for year in self.years]
        months, filled = Months.empty(sum(map(len, passed)), len(region.pixels)), 0
        sums, written = [], []
        for year, own in zip(self.years, passed, strict=True):
            name = f"{ZONE_SUMS}/{year.name}/{window[0].start}-{window[1].start}.npz"
            part = self._stored(year, name, index)
            if part.versions != year.versions:
                part = self._mended(part, year, region, zones)
                self._store(part, year, name, index)
                written.append(year.name)
            for whole, values in zip(months, part.months, strict=True):
                whole[filled : filled + len(own)] = values[own]
            filled += len(own)
            sums.append(part.sums)
        return RegionLayer(months, one_after_another(sums), written)

    def folders(self, year: Year) -> list[str]:
        """Those that hold a year's parts, and nothing else."""
        names = [f"{MONTHLY}/{name}/{raster.folder(year.number)}" for name, raster in self.rasters.items()]
        return [name.rstrip("/") for name in names] + ([f"{ZONE_SUMS}/{year.name}"] if self.stored_in else [])

    def _stored(self, year: Year, name: str, index: PixelIndex) -> Part:
        """An empty part, if the stored one is missing, damaged or of no use."""
        nothing = Part(Months.empty(12, len(index.pixels)), [""] * 12, {}, np.empty(0, int))
        if self.stored_in is None:
            return nothing
        try:
            sums = read_arrays(self.stored_in / name)
        except DamagedResultError:
            return nothing
        versions, checksums = sums.pop("versions").tolist(), sums.pop("checksums").tolist()
        if not set(versions) & set(year.versions) - {""}:
            return nothing
        shards = {
            variable: (self.stored_in / shard).read() or b"" for variable, shard in self._shards(year, index)
        }
        if list(map(zlib.crc32, shards.values())) != checksums:
            return nothing
        for variable, content in shards.items():
            (chunks,) = index.objects(self.rasters[variable]).values()
            self.rasters[variable].decode(StoredObject.of(content), chunks, getattr(nothing.months, variable))
        month_of_day = sums.pop("month_of_day")
        return Part(nothing.months, versions, sums, month_of_day)

    def _mended(self, part: Part, year: Year, region: Region, zones: ZoneParts) -> Part:
        changed = [month for month in range(12) if part.versions[month] != year.versions[month]]
        due = [month for month in changed if year.days[month].size]
        by_month = {
            month: {name: values[part.month_of_day == month] for name, values in part.sums.items()}
            for month in range(12)
            if year.days[month].size and month not in changed
        }
        for month in set(changed) - set(due):
            part.months.clear_month(month)
        read = region.passes([year.days[month] for month in due], self.bloom) if due else ()
        for month, passes in zip(due, read, strict=True):
            part.months.set_month(month, passes, self.levels)
            by_month[month] = zones.add_up(passes)
            if passes.circumstances and region.is_water is not None:
                by_month[month][FLAG_COUNTS] = count_flags(passes.circumstances.flags, region.is_water)
        sums = one_after_another([by_month[month] for month in sorted(by_month)])
        return Part(part.months, year.versions, sums, np.repeat(np.arange(12), list(map(len, year.days))))

    def _store(self, part: Part, year: Year, name: str, index: PixelIndex) -> None:
        files = {}
        for variable, shard in self._shards(year, index):
            (files[shard],) = self.rasters[variable].encode(getattr(part.months, variable), index).values()
        if self.stored_in:
            described = {
                "versions": np.array(part.versions),
                "checksums": np.array([zlib.crc32(content) for content in files.values()]),
                "month_of_day": part.month_of_day,
            }
            files[name] = array_bytes(part.sums | described)
        self.stage.write_all(files)

    def _shards(self, year: Year, index: PixelIndex) -> Iterator[tuple[str, str]]:
        """Each variable, and the name of the one shard that a part has of it."""
        for variable in Months._fields:
            raster = self.rasters[variable]
            (place,) = index.objects(raster)
            yield variable, f"{MONTHLY}/{variable}/{raster.folder(year.number)}{place}"
