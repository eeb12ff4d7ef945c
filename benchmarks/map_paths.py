"""`chla map` on inputs unlike the usual coast, beside odc-stac with ydf. Arguments choose among them."""

import os
import shutil
import sys
from pathlib import Path

import odc.stac
import pystac
from archive import simulated_archive
from harness import DATA, best_time, once, record, time_process
from map_peers import load_items, store, with_odc_and_ydf
from map_process import PEERS, prepare_models, time_map, write_job
from scenery import CASES, archive_of
from scipy import ndimage

import chla_cloud as cc

REAL = Path(os.environ.get("CHLA_TEST_DATA", Path(__file__).parents[2] / "shared/data")) / "imagery"


def compare(given, archive, area, sensor="sentinel-2", **settings):
    ours = DATA / "ours-paths"
    ours_in = archive, area, prepare_models(archive, sensor), ours
    time_map(*ours_in, sensor=sensor, last="2019-03-31", **settings)  # compiles the kernels that it needs
    whole = time_map(*ours_in, sensor=sensor, **settings)
    ready = time_map(*ours_in, mask_ready=True, sensor=sensor, **settings)
    peer = time_process(PEERS, "odc", archive, ours, DATA / "theirs.zarr")
    record("map, mask ready", "command", given, ready.seconds, "odc-stac + ydf", peer.seconds)
    record("map, from nothing", "command", given, whole.seconds, "odc-stac + ydf, mask ready", peer.seconds)


def in_python(archive, area, given):
    """The lazy route, and the water mask beside the share of clear views that SCL calls water."""
    model, output = prepare_models(archive), DATA / "ours-paths"
    job, model = cc.Job.load(write_job(archive, area, model, output)), cc.load_model(model)

    def find_water():
        shutil.rmtree(output, ignore_errors=True)
        cc.open_reflectance(job)

    def vote_with_odc():
        items = [pystac.Item.from_dict(item) for item in load_items(archive)[:10]]
        cube = odc.stac.load(items, ["SCL", "B03", "B11"], dtype="uint16", nodata=0, chunks={})
        clear = cube.SCL.isin([4, 5, 6, 7])
        water = (clear & ((cube.SCL == 6) | (cube.B03 > cube.B11))).sum("time") >= clear.sum("time") - 1
        return ndimage.binary_erosion(water.values, iterations=3)

    record(
        "water mask",
        "Python",
        given,
        best_time(find_water, 2),
        "odc-stac + scipy",
        best_time(vote_with_odc, 2),
    )

    def map_lazily():
        store(cc.predict(cc.open_reflectance(job, bands=model.bands), model).chla, DATA / "lazy.zarr")

    peer = once(lambda: with_odc_and_ydf(archive, output, DATA / "theirs.zarr"))
    record("open_reflectance, predict", "Dask", given, best_time(map_lazily, 1), "odc-stac + ydf", peer)


if not sys.argv[1:] or "python" in sys.argv:
    in_python(*simulated_archive(12, 2432), "the coast, 12 passes of 2432²")
    in_python(*archive_of("open sea")[:2], "open sea, 48 passes")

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
