"""Output on Azure's own emulator, Azurite, with the account named in the environment as the manual advises."""

import base64
import hmac
import pickle
import threading
import urllib.request
import uuid
from email.utils import formatdate

import pytest
from support.lake import chla, same_days
from support.web import free_port, program, serving

import chla_cloud as cc
from chla_cloud.store.places import InBucket, place_of

ACCOUNT, KEY = "dummy", base64.b64encode(b"dummy").decode()


@pytest.fixture(scope="module")
def azurite():
    if not program("azurite-blob"):
        pytest.skip("Azurite's `azurite-blob` is not on the PATH")
    port = free_port()
    options = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZURITE_ACCOUNTS", f"{ACCOUNT}:{KEY}")
        with serving(["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, *options], port):
            yield f"http://127.0.0.1:{port}/{ACCOUNT}"


@pytest.fixture
def container(azurite, monkeypatch):
    name = f"test-{uuid.uuid4().hex[:12]}"
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    lines = [f"{header}:{value}" for header, value in headers.items()]
    signed = "\n".join(["PUT", *[""] * 11, *lines, f"/{ACCOUNT}/{ACCOUNT}/{name}", "restype:container"])
    signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), signed.encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
    urllib.request.urlopen(
        urllib.request.Request(f"{azurite}/{name}?restype=container", None, headers, method="PUT")
    )
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", azurite)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", KEY)
    return f"az://{name}"


def test_a_job_lives_in_a_container(lake, container):
    lake.add("2021-01-01", lake.scene(4))
    output = f"{container}/runs/lake"
    assert chla("run", lake.job_file(output=output)).exit_code == 0
    lake.add("2020-03-01", lake.scene(14))
    lake.add("2021-01-01", lake.scene(20), name="b", **{"s2:processing_baseline": "05.00"})
    assert chla("run", lake.job_file(output=output)).exit_code == 0
    sent_to_a_worker = pickle.loads(pickle.dumps(cc.open_cube(output)))
    same_days(sent_to_a_worker.load(), lake.mapped(output="fresh"))
    assert chla("map", lake.job_file(output=output, dates=[2019, 2025]), "--reprocess").exit_code == 0
    same_days(cc.open_cube(output).load(), lake.mapped(output="later", dates=[2019, 2025]))


def test_the_users_objects_are_not_replaced(lake, container):
    lake.add("2021-01-01")
    mine = place_of(f"{container}/out/figures/plot.png")
    mine.write(b"mine")
    result = chla("run", lake.job_file(output=f"{container}/out"))
    assert (result.exit_code, "figures" in result.stderr, mine.read()) == (2, True, b"mine")


def test_a_copy_in_the_background_ends_before_its_source_may_go(container, monkeypatch):
    """Azurite copies at once, so the delay is simulated: as on Azure, the blob is empty meanwhile."""
    source, target = place_of(f"{container}/stage/day"), place_of(f"{container}/cube/day")
    (source / "shard").write(b"values")
    store = source.client

    class SlowCopies:
        def __getattr__(self, name):
            return getattr(store, name)

        def copy(self, origin, destination):
            store.put(destination, b"")
            threading.Timer(0.5, store.copy, [origin, destination]).start()

    with monkeypatch.context() as patch:
        patch.setattr(InBucket, "client", SlowCopies())
        source.move_to(target, lambda: None)
    source.delete()
    assert (target / "shard").read() == b"values"


def test_a_missing_account_is_named(lake, monkeypatch):
    monkeypatch.delenv("AZURE_STORAGE_ACCOUNT_NAME", raising=False)
    lake.add("2021-01-01")
    result = chla("map", lake.job_file(output="az://no-account/out"))
    assert (result.exit_code, "AZURE_STORAGE_ACCOUNT_NAME" in result.stderr) == (2, True)
