"""The area of each trend class."""

from collections.abc import Sequence

import dask
import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.stats.false_discovery import MAX_Q
from chla_cloud.stats.geography import Geography, spatial_dims
from chla_cloud.stats.trend import CLASSES


def class_areas(trend: xr.Dataset) -> pd.DataFrame:
    """The area of each trend class.

    Parameters
    ----------
    trend
        What `cc.trend` gave for a map, or a job's `trend.zarr`.

    Returns
    -------
    A row for each class: `area_km2`, its `share` of the pixels with data, and `area_after_fdr_km2`. Among
    many pixels some are significant by chance; that last is the part with q under 0.1, and the one to quote.
    """
    row, _ = spatial_dims(trend)
    per_pixel = xr.DataArray(Geography.of(trend.trend_class).areas[:, 0], dims=row)
    masks = [(trend.trend_class == value) & (trend.n > 0) for value in range(len(CLASSES))]
    masks += [mask & (trend.q_value < MAX_Q) for mask in masks]
    areas = [
        float(area)
        for area in dask.compute(*((mask.sum(set(mask.dims) - {row}) * per_pixel).sum() for mask in masks))
    ]
    return class_table(areas[: len(CLASSES)], areas[len(CLASSES) :])


def class_table(
    areas: Sequence[float] | np.ndarray, areas_after_fdr: Sequence[float] | np.ndarray
) -> pd.DataFrame:
    """From the km² of each class. False-discovery control applies only to the significant ones."""
    table = pd.DataFrame({"trend_class": CLASSES, "area_km2": areas})
    table["share"] = table.area_km2 / (table.area_km2.sum() or 1)
    table["area_after_fdr_km2"] = pd.Series(areas_after_fdr)[CLASSES.index("obvious_decrease") :]
    return table
