"""`chla map` on inputs unlike the usual coast, beside odc-stac with ydf. Arguments choose among them."""

import os
import shutil
import sys
from pathlib import Path

from harness import DATA, record, time_process
from map_process import PEERS, prepare_models, time_map
from scenery import CASES, archive_of

REAL = Path(os.environ.get("CHLA_TEST_DATA", Path(__file__).parents[2] / "shared/data")) / "imagery"


def compare(given, archive, area, sensor="sentinel-2", **settings):
    ours = DATA / "ours-paths"
    ours_in = archive, area, prepare_models(archive, sensor), ours
    whole = min(time_map(*ours_in, sensor=sensor, **settings) for _ in range(2))
    ready = time_map(*ours_in, mask_ready=True, sensor=sensor, **settings)
    peer = time_process(PEERS, "odc", archive, ours, DATA / "theirs.zarr")
    record("map, mask ready", "command", given, ready.seconds, "odc-stac + ydf", peer.seconds)
    record("map, from nothing", "command", given, whole.seconds, "odc-stac + ydf, mask ready", peer.seconds)


for name in (name for name in CASES if not sys.argv[1:] or any(word in name for word in sys.argv[1:])):
    archive, area, passes = archive_of(name)
    compare(f"{name}, {passes} passes", archive, area, "landsat" if name == "Landsat" else "sentinel-2")

if REAL.is_dir() and (not sys.argv[1:] or "real" in sys.argv):
    shutil.copytree(
        REAL / "s2_reservoir_brazil_20181224",
        DATA / "real",
        dirs_exist_ok=True,
        copy_function=shutil.copyfile,
    )
    (DATA / "real").chmod(0o755)
    compare("a real reservoir, 1 pass", DATA / "real", [-53.02, -27.26, -52.82, -27.11], first="2018-01-01")
