"""Models side by side, on the same folds, beside the guesses that they must beat."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.fitting import PAPERS_BOOSTING, fit_regression
from chla_cloud.models.folds import Fold, labels_of, make_folds
from chla_cloud.models.guesses import guess_held_out
from chla_cloud.models.held_out import Fit, predict_held_out, predict_rows
from chla_cloud.models.model import Model
from chla_cloud.models.recipes import METHODS, Recipe
from chla_cloud.models.studies import paper as procedure
from chla_cloud.models.training import Start, building_on, can_fit, general_for
from chla_cloud.models.validation import metrics

log = logging.getLogger(__name__)

QUICK_KINDS = ("gbdt-paper", "rf", "svr", "ratio", "log-ratio", "oc3", "ndci")
ON_REQUEST = ("cnn-paper", "empirical")  # one is slow, and the other repeats the best regression
PAPERS_SPLIT = "random 70/30"


@dataclass(frozen=True)
class Comparison:
    """`tables` by name, and in `points` each model's prediction of each row on the split named `split`."""

    tables: dict[str, pd.DataFrame]
    points: pd.DataFrame
    data: TrainingSet = field(repr=False)
    split: str = ""


def compare(
    table: pd.DataFrame,
    sensor: str = "sentinel-2",
    *,
    kinds: Sequence[str] | None = None,
    paper: bool = False,
    patch_sizes: Sequence[int] = (),
    start_from: Start = None,
    seed: int = 0,
    remove_outliers: bool = False,
    screen_features: bool = False,
    grid_search: bool = False,
    patch_size: int = 7,
    epochs: int = 300,
    device: str = "auto",
) -> Comparison:
    """Validate many kinds of model on the same folds, beside the guesses that need no satellite.

    Go by the held-out dates and stations. The random splits are there to compare with published
    figures, and flatter every model.

    Parameters
    ----------
    table, sensor
        As `cc.train` takes them.
    kinds : sequence of str, optional
        By default, all that suit the table, except the slow ``"cnn-paper"``.
    paper : bool
        Add the Beibu Gulf study's tables, and a second row for each of its kinds, such as
        ``"rf (study)"``, with outliers removed, features screened and a linear target.
    patch_sizes : sequence of int
        Add the Hong Kong study's table of CNNs on patches of these sizes.
    start_from, seed, remove_outliers, screen_features, grid_search, patch_size, epochs, device
        As for `cc.train`. Each applies to the kinds that take it.

    Returns
    -------
    Comparison
        ``tables["models"]`` has a row for each model and split. `points` has the predictions behind
        the rows of its `split`.
    """
    data = TrainingSet.from_table(table, sensor_named(sensor))
    general = general_for(data, start_from)
    usual = Recipe(
        "auto",
        seed=seed,
        remove_outliers=remove_outliers,
        patch_size=patch_size,
        epochs=epochs,
        device=device,
    )
    recipes = {kind: replace(building_on(general, usual), kind=kind) for kind in kinds or _usual_kinds(data)}
    for kind, recipe in list(recipes.items()):
        is_tunable = recipe.method.learner is not None
        if is_tunable:
            recipes[kind] = replace(recipe, screen_features=screen_features, grid_search=grid_search)
        if paper and recipe.method.in_beibu_study:
            recipes[f"{kind} (study)"] = replace(
                recipe, remove_outliers=True, screen_features=is_tunable, linear_target=True
            )
    fits: dict[str, Fit] = dict(recipes)
    if general and not kinds:
        fits["general"] = lambda rows: general.estimator

    splits = _splits(data, seed)
    tables = {"statistics": _statistics(data), "features": procedure.rank_features(data)}
    if paper:
        tables |= _paper_tables(data, seed)
    if patch_sizes:
        tables["patch_sizes"] = _patch_table(data, usual, patch_sizes, kinds, splits[PAPERS_SPLIT])
    tables["features"]["feature"] = tables["features"].feature.map(str)

    slow = [name for name, recipe in recipes.items() if recipe.method.is_slow]
    scores, points = [], {}
    for split, folds in splits.items():
        log.info("Validating %d models on %s.", len(fits), split)
        chosen = {name: fit for name, fit in fits.items() if name not in slow or split == PAPERS_SPLIT}
        points[split] = _points(chosen, data, folds)
        scores.append(_scores(points[split], data, folds).assign(split=split))
    models = pd.concat(scores, ignore_index=True)
    tables["models"] = models[["split", *models.columns.drop("split")]]
    shown = PAPERS_SPLIT if slow else next(iter(splits))
    return Comparison(tables, points[shown], data, shown)


def with_quick_rivals(table: pd.DataFrame, model: Model, recipe: Recipe | None, seed: int) -> Comparison:
    """A model beside the quick kinds, with every row held out once. Its `recipe` fits it anew for each fold."""
    data = TrainingSet.from_table(table, sensor_named(model.sensor))
    split, folds = next(iter(_splits(data, seed).items()))
    fits: dict[str, Fit] = {model.kind: lambda rows: model.estimator}
    if recipe:
        general = general_for(data, "general") if recipe.method.builds_on_general else None
        fits[model.kind] = building_on(general, recipe)
    for rival in QUICK_KINDS:
        if can_fit(rival, data):
            fits.setdefault(rival, Recipe(rival, seed=seed))
    points = _points(fits, data, folds)
    tables = {"statistics": _statistics(data), "models": _scores(points, data, folds)}
    return Comparison(tables, points, data, split)


def _points(fits: dict[str, Fit], data: TrainingSet, folds: Sequence[Fold]) -> pd.DataFrame:
    """With a single fold, the training rows have their predictions too."""
    held = np.logical_or.reduce([fold.held for fold in folds])
    points = pd.DataFrame({"measured": data.chla, "held_out": held})
    for name, fit in fits.items():
        if len(folds) == 1:
            points[name] = predict_rows(fit(data[folds[0].seen]), data)
        else:
            points[name] = predict_held_out(fit, data, folds)
    return points


def _scores(points: pd.DataFrame, data: TrainingSet, folds: Sequence[Fold]) -> pd.DataFrame:
    guesses = guess_held_out(data.rows.rename(columns={"chla": "measured"}), folds)
    held = points.assign(**guesses)[points.held_out]
    names = held.columns.drop(["measured", "held_out"])
    return pd.DataFrame(
        [{"model": name} | metrics(held[name].to_numpy(), held.measured.to_numpy()) for name in names]
    )


def _splits(data: TrainingSet, seed: int) -> dict[str, list[Fold]]:
    labels = {name: labels_of(data.rows, name) for name in ("group", "date", "station")}
    splits = {
        f"held-out {name}s": make_folds(found, seed=seed)
        for name, found in labels.items()
        if found is not None
    }
    held = np.random.default_rng(seed).permutation(len(data)) < 0.3 * len(data)
    return splits | {
        "random folds": make_folds(np.arange(len(data)), seed=seed),
        PAPERS_SPLIT: [Fold(~held, held)],
    }


def _usual_kinds(data: TrainingSet) -> list[str]:
    return [kind for kind in METHODS if kind not in ON_REQUEST and can_fit(kind, data)]


def _statistics(data: TrainingSet) -> pd.DataFrame:
    chla = data.rows.chla
    parts = {"all": chla}
    if "date" in data.rows:
        parts |= {str(year): values for year, values in chla.groupby(data.rows.date.dt.year.astype("Int64"))}
    figures = ["count", "min", "max", "mean", "median", "std", "skew"]
    return pd.DataFrame({name: values.agg(figures) for name, values in parts.items()}).T.reset_index(
        names="samples"
    )


def _paper_tables(data: TrainingSet, seed: int) -> dict[str, pd.DataFrame]:
    """As the study made them: choices on all the rows, then 10 random folds. They flatter the model."""
    kept = procedure.without_outliers(data)
    ranking = procedure.rank_features(kept)
    features = list(ranking.feature[ranking.selected])
    folds = make_folds(np.arange(len(kept)), 10, seed)

    def judged(count: int, settings: dict[str, Any]) -> dict[str, float]:
        learner = PAPERS_BOOSTING.tuned(settings)
        fit = partial(fit_regression, learner, features=features[:count], log_target=False, seed=seed)
        return metrics(predict_held_out(fit, kept, folds), kept.chla)

    steps = [{"added": str(feature)} | judged(count, {}) for count, feature in enumerate(features, start=1)]
    ungrouped = replace(kept, rows=kept.rows[["chla"]])
    best = procedure.grid_search(PAPERS_BOOSTING, ungrouped, features, log_target=False, seed=seed)
    return {
        "outliers": pd.DataFrame(
            [{"samples": len(data), "removed": len(data) - len(kept), "highest_kept": kept.chla.max()}]
        ),
        "features": ranking,
        "feature_steps": pd.DataFrame(steps),
        "grid_search": pd.DataFrame([best | judged(len(features), best)]),
    }


def _patch_table(
    data: TrainingSet,
    usual: Recipe,
    sizes: Sequence[int],
    kinds: Sequence[str] | None,
    folds: Sequence[Fold],
) -> pd.DataFrame:
    for size in sizes:
        data.inputs(data.bands, max(size, 2))  # a wrong size is refused before any long fit
    rows = []
    for kind in [kind for kind in kinds or () if METHODS[kind].needs_patches] or ["cnn-paper", "cnn"]:
        for size in sizes:
            log.info("Training %s on patches of %d pixels.", kind, size)
            predicted = predict_held_out(replace(usual, kind=kind, patch_size=size), data, folds)
            rows.append({"model": kind, "patch_size": size} | metrics(predicted, data.chla))
    return pd.DataFrame(rows)
