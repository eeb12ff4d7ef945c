"""Train the shipped general models, and test them on data that they have not seen.

    python scripts/train_general.py TABLES

TABLES holds gloria-msi-oli/, landsat-c2-global-matchups/, erie-s2-l2a/ and hk-s2-matchups/.
docs/models.md says where they come from.
"""

import sys
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import chla_cloud as cc
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, Sensor
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.domain import Domain
from chla_cloud.models.features import Feature
from chla_cloud.models.fitting import fit_regression
from chla_cloud.models.model_files import GENERAL_MODELS
from chla_cloud.models.validation import interval_factors, make_folds, metrics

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
SATELLITE = dict(
    zip((f"{name}_satellite" for name in ("CA", "Blue", "Green", "Red", "NIR")), OLI.values(), strict=True)
)
RED_EDGE_OF_CLEAR_WATER = {
    "rededge1": 0.6,
    "rededge2": 0.16,
    "rededge3": 0.14,
}  # of red, by water's absorption
HIGHEST_CHLA = 500  # mg/m3; above it lies scum, which the masks recognise
COPIES = 8
CLEAR_WEIGHT = 4  # clear water is far commoner on coasts than in the tables
BOOSTING = {"n_estimators": 300, "learning_rate": 0.05, "min_samples_leaf": 20}


def as_reflectance(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Remote-sensing reflectance, in 1/sr, as surface reflectance; without Lake Erie, which is a test."""
    erie = table.lat.between(41.2, 43) & table.lon.between(-83.7, -78.7)
    table = table[~erie & table.chla.between(0.01, HIGHEST_CHLA)].dropna(subset=["lat", "lon", *columns])
    cell = np.floor(table.lat) * 1000 + np.floor(table.lon)
    return (np.pi * table[list(columns)]).rename(columns=columns).assign(chla=table.chla, group=cell)


def read_gloria(tables: Path, name: str, columns: dict[str, str]) -> pd.DataFrame:
    table = pd.read_csv(tables / "gloria-msi-oli" / name, sep=" ", index_col="GLORIA_ID")
    samples = pd.read_csv(tables / "gloria-msi-oli/GLORIA_meta_and_lab.csv", index_col=0, low_memory=False)
    table = table.assign(lat=table.Latitude, lon=table.Longitude, chla=table.get("Chla", samples.Chla))
    return as_reflectance(table, columns)


def as_seen_from_orbit(field: pd.DataFrame, sensor: Sensor) -> pd.DataFrame:
    """Copies of field spectra with simulated errors of atmospheric correction: haze, glint, gain and noise."""
    random = np.random.default_rng(0)
    table = pd.concat([field] * COPIES, ignore_index=True)
    rows = len(table)
    glint = np.minimum(random.exponential(0.012, rows), 0.05)
    haze, steepness = random.normal(0.008, 0.012, rows), random.uniform(1, 4, rows)
    gain = random.lognormal(0, 0.12, rows)
    for band in (band for band in sensor.bands if band in table):
        # Bands are taken moments apart, so each sees other waves glint.
        surface = glint * random.lognormal(0, 0.07, rows)
        water = table[band] * gain * random.lognormal(0, 0.02, rows)
        path = haze * (490 / sensor.wavelength(band)) ** steepness
        table[band] = water + surface + path + random.normal(0, 0.0005, rows)
    return table


def fit(table: pd.DataFrame, sensor: Sensor) -> cc.Model:
    """Only differences between bands go in, so that a flat addition to all of them changes nothing."""
    data = TrainingSet.from_table(table, sensor)
    features = [Feature("difference", pair) for pair in combinations(data.bands, 2)]
    features += [Feature("line_height", triple) for triple in combinations(data.bands, 3)]
    estimator = fit_regression("gbdt", data, features, **BOOSTING)
    chla_range = float(data.chla.min()), float(data.chla.max())
    return cc.Model("general", estimator, chla_range, Domain.around(data.spectra), calibrated=False)


def tested(model: cc.Model, tests: dict[str, tuple[np.ndarray, np.ndarray]], **about: object) -> cc.Model:
    figures = {name: {k: round(v, 2) for k, v in metrics(*pair).items()} for name, pair in tests.items()}
    interval = interval_factors(*map(np.concatenate, zip(*tests.values(), strict=True)))
    return replace(model, interval=interval, about=about | {"tests": figures})


def sentinel_2_model(tables: Path) -> cc.Model:
    field = read_gloria(tables, "sentinel2_simulated_filtered.csv", MSI)
    # That table has no clear water. The Landsat one has some, and there the red edge follows from the red.
    clear = read_gloria(tables, "oli_simulated_filtered.csv", OLI).query("chla < 1")
    clear = clear.assign(**{band: share * clear.red for band, share in RED_EDGE_OF_CLEAR_WATER.items()})
    both = pd.concat([field, *[clear[field.columns]] * CLEAR_WEIGHT])
    model = fit(as_seen_from_orbit(both, SENTINEL_2), SENTINEL_2)

    erie = pd.read_csv(tables / "erie-s2-l2a/Lake_erie_final.csv")
    coast = pd.read_csv(tables / "hk-s2-matchups/df_data.csv").query("Date_compare in ['0 days', '1 days']")
    tests = {
        "Lake Erie": (model.predict(erie), erie.Chla.to_numpy()),
        "Hong Kong": (model.predict(coast), coast["Chlorophyll-a ug_L"].to_numpy()),
    }
    return tested(model, tests, samples=len(field) + len(clear), credit=GLORIA)


def landsat_model(tables: Path) -> cc.Model:
    field = read_gloria(tables, "oli_simulated_filtered.csv", OLI)
    matchups = pd.read_csv(tables / "landsat-c2-global-matchups/Matchups.csv").rename(columns={"long": "lon"})
    real = as_reflectance(matchups[matchups.sensor.str.startswith("OLI")], SATELLITE)

    def fit_both(field: pd.DataFrame, real: pd.DataFrame) -> cc.Model:
        return fit(pd.concat([as_seen_from_orbit(field, LANDSAT), *[real] * 2 * COPIES]), LANDSAT)

    predicted = np.empty(len(real))
    for held in make_folds(pd.factorize(real.group)[0]):
        predicted[held] = fit_both(field[~field.group.isin(real.group[held])], real[~held]).predict(
            real[held]
        )
    tests = {"held-out 1-degree cells": (predicted, real.chla.to_numpy())}
    return tested(fit_both(field, real), tests, samples=len(field) + len(real), credit=f"{GLORIA}; {MACIEL}")


if __name__ == "__main__":
    for build in (sentinel_2_model, landsat_model):
        general = build(Path(sys.argv[1]))
        general.save(GENERAL_MODELS / f"{general.sensor}.safetensors")
        print(general, general.interval, general.about, flush=True)
