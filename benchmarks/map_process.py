"""`chla map` as a whole process, beside two stacks that a user could assemble. Simulated data."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import xarray as xr
from archive import simulated_archive
from harness import DATA, check, record, time_process
from map_peers import load_items
from paper_trees import BANDS, fit_sklearn

import chla_cloud as cc
from chla_cloud.demo.coast import simulated_samples

BLOCK = 512
NEEDED = ("B01", "B02", "B03", "B04", "B8A", "B11")
PEERS = Path(__file__).with_name("map_peers.py")


def write_job(archive, area, model, output, **settings):
    usual = {"area": area, "dates": ["2019-01-01", "2025-12-31"], "sensor": "sentinel-2", "output": output}
    usual |= {"model": model, "catalog": archive / "items.json"}
    (DATA / "job.yaml").write_text(json.dumps(usual | settings, default=str))
    return DATA / "job.yaml"


def time_map(
    archive, area, model, output, *, mask_ready=False, first="2019-01-01", last="2025-12-31", **settings
):
    job = write_job(archive, area, model, output, dates=[first, last], **settings)
    shutil.rmtree(output / "chla.zarr" if mask_ready else output, ignore_errors=True)
    return time_process("-m", "chla_cloud", "map", job)


def prepare_models(archive, sensor="sentinel-2"):
    """The same 100 trees for us, scikit-learn and ydf."""
    import ydf

    training = simulated_samples(BANDS)
    cc.train(training, sensor, kind="gbdt-paper").save(archive / "paper.safetensors")
    regressor = fit_sklearn(training)
    (archive / "sklearn.pickle").write_bytes(pickle.dumps(regressor))
    shutil.rmtree(archive / "ydf", ignore_errors=True)
    ydf.from_sklearn(regressor).save(str(archive / "ydf"))
    return archive / "paper.safetensors"


def list_needed_blocks(archive, cube):
    """SCL wherever there is water, and the bands wherever a pixel got a value."""

    def blocks(mask):
        found = mask.reshape(-1, BLOCK, mask.shape[1] // BLOCK, BLOCK).any(axis=(1, 3))
        return [[[at * BLOCK, (at + 1) * BLOCK] for at in place] for place in np.argwhere(found).tolist()]

    entries, water, shares = [], blocks(cube.surface.values >= 3), []
    items = {item["id"]: item for item in load_items(archive)}
    for start in range(0, cube.sizes["time"], 32):
        part = cube.isel(time=slice(start, start + 32))
        for item_id, clear in zip(part.item_ids.values, part.chla.notnull().values, strict=True):
            assets = items[item_id]["assets"]
            entries += [
                (assets["SCL"]["href"], water),
                *((assets[key]["href"], blocks(clear)) for key in NEEDED),
            ]
            shares.append(clear.mean())
    (archive / "needed.json").write_text(json.dumps(entries))
    return np.mean(shares)


def main():
    archive, area = simulated_archive()
    ours, theirs = DATA / "ours", DATA / "theirs.zarr"
    # The first run compiles the kernels and brings the files into the page cache for all.
    ours_in = archive, area, prepare_models(archive), ours
    usage = {
        "chla map, from nothing": min(time_map(*ours_in) for _ in range(2)),
        "chla map, mask ready": min(time_map(*ours_in, mask_ready=True) for _ in range(2)),
    }
    cube = cc.open_cube(ours)
    print(f"{dict(cube.sizes)}, {list_needed_blocks(archive, cube):.0%} clear water")
    for name, peer, repeats in (
        ("decoding alone", "decode", 1),
        ("odc-stac + ydf", "odc", 2),
        ("stackstac + scikit-learn", "stackstac", 1),
    ):
        usage[name] = min(time_process(PEERS, peer, archive, ours, theirs) for _ in range(repeats))
        if peer != "decode":
            a, b = cube.chla[:4].values, xr.open_zarr(theirs, consolidated=False).chla[:4].values
            same = np.isclose(a, np.maximum(b, 0.01), rtol=1e-3, equal_nan=True).mean()
            print(f"{name} gives the same value or gap in {same:.2%} of the pixels")
    for name, used in usage.items():
        print(f"{name:26} {used.seconds:6.1f} s {used.cpu_seconds:6.1f} CPU s {used.peak_gb:5.2f} GB")

    for name in list(usage)[:2]:
        seconds = usage[name].seconds
        print(f"{name}: {seconds / usage['decoding alone'].seconds:.1f} times as long as decoding alone")
        for peer in ("odc-stac + ydf", "stackstac + scikit-learn"):
            given, floor = "the coast, 72 passes", usage["decoding alone"].seconds
            record(name.removeprefix("chla "), "command", given, seconds, peer, usage[peer].seconds, floor)
        check("  against odc-stac + ydf", usage["odc-stac + ydf"].seconds / seconds, at_least=3)
        check(
            "  against stackstac + scikit-learn",
            usage["stackstac + scikit-learn"].seconds / seconds,
            at_least=10,
        )
        check("  GB per core", usage[name].peak_gb / os.cpu_count(), at_most=2)


if __name__ == "__main__":
    main()
