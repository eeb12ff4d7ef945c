"""The colour scales that maps and exports share. All are safe for colour-blind readers."""

import io
from typing import NamedTuple

import cmocean
import numpy as np
import xarray as xr
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.figure import Figure

from chla_cloud.analysis.geography import spatial_dims

MAX_PIXELS_ACROSS = 1600
NO_VALUE, NOT_SIGNIFICANT = "#5c5c5c", "#dfe8dc"
CLASS_COLOURS = {
    "trend_class": ("#00000000", NOT_SIGNIFICANT, "#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b"),
    "trophic_state": ("#00000000", "#c6e2f0", "#a1d99b", "#31a354", "#00441b"),
}


class Scale(NamedTuple):
    colours: Colormap
    norm: Normalize


def sample(values: xr.DataArray) -> xr.DataArray:
    """No more pixels than a picture shows."""
    dims = spatial_dims(values)
    step = -(-max(values.sizes[dim] for dim in dims) // MAX_PIXELS_ACROSS)
    return values.thin(dict.fromkeys(dims, step)).transpose(..., *dims).load()


def chla_scale(values: xr.DataArray) -> Scale:
    known = values.values[values.values > 0]
    low, high = np.percentile(known, (1, 99)) if known.size else (1, 10)
    widen = max(2 * low / high, 1) ** 0.5  # so that even water does not show its noise as contrast
    return Scale(cmocean.cm.algae, LogNorm(low / widen, high * widen))


def trend_scale(percent: xr.DataArray, obvious: float) -> Scale:
    sizes = np.abs(percent.values[np.isfinite(percent.values)])
    limit = max(2 * obvious, np.percentile(sizes, 99) if sizes.size else 0)
    return Scale(cmocean.cm.balance, Normalize(-limit, limit))


def share_scale() -> Scale:
    return Scale(cmocean.cm.matter, Normalize(0, 1))


def png(figure: Figure, dpi: int = 150) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, dpi=dpi, format="png")
    return file.getvalue()
