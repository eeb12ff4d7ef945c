"""The kinds of model, and how each is fitted. Every choice is made on the rows that it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from chla_cloud.errors import InputError, suggest
from chla_cloud.models import fitting
from chla_cloud.models.blend import blend_features, fit_blend
from chla_cloud.models.cnn.convolutional import require_torch
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees, Estimator
from chla_cloud.models.features import Feature, feature_library, paper_features, rich_features
from chla_cloud.models.fitting import Learner, fit_regression
from chla_cloud.models.studies import paper
from chla_cloud.models.studies.published import ALGORITHMS, Published

Features = Callable[[Sequence[str]], list[Feature]]  # from the bands at hand


@dataclass(frozen=True)
class Recipe:
    """A kind with its options. Called with rows, it gives the fitted estimator."""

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
        if self.kind not in METHODS:
            raise InputError(f"There is no model kind '{self.kind}'. {suggest(self.kind, METHODS)}")
        if (self.screen_features or self.grid_search) and not self.method.learner:
            tunable = ", ".join(name for name, method in METHODS.items() if method.learner)
            raise InputError(
                f"`screen_features` and `grid_search` apply to {tunable}, not to {self.kind}. "
                "Choose one of those, or leave the option out."
            )
        if self.method.needs_patches:
            require_torch()

    @property
    def method(self) -> "Method":
        return METHODS[self.kind]

    def __call__(self, data: TrainingSet) -> Estimator:
        return self.method.fit(self, paper.without_outliers(data) if self.remove_outliers else data)


@dataclass(frozen=True)
class Method:
    """What sets one kind of model apart from the others."""

    fit: Callable[[Recipe, TrainingSet], Estimator]
    features: Features = rich_features
    learner: Learner | None = None  # of the kinds that can be screened and tuned
    log_target: bool = True
    learns: bool = True  # a published formula does not
    own_bands_only: bool = False  # whether a row may lack the bands that its features leave out
    builds_on_general: bool = False
    needs_patches: bool = False
    is_slow: bool = False  # each fit takes minutes, so it is validated on one split
    in_beibu_study: bool = False
    library: str | None = None  # an optional one that it needs

    def bands(self, present: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(band for feature in self.features(present) for band in feature.bands))


def _fit_learner(recipe: Recipe, data: TrainingSet) -> Estimator:
    method, learner = recipe.method, recipe.method.learner
    assert learner
    features = paper.screened_features(data) if recipe.screen_features else method.features(data.bands)
    log_target = method.log_target and not recipe.linear_target
    if recipe.grid_search:
        best = paper.grid_search(learner, data, features, log_target=log_target, seed=recipe.seed)
        learner = learner.tuned(best)
    return fit_regression(learner, data, features, log_target=log_target, seed=recipe.seed)


def _fit_best_feature(recipe: Recipe, data: TrainingSet) -> Estimator:
    candidates, log_target = recipe.method.features(data.bands), recipe.method.log_target
    if not candidates:
        raise InputError(
            f"The {recipe.kind} regression cannot be made from {', '.join(data.bands)}: a ratio or a combination "
            "needs two bands, and FAI needs red, nir08 and swir16. Add them, or choose another kind."
        )
    best = paper.best_feature(data, candidates, np.log(data.chla) if log_target else data.chla)
    return fit_regression(fitting.LINEAR, data, [best], log_target=log_target)


def _fit_cnn(recipe: Recipe, data: TrainingSet) -> Estimator:
    from chla_cloud.models.cnn.optimisation import fit_cnn

    return fit_cnn(recipe.kind, data, recipe.patch_size, recipe.epochs, recipe.seed, recipe.device)


def _families(names: Sequence[str], bands: Sequence[str]) -> list[Feature]:
    library = feature_library(bands)
    return [feature for name in names for feature in library[name]]


def _log_ratios(bands: Sequence[str]) -> list[Feature]:
    in_water = [band for band in bands if not band.startswith("swir")]
    return [Feature("log_ratio", pair) for pair in combinations(in_water, 2)]


def _regression(*families: str) -> Method:
    return Method(_fit_best_feature, partial(_families, families), log_target=False, in_beibu_study=True)


def _published(name: str) -> Method:
    return Method(
        lambda recipe, data: Published.named(name, data.sensor.name),
        lambda present: [Feature("band", (band,)) for band in ALGORITHMS[name]],
        learns=False,
        own_bands_only=True,
    )


REGRESSIONS = ("single-band", "ratio", "combination", "fai")  # the Beibu Gulf study's families
METHODS: dict[str, Method] = {
    "auto": Method(
        lambda recipe, data: fit_blend(data, recipe.general, recipe.seed),
        blend_features,
        builds_on_general=True,
    ),
    "gbdt": Method(_fit_learner, learner=fitting.BOOSTING),
    "gbdt-paper": Method(
        _fit_learner,
        paper_features,
        fitting.PAPERS_BOOSTING,
        log_target=False,
        own_bands_only=True,
        in_beibu_study=True,
    ),
    "rf": Method(_fit_learner, learner=fitting.RANDOM_FOREST, in_beibu_study=True),
    "xgboost": Method(_fit_learner, learner=fitting.XGBOOST, in_beibu_study=True, library="xgboost"),
    "svr": Method(_fit_learner, learner=fitting.SVR, in_beibu_study=True),
    "mlp": Method(_fit_learner, learner=fitting.PERCEPTRON, in_beibu_study=True),
    "empirical": _regression(*REGRESSIONS),
    **{family: _regression(family) for family in REGRESSIONS},
    "log-ratio": Method(_fit_best_feature, _log_ratios),
    "cnn": Method(_fit_cnn, needs_patches=True, library="torch"),
    "cnn-paper": Method(_fit_cnn, needs_patches=True, library="torch", is_slow=True),
    **{name: _published(name) for name in ALGORITHMS},
}
KINDS = tuple(name for name, method in METHODS.items() if method.learns)
