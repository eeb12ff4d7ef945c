"""A model: an estimator, what it may be used on, and how it maps pixels."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from chla_cloud.errors import InputError
from chla_cloud.flags import FLOATING_ALGAE, NO_VALUE, UNLIKE_TRAINING
from chla_cloud.jit import kernel
from chla_cloud.models.estimators import BoostedTrees
from chla_cloud.models.tables import table_spectra
from chla_cloud.sensors import SENSORS

FORMAT_VERSION = 1
METADATA_KEY = "chla_cloud"
LOWEST_CHLA = 0.01  # mg/m3; a linear model can fall below zero, which a map must not
RANGE_MARGIN = 0.1  # of a band's training range
BATCH = 2**16  # pixels gathered at a time, so that they stay in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Chl-a from reflectance. `cc.train` makes one and `cc.load_model` reads one."""

    kind: str
    sensor: str
    bands: tuple[str, ...]
    estimator: BoostedTrees
    band_ranges: tuple[tuple[float, float], ...]  # of the training spectra
    chla_range: tuple[float, float]  # of the training samples
    calibrated: bool = True  # False for a model that has seen no sample of the user's water
    about: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        state = "" if self.calibrated else ", uncalibrated"
        return f"<{self.kind} model for {self.sensor}{state}; bands {', '.join(self.bands)}>"

    @property
    def caution(self) -> str:
        """What every map made with this model must say."""
        if self.about.get("simulated"):
            return "Simulated data."
        return "" if self.calibrated else "Uncalibrated model: values are indicative."

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Chl-a in mg/m3 for each row of a table of reflectance; NaN where a band is missing."""
        spectra = table_spectra(pd.DataFrame(table), self.bands, SENSORS[self.sensor])
        return np.where(np.isfinite(spectra).all(axis=0), self.estimate(spectra), np.nan)

    def estimate(self, spectra: np.ndarray) -> np.ndarray:
        """Chl-a from float32 (band, pixel) spectra in the order of `bands`."""
        return self.estimator.predict(spectra, self.bands, SENSORS[self.sensor])

    def map_pixels(self, spectra: np.ndarray, bands: Sequence[str], flags: np.ndarray) -> np.ndarray:
        """Chl-a for (band, ...) spectra where `flags` allow a value. Adds the model's own flag to them."""
        rows = np.array([bands.index(band) for band in self.bands])
        low, high = np.array(self.band_ranges, "float32").T
        margin = RANGE_MARGIN * (high - low)
        flat_spectra, flat_flags = spectra.reshape(len(spectra), -1), flags.reshape(-1)
        chla = np.full(flags.size, np.nan, "float32")
        for start in range(0, flags.size, BATCH):
            runs = _clear_runs(flat_flags, start, min(start + BATCH, flags.size))
            if len(runs):
                clear = _gather(flat_spectra, rows, runs, low - margin, high + margin, flat_flags)
                _scatter(self.estimate(clear), runs, self.chla_range[1], flat_flags, chla)
        return chla.reshape(flags.shape)

    def require_sensor(self, sensor: str, user: str) -> None:
        if sensor != self.sensor:
            raise InputError(
                f"The model was trained for {self.sensor}, but {user} is {sensor}: their bands differ. "
                f"Use a model trained for {sensor}, or the general one."
            )

    def to_bytes(self) -> bytes:
        settings, arrays = self.estimator.parts()
        described = {name: value for name, value in vars(self).items() if name != "estimator"}
        described |= {"format_version": FORMAT_VERSION, "estimator": {"name": self.estimator.name} | settings}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(described, sort_keys=True)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An earlier file of that name is replaced only once this one is whole."""
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.partial")
        partial.write_bytes(self.to_bytes())
        partial.replace(target)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


@kernel
def _clear_runs(flags: np.ndarray, start: int, stop: int) -> np.ndarray:
    """(first, past the last) of each run of pixels with a value. Water is mostly long runs."""
    edges = np.empty(stop - start + 2, np.int64)
    count, inside = 0, False
    part = flags[start:stop]
    for i in range(part.size):
        if (part[i] & NO_VALUE == 0) != inside:
            edges[count] = start + i
            count, inside = count + 1, not inside
    edges[count] = stop
    return edges[: count + inside].reshape(-1, 2)


@kernel
def _gather(
    spectra: np.ndarray,
    rows: np.ndarray,
    runs: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    flags: np.ndarray,
) -> np.ndarray:
    clear = np.empty((len(rows), (runs[:, 1] - runs[:, 0]).sum()), np.float32)
    for band in range(len(rows)):
        filled, lowest, highest = 0, low[band], high[band]
        for run in range(len(runs)):
            first, stop = runs[run, 0], runs[run, 1]
            source, target, marks = spectra[rows[band], first:stop], clear[band, filled:], flags[first:stop]
            for i in range(source.size):
                target[i] = source[i]
                marks[i] |= UNLIKE_TRAINING if (source[i] < lowest) | (source[i] > highest) else 0
            filled += source.size
    return clear


@kernel
def _scatter(values: np.ndarray, runs: np.ndarray, scum: float, flags: np.ndarray, chla: np.ndarray) -> None:
    """Scum hides the water's own colour, so it gets at least the highest Chl-a that the model has seen."""
    used = 0
    for run in range(len(runs)):
        first, stop = runs[run, 0], runs[run, 1]
        source, target, marks = values[used:], chla[first:stop], flags[first:stop]
        for i in range(target.size):
            least = np.float32(scum) if marks[i] & FLOATING_ALGAE else np.float32(LOWEST_CHLA)
            target[i] = source[i] if source[i] > least else least
            marks[i] |= 0 if source[i] >= np.float32(LOWEST_CHLA) else UNLIKE_TRAINING
        used += target.size
