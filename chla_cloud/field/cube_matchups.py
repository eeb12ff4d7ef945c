"""Samples beside the values that a stored cube holds at their place and time."""

import warnings
from collections.abc import MutableMapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.field.pairing import nearest_pairs, nightly, pairs_in_time, place_samples
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.job.flags import FLOATING_ALGAE, UNLIKE_TRAINING
from chla_cloud.job.sample_settings import MatchupSettings
from chla_cloud.store.cube_reader import ObservedDays
from chla_cloud.store.zarr_layout import CHUNK

COLUMNS = ["station", "time", "lon", "lat", "date", "measured", "censored", "predicted", "unlike_training"]


class Box(NamedTuple):
    """The pixels round a place on one day. Scum does not count: its value is a stand-in."""

    median: float
    pixels: int
    unlike_training: bool  # most of them


def pair_with_days(
    samples: pd.DataFrame, cube: xr.Dataset, grid: Grid, settings: MatchupSettings
) -> pd.DataFrame:
    """A row for each sample and each day within the job's time window. `box` names the pixels that it needs."""
    samples = place_samples(nightly(samples) if settings.reading == "night" else samples, grid)
    days, times = pd.DatetimeIndex(cube.time.values), pd.DatetimeIndex(cube.utc_time.values)
    pairs = pairs_in_time(samples[samples.inside], days, times, settings)
    versions = [
        f"{cube.attrs['id'][:12]} {day:%Y%m%d} {version}"
        for day, version in zip(days, cube.version.values, strict=True)
    ]
    pairs = pairs[pairs.in_window]
    places = zip(pairs.pass_index, pairs.row, pairs.column, strict=True)
    return pairs.assign(box=[f"{versions[at]} {row} {column} {settings.box}" for at, row, column in places])


def read_boxes(
    cube: ObservedDays, pairs: pd.DataFrame, size: int, grid: Grid, boxes: MutableMapping[str, Box]
) -> None:
    """Add the boxes that are not yet there. Places that share a stored chunk are read together."""
    due = pairs[~pairs.box.isin(list(boxes))].drop_duplicates("box")
    for _, near in due.groupby([due.row // CHUNK, due.column // CHUNK]):
        corners = near.row.min(), near.column.min(), near.row.max() + 1, near.column.max() + 1
        window = Window(*map(int, corners)).padded(size // 2).clipped(grid.shape)
        days, layers = np.unique(near.pass_index, return_inverse=True)
        chla, flags = (cube.select(days).read(name, slice(None), window.slices) for name in ("chla", "flags"))
        for name, layer, row, column in zip(near.box, layers, near.row, near.column, strict=True):
            pixels = Window(row, column, row + 1, column + 1).padded(size // 2).clipped(grid.shape)
            boxes[name] = _box(chla[layer][pixels.within(window)], flags[layer][pixels.within(window)])


def _box(chla: np.ndarray, flags: np.ndarray) -> Box:
    valid = np.isfinite(chla) & (flags & FLOATING_ALGAE == 0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        median = float(np.median(chla[valid]))
    return Box(
        median, int(valid.sum()), bool(2 * np.count_nonzero(flags[valid] & UNLIKE_TRAINING) > valid.sum())
    )


def match_boxes(
    pairs: pd.DataFrame, boxes: MutableMapping[str, Box], settings: MatchupSettings
) -> pd.DataFrame:
    """One row for a station and pass, with `measured` beside `predicted`."""
    found = pd.DataFrame([boxes[name] for name in pairs.box], pairs.index, Box._fields)
    pairs = pairs.assign(predicted=found["median"], unlike_training=found.unlike_training)
    matched, _ = nearest_pairs(pairs[found.pixels >= settings.least_valid])
    return matched.rename(columns={"chla": "measured"})[COLUMNS]
