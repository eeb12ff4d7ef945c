"""Simulated spectra: water from its constituents, and the things that are not water."""

import numpy as np

from chla_cloud.job.sensors import SENTINEL_2

# Rounded textbook values, per band of Sentinel-2; Landsat's bands have the same names.
_WATER_ABSORPTION = (0.007, 0.015, 0.062, 0.43, 0.70, 2.4, 2.6, 3.4, 4.6, 25, 700, 2000)  # 1/m
_ALGAL_ABSORPTION = (0.035, 0.024, 0.007, 0.017, 0.004, 0, 0, 0, 0, 0, 0, 0)  # m2/mg
SURFACES = {
    "plants": (0.03, 0.035, 0.06, 0.04, 0.10, 0.24, 0.29, 0.31, 0.32, 0.32, 0.17, 0.08),
    "soil": (0.07, 0.09, 0.12, 0.15, 0.17, 0.19, 0.21, 0.22, 0.23, 0.23, 0.28, 0.22),
    "cloud": (0.56, 0.55, 0.54, 0.54, 0.55, 0.55, 0.56, 0.56, 0.56, 0.55, 0.42, 0.32),
    "scum": (0.03, 0.04, 0.09, 0.045, 0.14, 0.22, 0.24, 0.23, 0.22, 0.12, 0.03, 0.015),
}


def water_reflectance(band: str, chla: np.ndarray, sediment: np.ndarray) -> np.ndarray:
    """Chl-a in mg/m3 and sediment in g/m3 to reflectance, by backscatter over absorption."""
    index, wavelength = SENTINEL_2.bands.index(band), SENTINEL_2.wavelength(band)
    blueness = float(np.exp(-0.013 * (wavelength - 443)))
    absorption = (
        _WATER_ABSORPTION[index] + _ALGAL_ABSORPTION[index] * chla + blueness * (0.1 + 0.02 * sediment)
    )
    backscatter = 0.001 * (550 / wavelength) ** 4.3 + (0.0006 * chla + 0.008 * sediment) * (550 / wavelength)
    return 0.3 * backscatter / (absorption + backscatter)


def surface_reflectance(band: str, surface: str) -> float:
    return SURFACES[surface][SENTINEL_2.bands.index(band)]
