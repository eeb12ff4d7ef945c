"""A job's model over its life: new samples, other kinds, corrected imagery, and what is claimed of it."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from support.field import write_samples
from support.lake import chla, paint, snapshot

import chla_cloud as cc
from chla_cloud.models import fitting
from chla_cloud.products.validating import model_in_this_water

LEVELS = np.geomspace(2, 40, 12)


def a_year(lake, year=2021, *, factor=1.0, haze=0.0):
    """Twelve passes, and three samples on each that read `factor` times the simulated truth."""
    rows = []
    for month, concentration in enumerate(LEVELS, start=1):
        scene = lake.scene(concentration)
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
