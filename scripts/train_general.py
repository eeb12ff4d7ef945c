"""Train the shipped general models, and test them on data that they have not seen.

    python scripts/train_general.py TABLES

TABLES holds gloria-msi-oli/, landsat-c2-global-matchups/, erie-s2-l2a/ and hk-s2-matchups/.
docs/models.md says where they come from.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

import chla_cloud as cc
from chla_cloud.models.storage import GENERAL_MODELS
from chla_cloud.sensors import LANDSAT, SENTINEL_2, Sensor

GLORIA = "GLORIA (Lehmann et al. 2023, doi:10.1038/s41597-023-01973-y), CC BY 4.0"
MACIEL = "Landsat Collection 2 matchups of Maciel, Pahlevan and Barbosa (2023), CC BY"
MSI = {
    "x490": "blue",
    "x560": "green",
    "x660": "red",
    "x705": "rededge1",
    "x740": "rededge2",
    "x780": "rededge3",
}
OLI = {"x440": "coastal", "x490": "blue", "x560": "green", "x660": "red", "x850": "nir08"}
SATELLITE = {
    f"{name}_satellite": band
    for name, band in zip(("CA", "Blue", "Green", "Red", "NIR"), OLI.values(), strict=True)
}
HIGHEST_CHLA = 500  # mg/m3; above it lies scum, which the masks recognise
COPIES = 6


def as_reflectance(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Remote-sensing reflectance, in 1/sr, as surface reflectance; without Lake Erie, which is a test."""
    erie = table.lat.between(41.2, 43) & table.lon.between(-83.7, -78.7)
    table = table[~erie & table.chla.between(0.01, HIGHEST_CHLA)].dropna(subset=["lat", "lon", *columns])
    cell = np.floor(table.lat) * 1000 + np.floor(table.lon)
    return (np.pi * table[list(columns)]).rename(columns=columns).assign(chla=table.chla, cell=cell)


def read_gloria(tables: Path, name: str, columns: dict[str, str]) -> pd.DataFrame:
    folder = tables / "gloria-msi-oli"
    spectra = pd.read_csv(folder / name, sep=" ")[["GLORIA_ID", *columns]]
    samples = pd.read_csv(folder / "GLORIA_meta_and_lab.csv", low_memory=False)
    table = spectra.merge(samples).rename(columns={"Latitude": "lat", "Longitude": "lon", "Chla": "chla"})
    if "Chla" in (own := pd.read_csv(folder / name, sep=" ")):
        table["chla"] = table.GLORIA_ID.map(own.set_index("GLORIA_ID").Chla)
    return as_reflectance(table, columns)


def as_seen_from_orbit(field: pd.DataFrame, sensor: Sensor, seed: int = 0) -> pd.DataFrame:
    """Copies of field spectra with simulated errors of atmospheric correction: haze, glint, gain and noise."""
    random = np.random.default_rng(seed)
    table = pd.concat([field] * COPIES, ignore_index=True)
    rows = len(table)
    glint = np.minimum(random.exponential(0.012, rows), 0.05)
    haze, steepness = random.normal(0.002, 0.005, rows), random.uniform(1, 4, rows)
    gain = random.lognormal(0, 0.12, rows)
    for band in set(sensor.bands) & set(table):
        path = haze * (490 / sensor.wavelength(band)) ** steepness
        table[band] = table[band] * gain + glint + path
    for band in sorted(set(sensor.bands) & set(table)):
        table[band] = table[band] * random.lognormal(0, 0.02, rows) + random.normal(0, 0.0007, rows)
    return table


def median_symmetric_accuracy(predicted: np.ndarray, measured: np.ndarray) -> float:
    return round(100 * float(np.exp(np.median(np.abs(np.log(predicted / np.asarray(measured))))) - 1))


def sentinel_2_model(tables: Path) -> cc.Model:
    field = read_gloria(tables, "sentinel2_simulated_filtered.csv", MSI)
    model = cc.train(as_seen_from_orbit(field, SENTINEL_2), sensor="sentinel-2", kind="gbdt")
    erie = pd.read_csv(tables / "erie-s2-l2a/Lake_erie_final.csv")
    coast = pd.read_csv(tables / "hk-s2-matchups/df_data.csv")
    coast = coast[coast.Date_compare.isin(["0 days", "1 days"])]
    tests = {
        "Lake Erie": median_symmetric_accuracy(model.predict(erie), erie.Chla),
        "Hong Kong": median_symmetric_accuracy(model.predict(coast), coast["Chlorophyll-a ug_L"]),
    }
    return replace(model, about={"samples": len(field), "credit": GLORIA, "median_symmetric_accuracy": tests})


def landsat_model(tables: Path) -> cc.Model:
    field = read_gloria(tables, "oli_simulated_filtered.csv", OLI)
    matchups = pd.read_csv(tables / "landsat-c2-global-matchups/Matchups.csv").rename(columns={"long": "lon"})
    real = as_reflectance(matchups[matchups.sensor.str.startswith("OLI")], SATELLITE)

    def fit(field: pd.DataFrame, real: pd.DataFrame) -> cc.Model:
        table = pd.concat([as_seen_from_orbit(field, LANDSAT), *[real] * 2 * COPIES])
        return cc.train(table, sensor="landsat", kind="gbdt")

    predicted = np.empty(len(real))
    for seen, unseen in GroupKFold(5).split(real, groups=real.cell):
        held_out = real.iloc[unseen]
        predicted[unseen] = fit(field[~field.cell.isin(held_out.cell)], real.iloc[seen]).predict(held_out)
    tests = {"matchups of held-out 1-degree cells": median_symmetric_accuracy(predicted, real.chla)}
    about = {
        "samples": len(field) + len(real),
        "credit": f"{GLORIA}; {MACIEL}",
        "median_symmetric_accuracy": tests,
    }
    return replace(fit(field, real), about=about)


if __name__ == "__main__":
    for build in (sentinel_2_model, landsat_model):
        general = replace(build(Path(sys.argv[1])), kind="general", calibrated=False)
        general.save(GENERAL_MODELS / f"{general.sensor}.safetensors")
        print(general, general.about)
