"""The calibration commands: each takes a job, and leaves its result in the output folder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.models.studies.comparison import Comparison, compare
from chla_cloud.products.calibration import MODEL_FILE, Calibration
from chla_cloud.products.run import Run
from chla_cloud.store.csv_files import csv_bytes

log = logging.getLogger(__name__)


@contextmanager
def _calibrating(job: Job) -> Iterator[Calibration]:
    with Run(job) as run:
        yield Calibration(run)


def matchups(job: Job) -> pd.DataFrame:
    """The job's samples beside their reflectance, as `cc.train` takes them. Also writes matchups.csv.

    `attrs["summary"]` says how many samples each rule removed. `patch` holds the pixels round each, for CNNs.
    """
    with _calibrating(job) as calibration:
        return calibration.matchups()


def train_job(job: Job, kind: str | None) -> Model:
    with _calibrating(job) as calibration:
        model = calibration.train(kind or (job.model if calibration.is_trained else "auto"))
        calibration.run.output.write(MODEL_FILE, model.to_bytes())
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
        note, output = calibration.note, calibration.run.output
        files = {f"{name}.csv": csv_bytes(figures) for name, figures in result.tables.items()}
        files["predicted.png"] = draw_predictions(result.points, note).png()
        files["spectra.png"] = draw_spectra(result.data, note).png()
        with output.stage() as stage:
            (stage / "compare").write_all(files)
            output.replace(stage, ["compare"])
    return result


def explain_job(job: Job) -> pd.DataFrame:
    from chla_cloud.products.assessing import explain_on_samples
    from chla_cloud.report.calibration_figures import draw_shap

    with _calibrating(job) as calibration:
        shares, explained = explain_on_samples(calibration, calibration.model(), calibration.matchups())
        calibration.run.output.write("explain/shap.csv", csv_bytes(shares))
        calibration.run.output.write("explain/shap.png", draw_shap(shares, explained, calibration.note).png())
    sizes = shares.abs().mean()
    if sizes.filter(like="swir").sum() > 0.25 * sizes.sum():
        log.warning(
            "The model leans on the short-wave infrared, where water is black: it may follow glint or haze."
        )
    return shares
