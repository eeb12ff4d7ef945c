"""Pictures of how models do: against the samples, the samples' spectra, and SHAP."""

import cmocean
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, NullFormatter

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.validation import metrics
from chla_cloud.report.picture import Picture

TRAINING, HELD_OUT = "#a9b4bd", "#c2410c"


def _figure(title: str, note: str, size: tuple[float, float]) -> Picture:
    return Picture(figsize=size, layout="constrained").titled(title, note)


def draw_predictions(points: pd.DataFrame, note: str, across: int = 5) -> Picture:
    names = points.columns.drop(["measured", "held_out"])
    across = min(len(names), across)
    down = -(-len(names) // across)
    figure = _figure(
        "Predicted against measured Chl-a, mg/m³", note, (max(2.6 * across, 6), 2.6 * down + 1.3)
    )
    panels = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    limits = points.measured.min() / 2, points.measured.max() * 2
    held = points[points.held_out]
    for axes, name in zip(panels, names, strict=False):
        axes.plot(limits, limits, color="black", linewidth=0.7)
        for part, colour, label in (
            (points[~points.held_out], TRAINING, "training"),
            (held, HELD_OUT, "held out"),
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
        axes.set_title(f"{name}: off by {error:.0f}%", fontsize=10)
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
        figure.legend(*keys, loc="outside upper right", ncols=2, frameon=False, markerscale=2)
    return figure


def draw_spectra(data: TrainingSet, note: str) -> Picture:
    figure = _figure(f"Spectra of the {len(data)} matchups", note, (8, 4.5))
    axes = figure.add_subplot()
    # The short-wave infrared would squeeze the part in which water has a colour.
    shown = [band for band in data.bands if not band.startswith("swir")] or list(data.bands)
    wavelengths = [data.sensor.wavelength(band) for band in shown]
    lines = [np.column_stack([wavelengths, spectrum]) for spectrum in data.inputs(shown).T]
    drawn = LineCollection(
        lines, array=data.chla, cmap=cmocean.cm.algae, norm=LogNorm(), linewidths=0.7, alpha=0.7
    )
    axes.add_collection(drawn)
    axes.autoscale()
    axes.set(xlabel="wavelength, nm", ylabel="reflectance", xticks=wavelengths)
    bar = figure.colorbar(
        drawn, label="measured Chl-a, mg/m³", ticks=LogLocator(subs=(1, 2, 5)), format="{x:g}"
    )
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def draw_shap(shares: pd.DataFrame, reflectance: pd.DataFrame, note: str) -> Picture:
    sizes = shares.abs().mean().sort_values()
    figure = _figure("What the model goes by", note, (9, 1.6 + 0.36 * len(sizes)))
    bars, swarm = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    bars.bar_label(bars.barh(sizes.index, sizes, color="#3b7ea1"), fmt="{:.2g}", padding=3)
    bars.set(xlabel="mean absolute SHAP value, mg/m³", xlim=(0, 1.15 * sizes.max() or 1))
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
    swarm.set(xlabel="SHAP value, mg/m³")
    figure.colorbar(dots, label="the band's reflectance", ticks=[0, 1]).set_ticklabels(["low", "high"])
    return figure
