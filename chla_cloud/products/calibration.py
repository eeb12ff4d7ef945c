"""From a job's samples to its matchups, and to the model for a new cube."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from chla_cloud.console import describe_matchups
from chla_cloud.errors import InputError
from chla_cloud.field.job_samples import FieldSamples, ReadyMadeTable, read_job_samples
from chla_cloud.field.matchups import match_samples
from chla_cloud.field.patches import CACHE, PatchSource
from chla_cloud.imagery.reader import Masking
from chla_cloud.job.job import Job
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import load_model
from chla_cloud.models.recipes import METHODS, Recipe
from chla_cloud.models.training import train
from chla_cloud.products.key import Key
from chla_cloud.products.mapping import MAPPING_METHOD
from chla_cloud.products.run import Run
from chla_cloud.products.saved_models import find_trained_model
from chla_cloud.products.water import water_mask
from chla_cloud.store.csv_files import csv_bytes
from chla_cloud.store.water_mask import WaterMask

log = logging.getLogger(__name__)

MATCHUPS = "matchups.csv"
TRAINING_METHOD = 2
RARELY_USEFUL = ("nir09", "swir22")  # water vapour, and a second look at glint: not worth their reading
ALL_BANDS_KIND = "cnn-paper"  # as its study had them


def within_dates(samples: pd.DataFrame, job: Job) -> pd.DataFrame:
    return samples[samples.time.dt.date.between(job.first_day, job.last_day)]


class Calibration:
    """Each step is taken when it is first needed, and once."""

    def __init__(self, run: Run) -> None:
        self.run, self.job, self.sensor = run, run.job, SENSORS[run.job.sensor]
        self._matchups: dict[str, pd.DataFrame] = {}  # by mask

    @cached_property
    def samples(self) -> FieldSamples | ReadyMadeTable:
        if self.job.samples is None:
            raise InputError("This needs field samples. Add `samples: your-file.csv` to the job.")
        return read_job_samples(self.job.samples, self.sensor)

    @cached_property
    def samples_in_period(self) -> pd.DataFrame | None:
        """The field samples within the job's dates, if it has field samples."""
        if self.job.samples is None or isinstance(self.samples, ReadyMadeTable):
            return None
        return within_dates(self.samples.table, self.job)

    @property
    def is_trained(self) -> bool:
        """Whether the job's model comes from its samples. A published one is validated on them."""
        method = METHODS.get(self.job.model)
        if self.job.samples is None and method and method.learns and self.job.model != "auto":
            raise InputError(
                f"A {self.job.model} model is trained on field samples. Add `samples` to the job."
            )
        return self.job.samples is not None and method is not None

    @cached_property
    def given_model(self) -> Model:
        model = load_model("general" if self.job.model == "auto" else self.job.model, sensor=self.job.sensor)
        model.require_resolution(self.job.pixel_size, "the job")
        return model

    def model(self, water: WaterMask | None = None) -> Model:
        """The model for a new cube. One that `chla train` made from the same matchups is not trained again."""
        if not self.is_trained:
            return self.given_model
        kind = self.job.model
        self.recipe(kind)
        saved = find_trained_model(
            self.job.folder, self._key(kind, self.training_table([kind], water)).digest
        )
        return saved or self.train(kind, water)

    def train(self, kind: str, water: WaterMask | None = None) -> Model:
        self.recipe(kind)
        table = self.training_table([kind], water)
        model = train(table, self.job.sensor, kind, start_from="general", **self.options())
        if model.validation.beats_baseline is not False:  # training has warned of the other case
            log.info("%s", model.accuracy)
        return replace(model, trained_as=self._key(kind, table).digest, simulated=self.is_simulated)

    def recipe(self, kind: str) -> Recipe:
        """Asking for it refuses a wrong kind before any pixel is read."""
        return Recipe(kind, **self.options())

    def options(self) -> dict[str, Any]:
        return self.job.training.model_dump() | {"device": self.job.device}

    def training_table(self, kinds: Sequence[str], water: WaterMask | None = None) -> pd.DataFrame:
        table = self.matchups(water)
        if isinstance(self.samples, ReadyMadeTable) or ALL_BANDS_KIND in kinds:
            return table
        unread = [*RARELY_USEFUL, "nir"] if "nir08" in table else list(RARELY_USEFUL)
        return table.drop(columns=unread, errors="ignore")

    def matchups(self, water: WaterMask | None = None) -> pd.DataFrame:
        if isinstance(self.samples, ReadyMadeTable):
            return self.samples.table
        self.run.output.claim([MATCHUPS, CACHE])
        water = water or water_mask(self.run)
        if water.digest not in self._matchups:
            self._matchups[water.digest] = self._match(water)
        return self._matchups[water.digest]

    def _match(self, water: WaterMask) -> pd.DataFrame:
        run = self.run
        if run.reprocess:  # a server may have corrected its files under the same names
            run.output.delete(CACHE)
        listing = run.passes.listing
        bands = tuple(listing.common_bands(self.sensor.bands))
        source = PatchSource(
            water.read,
            f"{water.digest} {MAPPING_METHOD}",
            Masking.of(self.job, water.grid),
            bands,
            run.passes.stamps,
        )
        table = match_samples(self.samples.table, listing, source, run.zones, run.output, run.workers)
        run.output.write(MATCHUPS, csv_bytes(table.drop(columns="patch")))
        log.info("%s", describe_matchups(table.attrs["summary"]))
        return table

    @property
    def note(self) -> str:
        return "Simulated data." if self.is_simulated else ""

    @property
    def is_simulated(self) -> bool:
        if isinstance(self.samples, ReadyMadeTable):
            return False
        return all(scene.simulated for scene in self.run.listing.scenes)

    def _key(self, kind: str, table: pd.DataFrame) -> Key:
        rows = table.drop(columns="patch", errors="ignore").to_csv(index=False, lineterminator="\n")
        settings = {"kind": kind, "resolution": self.job.pixel_size} | self.job.training.model_dump()
        return Key(TRAINING_METHOD, settings, {"the matchups": hashlib.sha256(rows.encode()).hexdigest()})
