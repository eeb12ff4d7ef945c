"""Real schedulers and workers, in processes of their own."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import pandas as pd
import pytest
from support.lake import Lake, chla, same_days, snapshot
from support.services import Cluster
from support.web import free_port, program, serving

import chla_cloud as cc

GATEWAY = """
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.DaskGateway.address = "127.0.0.1:{private}"
c.Proxy.address = "127.0.0.1:{public}"
c.LocalBackend.clusters_directory = "{folder}"
c.ClusterConfig.scheduler_cmd = ["{dask}", "scheduler"]
c.ClusterConfig.worker_cmd = ["{dask}", "worker", "--host", "127.0.0.1"]
"""


@pytest.fixture
def served(tmp_path, web):
    lake = Lake(tmp_path, 1100, 80)
    for month in range(1, 9):
        lake.add(f"{2017 + month}-0{month}-01", lake.scene(2 * month))
    cc.run(lake.job(output="here"))
    lake.expected = cc.open_cube(tmp_path / "here").load()
    lake.link_to(web.url)
    return lake


@pytest.fixture
def cluster():
    with Cluster() as running:
        yield running


def hold_up(web):
    """Have the server keep the request for a band of the third pass until `go` is set."""
    reached, go = threading.Event(), threading.Event()

    def intercept(request):
        if "20200301/B05" in request.path:
            reached.set()
            go.wait(120)

    web.intercept = intercept
    return reached, go


@pytest.mark.parametrize("in_bucket", [False, True])
def test_workers_that_share_no_disk_make_the_same_results(served, bucket, cluster, in_bucket):
    cluster.add_worker(hiding=served.folder)
    output = f"{bucket.url}/out" if in_bucket else "out"
    job = served.job(cluster=cluster.address, output=output)
    verdicts = cc.run(job) and cc.analyse(job)
    same_days(cc.open_cube(job).load(), served.expected)
    pd.testing.assert_frame_equal(verdicts, cc.analyse(served.job(output="here")))
    tasks = cluster.tasks_run()
    # Each step sends what its tasks share once, and not with every task.
    assert tasks["unpack"] <= 6 and tasks["attempt"] > 12


def test_the_environment_names_the_scheduler(served, cluster):
    cluster.add_worker()
    environment = os.environ | {"DASK_SCHEDULER_ADDRESS": cluster.address}
    with serving(["chla", "map", served.job_file()], env=environment) as run:
        assert run.wait(120) == 0
    assert cluster.tasks_run()["attempt"] > 8
    same_days(cc.open_cube(served.folder / "out").load(), served.expected)


def test_the_only_worker_is_killed_and_another_joins(served, web, cluster):
    reached, go = hold_up(web)
    with ThreadPoolExecutor() as pool:
        cube = pool.submit(served.mapped, cluster=cluster.address)
        worker = cluster.add_worker()
        assert reached.wait(60)
        worker.kill()
        while cluster.client.nthreads():
            time.sleep(0.1)
        go.set()
        cluster.add_worker()
        same_days(cube.result(120), served.expected)


def test_a_lost_scheduler_ends_the_run_cleanly(served, web, cluster):
    cluster.add_worker()
    reached, go = hold_up(web)
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
    with serving(["chla", "map", served.job_file(cluster=cluster.address)], env=environment) as run:
        assert reached.wait(60)
        cluster.scheduler.kill()
        assert run.wait(120) == 1
    go.set()
    assert cc.open_cube(served.folder / "out").sizes["time"] == 2
    same_days(served.mapped(), served.expected)


@pytest.mark.parametrize("in_bucket", [False, True])
def test_the_workers_of_a_dead_run_write_nothing(served, web, bucket, cluster, in_bucket):
    worker = cluster.add_worker()
    reached, go = hold_up(web)
    output = f"{bucket.url}/out" if in_bucket else "out"
    with serving(["chla", "map", served.job_file(cluster=cluster.address, output=output)]) as run:
        assert reached.wait(60)
        refused = chla("map", served.job_file(output=output))
        assert (refused.exit_code, "Another run" in refused.stderr) == (1, True)
        worker.send_signal(signal.SIGSTOP)
        run.kill()
    go.set()
    served.add("2020-03-01", served.scene(30), name="b", **{"s2:processing_baseline": "03.02"})
    same_days(served.mapped(output=output), served.mapped(output="fresh"))
    before = snapshot(served.folder / "out"), bucket.tags()
    worker.send_signal(signal.SIGCONT)
    while any(cluster.client.run(lambda dask_worker: len(dask_worker.active_keys)).values()):
        time.sleep(0.2)
    assert (snapshot(served.folder / "out"), bucket.tags()) == before


def test_dask_gateway(served, tmp_path):
    public = free_port()
    settings = GATEWAY.format(
        private=free_port(), public=public, folder=tmp_path / "clusters", dask=program("dask")
    )
    (tmp_path / "gateway.py").write_text(settings)
    with (
        serving(["dask-gateway-server", "--config", tmp_path / "gateway.py"], public, cwd=tmp_path),
        dask.config.set({"gateway.address": f"http://127.0.0.1:{public}"}),
    ):
        from dask_gateway import Gateway

        time.sleep(2)  # the proxy listens before it has its routes
        same_days(served.mapped(cluster="gateway", workers=1), served.expected)
        gateway = Gateway()
        assert not gateway.list_clusters()
        while not gateway.list_clusters(status="stopped"):
            time.sleep(0.2)
