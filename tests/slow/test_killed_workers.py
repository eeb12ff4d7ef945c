"""A task that kills every worker that takes it, as running out of memory does."""

import os

import dask
from distributed import Client, LocalCluster

from chla_cloud.cluster import KilledError, Workers


def test_it_fails_alone_and_never_runs_on_the_client():
    def double(client_process, number):
        assert os.getpid() != client_process
        if number == 2:
            os._exit(1)
        return 2 * number

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
        Workers() as workers,
    ):
        results = dict(workers.run(double, os.getpid(), [1, 2, 3]))
    assert isinstance(results.pop(2), KilledError)
    assert results == {1: 2, 3: 6}
