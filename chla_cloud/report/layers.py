"""The maps of an output folder, as values and marks. The figures and the report's explorer both draw these."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from chla_cloud.imagery.water.surface import Surface, is_mapped, is_water
from chla_cloud.job.flags import CLOUD, NO_DATA, NO_VALUE, NOT_WATER, SHADOW
from chla_cloud.report import colours
from chla_cloud.report.colours import CLASS_COLOURS, Scale
from chla_cloud.stats.fill import fill_gaps
from chla_cloud.stats.geography import Geography, spatial_dims
from chla_cloud.stats.trend import CLASSES
from chla_cloud.store.cube_reader import open_cube
from chla_cloud.store.places import Place
from chla_cloud.store.zarr_layout import SEASONS, SUMMARY, TREND, WATER, open_dataset

MAX_PIXELS_ACROSS = 1600
CHLA_UNIT = "mg/m³"


class Mark(NamedTuple):
    label: str
    colour: str


OUTSIDE, LAND, SHORE = (
    Mark("outside the area", "#ffffff"),
    Mark("land", "#d8d2c4"),
    Mark("shore strip", "#b3ab9b"),
)
MISSING, CLOUDY = Mark("no data", "#848c99"), Mark("cloud or shadow", "#e4e0f5")
REJECTED = Mark("glint, ice, boat or dry", "#c98f5a")


@dataclass(frozen=True)
class Layer:
    title: str
    values: np.ndarray | None = None
    scale: Scale | None = None
    unit: str = ""
    marks: dict[Mark, np.ndarray] = field(default_factory=dict)  # shown in place of a value; the last wins
    note: str = ""  # why there is nothing to see
    filled: np.ndarray | None = None


def thinned(values: xr.DataArray, across: int = MAX_PIXELS_ACROSS) -> xr.DataArray:
    """No more pixels than a picture shows. Each keeps its own value."""
    dims = spatial_dims(values)
    step = -(-max(values.sizes[dim] for dim in dims) // across)
    return values.thin(dict.fromkeys(dims, step)).transpose(..., *dims).load(scheduler="threads")


class Atlas:
    """`results` holds the stores of the analysis, and `folder` the mask and the cube, if there are any."""

    def __init__(self, results: Place, folder: Place | None = None) -> None:
        self.folder = folder or results
        self.trends, self.summary, self.by_season = (
            open_dataset(results / name, chunks=None) for name in (TREND, SUMMARY, SEASONS)
        )
        about = self.trends.attrs
        dates = f"{about['passes']} date{'s' * (about['passes'] > 1)}"
        period = " to ".join(dict.fromkeys([about["time_coverage_start"], about["time_coverage_end"]]))
        self.caption = f"{period}, {dates}. {about['caution']}".strip()

    @cached_property
    def _mean(self) -> xr.DataArray:
        return thinned(self.summary["mean"])

    @cached_property
    def geography(self) -> Geography:
        return Geography.of(self._mean)

    @cached_property
    def surface(self) -> np.ndarray:
        if (self.folder / WATER).exists():
            return thinned(open_dataset(self.folder / WATER, chunks=None).surface).values
        return np.where(self._mean.notnull(), Surface.water, Surface.land)

    @cached_property
    def ground(self) -> dict[Mark, np.ndarray]:
        kinds = {OUTSIDE: Surface.excluded, LAND: Surface.land, SHORE: Surface.shore}
        return {mark: self.surface == kind for mark, kind in kinds.items()}

    @cached_property
    def _seasonal_means(self) -> np.ndarray:
        return thinned(self.by_season["mean"]).values

    @cached_property
    def chla_scale(self) -> Scale:
        """One for the seasons and the passes, so that they can be compared."""
        return colours.chla_scale(self._seasonal_means)

    def mean(self, *, fill: bool = False) -> Layer:
        mean, filled = self._mean, None
        if fill and mean.count():
            tidied = fill_gaps(mean, mean.copy(data=is_water(self.surface)) | mean.notnull())
            mean, filled = tidied.chla, tidied.filled.values
        note = "" if mean.count() else "No water was seen clear."
        scale = colours.chla_scale(mean.values)
        return Layer("Mean chlorophyll-a", mean.values, scale, CHLA_UNIT, self.ground, note, filled)

    def seasons(self) -> list[Layer]:
        return [
            Layer(
                str(name),
                means,
                self.chla_scale,
                CHLA_UNIT,
                self.ground,
                "No clear pass" * bool(np.isnan(means).all()),
            )
            for name, means in zip(self.by_season.season.values, self._seasonal_means, strict=True)
        ]

    def trend(self) -> Layer:
        return trend_layer(self.trends, self.ground)

    def classes(self) -> Layer:
        classes = thinned(self.trends.trend_class).values
        marks = {
            Mark(name.replace("_", " "), colour): classes == value
            for value, (name, colour) in enumerate(zip(CLASSES, CLASS_COLOURS["trend_class"], strict=True))
            if value
        }
        return Layer("Trend classes", marks=self.ground | marks, note=_why_no_trend(self.trends, classes))

    def bloom(self) -> Layer:
        share = self.summary.bloom_frequency
        unit = f"% of passes above {share.attrs['threshold']:g} {CHLA_UNIT}"
        return Layer(
            "Bloom frequency", 100 * thinned(share).values, colours.share_scale(100), unit, self.ground
        )

    def count(self) -> Layer:
        counts = np.where(is_mapped(self.surface), thinned(self.summary["count"]).values, np.nan)
        return Layer("Clear observations", counts, colours.count_scale(counts), "passes", self.ground)

    def passes(self, days: list[str]) -> list[Layer]:
        cube = open_cube(str(self.folder), chunks=(1, 1024, 1024)).sel(time=days)
        return [
            pass_layer(day, chla, flags, self.chla_scale, self.ground)
            for day, chla, flags in zip(
                days, thinned(cube.chla).values, thinned(cube.flags).values, strict=True
            )
        ]


def trend_layer(trends: xr.Dataset, ground: dict[Mark, np.ndarray]) -> Layer:
    classes, percent = thinned(trends.trend_class).values, thinned(trends.percent_per_year).values
    untrended = Mark(f"not significant (p ≥ {trends.attrs['alpha']:g})", colours.NOT_SIGNIFICANT)
    scale = colours.trend_scale(percent, trends.attrs["class_limits"][1])
    marks = ground | {untrended: classes == 1}
    return Layer("Trend of chlorophyll-a", percent, scale, "% a year", marks, _why_no_trend(trends, classes))


def pass_layer(
    title: str, chla: np.ndarray, flags: np.ndarray, scale: Scale, ground: dict[Mark, np.ndarray]
) -> Layer:
    reasons = {REJECTED: NO_VALUE & ~NO_DATA, CLOUDY: CLOUD | SHADOW, LAND: NOT_WATER}
    marks = {mark: flags & bits != 0 for mark, bits in reasons.items()}
    return Layer(title, chla, scale, CHLA_UNIT, marks | ground)


def _why_no_trend(trends: xr.Dataset, classes: np.ndarray) -> str:
    return "" if classes.any() else trends.attrs.get("comment", "Too little data for a trend.")


def marked(layer: Layer) -> tuple[np.ndarray, list[Mark]]:
    """The marks that show, and each pixel's number among them; -1 where it shows a value."""
    shape = layer.values.shape if layer.values is not None else next(iter(layer.marks.values())).shape
    unknown = np.ones(shape, bool) if layer.values is None else np.isnan(layer.values)
    everything = {MISSING: unknown} | layer.marks
    numbers = np.full(shape, -1, "int8")
    for number, where in enumerate(everything.values()):
        numbers[where] = number
    shown = np.flatnonzero(np.bincount(numbers.ravel() + 1, minlength=2)[1:])
    renumbered = np.full(len(everything) + 1, -1, "int8")
    renumbered[shown] = np.arange(len(shown))
    return renumbered[numbers], [list(everything)[number] for number in shown]
