"""A model: an estimator, what it may be used on, and how it maps pixels."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from chla_cloud.display import html_summary
from chla_cloud.errors import InputError
from chla_cloud.jit import copy_values, kernel
from chla_cloud.job.flags import BAD_REFLECTANCE, FLOATING_ALGAE, NO_VALUE, UNLIKE_TRAINING, has_value
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import Estimator
from chla_cloud.models.tables import table_patches, table_spectra
from chla_cloud.store.places import place_of

FORMAT_VERSION = 1
METADATA_KEY = "chla_cloud"
LOWEST_CHLA = 0.01  # mg/m3; a linear model can fall below zero, which a map must not
LEAST_CONTRAST = 0.6  # of the darkest band, between it and the brightest
BATCH = 2**16  # pixels gathered at a time, so that they stay in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Chl-a from reflectance. `cc.train` makes one and `cc.load_model` reads one."""

    kind: str
    estimator: Estimator
    chla_range: tuple[float, float]  # of the training samples
    domain: Domain | None = None  # of the training spectra
    interval: tuple[float, float] | None = (
        None  # factors: 90% of held-out samples lay between these times the value
    )
    resolution: float | None = None  # metres, of the pixels that it was trained on
    calibrated: bool = True  # False for a model that has seen no sample of the user's water
    validation: dict[str, Any] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        state = "" if self.calibrated else ", uncalibrated"
        return f"<{self.kind} model for {self.sensor}{state}; bands {', '.join(self.bands)}>"

    def _repr_html_(self) -> str:
        figures = self.validation
        facts = {
            "bands": ", ".join(self.bands),
            "samples": self.about.get("samples"),
            "range": "{:.3g} to {:.3g} mg/m³".format(*self.chla_range),
            "typically off by": f"{figures['mdsa']:.0f}%, held out" if "mdsa" in figures else None,
            "without the satellite": f"{figures['baseline_mdsa']:.0f}%"
            if "baseline_mdsa" in figures
            else None,
            "90% interval": self.interval and "{:.2f} to {:.2f} times the value".format(*self.interval),
            "caution": self.caution,
        }
        return html_summary(f"A {self.kind} model for {self.sensor}", facts)

    @property
    def sensor(self) -> str:
        return self.estimator.sensor

    @property
    def bands(self) -> tuple[str, ...]:
        return self.estimator.bands

    @property
    def caution(self) -> str:
        """What every map made with this model must say."""
        if self.about.get("simulated"):
            return "Simulated data."
        if self.validation.get("beats_baseline") is False:
            return "The model does not beat a guess made without the satellite."
        return "" if self.calibrated else "Uncalibrated model: values are indicative."

    @property
    def chla_attributes(self) -> dict[str, Any]:
        """The CF description of its values."""
        attributes: dict[str, Any] = {
            "standard_name": "mass_concentration_of_chlorophyll_a_in_sea_water",
            "long_name": "chlorophyll-a",
            "units": "mg m-3",
            "ancillary_variables": "flags",
        }
        if self.interval:
            attributes |= {"interval_level": 0.9, "interval_factors": list(self.interval)}
        return attributes | ({"comment": self.caution} if self.caution else {})

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Chl-a in mg/m3 for each row of a table of reflectance; NaN where a band is missing."""
        table = pd.DataFrame(table)
        if self.estimator.window > 1:
            return self.estimator.predict(table_patches(table, self.bands, self.estimator.window))
        spectra = table_spectra(table, self.bands, SENSORS[self.sensor])
        return np.where(np.isfinite(spectra).all(axis=0), self.estimator.predict(spectra), np.nan)

    def map_pixels(
        self, spectra: np.ndarray, bands: Sequence[str], flags: np.ndarray, device: str = "auto"
    ) -> np.ndarray:
        """Chl-a for (band, ...) spectra where `flags` allow a value. Adds the model's own flags to them."""
        rows = np.array([bands.index(band) for band in self.bands])
        flat_spectra, flat_flags = spectra.reshape(len(spectra), -1), flags.reshape(-1)
        if self.estimator.window > 1:
            image = self.estimator.predict_image(
                [spectra[row] for row in rows], has_value(flags), device
            ).ravel()
        chla = np.full(flags.size, np.nan, "float32")
        for start in range(0, flags.size, BATCH):
            stop = min(start + BATCH, flags.size)
            runs = _clear_runs(flat_flags, start, stop)
            if not len(runs):
                continue
            clear = np.empty((len(rows), (runs[:, 1] - runs[:, 0]).sum()), "float32")
            _gather(flat_spectra, rows, runs, clear)
            if self.estimator.window > 1:
                values = image[start:stop][has_value(flat_flags[start:stop])]
            else:
                values = self.estimator.predict(clear)
            if self.kind == "general":
                _drop_colourless(clear, values)
            unlike = self.domain.outside(clear) if self.domain else values > self.chla_range[1]
            _scatter(values, unlike, runs, self.chla_range[1], flat_flags, chla)
        return chla.reshape(flags.shape)

    def require_resolution(self, pixel_size: float, user: str) -> None:
        if self.estimator.window > 1 and self.resolution and abs(pixel_size / self.resolution - 1) > 0.01:
            raise InputError(
                f"The CNN was trained on pixels of {self.resolution:g} m, but {user} has {pixel_size:g} m. "
                "Use the same resolution, or train it again."
            )

    def require_sensor(self, sensor: str, user: str) -> None:
        if sensor != self.sensor:
            raise InputError(
                f"The model was trained for {self.sensor}, but {user} is {sensor}: their bands differ. "
                f"Use a model trained for {sensor}, or the general one."
            )

    def to_bytes(self) -> bytes:
        settings, arrays = self.estimator.parts()
        described = {name: value for name, value in vars(self).items() if name not in ("estimator", "domain")}
        arrays |= (
            {f"domain.{name}": array for name, array in self.domain._asdict().items()} if self.domain else {}
        )
        described |= {"format_version": FORMAT_VERSION, "estimator": {"name": self.estimator.name} | settings}
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(described, sort_keys=True)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An earlier file of that name is replaced only once this one is whole."""
        place_of(path).write(self.to_bytes())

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
def _gather(spectra: np.ndarray, rows: np.ndarray, runs: np.ndarray, clear: np.ndarray) -> None:
    for band in range(len(rows)):
        filled = 0
        for run in range(len(runs)):
            first, stop = runs[run, 0], runs[run, 1]
            copy_values(spectra[rows[band], first:stop], clear[band, filled:])
            filled += stop - first


@kernel
def _drop_colourless(spectra: np.ndarray, values: np.ndarray) -> None:
    """The general models go by differences between bands. Where glint or haze swamps those, they would map noise."""
    darkest, brightest = spectra[0].copy(), spectra[0].copy()
    for band in range(1, len(spectra)):
        row = spectra[band]
        for i in range(row.size):
            darkest[i] = row[i] if row[i] < darkest[i] else darkest[i]
            brightest[i] = row[i] if row[i] > brightest[i] else brightest[i]
    for i in range(values.size):
        is_flat = brightest[i] < np.float32(1 + LEAST_CONTRAST) * darkest[i]
        values[i] = np.float32(np.nan) if is_flat else values[i]


@kernel
def _scatter(
    values: np.ndarray, unlike: np.ndarray, runs: np.ndarray, scum: float, flags: np.ndarray, chla: np.ndarray
) -> None:
    """Scum hides the water's own colour, so it gets at least the highest Chl-a that the model has seen."""
    used = 0
    for run in range(len(runs)):
        first, stop = runs[run, 0], runs[run, 1]
        source, strange, target, marks = values[used:], unlike[used:], chla[first:stop], flags[first:stop]
        for i in range(target.size):
            value, algae = source[i], marks[i] & FLOATING_ALGAE != 0
            least = np.float32(scum) if algae else np.float32(LOWEST_CHLA)
            mark = np.uint16(
                marks[i] | (UNLIKE_TRAINING if strange[i] | (value < np.float32(LOWEST_CHLA)) else 0)
            )
            defined = np.isfinite(value)  # a published formula is not, for some spectra
            kept = value if defined & (value > least) else least
            target[i] = kept if defined | algae else np.float32(np.nan)
            marks[i] = mark if defined | algae else np.uint16(BAD_REFLECTANCE)
        used += target.size
