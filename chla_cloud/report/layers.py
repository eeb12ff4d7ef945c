"""A map's values and marks. The figures and the report's own map both draw these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from chla_cloud.job.flags import CLOUD, NO_DATA, NO_VALUE, NOT_WATER, SHADOW
from chla_cloud.report import colours
from chla_cloud.report.colours import Scale

CHLA_UNIT = "mg/m³"
NO_TREND, NOT_SIGNIFICANT = 0, 1  # of the trend classes


class Mark(NamedTuple):
    label: str
    colour: str


OUTSIDE = Mark("outside the area", "#ffffff")
LAND = Mark("land", "#d8d2c4")
SHORE = Mark("too near the shore", "#b3ab9b")
NEVER_SEEN = Mark("never seen clear", "#ebe8e1")
MISSING = Mark("no data", "#848c99")
CLOUDY = Mark("cloud or shadow", "#e4e0f5")
REJECTED = Mark("glint, ice, boat or dry", "#c98f5a")


@dataclass(frozen=True)
class MapLayer:
    """Its arrays are flat, with an entry for each pixel that is shown."""

    title: str
    values: np.ndarray
    scale: Scale | None = None
    unit: str = ""
    marks: dict[Mark, np.ndarray] = field(default_factory=dict)  # shown in place of a value; the last wins
    note: str = ""  # why there is nothing to see

    def marked(self) -> tuple[np.ndarray, list[Mark]]:
        """Each pixel's number among the marks that show, or -1 where it shows a value; and those marks."""
        everything = {MISSING: np.isnan(self.values)} | self.marks
        numbers = np.full(self.values.shape, -1, "int8")
        for number, where in enumerate(everything.values()):
            numbers[where] = number
        shown = np.flatnonzero(np.bincount(numbers + 1, minlength=2)[1:])
        renumbered = np.full(len(everything) + 1, -1, "int8")
        renumbered[shown] = np.arange(len(shown))
        return renumbered[numbers], [list(everything)[number] for number in shown]


def trend_layer(
    percent: np.ndarray, classes: np.ndarray, about: Mapping[Any, Any], ground: dict[Mark, np.ndarray]
) -> MapLayer:
    """`about` holds the attributes of the trend's Dataset."""
    unclear = Mark(f"no clear trend (p ≥ {about['alpha']:g})", colours.NOT_SIGNIFICANT)
    scale = colours.trend_scale(percent, about["class_limits"][1])
    marks = {unclear: classes == NOT_SIGNIFICANT} | ground
    return MapLayer("Trend of chlorophyll-a", percent, scale, "% a year", marks, why_no_trend(classes, about))


def why_no_trend(classes: np.ndarray, about: Mapping[Any, Any]) -> str:
    if (classes != NO_TREND).any():
        return ""
    return about.get("comment") or "There is too little data for a trend."


def reasons_for_no_value(flags: np.ndarray) -> dict[Mark, np.ndarray]:
    reasons = {REJECTED: NO_VALUE & ~NO_DATA, CLOUDY: CLOUD | SHADOW, LAND: NOT_WATER}
    return {mark: flags & bits != 0 for mark, bits in reasons.items()}
