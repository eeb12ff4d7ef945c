"""What `auto` fits: an average of unlike models of the samples, and of the general model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees, Estimator
from chla_cloud.models.features import Feature, rich_features
from chla_cloud.models.fitting import BOOSTING, LINEAR, SVR, fit_regression
from chla_cloud.models.folds import make_folds
from chla_cloud.models.platforms import platform_factors

FEW_SAMPLES = 30  # below this, two numbers are all that can be learnt
SLOPE_PRIOR = 2.0  # the pull of a recalibration's slope towards 1, as a sum of squares of log Chl-a
MAX_SVR_ROWS = 4000
# Beside nir08, which the masks read anyway, these add too little to be worth their reading.
SPARE_BANDS = ("rededge3", "nir", "nir09", "swir22")


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(Estimator):
    """A weighted geometric mean. It is never stored: trees that imitate it are."""

    members: tuple[tuple[float, Estimator], ...]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        weights, members = zip(*self.members, strict=True)
        logs = [np.log(member.predict(inputs[[*map(self.bands.index, member.bands)]])) for member in members]
        return np.exp(np.average(logs, axis=0, weights=weights)).astype("float32")


def blend_features(bands: Sequence[str]) -> list[Feature]:
    spare = SPARE_BANDS if "nir08" in bands else ()
    return rich_features([band for band in bands if band not in spare])


def only_recalibrates(data: TrainingSet) -> bool:
    return len(data) < FEW_SAMPLES


def recalibrate(general: BoostedTrees, data: TrainingSet, *, stretch: bool) -> BoostedTrees:
    """The general model with its logarithm shifted, and perhaps stretched, to fit the samples."""
    predicted, measured = np.log(data.predicted_by(general)), np.log(data.chla)
    x, y = predicted - predicted.mean(), measured - measured.mean()
    slope = float(np.clip((x @ y + SLOPE_PRIOR) / (x @ x + SLOPE_PRIOR), 0.1, 2)) if stretch else 1.0
    base = measured.mean() + slope * (general.trees.base - predicted.mean())
    return replace(
        general,
        arrays=general.arrays | {"leaves": slope * general.trees.leaves, "base": base},
        platform_factors={name: factor**slope for name, factor in general.platform_factors.items()},
    )


def fit_blend(data: TrainingSet, general: BoostedTrees | None, seed: int) -> Estimator:
    """Local models learn how stations and seasons differ. The general one has seen far more change.

    So it joins in unflattened, with a say that is larger the worse a local model does beside it.
    """
    if general and only_recalibrates(data):
        return recalibrate(general, data, stretch=True)
    features = blend_features(data.bands)
    share, factors = 0.0, general.platform_factors if general else {}
    chosen = np.random.default_rng(seed).permutation(len(data))[:MAX_SVR_ROWS]
    if general or "platform" in data.rows:
        some = data[chosen]
        errors = _held_out_errors(some.without_factors(factors), features, seed)
        if general:
            misses = np.log(some.chla / some.predicted_by(recalibrate(general, some, stretch=False)))
            share = _general_share(errors, misses)
            errors = (1 - share) * errors + share * misses
        factors = platform_factors(some.rows, errors, factors)

    data = data.without_factors(factors)
    ridge = LINEAR.tuned({"alpha": min(100, len(data))})
    members: list[tuple[float, Estimator]] = [
        ((1 - share) / 3, fit_regression(learner, rows, features, weights=rows.weights, seed=seed))
        for learner, rows in ((BOOSTING, data), (SVR, data[chosen]), (ridge, data))
    ]
    if general:
        members.append((share, recalibrate(replace(general, platform_factors={}), data, stretch=False)))
    return Blend(sensor=data.sensor.name, bands=data.bands, members=tuple(members), platform_factors=factors)


def _held_out_errors(data: TrainingSet, features: Sequence[Feature], seed: int) -> np.ndarray:
    """Of the quickest member that can follow a curve, in logarithms."""
    errors = np.log(data.chla)
    for seen, held in make_folds(data.groups, 3, seed):
        local = fit_regression(SVR, data[seen], features, weights=data[seen].weights)
        errors[held] -= np.log(data[held].predicted_by(local))
    return errors


def _general_share(local_errors: np.ndarray, general_errors: np.ndarray) -> float:
    """Each counts by the inverse of its mean squared error."""
    local, general = np.mean(local_errors**2), np.mean(general_errors**2)
    return float(local / max(local + general, 1e-12))
