"""What `auto` fits: an average of unlike models, then trees that imitate it and map as fast as any."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees, Estimator
from chla_cloud.models.features import rich_features
from chla_cloud.models.fitting import BOOSTING, LINEAR, SVR, fit_regression

FEW_SAMPLES = (
    30  # below this, two numbers are all that can be learnt; at it, the general model has half the say
)
SLOPE_PRIOR = 2.0  # the pull of a recalibration's slope towards 1, as a sum of squares of log Chl-a
MAX_SVR_ROWS = 4000
IMITATED_ROWS = 6000
IMITATION: dict[str, Any] = {
    "n_estimators": 300,
    "learning_rate": 0.1,
    "subsample": 0.4,
    "max_features": 0.15,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(Estimator):
    """A weighted geometric mean. It is never stored: `imitate` gives the model that is."""

    members: tuple[tuple[float, Estimator], ...]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        logs = [
            np.log(member.predict(inputs[[*map(self.bands.index, member.bands)]]))
            for _, member in self.members
        ]
        return np.exp(np.average(logs, axis=0, weights=[weight for weight, _ in self.members])).astype(
            "float32"
        )


def recalibrate(general: BoostedTrees, data: TrainingSet) -> BoostedTrees:
    """The general model with its logarithm shifted and stretched to fit the samples."""
    predicted, measured = np.log(general.predict(data.inputs(general.bands))), np.log(data.chla)
    x, y = predicted - predicted.mean(), measured - measured.mean()
    slope = float(np.clip((x @ y + SLOPE_PRIOR) / (x @ x + SLOPE_PRIOR), 0.1, 2))
    base = measured.mean() + slope * (general.trees.base - predicted.mean())
    return replace(general, arrays=general.arrays | {"leaves": slope * general.trees.leaves, "base": base})


def only_recalibrates(data: TrainingSet) -> bool:
    return len(data) < FEW_SAMPLES


def fit_blend(data: TrainingSet, general: BoostedTrees | None, seed: int) -> Estimator:
    """No setting depends on how well it fits, so that held-out figures stay honest."""
    if general and only_recalibrates(data):
        return recalibrate(general, data)
    features = rich_features(data.bands)
    some = data[np.random.default_rng(seed).permutation(len(data))[:MAX_SVR_ROWS]]
    members: list[tuple[float, Estimator]] = [
        (1, fit_regression(BOOSTING, data, features, weights=data.weights, seed=seed)),
        (1, fit_regression(SVR, some, features, weights=some.weights)),
        (
            1,
            fit_regression(
                LINEAR.tuned({"alpha": min(100, len(data))}), data, features, weights=data.weights
            ),
        ),
    ]
    if general:
        members.append((3 * FEW_SAMPLES / len(data), recalibrate(general, data)))
    return Blend(sensor=data.sensor.name, bands=data.bands, members=tuple(members))


def nearby_spectra(spectra: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Simulated (band, row) spectra between and round the given ones, as other days will bring them."""
    first, second, third = (spectra[:, random.integers(spectra.shape[1], size=count)] for _ in range(3))
    level = np.abs(first).mean(axis=0)
    step = (second - third) * level / (np.abs(second).mean(axis=0) + np.abs(third).mean(axis=0) + 1e-6)
    varied = (first + random.normal(0, 0.5, count) * step) * random.lognormal(0, 0.1, count)
    return (varied + 0.01 * level * random.normal(size=varied.shape)).astype("float32")


def imitate(blend: Estimator, data: TrainingSet, seed: int) -> Estimator:
    if not isinstance(blend, Blend):
        return blend
    spectra = np.hstack(
        [data.spectra, nearby_spectra(data.spectra, IMITATED_ROWS, np.random.default_rng(seed))]
    )
    taught = replace(data, spectra=spectra, rows=pd.DataFrame({"chla": blend.predict(spectra)}))
    return fit_regression(BOOSTING.tuned(IMITATION), taught, rich_features(data.bands), seed=seed)
