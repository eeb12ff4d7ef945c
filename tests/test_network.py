"""Imagery and catalogs on servers that fail, expire their tokens and limit their connections."""

import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import trustme
from support.lake import Lake, chla, paint, same_days, snapshot
from support.web import WebServer, stac_answer

import chla_cloud as cc
from chla_cloud import http_settings
from chla_cloud.errors import ReadError
from chla_cloud.imagery import tokens
from chla_cloud.imagery.files import RasterFile
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.spatial import Reach
from chla_cloud.imagery.masks.spectral import mask_bands
from chla_cloud.imagery.scene_reader import SceneReader
from chla_cloud.sources.providers import Storage
from chla_cloud.sources.scenes import Source

FAULTS = [(403, b""), (404, b""), (429, b""), (500, b""), (503, b""), "reset", "stall", "truncated"]


@pytest.fixture
def served(tmp_path, web):
    """A lake on the server, with files too large for one request, and its cube as read from disk."""
    lake = Lake(tmp_path, 300, 600)
    lake.add("2021-01-01", lake.scene(np.random.default_rng(0).uniform(2, 30, lake.grid.shape)))
    lake.expected = lake.mapped(output="from-disk")
    lake.link_to(web.url)
    return lake


def provider(lake, web, **storage):
    settings = ", ".join(f"{key}: {value}" for key, value in storage.items())
    (lake.folder / "own.yaml").write_text(
        f"url: items.json\nstorage: [{{prefixes: '{web.url}/', {settings}}}]"
    )
    return "own.yaml"


def read_both_ways(lake, address, **storage):
    """A band as the reader gets it from a server, and as GDAL reads it from disk."""
    item = lake.items[0] if lake.items else lake.add("2021-01-01")
    href = item["assets"]["B03"]["href"]
    with RasterFile(Source(f"{address}/{href}", 1, 1, 0, 0, Storage(**storage))) as file:
        ((_, stored),) = file.read(1, (0, 60), (0, 80))
    with rasterio.open(lake.folder / href) as dataset:
        return stored, dataset.read(1)


@pytest.fixture
def direct_only(monkeypatch):
    monkeypatch.setattr("chla_cloud.imagery.gdal_files.GdalFile", None)


@pytest.mark.parametrize("fault", FAULTS, ids=str)
@pytest.mark.parametrize("failing", [(1, 2), (2, 4)], ids=["opening", "reading"])
def test_a_passing_fault_leaves_no_hole(lake, web, quick_retries, fault, failing):
    asked = Counter()

    def intercept(request):
        asked[request.path] += 1
        return fault if asked[request.path] in failing and "B03" in request.path else None

    web.intercept = intercept
    np.testing.assert_array_equal(*read_both_ways(lake, web.url))
    assert sum(asked.values()) >= 4


@pytest.mark.parametrize("fault", [(500, b""), "reset", "truncated"], ids=str)
def test_a_lasting_fault_fails_the_pass_and_the_next_run_mends_it(served, web, quick_retries, fault):
    web.intercept = lambda request: (
        fault if "B05" in request.path and request.headers["Range"] not in (None, "bytes=0-16383") else None
    )
    result = chla("map", served.job_file())
    assert (result.exit_code, "2021-01-01" in result.stderr) == (1, True)
    assert cc.open_cube(served.folder / "out").sizes["time"] == 0
    web.intercept = lambda request: None
    same_days(served.mapped(), served.expected)


@pytest.mark.parametrize("fault", FAULTS[2:], ids=str)
def test_a_failing_catalog_is_asked_again_and_else_changes_nothing(lake, web, quick_retries, fault):
    lake.add("2021-01-01")
    (lake.folder / "own.yaml").write_text(f"url: {web.url}/items.json\ntimeout: 0.2")
    web.intercept = lambda request: (
        fault if web.requests.count("/items.json") == 1 and "json" in request.path else None
    )
    assert lake.mapped(catalog="own.yaml").sizes["time"] == 1
    before = snapshot(lake.folder / "out")
    web.intercept = lambda request: fault
    assert chla("map", lake.job_file(catalog="own.yaml")).exit_code == 1
    assert snapshot(lake.folder / "out") == before


def test_a_connection_limit_holds(served, web):
    for month in (2, 3, 4):
        served.add(f"2021-0{month}-01")
    served.link_to(web.url)
    busy, peaks, counting = [], [], threading.Lock()

    def intercept(request):
        with counting:
            busy.append(request)
            peaks.append(len(busy))
        time.sleep(0.02)
        busy.remove(request)

    web.intercept = intercept
    job = served.job(catalog=provider(served, web, connections=2))
    cc.map(job)
    cc.open_reflectance(job).compute(num_workers=8)
    assert max(peaks) == 2
    cc.map(served.job(output="unlimited"))
    assert max(peaks) > 2


@pytest.fixture
def signed(served, web, monkeypatch):
    """A Planetary Computer whose tokens last half a second, though it promises an hour."""
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{web.url}/token")

    def intercept(request):
        if request.path.startswith("/token"):
            expiry = datetime.now(UTC) + timedelta(hours=1)
            return 200, {"token": f"sig=SECRET&at={time.time()}", "msft:expiry": expiry.isoformat()}
        time.sleep(0.05)
        issued = float(request.path.partition("&at=")[2] or 0)
        return (403, b"") if time.time() - issued > 0.5 else None

    web.intercept = intercept
    return provider(served, web, sign="planetary-computer")


def test_a_job_outlives_its_tokens(served, web, signed, quick_retries):
    same_days(served.mapped(catalog=signed), served.expected)
    reflectance = cc.open_reflectance(served.job(catalog=signed))
    time.sleep(0.5)
    assert reflectance.green.count() == served.expected.chla.count()
    assert sum(path.startswith("/token") for path in web.requests) >= 2


def test_tokens_reach_no_message_or_file(served, web, signed, quick_retries):
    served.items[0]["assets"]["B05"]["href"] += ".gone?key=SECRET"
    result = chla("run", served.job_file(catalog=signed))
    assert result.exit_code == 1
    assert any("SECRET" in path for path in web.requests)
    assert "SECRET" not in result.output
    assert not any(
        b"SECRET" in path.read_bytes() for path in (served.folder / "out").rglob("*") if path.is_file()
    )


class TokenService:
    """Numbered tokens. `faults` are its next answers, and `storage` may answer for the files."""

    def __init__(self, web, monkeypatch, lifetime=timedelta(minutes=45)):
        self.asked, self.faults, self.lifetime, self.storage = 0, [], lifetime, lambda request: None
        self.url, web.intercept = f"{web.url}/{id(self)}/token", self.answer
        monkeypatch.setenv("PC_SDK_SAS_URL", self.url)
        monkeypatch.setattr(tokens, "_TOKENS", {})

    def answer(self, request):
        if "/token" not in request.path:
            return self.storage(request) if "sig=" in request.path else (409, b"")
        self.asked += 1
        fresh = {"token": f"sig={self.asked}", "msft:expiry": (datetime.now(UTC) + self.lifetime).isoformat()}
        fault = self.faults.pop(0) if self.faults else None
        return time.sleep(1) if fault == "hang" else fault or (200, fresh)


def test_a_failed_read_keeps_its_token(lake, web, monkeypatch, quick_retries, direct_only):
    service, busy = TokenService(web, monkeypatch), [(503, b"")] * 2
    service.faults = [(429, b"", {"Retry-After": "0"}), None, *[(429, b"")] * 99]
    service.storage = lambda request: busy.pop() if busy else None
    for _ in range(3):
        np.testing.assert_array_equal(*read_both_ways(lake, web.url, sign="planetary-computer"))
    assert (service.asked, busy) == (2, [])


def test_a_token_near_its_end_serves_while_the_service_hangs(web, monkeypatch, quick_retries):
    service = TokenService(web, monkeypatch)
    monkeypatch.setattr(tokens, "TIMEOUT", 0.5)
    token = tokens.container_token("account", "container")
    assert token.get() == "sig=1"
    later = time.time() + 42 * 60
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: later))
    service.faults = ["hang"]
    with ThreadPoolExecutor(1) as pool:
        renewing = pool.submit(token.get)
        while service.asked < 2:
            time.sleep(0.01)
        assert (token.get(), renewing.done()) == ("sig=1", False)
        assert (renewing.result(), token.get(), service.asked) == ("sig=1", "sig=1", 2)
    later += 60
    assert token.get() == "sig=3"


def test_readers_share_one_failure_of_the_token_service(web, monkeypatch, quick_retries):
    service = TokenService(web, monkeypatch)
    service.faults = [(429, b"")] * 999
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(tokens.container_token("account", "container").get) for _ in range(40)]
    assert all(isinstance(one.exception(), ReadError) and "429" in str(one.exception()) for one in tries)
    assert service.asked == 12


def test_a_slow_link_that_never_stalls(lake, web, quick_retries, direct_only):
    web.intercept = lambda request: None if request.headers["Range"].startswith("bytes=0-") else "slow"
    np.testing.assert_array_equal(*read_both_ways(lake, web.url))
    assert len(web.requests) == 2


@pytest.mark.parametrize(
    ("settings", "key", "payer"),
    [
        ({"AWS_NO_SIGN_REQUEST": "YES"}, None, None),
        ({"AWS_REQUEST_PAYER": "requester"}, "dummy", "requester"),
        ({"AWS_ACCESS_KEY_ID": "${IMAGERY_KEY}", "AWS_SECRET_ACCESS_KEY": "secret"}, "imagery", None),
        ({}, "stored", None),
    ],
    ids=["public", "requester pays", "own keys", "profile"],
)
def test_s3_is_read_directly(lake, web, monkeypatch, quick_retries, direct_only, settings, key, payer):
    monkeypatch.setenv("IMAGERY_KEY", "imagery")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):  # the output's store, which is another
        monkeypatch.setenv(name, f"{web.url}/output")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-dummy")
    if key == "stored":
        (lake.folder / "keys").write_text(
            "[default]\naws_access_key_id = stored\naws_secret_access_key = secret"
        )
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(lake.folder / "keys"))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    seen = set()

    def intercept(request):
        signer = re.search(r"Credential=(\w+)/", request.headers.get("Authorization", ""))
        seen.add(
            (
                signer and signer[1],
                request.headers["x-amz-request-payer"],
                request.headers["x-amz-security-token"],
            )
        )

    web.intercept = intercept
    endpoint = {
        "AWS_S3_ENDPOINT": web.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "NO",
    }
    np.testing.assert_array_equal(*read_both_ways(lake, "s3:/", gdal=endpoint | settings))
    assert seen == {(key, payer, "of-dummy" if key == "dummy" else None)}


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_proxy_and_certificate(lake, web, monkeypatch, quick_retries, variable):
    """The search, the tokens, the direct path and GDAL's. Another variable names other certificates."""
    company = trustme.CA()
    item = lake.add("2021-01-01")
    expected = lake.mapped(output="from-disk")
    lake.file(item, "B05").rename(lake.file(item, "B05").with_suffix(".gtiff"))
    item["assets"]["B05"]["href"] = item["assets"]["B05"]["href"].replace(".tif", ".gtiff")
    for name in (*http_settings.BUNDLE_VARIABLES, "NO_PROXY", "no_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    trustme.CA().cert_pem.write_to_path(lake.folder / "system.pem")
    monkeypatch.setenv("CURL_CA_BUNDLE", str(lake.folder / "system.pem"))
    monkeypatch.setenv("HTTPS_PROXY", web.url)
    with WebServer(lake.folder, company.issue_cert("127.0.0.1")) as server:
        service = TokenService(server, monkeypatch)
        server.intercept = lambda request: (
            stac_answer(server.url, lake.items, request) or service.answer(request)
        )
        lake.link_to(server.url)
        settings = {
            "url": f"{server.url}/",
            "storage": [{"prefixes": server.url, "sign": "planetary-computer"}],
        }
        (lake.folder / "own.yaml").write_text(json.dumps(settings))
        with pytest.raises(cc.UnfinishedError, match="SSL_CERT_FILE"):
            lake.mapped(catalog="own.yaml")
        company.cert_pem.write_to_path(lake.folder / "company.pem")
        monkeypatch.setenv(variable, str(lake.folder / "company.pem"))
        same_days(lake.mapped(catalog="own.yaml"), expected)
    assert len(web.requests) == len(server.requests) + 1  # each went through the proxy


def test_many_ponds_cost_two_round_trips_and_only_their_blocks(tmp_path, web, direct_only):
    lake = Lake(tmp_path, 1024, 1536)
    item = lake.add("2021-01-01", paint(lake.scene(), np.s_[:512, 1024:], "cloud"))
    lake.link_to(web.url)
    (scene,) = cc.search(lake.job()).scenes
    ponds = [Window(top, left, top + 40, left + 40) for top in (200, 260) for left in (200, 260, 1250)]
    with SceneReader(scene, lake.grid) as reader:
        reader.prefetch(mask_bands(scene.sources), ponds)
        asked = len(web.requests)
        for pond in ponds:
            wanted = np.ones(pond.shape, bool)
            view = reader.view(mask_bands(scene.sources), pond, wanted, Reach.at(20, 60), 0.05, brief=False)
            assert view.kinds.all() == (pond.left < 1024)
        assert set(reader._file("green")._opened._decoded) == {(1, 0, 0)}
    assert len(web.requests) == asked == 2 * (len(item["assets"]) - 1)
