"""A job's model: named, read from a file, or trained on its samples."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from chla_cloud.console import describe_matchups
from chla_cloud.errors import InputError
from chla_cloud.field.matchups import match_samples
from chla_cloud.field.patches import Cutter
from chla_cloud.field.ready_made import read_ready_made
from chla_cloud.field.samples import read_samples
from chla_cloud.imagery.reader import Masking
from chla_cloud.job.sensors import SENSORS
from chla_cloud.job.vectors import job_zones
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import load_model, model_from_bytes
from chla_cloud.models.recipes import KINDS, Recipe
from chla_cloud.models.studies.published import ALGORITHMS
from chla_cloud.models.training import accuracy_in_words, train
from chla_cloud.products.daily_cube import ensure_water_mask
from chla_cloud.products.run import Run
from chla_cloud.products.water import water_recipe
from chla_cloud.store.csv_files import csv_bytes
from chla_cloud.store.water_mask import WaterMask

log = logging.getLogger(__name__)

MODEL_FILE = "model.safetensors"
RARELY_USEFUL = ("nir09", "swir22")  # water vapour, and a second look at glint: not worth their reading


class Calibration:
    """Each step is taken when it is first needed, and once."""

    def __init__(self, run: Run) -> None:
        self.run, self.job, self.sensor = run, run.job, SENSORS[run.job.sensor]
        self._matchups: dict[str, pd.DataFrame] = {}  # by mask

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The field samples, or a ready-made table of bands and Chl-a."""
        settings = self.job.samples
        if settings is None:
            raise InputError("This needs field samples. Add `samples: your-file.csv` to the job.")
        if len(settings.path) == 1 and not settings.columns:
            ready = read_ready_made(settings.path[0], self.sensor, settings.dayfirst)
            if ready is not None:
                return ready
        return read_samples(**settings.model_dump())

    @property
    def samples_in_period(self) -> pd.DataFrame | None:
        if not self.job.samples or "lon" not in self.samples:
            return None
        return self.samples[self.samples.time.dt.date.between(self.job.first_day, self.job.last_day)]

    @property
    def is_trained(self) -> bool:
        """Whether the job's model comes from its samples. A published one is validated on them."""
        if self.job.samples is None and self.job.model in KINDS[1:]:
            raise InputError(
                f"A {self.job.model} model is trained on field samples. Add `samples` to the job."
            )
        return self.job.samples is not None and self.job.model in (*KINDS, *ALGORITHMS)

    @cached_property
    def given_model(self) -> Model:
        model = load_model("general" if self.job.model == "auto" else self.job.model, sensor=self.job.sensor)
        model.require_resolution(self.job.pixel_size, "the job")
        return model

    @cached_property
    def model_name(self) -> str:
        """What a cube is tied to. New passes, and upgrades of the package, leave it as it is."""
        if self.is_trained:
            return self._trained_name(self.job.model)
        return (
            self.given_model.kind
            if self.job.model in ("auto", "general", *ALGORITHMS)
            else self.given_model.digest
        )

    def model(self, water: WaterMask | None = None) -> Model:
        if not self.is_trained:
            return self.given_model
        path = self.job.folder / MODEL_FILE
        saved = model_from_bytes(content, str(path)) if (content := path.read()) else None
        if saved and saved.about.get("trained_as") == self.model_name:
            # A new cube takes the saved model only if it saw the same imagery; a rebuild never does.
            same_imagery = saved.about.get("trained_on") == self._imagery_name
            if water is None or (same_imagery and water.path.parent == self.job.folder):
                return saved
        return self.train(self.job.model, water)

    def train(self, kind: str, water: WaterMask | None = None) -> Model:
        options = self.options()
        Recipe(kind, **options)  # a wrong kind is refused before any pixel is read
        table = self.training_table([kind], water)
        model = train(table, self.job.sensor, kind, start_from="general", **options)
        if model.validation.get("beats_baseline") is not False:  # training has warned of the other case
            log.info("%s", accuracy_in_words(model))
        about: dict[str, Any] = {
            "trained_as": self._trained_name(kind),
            "trained_on": self._imagery_name,
            "simulated": self.is_simulated,
        }
        return replace(model, about=model.about | about)

    def options(self) -> dict[str, Any]:
        return self.job.training.model_dump() | {"device": self.job.device}

    def training_table(self, kinds: Sequence[str], water: WaterMask | None = None) -> pd.DataFrame:
        table = self.matchups(water)
        if "patch" not in table or "cnn-paper" in kinds:
            return table
        return table.drop(columns=[*RARELY_USEFUL, *["nir"] * ("nir08" in table)], errors="ignore")

    def matchups(self, water: WaterMask | None = None) -> pd.DataFrame:
        if "lon" not in self.samples:
            return self.samples
        water = water or ensure_water_mask(self.run.output, self.run.listing, self.run.workers)
        if water.digest not in self._matchups:
            self._matchups[water.digest] = self._match(water)
        return self._matchups[water.digest]

    def _match(self, water: WaterMask) -> pd.DataFrame:
        job, listing = self.job, self.run.listing
        bands = tuple(listing.common_bands(self.sensor.bands))
        cutter = Cutter(water.read, water.digest, Masking.of(job, water.grid), bands)
        table = match_samples(
            self.samples, listing, cutter, job_zones(job), self.run.output, self.run.workers
        )
        self.run.output.write("matchups.csv", csv_bytes(table.drop(columns="patch")))
        log.info("%s", describe_matchups(table.attrs["summary"]))
        return table

    @property
    def note(self) -> str:
        return "Simulated data." * self.is_simulated

    @property
    def is_simulated(self) -> bool:
        return "lon" in self.samples and all(
            scene.id.startswith("SIMULATED") for scene in self.run.listing.scenes
        )

    @property
    def _imagery_name(self) -> str:
        if "lon" not in self.samples:
            return ""
        seen = [
            water_recipe(self.job),
            self.job.mask.max_swir,
            [one.item_ids for one in self.run.listing],
        ]
        return hashlib.sha256(json.dumps(seen).encode()).hexdigest()[:16]

    def _trained_name(self, kind: str) -> str:
        settings = [self.job.matchup.model_dump(), self.job.training.model_dump()]
        described = json.dumps(settings) + self.samples[sorted(self.samples)].to_csv(
            index=False, lineterminator="\n"
        )
        return f"{kind} on samples {hashlib.sha256(described.encode()).hexdigest()[:8]}"
