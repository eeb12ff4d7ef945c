"""`chla map` from nothing on files laid out and served as the providers', beside odc-stac with ydf. Simulated data."""

import argparse
import json
import shutil
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from harness import DATA, check, record, time_process
from map_process import PEERS, prepare_models, write_job
from provider_archive import provider_archive
from slow_server import serving

import chla_cloud as cc


class Row(NamedTuple):
    layout: str
    target: float
    access: str = "disk"
    resolution: int = 20
    default_model: bool = False  # else the peer's own trees


ROWS = {
    "15-bit": Row("15-bit", 5),
    "15-bit-default-model": Row("15-bit", 3.5, default_model=True),
    "untagged": Row("untagged", 4),
    "16-bit-20m": Row("16-bit", 3),
    "16-bit-10m": Row("16-bit", 3, resolution=10),
    "15-bit-http": Row("15-bit", 4, "http"),
    "15-bit-s3": Row("15-bit", 4, "s3"),
    "16-bit-http": Row("16-bit", 2.5, "http"),
    "16-bit-s3": Row("16-bit", 2.5, "s3"),
}
OURS, THEIRS = DATA / "ours-providers", DATA / "theirs.zarr"
PEER_THREADS = "8"  # its best on a server, of 4, 8 and 16


def reach(row, archive, url):
    """Our job's catalog, and the environment of both sides."""
    if row.access == "disk":
        return archive / "items.json", {}
    if row.access == "http":
        base, storage = f"{url}/{archive.name}", {"sign": "planetary-computer"}
        environment = {"PC_SDK_SAS_URL": f"{url}/token", "ARCHIVE_QUERY": "?sig=simulated"}
    else:
        base, storage = f"s3://{archive.name}", {}
        environment = {
            "AWS_S3_ENDPOINT": url.removeprefix("http://"),
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
        }
        environment |= {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_REGION": "us-west-2",
        }
        environment |= {"AWS_EC2_METADATA_DISABLED": "true"}
    items = (archive / "items.json").read_text().replace('"href": "', f'"href": "{base}/')
    (archive / "remote.json").write_text(items)
    provider = {"url": "remote.json", "storage": [{"prefixes": base} | storage]}
    (archive / "provider.yaml").write_text(json.dumps(provider))
    return archive / "provider.yaml", environment | {"ARCHIVE_URL": base}


def time_ours(job, environment):
    shutil.rmtree(OURS, ignore_errors=True)
    return time_process("-m", "chla_cloud", "map", job, **environment)


def agreement():
    ours = cc.open_cube(OURS).chla[:2].values
    theirs = np.maximum(xr.open_zarr(THEIRS, consolidated=False).chla[:2].values, 0.01)
    return np.isclose(ours, theirs, rtol=1e-3, equal_nan=True).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"all, unless some are named: {' '.join(ROWS)}")
    parser.add_argument("--passes", type=int, default=72)
    parser.add_argument("--size", type=int, default=4096, help="pixels of 10 m")
    parser.add_argument("--prepare", action="store_true", help="only write the files and compile the kernels")
    parser.add_argument(
        "--share-peers",
        action="store_true",
        help="time the peer once for tagged and untagged, and for HTTP and S3",
    )
    given = parser.parse_args()
    DATA.mkdir(exist_ok=True)
    peers, trained = {}, cache(prepare_models)
    with serving(DATA) as (url, count):
        for name in given.rows or ROWS:
            row = ROWS[name]
            archive, area = provider_archive(row.layout, given.passes, given.size)
            trees = trained(archive)
            catalog, environment = reach(row, archive, url)
            model = "general" if row.default_model else trees
            settings = {"catalog": catalog, "resolution": row.resolution}
            # Four passes compile the kernels, and bring all the files into the page cache.
            first_four = [
                item["id"] for item in json.loads((archive / "items.json").read_text())["features"][:4]
            ]
            time_ours(
                write_job(archive, area, model, OURS, scenes={"include": first_four}, **settings), environment
            )
            if given.prepare:
                continue
            count()
            ours = time_ours(write_job(archive, area, model, OURS, **settings), environment)
            print(f"{name}: {ours.cpu_seconds:.1f} CPU s, {ours.peak_gb:.2f} GB, sent {count()}")
            same = row.layout, row.resolution, row.access
            if given.share_peers:
                same = row.layout == "16-bit", row.resolution, row.access == "disk"
            if same not in peers:
                threads = {} if row.access == "disk" else {"DASK_NUM_WORKERS": PEER_THREADS}
                peers[same] = time_process(PEERS, "odc", archive, OURS, THEIRS, **environment | threads)
                print(f"  the peer: {peers[same].cpu_seconds:.1f} CPU s, sent {count()}")
                if not row.default_model:
                    print(f"  It gives the same value or gap in {agreement():.2%} of the pixels.")
            label = f"{name}, {given.passes} passes of {given.size}²"
            record("map, from nothing", "command", label, ours.seconds, "odc-stac + ydf", peers[same].seconds)
            check("  speed", peers[same].seconds / ours.seconds, at_least=row.target)


if __name__ == "__main__":
    main()
