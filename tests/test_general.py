"""The general models, the pixels that they refuse, and `auto` built on them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.job.sensors import SENTINEL_2
from chla_cloud.models.validation import metrics

GREEN_WATER = {
    "coastal": 0.02,
    "blue": 0.022,
    "green": 0.036,
    "red": 0.02,
    "rededge1": 0.022,
    "rededge2": 0.01,
    "nir08": 0.006,
    "swir16": 0.003,
}


def general(sensor="sentinel-2"):
    return cc.load_model("general", sensor=sensor)


def mapped(model, *changes):
    spectra = pd.DataFrame([GREEN_WATER | change for change in changes])
    return cc.predict(spectra[list(model.bands)].to_numpy().T, model)


def simulated_lake(count, sensor="sentinel-2"):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count) // 4 * 10, "D")
    return simulated_samples(general(sensor).bands, count).assign(date=dates, station=np.arange(count) % 4)


@pytest.mark.parametrize(
    ("sensor", "change"),
    [
        ("sentinel-2", {"swir16": 0.032, "green": 0.08}),  # strong glint
        ("sentinel-2", {"swir16": 0.025}),  # glint nearly as bright as the water
        ("sentinel-2", {"rededge2": 0.0001}),  # clipped
        ("sentinel-2", dict.fromkeys(GREEN_WATER, 0.008)),  # no colour
        ("landsat", {"coastal": -0.015, "blue": -0.005}),
        ("landsat", {"red": 0.045}),  # sediment
    ],
)
def test_no_value_where_the_stated_error_does_not_hold_recalibrated_or_not(sensor, change, tmp_path):
    cc.train(simulated_lake(12, sensor), sensor, start_from="general").save(tmp_path / "few.safetensors")
    for model in (general(sensor), cc.load_model(tmp_path / "few.safetensors")):
        result = mapped(model, {}, change)
        assert result.chla.notnull().values.tolist() == [True, False]
        assert result.flags[1] == cc.Flag.bad_reflectance


def test_clear_landsat_water_may_be_negative_in_the_infrared():
    assert mapped(general("landsat"), {"red": -0.0004, "nir08": -0.001}).chla.notnull().all()


def test_a_model_of_the_samples_refuses_a_failed_blue_band():
    model = cc.train(simulated_lake(40), kind="svr")
    assert mapped(model, {}, {"blue": -0.002}).chla.notnull().values.tolist() == [True, False]


def test_tables_cubes_and_passes_allow_for_the_platform_alike():
    model, platforms = general(), ["sentinel-2a", "S2B", "sentinel-2a,sentinel-2b", "sentinel-2"]
    table = pd.DataFrame([GREEN_WATER] * 4).assign(platform=platforms)
    a, b, both, unknown = expected = model.predict(table)
    assert 1.08 < b / a < 1.2
    assert both == pytest.approx(np.sqrt(a * b))
    assert unknown == model.predict(table.drop(columns="platform"))[0]

    cube = xr.Dataset(
        {band: ("time", table[band]) for band in model.bands}, {"platform": ("time", platforms)}
    )
    np.testing.assert_allclose(cc.predict(cube.chunk(time=3), model).chla, expected, rtol=1e-6)
    spectra = table[list(model.bands)].to_numpy("float32").T.copy()
    one_pass = model.map_pixels(spectra, model.bands, np.zeros(4, "uint16"), platform="sentinel-2b")
    np.testing.assert_allclose(one_pass, b, rtol=1e-6)


@pytest.mark.parametrize("ratio", [1, 1.3])
def test_auto_learns_how_its_own_platforms_differ(ratio):
    table = simulated_lake(400)
    is_a = table.index // 4 % 2 == 0
    table = table.assign(platform=np.where(is_a, "sentinel-2a", "sentinel-2b"))
    table["chla"] /= np.where(is_a, ratio, 1)
    model = cc.train(table, start_from="general")
    factors = model.estimator.platform_factors
    assert factors["sentinel-2b"] / factors["sentinel-2a"] == pytest.approx(ratio, abs=0.07)
    # The general model, which does not suit these spectra, has next to no say.
    assert model.validation.mdsa < 12 and model.response.slope > 0.9


def test_auto_and_the_general_model_are_cheap_to_map():
    table = simulated_samples(SENTINEL_2.bands, 40)
    for model in (general(), cc.train(table)):
        assert not {"rededge3", "nir", "nir09", "swir22"} & set(model.bands)
        assert len(model.estimator.trees.leaves) <= 120 and len(model.estimator.features) <= 24


@pytest.mark.parametrize(
    ("sensor", "path", "at_most"),
    [
        ("sentinel-2", "erie-s2-l2a/Lake_erie_final.csv", 60),
        ("sentinel-2", "titicaca/table.csv", 90),
        ("landsat", "titicaca/table.csv", 150),
    ],
)
def test_on_lakes_that_it_has_not_seen(real_data, sensor, path, at_most):
    table = pd.read_csv(real_data / "tables" / path).rename(columns={"Chla": "chla"}).query("chla > 0")
    if "sensor" in table:
        table = table[table.sensor.str.startswith(sensor)].fillna({"coastal": 0.8 * table.blue})
    model = general(sensor)
    predicted = model.predict(table)
    assert metrics(predicted, table.chla.to_numpy())["mdsa"] <= at_most
    assert (table.chla / predicted).between(*model.interval).mean() >= 0.85
    assert "GLORIA" in model.credit


@pytest.mark.parametrize(
    ("name", "resolution", "limit"), [("s2_ocean_T22HBD_20210122", 1098, 3), ("s2_parana_8dates", 20, 10)]
)
def test_glint_is_not_mapped_as_a_bloom(real_data, tmp_path, name, resolution, limit):
    catalog = real_data / "imagery" / name / "items.json"
    area = pd.read_json(catalog, typ="series").features[0]["bbox"]
    job = cc.Job(
        area=area,
        dates=[2018, 2025],
        sensor="sentinel-2",
        output=str(tmp_path),
        resolution=resolution,
        catalog=str(catalog),
    )
    reflectance = cc.open_reflectance(job, bands=general().bands).load()
    chla = cc.predict(reflectance, general()).chla
    assert (chla > limit).sum() <= 0.01 * reflectance.green.count()
    assert reflectance.green.count() > 5000
