"""The colour scales that maps and exports share. All are safe for colour-blind readers."""

from typing import NamedTuple

import cmocean
import numpy as np
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.ticker import LogLocator, MaxNLocator

ROUND_STEPS = (1, 1.5, 2, 3, 5, 7)
NOT_SIGNIFICANT = "#dfe8dc"
CLASS_COLOURS = {
    "trend_class": ("#00000000", NOT_SIGNIFICANT, "#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b"),
    "trophic_state": ("#00000000", "#c6e2f0", "#a1d99b", "#31a354", "#00441b"),
}


class Scale(NamedTuple):
    colours: Colormap
    norm: Normalize

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.norm.inverse(0.0)), float(self.norm.inverse(1.0))

    @property
    def ticks(self) -> list[float]:
        """Round values, with both ends among them."""
        low, high = self.ends
        if isinstance(self.norm, LogNorm):
            steps = (1, 3) if high > 100 * low else (1, 2, 5) if high > 15 * low else ROUND_STEPS
            between = LogLocator(subs=steps).tick_values(low, high)
        else:
            between = MaxNLocator(5, integer=True).tick_values(low, high)
        inner = [float(tick) for tick in between if 0.12 < self.norm(tick) < 0.88]
        return [float(f"{tick:.6g}") for tick in (low, *inner, high)]

    @property
    def labels(self) -> list[str]:
        """Of the ticks. Values past the ends take their colours, unless the scale spans all that can be."""
        labels = [f"{tick:g}".replace("-", "−") for tick in self.ticks]
        if self.ends[0] == 0:
            return labels
        return [f"≤{labels[0]}", *labels[1:-1], f"≥{labels[-1]}"]


def _round_values(near: float) -> np.ndarray:
    power = np.floor(np.log10(near))
    return np.outer(10.0 ** np.array([power - 1, power, power + 1]), ROUND_STEPS).ravel()


def _rounded_up(value: float) -> float:
    return float(min(one for one in _round_values(value) if one >= value))


def _rounded_down(value: float) -> float:
    return float(max(one for one in _round_values(value) if one <= value))


def chla_scale(values: np.ndarray) -> Scale:
    known = values[values > 0]
    low, high = np.percentile(known, (1, 99)) if known.size else (1, 10)
    widen = max(2 * low / high, 1) ** 0.5  # so that even water does not show its noise as contrast
    return Scale(cmocean.cm.algae, LogNorm(_rounded_down(low / widen), _rounded_up(high * widen)))


def trend_scale(percent: np.ndarray, obvious: float) -> Scale:
    sizes = np.abs(percent[np.isfinite(percent)])
    limit = _rounded_up(max(2 * obvious, np.percentile(sizes, 99) if sizes.size else 0))
    return Scale(cmocean.cm.balance, Normalize(-limit, limit))


def share_scale(whole: float = 1) -> Scale:
    return Scale(cmocean.cm.matter, Normalize(0, whole))


def count_scale(counts: np.ndarray) -> Scale:
    return Scale(cmocean.cm.deep, Normalize(0, np.nanmax(counts, initial=1)))
