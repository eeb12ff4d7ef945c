"""Pairing samples with the passes that are near them in time."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import shapely

from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import Grid, transformer
from chla_cloud.job.sample_settings import MatchupSettings
from chla_cloud.sources.scenes import Pass

SHOWN_WINDOWS = (0, 1, 3)  # days
NIGHT = (22, 4)  # local solar hours
ORBIT_GAP = timedelta(minutes=5)  # scenes of one orbit are seconds apart, and two satellites ten minutes
FOOTPRINT_SLACK = 0.01  # degrees: catalogs simplify their footprints


def place_samples(samples: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """With each sample's pixel, whether that lies on the grid, and its local solar day."""
    x, y = transformer("EPSG:4326", grid.crs).transform(samples.lon.to_numpy(), samples.lat.to_numpy())
    rows, columns = np.floor((grid.north - y) / grid.pixel_size), np.floor((x - grid.west) / grid.pixel_size)
    inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    return samples.assign(
        row=np.where(inside, rows, -1).astype(int),
        column=np.where(inside, columns, -1).astype(int),
        inside=inside,
        day=_local(samples).dt.normalize(),
    )


def _local(samples: pd.DataFrame) -> pd.Series:
    return samples.time + pd.to_timedelta(samples.lon / 15 * samples.timed, "h")


def nightly(samples: pd.DataFrame) -> pd.DataFrame:
    """Each station's median of each night, dated the morning after. Samples without a time stay."""
    local = _local(samples)
    at_night = samples.timed & ((local.dt.hour >= NIGHT[0]) | (local.dt.hour < NIGHT[1]))
    if not at_night.any():
        raise InputError(
            f"No reading lies between {NIGHT[0]}:00 and {NIGHT[1]:02}:00. Check `samples.timezone`, "
            "or leave out `matchup: {reading: night}`."
        )
    nights = samples.assign(time=(local + pd.Timedelta(hours=12)).dt.normalize())[at_night]
    summary = {"lon": "first", "lat": "first", "chla": "median", "censored": "all"}
    medians = nights.groupby(["station", "time"], as_index=False).agg(summary)
    return pd.concat(
        [medians.assign(timed=False, night=True), samples[~samples.timed].assign(night=False)],
        ignore_index=True,
    )


def overpasses(passes: Sequence[Pass]) -> list[Pass]:
    """The passes, with a day of several orbits split into them, so that each has its own time and pixels."""
    orbits = []
    for one_pass in passes:
        times = sorted(scene.time for scene in one_pass.scenes)
        starts = [later for earlier, later in pairwise(times) if later - earlier > ORBIT_GAP]
        for orbit in range(len(starts) + 1):
            scenes = tuple(scene for scene in one_pass.scenes if bisect_right(starts, scene.time) == orbit)
            orbits.append(replace(one_pass, scenes=scenes))
    return orbits


def candidate_pairs(samples: pd.DataFrame, passes: Sequence[Pass], settings: MatchupSettings) -> pd.DataFrame:
    """`pairs_in_time` for the `overpasses`. On a day of several orbits, a sample goes with those that cover it."""
    days = pd.DatetimeIndex([one_pass.day for one_pass in passes])
    times = pd.DatetimeIndex([one_pass.time for one_pass in passes]).tz_localize(None)
    pairs = pairs_in_time(samples, days, times, settings)
    for index in np.flatnonzero(days.duplicated(keep=False)).tolist():
        swath = shapely.union_all([scene.footprint for scene in passes[index].scenes]).buffer(FOOTPRINT_SLACK)
        own = pairs[pairs.pass_index == index]
        pairs = pairs.drop(own.index[~shapely.intersects_xy(swath, own.lon, own.lat)])
    return pairs.reset_index(drop=True)


def pairs_in_time(
    samples: pd.DataFrame, days: pd.DatetimeIndex, times: pd.DatetimeIndex, settings: MatchupSettings
) -> pd.DataFrame:
    """A row for each sample and each pass in the widest window; `in_window` is the job's own. `times` are UTC."""
    reach = pd.Timedelta(days=max(*SHOWN_WINDOWS, settings.days, settings.hours // 24 + 1))
    first, stop = days.searchsorted(samples.day - reach), days.searchsorted(samples.day + reach, "right")
    pairs = samples.iloc[np.repeat(np.arange(len(samples)), stop - first)].reset_index(names="sample")
    pairs["pass_index"] = np.concatenate([np.arange(0), *map(np.arange, first, stop)])
    pairs["date"] = days[pairs.pass_index]
    pairs["days_apart"] = (pairs.day - pairs.date).dt.days
    pairs["hours_apart"] = ((pairs.time - times[pairs.pass_index]).dt.total_seconds() / 3600).where(
        pairs.timed
    )
    days_allowed = np.where(pairs.get("night", False), 0, settings.days)
    pairs["in_window"] = np.where(
        pairs.timed, pairs.hours_apart.abs() <= settings.hours, pairs.days_apart.abs() <= days_allowed
    )
    return pairs


def nearest_pairs(pairs: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """One pass for a sample, and one row for a station and pass; and how many replicates were merged."""
    pairs = pairs.assign(gap=pairs.hours_apart.abs().fillna(24 * pairs.days_apart.abs() + 12))
    pairs = pairs.sort_values(["gap", "date"], kind="stable").drop_duplicates("sample")
    visit = ["row", "column", "date"]
    pairs = pairs[pairs.gap == pairs.groupby(visit).gap.transform("min")]
    replicates = pairs.groupby(visit)
    merged = pairs.assign(
        chla=replicates.chla.transform("mean"), censored=replicates.censored.transform("all")
    )
    merged = merged.drop_duplicates(visit).sort_values(["date", "station"], ignore_index=True)
    return merged, len(pairs) - len(merged)
