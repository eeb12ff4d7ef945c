"""What a model says of its own accuracy, and of which water."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.model_selection import KFold, LeaveOneGroupOut, PredefinedSplit, TimeSeriesSplit

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.models.validation import Validation, metrics

STORED = Path(__file__).parent / "stored"
HERE, ELSEWHERE = shapely.box(9.9, 49.9, 10.1, 50.1), shapely.box(20, 40, 21, 41)
TWO_SPECTRA = pd.DataFrame({"blue": [0.02, 0.03], "green": [0.03, 0.05], "red": [0.01, 0.04]})


def lake(count=60, stations=4, seed=0):
    table = simulated_samples(("blue", "green", "red", "rededge1", "nir08", "swir16"), count, seed)
    station = np.arange(count) % stations
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count) // stations * 30, "D")
    return table.assign(date=dates, station=station, lon=10 + 0.002 * station, lat=50.0)


@pytest.fixture(scope="module")
def model():
    return cc.train(lake(), kind="svr")


def test_it_says_where_and_on_how_many_dates_it_was_tested(model):
    assert "60 samples from 4 stations near 50.00°N 10.00°E, on 15 dates from 2020 to 2021" in model.accuracy
    assert model.accuracy == model.chla_attributes["accuracy"]
    assert "in Loch Mary, on 15 dates" in cc.train(lake(), kind="ratio", where="Loch Mary").accuracy


def test_the_validation_reads_as_a_dict_and_survives_a_worker(model):
    assert json.loads(json.dumps(model.validation))["mdsa"] == model.validation.mdsa
    copied = pickle.loads(pickle.dumps(model))
    assert copied.validation["dates"] == copied.validation.dates == 15
    assert cc.load_model("oc2", sensor="landsat").validation.get("mdsa") is None


def test_one_days_samples_must_beat_their_own_interpolation():
    table = lake(36, 36).sort_values("chla").assign(lon=np.linspace(10, 10.05, 36))
    table[["blue", "green", "red", "rededge1"]] *= np.random.default_rng(0).lognormal(0, 0.1, (36, 4))
    model = cc.train(table, kind="svr")
    assert model.validation.mdsa < metrics(np.full(36, table.chla.median()), table.chla.to_numpy())["mdsa"]
    assert (model.validation.baseline, model.validation.beats_baseline) == (
        "interpolation between stations",
        False,
    )
    assert "on 1 date in 2020" in model.accuracy and "does not beat" in model.caution


def test_the_guesses_by_hand():
    """The middle sample is 2.2, against a guess of 2: halfway between 1 and 4 in logarithms."""
    dates = pd.to_datetime(["2020-01-01", "2020-01-11", "2020-01-21"])
    samples = pd.DataFrame({"date": dates, "station": "A", "measured": [1, 2.2, 4], "predicted": 3.3})
    found = Validation.of_samples(samples[1:2], earlier=samples[::2])
    assert (found.n, found.mdsa, found.baseline_mdsa) == (1, pytest.approx(50), pytest.approx(10))


def test_a_model_from_other_water_claims_nothing_and_keeps_its_digest(model):
    at_home, away = model.applied_to(HERE), model.applied_to(ELSEWHERE)
    assert (at_home.accuracy, at_home.caution, at_home.response) == (model.accuracy, "", model.response)
    assert away.accuracy.startswith("The model has not been validated on this water. Elsewhere")
    assert not (away.calibrated or away.local_validation or away.interval or away.response or away.levels)
    assert "other water" in away.caution
    assert away.digest == at_home.digest == model.digest


def test_the_general_model_claims_nothing_of_this_water():
    general = cc.load_model("general", sensor="sentinel-2").applied_to(shapely.box(-79, 36, -78, 37))
    assert "has not been validated on this water" in general.accuracy
    assert general.response.places > 20 and general.levels.spread > 0


@pytest.mark.parametrize(("count", "overrules"), [(20, True), (3, False)])
def test_independent_samples_overrule_its_own_test(model, count, overrules):
    new = lake(count, seed=1).assign(predicted=model.predict)
    checked = model.applied_to(HERE, Validation.of_samples(new.assign(measured=3 * new.predicted)))
    assert "off by 200%" in checked.accuracy
    assert (f"off by {model.validation.mdsa:.0f}%" in checked.accuracy) != overrules
    assert ("3.0 times too low" in checked.caution) == overrules


def test_it_knows_the_samples_that_it_has_seen(model):
    table = lake(68)
    table.loc[0, "lon"] += 0.001
    assert model.has_seen(table).tolist() == [False] + [True] * 59 + [False] * 8
    assert not cc.load_model("general", sensor="sentinel-2").has_seen(table).any()


@pytest.mark.parametrize(("factor", "unit"), [(1e-3, "mg/L"), (1e3, "ng/L")])
def test_samples_that_no_water_has_are_refused(factor, unit):
    with pytest.raises(cc.InputError, match=unit):
        cc.train(lake().eval(f"chla = chla * {factor}"))


def test_a_formula_that_runs_wild_gives_no_value():
    result = cc.predict(np.array([[0.02, 0.0001], [0.03, 0.03]]), cc.load_model("moses", sensor="sentinel-2"))
    assert result.chla.notnull().values.tolist() == [True, False]


def test_a_splitters_folds_are_those_of_the_table_as_given():
    table = lake()
    table.loc[:4, "red"] = np.nan
    is_late = table.index >= 40
    found = cc.train(table, kind="log-ratio", cv=PredefinedSplit(np.where(is_late, 0, -1))).validation
    early = cc.train(table[~is_late], kind="log-ratio")
    assert found.n == 20
    assert found.mdsa == pytest.approx(
        metrics(early.predict(table[is_late]), table.chla[is_late].to_numpy())["mdsa"]
    )


@pytest.mark.parametrize(
    ("cv", "tested"), [(LeaveOneGroupOut(), 60), (KFold(3), 60), (TimeSeriesSplit(2), 40)]
)
def test_scikit_learns_splitters(cv, tested):
    assert cc.train(lake(), kind="log-ratio", cv=cv).validation.n == tested


def test_the_studys_procedure_adds_rows_and_the_figure_matches_the_table():
    plain, paper = (cc.compare(lake(32), kinds=["svr", "ratio"], paper=paper) for paper in (False, True))
    models = paper.tables["models"]
    is_added = models.model.str.endswith("(study)")
    assert set(models.model[is_added]) == {"svr (study)", "ratio (study)"}
    pd.testing.assert_frame_equal(models[~is_added].reset_index(drop=True), plain.tables["models"])
    shown, points = models[models.split == paper.split].set_index("model"), paper.points
    for name in points.columns[2:]:
        assert metrics(points[name].to_numpy(), points.measured.to_numpy())["mdsa"] == shown.mdsa[name]


@pytest.mark.parametrize(
    ("version", "digest"),
    [
        (1, "57e89cecf2031eaa571d029b6ff38b7f22098fd72415fe5bdf19d1bb891ec648"),
        (2, "350a1f13fa1e1d81905dc5d81bd414621368d656e75ce7a30c165bfd7c9a5e5c"),
    ],
)
def test_stored_model_files_open_predict_the_same_and_keep_their_digest(version, digest):
    model = cc.load_model(STORED / f"model-{version}.safetensors")
    assert model.digest == digest
    np.testing.assert_allclose(model.predict(TWO_SPECTRA), [15.158254, 45.834969], rtol=1e-6)
    assert (model.samples, model.simulated, model.trained_as) == (60, True, "gbdt-paper on samples 0123abcd")
    assert model.validation["mdsa"] == pytest.approx(24.34, abs=0.01)
    assert 0.7 < model.response.slope < 1 and 0.3 < model.levels.spread < 0.6
    assert replace(model, simulated=False).digest != digest
