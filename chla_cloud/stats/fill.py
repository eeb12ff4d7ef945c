"""The Beibu Gulf study's tidying of a map, for display only."""

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.jit import kernel

RAYS = 16


def fill_gaps(
    values: xr.DataArray, water: xr.DataArray, *, remove_outliers: bool = True, reach: int = 200
) -> xr.Dataset:
    """One map with its box-plot outliers removed, and its gaps filled by inverse distance.

    Parameters
    ----------
    values
        One map, such as a day or a mean.
    water
        True on its grid where there is water. A gap takes only values that lie in a straight line over water.
    remove_outliers
        False keeps every value, and only fills.
    reach
        The furthest that a value is taken from, in pixels.

    Returns
    -------
    `chla`, and the boolean `filled`. It is for display: it has no time dimension, so no test can take it.
    """
    if values.ndim != 2 or values.shape != water.shape:
        raise InputError(
            "Filling is for display: give it one map, such as one day or a mean, and the water on its grid."
        )
    wet = np.asarray(water.transpose(*values.dims), bool)
    known = np.where(wet, values.to_numpy(), np.nan).astype("float32")
    if remove_outliers and np.isfinite(known).any():
        lower, upper = np.nanpercentile(known, (25, 75))
        known[np.abs(known - (lower + upper) / 2) > max(2 * (upper - lower), 0.1 * abs(upper))] = np.nan
    shown = _fill(known, wet, reach)
    result = values.copy(data=shown).assign_attrs(comment="Filled for display").to_dataset(name="chla")
    return result.assign(filled=(values.dims, np.isnan(known) & np.isfinite(shown)))


@kernel
def _fill(known: np.ndarray, water: np.ndarray, reach: int) -> np.ndarray:
    height, width = known.shape
    out = known.copy()
    for row in range(height):
        for column in range(width):
            if not water[row, column] or np.isfinite(known[row, column]):
                continue
            total = weight = 0.0
            for ray in range(RAYS):
                down, across = np.sin(2 * np.pi * ray / RAYS), np.cos(2 * np.pi * ray / RAYS)
                last_i, last_j = row, column
                for distance in range(1, reach + 1):
                    i, j = row + round(distance * down), column + round(distance * across)
                    # Nor may a ray slip between two pixels of land that touch at a corner.
                    if not (
                        0 <= i < height
                        and 0 <= j < width
                        and water[i, j]
                        and (water[last_i, j] or water[i, last_j])
                    ):
                        break
                    if np.isfinite(known[i, j]):
                        nearness = 1 / ((i - row) ** 2 + (j - column) ** 2)
                        total, weight = total + nearness * known[i, j], weight + nearness
                        break
                    last_i, last_j = i, j
            out[row, column] = total / weight
    return out
