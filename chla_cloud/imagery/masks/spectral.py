"""What a pixel's own spectrum says. docs/methods.md gives the reasons for the thresholds."""

from collections.abc import Collection

import numpy as np
from numpy import float32, uint16

from chla_cloud.imagery.masks.quality import AEROSOL, REJECTS, TESTABLE
from chla_cloud.jit import kernel
from chla_cloud.job.flags import (
    BAD_REFLECTANCE,
    BRIGHT,
    CLOUD,
    DRY,
    FLOATING_ALGAE,
    GLINT,
    HIGH_AEROSOL,
    NO_DATA,
    NO_VALUE,
    NOT_WATER,
    SNOW_ICE,
)

GLINT_SWIR = 0.0215
SCUM_RISE = 0.03  # of near infrared over red and swir16
SCUM_RISE_AT_RED_EDGE = 0.07  # where rededge1 stands in, which a bloom under the surface raises too
LOWEST_REFLECTANCE = -0.02
HIGHEST_REFLECTANCE = 2.0

# Bits that are used while masking and never stored.
SEEN = 1 << 14  # the pixel was read, and has data
OBJECT = 1 << 15  # a boat, a bridge or a pier

BLUE, GREEN, RED, NIR, SWIR = range(5)  # the layers that `mask_bands` take in an array of spectra
NEAR_INFRARED = ("nir08", "nir", "rededge3", "rededge2", "rededge1")  # the best first
SHORTWAVE_INFRARED = ("swir16", "swir22")


def mask_bands(available: Collection[str]) -> tuple[str, ...]:
    """The bands that `classify` takes, in its order. The nearest band stands in for a missing infrared one.

    >>> mask_bands({"blue", "green", "red", "rededge1", "rededge2", "swir16"})
    ('blue', 'green', 'red', 'rededge2', 'swir16')
    """
    near, shortwave = (
        next((band for band in choices if band in available), choices[0])
        for choices in (NEAR_INFRARED, SHORTWAVE_INFRARED)
    )
    return "blue", "green", "red", near, shortwave


@kernel
def classify(
    spectra: np.ndarray,
    box: tuple[int, int, int, int],
    max_swir: float,
    kinds: np.ndarray,
    scum_rise: float = SCUM_RISE,
) -> None:
    """Fill the (top, left, bottom, right) box of `kinds` from (band, y, x) spectra that begin with `mask_bands`.

    NOT_WATER marks what does not look like open water, and CLOUD what is as white and bright as cloud.
    """
    top, left, bottom, right = box
    limit, rise = float32(max_swir), float32(scum_rise)
    for row in range(top, bottom):
        blues, greens = spectra[BLUE, row, left:right], spectra[GREEN, row, left:right]
        reds, nirs = spectra[RED, row, left:right], spectra[NIR, row, left:right]
        swirs, out = spectra[SWIR, row, left:right], kinds[row, left:right]
        for i in range(right - left):
            blue, green, red, nir, swir = blues[i], greens[i], reds[i], nirs[i], swirs[i]
            white = (blue > float32(0.2)) & (blue > float32(0.7) * red) & (nir > float32(0.2))
            cloud = white & (swir > float32(0.15))
            ice = white & ~cloud & (green > float32(0.25))
            # Scum is as bright as leaves in the near infrared, but wet, and so dark in swir16.
            # What is not green must be darker still, or it may be a muddy river and its bank.
            green_limit = float32(0.3) * nir + (float32(0.01) if swir < green else float32(0))
            wet = swir < (green_limit if green > float32(1.2) * red else float32(0.17) * nir)
            raised = (nir > red + rise) & (nir > swir + rise)
            algae = raised & wet & (swir < float32(0.1)) & (green > float32(0.03)) & ~ice
            black = (swir < float32(0.015)) & (nir < float32(0.03))
            water = ((green > swir) & (swir < float32(0.15)) & ~ice) | black
            # Glint and haze raise all bands alike; ground and plants rise towards the infrared.
            rising = (swir > green + float32(0.02)) | (nir > green + float32(0.02))
            dry = ~water & ~algae & ~cloud & ~ice & rising & (swir > float32(GLINT_SWIR))
            bright = (swir > limit) & ~algae & ~dry
            glint = (swir > float32(GLINT_SWIR)) & ~algae
            out[i] = uint16(
                (0 if water else NOT_WATER)
                | (CLOUD if cloud else 0)
                | (SNOW_ICE if ice else 0)
                | (FLOATING_ALGAE if algae else 0)
                | (DRY if dry else 0)
                | (BRIGHT if bright else 0)
                | (GLINT if glint else 0)
                | (BAD_REFLECTANCE if green <= float32(0) else 0)
                | SEEN
            )
        for band in range(spectra.shape[0]):
            screen_values(spectra[band, row, left:right], out)


@kernel
def screen_values(values: np.ndarray, flags: np.ndarray) -> None:
    """Flag the pixels where one band is missing or impossible."""
    for i in range(values.size):
        value = values[i]
        impossible = (value < float32(LOWEST_REFLECTANCE)) | (value > float32(HIGHEST_REFLECTANCE))
        screened = uint16(flags[i] | (BAD_REFLECTANCE if impossible else 0))
        flags[i] = uint16(NO_DATA) if np.isnan(value) else screened


@kernel
def combine(quality: np.ndarray, kinds: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """One scene's flags from its quality bits and its spectra, all flat.

    Where it is `unknown` whether a pixel is water, one of the two must say so.
    """
    flags = np.empty(quality.size, np.uint16)
    for i in range(quality.size):
        bits, kind = uint16(quality[i]), kinds[i]
        flag = uint16(kind & ~(SEEN | OBJECT | NOT_WATER | CLOUD))
        flag = uint16(flag | (uint16(HIGH_AEROSOL) if uint16(bits & AEROSOL) else uint16(0)))
        flag = uint16(NOT_WATER) if unknown[i] & (uint16(kind & bits & NOT_WATER) != 0) else flag
        reasons, rejects = uint16(flag & NO_VALUE), uint16(bits & REJECTS)
        rejects = uint16(rejects | (uint16(CLOUD) if uint16(bits & TESTABLE) else uint16(0)))
        flag = reasons if reasons else flag
        flag = flag if uint16(kind & SEEN) else uint16(NO_DATA)
        flag = rejects if rejects else flag
        flags[i] = uint16(NO_DATA) if uint16(bits & NO_DATA) else flag
    return flags
