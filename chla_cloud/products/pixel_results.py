"""trend.zarr, seasons.zarr and summary.zarr: their layout, and their values for a region's pixels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
import zarr

from chla_cloud.job.job import AnalysisSettings
from chla_cloud.products.records import CubeRecord, Record
from chla_cloud.stats.monthly import Months, month_middles
from chla_cloud.stats.reductions import (
    climatology_of,
    seasons_of,
    series_of_months,
    series_of_passes,
    summary_of,
)
from chla_cloud.stats.regions import Regions
from chla_cloud.stats.trend import in_field_terms, trend
from chla_cloud.store import zarr_layout
from chla_cloud.store.places import Place
from chla_cloud.store.sparse_rasters import CODEC, Raster
from chla_cloud.store.zarr_layout import SEASONS, SUMMARY, TREND

MONTHS_A_CHUNK = 12


def needs_passes(record: Record, settings: AnalysisSettings) -> bool:
    """Another cube is read whole anyway, and the original test compares every pair of passes."""
    compares_passes = settings.trend.method == "original" and settings.trend.step in ("auto", "passes")
    return compares_passes or not isinstance(record, CubeRecord)


def pixel_results(
    record: Record, settings: AnalysisSettings, months: Months, passes: np.ndarray | None
) -> dict[str, xr.Dataset]:
    """Each store's variables along `pixel`. `passes` are the values by day and pixel, if they are needed."""
    middles, test = month_middles(record.dates), settings.trend.model_dump(exclude={"stable"})
    values, dates = (months.mapped_median, middles) if passes is None else (passes, record.dates)
    tested = xr.DataArray(values, {"time": dates}, ("time", "pixel"), attrs={"units": record.units})
    if isinstance(record, CubeRecord):
        series = series_of_months(months, middles, record.units)
        is_calibrated = dates.month.isin(record.claims.months)
        if is_calibrated.any() and not is_calibrated.all():
            tested = tested[is_calibrated]
        trends = in_field_terms(trend(tested, **test), record.claims.response)
    else:
        series, trends = series_of_passes(tested, settings.bloom), trend(tested, **test)

    by_year, by_month = seasons_of(series, settings.seasons, by_year=True), climatology_of(series)
    seasons = seasons_of(series, settings.seasons, by_year=False)
    summary = summary_of(series, settings.bloom, scum=isinstance(record, CubeRecord))
    return {
        TREND: trends,
        SEASONS: seasons.assign({f"{name}_by_year": by_year[name] for name in by_year}),
        SUMMARY: summary.assign({f"{name}_by_month": by_month[name] for name in by_month}),
    }


def create_store(
    path: Place, example: xr.Dataset, record: Record, regions: Regions, attributes: Mapping[str, Any]
) -> dict[str, Raster]:
    """The example's variables on the record's grid, with a shard for each region, so that one task owns it."""
    coordinates = xr.merge([record.coordinates.drop_dims("time"), example.coords.to_dataset()])
    coordinates = coordinates.drop_encoding().drop_attrs(deep=False).assign_attrs(attributes)
    if "season" in coordinates:  # Zarr 3 has no strings of fixed length
        coordinates["season"] = coordinates.season.astype(np.dtypes.StringDType())
    coordinates.reset_coords().to_zarr(path.zarr_store, consolidated=False, zarr_format=3)

    chunk = [min(regions.chunk, size) for size in record.shape]
    shard = [min(regions.side, -(-size // own) * own) for size, own in zip(record.shape, chunk, strict=True)]
    group, rasters = zarr.open_group(path.zarr_store), {}
    for name, variable in example.data_vars.items():
        layers = (MONTHS_A_CHUNK,) if "time" in variable.dims else variable.shape[:-1]
        array = group.create_array(
            str(name),
            shape=(*variable.shape[:-1], *record.shape),
            chunks=(*layers, *chunk),
            shards=(*layers, *shard),
            dtype=variable.dtype,
            fill_value=np.nan if variable.dtype.kind == "f" else 0,
            compressors=CODEC,
            dimension_names=[*map(str, variable.dims[:-1]), *record.dims[1:]],
            attributes=variable.attrs | zarr_layout.GEOREFERENCE,
        )
        rasters[str(name)] = Raster.of(array)
    zarr_layout.consolidate(path)
    return rasters
