"""What a user waits for before any real work: the help, a pond's first map, and a run with nothing new. Simulated."""

import shutil
import tempfile

from harness import DATA, check, record, time_process
from map_process import prepare_models, write_job
from scenery import archive_of

archive, area, _ = archive_of("a pond")
output, model = DATA / "pond", prepare_models(archive)


def chla(*arguments, **environment):
    return time_process("-m", "chla_cloud", *arguments, **environment).seconds


check("chla --help, seconds", min(chla("--help") for _ in range(3)), at_most=0.3)
job = write_job(archive, area, model, output, dates=["2019-01-01", "2019-03-31"])
with tempfile.TemporaryDirectory() as empty:
    for given in ("a pond, 41 passes, compiling", "a pond, 41 passes"):
        shutil.rmtree(output, ignore_errors=True)
        record("map, from nothing", "command", given, seconds := chla("map", job, NUMBA_CACHE_DIR=empty))
        check("  seconds", seconds, at_most=10)
job = write_job(archive, area, model, output)
chla("run", job)
record("run, nothing new", "command", "a pond, 1000 passes", chla("run", job))
