"""Benjamini-Hochberg q-values over all the pixels that were tested."""

from typing import Any

import dask
import dask.array
import numpy as np
import xarray as xr

Tally = tuple[np.ndarray, np.ndarray]  # sorted distinct p-values, and a figure for each


def q_values(p_values: xr.DataArray) -> xr.DataArray:
    """Lazy in, lazy out. Blocks pass on only their distinct p-values, which rank tests keep few."""
    data: Any = p_values.data
    if isinstance(data, dask.array.Array):
        tallies = [dask.delayed(_tally)(block) for block in data.to_delayed(optimize_graph=False).ravel()]
        result = data.map_blocks(_look_up, dask.delayed(_q_table)(tallies), meta=data._meta)
    else:
        result = _look_up(data, _q_table([_tally(data)]))
    return p_values.copy(data=result)


def _tally(p_values: np.ndarray) -> Tally:
    return np.unique(p_values[~np.isnan(p_values)], return_counts=True)


def _q_table(tallies: list[Tally]) -> Tally:
    distinct, position = np.unique(np.concatenate([p for p, _ in tallies]), return_inverse=True)
    ranks = np.cumsum(np.bincount(position, np.concatenate([counts for _, counts in tallies])))
    adjusted = distinct * ranks[-1:] / ranks
    return distinct, np.minimum.accumulate(adjusted[::-1])[::-1]


def _look_up(p_values: np.ndarray, table: Tally) -> np.ndarray:
    distinct, q = table
    # NaN sorts past the end.
    return np.asarray(np.append(q, np.nan)[np.searchsorted(distinct, p_values)], p_values.dtype)
