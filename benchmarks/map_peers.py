"""What a user would write in place of `chla map`, and the cost of decoding alone. One process each.

    python map_peers.py odc|any|stackstac|decode ARCHIVE OURS OUTPUT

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
LANDSAT_ASSETS = ("coastal", "blue", "green", "red", "nir08", "swir16", "qa_pixel")
HIGHEST_CHLA = np.float32(60)


def load_items(archive):
    items = json.loads((archive / "items.json").read_text())["features"]
    for item in items:
        for asset in item["assets"].values():
            asset["href"] = f"{os.environ.get('ARCHIVE_URL', archive)}/{asset['href']}"
            asset["href"] += os.environ.get("ARCHIVE_QUERY", "")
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


def map_pass(coastal, blue, green, red, nir, swir, scl, offset, water, predict, landsat, pixel_size):
    offset, scl, scale = np.float32(offset.item()), scl[0], np.float32(2.75e-5 if landsat else 1e-4)
    if landsat:
        clear = water & ~grown(scl & 0b11110 != 0, 3) & (scl & 0b100001 == 0)
    else:
        clear = (
            water
            & ~grown((scl == 3) | ((scl >= 8) & (scl <= 10)), round(100 / pixel_size))
            & (scl > 1)
            & (scl != 11)
        )
    clear &= ~grown(swir[0] > round(0.05 / scale + offset), 1)
    chla = np.full(scl.shape, np.nan, "float32")
    if clear.any():
        stored = zip(LANDSAT_ASSETS, (coastal, blue, green, red, nir, swir), strict=False)
        bands = {name: (band[0][clear] - offset) * scale for name, band in stored}
        scum = (bands["nir08"] > bands["red"] + 0.03) & (bands["swir16"] < 0.3 * bands["nir08"])
        chla[clear] = np.where(scum, HIGHEST_CHLA, predict(bands))
    return chla[None]


def store(chla, output):
    import xarray as xr
    import zarr

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    encoding = {"chla": {"chunks": (1, 1024, 1024), "compressors": codec}}
    dataset = xr.Dataset({"chla": (("time", "y", "x"), chla.data)})
    dataset.to_zarr(output, mode="w", encoding=encoding, consolidated=False)


def write_cube(bands, items, ours, output, predict):
    import xarray as xr

    water = xr.open_zarr(ours / "water.zarr").water
    landsat = "qa_pixel" in items[0]["assets"]
    offsets = [
        7272.7 if landsat else 1000 * (item["properties"].get("s2:processing_baseline", "") >= "04.00")
        for item in items
    ]
    offset = xr.DataArray(offsets, dims="time").chunk(1)
    options = {
        "water": water.values,
        "predict": predict,
        "landsat": landsat,
        "pixel_size": float(water.x[1] - water.x[0]),
    }
    chla = xr.apply_ufunc(
        map_pass, *bands, offset, kwargs=options, dask="parallelized", output_dtypes=["float32"]
    )
    store(chla, output)


def with_odc_and_ydf(archive, ours, output):
    import ydf

    forest = ydf.load_model(str(archive / "ydf"))
    with_odc(
        archive, ours, output, lambda bands: forest.predict({"features": features(bands)}, num_threads=1)
    )


def with_odc_and_any_model(archive, ours, output):
    with_odc(archive, ours, output, pickle.loads((archive / "plain.pickle").read_bytes()))


def with_odc(archive, ours, output, predict):
    import odc.stac
    import pystac
    import xarray as xr

    if "ARCHIVE_URL" in os.environ:
        odc.stac.configure_rio(cloud_defaults=True)
    items = load_items(archive)
    names = [name for name in (*ASSETS, *LANDSAT_ASSETS) if name in items[0]["assets"]]
    geobox = xr.open_zarr(ours / "water.zarr", decode_coords="all").odc.geobox
    kinds = {"*": {"data_type": "uint16", "nodata": 0}, "SCL": {"data_type": "uint8", "nodata": 0}}
    finer = [
        name
        for name in names
        if items[0]["assets"][name].get("proj:transform", [20])[0] < geobox.resolution.x
    ]
    cube = odc.stac.load(
        [pystac.Item.from_dict(item) for item in items],
        bands=names,
        geobox=geobox,
        groupby="solar_day",
        resampling=dict.fromkeys(finer, "average") | {"*": "nearest"},
        stac_cfg={"*": {"assets": kinds}},
        chunks={"x": -1, "y": -1},
    )
    bands = [cube[name] for name in names] + [xr.full_like(cube[names[0]], 6)] * (len(names) == 6)
    by_day = list({item["properties"]["datetime"][:10]: item for item in items}.values())
    write_cube(bands, by_day, ours, output, predict)


def with_stackstac_and_sklearn(archive, ours, output):
    import stackstac

    items = load_items(archive)
    regressor = pickle.loads((archive / "sklearn.pickle").read_bytes())
    cube = stackstac.stack(
        items, list(ASSETS), dtype="uint16", fill_value=np.uint16(0), rescale=False, chunksize=(1, 1, -1, -1)
    )
    write_cube(
        [cube.sel(band=asset, drop=True) for asset in ASSETS],
        items,
        ours,
        output,
        lambda bands: regressor.predict(features(bands)),
    )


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
    peers = {
        "odc": with_odc_and_ydf,
        "any": with_odc_and_any_model,
        "stackstac": with_stackstac_and_sklearn,
        "decode": decode_needed_blocks,
    }
    peers[sys.argv[1]](*map(Path, sys.argv[2:]))
