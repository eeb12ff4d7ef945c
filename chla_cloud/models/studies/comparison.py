"""Models side by side, on the same folds, beside the guesses that they must beat."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.cnn.convolutional import has_torch
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import BoostedTrees
from chla_cloud.models.features import feature_library, paper_features
from chla_cloud.models.fitting import fit_regression
from chla_cloud.models.model import Model
from chla_cloud.models.recipes import REGRESSIONS, Recipe
from chla_cloud.models.studies import paper as procedure
from chla_cloud.models.studies.published import ALGORITHMS
from chla_cloud.models.training import general_for
from chla_cloud.models.validation import (
    Fit,
    Folds,
    climatology_held_out,
    make_folds,
    metrics,
    predict_held_out,
    predict_rows,
)

log = logging.getLogger(__name__)

BASELINE = "station climatology"
QUICK_KINDS = ("gbdt-paper", "rf", "svr", "ratio", "log-ratio", "oc3", "ndci")
PAPERS_SPLIT = "random 70/30"


@dataclass(frozen=True)
class Comparison:
    """`tables` by name, and in `points` each model's prediction of each row on the 70/30 split of whole groups."""

    tables: dict[str, pd.DataFrame]
    points: pd.DataFrame
    data: TrainingSet = field(repr=False)


def compare(
    table: pd.DataFrame,
    sensor: str = "sentinel-2",
    *,
    kinds: Sequence[str] | None = None,
    paper: bool = False,
    patch_sizes: Sequence[int] = (),
    start_from: str | None = None,
    **options: Any,
) -> Comparison:
    """Validate many kinds of model on a table, as `cc.train` takes it.

    `paper` follows the Beibu Gulf study: outliers removed, features screened and added one by one,
    a grid search, and linear targets. `patch_sizes` gives the Hong Kong study's table for the CNNs.
    """
    data = TrainingSet.from_table(table, sensor_named(sensor))
    options.update(screen_features=False, grid_search=False)
    usual = Recipe("auto", **options)
    splits = _splits(data, usual.seed)
    first_folds = next(iter(splits.values()))
    tables = {"statistics": _statistics(data), "features": procedure.rank_features(data)}
    fits: dict[str, Fit] = {kind: _recipe(kind, usual, paper) for kind in kinds or _usual_kinds(data)}
    if general := general_for(data, start_from):
        estimator = general.estimator
        assert isinstance(estimator, BoostedTrees)
        fits |= {"auto": replace(usual, general=estimator)} if "auto" in fits else {}
        fits |= {} if kinds else {"general": lambda rows: estimator}
    if paper:
        tables |= _paper_tables(data, usual.seed)
    if patch_sizes:
        tables["patch_sizes"] = _patch_table(data, usual, patch_sizes, kinds, splits)

    tables["features"]["feature"] = tables["features"].feature.map(str)

    rows = []
    for split, folds in splits.items():
        log.info("Validating %d models on %s.", len(fits), split)
        rows.append(
            {"split": split, "model": BASELINE} | metrics(climatology_held_out(data, folds), data.chla)
        )
        for name, fit in fits.items():
            if name != "cnn-paper" or split == PAPERS_SPLIT:  # each of its fits takes minutes
                rows.append(
                    {"split": split, "model": name} | metrics(predict_held_out(fit, data, folds), data.chla)
                )
    tables["models"] = pd.DataFrame(rows)

    held = np.logical_or.reduce(first_folds[: max(round(0.3 * len(first_folds)), 1)])
    points = pd.DataFrame({"measured": data.chla, "held_out": held})
    points = points.assign(**{name: predict_rows(fit(data[~held]), data) for name, fit in fits.items()})
    return Comparison(tables, points, data)


def beside_rivals(table: pd.DataFrame, model: Model, kind: str | None, **options: Any) -> Comparison:
    """A model beside the quick kinds, with every row held out once. With `kind`, it is fitted anew for each fold."""
    data = TrainingSet.from_table(table, sensor_named(model.sensor))
    folds = make_folds(data.groups, seed=options["seed"])
    fits: dict[str, Fit] = {model.kind: lambda rows: model.estimator}
    if kind:
        general = general_for(data, "general") if kind == "auto" else None
        fits[model.kind] = Recipe(kind, general=general and general.estimator, **options)  # type: ignore[arg-type]
    for rival in _usual_kinds(data):
        if rival in QUICK_KINDS:
            fits.setdefault(rival, Recipe(rival, seed=options["seed"]))
    predictions = {name: predict_held_out(fit, data, folds) for name, fit in fits.items()}
    rows = [
        {"model": name} | metrics(predicted, data.chla)
        for name, predicted in (predictions | {BASELINE: climatology_held_out(data, folds)}).items()
    ]
    points = pd.DataFrame({"measured": data.chla, "held_out": True} | predictions)
    return Comparison({"statistics": _statistics(data), "models": pd.DataFrame(rows)}, points, data)


def _splits(data: TrainingSet, seed: int) -> dict[str, Folds]:
    labels = {name: data.labels(name) for name in ("group", "date", "station")}
    splits = {
        f"held-out {name}s": make_folds(found, seed=seed)
        for name, found in labels.items()
        if found is not None
    }
    return splits | {
        "random folds": make_folds(np.arange(len(data)), seed=seed),
        PAPERS_SPLIT: [np.random.default_rng(seed).permutation(len(data)) < 0.3 * len(data)],
    }


def _usual_kinds(data: TrainingSet) -> list[str]:
    bands, library = set(data.bands), feature_library(data.bands)
    has_paper_bands = all(set(feature.bands) <= bands for feature in paper_features(data.bands))
    return [
        *("auto", "gbdt"),
        *["gbdt-paper"] * has_paper_bands,
        "rf",
        *["xgboost"] * bool(find_spec("xgboost")),
        *("svr", "mlp"),
        *["cnn"] * ("patch" in data.rows and has_torch()),
        *(kind for kind in REGRESSIONS if library[kind]),
        *["log-ratio"] * (len(bands - {"swir16", "swir22"}) > 1),
        *(name for name, needed in ALGORITHMS.items() if set(needed) <= bands),
    ]


def _recipe(kind: str, usual: Recipe, paper: bool) -> Recipe:
    if not paper or kind in ("auto", "gbdt", "cnn"):
        return replace(usual, kind=kind)
    return replace(
        usual, kind=kind, remove_outliers=True, screen_features=kind in procedure.GRIDS, linear_target=True
    )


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

    def judged(count: int, **settings: Any) -> dict[str, float]:
        fit = partial(
            fit_regression, "gbdt-paper", features=features[:count], log_target=False, seed=seed, **settings
        )
        return metrics(predict_held_out(fit, kept, folds), kept.chla)

    steps = [{"added": str(feature)} | judged(count) for count, feature in enumerate(features, start=1)]
    ungrouped = replace(kept, rows=kept.rows[["chla"]])
    best = procedure.grid_search("gbdt-paper", ungrouped, features, log_target=False, seed=seed)
    return {
        "outliers": pd.DataFrame(
            [{"samples": len(data), "removed": len(data) - len(kept), "highest_kept": kept.chla.max()}]
        ),
        "features": ranking,
        "feature_steps": pd.DataFrame(steps),
        "grid_search": pd.DataFrame([best | judged(len(features), **best)]),
    }


def _patch_table(
    data: TrainingSet,
    usual: Recipe,
    sizes: Sequence[int],
    kinds: Sequence[str] | None,
    splits: dict[str, Folds],
) -> pd.DataFrame:
    for size in sizes:
        data.inputs(data.bands, max(size, 2))  # a wrong size is refused before any long fit
    rows = []
    for kind in [kind for kind in kinds or () if kind.startswith("cnn")] or ["cnn-paper", "cnn"]:
        for size in sizes:
            log.info("Training %s on patches of %d pixels.", kind, size)
            predicted = predict_held_out(
                replace(usual, kind=kind, patch_size=size), data, splits[PAPERS_SPLIT]
            )
            rows.append({"model": kind, "patch_size": size} | metrics(predicted, data.chla))
    return pd.DataFrame(rows)
