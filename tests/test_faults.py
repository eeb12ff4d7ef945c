"""Bad input and failing files: one message, the right status, and earlier results left whole."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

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


def serve_from(lake, web):
    for asset in lake.add("2021-01-01")["assets"].values():
        asset["href"] = f"{web.url}/{asset['href']}"


@pytest.mark.parametrize("status", [403, 404, 429, 503])
def test_a_passing_network_fault_leaves_no_hole(lake, web, quick_retries, status):
    serve_from(lake, web)
    asked = Counter()

    def intercept(request):
        asked[request.path] += 1
        return (status, b"") if asked[request.path] <= 2 else None

    web.intercept = intercept
    assert lake.mapped().chla.count() == 60 * 67


@pytest.fixture
def tokens(lake, web, monkeypatch):
    """A Planetary Computer whose tokens last a second, though it promises an hour."""
    from planetary_computer import sas, settings

    monkeypatch.setattr(settings.Settings.get(), "sas_url", f"{web.url}/token")
    monkeypatch.setattr(sas, "TOKEN_CACHE", {})
    serve_from(lake, web)
    provider = f"url: items.json\nstorage: [{{prefixes: '{web.url}/', sign: planetary-computer}}]"
    (lake.folder / "signed.yaml").write_text(provider)

    def intercept(request):
        if request.path.startswith("/token"):
            expiry = datetime.now(UTC) + timedelta(hours=1)
            return 200, {"token": f"sig=SECRET&at={time.time()}", "msft:expiry": expiry.isoformat()}
        issued = float(request.path.partition("&at=")[2] or 0)
        return (403, b"") if time.time() - issued > 1 else None

    web.intercept = intercept


def test_links_are_signed_when_they_are_read(lake, tokens, quick_retries):
    reflectance = cc.open_reflectance(lake.job(catalog="signed.yaml"))
    time.sleep(1.1)
    assert reflectance.green.count() == 60 * 67


def test_tokens_reach_no_message_or_file(lake, web, tokens, quick_retries):
    lake.items[0]["assets"]["B05"]["href"] += ".gone?key=SECRET"
    result = chla("run", lake.job_file(catalog="signed.yaml"))
    assert result.exit_code == 1
    assert any("SECRET" in path for path in web.requests)
    assert "SECRET" not in result.output
    assert not any(
        b"SECRET" in path.read_bytes() for path in (lake.folder / "out").rglob("*") if path.is_file()
    )
