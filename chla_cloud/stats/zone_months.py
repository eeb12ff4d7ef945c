"""A long table of zones and days as (zone, year, month) arrays, so that all zones are worked on at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from chla_cloud.stats.censoring import fill_censored
from chla_cloud.stats.year_effects import fit_years

STATION_ROUNDS = 50
MOST_AT_FLOOR = 0.8  # of a zone's samples; with more under a limit, flagged or not, they show no trend
WILD_PASS = np.log(5)


@dataclass(frozen=True)
class ZoneMonths:
    """Where each row of a table falls."""

    zones: np.ndarray  # numbered from 0
    months: np.ndarray  # since the first year's January
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, zones: np.ndarray, times: pd.DatetimeIndex, count: int) -> "ZoneMonths":
        months = times.tz_localize(None).to_numpy().astype("datetime64[M]").astype("int32")
        if len(months):
            months -= months.min() // 12 * 12
        return cls(zones, months, (count, int(months.max(initial=0)) // 12 + 1, 12))

    @cached_property
    def cells(self) -> np.ndarray:
        return self.zones.astype(int) * (12 * self.shape[1]) + self.months

    def pooled(self, length: int) -> "ZoneMonths":
        """With each quarter, or other run of months, in its first month's place."""
        return replace(self, months=self.months // length * length)

    def mean(self, values: ArrayLike) -> np.ndarray:
        values, size = np.asarray(values, float), int(np.prod(self.shape))
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            means = np.bincount(self.cells, np.where(known, values, 0), size) / np.bincount(
                self.cells, known, size
            )
        return means.reshape(self.shape)

    def tamed(self, logs: np.ndarray) -> np.ndarray:
        """The rows' logarithms, held near their year and season, so that one wild pass does not make a trend."""
        years = fit_years(self.mean(logs))
        usual = (years.levels[..., None] + years.cycle[:, None]).ravel()[self.cells]
        return np.clip(logs, usual - WILD_PASS, usual + WILD_PASS)


def sample_months(samples: pd.DataFrame, names: pd.Index) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples' logarithms, each against its station's level, so that a change of stations is no trend.

    Also, by zone: the share of a change that censoring leaves, and the years that its longest station spans.
    """
    rows = samples.assign(zone=names.get_indexer(samples.zone), time=pd.to_datetime(samples.time))
    rows = rows[(rows.zone >= 0) & (rows.chla > 0) & rows.time.notna()]
    rows = rows.assign(station=rows.get("station", ""), year=rows.time.dt.year)
    visits = rows.groupby(["zone", "station"], dropna=False).year
    rows = rows.assign(span=visits.transform("max") - visits.transform("min")).query("span > 0")
    rows = rows[_linked_to_the_longest(rows)]
    zones, spans, kept = rows.zone.to_numpy(), np.zeros(len(names)), np.ones(len(names))
    np.maximum.at(spans, zones, rows.span)

    # All that is under a zone's highest limit counts as censored, so that a better method is no trend either.
    limits = np.zeros(len(names))
    if "censored" in rows:
        np.maximum.at(limits, zones, rows.chla.where(rows.censored.eq(True), 0))
    values = rows.chla.to_numpy(float)
    logs, shown = fill_censored(np.log(np.maximum(values, limits[zones])), values <= limits[zones], zones)
    kept[: len(shown)] = shown
    lowest = np.full(len(names), np.inf)
    np.minimum.at(lowest, zones, logs)
    is_informative = _group_means(logs == lowest[zones], zones) <= MOST_AT_FLOOR

    months = ZoneMonths.of(zones, pd.DatetimeIndex(rows.time), len(names))
    stations = rows.groupby(["zone", "station"], dropna=False).ngroup().to_numpy()
    years = pd.factorize(months.cells // 12)[0]
    calendar_months = pd.factorize(12 * zones + months.months % 12)[0]
    level, by_year, by_month = np.zeros((3, len(logs)))
    for _ in range(STATION_ROUNDS):
        level = _group_means(logs - by_year - by_month, stations)
        by_year = _group_means(logs - level - by_month, years)
        by_month = _group_means(logs - level - by_year, calendar_months)
    usual = _group_means(level, zones)
    return months.mean(np.where(is_informative, logs - level + usual, np.nan)), kept, spans


def _linked_to_the_longest(rows: pd.DataFrame) -> np.ndarray:
    """The rows of stations that share a year with their zone's longest, directly or through others.

    Across a complete change of stations the levels cannot be compared, and to equate them would flatten a trend.
    """
    stations = rows.groupby(["zone", "station"], dropna=False).ngroup().to_numpy()
    years = rows.groupby(["zone", "year"]).ngroup().to_numpy()
    length = rows.span.to_numpy() + stations / (len(stations) + 1)  # of equally long stations, the last
    linked = length == pd.Series(length).groupby(rows.zone.to_numpy()).transform("max").to_numpy()
    while True:
        wider = _group_means(_group_means(linked, years), stations) > 0
        if (wider == linked).all():
            return linked
        linked = wider


def _group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]
