"""What else could have made a zone's trend, or hidden one. Each check looks at all the zones at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from chla_cloud.stats.field_terms import UNMEASURED
from chla_cloud.stats.response import Response
from chla_cloud.stats.year_effects import anomalies, detrended, fit_years, regress, yearly_trend
from chla_cloud.stats.zone_months import ZoneMonths

LEVEL = 0.05
MIN_MONTHS = 8  # on each side of a step
MAX_UNLIKE = 0.25
BRIGHTENING, DARKENING = 0.75, 0.25  # the most that algae change a reflectance, relative to their own change
STEP_COLUMNS = ("platform", "baseline", "method")


class Cause(StrEnum):
    """Why a zone has no firm verdict."""

    NO_WATER = "no_water"
    SHORT_RECORD = "short_record"
    NOISE = "noise"
    MANY_ZONES = "many_zones"
    CANNOT_FOLLOW = "cannot_follow"
    SEASON = "season"
    SAMPLES = "samples"
    STEP = "step"
    GLINT = "glint"
    SEDIMENT = "sediment"
    BLUE = "blue"
    WET_AREA = "wet_area"
    UNLIKE_TRAINING = "unlike_training"


class Doubt(NamedTuple):
    zone: int
    cause: Cause
    words: str


class RivalCause(NamedTuple):
    """Something that a model can mistake for Chl-a."""

    column: str
    cause: Cause
    name: str
    least: float  # the change over the record that matters
    moved_by_algae: bool = True


RIVAL_CAUSES = (
    RivalCause("swir16", Cause.GLINT, "glint or haze (swir16)", 0.003),
    RivalCause("red", Cause.SEDIMENT, "sediment (red reflectance)", 0.002),
    RivalCause("blue", Cause.BLUE, "haze or dissolved colour (blue reflectance)", 0.002),
    RivalCause("dry_fraction", Cause.WET_AREA, "the wet area", 0.05, moved_by_algae=False),
)


@dataclass
class Checks:
    """The checks of a table's zones. Each yields its doubts, and notes in `ran` where it could be made."""

    days: pd.DataFrame
    used: np.ndarray  # the days that are tested
    months: ZoneMonths  # of those
    logs: np.ndarray  # of the mapped values, by (zone, year, month)
    stable: np.ndarray  # the zones that look so
    margin: float  # for stable, as a mapped change of the logarithm a year
    response: Response | None

    def __post_init__(self) -> None:
        self.ran: dict[Cause, np.ndarray] = {}

    def doubts(self) -> Iterator[Doubt]:
        yield from self.steps()
        for rival in RIVAL_CAUSES:
            if rival.column in self.days:
                yield from self.rival_cause(rival)
        if "unlike_training" in self.days:
            yield from self.unlike_training()

    def by_month(self, column: str) -> np.ndarray:
        return self.months.mean(self.days[column][self.used])

    @cached_property
    def slope(self) -> np.ndarray:
        return yearly_trend(self.logs).slope

    def steps(self) -> Iterator[Doubt]:
        """A step that goes with a platform, a processing baseline or a mapping method, and makes or hides the trend."""
        adjusted = self.logs - fit_years(self.logs).cycle[:, None]
        (changes, slope), seen = detrended(adjusted), np.isfinite(adjusted).reshape(len(adjusted), -1)
        tried, least_p = np.zeros(len(slope)), np.ones(len(slope))
        sizes, names = np.zeros(len(slope)), np.full(len(slope), "", object)
        for name, marked in _possible_steps(self.days):
            shares = self.months.mean(marked[self.used])
            enough = np.minimum((shares > 0).sum(axis=(1, 2)), (shares < 1).sum(axis=(1, 2))) >= MIN_MONTHS
            term, drift = detrended(shares)
            size, _, p_value = regress(changes, term, seen)
            matters = np.abs(size * drift) > np.maximum(np.abs(slope), self.margin) / 2
            best = enough & matters & (p_value < least_p)
            tried += enough
            least_p[best], sizes[best], names[best] = p_value[best], size[best], name
        if any(column in self.days and self.days[column].notna().any() for column in STEP_COLUMNS):
            self.ran[Cause.STEP] = seen.sum(axis=1) >= 2 * MIN_MONTHS
        for zone in np.flatnonzero(least_p < LEVEL / np.maximum(tried, 1)).tolist():
            yield Doubt(
                zone, Cause.STEP, f"values step by {100 * np.expm1(sizes[zone]):+.0f}% with {names[zone]}"
            )

    def rival_cause(self, rival: RivalCause) -> Iterator[Doubt]:
        """It has a trend beyond what the Chl-a's own brings, large enough to have made or hidden that."""
        values = self.by_month(rival.column)
        logs, seen = (
            np.where(np.isnan(values), np.nan, self.logs),
            np.isfinite(values).reshape(len(values), -1),
        )
        self.ran[rival.cause] = seen.sum(axis=1) >= 2 * MIN_MONTHS
        own, changes = anomalies(values), anomalies(logs)
        together = regress(own, changes, seen)[0]
        sensitivity = regress(changes, own, seen)[0]

        line = yearly_trend(values)
        brought = self._algal_ratios(rival, values, together, sensitivity) * self.slope
        excess = line.slope - np.clip(line.slope, brought.min(axis=0), brought.max(axis=0))
        # The years that were green were bright too, and that is no noise in the excess.
        net = yearly_trend(values - together[:, None, None] * logs)._replace(slope=excess)
        span = (seen.shape[1] - seen[:, ::-1].argmax(axis=1) - seen.argmax(axis=1)) / 12
        real = (net.p_value < LEVEL / len(RIVAL_CAUSES)) & (np.abs(line.slope) * span >= rival.least)

        # The most that it can move the map is as if all the map's ups and downs were its doing.
        steepest = np.linalg.norm(changes, axis=1) / np.maximum(np.linalg.norm(own, axis=1), 1e-9)
        enough = steepest * np.abs(excess) >= np.where(self.stable, self.margin, np.abs(self.slope)) / 3
        for zone in np.flatnonzero(self.ran[rival.cause] & real & enough):
            beyond = "by more than Chl-a accounts for" if rival.moved_by_algae else "too"
            effect = "may hide a trend" if self.stable[zone] else "may explain the trend"
            yield Doubt(int(zone), rival.cause, f"{rival.name} changed {beyond}, and {effect}")

    def _algal_ratios(
        self, rival: RivalCause, values: np.ndarray, together: np.ndarray, sensitivity: np.ndarray
    ) -> np.ndarray:
        """(estimate, zone): what algae alone may add to it for a mapped change of 1, from nothing upwards."""
        response, none = self.response or UNMEASURED, np.zeros_like(together)
        if not rival.moved_by_algae or not response.follows_change:
            return none[None]
        # The model's noise makes the record's own ratio read low, by the square of its correlation.
        ratios = [together / max(response.correlation, 0.5) ** 2]
        if rival.column in response.bands:
            # The record's ups and downs may be the rival's own doing, so it must not stray far from the matchups.
            measured = response.bands[rival.column] / response.slope
            error = response.band_errors[rival.column] / response.slope
            ratios = [np.clip(ratios[0], measured - 3 * error, measured + 3 * error)]
            ratios += [none + measured - error, none + measured + error]
        # Algae cannot account for more than all its ups and downs, nor move it as fast as they grow.
        whole = np.abs(together) / np.maximum(together * sensitivity, 1e-30)
        level = pd.DataFrame(values.reshape(len(values), -1)).median(axis=1).abs().to_numpy() / response.slope
        least, most = -np.minimum(whole, DARKENING * level), np.minimum(whole, BRIGHTENING * level)
        return np.clip([none, *ratios], least, most)

    def unlike_training(self) -> Iterator[Doubt]:
        by_month = self.by_month("unlike_training")
        counts = np.isfinite(by_month).sum(axis=(1, 2))
        shares = np.nansum(by_month, axis=(1, 2)) / np.maximum(counts, 1)
        self.ran[Cause.UNLIKE_TRAINING] = counts > 0
        for zone in np.flatnonzero(shares > MAX_UNLIKE).tolist():
            words = f"{shares[zone]:.0%} of the pixels are unlike the training data"
            yield Doubt(zone, Cause.UNLIKE_TRAINING, words)


def _possible_steps(days: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each change of instrument or processing, with the days that it marks."""
    for column in (name for name in STEP_COLUMNS if name in days):
        codes, found = pd.factorize(days[column])
        labels = [set(str(label).split(",")) - {""} for label in found] + [set()]  # the last is for a blank
        names = sorted(set().union(*labels))
        if column == "baseline":
            for name in names[1:]:
                yield (
                    f"baseline {name} and later",
                    np.array([max(own, default="") >= name for own in labels])[codes],
                )
            continue
        for name in names if len(names) > 2 else names[1:]:
            words = f"passes of {name}" if column == "platform" else f"version {name} of the mapping method"
            yield words, np.array([name in own for own in labels])[codes]
