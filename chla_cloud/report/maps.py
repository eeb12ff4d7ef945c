"""Layers as figures."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from chla_cloud.job.vectors import METRES_A_DEGREE
from chla_cloud.report.layers import OUTSIDE, Atlas, Layer, Mark, marked
from chla_cloud.report.picture import Picture
from chla_cloud.stats.geography import Geography

FILLED = "#ff7f0e"  # shows on the darkest green too
WIDTH = 8  # inches


def analysis_maps(atlas: Atlas, *, fill: bool) -> dict[str, bytes]:
    layers = {"maps/mean.png": atlas.mean(fill=fill), "maps/trend.png": atlas.trend()}
    return {name: draw_map([layer], atlas.geography, atlas.caption).png() for name, layer in layers.items()}


@matplotlib.rc_context({"hatch.color": FILLED})
def draw_map(layers: Sequence[Layer], geography: Geography, caption: str, title: str = "") -> Picture:
    """A panel for each layer. They share the first one's colour scale."""
    squeeze = np.cos(np.radians(geography.y.mean())) if geography.crs.is_geographic else 1
    aspect = len(geography.y) / len(geography.x) / squeeze
    across = (
        1
        if len(layers) == 1 or aspect < 0.3
        else 2
        if len(layers) <= 4 and aspect < 1.6
        else min(len(layers), 4)
    )
    down = -(-len(layers) // across)
    height = (
        float(np.clip(0.83 * WIDTH * aspect / across * down, 2.5, 9)) + 1.2 + 0.25 * down * (len(layers) > 1)
    )
    figure = Picture(figsize=(WIDTH, height), layout="compressed").titled(title or layers[0].title, caption)
    panels = [figure.add_subplot(down, across, number + 1) for number in range(len(layers))]
    keys: dict[Mark, None] = {}
    for axes, layer in zip(panels, layers, strict=True):
        keys |= dict.fromkeys(_draw_layer(axes, layer, geography, squeeze))
        if len(layers) > 1:
            axes.set_title(layer.title, loc="left", fontsize=10, parse_math=False)
    _add_scale_bar(panels[-1], geography, squeeze)

    handles = [
        Patch(facecolor=key.colour, edgecolor="#00000040", label=key.label) for key in keys if key != OUTSIDE
    ]
    if layers[0].filled is not None:
        handles.append(Patch(facecolor="white", edgecolor=FILLED, hatch="////", label="filled for display"))
    if handles:
        figure.legend(handles=handles, loc="outside lower left", ncols=4, frameon=False, fontsize=9)
    if (scale := layers[0].scale) and not all(layer.note for layer in layers):
        is_whole_range = scale.ends[0] == 0
        bar = figure.colorbar(
            ScalarMappable(scale.norm, scale.colours),
            ax=panels,
            label=layers[0].unit,
            extend="neither" if is_whole_range else "both",
            shrink=0.75,
            ticks=scale.ticks,
            format="{x:g}",
        )
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _draw_layer(axes: Axes, layer: Layer, geography: Geography, squeeze: float) -> list[Mark]:
    numbers, marks = marked(layer)
    palette = (255 * to_rgba_array([*(mark.colour for mark in marks), "none"])).round().astype("uint8")
    image = palette[numbers]
    if layer.scale and layer.values is not None:
        values = np.clip(layer.values[numbers < 0], *layer.scale.ends)
        image[numbers < 0] = layer.scale.colours(layer.scale.norm(values), bytes=True)
    x, y = geography.x, geography.y
    down, across = (
        np.copysign(step / 2, axis[-1] - axis[0]) for step, axis in zip(geography.steps, (y, x), strict=True)
    )
    extent = x[0] - across, x[-1] + across, y[-1] + down, y[0] - down
    axes.imshow(image, extent=extent, interpolation="nearest")
    if layer.filled is not None and layer.filled.any() and min(layer.filled.shape) > 1:
        axes.contourf(x, y, layer.filled, [0.5, 1.5], colors="none", hatches=["////"])
    axes.set(xticks=[], yticks=[], xlim=sorted(extent[:2]), ylim=sorted(extent[2:]), aspect=1 / squeeze)
    if layer.note:
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.9, "boxstyle": "round,pad=0.6"}
        text = layer.note.replace(": ", ":\n")
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", bbox=box)
    return marks


def _add_scale_bar(axes: Axes, geography: Geography, squeeze: float) -> None:
    crs = geography.crs
    metres = METRES_A_DEGREE * squeeze if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    quarter = np.diff(axes.get_xlim())[0] * metres / 4
    length = max(step * 10 ** np.floor(np.log10(quarter / step)) for step in (1, 2, 5))
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    size = length / metres
    bar = AnchoredSizeBar(
        axes.transData, size, label, "lower right", pad=0.4, borderpad=0.5, sep=3, size_vertical=size / 40
    )
    bar.patch.set(edgecolor="none", alpha=0.85)
    axes.add_artist(bar)
