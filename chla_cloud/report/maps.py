"""Map layers as figures, with the zones' outlines and names, coordinates and a scale bar."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyproj
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from chla_cloud.job.vectors import METRES_A_DEGREE
from chla_cloud.job.zones import WHOLE_AREA
from chla_cloud.report.layers import LAND, OUTSIDE, MapLayer, Mark
from chla_cloud.report.picture import INK, MARGIN, WIDTH, Picture, fonts_for
from chla_cloud.report.water_pixels import LAND_CELL
from chla_cloud.stats.geography import Geography

FILLED = "#ff7f0e"  # shows on the darkest green too
BETWEEN_SPECKS = "#c9cdd1"  # pale colours would vanish on white
NAMED_ZONES = 12  # the largest
NAME_LETTERS = 28
SPECKS = 0.02  # water that covers less of a picture is drawn larger, so that each lake can be seen
LEFT, GAP, TICKS, PANEL_TITLE, BAR, KEY_ROW, TALLEST = 0.72, 0.1, 0.3, 0.26, 0.66, 0.21, 6.2  # inches
LABEL_BOX = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "boxstyle": "round,pad=0.2"}


def zones_on_grid(zones: Mapping[str, shapely.Geometry], geography: Geography) -> pd.Series:
    transformer = pyproj.Transformer.from_crs(4326, geography.crs, always_xy=True, force_over=True)
    shapes = shapely.transform(list(zones.values()), transformer.transform, interleaved=False)
    # A quarter of the globe away, a UTM zone has no coordinates.
    shapes = shapely.transform(shapes, lambda points: np.nan_to_num(points, posinf=1e9, neginf=-1e9))
    if geography.crs.is_geographic and geography.x.max() > 180:
        is_west = shapely.bounds(shapes)[:, 2] < geography.x.min()
        shapes[is_west] = shapely.transform(shapes[is_west], lambda points: points + np.array([360, 0]))
    return pd.Series(shapes, list(zones))


@dataclass(frozen=True)
class MapFrame:
    """What the maps of one grid share."""

    geography: Geography
    cells: np.ndarray  # of the picture: which of a layer's pixels each shows, as in WaterPixels.picture
    step: int = 1  # the grid's pixels along one cell
    zones: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """The outer edges of the first and last column, then of the last and first row."""
        edges = []
        for axis, size, cells in zip(
            (self.geography.y, self.geography.x), self.geography.steps, self.cells.shape, strict=True
        ):
            step = np.copysign(size, axis[-1] - axis[0])
            edges.append((axis[0] - step / 2, axis[0] + step * (cells * self.step - 0.5)))
        (top, bottom), (left, right) = edges
        return left, right, bottom, top

    @cached_property
    def metres(self) -> tuple[float, float]:
        """In one unit of the grid's y, and of its x."""
        if self.geography.crs.is_geographic:
            return METRES_A_DEGREE, METRES_A_DEGREE * np.cos(np.radians(self.geography.y.mean()))
        return (self.geography.crs.axis_info[0].unit_conversion_factor,) * 2

    @cached_property
    def aspect(self) -> float:
        left, right, bottom, top = self.extent
        return abs((top - bottom) * self.metres[0] / ((right - left) * self.metres[1]))

    @cached_property
    def is_specks(self) -> bool:
        return self.step > 1 and bool((self.cells >= 0).mean() < SPECKS)

    @cached_property
    def drawn_cells(self) -> np.ndarray:
        if not self.is_specks:
            return self.cells
        from scipy import ndimage

        grown = ndimage.maximum_filter(self.cells, 3)
        return np.where((self.cells < 0) & (grown >= 0), grown, self.cells)

    @cached_property
    def large_zones(self) -> pd.Series:
        """Those whose outline would not hide their water, the largest first."""
        zones = self.zones.drop(WHOLE_AREA, errors="ignore")
        left, right, bottom, top = self.extent
        zones = zones[
            shapely.intersects(shapely.envelope(zones.to_numpy()), shapely.box(left, bottom, right, top))
        ]
        if len(zones) <= NAMED_ZONES:
            return zones
        sizes = pd.Series(shapely.length(shapely.envelope(zones.to_numpy())), zones.index)
        return zones[sizes[sizes > 0.08 * abs(right - left)].nlargest(500).index]

    @cached_property
    def outlines(self) -> list[np.ndarray]:
        shapes = shapely.simplify(self.large_zones.to_numpy(), self.step * self.geography.steps[1] / 2)
        parts = shapely.get_parts(shapely.get_parts(shapes))
        lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
        return [shapely.get_coordinates(line) for line in lines]

    @cached_property
    def graticule(self) -> list[tuple[np.ndarray, list[str]]]:
        """Round longitudes along the lower edge and latitudes along the left: their places and their labels."""
        x, y = (np.linspace(min(edges), max(edges), 20) for edges in (self.extent[:2], self.extent[2:]))
        to_degrees = pyproj.Transformer.from_crs(self.geography.crs, 4326, always_xy=True, force_over=True)
        longitudes = to_degrees.transform(x, np.full_like(x, y[0]))[0]
        latitudes = to_degrees.transform(np.full_like(y, x[0]), y)[1]
        return [_round_degrees(longitudes, x, "WE"), _round_degrees(latitudes, y, "SN")]


def _round_degrees(degrees: np.ndarray, places: np.ndarray, sides: str) -> tuple[np.ndarray, list[str]]:
    if not (np.diff(degrees) > 0).all():  # round a pole, or off the globe
        return np.empty(0), []
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(degrees[0], degrees[-1]))
    ticks = ticks[(ticks >= degrees[0]) & (ticks <= degrees[-1])]
    wrapped = (ticks + 180) % 360 - 180
    labels = [f"{round(abs(tick), 5):g}°{sides[int(tick >= 0)]}" for tick in wrapped]
    return np.interp(ticks, degrees, places), labels


def draw_map(
    layers: Sequence[MapLayer],
    frame: MapFrame,
    caption: str,
    title: str = "",
    plain_titles: Sequence[str] = (),
    filled: np.ndarray | None = None,
) -> Picture:
    """A panel for each layer. They share the first one's colour scale.

    `plain_titles` stand in for the layers' own where no installed font has their letters.
    `filled` marks the cells to hatch.
    """
    images, keys = [], {LAND: None} if (frame.cells == LAND_CELL).any() else {}
    for layer in layers:
        image, marks = _image(layer, frame)
        images.append(image)
        keys |= dict.fromkeys(marks)
    handles = [Patch(facecolor=key.colour, edgecolor="#00000040", label=key.label) for key in keys]
    if filled is not None:
        handles.append(Patch(facecolor="white", edgecolor=FILLED, hatch="////", label="filled for display"))
    has_bar = layers[0].scale is not None and not all(layer.note for layer in layers)
    if frame.is_specks:
        caption += " Small lakes are drawn larger than they are."

    across = _panels_across(len(layers), frame.aspect)
    down, heading = -(-len(layers) // across), PANEL_TITLE if title else 0
    width = min((WIDTH - LEFT - MARGIN - GAP * across) / across, TALLEST / down / frame.aspect)
    height = width * frame.aspect
    below_bar = KEY_ROW * -(-len(handles) // 3) + MARGIN
    below_panels = below_bar + (BAR if has_bar else 0) + TICKS
    figure = Picture.titled(title or layers[0].title, caption, below_panels + down * (height + heading))
    for number, (layer, image) in enumerate(zip(layers, images, strict=True)):
        row, column = divmod(number, across)
        bottom = below_panels + (down - 1 - row) * (height + heading)
        axes = figure.axes_at(LEFT + column * (width + GAP), bottom, width, height)
        _draw_panel(axes, image, frame, layer.note)
        if title:
            fonts = fonts_for(layer.title)
            name = layer.title if fonts or not plain_titles else plain_titles[number]
            axes.text(0, 1.02, name, transform=axes.transAxes, va="bottom", family=fonts, parse_math=False)
        if (row, column) == (down - 1, 0):
            _add_bearings(axes, frame, crowded=width < 3)
        if len(layers) == 1:
            _name_zones(axes, frame, width)
        if filled is not None and filled.any() and min(filled.shape) > 1:
            left, right, lowest, top = frame.extent
            x, y = np.linspace(left, right, filled.shape[1]), np.linspace(top, lowest, filled.shape[0])
            axes.contourf(x, y, filled, [0.5, 1.5], colors="none", hatches=["////"]).set_edgecolor(FILLED)
    if has_bar:
        _draw_bar(figure.axes_at(LEFT, below_bar + BAR - 0.16, WIDTH - 2 * LEFT, 0.14), layers[0])
    if handles:
        figure.legend(handles=handles, loc="lower left", ncols=3, frameon=False, fontsize=9.5, borderpad=0)
    return figure


def _panels_across(count: int, aspect: float) -> int:
    if count == 1 or aspect < 0.3:
        return 1
    if count <= 4 and aspect < 1.6:
        return 2
    return min(count, 4)


def _image(layer: MapLayer, frame: MapFrame) -> tuple[np.ndarray, list[Mark]]:
    numbers, marks = layer.marked()
    # The last two entries are the cells of the outside and of land, which have negative numbers.
    numbers = np.append(numbers, [len(marks), len(marks) + 1])
    outside = BETWEEN_SPECKS if frame.is_specks else OUTSIDE.colour
    palette = to_rgba_array([*(mark.colour for mark in marks), outside, LAND.colour])
    colours = (255 * palette).round().astype("uint8")[numbers]
    if layer.scale:
        values = np.clip(layer.values[numbers[:-2] < 0], *layer.scale.ends)
        colours[numbers < 0] = layer.scale.colours(layer.scale.norm(values), bytes=True)
    return colours[frame.drawn_cells], marks


def _draw_panel(axes: Axes, image: np.ndarray, frame: MapFrame, note: str) -> None:
    axes.imshow(image, extent=frame.extent, interpolation="nearest", aspect="auto")
    axes.add_collection(LineCollection(frame.outlines, colors=INK, linewidths=0.6), autolim=False)
    axes.set(xticks=[], yticks=[], xlim=sorted(frame.extent[:2]), ylim=sorted(frame.extent[2:]))
    if note:
        box = LABEL_BOX | {"alpha": 0.9, "boxstyle": "round,pad=0.6"}
        text = textwrap.fill(note, 45)
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", bbox=box, zorder=9)


def _name_zones(axes: Axes, frame: MapFrame, inches: float) -> None:
    """A name is left out where it would cover another's."""
    left, right, bottom, top = frame.extent
    view, letter = shapely.box(left, bottom, right, top), abs(right - left) / inches * 0.08
    taken: list[shapely.Geometry] = []
    for name, zone in frame.large_zones.head(NAMED_ZONES).items():
        shown = shapely.make_valid(zone).intersection(view)
        label = name if len(name) <= NAME_LETTERS else f"{name[: NAME_LETTERS - 1]}…"
        if shown.is_empty:
            continue
        x, y = shown.representative_point().coords[0]
        if shown.geom_type == "Point":
            axes.plot(x, y, "o", color=INK, markerfacecolor="none")
        if shown.geom_type == "LineString":
            x, y = shown.interpolate(0.5, normalized=True).coords[0]
        elif shown.area < (8 * letter) ** 2:  # the name would hide it
            y = shown.bounds[3] + 1.5 * letter
        reach = len(label) * letter / 2
        x = float(np.clip(x, view.bounds[0] + reach, view.bounds[2] - reach))
        y = min(y, view.bounds[3] - 1.5 * letter)
        room = shapely.box(x - reach, y - 1.2 * letter, x + reach, y + 1.2 * letter)
        if (fonts := fonts_for(label)) and not any(map(room.intersects, taken)):
            taken.append(room)
            axes.text(
                x, y, label, size=9, ha="center", va="center", bbox=LABEL_BOX, family=fonts, parse_math=False
            )


def _add_bearings(axes: Axes, frame: MapFrame, *, crowded: bool) -> None:
    """Coordinates on two edges, and a scale bar."""
    every = 2 if crowded else 1
    for axis, (places, labels) in zip((axes.xaxis, axes.yaxis), frame.graticule, strict=True):
        axis.set_ticks(places[::every], labels[::every], size=9)
    span = abs(frame.extent[1] - frame.extent[0]) * frame.metres[1]
    length = max(step * 10 ** np.floor(np.log10(span / 4 / step)) for step in (1, 2, 5))
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    axes.plot([0.97 - length / span, 0.97], [0.03, 0.03], color=INK, linewidth=2.5, transform=axes.transAxes)
    axes.annotate(
        label, (0.97, 0.03), (0, 5), "axes fraction", "offset points", size=9, ha="right", bbox=LABEL_BOX
    )


def _draw_bar(axes: Axes, layer: MapLayer) -> None:
    assert layer.scale
    ramp = layer.scale.colours(np.linspace(0, 1, 256), bytes=True)[None]
    axes.imshow(ramp, extent=(0, 1, 0, 1), aspect="auto", interpolation="nearest")
    axes.set_xticks([float(layer.scale.norm(tick)) for tick in layer.scale.ticks], layer.scale.labels)
    axes.set(yticks=[], xlim=(0, 1))
    axes.text(0.5, -1.9, layer.unit, ha="center", va="top")
