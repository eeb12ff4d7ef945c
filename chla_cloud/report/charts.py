"""Charts of an output's tables: the passes, the masks, and a zone's series."""

import calendar

import cmocean
import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from chla_cloud.report.picture import WIDTH, Picture

FATES = {
    "valid": ("clear", "#2a7f62"),
    "cloud": ("cloud", "#b9b3dd"),
    "shadow": ("shadow", "#5e548e"),
    "bright": ("glint, haze or boat", "#e69f00"),
    "dry": ("dry", "#8c5a2b"),
    "snow_ice": ("snow or ice", "#56b4e9"),
    "saturated": ("saturated", "#cc79a7"),
    "bad_reflectance": ("bad reflectance", "#d55e00"),
    "no_data": ("no data", "#848c99"),
}


def draw_passes(masked: pd.DataFrame, caption: str) -> Picture:
    days = pd.DatetimeIndex(masked.time)
    years = range(days.year.min(), days.year.max() + 1)
    counts = (
        pd.crosstab(days.year, days.month).reindex(index=years, columns=range(1, 13)).fillna(0).to_numpy(int)
    )
    height = 0.27 * len(years)
    figure = Picture.titled("Passes in each month", caption, height + 0.35)
    axes, top = figure.axes_at(0.55, 0.3, WIDTH - 0.65, height), max(counts.max(), 3)
    axes.pcolormesh(
        np.ma.masked_equal(counts, 0), cmap=cmocean.cm.tempo, vmin=0, vmax=top, edgecolors="white"
    )
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if count > top / 2 else "black"
            axes.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(12) + 0.5, calendar.month_abbr[1:])
    axes.set_yticks(np.arange(len(years)) + 0.5, map(str, years))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def draw_masks(masked: pd.DataFrame, caption: str) -> Picture:
    by_month = masked[list(FATES)].groupby(pd.DatetimeIndex(masked.time).month).sum().reindex(range(1, 13))
    shares = by_month.div(by_month.sum(axis=1), axis=0).fillna(0)
    figure = Picture.titled("What became of the water pixels", caption, 3.4)
    axes, below = figure.axes_at(0.6, 1, WIDTH - 0.7, 2.3), np.zeros(12)
    for name, (label, colour) in FATES.items():
        if shares[name].any():
            axes.bar(calendar.month_abbr[1:], shares[name], bottom=below, color=colour, label=label)
            below = below + shares[name]
    axes.set(ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    if shares.any(axis=None):
        figure.legend(loc="lower left", ncols=3, frameon=False, fontsize=9.5, borderpad=0)
    return figure


def draw_series(zone: str, days: pd.DataFrame, samples: pd.DataFrame | None, caption: str) -> Picture:
    figure = Picture.self_arranging(zone, caption, 3.2)
    axes = figure.add_subplot(yscale="log", ylabel="Chl-a, mg/m³")
    if samples is not None and len(samples):
        axes.scatter(
            samples.time, samples.chla, 16, "none", marker="D", edgecolors="#c2410c", label="field sample"
        )
    axes.scatter(
        pd.DatetimeIndex(days.time), days["mean"], 12, "#14675a", label="satellite, mean of the zone"
    )
    axes.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower left", ncols=2, frameon=False, fontsize=9)
    return figure
