"""Train the shipped general models, and test them on places that they have not seen.

    python scripts/train_general.py TABLES

TABLES holds us-reservoirs/, gloria-msi-oli/, ocean-field-spectra/ and landsat-c2-global-matchups/.
docs/models.md says where they come from. It needs the `ml` extra.
"""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import general_data as sources
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

import chla_cloud as cc
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, Sensor
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import Estimator
from chla_cloud.models.features import Feature
from chla_cloud.models.fitting import XGBOOST, fit_regression, one_blas_thread
from chla_cloud.models.folds import make_folds
from chla_cloud.models.guards import Guards
from chla_cloud.models.imitation import most_used
from chla_cloud.models.model_files import GENERAL_MODELS
from chla_cloud.models.platforms import platform_factors
from chla_cloud.models.validation import Validation, interval_factors
from chla_cloud.stats.levels import measure_levels
from chla_cloud.stats.response import general_response

TREES = XGBOOST.tuned(
    {
        "n_estimators": 120,
        "learning_rate": 0.13,
        "subsample": 1,
        "colsample_bynode": 0.5,
        "min_child_weight": 10,
    }
)
MOST_FEATURES = 24
SMOOTH_SHARE = (
    0.3  # of the trees' target that comes from a smooth fit, which carries over to new water better
)
SAME_WATER = 0.1  # degrees; spectra this near a held-out station are held out with it
INTERVAL_SAMPLES = 30  # a place with so many has its own say in the interval
INTERVAL_PLACES = 0.9  # each end of the interval reaches as far as this share of those places need


@dataclass(frozen=True)
class Plan:
    """What one general model is made from, for any measured quantity."""

    sensor: Sensor
    bands: tuple[str, ...]
    guards: Guards
    measured_range: tuple[float, float]
    matchups: pd.DataFrame  # real pixels of many a `place`, which are also the test
    others: list[tuple[pd.DataFrame, float]]  # each with its weight, the matchups' being 1
    credit: str


def chla_plan(tables: Path, sensor: Sensor) -> Plan:
    field = sources.as_seen_from_orbit(sources.gloria(tables, sensor, "Chla"), sensor, copies=5)
    sea = sources.as_seen_from_orbit(sources.clear_sea(tables), sensor, copies=2)
    lakes = sources.clear_lakes(tables, highest=1 if sensor is LANDSAT else 1.5)
    lakes = sources.as_seen_from_orbit(lakes, sensor, copies=16 if sensor is LANDSAT else 24)
    credits = [sources.US_CREDIT, sources.GLORIA_CREDIT, sources.NOMAD_CREDIT]
    guards = Guards(least_contrast=0.35, most_swir=0.03, most_swir_to_green=0.6)
    if sensor is LANDSAT:
        bands: tuple[str, ...] = ("coastal", "blue", "green", "red", "nir08")
        guards = replace(guards, above_floor=("blue", "green"), most_red_to_green=1.0)
        others = [(field, 1.0), (sea, 0.5), (lakes, 0.2), (sources.maciel(tables, "chla"), 0.3)]
        credits.append(sources.MACIEL_CREDIT)
    else:
        bands = ("blue", "green", "red", "rededge1", "rededge2")
        guards = replace(guards, above_floor=bands)
        others = [(field, 1.5), (sea, 1.5), (lakes, 0.4)]
    matchups = sources.us_matchups(tables, sensor, "chla")
    # Above 500 mg/m3 lies scum, which the masks recognise.
    return Plan(sensor, bands, guards, (0.01, 500), matchups, others, "; ".join(credits))


def without_places(plan: Plan, places: Collection[int]) -> Plan:
    is_held = plan.matchups.place.isin(places)
    if not is_held.any():
        return plan
    stations = KDTree(plan.matchups[is_held][["lon", "lat"]])
    others = [
        (table[stations.query(table[["lon", "lat"]])[0] > SAME_WATER], weight)
        for table, weight in plan.others
    ]
    return replace(plan, matchups=plan.matchups[~is_held].reset_index(drop=True), others=others)


def as_rows(table: pd.DataFrame, plan: Plan) -> TrainingSet:
    rows = table.drop(columns=list(plan.sensor.bands), errors="ignore").rename(columns={"measured": "chla"})
    return TrainingSet(plan.sensor, plan.bands, table[list(plan.bands)].to_numpy("float32").T, rows)


def training_rows(plan: Plan) -> TrainingSet:
    """With a `weight`. A place that has many matchups counts for less than their number."""
    real = plan.matchups[is_admitted(plan.matchups, plan, Guards(plan.guards.above_floor))]
    parts = [(real.assign(weight=real.groupby("place").place.transform("size") ** -0.5), 1.0)]
    parts += [(table.assign(weight=1.0), share) for table, share in plan.others]
    tables = []
    for table, share in parts:
        table = sources.outside_test_waters(table[table.measured.between(*plan.measured_range)])
        tables.append(table.assign(weight=table.weight * share * len(real) / table.weight.sum()))
    return as_rows(pd.concat(tables, ignore_index=True), plan)


def is_admitted(table: pd.DataFrame, plan: Plan, guards: Guards) -> np.ndarray:
    bands = [*plan.bands, *guards.extra_bands]
    return guards.admit(table[bands].to_numpy("float32").T, bands, len(plan.bands))


def features_of(bands: tuple[str, ...]) -> list[Feature]:
    return [
        *(Feature("band", (band,)) for band in bands),
        *(
            Feature(name, pair)
            for name in ("difference", "normalised_difference")
            for pair in combinations(bands, 2)
        ),
        *(Feature("line_height", triple) for triple in combinations(bands, 3)),
    ]


def smooth_fit(data: TrainingSet, features: list[Feature]) -> np.ndarray:
    """Kernel ridge regression's logarithms at the rows."""
    values = data.values(features)
    values = scale(np.clip(values, *np.percentile(values, (0.5, 99.5), axis=0)))
    basis = Nystroem(gamma=0.3 / len(features), n_components=300, random_state=0).fit_transform(values)
    return Ridge().fit(basis, np.log(data.chla), data.rows.weight).predict(basis)


def fit(plan: Plan) -> Estimator:
    data, features = training_rows(plan), features_of(plan.bands)
    smooth = smooth_fit(data, features)
    real = data.rows.dropna(subset="station")
    errors = np.log(real.chla) - smooth[real.index]
    factors = platform_factors(real, (errors - errors.groupby(real.station).transform("mean")).to_numpy(), {})

    target = SMOOTH_SHARE * smooth + (1 - SMOOTH_SHARE) * np.log(data.without_factors(factors).chla)
    data, weights = replace(data, rows=data.rows.assign(chla=np.exp(target))), data.rows.weight.to_numpy()
    trees = fit_regression(TREES, data, features, weights=weights)
    if len(features) > MOST_FEATURES:
        trees = fit_regression(TREES, data, most_used(trees, MOST_FEATURES), weights=weights)
    return replace(trees, platform_factors=factors)


def held_out_table(plan: Plan, fold_count: int) -> pd.DataFrame:
    """The matchups, each `predicted` by a model that saw nothing of its place."""
    table = plan.matchups.assign(predicted=np.nan)
    for _, held in make_folds(pd.factorize(table.place)[0], fold_count):
        estimator = fit(without_places(plan, set(table.place[held])))
        table.loc[held, "predicted"] = as_rows(table[held], plan).predicted_by(estimator)
    return table


def interval_for_a_new_water(tested: pd.DataFrame) -> tuple[float, float]:
    """A water's errors lean one way together, so the interval of all samples pooled is too narrow for many."""
    ends = [
        interval_factors(rows.predicted.to_numpy(), rows.measured.to_numpy())
        for _, rows in tested.groupby("place")
        if len(rows) >= INTERVAL_SAMPLES
    ]
    lows, highs = np.transpose(ends)
    return float(np.quantile(lows, 1 - INTERVAL_PLACES)), float(np.quantile(highs, INTERVAL_PLACES))


def general_model(plan: Plan, fold_count: int = 10) -> tuple[cc.Model, pd.DataFrame]:
    """The model, and the held-out table behind what it says of itself."""
    with one_blas_thread():
        held_out, estimator = held_out_table(plan, fold_count), fit(plan)
    tested = held_out[is_admitted(held_out, plan, plan.guards)].reset_index(drop=True)
    folds = make_folds(pd.factorize(tested.place)[0], fold_count)
    where = f"{tested.place.nunique()} lakes and reservoirs of the eastern United States"
    data = training_rows(plan)
    model = cc.Model(
        kind="general",
        estimator=estimator,
        chla_range=(float(data.chla.min()), float(data.chla.max())),
        domain=Domain.around(data.inputs(estimator.bands)),
        interval=interval_for_a_new_water(tested),
        calibrated=False,
        validation=Validation.of_folds(tested, folds, "lake", where),
        response=general_response(tested),
        levels=measure_levels(tested),
        guards=plan.guards,
        samples=len(data.rows.drop_duplicates(["lon", "lat", "chla"])),
        credit=plan.credit,
    )
    return model, held_out


if __name__ == "__main__":
    for family in (SENTINEL_2, LANDSAT):
        general, _ = general_model(chla_plan(Path(sys.argv[1]), family))
        general.save(GENERAL_MODELS / f"{general.sensor}.safetensors")
        print(
            general,
            general.validation,
            general.interval,
            general.response,
            general.levels,
            sep="\n",
            flush=True,
        )
