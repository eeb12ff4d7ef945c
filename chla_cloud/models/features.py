"""Features of a spectrum. Training and mapping compute them with the same kernel."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from numpy import float32

from chla_cloud.jit import kernel
from chla_cloud.job.sensors import Sensor

# Each with the way that it is written.
OPERATIONS = {
    "band": "{0}",
    "sum": "{0} + {1}",
    "difference": "{0} - {1}",
    "ratio": "{0} / {1}",
    "log_ratio": "ln({0} / {1})",
    "normalised_difference": "ND({0}, {1})",
    "floating_algae_index": "FAI",
    "line_height": "height({0}, {1}, {2})",
}
BAND, SUM, DIFFERENCE, RATIO, LOG_RATIO, NORMALISED_DIFFERENCE, FLOATING_ALGAE_INDEX = range(7)
BLOCK = 512  # pixels; a block's features stay in the processor's cache
TINY = 1e-6  # keeps black pixels from dividing by zero
DARKEST = 1e-4  # the least reflectance that enters a ratio: one step of the stored values


class Feature(NamedTuple):
    operation: str
    bands: tuple[str, ...]

    def __str__(self) -> str:
        return OPERATIONS[self.operation].format(*self.bands)


class FeaturePlan(NamedTuple):
    """Features as a kernel takes them: per feature an operation, up to three rows of spectra, and a weight."""

    steps: np.ndarray
    weights: np.ndarray


def paper_features(bands: Sequence[str]) -> list[Feature]:
    """The Beibu Gulf study's B4, B3 + B4, B3, B1 - B4, B2 + B4, B1 + B4 and B2 - B4.

    Without a coastal band, the five that do not need it.
    """
    features = [
        Feature("band", ("red",)),
        Feature("sum", ("green", "red")),
        Feature("band", ("green",)),
        Feature("difference", ("coastal", "red")),
        Feature("sum", ("blue", "red")),
        Feature("sum", ("coastal", "red")),
        Feature("difference", ("blue", "red")),
    ]
    return [feature for feature in features if "coastal" in bands or "coastal" not in feature.bands]


def feature_library(bands: Sequence[str]) -> dict[str, list[Feature]]:
    """That study's candidates, by family."""
    pairs = list(combinations(bands, 2))
    index = "red", "nir08" if "nir08" in bands else "nir", "swir16"
    return {
        "single-band": [Feature("band", (band,)) for band in bands],
        "ratio": [Feature("ratio", pair) for pair in permutations(bands, 2)],
        "combination": [Feature(operation, pair) for operation in ("sum", "difference") for pair in pairs],
        "fai": [Feature("floating_algae_index", index)] if set(index) <= set(bands) else [],
    }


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
        steps[i, : 1 + len(rows)] = list(OPERATIONS).index(feature.operation), *rows
        if len(rows) == 3:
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
        elif operation in (RATIO, LOG_RATIO):
            for i in range(pixels):
                out[i] = max(a[i], float32(DARKEST)) / max(b[i], float32(DARKEST))
            for i in range(pixels if operation == LOG_RATIO else 0):
                out[i] = np.log(out[i])
        elif operation == FLOATING_ALGAE_INDEX:
            for i in range(pixels):
                out[i] = b[i] - a[i] - weights[feature] * (c[i] - a[i])
        else:
            # The middle band's height over the line between the outer two, relative to the
            # differences between the three: a flat addition, such as glint, changes neither.
            weight = weights[feature]
            for i in range(pixels):
                rise, span = b[i] - a[i], c[i] - a[i]
                out[i] = (rise - weight * span) / (abs(rise) + abs(span) + abs(c[i] - b[i]) + float32(TINY))
