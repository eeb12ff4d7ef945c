"""Bad input and failing files: one message, the right status, and earlier results left whole."""

import filelock
import numpy as np
import pytest
import rasterio.shutil
from support.lake import chla, paint, snapshot

import chla_cloud as cc


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"resolutoin": 10}, "Did you mean 'resolution'"),
        ({"area": [39.7, 3.0, 39.8, 3.1]}, "not swapped"),
        ({"area": "nowhere.geojson"}, "does not exist"),
        ({"area": "items.json", "dates": [2015, 2016]}, "No sentinel-2 scenes from 2015-01-01"),
        ({"area": "job.yaml"}, "as a vector file"),
        ({"catalog": "earth-serch"}, "Did you mean 'earth-search'"),
        ({"catalog": "area.geojson"}, "not whole STAC JSON"),
        ({"model": "general"}, "No scene has the rededge2"),
        ({"model": "items.json"}, "not a chla-cloud model"),
        ({"sensor": "landsat"}, "trained for sentinel-2"),
        ({"output": "items.json/out"}, "Cannot write to"),
        ({"mask": {"exclude": "nowhere.tif"}}, "Cannot read the mask"),
    ],
)
def test_bad_input(lake, change, message):
    lake.add("2021-01-01")
    lake.mapped()
    before = snapshot(lake.folder / "out")
    result = chla("run", lake.job_file(**change))
    assert result.exit_code == 2
    assert message in result.stderr.splitlines()[-1]
    assert snapshot(lake.folder / "out") == before


def test_an_area_on_land(lake):
    lake.add("2021-01-01", paint(lake.scene(), np.s_[:], "plants"))
    result = chla("run", lake.job_file())
    assert result.exit_code == 2
    assert "is land" in result.stderr
    assert not snapshot(lake.folder / "out")


def test_a_second_run_is_refused(lake):
    lake.add("2021-01-01")
    with filelock.FileLock(lake.folder / "out/.lock"):
        result = chla("run", lake.job_file())
    assert (result.exit_code, "Another run" in result.stderr) == (1, True)


@pytest.mark.parametrize("damage", ["truncated", "truncated jp2", "garbage", "missing file", "missing asset"])
def test_a_broken_scene_fails_alone_and_is_tried_again(lake, damage):
    lake.add("2021-01-01")
    item = lake.add("2021-02-01", lake.scene(np.random.default_rng(0).uniform(2, 30, lake.grid.shape)))
    path, asset = lake.file(item, "B04"), item["assets"]["B04"]
    whole = path.read_bytes()
    if damage == "truncated jp2":
        rasterio.shutil.copy(
            path, lake.folder / "red.jp2", driver="JP2OpenJPEG", reversible=True, quality=100
        )
        path.write_bytes((lake.folder / "red.jp2").read_bytes()[:-1500])
    elif damage == "missing asset":
        del item["assets"]["B04"]
    elif damage == "missing file":
        path.unlink()
    else:
        path.write_bytes(whole[:-1500] if damage == "truncated" else b"<html>")
    result = chla("run", lake.job_file())
    assert result.exit_code == 1
    assert "2021-02-01" in result.stderr and "scenes.exclude" in result.stderr
    assert cc.open_cube(lake.folder / "out").sizes["time"] == 1

    path.write_bytes(whole)
    item["assets"]["B04"] = asset
    assert lake.mapped().chla.count() == 2 * 60 * 67


def test_a_job_past_the_limits_is_refused_with_its_size(lake, web, monkeypatch):
    from chla_cloud.sources import listing

    lake.add("2021-01-01")
    result = chla("run", lake.job_file(area=[-40, 0, 20, 50], catalog=f"{web.url}/items.json"))
    assert (result.exit_code, web.requests) == (2, [])
    assert "spans 8.4e+10 pixels of 20 m, and the limit is 2e+10" in result.stderr
    lake.add("2021-02-01")
    monkeypatch.setattr(listing, "MAX_PASSES", 1)
    assert "at least 2 passes, and the limit is 1" in chla("run", lake.job_file()).stderr
