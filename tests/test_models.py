import json

import dask
import numpy as np
import pytest
import safetensors.numpy
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor
from support.lake import simulated_model

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2
from chla_cloud.models.features import Feature, compute_features, plan_features
from chla_cloud.models.trees.boosted import in_whole_units, predict_trees, trees_from_sklearn


def paper_values(table):
    b1, b2, b3, b4 = (table[band].to_numpy("float32") for band in ("coastal", "blue", "green", "red"))
    return np.column_stack([b4, b3 + b4, b3, b1 - b4, b2 + b4, b1 + b4, b2 - b4])


def as_image(table, rows):
    return xr.Dataset({name: (("y", "x"), table[name].to_numpy().reshape(rows, -1)) for name in table})


def test_the_papers_model_equals_scikit_learns():
    training, unseen = simulated_samples(LANDSAT.bands, 300), simulated_samples(LANDSAT.bands, 5000, seed=1)
    regressor = GradientBoostingRegressor(n_estimators=100, max_depth=3, learning_rate=0.1, random_state=0)
    regressor.fit(paper_values(training), training.chla)
    model = cc.train(training, sensor="landsat", kind="gbdt-paper")
    assert model.bands == ("coastal", "blue", "green", "red")
    np.testing.assert_allclose(
        model.predict(unseen), regressor.predict(paper_values(unseen)), rtol=1e-5, atol=1e-6
    )


@given(st.integers(0, 999), st.integers(1, 3), st.integers(2, 60))
def test_values_on_and_beside_a_threshold_split_as_in_scikit_learn(seed, depth, rows):
    random = np.random.default_rng(seed)
    regressor = GradientBoostingRegressor(n_estimators=20, max_depth=depth, random_state=0)
    regressor.fit(random.random((rows, 3), "float32"), random.random(rows) + 1)
    thresholds = np.concatenate([tree.tree_.threshold for (tree,) in regressor.estimators_]).astype("float32")
    edges = np.concatenate([thresholds, np.nextafter(thresholds, 9), np.nextafter(thresholds, -9)])
    values = random.choice(edges, (3, 700))
    bands = LANDSAT.bands[:3]
    plan = plan_features([Feature("band", (band,)) for band in bands], bands, LANDSAT)
    predicted = predict_trees(values, plan, *in_whole_units(trees_from_sklearn(regressor)))
    np.testing.assert_allclose(predicted, regressor.predict(values.T), rtol=1e-6)


def test_shape_features_by_hand_and_line_heights_ignore_glint():
    bands = "red", "rededge1", "rededge2"
    features = [Feature("normalised_difference", bands[:2]), Feature("line_height", bands)]
    spectra = np.array([[0.02, 0.05], [0.03, 0.06], [0.01, 0.04]])
    values = compute_features(spectra, plan_features(features, bands, SENTINEL_2))
    np.testing.assert_allclose(values, [[-0.2, -1 / 11], [(0.01 + 0.52 * 0.01) / 0.04] * 2], rtol=1e-3)


def test_a_model_file_is_the_same_model(tmp_path):
    model, table = simulated_model(), simulated_samples(SENTINEL_2.bands, 200, seed=1)
    model.save(tmp_path / "model.safetensors")
    loaded = cc.load_model(tmp_path / "model.safetensors")
    assert loaded.digest == model.digest
    assert np.array_equal(loaded.predict(table), model.predict(table))
    assert np.median(np.abs(np.log(loaded.predict(table) / table.chla))) < 0.2


def test_damaged_and_newer_model_files_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(simulated_model().to_bytes()[:-40])
    with pytest.raises(cc.InputError, match="damaged"):
        cc.load_model(path)
    safetensors.numpy.save_file({}, path, {"chla_cloud": json.dumps({"format_version": 99})})
    with pytest.raises(cc.InputError, match="newer"):
        cc.load_model(path)


def test_tables_may_number_their_bands_and_have_gaps():
    table = simulated_samples(("blue", "green", "red"), 50)
    table.loc[0, "red"] = np.nan
    model = cc.train(
        table.rename(columns={"blue": "B2", "green": "B03", "red": "Red", "chla": "Chla"}), kind="gbdt"
    )
    assert np.isnan(model.predict(table)).tolist() == [True] + [False] * 49


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda table: table.drop(columns="chla"), "gbdt", "needs a 'chla' column"),
        (lambda table: table.drop(columns="red"), "gbdt-paper", "lacks red"),
        (lambda table: table, "gbtd", "Did you mean 'gbdt'"),
        (lambda table: table * 10000, "gbdt", "stored values"),
        (lambda table: table[:3], "gbdt", "Only 3 rows"),
        (lambda table: table.assign(red="high"), "gbdt", "'red' holds text"),
    ],
)
def test_a_table_that_cannot_be_trained_on(change, kind, message):
    with pytest.raises(cc.InputError, match=message):
        cc.train(change(simulated_samples(("blue", "green", "red"), 50)), kind=kind)


def test_predict_is_lazy_and_the_same_for_every_form_of_cube():
    model = simulated_model()
    table = simulated_samples(model.bands, 600, seed=2).drop(columns="chla")
    expected, image = model.predict(table).reshape(20, 30), as_image(table, 20)
    with dask.config.set(scheduler=lambda *arguments, **options: pytest.fail("computed")):
        lazy = cc.predict(image.chunk(x=7).to_array("band").chunk(band=1).transpose("y", "x", "band"), model)
    for result in (lazy, cc.predict(image, model), cc.predict(image.to_array().values, model)):
        assert np.array_equal(result.chla, expected)
        assert (result.chla.dtype, result.flags.dtype) == ("float32", "uint16")


def test_predict_flags_missing_and_strange_pixels():
    model = simulated_model()
    table = simulated_samples(model.bands, 4, seed=2)
    table["red"] = [table.red[0], np.nan, 0.6, -0.1]
    result = cc.predict(as_image(table, 1), model)
    assert result.flags.values.tolist() == [
        [0, cc.Flag.no_data, cc.Flag.unlike_training, cc.Flag.bad_reflectance]
    ]
    assert result.chla.notnull().values.tolist() == [[True, False, True, False]]


def test_predict_refuses_stored_values_and_the_other_sensor():
    model = simulated_model()
    image = as_image(simulated_samples(model.bands, 4), 1)
    for cube, message in (
        ((image * 1e4).astype("uint16"), "whole numbers"),
        (image * 1e4, "stored values"),
        (image.assign_coords(platform="landsat-8"), "trained for sentinel-2"),
        (image.drop_vars("red"), "lacks red"),
    ):
        with pytest.raises(cc.InputError, match=message):
            cc.predict(cube, model)
