"""`chla map` on `dask scheduler` and `dask worker` processes: more workers, more passes, and the scheduler's load."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
from archive import simulated_archive
from harness import DATA, check, dask_cluster, record
from map_process import prepare_models, time_map

OUTPUT = DATA / "ours-scaling"
DECODING = """
import sys, zlib
data = zlib.compress(open(sys.argv[1], "rb").read(), 1)
for _ in range(8000):
    zlib.decompress(data)
"""


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def peak_gb(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6


def on_cluster(workers, archive, area, last="2025-12-31"):
    with dask_cluster(workers) as (address, (scheduler, *others)):
        job = archive, area, model, OUTPUT
        time_map(
            *job, mask_ready=True, cluster=address, last="2019-03-31"
        )  # the workers load their libraries
        before = cpu_seconds(scheduler)
        used = time_map(*job, mask_ready=True, cluster=address, last=last)
        return used, cpu_seconds(scheduler) - before, max(map(peak_gb, others))


def machine_gain():
    """What two copies of a plain computation gain over one here: virtual cores may share a real one."""
    seconds = []
    for copies in (1, 2):
        start = time.perf_counter()
        for process in [
            subprocess.Popen(
                [sys.executable, "-c", DECODING, psutil.__file__.replace("__init__", "_pslinux")]
            )
            for _ in range(copies)
        ]:
            process.wait()
        seconds.append(time.perf_counter() - start)
    return 2 * seconds[0] / seconds[1]


archive, area = simulated_archive()
model = prepare_models(archive)
time_map(archive, area, model, OUTPUT)
(one, _, _), (two, _, _) = (on_cluster(workers, archive, area) for workers in (1, 2))
record("map, mask ready", "cluster", "72 passes, 2 workers", two.seconds)
print(
    f"One worker {one.seconds:.1f} s, two {two.seconds:.1f} s. Plain computation gains {machine_gain():.2f} here."
)
check("two workers against one", one.seconds / two.seconds, at_least=1.7)

archive, area = simulated_archive(500, 576)
time_map(archive, area, model, OUTPUT)
(few, _, few_gb), (many, scheduler_cpu, many_gb) = (
    on_cluster(2, archive, area, last) for last in ("2019-07-24", "2025-12-31")
)
check("time at ten times the passes", many.seconds / few.seconds, at_most=11)
check("the client's memory", many.peak_gb / few.peak_gb, at_most=1.25)
check("a worker's memory", many_gb / few_gb, at_most=1.25)
task = 16 / 9 * one.seconds / 72  # of 4 x 4 tiles
costs = {"scheduler": scheduler_cpu / 500, "client": (many.cpu_seconds - few.cpu_seconds) / 450}
for name, cost in costs.items():
    print(
        f"A task: {task:.2f} s of a core, {1000 * cost:.1f} ms of the {name}, which can feed {task / cost:.0f} cores"
    )
