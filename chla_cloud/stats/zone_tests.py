"""The trend of each zone's series, of its seasons and of its yearly mean, before any is judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from chla_cloud.stats.false_discovery import q_values
from chla_cloud.stats.field_terms import RATES, field_change, percent_change
from chla_cloud.stats.kendall import MIN_PAIRS
from chla_cloud.stats.response import Response
from chla_cloud.stats.trend import MONTHS_IN, SPARSE, trend
from chla_cloud.stats.year_effects import MONTHS, Line, in_season, trend_of_yearly_mean, yearly_trend

FAR_TAIL = 0.01
WILD_YEARS = 0.3  # a scatter of the years' logarithms, on top of the one that was seen


@dataclass(frozen=True)
class ZoneTest:
    """The settings of the tests. Each gives a table with a row for each zone."""

    method: str
    step: str
    alpha: float
    min_years: int
    stable: float  # % a year
    least_change: float  # % a year, for rising or falling
    seasons: Mapping[str, Sequence[int]]

    def by_years(self, logs: np.ndarray, months: Sequence[int], kept: np.ndarray | float = 1) -> pd.DataFrame:
        """From (zone, year, month). `kept` is the share of a change that the logarithms show."""
        seen = np.isfinite(logs)
        count = seen.sum(axis=(1, 2))
        line = self._line(in_season(logs, months), self._testable(logs))
        changes = np.array(line.estimate(self.alpha)) / kept
        level = np.exp(np.nansum(logs, axis=(1, 2)) / np.maximum(count, 1))
        rates = dict(zip(RATES, [*level * changes, *percent_change(changes)], strict=True))
        counts = {"n": count, "n_years": seen.any(axis=2).sum(axis=1)}
        step = "monthly" if self.step == "auto" else self.step
        return _with_q(pd.DataFrame(rates | {"p_value": _p_value(line)} | counts).assign(step=step))

    def by_ranks(self, series: xr.DataArray, logs: np.ndarray) -> pd.DataFrame:
        """Mann-Kendall, from (time, zone). A zone's months are pooled if its own are sparse."""
        steps = np.full(len(logs), self.step, object)
        if self.step == "auto" and self.method != "original":
            steps = np.where(_sparse(logs), "quarterly", "monthly")
        parts = []
        for step in np.unique(steps):
            own = series.assign_coords(zone=range(len(steps)))[:, steps == step]
            found = trend(own, method=self.method, step=str(step), alpha=self.alpha, min_years=self.min_years)
            parts.append(found[[*RATES, "p_value", "n", "n_years"]].to_dataframe().assign(step=found.step))
        return _with_q(pd.concat(parts).sort_index().reset_index(drop=True))

    def parts_of_the_year(self, logs: np.ndarray, response: Response | None) -> pd.DataFrame:
        """The yearly mean's rate, and any season that moves by over the margin and twice as fast as the rest."""

        def rate(line: Line) -> np.ndarray:
            mapped = line.estimate(self.alpha)
            return percent_change((field_change(mapped, response, self.alpha) if response else mapped).value)

        names, rates = np.full(len(logs), "", object), np.full(len(logs), np.nan)
        least_p = np.full(len(logs), self.alpha / max(len(self.seasons), 1))
        for name, months in self.seasons.items():
            own = in_season(logs, months)
            line = self._line(own, np.isfinite(own).any(axis=2).sum(axis=1) >= self.min_years)
            percent, p_value = rate(line), line.p_value
            moves = (p_value < least_p) & (np.abs(percent) > self.stable)
            if others := set(MONTHS) - set(months):
                rest = yearly_trend(in_season(logs, others))
                ahead = np.sign(line.slope) * (line.slope - rest.slope) > 2 * np.hypot(line.error, rest.error)
                moves &= ahead & (rest.slope / np.where(moves, line.slope, 1) < 0.5)
            names[moves], rates[moves], least_p[moves] = name, percent[moves], p_value[moves]
        yearly = rate(trend_of_yearly_mean(logs))
        return pd.DataFrame({"moving_season": names, "season_percent_per_year": rates, "yearly_mean": yearly})

    def _line(self, logs: np.ndarray, testable: np.ndarray) -> Line:
        return Line(*np.where(testable, yearly_trend(logs), np.nan))

    def _testable(self, logs: np.ndarray) -> np.ndarray:
        """Enough years, and enough pairs of values from the same time of year."""
        seen = np.isfinite(logs)
        years_by_quarter = seen.reshape(len(seen), -1, 4, MONTHS_IN["quarterly"]).any(axis=3).sum(axis=1)
        pairs = (years_by_quarter * (years_by_quarter - 1) // 2).sum(axis=1)
        return (seen.any(axis=2).sum(axis=1) >= self.min_years) & (pairs >= MIN_PAIRS)


def _p_value(line: Line) -> np.ndarray:
    """A few years leave open that their scatter is vast, which keeps even a huge trend's p too high to
    stand out among many zones. So a p that is small already allows only for wild years, not for any.
    """
    p_value = line.p_value
    among_wild_years = 2 * ndtr(-np.abs(line.slope) / np.hypot(line.error, WILD_YEARS * line.leverage))
    return np.where(p_value < FAR_TAIL, np.minimum(p_value, among_wild_years), p_value)


def _with_q(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(q_value=q_values(xr.DataArray(table.p_value.to_numpy())).values)


def _sparse(logs: np.ndarray) -> np.ndarray:
    """Under half the months from first to last have a value. Those that never have one do not count."""
    seen = np.isfinite(logs)
    flat = seen.reshape(len(seen), -1)
    during = (flat.cumsum(axis=1) > 0) & (flat[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    possible = during.reshape(seen.shape) & seen.any(axis=1, keepdims=True)
    return flat.sum(axis=1) < SPARSE * possible.sum(axis=(1, 2))
