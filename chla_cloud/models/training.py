"""Fitting and validating a model on a table of reflectance and measured Chl-a."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.blend import FEW_SAMPLES, imitate
from chla_cloud.models.cnn.convolutional import has_torch
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import BoostedTrees
from chla_cloud.models.features import paper_features
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import load_model
from chla_cloud.models.recipes import Recipe
from chla_cloud.models.studies.published import ALGORITHMS
from chla_cloud.models.tables import band_labels
from chla_cloud.models.validation import (
    MIN_GAIN,
    Folds,
    interval_factors,
    make_folds,
    predict_held_out,
    summarise,
)

log = logging.getLogger(__name__)

CNN_SAMPLES = 80  # from so many on, `auto` tries the CNN


def train(
    table: pd.DataFrame,
    sensor: str = "sentinel-2",
    kind: str = "auto",
    *,
    start_from: str | None = None,
    **options: Any,
) -> Model:
    """Fit a model to a table with a column for each band, as reflectance, and `chla` in mg/m3.

    The model is validated on held-out values of the table's `group`, `date` or `station`, the first
    that it has; `model.validation` and `model.interval` come from that. With `start_from="general"`,
    `auto` also draws on the general model, and with under 30 samples only recalibrates it.

    Options: `seed`; the Beibu Gulf study's `remove_outliers`, `screen_features` and `grid_search`;
    and for CNNs `patch_size`, `epochs` and `device`. docs/models.md describes the kinds.
    """
    family = sensor_named(sensor)
    recipe = Recipe(kind, **options)
    needed = ALGORITHMS.get(kind, ())
    if kind == "gbdt-paper" and not recipe.screen_features:
        needed = tuple(
            band for feature in paper_features([*band_labels(table, family)]) for band in feature.bands
        )
    data = TrainingSet.from_table(table, family, needed)
    general = general_for(data, start_from) if kind == "auto" else None
    if general:
        assert isinstance(general.estimator, BoostedTrees)
        recipe = replace(recipe, general=general.estimator)

    folds = make_folds(data.groups, seed=recipe.seed)
    if kind == "cnn-paper":  # each fit takes minutes
        folds = [np.logical_or.reduce(folds[: max(len(folds) // 2, 1)])]
    predicted = predict_held_out(recipe, data, folds)
    if kind == "auto" and "patch" in data.rows and len(data) >= CNN_SAMPLES and has_torch():
        recipe, predicted = _better_of(recipe, predicted, replace(recipe, kind="cnn"), data, folds)

    estimator = imitate(recipe(data), data, recipe.seed)
    model = Model(
        kind=recipe.kind,
        estimator=estimator,
        chla_range=(float(data.chla.min()), float(data.chla.max())),
        domain=Domain.around(data.inputs(estimator.bands)),
        interval=interval_factors(predicted, data.chla),
        resolution=table.attrs.get("resolution"),
        calibrated=kind not in ALGORITHMS,
        validation=summarise(predicted, data, folds),
        about={"samples": len(data)},
    )
    if general and len(data) < FEW_SAMPLES:
        highest = max(model.chla_range[1], general.chla_range[1])
        model = replace(
            model,
            kind="general-recalibrated",
            domain=general.domain,
            chla_range=(model.chla_range[0], highest),
        )
    if model.validation.get("beats_baseline") is False:
        log.warning("%s", accuracy_in_words(model))
    return model


def general_for(data: TrainingSet, start_from: str | None) -> Model | None:
    if start_from not in (None, "general"):
        raise InputError(f"`start_from` is 'general' or None, not {start_from!r}.")
    general = load_model("general", sensor=data.sensor.name) if start_from else None
    if general and (missing := set(general.bands) - set(data.bands)):
        log.info("The general model is not used: the table lacks %s.", ", ".join(sorted(missing)))
        return None
    return general


def _better_of(
    usual: Recipe, predicted: np.ndarray, rival: Recipe, data: TrainingSet, folds: Folds
) -> tuple[Recipe, np.ndarray]:
    """The rival if it clearly wins. Each fold's prediction is that of the winner on the other folds."""
    rivals = predict_held_out(rival, data, folds)
    errors = np.abs(np.log(np.array([predicted, rivals]) / data.chla))

    def rival_wins(rows: np.ndarray) -> bool:
        return bool(errors[1, rows].mean() < (1 - MIN_GAIN) * errors[0, rows].mean())

    chosen = predicted.copy()
    for held in folds:
        if rival_wins(~held):
            chosen[held] = rivals[held]
    return rival if rival_wins(np.ones(len(data), bool)) else usual, chosen


def accuracy_in_words(model: Model) -> str:
    figures = model.validation
    if not figures:
        return f"The {model.kind} model has not been validated on samples of this water."
    verdict = "beats" if figures["beats_baseline"] else "does NOT beat"
    text = (
        f"The {model.kind} model, from {model.about['samples']} samples, is typically off by {figures['mdsa']:.0f}% "
        f"on held-out {figures['held_out']}s. The satellite {verdict} a guess made without it, "
        f"which is off by {figures['baseline_mdsa']:.0f}%."
    )
    if model.interval:
        text += " 90% of samples lie between {:.2f} and {:.2f} times its value.".format(*model.interval)
    return text
