import json
from dataclasses import replace

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from distributed import Client
from support.lake import Lake, chla, paint, same_days, simulated_model, snapshot

import chla_cloud as cc
from chla_cloud.imagery.files import RasterFile


def test_plain_xarray_opens_a_daily_described_cube(lake):
    lake.add("2021-06-03")
    job = lake.job(dates=["2021-06-01", "2021-12-31"])
    cc.run(job)
    cube = xr.open_zarr(job.output / "chla.zarr")
    assert cube.time.dt.day.values.tolist() == [1, 2, 3]
    assert cube.coords["observed"].values.tolist() == [False, False, True]
    assert cube.chla[:2].isnull().all() and (cube.flags[:2] == cc.Flag.no_data).all()
    assert (cube.chla.dtype, cube.flags.dtype, cube.chla.units) == ("float32", "uint16", "mg m-3")
    assert cube.utc_time[2] == np.datetime64("2021-06-03T10:30")
    assert [cube[name].values[2] for name in ("platform", "baseline")] == ["sentinel-2a", "03.01"]
    for name in ("chla", "water", "trend", "seasons"):
        store = xr.open_zarr(job.output / f"{name}.zarr")
        assert (store.rio.crs, store.rio.transform()) == ("EPSG:32631", lake.grid.transform)
        assert store.attrs["format_version"] == (3 if name == "chla" else 1)
    record = json.loads((job.output / "run.json").read_text())
    assert record["model"]["sha256"] == cc.load_model(job.output / "model.safetensors").digest


def test_many_tiles_equal_predict_and_dry_ones_are_never_read(tmp_path, monkeypatch):
    lake = Lake(tmp_path, 1100, 2300)
    for month in (1, 2, 3):
        concentration = np.random.default_rng(month).uniform(2, 30, lake.grid.shape)
        scene = paint(lake.scene(concentration), np.s_[:, :1100], "plants")
        lake.add(f"2021-0{month}-01", paint(scene, np.s_[1022, 2046], "cloud"))
    job = lake.job()
    expected = cc.predict(cc.open_reflectance(job), simulated_model()).compute()

    columns, read = [], RasterFile.read
    monkeypatch.setattr(
        RasterFile, "read", lambda *arguments: columns.append(arguments[3]) or read(*arguments)
    )
    cube = lake.mapped()
    assert min(columns)[0] > 1000
    assert not (job.output / "chla.zarr/flags/c/1096/0/0").exists()
    np.testing.assert_allclose(cube.chla, expected.chla, rtol=5e-4)
    assert np.array_equal(cube.flags, expected.flags)
    assert (cube.flags[:, 1017:1028, 2041:2052] == cc.Flag.cloud).all()


def test_a_pass_under_cloud_reads_only_its_quality_band(lake):
    lake.add("2021-01-01")
    item = lake.add("2021-02-01", paint(lake.scene(), np.s_[:], "cloud"), **{"eo:cloud_cover": 50})
    for key in item["assets"].keys() - {"SCL"}:
        lake.file(item, key).unlink()
    assert (lake.mapped().flags[1, :, 13:] == cc.Flag.cloud).all()


def test_a_rerun_changes_nothing_and_adds_only_new_and_late_passes(lake):
    first = lake.add("2020-01-10", lake.scene(4))
    job = lake.job()
    cc.run(job)
    before, kept_open = snapshot(job.output), cc.open_cube(job.output)
    assert cc.run(job)["counts"]["mapped"] == 0
    assert snapshot(job.output) == before

    lake.add("2020-01-02", lake.scene(12))
    lake.add("2024-05-05", lake.scene(20))
    expected = lake.mapped(output="fresh")
    lake.file(first, "B04").unlink()
    assert cc.run(lake.job())["counts"] == {"observed": 3, "mapped": 2, "withdrawn": 0, "failed": 0}
    same_days(cc.open_cube(job.output).load(), expected)
    assert np.array_equal(kept_open.chla[0], expected.chla[1], equal_nan=True)
    assert xr.open_zarr(job.output / "trend.zarr").n.max() == 2


def test_a_day_is_redone_for_a_new_item_kept_when_unlisted_and_withdrawn_when_excluded(lake):
    lake.add("2021-01-01")
    half = replace(lake.grid, height=30)
    top = {band: values[:30] for band, values in lake.scene().items()}
    lake.add("2021-02-01", top, grid=half)
    assert lake.mapped().chla[1].count() == 30 * 67
    lake.add("2021-02-01", top, grid=replace(half, north=half.north - 600), name="b")
    assert lake.mapped().chla[1].count() == 60 * 67
    del lake.items[1:]
    assert lake.mapped().sizes["time"] == 2
    assert lake.mapped(scenes={"exclude": ["2021-02-01"]}).sizes["time"] == 1
    assert xr.open_zarr(lake.folder / "out/chla.zarr").chla[-1].isnull().all()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "general"}, "model"),
        ({"resolution": 40}, "resolution (from 20 to 40.0)"),
        ({"mask": {"max_swir": 0.03}}, "mask.max_swir"),
        ({"mask": {"shore_m": 100}}, "mask.shore_m"),
    ],
)
def test_a_changed_job_needs_reprocess(lake, change, named):
    from support.lake import water

    bands = (*lake.scene().keys() - {"scl"}, "rededge2", "rededge3")
    lake.add("2021-01-01", water(lake.grid.shape, bands=bands))
    lake.mapped()
    before = snapshot(lake.folder / "out")
    refused = chla("map", lake.job_file(**change))
    assert refused.exit_code == 2
    assert named in refused.stderr and "--reprocess" in refused.stderr
    assert snapshot(lake.folder / "out") == before
    assert chla("map", lake.job_file(**change), "--reprocess").exit_code == 0
    same_days(lake.mapped(**change), lake.mapped(**change, output="fresh"))


def test_a_failed_reprocess_leaves_the_old_cube_and_the_next_run_ends_it(lake):
    lake.add("2021-01-01")
    path = lake.file(lake.add("2021-02-01"), "B05")
    old, content = lake.mapped(), path.read_bytes()
    path.unlink()
    assert chla("map", lake.job_file(resolution=40), "--reprocess").exit_code == 1
    same_days(cc.open_cube(lake.folder / "out").load(), old)
    path.write_bytes(content)
    assert lake.mapped(resolution=40).chla.shape == (2, 30, 40)


def test_the_users_client_does_the_work(lake):
    for day in ("2021-01-01", "2021-02-01"):
        lake.add(day)
    expected = lake.mapped(output="local")
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        cc.run(lake.job())
        assert any(
            "attempt" in name
            for name in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        )
        same_days(cc.open_cube(lake.folder / "out").load(), expected)
        assert client.status == "running"


def test_a_day_keeps_its_values_until_its_reprocessed_scene_can_be_read(lake):
    lake.add("2022-06-01", lake.scene(4))
    old = lake.mapped()
    path = lake.file(
        lake.add("2022-06-01", lake.scene(20), name="b", **{"s2:processing_baseline": "05.00"}), "B04"
    )
    whole = path.read_bytes()
    path.write_bytes(whole[:300])
    assert chla("map", lake.job_file()).exit_code == 1
    same_days(cc.open_cube(lake.folder / "out").load(), old)
    path.write_bytes(whole)
    same_days(lake.mapped(), lake.mapped(output="fresh"))


def test_a_reader_follows_a_replaced_day_and_is_told_of_a_rebuild(lake):
    lake.add("2022-06-01", lake.scene(4))
    lake.mapped()
    ours, plain = cc.open_cube(lake.folder / "out"), xr.open_zarr(lake.folder / "out/chla.zarr")
    lake.add("2022-06-01", lake.scene(20), name="b", **{"s2:processing_baseline": "05.00"})
    replaced = lake.mapped()
    assert np.array_equal(ours.chla, replaced.chla, equal_nan=True)
    lake.add("2022-06-02", lake.scene(9))  # takes the slot of 1 June, once the first day is one later
    cc.map(lake.job(dates=["2018-01-02", 2025]), reprocess=True)
    with pytest.raises(cc.UnfinishedError, match="Open it again"):
        ours.chla.load()
    assert plain.chla[-1].isnull().all()


def test_a_pass_that_the_vote_could_not_read_counts_once_it_can(lake):
    lake.add("2021-01-01")
    for month in (2, 3):
        item = lake.add(f"2021-0{month}-01", paint(lake.scene(), np.s_[:, :30], "soil"))
    expected = lake.mapped(output="undisturbed")
    lake.file(item, "SCL").rename(lake.folder / "away")
    assert chla("map", lake.job_file()).exit_code == 1
    assert not cc.open_cube(lake.folder / "out").surface.equals(expected.surface)
    (lake.folder / "away").rename(lake.file(item, "SCL"))
    same_days(lake.mapped(), expected)


def test_a_pixels_vote_does_not_depend_on_what_is_read_beside_it(lake):
    scene = lake.scene()
    scene["blue"][:, 10:] = -0.05  # impossible, but only read beside the land
    lake.add("2022-06-01", scene)
    cc.open_reflectance(lake.job())
    assert (xr.open_zarr(lake.folder / "out/water.zarr").surface[:, 13:] == 5).all()


def test_status(lake):
    def state(**settings):
        return json.loads(chla("status", lake.job_file(**settings), "--json").stdout)

    lake.add("2021-01-01")
    assert (state()["cube"], state()["due"], (lake.folder / "out").exists()) == (
        "missing",
        ["2021-01-01"],
        False,
    )
    cc.run(lake.job())
    assert [state()[step] for step in ("cube", "analysis")] == ["done", "done"]
    assert state(bloom=5)["analysis"] == "stale"
    assert state(resolution=40)["changed"] == ["resolution (from 20 to 40.0)"]
    lake.file(lake.add("2021-02-01"), "B04").unlink()
    lake.add("2021-03-01")
    chla("map", lake.job_file())
    assert [state()[key] for key in ("cube", "due", "analysis")] == ["stale", ["2021-02-01"], "stale"]
    assert "Failed on 2021-02-01: cannot read" in chla("status", lake.job_file()).stdout
