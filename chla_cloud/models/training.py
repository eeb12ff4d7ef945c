"""Fitting and validating a model on a table of reflectance and measured Chl-a."""

import logging
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.blend import Blend, only_recalibrates
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import BoostedTrees
from chla_cloud.models.folds import grouping_of, make_folds, single_split, splitter_folds
from chla_cloud.models.guards import floor_guards
from chla_cloud.models.held_out import predict_held_out
from chla_cloud.models.imitation import imitate
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import load_model
from chla_cloud.models.recipes import METHODS, Recipe
from chla_cloud.models.tables import band_labels, sample_marks
from chla_cloud.models.validation import Validation, interval_factors
from chla_cloud.stats.levels import measure_levels
from chla_cloud.stats.response import measure_response

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator, BaseShuffleSplit

log = logging.getLogger(__name__)

Start = Literal["general"] | Model | None


def train(
    table: pd.DataFrame,
    sensor: str = "sentinel-2",
    kind: str = "auto",
    *,
    start_from: Start = None,
    cv: "BaseCrossValidator | BaseShuffleSplit | None" = None,
    where: str = "",
    seed: int = 0,
    remove_outliers: bool = False,
    screen_features: bool = False,
    grid_search: bool = False,
    patch_size: int = 7,
    epochs: int = 300,
    device: str = "auto",
) -> Model:
    """Fit a model of Chl-a to matchups, and test it on rows that it has not seen.

    Samples of one day share their weather and their atmosphere, so a model that is tested on a day
    that it was trained on looks better than it is. The test therefore holds out whole values of the
    table's `group`, `date` or `station`, the first of which it has three. The model's `validation`,
    `interval`, `response` and `levels` all come from that test.

    Parameters
    ----------
    table : DataFrame
        A column for each band, as reflectance from 0 to 1, and `chla` in mg/m3. `cc.matchups` makes
        one. These columns are used where it has them: `date` (or `image_date`), `station`, `group`,
        `lon` and `lat`, `platform`, and `censored`, which marks a `chla` that is a limit of detection.
    sensor : str
        ``"sentinel-2"`` or ``"landsat"``.
    kind : str
        ``"auto"`` suits most tables. docs/models.md describes the others.
    start_from : "general", Model or None
        The general model that ``"auto"`` builds on, as it does in a job. With under 30 samples
        it is only recalibrated. Use it for Level-2 pixels: it helps most in following change.
    cv : scikit-learn splitter, optional
        In place of the five grouped folds. Its ``split`` gets the table, Chl-a and the groups.
        ``LeaveOneGroupOut()`` suits a few dates, and ``TimeSeriesSplit()`` on a table in order of time
        tests how the model does in later years.
    where : str, optional
        The water's name, for statements of accuracy.
    seed : int
        The same seed and table give the same model.
    remove_outliers, screen_features, grid_search : bool
        The Beibu Gulf study's steps, taken inside each fold. The outliers are mostly blooms.
    patch_size, epochs, device
        For the CNNs: pixels across, the epochs of ``"cnn-paper"``, and auto, cpu or cuda.

    Returns
    -------
    Model
        Read its `accuracy` before you map with it.

    Examples
    --------
    >>> from sklearn.model_selection import GroupKFold
    >>> from chla_cloud.demo.coast import simulated_samples
    >>> table = simulated_samples(("blue", "green", "red"), 60).assign(station=list("ABC") * 20)
    >>> train(table, kind="log-ratio", cv=GroupKFold(3)).validation.stations
    3
    """
    family = sensor_named(sensor)
    recipe = Recipe(
        kind,
        seed=seed,
        remove_outliers=remove_outliers,
        screen_features=screen_features,
        grid_search=grid_search,
        patch_size=patch_size,
        epochs=epochs,
        device=device,
    )
    method = recipe.method
    is_choosy = method.own_bands_only and not screen_features
    data = TrainingSet.from_table(
        table, family, method.bands([*band_labels(table, family)]) if is_choosy else ()
    )
    general = general_for(data, start_from) if method.builds_on_general else None
    recipe = building_on(general, recipe)

    if cv is not None:
        folds, held_out = splitter_folds(cv, table, data.rows), f"{type(cv).__name__} fold"
    else:
        folds, held_out = make_folds(data.groups, seed=seed), grouping_of(data.rows)
        folds = [single_split(folds, 0.4)] if method.is_slow else folds
    predicted = predict_held_out(recipe, data, folds)

    estimator = recipe(data)
    if isinstance(estimator, Blend):
        estimator = imitate(estimator, data, method.features(data.bands), seed)
    spectra = data.inputs(estimator.bands)
    tested = data.held_out_table(predicted)
    model = Model(
        kind=kind,
        estimator=estimator,
        chla_range=(float(data.chla.min()), float(data.chla.max())),
        domain=Domain.around(spectra),
        guards=floor_guards(spectra, estimator.bands, family.name),
        interval=interval_factors(predicted, data.chla),
        resolution=table.attrs.get("resolution"),
        calibrated=method.learns,
        validation=Validation.of_folds(tested.assign(measured=data.chla), folds, held_out, where),
        response=measure_response(tested),
        levels=measure_levels(tested),
        samples=len(data),
        seen=tuple(sorted(set(sample_marks(data.rows)))) if method.learns and "date" in data.rows else None,
    )
    if general and only_recalibrates(data):
        model = replace(
            model,
            kind="general-recalibrated",
            domain=general.domain,
            guards=general.guards,
            chla_range=(model.chla_range[0], max(model.chla_range[1], general.chla_range[1])),
        )
    if model.validation.beats_baseline is False:
        log.warning("%s", model.accuracy)
    return model


def general_for(data: TrainingSet, start_from: Start) -> Model | None:
    if start_from is None:
        return None
    general = load_model("general", sensor=data.sensor.name) if start_from == "general" else start_from
    trees = general.estimator if isinstance(general, Model) else None
    if not isinstance(general, Model) or not isinstance(trees, BoostedTrees) or not trees.log_target:
        raise InputError(f"`start_from` is 'general', a model of boosted trees or None, not {start_from!r}.")
    general.require_sensor(data.sensor.name, "the table")
    if missing := set(general.estimator.bands) - set(data.bands):
        log.info("The general model is not used: the table lacks %s.", ", ".join(sorted(missing)))
        return None
    return general


def building_on(general: Model | None, recipe: Recipe) -> Recipe:
    if general and isinstance(general.estimator, BoostedTrees):
        return replace(recipe, general=general.estimator)
    return recipe


def can_fit(kind: str, data: TrainingSet) -> bool:
    """Whether the table has what that kind needs, and its library is installed."""
    method = METHODS[kind]
    bands = method.bands(data.bands)
    if not bands or not set(bands) <= set(data.bands) or (method.needs_patches and "patch" not in data.rows):
        return False
    return method.library is None or find_spec(method.library) is not None
