"""Every kind of pixel model: its file against its library, its formula against a hand calculation."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.job.sensors import SENTINEL_2
from chla_cloud.models import fitting
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.estimators import standardised
from chla_cloud.models.folds import make_folds
from chla_cloud.models.recipes import METHODS
from chla_cloud.models.studies import paper

BANDS = ("blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir08", "swir16")


def samples(count, seed=0):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count) // 4 * 20, "D")
    return simulated_samples(BANDS, count, seed).assign(date=dates, station=np.arange(count) % 4)


def error(model, table):
    return np.median(np.abs(np.log(np.maximum(model.predict(table), 0.01) / table.chla)))


@pytest.mark.parametrize("kind", ["gbdt", "rf", "xgboost", "svr", "mlp", "empirical", "fai", "log-ratio"])
def test_a_loaded_model_equals_its_library_and_maps(kind, tmp_path):
    training, unseen = samples(80), samples(600, seed=1)
    cc.train(training, kind=kind).save(tmp_path / "model.safetensors")
    model = cc.load_model(tmp_path / "model.safetensors")

    values = TrainingSet.from_table(unseen, SENTINEL_2).values(model.estimator.features)
    estimator, learner = model.estimator, METHODS[kind].learner or fitting.LINEAR
    seen = TrainingSet.from_table(training, SENTINEL_2).values(estimator.features)
    target = np.log(training.chla.to_numpy()) if estimator.log_target else training.chla.to_numpy()
    level, spread = (target.mean(), target.std()) if learner.is_smooth else (0, 1)
    if learner.is_smooth:
        seen, values = (standardised(part.T, estimator.scaling).T.astype(float) for part in (seen, values))
    library = learner.make(learner.settings, seen, target, 0).fit(seen, (target - level) / spread)
    expected = level + spread * library.predict(values)
    expected = np.exp(expected) if model.estimator.log_target else expected
    np.testing.assert_allclose(model.predict(unseen), expected, rtol=1e-5, atol=2e-5)

    image = xr.Dataset({band: (("y", "x"), unseen[band].to_numpy().reshape(20, 30)) for band in BANDS})
    mapped = cc.predict(image.chunk(x=8), model, mask=False).chla.values.ravel()
    np.testing.assert_allclose(mapped, np.maximum(expected, 0.01), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "sensor", "expected"),
    [
        ("oc2", "landsat", 1.5765),  # blue equals green, which leaves 10 ** 0.1977
        ("oc2", "sentinel-2", 1.7334),
        ("oc3", "landsat", 0.50963),  # coastal is twice green
        ("oc3", "sentinel-2", 0.47361),
        ("ndci", "sentinel-2", 39.035),
        ("moses", "sentinel-2", 54.046),
        ("gilerson", "sentinel-2", 53.213),
        ("gons", "sentinel-2", 51.484),
    ],
)
def test_published_algorithms_by_hand(name, sensor, expected, tmp_path):
    table = pd.DataFrame(
        [{"coastal": 0.04, "blue": 0.02, "green": 0.02, "red": 0.02, "rededge1": 0.03, "rededge3": 0.01}]
    )
    cc.load_model(name, sensor=sensor).save(tmp_path / "model.safetensors")
    assert cc.load_model(tmp_path / "model.safetensors").predict(table) == pytest.approx(expected, rel=1e-3)


def test_a_formula_gives_no_value_where_it_is_undefined():
    image = xr.Dataset({"red": ("x", [0.02, 0.02]), "rededge1": ("x", [0.005, 0.03])})
    result = cc.predict(image, cc.load_model("gilerson", sensor="sentinel-2"))
    assert result.flags.values.tolist() == [cc.Flag.bad_reflectance, 0]
    assert result.chla.isnull().values.tolist() == [True, False]
    with pytest.raises(cc.InputError, match="Landsat lacks"):
        cc.load_model("ndci", sensor="landsat")


def test_auto_is_accurate_and_its_interval_covers_new_samples():
    training, unseen = samples(200), samples(2000, seed=1)
    model = cc.train(training)
    assert error(model, unseen) < 0.8 * error(cc.train(training, kind="gbdt-paper"), unseen)
    assert 0.85 <= (unseen.chla / model.predict(unseen)).between(*model.interval).mean() <= 0.95
    assert (model.validation["held_out"], model.validation["beats_baseline"]) == ("date", True)
    assert model.validation["skill_in_time"] > 0.9


def test_a_satellite_that_knows_nothing_is_said_not_to_beat_the_baseline(caplog):
    table = samples(100)
    table["chla"] = (1 + 3 * table.station) * np.random.default_rng(0).lognormal(0, 0.2, 100)
    model = cc.train(table, kind="svr")
    assert "does NOT beat" in caplog.text
    assert "does not beat" in model.caution


def test_a_dozen_samples_recalibrate_the_general_model_only_on_request():
    general, few, unseen = cc.load_model("general", sensor="sentinel-2"), samples(12), samples(300, seed=1)
    few["chla"], unseen["chla"] = 3 * general.predict(few), 3 * general.predict(unseen)
    model = cc.train(few, start_from="general")
    assert (model.kind, model.calibrated) == ("general-recalibrated", True)
    assert error(model, unseen) < 1e-3
    assert cc.train(few).kind == "auto"


def test_folds_never_split_a_group():
    groups = np.random.default_rng(0).integers(0, 17, 200)
    folds = make_folds(groups)
    assert (np.sum([fold.held for fold in folds], axis=0) == 1).all()
    assert not any(set(groups[held]) & set(groups[seen]) for seen, held in folds)


def test_censored_values_are_fitted_near_what_they_hide():
    table = samples(400).assign(chla=np.random.default_rng(0).lognormal(1, 0.4, 400))
    limit = table.chla.quantile(0.3)
    reported = table.assign(chla=table.chla.clip(lower=limit), censored=table.chla < limit)
    fitted = TrainingSet.from_table(reported, SENTINEL_2).chla[reported.censored]
    assert np.log(fitted).mean() == pytest.approx(np.log(table.chla[reported.censored]).mean(), abs=0.06)


def test_the_papers_procedure_finds_a_planted_feature():
    table = samples(100)
    table["chla"] = 20 + 300 * (table.green - table.red)
    table.loc[0, "chla"] = 900
    kept = paper.without_outliers(TrainingSet.from_table(table, SENTINEL_2))
    assert kept.chla.max() < 900
    best = paper.rank_features(kept).iloc[0]
    assert (str(best.feature), best.r) == ("green - red", pytest.approx(1))
    model = cc.train(table, kind="svr", remove_outliers=True, screen_features=True, grid_search=True)
    assert str(model.estimator.features[0]) == "green - red"
    assert error(model, table) < 0.02


def test_shap_values_equal_the_shap_librarys():
    import shap

    table = samples(40)[["blue", "green", "red", "rededge1", "chla"]]
    model = cc.train(table, kind="svr")
    spectra = table[list(model.bands)]
    explainer = shap.ExactExplainer(
        lambda rows: model.predict(pd.DataFrame(rows, columns=model.bands)), spectra.to_numpy()
    )
    expected, shares = explainer(spectra.to_numpy()).values, cc.explain(model, table, rounds=400)
    assert np.abs(shares.to_numpy() - expected).mean() < 0.05 * np.abs(expected).mean()
    np.testing.assert_allclose(
        shares.sum(axis=1) + shares.attrs["mean_prediction"], model.predict(table), rtol=1e-4
    )
