"""Imagery and output on S3 servers."""

import threading
import time
import urllib.request

import pytest
import xarray as xr
from support.lake import chla, same_days

import chla_cloud as cc
from chla_cloud.store.lease import Lease
from chla_cloud.store.places import place_of

SERVERS = pytest.mark.parametrize("bucket", ["moto", "seaweedfs"], indirect=True)


def s3_provider(lake, bucket, endpoint=None, **gdal):
    gdal |= {
        "AWS_S3_ENDPOINT": (endpoint or bucket.endpoint)[7:],
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
    }
    (lake.folder / "s3.yaml").write_text(
        f"url: items.json\nstorage: [{{prefixes: '{bucket.url}/', gdal: {gdal}}}]"
    )
    return "s3.yaml"


@SERVERS
def test_a_job_lives_in_a_bucket(lake, bucket):
    lake.add("2021-01-01", lake.scene(4))
    lake.add("2022-06-01", lake.scene(9))
    output = f"{bucket.url}/runs/lake"
    assert chla("run", lake.job_file(output=output)).exit_code == 0
    same_days(cc.open_cube(output).load(), lake.mapped())

    def stored():
        return {
            key: tag
            for key, tag in bucket.tags().items()
            if not key.endswith("run.json") and ".lease" not in key
        }

    before = stored()
    assert chla("run", lake.job_file(output=output)).exit_code == 0
    assert stored() == before

    lake.add("2020-03-01", lake.scene(14))
    lake.add("2022-06-01", lake.scene(20), name="b", **{"s2:processing_baseline": "05.00"})
    same_days(lake.mapped(output=output), lake.mapped(output="fresh"))
    moved = {"dates": [2019, 2025], "model": f"{output}/model.safetensors"}
    assert chla("run", lake.job_file(output=output, **moved), "--reprocess").exit_code == 0
    assert cc.status(lake.job(output=output, **moved))["analysis"] == "done"
    same_days(cc.open_cube(output).load(), lake.mapped(output="later", dates=[2019, 2025]))
    assert xr.open_zarr(place_of(f"{output}/summary.zarr").zarr_store)["count"].max() == 3
    assert cc.export(output) == f"{output}/export"
    assert "runs/lake/export/summary_mean.tif" in bucket.tags()
    assert not [key for key in bucket.tags() if ".stages" in key or ".reprocess" in key]


@SERVERS
def test_imagery_with_keys_of_its_own(lake, bucket, monkeypatch):
    lake.add("2021-01-01")
    expected = lake.mapped(output="from-disk")
    bucket.upload(lake.folder, "a/*/*.tif")
    lake.link_to(bucket.url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "that of another store")
    monkeypatch.setenv("IMAGERY_SECRET", "dummy")
    keys = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "${IMAGERY_SECRET}"}
    same_days(lake.mapped(catalog=s3_provider(lake, bucket, **keys)), expected)


@pytest.mark.parametrize(
    ("gdal", "signed", "payer"),
    [({"AWS_NO_SIGN_REQUEST": "YES"}, False, None), ({"AWS_REQUEST_PAYER": "requester"}, True, "requester")],
)
def test_anonymous_and_requester_pays(lake, bucket, web, gdal, signed, payer):
    """moto checks neither, so a relay in front of it notes what is sent."""
    lake.add("2021-01-01")
    bucket.upload(lake.folder, "a/*/*.tif", ACL="public-read")
    lake.link_to(bucket.url)
    seen = set()

    def relay(request):
        seen.add(("Authorization" in request.headers, request.headers["x-amz-request-payer"]))
        return 200, urllib.request.urlopen(bucket.endpoint + request.path).read()

    web.intercept = relay
    assert lake.mapped(catalog=s3_provider(lake, bucket, web.url, **gdal)).chla.count() == 60 * 67
    assert seen == {(signed, payer)}


def test_a_catalog_in_a_bucket(lake, bucket):
    lake.add("2021-01-01")
    job = lake.job(catalog=f"{bucket.url}/items.json")
    bucket.upload(lake.folder, "items.json")
    assert cc.search(job).scenes[0].sources["red"].href == f"{bucket.url}/a/SIMULATED_20210101/B04.tif"


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("s3://no-such-bucket/out", "no-such-bucket"),
        ("ftp://host/out", "s3://"),
        ("az://a/b?sig=SECRET", "environment"),
    ],
)
def test_a_wrong_output(lake, bucket, output, message):
    lake.add("2021-01-01")
    result = chla("map", lake.job_file(output=output))
    assert (result.exit_code, message in result.stderr, "SECRET" in result.stderr) == (2, True, False)


def test_of_many_runs_at_once_one_gets_the_lease(bucket):
    folder, held = place_of(f"{bucket.url}/out"), []

    def take():
        try:
            held.append(Lease(folder))
        except cc.UnfinishedError as error:
            assert "Another run" in str(error)

    threads = [threading.Thread(target=take) for _ in range(6)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert len(held) == 1
    held[0].release()
    Lease(folder).release()


def test_a_stalled_run_is_taken_over_and_then_stops(bucket):
    folder = place_of(f"{bucket.url}/out")
    stalled = Lease(folder)
    with pytest.raises(cc.UnfinishedError, match="Another run"):
        Lease(folder)
    stalled._ended.set()
    time.sleep(0.3)
    successor = Lease(folder)
    with pytest.raises(cc.UnfinishedError, match="taken over"):
        stalled.confirm()
    stalled.release()
    with pytest.raises(cc.UnfinishedError, match="Another run"):
        Lease(folder)
    successor.release()
