"""The figures of how a job's model does on its samples."""

from collections.abc import Callable

from chla_cloud.job.sensors import Sensor
from chla_cloud.report.calibration_figures import draw_band_spectra, draw_predictions, draw_shap
from chla_cloud.report.picture import Picture
from chla_cloud.store.model_assessment import ModelAssessment

SAMPLE_FIGURES = ("predicted", "spectra", "shap")
PANELS = 6


def sample_figures(assessment: ModelAssessment, sensor: Sensor) -> dict[str, Callable[[], Picture]]:
    if assessment.problem:
        return {}
    points, note = assessment.points, assessment.note
    own, *others = points.columns.drop(["measured", "held_out"])
    best = [name for name in assessment.models.sort_values("mdsa").model if name in others]
    shown = points[["measured", "held_out", own, *best[: PANELS - 1]]]
    return {
        "predicted": lambda: draw_predictions(shown, note, across=3, split=assessment.split),
        "spectra": lambda: draw_band_spectra(assessment.spectra, sensor, note),
        "shap": lambda: draw_shap(assessment.shares, assessment.explained, note),
    }
