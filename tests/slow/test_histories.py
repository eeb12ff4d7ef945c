"""After any history of runs and edits, the results equal a fresh run's, or the run says what differs."""

import pytest
from support.histories import History, check_against_a_fresh_run

import chla_cloud as cc


@pytest.mark.parametrize("seed", range(10, 18))
def test_the_cube(tmp_path, seed):
    history = History(tmp_path, seed)
    check_against_a_fresh_run(history, history.live(12, cc.map), cc.map)


@pytest.mark.parametrize("seed", [20, 21])
def test_the_statistics(tmp_path, seed):
    def map_and_analyse(job):
        record = cc.map(job)
        cc.analyse(job)
        return record

    history = History(tmp_path, seed)
    assert check_against_a_fresh_run(history, history.live(7, map_and_analyse), map_and_analyse)
    for name in ("masks.csv", "trend_classes.csv"):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "fresh" / name).read_text()
    assert cc.analyse(history.job()).equals(cc.analyse(history.job(output="fresh")))
