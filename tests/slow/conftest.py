import pytest
from support.services import Bucket, moto_server, seaweedfs_server


@pytest.fixture(scope="session")
def moto():
    with moto_server() as url:
        yield url


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with seaweedfs_server(tmp_path_factory.mktemp("seaweedfs")) as url:
        yield url


@pytest.fixture
def bucket(request, monkeypatch):
    """An empty bucket on moto, or on the server that the test names."""
    endpoint = request.getfixturevalue(getattr(request, "param", "moto"))
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "CHLA_LEASE_SECONDS": "3",
    }.items():
        monkeypatch.setenv(name, value)
    return Bucket(endpoint)
