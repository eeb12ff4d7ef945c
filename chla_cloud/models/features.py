"""Features of a spectrum. Training and mapping compute them with the same kernel."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy import float32

from chla_cloud.jit import kernel
from chla_cloud.sensors import Sensor

OPERATIONS = ("band", "sum", "difference", "normalised_difference", "line_height")
BAND, SUM, DIFFERENCE, NORMALISED_DIFFERENCE, LINE_HEIGHT = range(len(OPERATIONS))
BLOCK = 512  # pixels; a block's features stay in the processor's cache
TINY = 1e-6  # keeps black pixels from dividing by zero


class Feature(NamedTuple):
    operation: str
    bands: tuple[str, ...]


class FeaturePlan(NamedTuple):
    """Features as a kernel takes them: per feature an operation, up to three rows of spectra, and a weight."""

    steps: np.ndarray
    weights: np.ndarray


def paper_features() -> list[Feature]:
    """The Beibu Gulf study's B4, B3 + B4, B3, B1 - B4, B2 + B4, B1 + B4 and B2 - B4."""
    return [
        Feature("band", ("red",)),
        Feature("sum", ("green", "red")),
        Feature("band", ("green",)),
        Feature("difference", ("coastal", "red")),
        Feature("sum", ("blue", "red")),
        Feature("sum", ("coastal", "red")),
        Feature("difference", ("blue", "red")),
    ]


def rich_features(bands: Sequence[str]) -> list[Feature]:
    """The bands, and the shape of the spectrum up to the near infrared, where water has one."""
    shaped = [band for band in bands if band not in ("nir09", "swir16", "swir22")]
    return [
        *(Feature("band", (band,)) for band in bands),
        *(Feature("normalised_difference", pair) for pair in combinations(shaped, 2)),
        *(
            Feature("line_height", (shaped[i], shaped[j], shaped[k]))
            for i, j, k in combinations(range(len(shaped)), 3)
            if k - i <= 4
        ),
    ]


def plan_features(features: Sequence[Feature], bands: Sequence[str], sensor: Sensor) -> FeaturePlan:
    steps = np.zeros((len(features), 4), "int64")
    weights = np.zeros(len(features), "float32")
    for i, feature in enumerate(features):
        rows = [bands.index(band) for band in feature.bands]
        steps[i, : 1 + len(rows)] = OPERATIONS.index(feature.operation), *rows
        if feature.operation == "line_height":
            short, middle, long = map(sensor.wavelength, feature.bands)
            weights[i] = (middle - short) / (long - short)
    return FeaturePlan(steps, weights)


def compute_features(spectra: np.ndarray, plan: FeaturePlan) -> np.ndarray:
    """(feature, pixel) from (band, pixel)."""
    features = np.empty((len(plan.steps), spectra.shape[1]), "float32")
    fill_features(np.ascontiguousarray(spectra, "float32"), plan.steps, plan.weights, features)
    return features


@kernel
def fill_features(spectra: np.ndarray, steps: np.ndarray, weights: np.ndarray, features: np.ndarray) -> None:
    pixels = spectra.shape[1]
    for feature in range(len(steps)):
        operation, out = steps[feature, 0], features[feature]
        a, b, c = spectra[steps[feature, 1]], spectra[steps[feature, 2]], spectra[steps[feature, 3]]
        if operation == BAND:
            for i in range(pixels):
                out[i] = a[i]
        elif operation == SUM:
            for i in range(pixels):
                out[i] = a[i] + b[i]
        elif operation == DIFFERENCE:
            for i in range(pixels):
                out[i] = a[i] - b[i]
        elif operation == NORMALISED_DIFFERENCE:
            for i in range(pixels):
                out[i] = (a[i] - b[i]) / (abs(a[i]) + abs(b[i]) + float32(TINY))
        else:
            # The middle band's height over the line between the outer two, relative to the
            # differences between the three: a flat addition, such as glint, changes neither.
            weight = weights[feature]
            for i in range(pixels):
                rise, span = b[i] - a[i], c[i] - a[i]
                out[i] = (rise - weight * span) / (abs(rise) + abs(span) + abs(c[i] - b[i]) + float32(TINY))
