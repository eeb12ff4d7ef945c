"""The cube's model beside quick rivals, and what it goes by. It is worked out once, not for each report."""

import logging
import re

import pandas as pd

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.field.job_samples import FieldSamples
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.model import Model
from chla_cloud.models.recipes import METHODS
from chla_cloud.models.studies.comparison import with_quick_rivals
from chla_cloud.models.studies.explanation import explain
from chla_cloud.models.tables import band_labels
from chla_cloud.products.calibration import MATCHUPS, Calibration
from chla_cloud.products.key import Key, State, digest_of, making, state_by_key
from chla_cloud.products.run import Run
from chla_cloud.products.validating import scores_digest
from chla_cloud.store.cube import Cube
from chla_cloud.store.model_assessment import ASSESSMENT, ModelAssessment
from chla_cloud.store.zarr_layout import CUBE

log = logging.getLogger(__name__)

METHOD = 1
EXPLAINED_ROWS = 500


class AssessmentProduct:
    name = "model assessment"
    names = (MATCHUPS,)

    def state(self, run: Run) -> State:
        folder = run.job.folder
        if run.job.samples is None:
            return State("stale", ("the samples",)) if (folder / ASSESSMENT).exists() else State("done")
        state = state_by_key(folder, self.name, _key(run), [ASSESSMENT])
        if state.condition == "done" and ModelAssessment.read(folder) is None:
            return State("stale", ("its file is damaged",))
        return state

    def update(self, run: Run) -> None:
        if run.job.samples is None:
            run.output.delete(ASSESSMENT)
            return
        key = _key(run)
        try:
            assessment = assess_model(run.calibration, Cube(run.job.folder / CUBE).model())
        except InputError as error:
            log.warning("The report lacks the figures of the samples: %s", error)
            assessment = ModelAssessment(problem=re.split(r"(?<=\.) ", str(error))[0])
        except UnfinishedError as error:
            log.warning("The report lacks the figures of the samples: %s", error)
            assessment = ModelAssessment(problem="Some of the imagery could not be read.")
            key = Key(METHOD)  # so that the next run tries again
        with making(run.output, self.name, key):
            run.output.write(ASSESSMENT, assessment.to_bytes())


def _key(run: Run) -> Key:
    """A model that the job trained is assessed on the samples that it was trained on, whatever is added later."""
    cube, calibration = Cube(run.job.folder / CUBE), run.calibration
    inputs = {"the model": cube.attributes["model_sha256"]}
    if not _is_own(calibration, cube.model()):
        inputs["the samples"] = digest_of(calibration.samples.table.to_json(date_format="iso"))
        inputs["the days that have samples"] = scores_digest(run.job.folder)
    return Key(METHOD, inputs=inputs)


def _is_own(calibration: Calibration, model: Model) -> bool:
    return calibration.is_trained and model.calibrated and bool(model.trained_as)


def assess_model(calibration: Calibration, model: Model) -> ModelAssessment:
    job, is_own = calibration.job, _is_own(calibration, model)
    table = calibration.training_table([model.kind])
    is_seen = model.has_seen(table) if isinstance(calibration.samples, FieldSamples) else None
    if is_own and is_seen is not None:
        table = table[is_seen]
    # Fitting a CNN again for each fold would take minutes.
    is_refitted = is_own and model.estimator.window == 1 and job.model in METHODS
    recipe = calibration.recipe(job.model) if is_refitted else None
    comparison = with_quick_rivals(table, model, recipe, job.training.seed)
    shares, explained = explain_on_samples(calibration, model, table)
    return ModelAssessment(
        points=comparison.points,
        models=comparison.tables["models"],
        statistics=comparison.tables["statistics"],
        spectra=spectra_table(comparison.data),
        shares=shares,
        explained=explained[shares.columns],
        split=comparison.split,
        held_out=is_refitted or not model.calibrated or (is_seen is not None and not is_seen.any()),
        matching=table.attrs.get("summary"),
        note=calibration.note,
    )


def spectra_table(data: TrainingSet) -> pd.DataFrame:
    return pd.DataFrame(data.spectra.T, columns=list(data.bands)).assign(chla=data.chla)


def explain_on_samples(
    calibration: Calibration, model: Model, table: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """SHAP values, and the reflectance of their rows."""
    table = table.sample(min(len(table), EXPLAINED_ROWS), random_state=0).sort_index()
    shares = explain(model, table)
    labels = {label: band for band, label in band_labels(table, calibration.sensor).items()}
    return shares, table.rename(columns=labels).loc[shares.index]
