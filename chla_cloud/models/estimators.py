"""Fitted functions from spectra to Chl-a. Each is arrays and JSON, so it loads without running code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from chla_cloud.models.features import Feature, plan_features
from chla_cloud.models.trees import SPLITS, Trees, predict_trees
from chla_cloud.sensors import Sensor


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    name: ClassVar[str] = "boosted-trees"
    features: tuple[Feature, ...]
    trees: Trees
    log_target: bool

    def predict(self, spectra: np.ndarray, bands: Sequence[str], sensor: Sensor) -> np.ndarray:
        """Chl-a in mg/m3 from float32 (band, pixel) spectra."""
        total = predict_trees(spectra, plan_features(self.features, bands, sensor), self.trees)
        return np.exp(total, out=total) if self.log_target else total

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"features": self.features, "log_target": self.log_target}, self.trees._asdict()

    @classmethod
    def from_parts(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        features = tuple(Feature(operation, tuple(bands)) for operation, bands in settings["features"])
        trees = Trees(*(arrays[name] for name in Trees._fields))
        # The kernel checks no bounds.
        count = len(trees.leaves)
        shapes = [(count, SPLITS), (count, SPLITS), (count, SPLITS + 1), (1,)]
        if [part.shape for part in trees] != shapes or not np.isin(
            trees.features, range(len(features))
        ).all():
            raise ValueError("its trees do not fit its features")
        return cls(features, trees, settings["log_target"])


ESTIMATORS = {BoostedTrees.name: BoostedTrees}
