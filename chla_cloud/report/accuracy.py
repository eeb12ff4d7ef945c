"""How a job's model does on its samples, as the report shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from chla_cloud.models.studies.comparison import Comparison
from chla_cloud.report.calibration_figures import draw_predictions, draw_shap, draw_spectra
from chla_cloud.report.picture import Picture

PANELS = 6


@dataclass(frozen=True)
class Accuracy:
    comparison: Comparison  # the job's model comes first
    held_out: bool  # whether its figures come from rows that it was not fitted to
    shares: pd.DataFrame  # SHAP values
    explained: pd.DataFrame  # the reflectance of those rows
    matching: dict[str, Any] | None  # what became of the samples
    note: str

    def figures(self) -> dict[str, Callable[[], Picture]]:
        points, models = self.comparison.points, self.comparison.tables["models"]
        rivals = [name for name in models.sort_values("mdsa").model if name in points.columns[3:]]
        shown = points[[*points.columns[:3], *rivals[: PANELS - 1]]]
        return {
            "predicted": lambda: draw_predictions(shown, self.note, across=3),
            "spectra": lambda: draw_spectra(self.comparison.data, self.note),
            "shap": lambda: draw_shap(self.shares, self.explained, self.note),
        }
