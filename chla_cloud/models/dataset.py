"""A table of matchups, checked once, as the arrays that fitting needs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.job.quantities import CHLA
from chla_cloud.job.sensors import Sensor
from chla_cloud.models.estimators import Estimator
from chla_cloud.models.features import Feature, compute_features, plan_features
from chla_cloud.models.folds import groups_of
from chla_cloud.models.platforms import factors_of, platform_names
from chla_cloud.models.tables import (
    band_labels,
    column_labels,
    numbers,
    require_bands,
    table_patches,
    table_spectra,
)
from chla_cloud.stats.censoring import fill_censored

log = logging.getLogger(__name__)

LEAST_MEASURED = 0.2  # of the samples must be above their detection limit
MIN_ROWS = 8
MAX_ROWS = 200_000
KEPT_COLUMNS = ("station", "group", "place", "patch")


@dataclass(frozen=True)
class TrainingSet:
    sensor: Sensor
    bands: tuple[str, ...]
    spectra: np.ndarray  # (band, row)
    rows: pd.DataFrame  # chla, the position in the table, and what it has of the optional columns

    @classmethod
    def from_table(cls, table: pd.DataFrame, sensor: Sensor, needed: Sequence[str] = ()) -> Self:
        """With `needed`, only those bands; else all that the table has."""
        table = table.reset_index(drop=True)
        present = band_labels(table.columns, sensor)
        bands = tuple(band for band in sensor.bands if band in (needed or present))
        labels = column_labels(table)
        if not present or "chla" not in labels:
            raise InputError(
                f"The table needs a 'chla' column and band columns ({', '.join(sensor.bands)}); "
                f"it has {', '.join(map(str, table.columns))}. Rename them."
            )
        if len(table) > MAX_ROWS:
            raise InputError(
                f"The table has {len(table)} rows, and the limit is {MAX_ROWS}. Train on a sample of them."
            )
        rows = _read_rows(table)
        spectra = table_spectra(table, bands, sensor)
        usable = (
            np.isfinite(spectra).all(axis=0) & np.isfinite(rows.chla.to_numpy()) & (rows.chla.to_numpy() > 0)
        )
        if usable.sum() < MIN_ROWS:
            raise InputError(
                f"Only {usable.sum()} rows have every band and a Chl-a above zero, and training needs {MIN_ROWS}. "
                "Add samples, widen `matchup`, drop empty band columns, or use the general model."
            )
        if not usable.all():
            log.warning(
                "%d of %d rows lack a band or a Chl-a above zero, and are left out.",
                (~usable).sum(),
                len(table),
            )
        require_plausible(rows.chla[usable])
        _require_variation(rows[usable])
        if "censored" in rows:  # half the limit for all of them would steepen the model
            given = rows[usable]
            filled = fill_censored(
                np.log(given.chla.to_numpy()), given.censored.to_numpy(), np.zeros(len(given), int)
            )
            rows.loc[usable, "chla"] = np.where(given.censored, np.exp(filled.logs), given.chla)
        return cls(sensor, bands, spectra, rows)[usable]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(
            self, spectra=self.spectra[:, chosen], rows=self.rows.iloc[chosen].reset_index(drop=True)
        )

    @property
    def chla(self) -> np.ndarray:
        return self.rows.chla.to_numpy()

    @property
    def groups(self) -> np.ndarray:
        return groups_of(self.rows)

    @property
    def weights(self) -> np.ndarray:
        """The rows of a group share their errors, so a large group counts for less than its size."""
        weights = np.bincount(self.groups)[self.groups] ** -0.5
        return weights / weights.mean()

    def inputs(self, bands: Sequence[str], window: int = 1) -> np.ndarray:
        if window > 1:
            return table_patches(self.rows, bands, window)
        require_bands(bands, self.bands, "The table")
        return self.spectra[[self.bands.index(band) for band in bands]]

    def predicted_by(self, estimator: Estimator) -> np.ndarray:
        predicted = estimator.predict(self.inputs(estimator.bands, estimator.window))
        return predicted * self._factors(estimator.platform_factors)

    def without_factors(self, factors: Mapping[str, float]) -> Self:
        """With the Chl-a that an estimator must give, if those factors are to be applied after it."""
        return replace(self, rows=self.rows.assign(chla=self.chla / self._factors(factors)))

    def _factors(self, factors: Mapping[str, float]) -> np.ndarray | float:
        return factors_of(self.rows.platform, factors) if "platform" in self.rows else 1.0

    def held_out_table(self, predicted: np.ndarray) -> pd.DataFrame:
        """Predictions beside the reflectance, and the measurements as reported: a censored one is its limit."""
        rows = self.rows.assign(predicted=predicted, measured=self.rows.get("reported", self.rows.chla))
        rows = rows.drop(columns=["patch", "position", "chla", "reported"], errors="ignore")
        return rows.assign(**dict(zip(self.bands, self.spectra, strict=True)))

    def values(self, features: Sequence[Feature]) -> np.ndarray:
        """(row, feature), as libraries take them."""
        require_bands(
            sorted({band for feature in features for band in feature.bands}), self.bands, "The table"
        )
        return compute_features(self.spectra, plan_features(features, self.bands, self.sensor)).T


def require_plausible(chla: pd.Series) -> None:
    """Refuse samples that no water has, which are nearly always in another unit."""
    lowest, highest = CHLA.plausible_median
    median = chla.median()
    if median < lowest or median > highest:
        unit = "mg/L, multiply them" if median < lowest else "ng/L, divide them"
        raise InputError(
            f"The samples' median Chl-a is {median:,.4g} mg/m3, and that of real water lies between "
            f"{lowest:g} and {highest:,}. Check their unit: if they are in {unit} by 1,000, or give the "
            "right `unit` under `samples`."
        )
    if chla.max() > CHLA.plausible[1]:
        raise InputError(
            f"A sample has {chla.max():,.0f} mg/m3 of Chl-a, and no water holds over {CHLA.plausible[1]:,}. "
            "If that is a code for a missing value, leave its row out."
        )


def _require_variation(rows: pd.DataFrame) -> None:
    """A model of one value would seem to be without error."""
    measured = rows.chla[~rows.censored] if "censored" in rows else rows.chla
    if len(measured) < max(MIN_ROWS / 2, LEAST_MEASURED * len(rows)):
        raise InputError(
            f"{len(rows) - len(measured)} of the {len(rows)} samples are below the detection limit, which leaves "
            "too few to calibrate on. Add samples of greener water, or use the general model."
        )
    if rows.chla.nunique() == 1:
        raise InputError(
            f"Every sample has {rows.chla.iloc[0]:g} mg/m3, so there is nothing to calibrate on. Check that this "
            "is the column of results and not of detection limits, or use the general model."
        )


def _read_rows(table: pd.DataFrame) -> pd.DataFrame:
    labels = column_labels(table)
    rows = pd.DataFrame({"position": table.index, "chla": numbers(table, labels["chla"])})
    rows = rows.assign(**{name: table[labels[name]] for name in KEPT_COLUMNS if name in labels})
    if "censored" in labels:  # such a value is the limit of detection
        rows["censored"] = table[labels["censored"]].isin([True, "True", "true", "TRUE"])
        rows["reported"] = rows.chla
    if "platform" in labels:
        rows["platform"] = [",".join(platform_names(str(name))) for name in table[labels["platform"]]]
    for lon, lat in (("longitude", "latitude"), ("lon", "lat")):
        if lon in labels and lat in labels:
            rows["lon"], rows["lat"] = numbers(table, labels[lon]), numbers(table, labels[lat])
    if dated := next((labels[name] for name in ("image_date", "date", "time") if name in labels), None):
        try:
            rows["date"] = pd.to_datetime(table[dated]).dt.normalize()
        except (ValueError, TypeError, AttributeError):
            raise InputError(
                f"Column '{dated}' is not dates in one format. Write them as year-month-day."
            ) from None
    return rows
