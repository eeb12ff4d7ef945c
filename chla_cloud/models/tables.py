"""Tables of spectra: finding the bands among a DataFrame's columns."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import unstructured_to_structured

from chla_cloud.errors import InputError
from chla_cloud.imagery.masks.spectral import HIGHEST_REFLECTANCE
from chla_cloud.job.sensors import Sensor


def band_labels(labels: Iterable[Any], sensor: Sensor) -> dict[str, Any]:
    """The label under which each band is found."""
    found: dict[str, Any] = {}
    for label in labels:
        if band := sensor.band_named(label):
            if band in found:
                raise InputError(f"Both '{found[band]}' and '{label}' stand for the {band} band. Keep one.")
            found[band] = label
    return found


def column_labels(table: pd.DataFrame) -> dict[str, Any]:
    """Each column's label, by its name in lower case."""
    return {str(label).strip().lower(): label for label in table.columns}


def sample_marks(rows: pd.DataFrame) -> list[str]:
    """A short hash of each row's `date` and, if it has them, its `lon` and `lat` to about 10 m."""
    names = pd.to_datetime(rows.date).dt.strftime("%Y-%m-%d").fillna("")
    if "lon" in rows:
        names = (
            names + rows.lon.map(" {:.4f}".format).astype(str) + rows.lat.map(" {:.4f}".format).astype(str)
        )
    return [hashlib.sha256(name.encode()).hexdigest()[:10] for name in names]


def require_bands(needed: Sequence[str], present: Iterable[str], holder: str) -> None:
    present = list(present)
    if missing := [band for band in needed if band not in present]:
        raise InputError(
            f"{holder} lacks {', '.join(missing)}, which the model needs; it has "
            f"{', '.join(present) or 'no bands'}. Add what is missing, or train a model without it."
        )


def refuse_stored_values(spectra: np.ndarray, holder: str) -> None:
    finite = spectra[np.isfinite(spectra) & (spectra != 0)]
    if finite.size and np.median(finite) > HIGHEST_REFLECTANCE:
        raise InputError(
            f"{holder} holds stored values (about {np.median(finite):.0f}), not reflectance from 0 to 1. "
            "Apply the product's scale and offset first, or read it with cc.open_reflectance or cc.stack."
        )


def numbers(table: pd.DataFrame, label: Any) -> np.ndarray:
    try:
        return pd.to_numeric(table[label]).to_numpy("float64", na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"Column '{label}' holds text: {error}. Make it numbers.") from None


def table_spectra(table: pd.DataFrame, bands: Sequence[str], sensor: Sensor) -> np.ndarray:
    """Float32 (band, row)."""
    labels = band_labels(table.columns, sensor)
    require_bands(bands, labels, "The table")
    spectra = np.array([numbers(table, labels[band]) for band in bands], "float32")
    refuse_stored_values(spectra[:, :: max(len(table) // 1000, 1)], "The table")
    return spectra


def table_patches(table: pd.DataFrame, bands: Sequence[str], window: int) -> np.ndarray:
    """Float32 (band, y, x, row), cut to the middle `window` pixels. NaN marks what is not clear water."""
    if "patch" not in table:
        raise InputError(
            "A CNN needs the pixels round each sample, and this table has no `patch` column. "
            "Use the table that cc.matchups returns, or another kind of model."
        )
    patches = np.stack(list(table["patch"]), axis=-1)
    require_bands(bands, patches.dtype.names or (), "The `patch` column")
    spare = (len(patches) - window) // 2
    if spare < 0 or window % 2 == 0 or window < 3:
        raise InputError(f"A patch size must be odd, from 3 to {len(patches)}, not {window}.")
    return np.stack(
        [patches[band][spare : spare + window, spare : spare + window] for band in bands], dtype="float32"
    )


def patch_column(patches: np.ndarray, bands: Sequence[str]) -> pd.Series:
    """From (row, band, y, x): an array for each row, with a field for each band."""
    records = unstructured_to_structured(np.ascontiguousarray(np.moveaxis(patches, 1, -1)), names=list(bands))
    return pd.Series(list(records), dtype=object)
