"""Published algorithms. docs/models.md gives their sources and the waters that they were made for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval

from chla_cloud.errors import InputError
from chla_cloud.models.estimators import Estimator

CHLA_RANGE = (0.01, 300.0)  # mg/m3; above it a value is flagged, and scum gets no less
OCEAN_COLOUR = {
    ("oc2", "landsat"): (0.1977, -1.8117, 1.9743, -2.5635, -0.7218),
    ("oc3", "landsat"): (0.30963, -2.40052, 1.28932, 0.52802, -1.33825),
    ("oc2", "sentinel-2"): (0.2389, -1.9369, 1.7627, -3.0777, -0.1054),
    ("oc3", "sentinel-2"): (0.3308, -2.6684, 1.5990, 0.5525, -1.4876),
}
BLUE_GREEN_RATIOS = (0.21, 30)  # beyond them the polynomials turn back


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.where((above > 0) & (below > 0), above / below, np.nan)


def _ndci(red: np.ndarray, edge: np.ndarray) -> np.ndarray:
    ratio = _ratio(edge, red)
    # Below its minimum the parabola rises again, and would report the clearest water as green.
    index = np.maximum((ratio - 1) / (ratio + 1), -86.115 / (2 * 194.325))
    return 14.039 + 86.115 * index + 194.325 * index**2


def _gons(red: np.ndarray, edge: np.ndarray, infrared: np.ndarray) -> np.ndarray:
    backscatter = 1.61 * np.maximum(infrared, 0) / (0.082 - 0.6 * infrared)
    chla = (edge / red * (0.70 + backscatter) - 0.40 - backscatter**1.05) / 0.015
    return np.where((red > 0.005) & (edge / red > 0.63), chla, np.nan)


RED_EDGE: dict[str, Callable[..., np.ndarray]] = {
    "ndci": _ndci,
    "moses": lambda red, edge: 61.324 * _ratio(edge, red) - 37.94,
    "gilerson": lambda red, edge: (35.75 * _ratio(edge, red) - 19.30) ** 1.124,
    "gons": _gons,
}
ALGORITHMS = {
    "oc2": ("blue", "green"),
    "oc3": ("coastal", "blue", "green"),
    "ndci": ("red", "rededge1"),
    "moses": ("red", "rededge1"),
    "gilerson": ("red", "rededge1"),
    "gons": ("red", "rededge1", "rededge3"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Published(Estimator):
    """NaN where the formula is not defined."""

    name = "published"
    algorithm: str

    @classmethod
    def named(cls, algorithm: str, sensor: str) -> Self:
        if algorithm in RED_EDGE and sensor == "landsat":
            raise InputError(
                f"{algorithm} needs a red-edge band, which Landsat lacks. Use oc2, oc3 or general."
            )
        return cls(sensor=sensor, bands=ALGORITHMS[algorithm], algorithm=algorithm)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self.algorithm in RED_EDGE:
                return RED_EDGE[self.algorithm](*inputs).astype("float32")
            ratio = np.clip(_ratio(inputs[:-1].max(axis=0), inputs[-1]), *BLUE_GREEN_RATIOS)
            return (10 ** polyval(np.log10(ratio), OCEAN_COLOUR[self.algorithm, self.sensor])).astype(
                "float32"
            )
