"""A model: an estimator, what it may be used on, and how it maps pixels."""

import copy
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import safetensors.numpy
import shapely

from chla_cloud.display import html_summary
from chla_cloud.errors import InputError
from chla_cloud.jit import copy_values, kernel
from chla_cloud.job.flags import BAD_REFLECTANCE, FLOATING_ALGAE, NO_VALUE, UNLIKE_TRAINING, has_value
from chla_cloud.job.sensors import SENSORS
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import LOWEST_CHLA, Estimator
from chla_cloud.models.guards import Guards
from chla_cloud.models.platforms import factor_of, factors_of
from chla_cloud.models.tables import column_labels, require_bands, sample_marks, table_patches, table_spectra
from chla_cloud.models.validation import Validation
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.response import Response
from chla_cloud.store.places import place_of

FORMAT_VERSION = 2
METADATA_KEY = "chla_cloud"
HIGHEST_CHLA = 2000.0  # mg/m3; a formula that gives more has met a spectrum that it was not made for
FEW_NEW_SAMPLES = 5  # fewer do not overrule a model's own test
GROSS_BIAS = 50  # percent
STATION_REACH = 0.005  # degrees; a station this near an area counts as in it
BATCH = 2**16  # pixels gathered at a time, so that they stay in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Chl-a from reflectance. `cc.train` makes one and `cc.load_model` reads one.

    Attributes
    ----------
    kind : str
        Its name, such as ``"auto"`` or ``"general"``.
    validation : Validation
        Its errors on held-out samples. `accuracy` says them in words.
    interval : (float, float) or None
        90% of held-out samples lay between these factors times the value.
    response : Response or None
        How much of a real change it follows, which turns a mapped rate into the samples' terms.
    levels : Levels or None
        What samples would show where it maps a given value.
    calibrated : bool
        False for a model that has seen no sample of the user's water.
    """

    kind: str
    estimator: Estimator
    chla_range: tuple[float, float]  # of the training samples
    domain: Domain | None = None  # of the training spectra
    interval: tuple[float, float] | None = None
    resolution: float | None = None  # metres, of the pixels that it was trained on
    calibrated: bool = True
    validation: Validation = field(default_factory=Validation)
    response: Response | None = None
    levels: Levels | None = None
    guards: Guards = field(default_factory=Guards)
    samples: int | None = None  # how many it was trained on
    credit: str = ""  # for their data
    simulated: bool = False  # whether they were
    trained_as: str = ""  # a job's name for the kind, settings and samples that made it
    seen: tuple[str, ...] | None = None  # `sample_marks` of those samples; None if they were not recorded
    # These are no part of the model file, and `dataclasses.replace` drops them.
    content: bytes | None = field(default=None, init=False)  # of the file that it was read from
    is_from_other_water: bool = field(default=False, init=False)
    independent: Validation = field(default_factory=Validation, init=False)

    def __repr__(self) -> str:
        state = "" if self.calibrated else ", uncalibrated"
        return f"<{self.kind} model for {self.sensor}{state}; bands {', '.join(self.bands)}>"

    def _repr_html_(self) -> str:
        facts = {
            "bands": ", ".join(self.bands),
            "samples": self.samples,
            "range": "{:.3g} to {:.3g} mg/m³".format(*self.chla_range),
            "accuracy": self.accuracy,
            "caution": self.caution,
        }
        return html_summary(f"A {self.kind} model for {self.sensor}", facts)

    def applied_to(self, area: shapely.Geometry | None, independent: Validation | None = None) -> Self:
        """The same model, with the same file and digest, speaking of one water.

        Parameters
        ----------
        area : shapely.Geometry or None
            In longitude and latitude. If the model's stations all lie elsewhere, it counts as
            uncalibrated, and claims no accuracy, interval, response or levels of its own there.
        independent : Validation, optional
            Its errors on samples of that water which it was not trained on. From five samples on,
            `accuracy` and `caution` go by these.
        """
        changes: dict[str, Any] = {"independent": independent or Validation()}
        if area is not None and self.calibrated and self.validation.bounds:
            west, south, east, north = self.validation.bounds
            stations = shapely.multipoints([(west, south), (east, north)]).envelope
            if not shapely.dwithin(area, stations.buffer(STATION_REACH), 0):
                changes |= {
                    "is_from_other_water": True,
                    "calibrated": False,
                    "interval": None,
                    "response": None,
                    "levels": None,
                }
        applied = copy.copy(self)
        vars(applied).update(changes, content=self.to_bytes())
        return applied

    def has_seen(self, table: pd.DataFrame) -> np.ndarray:
        """Which rows it was trained on, going by the image's `date`, and `lon` and `lat`.

        If its file does not list them, as many of the earliest rows as it had samples count as seen.
        """
        if self.seen is None:
            count = self.samples if self.calibrated and self.samples else 0
            return (table.date.rank(method="min") <= count).to_numpy()
        by_place, by_date = sample_marks(table), sample_marks(table[["date"]])
        return np.isin(by_place, self.seen) | np.isin(by_date, self.seen)

    @property
    def local_validation(self) -> Validation:
        """The test that speaks for the user's water: on independent samples, else its own. It may be empty."""
        if self.independent.n >= FEW_NEW_SAMPLES:
            return self.independent
        return Validation() if self.is_from_other_water or self.is_general else self.validation

    @property
    def is_general(self) -> bool:
        """Whether it was made for any water, and tested on many."""
        return not self.calibrated and not self.is_from_other_water and (self.validation.places or 1) > 1

    @property
    def accuracy(self) -> str:
        """Where and on how many dates it was tested, how it did, and against which guess."""
        local, name = self.local_validation, "The general model" if self.is_general else "The model"
        if local is self.independent:
            sentences = [f"{name} was checked against independent samples.", str(local)]
            if abs(local.bias) > GROSS_BIAS:
                sentences.append(_bias_in_words(local))
            return " ".join(sentences)
        sentences = self._own_test_in_words() if local else self._other_test_in_words(name)
        if self.independent:
            sentences.append(
                f"On {self.independent.scope}, which it had not seen and which are too few to judge by, "
                f"it is off by {self.independent.mdsa:.0f}%."
            )
        return " ".join(sentences)

    def _own_test_in_words(self) -> list[str]:
        source = f"was trained on {self.samples:,} samples" if self.samples else "was trained on samples"
        sentences = [
            f"The model {source if self.calibrated else 'is a published formula'}.",
            str(self.validation),
        ]
        if self.interval:
            sentences.append(
                "90% of the samples lay between {:.2f} and {:.2f} times its value.".format(*self.interval)
            )
        if not self.validation.bounds:
            sentences.append("These figures hold only for the water that those samples came from.")
        return sentences

    def _other_test_in_words(self, name: str) -> list[str]:
        sentences = [f"{name} has not been validated on this water."]
        if self.validation:
            sentences.append(
                f"Elsewhere, on {self.validation.scope}, it was typically off by "
                f"{self.validation.mdsa:.0f}%, which says little about this water."
            )
        return sentences

    @property
    def sensor(self) -> str:
        return self.estimator.sensor

    @property
    def bands(self) -> tuple[str, ...]:
        """Those that it goes by, then any that only tell where it gives no value."""
        return tuple(dict.fromkeys((*self.estimator.bands, *self.guards.extra_bands)))

    @property
    def caution(self) -> str:
        """What every map made with this model must say."""
        local = self.local_validation
        if self.simulated:
            return "Simulated data."
        if local is self.independent and abs(local.bias) > GROSS_BIAS:
            return _bias_in_words(local)
        if local.beats_baseline is False:
            return "The model does not beat a guess made without the satellite."
        if self.is_from_other_water:
            return "The model was calibrated on other water: values are indicative."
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
        attributes["accuracy"] = self.accuracy
        return attributes | ({"comment": self.caution} if self.caution else {})

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Chl-a in mg/m3 for each row of a table of reflectance; NaN where a band is missing.

        This is the estimator's own value, with no mask. Use `cc.predict` for pixels of an image.

        Parameters
        ----------
        table : DataFrame
            A column for each of `bands`, by name or number. With a `platform` column, such as
            ``"sentinel-2a"``, the model allows for the differences between the satellites.
        """
        table = pd.DataFrame(table)
        if self.estimator.window > 1:
            chla = self.estimator.predict(table_patches(table, self.estimator.bands, self.estimator.window))
        else:
            spectra = table_spectra(table, self.estimator.bands, SENSORS[self.sensor])
            chla = np.where(np.isfinite(spectra).all(axis=0), self.estimator.predict(spectra), np.nan)
        platform = column_labels(table).get("platform")
        return (
            chla if platform is None else chla * factors_of(table[platform], self.estimator.platform_factors)
        )

    def map_pixels(
        self,
        spectra: np.ndarray,
        bands: Sequence[str],
        flags: np.ndarray,
        device: str = "auto",
        *,
        platform: str = "",
    ) -> np.ndarray:
        """Chl-a for (band, ...) spectra where `flags` allow a value. Adds the model's own flags to them."""
        factor = np.float32(factor_of(platform, self.estimator.platform_factors))
        own, used = len(self.estimator.bands), [band for band in self.bands if band in bands]
        require_bands(self.estimator.bands, used, "The imagery")
        rows = np.array([bands.index(band) for band in used])
        flat_spectra, flat_flags = spectra.reshape(len(spectra), -1), flags.reshape(-1)
        if self.estimator.window > 1:
            image = self.estimator.predict_image(
                [spectra[row] for row in rows[:own]], has_value(flags), device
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
                values = self.estimator.predict(clear[:own])
            self.guards.apply(clear, used, own, values)
            unlike = self.domain.outside(clear[:own]) if self.domain else values > self.chla_range[1]
            _scatter(values, unlike, runs, self.chla_range[1], flat_flags, chla)
        if factor != 1:
            chla *= factor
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
        if self.content:  # so a file of an earlier format keeps its digest, to which cubes are tied
            return self.content
        settings, arrays = self.estimator.parts()
        described = {one.name: getattr(self, one.name) for one in fields(self) if one.init}
        if domain := described.pop("domain"):
            arrays |= {f"domain.{name}": array for name, array in domain._asdict().items()}
        described |= {
            "format_version": FORMAT_VERSION,
            "estimator": {"name": self.estimator.name} | settings,
            "guards": asdict(self.guards),
            "response": None if self.response is None else asdict(self.response),
            "levels": None if self.levels is None else asdict(self.levels),
        }
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        return safetensors.numpy.save(contiguous, {METADATA_KEY: json.dumps(described, sort_keys=True)})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An earlier file of that name is replaced only once this one is whole."""
        place_of(path).write(self.to_bytes())

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


def _bias_in_words(validation: Validation) -> str:
    ratio = 1 + abs(validation.bias) / 100
    return (
        f"The map reads {ratio:.1f} times too {'high' if validation.bias > 0 else 'low'} against new samples."
    )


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
            # A published formula is undefined for some spectra, and runs wild for others.
            defined = np.isfinite(value) & (value <= np.float32(max(HIGHEST_CHLA, scum)))
            kept = value if defined & (value > least) else least
            target[i] = kept if defined | algae else np.float32(np.nan)
            marks[i] = mark if defined | algae else np.uint16(BAD_REFLECTANCE)
        used += target.size
