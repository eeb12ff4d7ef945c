"""Imagery and catalogs on servers that fail, expire their tokens and limit their connections."""

import threading
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support.lake import Lake, chla, same_days, snapshot
from support.web import hurry

import chla_cloud as cc

FAULTS = [(403, b""), (404, b""), (429, b""), (500, b""), (503, b""), "reset", "stall", "truncated"]


@pytest.fixture
def quick_retries(monkeypatch):
    hurry(monkeypatch)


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


@pytest.mark.parametrize("fault", FAULTS, ids=str)
@pytest.mark.parametrize("failing", [(1, 2), (2, 4)], ids=["opening", "reading"])
def test_a_passing_fault_leaves_no_hole(served, web, quick_retries, fault, failing):
    asked = Counter()

    def intercept(request):
        asked[request.path] += 1
        return fault if asked[request.path] in failing and "B03" in request.path else None

    web.intercept = intercept
    same_days(served.mapped(), served.expected)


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
    """A Planetary Computer whose tokens last two seconds, though it promises an hour."""
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{web.url}/token")

    def intercept(request):
        if request.path.startswith("/token"):
            expiry = datetime.now(UTC) + timedelta(hours=1)
            return 200, {"token": f"sig=SECRET&at={time.time()}", "msft:expiry": expiry.isoformat()}
        time.sleep(0.3)
        issued = float(request.path.partition("&at=")[2] or 0)
        return (403, b"") if time.time() - issued > 2 else None

    web.intercept = intercept
    return provider(served, web, sign="planetary-computer")


def test_a_job_outlives_its_tokens(served, web, signed, quick_retries):
    same_days(served.mapped(catalog=signed), served.expected)
    reflectance = cc.open_reflectance(served.job(catalog=signed))
    time.sleep(2)
    assert reflectance.green.count() == served.expected.chla.count()
    assert sum(path.startswith("/token") for path in web.requests) > 2


def test_tokens_reach_no_message_or_file(served, web, signed, quick_retries):
    served.items[0]["assets"]["B05"]["href"] += ".gone?key=SECRET"
    result = chla("run", served.job_file(catalog=signed))
    assert result.exit_code == 1
    assert any("SECRET" in path for path in web.requests)
    assert "SECRET" not in result.output
    assert not any(
        b"SECRET" in path.read_bytes() for path in (served.folder / "out").rglob("*") if path.is_file()
    )
