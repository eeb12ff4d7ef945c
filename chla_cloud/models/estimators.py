"""Fitted functions from spectra to Chl-a. Each is arrays and JSON, so it loads without running code."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from chla_cloud.jit import kernel
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.features import Feature, FeaturePlan, compute_features, plan_features
from chla_cloud.models.trees.boosted import SPLITS, Trees, in_whole_units, predict_trees
from chla_cloud.models.trees.forest import walk_forest

ROWS_AT_A_TIME = 1024
LOWEST_CHLA = 0.01  # mg/m3; a linear model can fall below zero, which a map must not


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimator:
    name: ClassVar[str]
    sensor: str
    bands: tuple[str, ...]
    window: int = 1  # pixels across
    platform_factors: dict[str, float] = field(
        default_factory=dict
    )  # what each one's values are multiplied by

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """Float32 Chl-a in mg/m3 from float32 (band, row) spectra, or with a window (band, y, x, row) patches."""
        raise NotImplementedError

    def predict_image(self, layers: Sequence[np.ndarray], clear: np.ndarray, device: str) -> np.ndarray:
        """With a window: Chl-a at the `clear` pixels of an image, given as one layer a band."""
        raise NotImplementedError

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings and arrays. A field named `arrays` holds any number of them."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return settings, dict(settings.pop("arrays", {}))

    @classmethod
    def from_parts(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        settings = settings | {"bands": tuple(settings["bands"])} | ({"arrays": arrays} if arrays else {})
        if "features" in settings:
            settings["features"] = tuple(Feature(name, tuple(bands)) for name, bands in settings["features"])
        return cls(**settings)


@dataclass(frozen=True, eq=False, kw_only=True)
class Regression(Estimator):
    """A function of features, which gives Chl-a or its logarithm."""

    features: tuple[Feature, ...]
    log_target: bool
    arrays: dict[str, np.ndarray]

    @cached_property
    def plan(self) -> FeaturePlan:
        return plan_features(self.features, self.bands, SENSORS[self.sensor])

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        target = self._target(np.ascontiguousarray(inputs))
        return np.exp(target, out=target) if self.log_target else target

    def _target(self, spectra: np.ndarray) -> np.ndarray:
        target = np.empty(spectra.shape[1], "float32")
        for start in range(0, len(target), ROWS_AT_A_TIME):
            rows = slice(start, start + ROWS_AT_A_TIME)
            target[rows] = self._from_features(compute_features(spectra[:, rows], self.plan))
        return target

    def _from_features(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def scaling(self) -> np.ndarray:
        """For smooth models: each feature's lowest and highest value, mean and spread."""
        self._require(self.arrays["scaling"].shape == (4, len(self.features)))
        return self.arrays["scaling"]

    def _require(self, condition: object) -> None:
        """The kernels check no bounds, and a file may be damaged."""
        if not condition:
            raise ValueError("its arrays do not fit its features")


class BoostedTrees(Regression):
    name = "boosted-trees"

    @cached_property
    def trees(self) -> Trees:
        trees = Trees(**self.arrays)
        count = len(trees.leaves)
        self._require([part.shape for part in trees] == [(count, SPLITS)] * 2 + [(count, SPLITS + 1), (1,)])
        self._require(np.isin(trees.features, range(len(self.features))).all())
        return trees

    @cached_property
    def _counted_trees(self) -> tuple[Trees, float]:
        return in_whole_units(self.trees)

    def _target(self, spectra: np.ndarray) -> np.ndarray:
        return predict_trees(spectra, self.plan, *self._counted_trees)


class Forest(Regression):
    """Trees of any depth, their nodes in one table. A leaf leads to itself."""

    name = "forest"

    @cached_property
    def nodes(self) -> tuple[np.ndarray, ...]:
        roots, features, thresholds, children, values = nodes = tuple(
            self.arrays[name] for name in ("roots", "features", "thresholds", "children", "values")
        )
        self._require(len(features) == len(thresholds) == len(values) and children.shape == (len(values), 2))
        self._require(features.max() < len(self.features) and max(roots.max(), children.max()) < len(values))
        self._require((children >= np.arange(len(values))[:, None]).all())
        return nodes

    def _from_features(self, values: np.ndarray) -> np.ndarray:
        return walk_forest(values, *self.nodes)


@kernel
def standardised(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """(feature, row) values, held within their training range: smooth models run wild outside it."""
    out = np.empty(values.shape, np.float32)
    for feature in range(len(values)):
        lowest, highest, mean, spread = scaling[:, feature]
        source, target = values[feature], out[feature]
        for i in range(target.size):
            value = lowest if source[i] < lowest else highest if source[i] > highest else source[i]
            target[i] = (value - mean) / spread
    return out


class SupportVectors(Regression):
    """A radial basis function expansion."""

    name = "support-vectors"

    def _from_features(self, values: np.ndarray) -> np.ndarray:
        points, vectors = standardised(values, self.scaling), self.arrays["vectors"]
        closeness = vectors @ (2 * points)
        closeness -= (points**2).sum(axis=0)
        closeness -= (vectors**2).sum(axis=1, keepdims=True)
        closeness *= self.arrays["gamma"]
        return self.arrays["weights"] @ np.exp(closeness, out=closeness) + self.arrays["intercept"]


class Network(Regression):
    """Dense layers with ReLU between them. With one layer it is a linear regression."""

    name = "network"

    def _from_features(self, values: np.ndarray) -> np.ndarray:
        signal = standardised(values, self.scaling)
        for layer in range(len(self.arrays) // 2):
            signal = self.arrays[f"weights{layer}"] @ (np.maximum(signal, 0) if layer else signal)
            signal += self.arrays[f"biases{layer}"][:, None]
        return signal[0]
