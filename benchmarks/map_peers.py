"""What a user would write in place of `chla map`, and the cost of decoding alone. One process each.

    python map_peers.py odc|stackstac|decode ARCHIVE OURS OUTPUT

The peers get a head start: our fixed mask ready made, no flags to write, no search for boats and
no shoreline of each pass (the archive needs neither), one chunk a pass so that no halo is needed,
and only clear pixels to predict.
"""

import json
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from paper_trees import features

ASSETS = ("B01", "B02", "B03", "B04", "B8A", "B11", "SCL")
HIGHEST_CHLA = np.float32(60)


def load_items(archive):
    items = json.loads((archive / "items.json").read_text())["features"]
    for item in items:
        for asset in item["assets"].values():
            asset["href"] = f"{os.environ.get('ARCHIVE_URL', archive)}/{asset['href']}"
    return items


def grown(mask, radius):
    """Shifts and ORs: several times faster than scipy's dilation."""
    for _ in range(radius):
        wide = mask.copy()
        wide[1:] |= mask[:-1]
        wide[:-1] |= mask[1:]
        mask = wide.copy()
        mask[:, 1:] |= wide[:, :-1]
        mask[:, :-1] |= wide[:, 1:]
    return mask


def map_pass(coastal, blue, green, red, nir, swir, scl, offset, water, predict):
    offset, scl = np.float32(offset.item()), scl[0]
    clear = water & ~grown((scl == 3) | ((scl >= 8) & (scl <= 10)), 5) & (scl > 1) & (scl != 11)
    clear &= ~grown(swir[0] > 500 + offset, 1)
    chla = np.full(scl.shape, np.nan, "float32")
    if clear.any():
        coastal, blue, green, red, nir, swir = (
            (band[0][clear] - offset) * np.float32(1e-4) for band in (coastal, blue, green, red, nir, swir)
        )
        scum = (nir > red + 0.03) & (swir < 0.3 * nir)
        chla[clear] = np.where(scum, HIGHEST_CHLA, predict(features(coastal, blue, green, red)))
    return chla[None]


def write_cube(bands, items, ours, output, predict):
    import xarray as xr
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    water = xr.open_zarr(ours / "water.zarr").water.values
    offsets = [1000 * (item["properties"]["s2:processing_baseline"] >= "04.00") for item in items]
    offset = xr.DataArray(offsets, dims="time").chunk(1)
    options = {"water": water, "predict": predict}
    chla = xr.apply_ufunc(
        map_pass, *bands, offset, kwargs=options, dask="parallelized", output_dtypes=["float32"]
    )
    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    encoding = {"chla": {"chunks": (1, 1024, 1024), "compressors": codec}}
    dataset = xr.Dataset({"chla": (("time", "y", "x"), chla.data)})
    dataset.to_zarr(output, mode="w", encoding=encoding, consolidated=False)


def with_odc_and_ydf(archive, ours, output):
    import odc.stac
    import pystac
    import ydf

    if "ARCHIVE_URL" in os.environ:
        odc.stac.configure_rio(cloud_defaults=True)
    items = load_items(archive)
    forest = ydf.load_model(str(archive / "ydf"))
    cube = odc.stac.load(
        [pystac.Item.from_dict(item) for item in items],
        bands=ASSETS,
        stac_cfg={
            "*": {
                "assets": {
                    "*": {"data_type": "uint16", "nodata": 0},
                    "SCL": {"data_type": "uint8", "nodata": 0},
                }
            }
        },
        chunks={"x": -1, "y": -1},
    )
    bands = [cube[asset] for asset in ASSETS]
    write_cube(bands, items, ours, output, lambda values: forest.predict({"features": values}, num_threads=1))


def with_stackstac_and_sklearn(archive, ours, output):
    import stackstac

    items = load_items(archive)
    regressor = pickle.loads((archive / "sklearn.pickle").read_bytes())
    cube = stackstac.stack(
        items, list(ASSETS), dtype="uint16", fill_value=np.uint16(0), rescale=False, chunksize=(1, 1, -1, -1)
    )
    write_cube([cube.sel(band=asset, drop=True) for asset in ASSETS], items, ours, output, regressor.predict)


def decode_needed_blocks(archive, ours, output):
    import rasterio

    def decode(entry):
        href, windows = entry
        with rasterio.open(href) as file:
            for window in windows:
                file.read(1, window=tuple(window))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(decode, json.loads((archive / "needed.json").read_text())))


if __name__ == "__main__":
    peers = {"odc": with_odc_and_ydf, "stackstac": with_stackstac_and_sklearn, "decode": decode_needed_blocks}
    peers[sys.argv[1]](*map(Path, sys.argv[2:]))
