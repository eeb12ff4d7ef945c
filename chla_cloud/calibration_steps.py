"""The calibration commands: each takes a job, and leaves its result in the output folder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from chla_cloud.calibration import MODEL_FILE, Calibration
from chla_cloud.cluster import Workers
from chla_cloud.job import Job
from chla_cloud.models.comparison import Comparison, compare
from chla_cloud.models.explanation import explain
from chla_cloud.models.model import Model
from chla_cloud.models.tables import band_labels
from chla_cloud.output import holding, write_table

log = logging.getLogger(__name__)

EXPLAINED_ROWS = 500


@contextmanager
def _calibrating(job: Job) -> Iterator[Calibration]:
    with holding(job.output), Workers(job.cluster) as workers:
        yield Calibration(job, workers)


def matchups(job: Job) -> pd.DataFrame:
    """The job's samples beside their reflectance, as `cc.train` takes them. Also writes matchups.csv.

    `attrs["summary"]` says how many samples each rule removed. `patch` holds the pixels round each, for CNNs.
    """
    with _calibrating(job) as calibration:
        return calibration.matchups()


def train_job(job: Job, kind: str | None) -> Model:
    with _calibrating(job) as calibration:
        model = calibration.train(kind or (job.model if calibration.is_trained else "auto"))
        model.save(job.output / MODEL_FILE)
    return model


def compare_job(job: Job, kinds: Sequence[str], paper: bool, patch_sizes: Sequence[int]) -> Comparison:
    from chla_cloud.report.calibration_figures import draw_predictions, draw_spectra

    with _calibrating(job) as calibration:
        table = calibration.training_table([*kinds, *["cnn-paper"] * bool(patch_sizes)])
        options: dict[str, Any] = {
            "paper": paper,
            "patch_sizes": patch_sizes,
            "start_from": "general",
        } | calibration.options()
        result = compare(table, job.sensor, kinds=kinds, **options)
        folder, note = job.output / "compare", " (simulated data)" * calibration.is_simulated
        for earlier in folder.glob("*.csv"):
            earlier.unlink()
        for name, figures in result.tables.items():
            write_table(folder / f"{name}.csv", figures)
        draw_predictions(result.points, folder / "predicted.png", note)
        draw_spectra(result.data, folder / "spectra.png", note)
    return result


def explain_job(job: Job) -> pd.DataFrame:
    from chla_cloud.report.calibration_figures import draw_shap

    with _calibrating(job) as calibration:
        model = calibration.model()
        table = calibration.matchups()
        table = table.sample(min(len(table), EXPLAINED_ROWS), random_state=0).sort_index()
        shares = explain(model, table)
        labels = {label: band for band, label in band_labels(table, calibration.sensor).items()}
        write_table(job.output / "explain/shap.csv", shares)
        title = f"What the {model.kind} model goes by" + " (simulated data)" * calibration.is_simulated
        draw_shap(
            shares, table.rename(columns=labels).loc[shares.index], job.output / "explain/shap.png", title
        )
    sizes = shares.abs().mean()
    if sizes.filter(like="swir").sum() > 0.25 * sizes.sum():
        log.warning(
            "The model leans on the short-wave infrared, where water is black: it may follow glint or haze."
        )
    return shares
