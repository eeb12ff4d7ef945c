"""The mean and trend maps of an output folder."""

from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from chla_cloud.analysis.fill import fill_gaps
from chla_cloud.analysis.geography import Geography
from chla_cloud.cube.results import SUMMARY, TREND
from chla_cloud.cube.stores import open_dataset
from chla_cloud.masks.surface import Surface, is_water
from chla_cloud.report.colours import NO_VALUE, NOT_SIGNIFICANT, chla_scale, png, sample, trend_scale
from chla_cloud.storage.places import Place
from chla_cloud.vectors import METRES_A_DEGREE

MAPS = ("maps/mean.png", "maps/trend.png")
BACKDROP = {
    Surface.excluded: ("#ffffff", None),
    Surface.land: ("#d8d2c4", "land"),
    Surface.shore: ("#b3ab9b", "shore strip"),
    Surface.unknown: ("#8f8f8f", "never seen clear"),
    Surface.narrow_water: (NO_VALUE, None),
    Surface.water: (NO_VALUE, "no value"),
}
FILLED = "#ff7f0e"  # shows on the darkest green too


def draw_maps(results: Place, water: Place, *, fill: bool) -> dict[str, bytes]:
    trend, mean = open_dataset(results / TREND), sample(open_dataset(results / SUMMARY)["mean"])
    if water.exists():
        surface = sample(open_dataset(water).surface)
    else:
        surface = xr.where(mean.notnull(), Surface.water, Surface.land).assign_coords(mean.coords)
    pictures = {}
    period = f"{trend.attrs['time_coverage_start']} to {trend.attrs['time_coverage_end']}"
    caption = (
        f"{period}, {trend.attrs['passes']} date{'s' * (trend.attrs['passes'] > 1)}. {trend.attrs['caution']}"
    )
    for name, figure in zip(MAPS, (_mean_map(surface, mean, fill), _trend_map(surface, trend)), strict=True):
        figure.axes[0].set_title(caption, loc="left", fontsize=9, color="#444444")
        pictures[name] = png(figure)
    return pictures


@matplotlib.rc_context({"hatch.color": FILLED})
def _mean_map(surface: xr.DataArray, mean: xr.DataArray, fill: bool) -> Figure:
    keys = [Patch(facecolor="white", edgecolor=FILLED, hatch="////", label="filled for display")] * fill
    figure, axes = _base_map(surface, "Mean chlorophyll-a", keys)
    if not mean.count():
        _notice(axes, "No water was seen clear.")
        return figure
    if fill:
        tidied = fill_gaps(mean, surface.copy(data=is_water(surface.values)) | mean.notnull())
        mean = tidied.chla
        if tidied.filled.any() and min(mean.shape) > 1:
            axes.contourf(
                *(mean[dim] for dim in mean.dims[::-1]),
                tidied.filled,
                [0.5, 1.5],
                colors="none",
                hatches=["////"],
                zorder=3,
            )
    colours, norm = chla_scale(mean)
    image = _draw(axes, surface, mean.values, cmap=colours, norm=norm)
    ticks = LogLocator(
        subs=(1, 2, 5) if norm.inverse(1.0) > 6 * norm.inverse(0.0) else (1, 1.5, 2, 3, 4, 5, 7)
    )
    bar = figure.colorbar(image, label="mg/m³", extend="both", shrink=0.75, ticks=ticks, format="{x:g}")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _trend_map(surface: xr.DataArray, trend: xr.Dataset) -> Figure:
    classes, percent = sample(trend.trend_class).values, sample(trend.percent_per_year)
    if not classes.any():
        figure, axes = _base_map(surface, "Trend of chlorophyll-a", [])
        _notice(axes, trend.attrs.get("comment", "Too little data for a trend.").replace(": ", ":\n"))
        return figure
    untrended = Patch(color=NOT_SIGNIFICANT, label=f"not significant (p ≥ {trend.attrs['alpha']:g})")
    figure, axes = _base_map(surface, "Trend of chlorophyll-a", [untrended])
    _draw(axes, surface, np.ma.masked_not_equal(classes, 1), cmap=ListedColormap([NOT_SIGNIFICANT]))
    colours, norm = trend_scale(percent, trend.attrs["class_limits"][1])
    image = _draw(axes, surface, np.ma.masked_where(classes < 2, percent), cmap=colours, norm=norm)
    figure.colorbar(image, label="% a year", extend="both", shrink=0.75)
    return figure


def _base_map(surface: xr.DataArray, title: str, keys: list[Patch]) -> tuple[Figure, Axes]:
    geography = Geography.of(surface)
    squeeze = np.cos(np.radians(geography.y.mean())) if geography.crs.is_geographic else 1
    height, width = surface.shape
    figure = Figure(
        figsize=(8, float(np.clip(6.4 * height / width / squeeze, 2.5, 9)) + 1.2), layout="compressed"
    )
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    axes = figure.add_subplot()
    colours = ListedColormap([colour for colour, _ in BACKDROP.values()])
    _draw(axes, surface, surface.values, cmap=colours, vmin=-0.5, vmax=len(BACKDROP) - 0.5)
    axes.set(
        xticks=[],
        yticks=[],
        xlim=sorted(axes.get_xlim()),
        ylim=sorted(axes.get_ylim()),
        autoscale_on=False,
        aspect=1 / squeeze,
    )
    backdrop = [
        Patch(color=colour, label=label)
        for kind, (colour, label) in BACKDROP.items()
        if label and (surface == kind).any()
    ]
    figure.legend(handles=backdrop + keys, loc="outside lower left", ncols=5, frameon=False, fontsize=9)

    metres = (
        METRES_A_DEGREE * squeeze
        if geography.crs.is_geographic
        else geography.crs.axis_info[0].unit_conversion_factor
    )
    quarter = np.diff(axes.get_xlim())[0] * metres / 4
    length = max(step * 10 ** np.floor(np.log10(quarter / step)) for step in (1, 2, 5))
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    size = length / metres
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData, size, label, "lower right", pad=0.4, borderpad=0.5, sep=3, size_vertical=size / 40
        )
    )
    return figure, axes


def _draw(axes: Axes, surface: xr.DataArray, values: np.ndarray, **style: Any) -> Any:
    geography = Geography.of(surface)
    x, y = geography.x, geography.y
    down, across = (
        np.copysign(step / 2, axis[-1] - axis[0]) for step, axis in zip(geography.steps, (y, x), strict=True)
    )
    extent = x[0] - across, x[-1] + across, y[-1] + down, y[0] - down
    return axes.imshow(values, extent=extent, interpolation="nearest", aspect=axes.get_aspect(), **style)


def _notice(axes: Axes, text: str) -> None:
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.9, "boxstyle": "round,pad=0.6"}
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", bbox=box)
