"""Benjamini-Hochberg q-values over all the pixels that were tested."""

from typing import Any

import dask
import dask.array
import numpy as np
import xarray as xr

MAX_Q = 0.1  # the share of the trends found that may be false
Tally = tuple[np.ndarray, np.ndarray]  # sorted distinct p-values, and a figure for each


def q_values(p_values: xr.DataArray) -> xr.DataArray:
    """Lazy in, lazy out. Blocks pass on only their distinct p-values, which rank tests keep few."""
    data: Any = p_values.data
    if isinstance(data, dask.array.Array):
        tallies = [dask.delayed(tally)(block) for block in data.to_delayed(optimize_graph=False).ravel()]
        result = data.map_blocks(look_up, dask.delayed(q_table)(tallies), meta=data._meta)
    else:
        result = look_up(data, q_table([tally(data)]))
    return p_values.copy(data=result)


def tally(p_values: np.ndarray) -> Tally:
    return np.unique(p_values[~np.isnan(p_values)], return_counts=True)


def q_table(tallies: list[Tally]) -> Tally:
    distinct, position = np.unique(np.concatenate([p for p, _ in tallies]), return_inverse=True)
    ranks = np.cumsum(np.bincount(position, np.concatenate([counts for _, counts in tallies])))
    adjusted = distinct * ranks[-1:] / ranks
    return distinct, np.minimum.accumulate(adjusted[::-1])[::-1]


def look_up(p_values: np.ndarray, table: Tally) -> np.ndarray:
    distinct, q = table
    # NaN sorts past the end.
    return np.asarray(np.append(q, np.nan)[np.searchsorted(distinct, p_values)], p_values.dtype)
