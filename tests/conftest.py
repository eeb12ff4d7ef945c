import ipaddress
import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings
from support.lake import Lake, chla
from support.web import WebServer, hurry

os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REAL_DATA = Path(os.environ.get("CHLA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(autouse=True, scope="session")
def loopback_only():
    connect = socket.socket.connect

    def guarded(self, address):
        if self.family in (socket.AF_INET, socket.AF_INET6):
            assert address[0] == "localhost" or ipaddress.ip_address(address[0]).is_loopback, address
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", guarded)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data are not here; set CHLA_TEST_DATA to their folder")
    return REAL_DATA


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture
def web(tmp_path):
    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture
def quick_retries(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's output folder. Tests that use it share an xdist group, so that it is made once."""
    folder = tmp_path_factory.mktemp("demo")
    assert chla("demo", folder).exit_code == 0
    return folder / "out"
