"""Fitting a model to a table of reflectance and measured Chl-a."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError, suggest
from chla_cloud.models.estimators import BoostedTrees
from chla_cloud.models.features import compute_features, paper_features, plan_features, rich_features
from chla_cloud.models.model import Model
from chla_cloud.models.tables import band_labels, numbers, table_spectra
from chla_cloud.models.trees import DEPTH, trees_from_sklearn
from chla_cloud.sensors import sensor_named

log = logging.getLogger(__name__)

MIN_ROWS = 10
BOOSTING: dict[str, dict[str, Any]] = {
    "gbdt": {
        "n_estimators": 200,
        "learning_rate": 0.04,
        "subsample": 0.6,
        "max_features": 0.3,
        "min_samples_leaf": 3,
    },
    "gbdt-paper": {"n_estimators": 100, "learning_rate": 0.1},
}


def train(table: pd.DataFrame, *, sensor: str = "sentinel-2", kind: str = "auto", seed: int = 0) -> Model:
    """Fit a model to a table with a column for each band, as reflectance, and `chla` in mg/m3.

    `gbdt`, which `auto` stands for, fits log Chl-a to every band in the table. `gbdt-paper` is the
    Beibu Gulf study's model. Rows with a missing value are left out.
    """
    from sklearn.ensemble import GradientBoostingRegressor

    family = sensor_named(sensor)
    kind = "gbdt" if kind == "auto" else kind
    if kind not in BOOSTING:
        raise InputError(f"There is no model kind '{kind}'. {suggest(kind, ['auto', *BOOSTING])}")
    present = band_labels(table.columns, family)
    features = (
        paper_features() if kind == "gbdt-paper" else rich_features([b for b in family.bands if b in present])
    )
    bands = tuple(band for band in family.bands if any(band in feature.bands for feature in features))
    target = next((label for label in table.columns if str(label).strip().lower() == "chla"), None)
    if not bands or target is None:
        raise InputError(
            f"The table needs a 'chla' column and band columns ({', '.join(family.bands)}); "
            f"it has {', '.join(map(str, table.columns))}. Rename them."
        )

    spectra, chla = table_spectra(table, bands, family), numbers(table, target)
    usable = np.isfinite(spectra).all(axis=0) & np.isfinite(chla) & (chla > 0)
    spectra, chla = spectra[:, usable], chla[usable]
    if len(chla) < MIN_ROWS:
        raise InputError(
            f"Only {len(chla)} rows have every band and a Chl-a above zero, and training needs {MIN_ROWS}. "
            "Add samples, drop empty band columns, or use the general model."
        )
    if not usable.all():
        log.warning(
            "%d of %d rows lack a band or a Chl-a above zero, and are left out.", (~usable).sum(), len(table)
        )

    log_target = kind == "gbdt"
    regressor = GradientBoostingRegressor(max_depth=DEPTH, random_state=seed, **BOOSTING[kind])
    values = compute_features(spectra, plan_features(features, bands, family))
    regressor.fit(values.T, np.log(chla) if log_target else chla)
    return Model(
        kind=kind,
        sensor=family.name,
        bands=bands,
        estimator=BoostedTrees(tuple(features), trees_from_sklearn(regressor), log_target),
        band_ranges=tuple((float(band.min()), float(band.max())) for band in spectra),
        chla_range=(float(chla.min()), float(chla.max())),
        about={"samples": len(chla)},
    )
