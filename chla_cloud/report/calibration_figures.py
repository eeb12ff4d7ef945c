"""Pictures of how models do: against the samples, the samples' spectra, and SHAP."""

from textwrap import shorten

import cmocean
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, NullFormatter

from chla_cloud.job.sensors import Sensor
from chla_cloud.models.validation import metrics
from chla_cloud.report.picture import WIDTH, Picture
from chla_cloud.report.wording import model_name, split_in_words

TRAINING, HELD_OUT = "#a9b4bd", "#c2410c"


def draw_predictions(points: pd.DataFrame, note: str, across: int = 5, split: str = "") -> Picture:
    """`split` says which samples were left out of each fit."""
    names = points.columns.drop(["measured", "held_out"])
    across = min(len(names), across)
    down = -(-len(names) // across)
    caption = f"Tested on {split_in_words(split)}. {note}" if split else note
    figure = Picture.self_arranging(
        "Predicted against measured Chl-a, mg/m³", caption, 2.35 * down + 0.7, max(2.15 * across, WIDTH)
    )
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    limits = points.measured.min() / 2, points.measured.max() * 2
    held = points[points.held_out]
    for axes, name in zip(panels, names, strict=False):
        axes.plot(limits, limits, color="black", linewidth=0.7)
        for part, colour, label in (
            (points[~points.held_out], TRAINING, "used in the fit"),
            (held, HELD_OUT, "left out of the fit"),
        ):
            axes.scatter(
                part.measured,
                part[name].clip(*limits),
                8,
                colour,
                alpha=0.7,
                linewidths=0,
                label=label,
                clip_on=False,
            )
        error = metrics(held[name].to_numpy(), held.measured.to_numpy()).get("mdsa", np.nan)
        axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect=1)
        axes.set_title(f"{shorten(model_name(name), 28, placeholder='…')}\noff by {error:.0f}%", fontsize=10)
        axes.tick_params(labelbottom=name in names[-across:])
    for axis in (panels[0].xaxis, panels[0].yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    for axes in panels[len(names) :]:
        axes.remove()
    figure.supxlabel("measured")
    figure.supylabel("predicted")
    if not points.held_out.all():
        keys = panels[0].get_legend_handles_labels()
        figure.legend(*keys, loc="lower right", ncols=2, frameon=False, markerscale=2)
    return figure


def draw_band_spectra(table: pd.DataFrame, sensor: Sensor, note: str) -> Picture:
    """The table has a column for each band, and `chla`."""
    figure = Picture.self_arranging(f"Spectra at the {len(table):,} matched samples", note, 3.6)
    axes, bands = figure.add_subplot(), table.columns.drop("chla")
    # The short-wave infrared would squeeze the part in which water has a colour.
    shown = [band for band in bands if not band.startswith("swir")] or list(bands)
    wavelengths = [sensor.wavelength(band) for band in shown]
    lines = [np.column_stack([wavelengths, spectrum]) for spectrum in table[shown].to_numpy()]
    drawn = LineCollection(
        lines, array=table.chla, cmap=cmocean.cm.algae, norm=LogNorm(), linewidths=0.7, alpha=0.7
    )
    axes.add_collection(drawn)
    axes.autoscale()
    axes.set(xlabel="wavelength, nm", ylabel="reflectance")
    bar = figure.colorbar(
        drawn, label="measured Chl-a, mg/m³", ticks=LogLocator(subs=(1, 2, 5)), format="{x:g}"
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def draw_shap(shares: pd.DataFrame, reflectance: pd.DataFrame, note: str) -> Picture:
    sizes = shares.abs().mean().sort_values()
    figure = Picture.self_arranging("What the model goes by", note, 1.1 + 0.3 * len(sizes))
    bars, swarm = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    bars.bar_label(bars.barh(sizes.index, sizes, color="#3b7ea1"), fmt="{:.2g}", padding=3)
    bars.set(xlabel="mean effect, mg/m³", xlim=(0, 1.3 * sizes.max() or 1))
    edges = np.linspace(shares.min().min(), shares.max().max(), 90)
    for line, band in enumerate(sizes.index):
        place = shares[band].groupby(np.digitize(shares[band], edges)).cumcount()
        spread = (place + 1) // 2 * (-1) ** place
        heights = line + 0.4 * spread / max(spread.abs().max(), 6)
        dots = swarm.scatter(
            shares[band],
            heights,
            9,
            reflectance[band].rank(pct=True),
            cmap="coolwarm",
            vmin=0,
            vmax=1,
            linewidths=0,
        )
    swarm.axvline(0, color="grey", linewidth=0.6, zorder=0)
    swarm.set(xlabel="effect (SHAP value), mg/m³")
    figure.colorbar(dots, label="the band's reflectance", ticks=[0, 1]).set_ticklabels(["low", "high"])
    return figure
