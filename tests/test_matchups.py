import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from support.field import write_samples
from support.lake import Lake, chla, paint

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.imagery.blocks import PlainFile


def test_every_sample_is_matched_or_accounted_for(lake):
    lake.add("2021-01-10")
    scene = paint(
        lake.scene(np.random.default_rng(0).uniform(8, 9, lake.grid.shape)), np.s_[:5, 60:], "cloud"
    )
    for band in ("blue", "green", "red"):
        scene[band][40:43, 60] *= 2
    lake.add("2021-06-10", scene)
    settings = write_samples(
        lake,
        [
            ("kept", "2021-06-10", 30, 40, 6),
            ("kept", "2021-06-10", 30, 40, 8),
            ("kept", "2021-06-11", 30, 40, 99),
            ("day after", "2021-06-11", 20, 20, 5),
            ("late", "2021-06-13", 50, 20, 5),
            ("afternoon", "2021-06-10 15:00", 50, 30, 5),
            ("ashore", "2021-06-10", 30, 11, 5),
            ("clouded", "2021-06-10", 3, 70, 5),
            ("patchy", "2021-06-10", 41, 60, 5),
            ("elsewhere", "2021-06-10", 900, 60, 5),
            ("old", "1999-06-10", 30, 40, 5),
        ],
    )
    job = lake.job(**settings)
    table = cc.matchups(job)
    summary = table.attrs["summary"]
    assert table[["station", "chla", "days_apart"]].values.tolist() == [["day after", 5, 1], ["kept", 7, 0]]
    assert list(summary["removed"].values()) == [1, 1, 2, 1, 1, 1, 1, 1]
    assert summary["by_window_days"] == {0: 2, 1: 3, 3: 4}
    assert summary["by_season"] == {"DJF": 0, "MAM": 0, "JJA": 2, "SON": 0}

    mapped = cc.open_reflectance(job).green[1].values
    assert table.green[1] == np.median(mapped[29:32, 39:42])
    assert np.array_equal(table.patch[0]["green"], mapped[13:28, 13:28])
    assert "the season DJF, MAM, SON" in chla("matchup", lake.folder / "job.yaml").stderr


def test_a_sonde_gives_the_reading_nearest_the_pass_or_the_nights(lake):
    lake.add("2021-06-10")
    times = pd.date_range("2021-06-09 00:10", "2021-06-11", freq="30min")
    settings = write_samples(
        lake, [("buoy", time, 30, 40, 100 * time.day + time.hour + time.minute / 60) for time in times]
    )
    assert cc.matchups(lake.job(**settings)).time.tolist() == [pd.Timestamp("2021-06-10 10:40")]
    (night,) = cc.matchups(lake.job(**settings, matchup={"reading": "night"})).chla
    assert night == pytest.approx(1000.9, abs=0.1)  # the median of 22:00 to 04:00


def test_no_block_is_decoded_twice_and_a_rerun_reads_only_what_is_new(tmp_path, monkeypatch):
    lake = Lake(tmp_path, 1100, 600)
    lake.add("2021-06-10")
    random = np.random.default_rng(0)
    rows = [
        (f"s{i}", day, random.integers(10, 1090), random.integers(20, 590), 5)
        for day in ("2021-06-10", "2021-07-10")
        for i in range(40)
    ]
    settings = write_samples(lake, rows) | {"mask": {"water": "area.geojson"}}  # so that no vote reads blocks
    decoded, decode = Counter(), PlainFile._decode
    monkeypatch.setattr(
        PlainFile, "_decode", lambda file, key: decoded.update([(file, key)]) or decode(file, key)
    )
    assert len(cc.matchups(lake.job(**settings))) == 40
    lake.add("2021-07-10")
    assert len(cc.matchups(lake.job(**settings))) == 80
    assert set(decoded.values()) == {1}
    assert len({file for file, _ in decoded}) == 2 * len(lake.items[0]["assets"])


def test_swapped_samples_are_refused(lake):
    lake.add("2021-06-10")
    (lake.folder / "samples.csv").write_text("station,date,lat,lon,chla\na,2021-06-10,3.01,39.74,5\n")
    result = chla("run", lake.job_file(samples="samples.csv", model="auto"))
    assert (result.exit_code, "swapped" in result.stderr) == (2, True)


def test_a_ready_made_table_trains_compares_and_explains_without_imagery(lake):
    table = simulated_samples(("blue", "green", "red", "rededge1"), 60).set_axis(
        ["B2", "B3", "B4", "B5", "Chl-a (mg/L)"], axis=1
    )
    table["Chl-a (mg/L)"] /= 1000
    table["Date"] = (
        pd.date_range("2020-01-13", periods=20, freq="MS").shift(14, "D").repeat(3).strftime("%d.%m.%Y")
    )
    table.to_csv(lake.folder / "table.csv", sep=";", decimal=",", index=False)
    job = lake.job_file(samples="table.csv", model="svr")
    trained = json.loads(chla("train", job, "--json").stdout)
    assert (trained["n"], trained["held_out"]) == (60, "date")
    assert 30 < cc.load_model(lake.folder / "out/model.safetensors").chla_range[1] < 60

    tables = json.loads(
        chla("compare", job, "--paper", "--kinds", "gbdt-paper,ratio,log-ratio", "--json").stdout
    )
    assert set(tables) == {"statistics", "outliers", "features", "feature_steps", "grid_search", "models"}
    figures = pd.DataFrame(tables["models"]).set_index(["split", "model"]).mdsa
    assert set(figures.index.levels[0]) == {"held-out dates", "random folds", "random 70/30"}
    assert figures["held-out dates", "log-ratio"] < figures["held-out dates", "station climatology"]
    assert set(json.loads(chla("explain", job, "--json").stdout)) == {"blue", "green", "red", "rededge1"}
    for name in ("compare/models.csv", "compare/predicted.png", "compare/spectra.png", "explain/shap.png"):
        assert (lake.folder / "out" / name).stat().st_size > 500


def test_samples_far_from_every_pass_give_an_account_and_no_model(lake):
    lake.add("2021-06-10")
    job = lake.job_file(**write_samples(lake, [("a", "2021-01-10", 30, 40, 5)]))
    assert json.loads(chla("matchup", job, "--json").stdout)["removed"]["no pass in the time window"] == 1
    result = chla("run", job)
    assert (result.exit_code, "widen `matchup`" in result.stderr) == (2, True)
