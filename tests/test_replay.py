"""Real spectra in a known order. benchmarks/replay.py does the same for more waters and splits."""

from pathlib import Path

import pandas as pd
import pytest

import chla_cloud as cc


@pytest.fixture
def benchmarks(real_data, monkeypatch):
    monkeypatch.setenv("CHLA_TEST_DATA", str(real_data))
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")


def test_replayed_trends_come_back_in_field_terms(benchmarks):
    from replay import level_scores, replayed, scores
    from replay_waters import halves, water_table

    found = []
    for water in ("Mattamuskeet", "Smith Mountain, lower", "Lake Erie"):
        seen, unseen = halves(water_table(water), seed=0)
        model = cc.train(seen)  # the shipped general model has seen the first two
        found.append(replayed(model, unseen.assign(predicted=model.predict(unseen)), seed=0))
    zones = pd.concat(found, ignore_index=True)
    figures = scores(zones)
    assert figures["mapped covered"] < 75 and figures["mapped ratio"] < 0.6
    assert figures["rated"] > 60 and figures["covered"] >= 85
    assert figures["wrongly stable"] <= 3 and figures["false trends"] <= 7
    assert 0.65 < figures["rate ratio"] < 1.35
    assert level_scores(zones)["mean"] == pytest.approx(1, abs=0.15)
