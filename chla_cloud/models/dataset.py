"""A table of matchups, checked once, as the arrays that fitting needs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import Sensor
from chla_cloud.models.features import Feature, compute_features, plan_features
from chla_cloud.models.tables import band_labels, numbers, require_bands, table_patches, table_spectra

log = logging.getLogger(__name__)

MIN_ROWS = 8
MAX_ROWS = 200_000


@dataclass(frozen=True)
class TrainingSet:
    sensor: Sensor
    bands: tuple[str, ...]
    spectra: np.ndarray  # (band, row)
    rows: pd.DataFrame  # chla, and what the table has of date, station, group and patch

    @classmethod
    def from_table(cls, table: pd.DataFrame, sensor: Sensor, needed: Sequence[str] = ()) -> Self:
        """With `needed`, only those bands; else all that the table has."""
        table = table.reset_index(drop=True)
        present = band_labels(table.columns, sensor)
        bands = tuple(band for band in sensor.bands if band in (needed or present))
        labels = {str(label).strip().lower(): label for label in table.columns}
        if not present or "chla" not in labels:
            raise InputError(
                f"The table needs a 'chla' column and band columns ({', '.join(sensor.bands)}); "
                f"it has {', '.join(map(str, table.columns))}. Rename them."
            )
        if len(table) > MAX_ROWS:
            raise InputError(
                f"The table has {len(table)} rows, and the limit is {MAX_ROWS}. Train on a sample of them."
            )
        rows = pd.DataFrame(
            {name: table[labels[name]] for name in ("station", "group", "patch") if name in labels}
        )
        rows["chla"] = numbers(table, labels["chla"])
        if "censored" in labels:  # such a value is the limit of detection
            rows["chla"] *= np.where(table[labels["censored"]].isin([True, "True", "true", "TRUE"]), 0.5, 1)
        if dated := labels.get("date", labels.get("time")):
            try:
                rows["date"] = pd.to_datetime(table[dated]).dt.normalize()
            except (ValueError, TypeError, AttributeError):
                raise InputError(
                    f"Column '{dated}' is not dates in one format. Write them as year-month-day."
                ) from None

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

    def labels(self, column: str) -> np.ndarray | None:
        """A number for each of the column's values, or None if they are too few to hold some out."""
        if column in self.rows and self.rows[column].nunique() >= 3:
            return pd.factorize(self.rows[column], use_na_sentinel=False)[0]
        return None

    @property
    def grouping(self) -> str:
        """What is held out together: rows of one day share an atmosphere, and of one station a place."""
        return next((name for name in ("group", "date", "station") if self.labels(name) is not None), "row")

    @property
    def groups(self) -> np.ndarray:
        labels = self.labels(self.grouping)
        return np.arange(len(self)) if labels is None else labels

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

    def values(self, features: Sequence[Feature]) -> np.ndarray:
        """(row, feature), as libraries take them."""
        require_bands(
            sorted({band for feature in features for band in feature.bands}), self.bands, "The table"
        )
        return compute_features(self.spectra, plan_features(features, self.bands, self.sensor)).T
