"""Infrared reflectance that a product clipped to zero, which is also its value for no data."""

from collections.abc import Mapping, Sequence

import numpy as np

from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.spatial import any_set
from chla_cloud.imagery.masks.spectral import (
    BLUE,
    GLINT_SWIR,
    GREEN,
    NIR,
    RED,
    SCUM_RISE,
    SCUM_RISE_AT_RED_EDGE,
    SWIR,
    classify,
)
from chla_cloud.jit import kernel
from chla_cloud.job.flags import NO_DATA
from chla_cloud.sources.scenes import Source

# Where clear water reflects next to nothing. It does reflect in rededge1, whose ratio to red measures Chl-a.
BLACK_BANDS = ("rededge2", "rededge3", "nir", "nir08", "nir09", "swir16", "swir22")
DARK_RED = 0.05
DARK_NIR = 0.03


def classify_boxes(
    spectra: np.ndarray,
    bands: Sequence[str],
    sources: Mapping[str, Source],
    boxes: Sequence[Window],
    max_swir: float,
    kinds: np.ndarray,
) -> None:
    """`classify` these boxes of a scene's spectra, taking a gap in the infrared over dark water for zero.

    A product with an offset can store negative reflectance, so its gaps are real.
    """
    clipped = [layer for layer, band in enumerate(bands) if band in BLACK_BANDS and sources[band].offset == 0]
    rise = SCUM_RISE_AT_RED_EDGE if bands[NIR] == "rededge1" else SCUM_RISE
    for box in boxes:
        edges = box.top, box.left, box.bottom, box.right
        classify(spectra, edges, max_swir, kinds, rise)
        if clipped and _restore_zeros(spectra, np.array(clipped), edges, kinds):
            classify(spectra, edges, max_swir, kinds, rise)


@kernel
def _restore_zeros(
    spectra: np.ndarray, layers: np.ndarray, box: tuple[int, int, int, int], kinds: np.ndarray
) -> bool:
    top, left, bottom, right = box
    changed = False
    for row in range(top, bottom):
        if not any_set(kinds[row, left:right], NO_DATA):
            continue
        for column in range(left, right):
            red, nir, swir = spectra[RED, row, column], spectra[NIR, row, column], spectra[SWIR, row, column]
            if np.isnan(spectra[BLUE, row, column] + spectra[GREEN, row, column] + red) or swir > GLINT_SWIR:
                continue
            # Muddy water is not dark, but falls steeply from the red, as cloud and land do not.
            if red < DARK_RED if np.isnan(nir) else nir < max(DARK_NIR, 0.6 * red):
                for layer in layers:
                    if np.isnan(spectra[layer, row, column]):
                        spectra[layer, row, column] = 0
                        changed = True
    return changed
