"""The pixels for which a model's stated error does not hold, and which therefore get no value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import float32

from chla_cloud.jit import kernel

FLOOR = 1.5e-4  # Sen2Cor writes 0 or 0.0001 where its correction came out lower
FAINT_GLINT = 0.01  # swir16; so little does no harm, however dark the water
# Water is never black in these, so there a value at the floor is a failed correction.
NEVER_BLACK = {"sentinel-2": ("blue", "green", "red", "rededge1"), "landsat": ("blue", "green")}


@dataclass(frozen=True)
class Guards:
    """Limits on a pixel's reflectance. The default has none.

    Attributes
    ----------
    above_floor
        Bands that must not be clipped or negative.
    least_contrast
        How far the brightest of the model's bands must lie above the darkest, as a share of that.
    most_swir, most_swir_to_green
        The most glint or haze, as reflectance in swir16 and as a share of the green.
    most_red_to_green
        Above this, sediment hides the algae from a sensor that has no red edge.
    """

    above_floor: tuple[str, ...] = ()
    least_contrast: float | None = None
    most_swir: float | None = None
    most_swir_to_green: float | None = None
    most_red_to_green: float | None = None

    @property
    def extra_bands(self) -> tuple[str, ...]:
        return ("swir16",) if self.most_swir or self.most_swir_to_green else ()

    def apply(self, spectra: np.ndarray, bands: Sequence[str], own: int, values: np.ndarray) -> None:
        """Put NaN in `values` where (band, pixel) spectra fail. The first `own` bands are the estimator's."""
        band = dict(zip(bands, spectra, strict=True))
        for name in self.above_floor:
            _drop_at_floor(band[name], values)
        if self.least_contrast:
            _drop_colourless(spectra[:own], self.least_contrast, values)
        if self.most_swir and "swir16" in band:
            _drop_above(band["swir16"], band["green"], 0.0, self.most_swir, values)
        if self.most_swir_to_green and "swir16" in band:
            _drop_above(band["swir16"], band["green"], self.most_swir_to_green, FAINT_GLINT, values)
        if self.most_red_to_green:
            _drop_above(band["red"], band["green"], self.most_red_to_green, 0.0, values)

    def admit(self, spectra: np.ndarray, bands: Sequence[str], own: int) -> np.ndarray:
        values = np.zeros(spectra.shape[1], "float32")
        self.apply(np.ascontiguousarray(spectra), bands, own, values)
        return values == 0


def floor_guards(spectra: np.ndarray, bands: Sequence[str], sensor: str) -> Guards:
    """For a model trained on these spectra. Where they often touch the floor, its test included that."""
    is_rare = (spectra < FLOOR).mean(axis=1) < 0.05
    return Guards(
        tuple(band for band, rare in zip(bands, is_rare, strict=True) if rare and band in NEVER_BLACK[sensor])
    )


@kernel
def _drop_at_floor(band: np.ndarray, values: np.ndarray) -> None:
    for i in range(values.size):
        values[i] = float32(np.nan) if band[i] < float32(FLOOR) else values[i]


@kernel
def _drop_above(
    band: np.ndarray, green: np.ndarray, share: float, allowed: float, values: np.ndarray
) -> None:
    for i in range(values.size):
        is_over = (band[i] > float32(share) * green[i]) & (band[i] > float32(allowed))
        values[i] = float32(np.nan) if is_over else values[i]


@kernel
def _drop_colourless(spectra: np.ndarray, least_contrast: float, values: np.ndarray) -> None:
    darkest, brightest = spectra[0].copy(), spectra[0].copy()
    for band in range(1, len(spectra)):
        row = spectra[band]
        for i in range(row.size):
            darkest[i] = row[i] if row[i] < darkest[i] else darkest[i]
            brightest[i] = row[i] if row[i] > brightest[i] else brightest[i]
    for i in range(values.size):
        is_flat = brightest[i] < float32(1 + least_contrast) * darkest[i]
        values[i] = float32(np.nan) if is_flat else values[i]
