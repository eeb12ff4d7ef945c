"""The zones' days of a record, and `cc.zonal`, which makes the same table from an array."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import dask
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from chla_cloud.job.zones import Zones, read_zones
from chla_cloud.products.records import CubeRecord, CubeRegion, Record, Region, array_region, folder_record
from chla_cloud.stats.along_time import dated
from chla_cloud.stats.evidence import with_evidence
from chla_cloud.stats.geography import Geography, Pixels, Slices, spatial_dims
from chla_cloud.stats.regions import regions_of_array
from chla_cloud.stats.zonal import PartDays, ZoneParts, one_after_another, zone_table
from chla_cloud.store.places import Place, place_of
from chla_cloud.store.result_reader import stored_samples
from chla_cloud.store.zarr_layout import CUBE

if TYPE_CHECKING:
    import geopandas

AnyRecord = TypeVar("AnyRecord", bound=Record)

DAYS_AT_A_TIME = 32


class PlacedZones:
    """Zones on a raster's axes, by their numbers."""

    def __init__(self, zones: Zones, geography: Geography) -> None:
        self.geography, self.shapes = geography, geography.place_all(zones.values())
        self._tree = shapely.STRtree(self.shapes)

    def near(self, window: Slices) -> dict[int, shapely.Geometry]:
        """What a window needs of those that touch it."""
        box = self.geography.part(*window).box.buffer(min(self.geography.steps), join_style="mitre")
        numbers = np.sort(self._tree.query(box, "intersects"))
        shapes = self.shapes[numbers]
        reaches_out = ~shapely.contains(box, shapely.envelope(shapes))
        shapes[reaches_out] = shapely.intersection(shapes[reaches_out], box)
        return dict(zip(numbers.tolist(), shapes, strict=True))


def days_table(record: Record, zones: Zones, regions: Sequence[PartDays]) -> pd.DataFrame:
    table = zone_table(list(zones), regions, record.dates, from_cube=isinstance(record, CubeRecord))
    if isinstance(record, CubeRecord):
        for name, labels in record.day_labels().items():
            table[name] = np.tile(labels.to_numpy(), len(zones))
        table.attrs |= record.claims.evidence
    return table


def zonal(
    values: xr.DataArray, zones: "str | os.PathLike[str] | geopandas.GeoDataFrame", *, bloom: float = 10
) -> pd.DataFrame:
    """A row for each zone and day, with a mean that a half-clouded day does not bias.

    Parameters
    ----------
    values
        Any array along time, y and x. For `cube.chla` of `cc.open_cube`, or a selection from it, the table is
        a job's zones.csv: it is in field terms, and carries what `cc.zone_trends` needs for the job's verdicts.
    zones
        A vector file or a GeoDataFrame, in any coordinate system.
    bloom
        The threshold for `bloom_extent`.

    Returns
    -------
    `zone`, `time`, `mean`, `min`, `max`, `valid_fraction` and `bloom_extent`. The mean allows for the part of the
    zone that was not seen, and is NaN where under 30% of its water was.
    """
    if isinstance(values, xr.DataArray) and "time" in values.coords and "time" not in values.dims:
        values = values.expand_dims("time")
    values, dates = dated(values)
    values, zones = values.transpose("time", *spatial_dims(values)), read_zones(zones)
    folder = _source(values)
    cube = folder and folder_record(folder, str(values.name), dates)
    if folder and cube and (table := _of_cube(values, cube, zones, bloom)) is not None:
        samples = stored_samples(folder)
        return with_evidence(table, None, None if samples is None else zones.samples_in(samples))

    record = Record(None, xr.Dataset(coords={"time": dates}), ("time", "y", "x"), Geography.of(values))
    placed = PlacedZones(zones, record.geography)
    tasks = [
        dask.delayed(_array_window, traverse=False)(
            values.data[:, *window], _Window(record, window, near, bloom)
        )
        for window in regions_of_array(record.shape, 4 * len(dates)).windows
        if (near := placed.near(window))
    ]
    return days_table(record, zones, [found for found in dask.compute(*tasks) if found])


class _Window(Generic[AnyRecord]):
    """A task's work. Dask does not look into a plain class for other tasks."""

    def __init__(
        self, record: AnyRecord, window: Slices, zones: Mapping[int, shapely.Geometry], bloom: float
    ) -> None:
        self.record, self.window, self.zones, self.bloom = record, window, zones, bloom

    def fit(self, region: Region) -> PartDays:
        parts = ZoneParts(self.zones, self.record.geography, region.pixels, region.is_water)
        days, is_seen, sums = np.arange(len(self.record.dates)), np.zeros(len(region.pixels), bool), []
        for first in days[::DAYS_AT_A_TIME]:
            (passes,) = region.passes([days[first : first + DAYS_AT_A_TIME]], self.bloom)
            is_seen |= np.isfinite(passes.mapped).any(axis=0)
            sums.append(parts.add_up(passes))
        return parts.fit(one_after_another(sums), is_seen)


class _ChangedValuesError(Exception):
    """An array has the cube's coordinates, but its values were computed from the cube's."""


def _array_window(block: np.ndarray, work: _Window[Record]) -> PartDays | None:
    region = array_region(block, Pixels.all_of(work.window), work.record.coordinates.indexes["time"])
    return work.fit(region) if region else None


def _source(values: xr.DataArray) -> Place | None:
    """The output that `cc.open_cube` read the array from, if that is still there."""
    source = values.item_ids.encoding.get("source") if "item_ids" in values.coords else None
    return place_of(source) if source and (place_of(source) / CUBE).exists() else None


def _of_cube(values: xr.DataArray, cube: CubeRecord, zones: Zones, bloom: float) -> pd.DataFrame | None:
    """None if the array's pixels or values are no longer the cube's."""
    if values.dims != cube.dims:
        return None
    for dim, is_rising in (("time", True), ("y", False), ("x", True)):
        if not (values.indexes[dim] if is_rising else values.indexes[dim][::-1]).is_monotonic_increasing:
            values = values.sortby(dim, ascending=is_rising)
    rows, columns = (cube.coordinates.indexes[dim].get_indexer(values.indexes[dim]) for dim in ("y", "x"))
    if min(rows.min(), columns.min()) < 0:
        return None
    placed, tasks = PlacedZones(zones, cube.geography), []
    for window in cube.water_windows():
        own = [
            slice(*np.searchsorted(axis, (part.start, part.stop)))
            for axis, part in zip((rows, columns), window, strict=True)
        ]
        if all(part.start < part.stop for part in own) and (near := placed.near(window)):
            work = _Window(cube, window, near, bloom)
            tasks.append(
                dask.delayed(_cube_window)(values.data[:, *own], rows[own[0]], columns[own[1]], work)
            )
    try:
        return days_table(cube, zones, [found for found in dask.compute(*tasks) if found])
    except _ChangedValuesError:
        return None


def _cube_window(
    block: np.ndarray, rows: np.ndarray, columns: np.ndarray, work: _Window[CubeRecord]
) -> PartDays | None:
    """`block` has these rows and columns of the cube."""
    pixels, is_water = work.record.water(work.window)
    kept = np.isin(pixels.rows, rows) & np.isin(pixels.columns, columns)
    if not kept.any():
        return None
    pixels = Pixels(pixels.rows[kept], pixels.columns[kept])
    places = np.searchsorted(rows, pixels.rows) * len(columns) + np.searchsorted(columns, pixels.columns)
    series = np.asarray(block, "float32").reshape(len(block), -1)
    if len(places) < series.shape[1]:
        series = series.take(places, axis=1)
    region = CubeRegion(work.record, pixels, is_water[kept], series)
    clearest = np.count_nonzero(np.isfinite(series[:, :: 1 + len(places) // 256]), axis=1).argmax(
        keepdims=True
    )
    given = series[clearest]
    if (np.isfinite(given) & (given != region.stored_values(clearest))).any():
        raise _ChangedValuesError
    return work.fit(region)
