"""The mean and trend maps of an output folder."""

from pathlib import Path
from typing import Any

import cmocean
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from chla_cloud.cube.results import SEASONS, TREND
from chla_cloud.cube.update import WATER
from chla_cloud.masks.surface import Surface

MAPS = ("maps/mean.png", "maps/trend.png")
MAX_PIXELS_ACROSS = 1600
BACKDROP = {
    Surface.excluded: ("#ffffff", None),
    Surface.land: ("#d8d2c4", "land"),
    Surface.shore: ("#b3ab9b", "shore strip"),
    Surface.unknown: ("#5c5c5c", None),
    Surface.narrow_water: ("#5c5c5c", None),
    Surface.water: ("#5c5c5c", "no value"),
}
NOT_SIGNIFICANT = "#dfe8dc"


def draw_maps(output: Path) -> None:
    water, trend, seasons = (_thinned(xr.open_zarr(output / name)) for name in (WATER, TREND, SEASONS))
    (output / MAPS[0]).parent.mkdir(exist_ok=True)
    period = f"{trend.attrs['time_coverage_start']} to {trend.attrs['time_coverage_end']}"
    caption = f"{period}, {trend.attrs['passes']} pass{'es' * (trend.attrs['passes'] > 1)}"
    caption += f". {trend.attrs['caution']}" if trend.attrs["caution"] else ""
    surface = water.surface.load()
    for name, figure in zip(MAPS, (_mean_map(surface, seasons), _trend_map(surface, trend)), strict=True):
        figure.axes[0].set_title(caption, loc="left", fontsize=9, color="#444444")
        figure.savefig(output / name, dpi=150)


def _thinned(dataset: xr.Dataset) -> xr.Dataset:
    step = -(-max(dataset.sizes["y"], dataset.sizes["x"]) // MAX_PIXELS_ACROSS)
    return dataset.thin(y=step, x=step)


def _mean_map(surface: xr.DataArray, seasons: xr.Dataset) -> Figure:
    means = seasons["mean"].values
    # Seasons weigh alike, so that the one with the clearest skies does not rule.
    mean = np.ma.masked_invalid(means).mean(axis=0)
    figure, axes = _base_map(surface, "Mean chlorophyll-a", [])
    if mean.count():
        low, high = np.percentile(mean.compressed(), (1, 99))
        widen = max(2 * low / high, 1) ** 0.5  # so that even water does not show its noise as contrast
        image = _draw(axes, surface, mean, cmap=cmocean.cm.algae, norm=LogNorm(low / widen, high * widen))
        ticks = LogLocator(subs=(1, 2, 5) if high > 6 * low else (1, 1.5, 2, 3, 4, 5, 7))
        bar = figure.colorbar(image, label="mg/m³", extend="both", shrink=0.75, ticks=ticks, format="{x:g}")
        bar.ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        _notice(axes, "No water was seen clear.")
    return figure


def _trend_map(surface: xr.DataArray, trend: xr.Dataset) -> Figure:
    classes, percent = trend.trend_class.values, trend.percent_per_year.values
    if not classes.any():
        figure, axes = _base_map(surface, "Trend of chlorophyll-a", [])
        _notice(axes, trend.attrs.get("comment", "Too little data for a trend.").replace(": ", ":\n"))
        return figure
    untrended = Patch(color=NOT_SIGNIFICANT, label=f"not significant (p ≥ {trend.attrs['alpha']:g})")
    figure, axes = _base_map(surface, "Trend of chlorophyll-a", [untrended])
    _draw(axes, surface, np.ma.masked_not_equal(classes, 1), cmap=ListedColormap([NOT_SIGNIFICANT]))
    significant = np.ma.masked_where(classes < 2, percent)
    limit = max(2 * trend.attrs["class_limits"][1], np.percentile(np.abs(percent[classes > 0]), 99))
    image = _draw(axes, surface, significant, cmap=cmocean.cm.balance, norm=Normalize(-limit, limit))
    figure.colorbar(image, label="% a year", extend="both", shrink=0.75)
    return figure


def _base_map(surface: xr.DataArray, title: str, keys: list[Patch]) -> tuple[Figure, Axes]:
    height, width = surface.shape
    figure = Figure(figsize=(8, float(np.clip(6.4 * height / width, 2.5, 9)) + 1.2), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    axes = figure.add_subplot()
    axes.set(xticks=[], yticks=[])
    colours = ListedColormap([colour for colour, _ in BACKDROP.values()])
    _draw(axes, surface, surface.values, cmap=colours, vmin=-0.5, vmax=len(BACKDROP) - 0.5)
    backdrop = [Patch(color=colour, label=label) for colour, label in BACKDROP.values() if label]
    figure.legend(handles=backdrop + keys, loc="outside lower left", ncols=4, frameon=False, fontsize=9)

    quarter = np.diff(axes.get_xlim())[0] / 4
    length = max(step * 10 ** np.floor(np.log10(quarter / step)) for step in (1, 2, 5))
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData, length, label, "lower right", pad=0.4, sep=3, size_vertical=length / 40
        )
    )
    return figure, axes


def _draw(axes: Axes, surface: xr.DataArray, values: np.ndarray, **style: Any) -> Any:
    x, y = surface.x.values, surface.y.values
    half = max(np.abs(np.diff(x[:2])).sum(), np.abs(np.diff(y[:2])).sum(), 1) / 2
    extent = x[0] - half, x[-1] + half, y[-1] - half, y[0] + half
    return axes.imshow(values, extent=extent, interpolation="nearest", **style)


def _notice(axes: Axes, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.9, "boxstyle": "round,pad=0.6"}
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", bbox=box)
