"""From a kind's name and options to a fitted estimator. Every choice is made on the rows that it is given."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from chla_cloud.errors import InputError, suggest
from chla_cloud.models.blend import fit_blend
from chla_cloud.models.cnn.convolutional import CNN_KINDS, require_torch
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees, Estimator
from chla_cloud.models.features import Feature, feature_library, paper_features, rich_features
from chla_cloud.models.fitting import fit_regression
from chla_cloud.models.studies import paper
from chla_cloud.models.studies.published import ALGORITHMS, Published

REGRESSIONS = (
    "single-band",
    "ratio",
    "combination",
    "fai",
)  # the Beibu Gulf study's; `empirical` is their best
KINDS = (
    "auto",
    "gbdt",
    "gbdt-paper",
    "rf",
    "xgboost",
    "svr",
    "mlp",
    "empirical",
    *REGRESSIONS,
    "log-ratio",
    *CNN_KINDS,
)


@dataclass(frozen=True)
class Recipe:
    kind: str
    seed: int = 0
    general: BoostedTrees | None = None
    remove_outliers: bool = False
    screen_features: bool = False
    grid_search: bool = False
    linear_target: bool = False
    patch_size: int = 7
    epochs: int = 300  # of `cnn-paper`
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.kind not in (*KINDS, *ALGORITHMS):
            raise InputError(
                f"There is no model kind '{self.kind}'. {suggest(self.kind, [*KINDS, *ALGORITHMS])}"
            )
        if (self.screen_features or self.grid_search) and self.kind not in paper.GRIDS:
            raise InputError(
                f"`screen_features` and `grid_search` apply to {', '.join(paper.GRIDS)}, not to {self.kind}. "
                "Choose one of those, or leave the option out."
            )
        if self.kind in CNN_KINDS:
            require_torch()

    def __call__(self, data: TrainingSet) -> Estimator:
        data = paper.without_outliers(data) if self.remove_outliers else data
        if self.kind == "auto":
            return fit_blend(data, self.general, self.seed)
        if self.kind in ALGORITHMS:
            return Published.named(self.kind, data.sensor.name)
        if self.kind in CNN_KINDS:
            from chla_cloud.models.cnn.optimisation import fit_cnn

            return fit_cnn(self.kind, data, self.patch_size, self.epochs, self.seed, self.device)
        if self.kind not in paper.GRIDS:
            return self._one_feature(data)

        as_in_paper = self.kind == "gbdt-paper"
        usual = paper_features(data.bands) if as_in_paper else rich_features(data.bands)
        features = paper.screened_features(data) if self.screen_features else usual
        log_target = not (as_in_paper or self.linear_target)
        settings = (
            paper.grid_search(self.kind, data, features, log_target=log_target, seed=self.seed)
            if self.grid_search
            else {}
        )
        return fit_regression(self.kind, data, features, log_target=log_target, seed=self.seed, **settings)

    def _one_feature(self, data: TrainingSet) -> Estimator:
        families = feature_library(data.bands)
        families["empirical"] = [feature for family in families.values() for feature in family]
        in_water = [band for band in data.bands if not band.startswith("swir")]
        families["log-ratio"] = [Feature("log_ratio", pair) for pair in combinations(in_water, 2)]
        if not families[self.kind]:
            needs = "red, nir08 and swir16" if self.kind == "fai" else "two bands"
            raise InputError(f"The {self.kind} regression needs {needs}. Add them, or choose another kind.")
        log_target = self.kind == "log-ratio"
        best = paper.best_feature(data, families[self.kind], np.log(data.chla) if log_target else data.chla)
        return fit_regression("linear", data, [best], log_target=log_target)
