"""The maps of an output's results."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.imagery.water.surface import Surface, is_water
from chla_cloud.report import colours, wording
from chla_cloud.report.colours import CLASS_COLOURS, Scale
from chla_cloud.report.layers import (
    CHLA_UNIT,
    NEVER_SEEN,
    SHORE,
    MapLayer,
    Mark,
    reasons_for_no_value,
    trend_layer,
    why_no_trend,
)
from chla_cloud.report.maps import MapFrame, draw_map, zones_on_grid
from chla_cloud.report.picture import Picture
from chla_cloud.report.water_pixels import WaterPixels
from chla_cloud.stats.fill import fill_gaps
from chla_cloud.stats.geography import Geography
from chla_cloud.stats.trend import CLASSES
from chla_cloud.store.cube_reader import describe_cube
from chla_cloud.store.places import Place
from chla_cloud.store.result_reader import Results
from chla_cloud.store.zarr_layout import CUBE, SEASONS, SUMMARY, TREND


class Atlas:
    """Each map is read when it is first needed. `output` holds the mask and the cube, if the results are staged."""

    def __init__(self, results: Results, output: Place | None = None) -> None:
        self.results, self.output = results, output or results.folder
        self.about = results.trend.attrs
        self.has_cube = (self.output / CUBE).exists()

    @cached_property
    def caption(self) -> str:
        return f"{wording.period(self.results.days)}. {self.about.get('caution', '')}".strip()

    @cached_property
    def pixels(self) -> WaterPixels:
        return WaterPixels.of_results(self.results, self.output)

    @cached_property
    def geography(self) -> Geography:
        return Geography.of(self.results.summary["mean"])

    @cached_property
    def zones(self) -> pd.Series:
        """Their shapes on the grid's axes, by name."""
        return zones_on_grid(self.results.zones, self.geography)

    @cached_property
    def frame(self) -> MapFrame:
        return MapFrame(self.geography, self.pixels.picture, self.pixels.picture_step, self.zones)

    def read(self, store: str, variable: str) -> np.ndarray:
        return self.pixels.read(self.results.folder / store / variable)[0]

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.read(SUMMARY, "count")

    @cached_property
    def _ground(self) -> dict[Mark, np.ndarray]:
        surface = self.pixels.surface
        return {
            SHORE: surface == Surface.shore,
            NEVER_SEEN: (surface == Surface.unknown) & (self._counts == 0),
        }

    @cached_property
    def _seasonal_means(self) -> np.ndarray:
        return self.pixels.read(self.results.folder / SEASONS / "mean")

    @cached_property
    def _classes(self) -> np.ndarray:
        return self.read(TREND, "trend_class")

    @cached_property
    def chla_scale(self) -> Scale:
        """One for the seasons and the passes, so that they can be compared."""
        return colours.chla_scale(self._seasonal_means)

    @cached_property
    def mean(self) -> MapLayer:
        values, days = self.read(SUMMARY, "mean"), self.results.days
        title, marks = "Mean chlorophyll-a", self._ground
        if len(days) == 1:
            title = f"Chlorophyll-a on {days[0].date()}"
            if self.has_cube and (passes := self.passes(list(days))):
                marks = passes[0].marks
        note = "No water was seen clear." if np.isnan(values).all() else ""
        return MapLayer(title, values, colours.chla_scale(values), CHLA_UNIT, marks, note)

    @cached_property
    def seasons(self) -> list[MapLayer]:
        """Those in which some water was seen."""
        return [
            MapLayer(str(name), means, self.chla_scale, CHLA_UNIT, self._ground)
            for name, means in zip(self.results.seasons.season.values, self._seasonal_means, strict=True)
            if np.isfinite(means).any()
        ]

    @cached_property
    def trend(self) -> MapLayer:
        return trend_layer(self.read(TREND, "percent_per_year"), self._classes, self.about, self._ground)

    @cached_property
    def classes(self) -> MapLayer:
        kinds = list(enumerate(zip(CLASSES, CLASS_COLOURS["trend_class"], strict=True)))[1:]
        marks = {
            Mark(wording.trend_class(name), colour): self._classes == value for value, (name, colour) in kinds
        }
        nothing, note = (
            np.full(self._classes.shape, np.nan, "float32"),
            why_no_trend(self._classes, self.about),
        )
        return MapLayer("Trend classes", nothing, marks=marks | self._ground, note=note)

    @cached_property
    def bloom(self) -> MapLayer:
        unit = f"% of the time above {self.results.settings.bloom:g} {CHLA_UNIT}"
        percent = 100 * self.read(SUMMARY, "bloom_frequency")
        return MapLayer("Bloom frequency", percent, colours.share_scale(100), unit, self._ground)

    @cached_property
    def count(self) -> MapLayer:
        counts = self._counts.astype("float32")
        return MapLayer("Clear observations", counts, colours.count_scale(counts), "dates", self._ground)

    def passes(self, days: Sequence[pd.Timestamp]) -> list[MapLayer]:
        """Those of the days that are still in the cube."""
        cube, observed = describe_cube(self.output)
        slots = dict(zip(cube.indexes["time"], observed.slots.tolist(), strict=True))
        layers = []
        for day in filter(slots.__contains__, days):
            chla, flags = (
                self.pixels.read(observed.at.cube / name, slots[day])[0] for name in ("chla", "flags")
            )
            marks = reasons_for_no_value(flags) | self._ground
            layers.append(MapLayer(str(day.date()), chla, self.chla_scale, CHLA_UNIT, marks))
        return layers

    def draw(self, layer: MapLayer) -> Picture:
        return draw_map([layer], self.frame, self.caption)

    def draw_seasons(self) -> Picture:
        months = self.results.settings.seasons
        in_place_of = [wording.months(months[layer.title]) for layer in self.seasons]
        layers = self.seasons or [self.mean]
        return draw_map(layers, self.frame, self.caption, "Mean chlorophyll-a by season", in_place_of)

    def draw_mean(self) -> Picture:
        """With its gaps filled and hatched, if the job says so."""
        if not self.results.settings.fill or self.mean.note:
            return self.draw(self.mean)
        cells, shown = self.frame.cells, self.frame.cells >= 0
        values = xr.DataArray(np.where(shown, self.mean.values[cells], np.nan))
        tidied = fill_gaps(values, values.notnull() | (shown & is_water(self.pixels.surface)[cells]))
        filled = self.mean.values.copy()
        filled[cells[shown]] = tidied.chla.values[shown]
        layer = MapLayer(self.mean.title, filled, self.mean.scale, CHLA_UNIT, self._ground)
        return draw_map([layer], self.frame, self.caption, filled=tidied.filled.values)


def analysis_maps(results: Results, output: Place) -> dict[str, bytes]:
    """The files of the folder `maps`."""
    atlas = Atlas(results, output)
    return {"maps/mean.png": atlas.draw_mean().png(), "maps/trend.png": atlas.draw(atlas.trend).png()}
