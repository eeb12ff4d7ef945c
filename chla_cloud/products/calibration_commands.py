"""The calibration commands: each takes a job, and leaves its result in the output folder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pandas as pd

from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.models.studies.comparison import Comparison, compare
from chla_cloud.products.assessing import explain_on_samples, spectra_table
from chla_cloud.products.calibration import ALL_BANDS_KIND, Calibration
from chla_cloud.products.run import Run
from chla_cloud.products.saved_models import TRAINED_MODELS, save_trained_model
from chla_cloud.store.csv_files import csv_bytes
from chla_cloud.store.cube import Cube
from chla_cloud.store.places import Place
from chla_cloud.store.zarr_layout import CUBE

log = logging.getLogger(__name__)


@contextmanager
def _calibrating(job: Job, *names: str) -> Iterator[Calibration]:
    with Run(job) as run:
        _ = run.calibration.samples  # a wrong file is refused before the output is touched
        run.output.claim(names)
        yield run.calibration


def matchups(job: Job) -> pd.DataFrame:
    """The job's samples beside their reflectance, as `cc.train` takes them. Also writes matchups.csv.

    `attrs["summary"]` says how many samples each rule removed. `patch` holds the pixels round each, for CNNs.
    """
    with _calibrating(job) as calibration:
        return calibration.matchups()


def train_job(job: Job, kind: str | None) -> tuple[Model, Place]:
    """The model, and its file. No other model is replaced."""
    with _calibrating(job, TRAINED_MODELS) as calibration:
        model = calibration.train(kind or (job.model if calibration.is_trained else "auto"))
        return model, save_trained_model(calibration.run.output, model)


def compare_job(job: Job, kinds: Sequence[str], paper: bool, patch_sizes: Sequence[int]) -> Comparison:
    from chla_cloud.report.calibration_figures import draw_band_spectra, draw_predictions

    with _calibrating(job, "compare") as calibration:
        table = calibration.training_table([ALL_BANDS_KIND] if patch_sizes else kinds)
        result = compare(
            table,
            job.sensor,
            kinds=kinds,
            paper=paper,
            patch_sizes=patch_sizes,
            start_from="general",
            **calibration.options(),
        )
        note, output = calibration.note, calibration.run.output
        files = {f"{name}.csv": csv_bytes(figures) for name, figures in result.tables.items()}
        files["predicted.png"] = draw_predictions(result.points, note, split=result.split).png()
        files["spectra.png"] = draw_band_spectra(spectra_table(result.data), calibration.sensor, note).png()
        with output.stage() as stage:
            (stage / "compare").write_all(files)
            output.replace(stage, ["compare"])
    return result


def explain_job(job: Job) -> pd.DataFrame:
    from chla_cloud.report.calibration_figures import draw_shap

    with _calibrating(job, "explain") as calibration:
        model = Cube(job.folder / CUBE).model() if (job.folder / CUBE).exists() else calibration.model()
        shares, explained = explain_on_samples(calibration, model, calibration.matchups())
        calibration.run.output.write("explain/shap.csv", csv_bytes(shares))
        calibration.run.output.write("explain/shap.png", draw_shap(shares, explained, calibration.note).png())
    sizes = shares.abs().mean()
    if sizes.filter(like="swir").sum() > 0.25 * sizes.sum():
        log.warning(
            "The model leans on the short-wave infrared, where water is black: it may follow glint or haze."
        )
    return shares
