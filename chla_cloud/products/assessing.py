"""Judging a job's model on its samples."""

import pandas as pd

from chla_cloud.models.model import Model
from chla_cloud.models.studies.comparison import beside_rivals
from chla_cloud.models.studies.explanation import explain
from chla_cloud.models.tables import band_labels
from chla_cloud.products.calibration import Calibration
from chla_cloud.report.accuracy import Accuracy

EXPLAINED_ROWS = 500


def assess(calibration: Calibration, model: Model) -> Accuracy:
    # Fitting a CNN again for each fold would take minutes.
    refit = model.about.get("trained_as") == calibration.model_name and model.estimator.window == 1
    kind = calibration.job.model if refit and calibration.is_trained else None
    table = calibration.matchups()
    comparison = beside_rivals(calibration.training_table([model.kind]), model, kind, **calibration.options())
    held_out = bool(kind) or not model.calibrated
    shares, explained = explain_on_samples(calibration, model, table)
    return Accuracy(comparison, held_out, shares, explained, table.attrs.get("summary"), calibration.note)


def explain_on_samples(
    calibration: Calibration, model: Model, table: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """SHAP values, and the reflectance of their rows."""
    table = table.sample(min(len(table), EXPLAINED_ROWS), random_state=0).sort_index()
    shares = explain(model, table)
    labels = {label: band for band, label in band_labels(table, calibration.sensor).items()}
    return shares, table.rename(columns=labels).loc[shares.index]
