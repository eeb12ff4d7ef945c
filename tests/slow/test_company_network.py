"""Output to a bucket behind a company's own certificate authority."""

import boto3
import pytest
import trustme
from support.lake import chla, same_days
from support.web import free_port, serving

import chla_cloud as cc
from chla_cloud.http_settings import BUNDLE_VARIABLES


@pytest.fixture(scope="module")
def private_s3(tmp_path_factory):
    """The address of an S3 server, and the only certificate that vouches for it."""
    folder, authority, port = tmp_path_factory.mktemp("tls"), trustme.CA(), free_port()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    keys = ["-c", folder / "server.pem", "-k", folder / "server.pem"]
    with serving(["moto_server", "-H", "127.0.0.1", "-p", port, *keys], port):
        address, bundle = f"https://127.0.0.1:{port}", str(folder / "authority.pem")
        boto3.client("s3", "us-east-1", endpoint_url=address, verify=bundle).create_bucket(Bucket="company")
        yield address, bundle


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_either_variable_is_enough_for_the_output(lake, private_s3, monkeypatch, variable):
    address, bundle = private_s3
    for name in BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, bundle)
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    lake.add("2021-01-01")
    output = f"s3://company/{variable}"
    assert chla("run", lake.job_file(output=output)).exit_code == 0
    same_days(cc.open_cube(output).load(), lake.mapped())
