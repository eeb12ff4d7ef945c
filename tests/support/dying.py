"""A run that gets SIGKILL just before its n-th change to the output."""

import itertools
import multiprocessing
import os
import signal
import sys

import chla_cloud as cc
from chla_cloud.products import chain as pipeline  # noqa: F401 (loaded once, before the forks)
from chla_cloud.products import mapping
from chla_cloud.store.lease import Lease
from chla_cloud.store.output import Output

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["support.dying", "chla_cloud.report.maps"])


def _run(job_file, options, environment, fatal, in_swap, changes):
    os.environ.update(environment)
    counter, swapping = itertools.count(1), []

    def count():
        if swapping or not in_swap:
            changes.value = next(counter)
            if changes.value == fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    def watch(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir") and "__pycache__" not in str(arguments):
            count()

    def commit(output, steps):
        if output.folder.name != ".reprocess":
            swapping.append(True)
        carry_out(output, steps)
        swapping.clear()

    sys.addaudithook(watch)
    confirm, carry_out = Lease.confirm, Output.commit
    Lease.confirm, Output.commit = lambda lease: count() or confirm(lease), commit
    mapping.PUBLISH_EVERY = 0
    cc.map(cc.Job.load(job_file), **options)


def run_until(job_file, fatal=0, *, in_swap=False, **options):
    """The changes that it began, and whether it was killed. `in_swap` counts only those that replace something."""
    changes = PROCESSES.RawValue("i")
    process = PROCESSES.Process(
        target=_run, args=(job_file, options, dict(os.environ), fatal, in_swap, changes)
    )
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return changes.value, bool(process.exitcode)
