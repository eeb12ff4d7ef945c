"""Scoring the stored cube against samples, with those that its model was not trained on apart."""

import json
import logging
import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from chla_cloud.display import html_summary
from chla_cloud.errors import InputError
from chla_cloud.field.cube_matchups import Box, match_boxes, pair_with_days, read_boxes
from chla_cloud.field.job_samples import FieldSamples, read_job_samples
from chla_cloud.job.job import Job
from chla_cloud.job.sample_settings import SampleSettings
from chla_cloud.job.sensors import SENSORS
from chla_cloud.job.vectors import area_outline
from chla_cloud.models.model import FEW_NEW_SAMPLES, Model
from chla_cloud.models.validation import Validation
from chla_cloud.products.calibration import within_dates
from chla_cloud.products.key import Key, State, digest_of, making, state_by_key, stored_key
from chla_cloud.products.run import Run
from chla_cloud.store.csv_files import csv_bytes
from chla_cloud.store.cube import Cube
from chla_cloud.store.cube_location import CubeLocation, require_whole
from chla_cloud.store.cube_reader import describe_cube, job_days
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place
from chla_cloud.store.zarr_layout import stored_grid

log = logging.getLogger(__name__)

METHOD = 2
TABLE, SCORES = "validation.csv", f"{STATE}/validation.json"
LEAST_TO_TRAIN = 8
MORE_SAMPLES = 0.25  # of those that the model was trained on
NOTABLE_BIAS = 30  # percent
WORSE = 1.5  # times the error of the model's own test


@dataclass(frozen=True, eq=False)
class CubeValidation:
    """How a cube's values compare with samples. ``str()`` of it says so in words.

    Attributes
    ----------
    independent : Validation
        On the samples that the model was not trained on. This is the test to quote.
    trained_on : Validation
        On the others, which flatter it.
    table : DataFrame
        A row for each matchup, with `measured`, `predicted`, and whether it was `trained_on`.
    samples : int
        How many samples lie within the job's dates, with or without a clear pass.
    advice : str
        Why training again would help; empty if it would not.
    """

    independent: Validation
    trained_on: Validation
    table: pd.DataFrame = field(repr=False)
    samples: int
    advice: str

    def __str__(self) -> str:
        return f"{self.scores_in_words}\n{self.advice}".strip()

    @property
    def scores_in_words(self) -> str:
        sentences = [f"Of {self.samples:,} samples, the cube has a value for {len(self.table):,}."]
        if self.independent:
            sentences.append(f"Independent samples: {self.independent} {_bias_in_words(self.independent)}")
        elif self.trained_on:
            sentences.append("The model was trained on all of them, so there is no independent test.")
        if self.trained_on:
            sentences.append(
                f"On the {self.trained_on.n:,} that it was trained on, which flatter it, "
                f"it is typically off by {self.trained_on.mdsa:.0f}%."
            )
        return "\n".join(sentences)

    def _repr_html_(self) -> str:
        return html_summary("The cube against samples", {"result": self})


def validate(job: Job, samples: str | os.PathLike[str] | pd.DataFrame | None = None) -> CubeValidation:
    """Score a job's stored cube against field samples. It reads no imagery, and changes nothing.

    Each sample is paired with a day by the job's `matchup` windows, and compared with the median of the
    box of pixels round it. Only the samples and the days within the job's `dates` count.

    Parameters
    ----------
    job
        One that has been mapped.
    samples
        A file of samples, or a table from `read_samples`, which has the options for an unusual file.
        Without it, the job's own samples are scored.

    Returns
    -------
    CubeValidation
        With the samples that the model was not trained on apart from the others.
    """
    table = samples if isinstance(samples, pd.DataFrame) else _field_samples(job, samples)
    in_period = within_dates(table, job)
    if in_period.empty:
        raise InputError(
            f"None of the {len(table):,} samples lies within the job's `dates`, {job.first_day} to {job.last_day}."
        )
    require_whole(job.folder)
    result = _Scoring(job, in_period).score({})
    if result.table.empty:
        raise InputError(
            f"None of the {len(in_period):,} samples has clear water in the cube within the job's `matchup` "
            "window. Check their positions and dates, or widen `matchup`."
        )
    if len(in_period) < len(table):
        log.info("Samples outside the job's dates, which are left out: %d.", len(table) - len(in_period))
    return result


def _field_samples(job: Job, path: str | os.PathLike[str] | None) -> pd.DataFrame:
    settings = job.samples
    if path is not None:  # how the job's own file is read says nothing of another
        settings = SampleSettings.model_validate({"path": Path(path)})
    if settings is None:
        raise InputError("This needs field samples. Add `samples` to the job, or give a file with --samples.")
    found = read_job_samples(settings, SENSORS[job.sensor])
    if not isinstance(found, FieldSamples):
        raise InputError(
            f"{settings.path[0]} is a table of reflectance, not of places and dates to look up in the cube. "
            "Give a file of field samples with --samples."
        )
    return found.table


class _Scoring:
    """The samples, paired with the days of the job's cube. No pixel is read until they are scored."""

    def __init__(self, job: Job, samples: pd.DataFrame) -> None:
        self.job, self.samples = job, samples
        described, days = describe_cube(job.folder)
        chosen = job_days(described, job)
        described, self.days = described.isel(time=chosen), days.select(chosen)
        self.cube = Cube(self.days.at.cube)
        self.grid = stored_grid(self.cube.group)
        self.pairs = pair_with_days(samples, described, self.grid, job.matchup)

    @property
    def key(self) -> Key:
        inputs = {
            "the model": self.cube.attributes["model_sha256"],
            "the samples": digest_of(self.samples.to_json(date_format="iso")),
            "the days that have samples": digest_of(self.pairs.box.tolist()),
        }
        return Key(METHOD, {"matchup": self.job.matchup.model_dump()}, inputs)

    def score(self, boxes: dict[str, Box]) -> CubeValidation:
        """`boxes` holds those that were read before, and gains the others."""
        model = self.cube.model()
        read_boxes(self.days, self.pairs, self.job.matchup.box, self.grid, boxes)
        table = match_boxes(self.pairs, boxes, self.job.matchup)
        table["trained_on"] = model.has_seen(table)
        # As in training, a value under the limit of detection counts as half of it.
        scored = table.assign(measured=table.measured.mask(table.censored, table.measured / 2))
        seen = scored[scored.trained_on]
        independent = Validation.of_samples(scored[~scored.trained_on], earlier=seen)
        trained_on = Validation.of_samples(seen)
        advice = _advice(model.applied_to(area_outline(self.job.area)), independent, trained_on)
        return CubeValidation(independent, trained_on, table, len(self.samples), advice)


def _bias_in_words(scores: Validation) -> str:
    direction = "high" if scores.bias > 0 else "low"
    factor = 1 + abs(scores.bias) / 100
    return f"The map reads {direction}, by a factor of {factor:.2f}." if factor >= 1.005 else ""


def _advice(model: Model, independent: Validation, trained_on: Validation) -> str:
    """`independent` holds the samples that training again would add."""
    own = model.validation
    if not model.calibrated:
        if independent.n < LEAST_TO_TRAIN:
            return ""
        return (
            f"The model is not calibrated for this water, and {independent.n:,} samples now match a pass. "
            "To calibrate it, run the job with these `samples`, `model: auto` and --reprocess."
        )
    months = zip(independent.samples_by_month or (), own.samples_by_month or (), strict=False)
    if _is_changed(trained_on, own):
        reason = (
            f"the map is off by {trained_on.mdsa:.0f}%, in one direction, on samples that count as trained on. "
            "Their values may have been corrected since, or the model was made from others"
        )
    elif independent.n < FEW_NEW_SAMPLES:
        return ""
    elif abs(independent.bias) > NOTABLE_BIAS:
        reason = "the new samples differ from the map in one direction"
    elif independent.mdsa > WORSE * own.mdsa:
        reason = f"the model does worse on the new samples than the {own.mdsa:.0f}% of its own test"
    elif independent.n >= MORE_SAMPLES * (model.samples or 0):
        reason = (
            f"there are {independent.n:,} new matchups beside the {model.samples:,} that it was trained on"
        )
    elif sum(new for new, old in months if not old) >= FEW_NEW_SAMPLES:
        reason = "the new samples cover months that had none"
    else:
        return ""
    return (
        f"Training again would help: {reason}. "
        "Run the job with these `samples`, a kind of `model` such as `auto`, and --reprocess, "
        "which maps every day anew."
    )


def _is_changed(trained_on: Validation, own: Validation) -> bool:
    """A sample is known by its place and date, whatever its value. Its own samples should flatter a model."""
    if trained_on.n < FEW_NEW_SAMPLES or not own:
        return False
    return abs(trained_on.bias) > NOTABLE_BIAS and trained_on.mdsa > WORSE * own.mdsa


@dataclass(frozen=True)
class StoredScores:
    """What the last run found. The boxes are kept, so that a new sample costs one read."""

    independent: Validation = field(default_factory=Validation)
    advice: str = ""
    boxes: dict[str, Box] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Place) -> "StoredScores | None":
        try:
            stored = json.loads((folder / SCORES).read() or b"")
        except ValueError:
            return None
        boxes = {name: Box(*box) for name, box in stored["boxes"].items()}
        return cls(Validation(**stored["independent"]), stored["advice"], boxes)


def model_in_this_water(job: Job, independent: Validation | None = None) -> Model:
    """The cube's model, with what it may claim of the job's water.

    Independent samples overrule its own test. Unless they are given, they are those that the last run scored.
    """
    if independent is None:
        independent = (StoredScores.read(job.folder) or StoredScores()).independent
    model = Cube(CubeLocation.of(job.folder).cube).model()
    return model.applied_to(area_outline(job.area), independent)


def independent_scores(run: Run) -> Validation:
    """Of the job as it is now, whatever the last run scored. Nothing is stored."""
    if run.samples is None:
        return Validation()
    boxes = (StoredScores.read(run.job.folder) or StoredScores()).boxes
    return _Scoring(run.job, run.samples).score(boxes).independent


def log_advice(folder: Place) -> None:
    """It is said on every run for as long as it holds, since nobody reads every log of a scheduled job."""
    if advice := (StoredScores.read(folder) or StoredScores()).advice:
        log.warning("%s", advice)


def scores_digest(folder: Place) -> str:
    """For the keys of the products that quote the scores."""
    key = stored_key(folder, ValidationProduct.name)
    return key.digest if key else ""


class ValidationProduct:
    """The cube's scores on the job's field samples. It has none for a job without them."""

    name = "validation"
    names = (TABLE,)

    def state(self, run: Run) -> State:
        folder = run.job.folder
        if run.samples is None:
            return State("stale", ("the samples",)) if (folder / SCORES).exists() else State("done")
        state = state_by_key(folder, self.name, _Scoring(run.job, run.samples).key, [TABLE, SCORES])
        if state.condition == "done" and StoredScores.read(folder) is None:
            return State("stale", ("its scores are damaged",))
        return state

    def update(self, run: Run) -> None:
        if run.samples is None:
            with making(run.output, self.name, Key(METHOD)):
                run.output.delete(TABLE)
                run.output.delete(SCORES)
            return
        scoring = _Scoring(run.job, run.samples)
        boxes = (StoredScores.read(run.job.folder) or StoredScores()).boxes
        result = scoring.score(boxes)
        stored = {
            "independent": result.independent,
            "advice": result.advice,
            "boxes": {name: boxes[name] for name in scoring.pairs.box},
        }
        with making(run.output, self.name, scoring.key):
            run.output.write(TABLE, csv_bytes(result.table))
            run.output.write(SCORES, json.dumps(stored).encode())
        if result.independent or result.advice:
            log.info("%s", result.scores_in_words)
