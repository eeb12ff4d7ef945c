"""A job's model over its life: new samples, other kinds, corrected imagery, and what is claimed of it."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.field import write_samples
from support.lake import BANDS, chla, paint, snapshot, water

import chla_cloud as cc
from chla_cloud.models import fitting
from chla_cloud.products.validating import model_in_this_water

LEVELS = np.geomspace(2, 40, 12)


def a_year(lake, year=2021, *, factor=1.0, haze=0.0, bands=BANDS):
    """Twelve passes, and three samples on each that read `factor` times the simulated truth."""
    rows = []
    for month, concentration in enumerate(LEVELS, start=1):
        scene = paint(water(lake.grid.shape, concentration, bands), np.s_[:, :10], "plants")
        scene["blue"] += haze
        lake.add(f"{year}-{month:02}-10", scene)
        rows += [
            (f"s{row}", f"{year}-{month:02}-10", row, 40, factor * concentration) for row in (10, 30, 50)
        ]
    return rows


def calibrated(lake, rows):
    return write_samples(lake, rows) | {"model": "svr"}


def test_new_samples_are_scored_and_the_model_holds_until_a_rebuild(lake, caplog):
    rows = a_year(lake)
    settings = calibrated(lake, rows)
    cube = lake.mapped(**settings)
    np.testing.assert_allclose(cube.chla[1:-1, 30, 60], LEVELS[1:-1], rtol=0.15)
    assert (cube.chla_low < cube.chla_high).sum() == cube.chla.count()
    own = cc.validate(lake.job(**settings))
    assert (own.trained_on.n, own.independent.n, own.advice) == (36, 0, "")

    write_samples(lake, [*rows, *a_year(lake, 2022, factor=3), ("late", "2026-03-01", 10, 40, 7)])
    with caplog.at_level(logging.WARNING):
        assert cc.run(lake.job(**settings))["model"]["sha256"] == cube.model_sha256
    assert "Training again would help" in caplog.text
    scores = cc.validate(lake.job(**settings))
    assert (scores.trained_on.n, scores.independent.n, scores.independent.dates) == (36, 36, 12)
    assert scores.independent.bias == pytest.approx(-200, abs=15)
    claim = model_in_this_water(lake.job(**settings)).accuracy
    assert f"off by {scores.independent.mdsa:.0f}%" in claim
    assert f"off by {scores.independent.mdsa:.0f}%" in (lake.folder / "out/report.html").read_text("utf-8")

    assert chla("map", lake.job_file(**settings), "--reprocess").exit_code == 0
    assert cc.load_model(lake.folder / "out/model.safetensors").samples == 72
    (earlier,) = (lake.folder / "out/trained_models").iterdir()
    assert cc.load_model(earlier).digest == cube.model_sha256


def test_samples_whose_values_are_corrected_call_for_training_again(lake):
    rows = a_year(lake)
    job = lake.job(**calibrated(lake, rows))
    cc.map(job)
    write_samples(lake, [(*row[:-1], 2 * row[-1]) for row in rows])
    assert "may have been corrected" in cc.validate(job).advice


def test_a_new_pass_fits_no_model(lake, monkeypatch):
    settings = calibrated(lake, a_year(lake))
    cc.run(lake.job(**settings))
    lake.add("2022-01-10")
    for module in ("recipes", "blend"):
        monkeypatch.setattr(f"chla_cloud.models.{module}.{fitting.fit_regression.__name__}", None)
    assert cc.run(lake.job(**settings))["counts"]["mapped"] == 1


def test_no_command_replaces_a_model_that_is_in_use_or_was_saved(lake):
    job_file = lake.job_file(**calibrated(lake, a_year(lake)))

    def train(kind):
        file = lake.folder / json.loads(chla("train", job_file, "--kind", kind, "--json").stdout)["file"]
        return file, file.read_bytes()

    saved = dict([train("log-ratio"), train("svr")])
    assert chla("map", job_file).exit_code == 0
    in_use = lake.folder / "out/model.safetensors"
    assert in_use.read_bytes() == list(saved.values())[1]
    saved |= dict([(in_use, in_use.read_bytes()), train("ratio")])
    assert chla("map", job_file).exit_code == 0
    assert {file: file.read_bytes() for file in saved} == saved
    assert len(set(saved.values())) == 3


def test_a_rebuild_trains_on_the_imagery_as_it_is_now(lake):
    settings = calibrated(lake, a_year(lake, haze=0.008))
    lake.mapped(**settings)
    lake.items.clear()
    a_year(lake)
    cc.map(lake.job(**settings), reprocess=True)
    assert (
        cc.open_cube(lake.folder / "out").model_sha256 == lake.mapped(**settings, output="fresh").model_sha256
    )


def test_validate_takes_the_median_of_the_box_and_changes_nothing(lake):
    scene = lake.scene(np.random.default_rng(0).uniform(4, 16, lake.grid.shape))
    paint(scene, np.s_[:5, 60:], "cloud")
    lake.add("2021-06-10", scene)
    values = lake.mapped().chla[0].values
    rows = [
        ("a", "2021-06-10", 30, 40, 6),
        ("edge", "2021-06-11", 59, 30, 9),
        ("clouded", "2021-06-10", 3, 70, 5),
    ]
    write_samples(lake, [*rows, ("late", "2021-06-20", 30, 40, 5), ("elsewhere", "2021-06-10", 900, 40, 5)])
    before = snapshot(lake.folder / "out")
    result = chla("validate", lake.job_file(), "--samples", lake.folder / "samples.csv", "--json")
    table = pd.DataFrame(json.loads(result.stdout)["matchups"])
    assert table.station.tolist() == ["a", "edge"]
    np.testing.assert_allclose(
        table.predicted, [np.median(values[29:32, 39:42]), np.median(values[58:, 29:32])]
    )
    assert snapshot(lake.folder / "out") == before

    write_samples(lake, rows[2:])
    for arguments, remedy in (
        ((), "--samples"),
        (("--samples", lake.folder / "samples.csv"), "widen `matchup`"),
    ):
        refused = chla("validate", lake.job_file(), *arguments)
        assert (refused.exit_code, remedy in refused.stderr) == (2, True)


def test_a_job_gets_samples_is_pinned_and_loses_them(lake, caplog):
    bands = dict.fromkeys([*BANDS, *cc.load_model("general", sensor="sentinel-2").bands])
    samples = write_samples(lake, a_year(lake, bands=bands)) | {"model": "auto"}
    out = lake.folder / "out"

    def run(reprocess=False, **settings):
        caplog.clear()
        record = cc.run(lake.job(**{"model": "auto"} | settings), reprocess=reprocess)
        assert cc.status(lake.job(**{"model": "auto"} | settings))["report"] == "done"
        return record["model"]["sha256"], " ".join(record["differences"])

    general, differences = run()
    assert not differences
    state = cc.status(lake.job(**samples))
    assert (state["analysis"], state["reasons"]["analysis"]) == ("stale", ["the validation is missing"])
    for _ in range(2):
        model, differences = run(**samples)
        assert model == general and "keeps the general model" in differences
        assert caplog.text.count("To calibrate it") == 1

    calibrated, differences = run(reprocess=True, **samples)
    assert calibrated != general and not differences and "To calibrate it" not in caplog.text
    assert run(**samples | {"model": "out/model.safetensors"}) == (calibrated, "")

    model, differences = run()
    assert model == calibrated and "samples, which the job no longer names" in differences
    assert not (out / "validation.csv").exists()
    assert "field_percent_per_year" not in pd.read_csv(out / "zone_trends.csv").dropna(axis=1)
    assert not (out / ".state/edited").exists()


def test_the_scores_of_some_years_are_those_of_a_fresh_run_of_them(lake):
    """The last sample is of the chosen dates, and its only pass is not."""
    rows = [*a_year(lake, 2021), *a_year(lake, 2022, factor=5)[:-3], ("eve", "2022-01-09", 30, 40, 5)]
    whole = write_samples(lake, rows) | {"model": "oc2.safetensors"}
    cc.load_model("oc2", sensor="sentinel-2").save(lake.folder / "oc2.safetensors")
    some = whole | {"dates": ["2021-01-01", "2022-01-09"]}
    for job in (lake.job(**whole), lake.job(**some, output="fresh")):
        cc.map(job)
        cc.analyse(job)

    def claim(folder):
        return xr.open_zarr(lake.folder / folder / "summary.zarr").accuracy

    cc.analyse(lake.job(**some), output=lake.folder / "apart")
    assert claim("apart") == claim("fresh") != claim("out")
    scores = cc.validate(lake.job(**some))
    assert (scores.samples, scores.independent.n) == (37, 36)
    cc.analyse(lake.job(**some))
    assert (lake.folder / "out/validation.csv").read_text() == (
        lake.folder / "fresh/validation.csv"
    ).read_text()
    with pytest.raises(cc.InputError, match="within the job's `dates`"):
        cc.validate(lake.job(**whole, dates=[2018, 2019]))
