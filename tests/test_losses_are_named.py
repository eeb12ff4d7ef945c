"""What a cube lacks is named wherever it is read, and nothing that it holds is called lacking."""

import shutil

import pytest
from support.field import write_samples
from support.lake import same_days

import chla_cloud as cc
from chla_cloud.cluster import KilledError, Workers


def test_the_gaps_are_those_of_the_cube(lake, caplog):
    for month in (1, 4, 7):
        lake.add(f"2021-{month:02}-01")
    cc.map(lake.job(dates=[2021, 2021]))
    del lake.items[:2]
    caplog.clear()
    assert cc.map(lake.job(dates=[2021, 2021]))["search"]["gaps"] == [["2021-07-02", "2021-12-31"]]
    assert caplog.text.count("No passes") == 1
    assert "No passes from 2021-07-02 to 2021-12-31. Means" in caplog.text


def test_a_day_that_was_damaged_while_set_aside_is_mapped_again(lake):
    lake.add("2020-06-01")
    lake.add("2021-06-01")
    whole = lake.mapped()
    cc.map(lake.job(dates=[2018, 2020]))
    shutil.rmtree(lake.folder / "out/.state/set-aside/2021-06-01/chla")
    same_days(lake.mapped(), whole)


@pytest.mark.parametrize("is_cut", [False, True])
def test_lost_coordinates_mask_and_records_are_never_read_as_zeros(lake, is_cut):
    lake.add("2021-06-01")
    whole, job = lake.mapped(), lake.job()
    for name in ("x/c/0", "time/c/0", "surface/c/0/0", *(() if is_cut else ("utc_time/c/0", "method/c/0"))):
        file = lake.folder / "out/chla.zarr" / name
        if is_cut:
            file.write_bytes(file.read_bytes()[:20])
        else:
            file.unlink()
        with pytest.raises(cc.UnfinishedError, match="chla map"):
            cc.open_cube(job)
        assert cc.status(job)["cube"] == "stale"
        assert lake.mapped().equals(whole)


def test_a_damaged_day_is_never_scored_or_exported(lake):
    lake.add("2021-06-01")
    lake.add("2021-07-01")
    samples = write_samples(lake, [("a", f"2021-0{month}-01", 30, 40, 8) for month in (6, 7)])
    job = lake.job(**samples | {"model": "model.safetensors"})
    cc.map(job)
    cc.analyse(job)
    shutil.rmtree(min((lake.folder / "out/chla.zarr/chla/c").iterdir()))
    for read in (lambda: cc.validate(job), lambda: cc.export(job.output)):
        with pytest.raises(cc.UnfinishedError, match="2021-06-01"):
            read()


@pytest.mark.parametrize(
    ("task", "message"),
    [("survey_tile", "find the water"), ("map_tiles", "2021-06-01"), ("_analyse_region", "row 0, column 0")],
)
def test_a_task_that_killed_its_workers_is_named_and_not_tried_here(lake, monkeypatch, task, message):
    run, tried = Workers.run, []

    def dying(self, function, shared, tasks, *demand):
        if function.__name__ != task:
            yield from run(self, function, shared, tasks, *demand)
            return
        for one in tasks:
            tried.append(one)
            yield one, KilledError("its workers died")

    lake.add("2021-06-01")
    with monkeypatch.context() as patch:
        patch.setattr(Workers, "run", dying)
        with pytest.raises(cc.UnfinishedError, match=f"{message}.*its workers died"):
            cc.map(lake.job())
            cc.analyse(lake.job())
    assert len(tried) == 1
    assert cc.map(lake.job())["counts"]["observed"] == 1
