"""A job's life: after any history, its cube is that of a fresh run, or the run says what differs."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from support.histories import History, check_against_a_fresh_run
from support.lake import BANDS, chla, paint, same_days

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples
from chla_cloud.imagery.grid import Window


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_history(tmp_path, seed):
    history = History(tmp_path, seed)
    check_against_a_fresh_run(history, history.live(6, cc.map), cc.map)


def test_days_that_the_job_rules_out_leave_and_come_back_without_their_imagery(lake):
    for day, cloud in (("2020-06-01", 0), ("2021-06-01", 50), ("2022-06-01", 0)):
        lake.add(day, lake.scene(cloud + 3), **{"eo:cloud_cover": cloud})
    whole = lake.mapped()
    for item in lake.items[1:]:
        shutil.rmtree(lake.file(item, "B04").parent)
    del lake.items[1:]
    assert lake.mapped(scenes={"max_cloud": 20}).time.dt.year.values.tolist() == [2020, 2022]
    assert lake.mapped(dates=[2018, 2021]).time.dt.year.values.tolist() == [2020, 2021]
    same_days(lake.mapped(), whole)


def test_an_earlier_period_maps_only_the_earlier_passes(lake):
    for day in ("2020-06-01", "2021-06-01"):
        lake.add(day, lake.scene(int(day[3]) + 3))
    cc.map(lake.job(dates=[2021, 2025]))
    assert cc.map(lake.job())["counts"] == {"observed": 2, "mapped": 1, "withdrawn": 0, "failed": 0}
    same_days(cc.open_cube(lake.folder / "out").load(), lake.mapped(output="fresh"))


def test_reprocess_maps_unlisted_passes_from_their_links_or_keeps_the_old_cube(lake):
    dropped = lake.add("2020-06-01")
    lake.add("2021-06-01")
    whole = lake.mapped()
    del lake.items[0]
    record = cc.map(lake.job(), reprocess=True)
    assert record["counts"]["mapped"] == 2 and "no longer lists: 2020-06-01" in record["differences"][0]
    lake.file(dropped, "B04").unlink()
    result = chla("map", lake.job_file(), "--reprocess")
    assert result.exit_code == 1 and "2020-06-01" in result.stderr and "old cube stays" in result.stderr
    same_days(cc.open_cube(lake.folder / "out").load(), whole)
    assert lake.mapped(scenes={"exclude": ["2020-06-01"]}).sizes["time"] == 1


def test_imagery_that_is_corrected_in_place_is_mapped_again_and_a_copy_is_not(lake):
    lake.add("2021-06-01", lake.scene(4))
    lake.mapped()
    shutil.move(lake.folder / "a", lake.folder / "b")
    shutil.copytree(lake.folder / "b", lake.folder / "a", copy_function=shutil.copy)
    assert cc.map(lake.job())["counts"]["mapped"] == 0
    lake.items.clear()
    lake.add("2021-06-01", lake.scene(20))
    assert lake.mapped().chla.mean() == pytest.approx(20, rel=0.2)


def test_an_area_saved_with_six_decimals_is_the_same_and_one_more_pond_is_not(lake):
    def save(*ponds, decimals):
        shape = shapely.union_all([lake.grid.outline(pond) for pond in ponds])
        rounded = shapely.transform(shape, lambda points: points.round(decimals))
        (lake.folder / "ponds.geojson").write_text(shapely.to_geojson(rounded))
        return lake.job_file(area="ponds.geojson")

    lake.add("2021-06-01")
    ponds = Window(2, 20, 12, 30), Window(45, 60, 55, 75)
    assert [chla("map", save(*ponds, decimals=decimals)).exit_code for decimals in (12, 6)] == [0, 0]
    refused = chla("map", save(*ponds, Window(30, 40, 31, 41), decimals=12))
    assert refused.exit_code == 2 and "area changed" in refused.stderr


def test_a_damaged_day_is_named_and_mapped_again(lake):
    for month in (1, 2, 3):
        lake.add(f"2021-0{month}-01", lake.scene(5 * month))
    whole, out = lake.mapped(), lake.folder / "out"
    (out / "chla.zarr/chla/c/1096/0/0").unlink()
    os.truncate(out / "chla.zarr/flags/c/1127/0/0", 30)
    shutil.rmtree(out / "water.zarr")
    assert cc.status(lake.job())["damaged"] == ["2021-01-01", "2021-02-01"]
    for command in ("analyse", "map"):
        result = chla(command, lake.job_file())
        assert "2021-01-01, 2021-02-01" in result.stderr and result.exit_code == (command == "analyse")
    same_days(cc.open_cube(out).load(), whole)

    shard = out / "chla.zarr/chla/c/1155/0/0"
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(cc.UnfinishedError, match=r"2021-03-01 are damaged\. Delete .*chla/c/1155"):
        cc.open_cube(out).load()


@pytest.mark.skipif(os.name == "nt", reason="it follows files by their inodes")
def test_a_day_has_reached_the_disk_before_it_is_marked_observed(lake, monkeypatch):
    synced, unsynced, fsync, rename = set(), [], os.fsync, os.replace
    cube = lake.folder / "out/chla.zarr"

    def replace_file(source, target):
        if str(target) == str(cube / "observed/c/0"):
            files = [source, *(path for path in cube.rglob("*") if path.is_file())]
            unsynced.append([path for path in files if os.stat(path).st_ino not in synced])  # noqa: PTH116
        rename(source, target)

    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor)
    )
    monkeypatch.setattr(os, "replace", replace_file)
    lake.add("2021-01-01")
    assert lake.mapped().chla.count()
    assert unsynced == [[]]


def test_a_broken_scene_holds_back_only_its_own_water(lake):
    lake.add("2021-01-01")
    half, scene = replace(lake.grid, height=30), {band: values[:30] for band, values in lake.scene().items()}
    lake.add("2021-02-01", scene, grid=half)
    path = lake.file(
        lake.add("2021-02-01", scene, grid=replace(half, north=half.north - 600), name="b"), "B04"
    )
    path.rename(lake.folder / "away")
    for _ in range(2):
        result = chla("map", lake.job_file())
        assert result.exit_code == 1 and "2021-02-01" in result.stderr
        assert cc.open_cube(lake.folder / "out").chla[1].count() == 30 * 67
    (lake.folder / "away").rename(path)
    same_days(lake.mapped(), lake.mapped(output="fresh"))


def test_an_empty_cube_is_unfinished_and_the_mask_that_took_the_water_is_named(lake):
    lake.add("2021-01-01", paint(lake.scene(), np.s_[:], "cloud"), **{"eo:cloud_cover": 80})
    for _ in range(2):
        result = chla("run", lake.job_file())
        assert result.exit_code == 1 and "holds no value" in result.stderr and "`cloud`" in result.stderr
    lake.add("2021-02-01")
    hazy = {band: values + (0 if band == "scl" else 0.06) for band, values in lake.scene().items()}
    lake.add("2021-03-01", hazy)
    result = chla("map", lake.job_file())
    assert result.exit_code == 0 and "2021-01-01." not in result.stderr
    assert (
        "The `bright` mask took nearly all the water on 2021-03-01. The likely cause is sun glint"
        in result.stderr
    )


def test_new_samples_never_stop_a_run_and_new_training_settings_do(lake):
    lake.add("2021-01-01")
    samples = simulated_samples(BANDS[:-1], 80)
    samples[:60].to_csv(lake.folder / "samples.csv", index=False)
    settings = {"samples": "samples.csv", "model": "gbdt"}
    model = cc.map(lake.job(**settings))["model"]["sha256"]
    samples.to_csv(lake.folder / "samples.csv", index=False)
    lake.add("2021-02-01")
    assert cc.map(lake.job(**settings))["model"]["sha256"] == model
    with pytest.raises(cc.InputError, match=r"model \(from gbdt to gbdt with training.seed 3\)"):
        cc.map(lake.job(**settings, training={"seed": 3}))
    assert cc.map(lake.job(**settings), reprocess=True)["model"]["sha256"] != model


@pytest.mark.parametrize("name", ["zarr.json", "observed/c/0"])
def test_a_cube_with_a_damaged_description_is_rebuilt_with_its_unlisted_passes(lake, name):
    for day in ("2020-06-01", "2021-06-01"):
        lake.add(day)
    whole = lake.mapped()
    del lake.items[0]
    os.truncate(lake.folder / "out/chla.zarr" / name, 5)
    with pytest.raises(cc.InputError, match=r"is damaged.*--reprocess"):
        lake.mapped()
    cc.map(lake.job(), reprocess=True)
    same_days(cc.open_cube(lake.folder / "out").load(), whole)
