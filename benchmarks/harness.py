"""Timing, and the table that every benchmark prints."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("CHLA_BENCH_DATA", Path(__file__).parent / "data"))
ROWS = DATA / "rows.jsonl"
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURING = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def best_time(function, repeats=3):
    """The best of a few calls, after one that compiles and warms."""
    function()
    return min(once(function) for _ in range(repeats))


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


@contextmanager
def dask_cluster(workers):
    """The scheduler's address, and its process with those of the workers, which have one thread each."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", port],
        *[["worker", address, "--nthreads", "1", "--no-nanny"]] * workers,
    ]
    processes = [
        subprocess.Popen([*dask, *command, *local], stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        with Client(address) as client:
            client.wait_for_workers(workers)
        yield address, processes
    finally:
        for process in processes:
            process.kill()


def time_process(*arguments, **environment):
    """A whole Python process, imports included."""
    command = [sys.executable, "-S", "-c", MEASURING, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise SystemExit(f"{arguments} failed:\n{done.stderr}")
    return Usage(*map(float, done.stdout.split()))


def check(name, measured, *, at_least=None, at_most=None):
    """Print a figure beside its target."""
    met = measured >= at_least if at_most is None else measured <= at_most
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{name}: {measured:.3g} (target {target}): {'met' if met else 'MISSED'}", flush=True)


def record(feature, interface, given, seconds, peer="", peer_seconds=None, floor=None):
    """A row of the table that `make bench` ends with."""
    row = {"feature": feature, "interface": interface, "input": given, "seconds": seconds, "peer": peer}
    row |= {"peer seconds": peer_seconds, "floor": floor}
    DATA.mkdir(exist_ok=True)
    with ROWS.open("a") as file:
        print(json.dumps(row), file=file)
    against = f", {peer} {peer_seconds:.3g} s ({peer_seconds / seconds:.1f}x)" if peer_seconds else ""
    print(f"{feature}, {interface}, {given}: {seconds:.3g} s{against}", flush=True)
