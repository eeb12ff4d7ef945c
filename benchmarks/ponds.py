"""Mapping scattered water, on simulated imagery.

    python ponds.py speed [PASSES [GRANULES_ACROSS]]    2,000 ponds over 300 km, on 100 passes
    python ponds.py memory [GRANULES_ACROSS]            20,000 lakes across three UTM zones

All passes show the same pixels under one of three skies. The peer and the bare decoding run on `SAMPLE` passes,
and their time beyond start-up is scaled to all of them.
"""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import numpy as np
import shapely
from harness import DATA, check, record, time_process

SIZE, BLOCK, RADIUS = 5120, 512, 12.6  # pixels of 20 m: a granule, a block, and a pond of 20 ha
KEYS = {"blue": "B02", "green": "B03", "red": "B04", "nir08": "B8A", "swir16": "B11", "coastal": "B01"}
SKIES, SAMPLE = 3, 3


def write_granule(folder, ponds, noise):
    """The files that every granule copies, and the ponds' rows and columns."""
    from chla_cloud.demo.archive import write_cog
    from chla_cloud.demo.optics import surface_reflectance, water_reflectance
    from chla_cloud.imagery.grid import Grid

    random, grid = np.random.default_rng(0), Grid("EPSG:32631", 0, 0, 20, SIZE, SIZE)
    centres, wet = random.integers(40, SIZE - 40, (ponds, 2)), np.zeros((SIZE, SIZE), bool)
    disc = np.hypot(*np.ogrid[-13:14, -13:14]) <= RADIUS
    for row, column in centres:
        wet[row - 13 : row + 14, column - 13 : column + 14] |= disc
    folder.mkdir(parents=True)
    for band, key in KEYS.items():
        on_water, on_land = water_reflectance(band, 8.0, 4.0) + 0.002, surface_reflectance(band, "plants")
        values = np.where(wet, np.uint16(1e4 * on_water), np.uint16(1e4 * on_land))
        if noise:
            values += random.integers(0, 256, wet.shape, "uint16") >> np.where(wet, 5, 0).astype("uint16")
        write_cog(folder / f"{key}.tif", values, grid)
    for sky in range(SKIES):
        cloud = np.kron(random.random((10, 10)) < 0.25 * sky, np.ones((BLOCK, BLOCK), bool))
        write_cog(folder / f"SCL{sky}.tif", np.where(cloud, 9, np.where(wet, 6, 4)).astype("uint8"), grid)
    return centres


def simulate(folder, grids, ponds, passes, noise):
    """Write an archive and its job, once."""
    import geopandas
    import rasterio

    import chla_cloud as cc
    from chla_cloud.demo.coast import simulated_samples
    from chla_cloud.imagery.grid import Window, project

    if (folder / "job.yaml").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    centres, items, shapes = write_granule(folder / "master", ponds // len(grids), noise), [], []
    for number, grid in enumerate(grids):
        shutil.copytree(folder / "master", folder / str(number))
        for path in (folder / str(number)).iterdir():
            with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as file:
                file.crs, file.transform = grid.crs, grid.transform
        discs = shapely.buffer(
            shapely.points(grid.x(centres[:, 1]), grid.y(centres[:, 0])), 20 * RADIUS, quad_segs=4
        )
        shapes += list(project(discs, grid.crs, "EPSG:4326"))
        outline = grid.outline(Window(0, 0, SIZE, SIZE))
        place = {"proj:shape": grid.shape, "proj:transform": tuple(grid.transform)[:6], "roles": ["data"]}
        for step in range(passes):
            day = date(2016, 1, 5) + timedelta(days=2190 // passes * step)
            files = {key: key for key in KEYS.values()} | {"SCL": f"SCL{step % SKIES}"}
            properties = {
                "datetime": f"{day}T10:30:00Z",
                "platform": "sentinel-2a",
                "s2:mgrs_tile": f"T{number}",
            }
            properties |= {"proj:epsg": int(grid.crs[5:]), "s2:processing_baseline": "03.01"}
            items.append(
                {
                    "type": "Feature",
                    "stac_version": "1.0.0",
                    "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
                    "id": f"SIMULATED_{day}_{number}",
                    "collection": "sentinel-2-l2a",
                    "bbox": outline.bounds,
                    "geometry": shapely.geometry.mapping(outline),
                    "properties": properties | {"eo:cloud_cover": 25 * (step % SKIES)},
                    "assets": {
                        key: place | {"href": str(folder / f"{number}/{name}.tif")}
                        for key, name in files.items()
                    },
                    "links": [],
                }
            )
    shutil.rmtree(folder / "master")
    (folder / "items.json").write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    geopandas.GeoDataFrame(geometry=shapes, crs=4326).to_file(folder / "ponds.gpkg")
    cc.train(simulated_samples(tuple(KEYS)), kind="gbdt-paper").save(folder / "paper.safetensors")
    job = {"area": "ponds.gpkg", "dates": [2016, 2021], "sensor": "sentinel-2", "catalog": "items.json"}
    (folder / "job.yaml").write_text(json.dumps(job | {"model": "paper.safetensors", "output": "out"}))


def first_items(folder, passes):
    items = json.loads((folder / "items.json").read_text())["features"]
    times = sorted({item["properties"]["datetime"] for item in items})[:passes]
    return [item for item in items if item["properties"]["datetime"] in times]


def with_odc_and_exactextract(folder, passes):
    """Each pond's clear pixels, through the same kind of trees. It needs no water mask, and stores nothing."""
    import geopandas
    import odc.stac
    import pystac
    import rioxarray  # noqa: F401
    from exactextract import exact_extract
    from paper_trees import features, fit_sklearn

    from chla_cloud.demo.coast import simulated_samples

    ponds = geopandas.read_file(folder / "ponds.gpkg").to_crs(32631)
    trees = fit_sklearn(simulated_samples(tuple(KEYS)))
    items = [pystac.Item.from_dict(item) for item in first_items(folder, passes)]
    kinds = {"*": {"assets": {"*": {"data_type": "uint16", "nodata": 0}}}}
    for granule in items:
        pixels = (
            odc.stac.load([granule], stac_cfg=kinds, chunks={"x": 2560, "y": 2560}).isel(time=0).compute()
        )
        west, south, east, north = pixels.rio.bounds()
        found = exact_extract(pixels, ponds.cx[west:east, south:north], "values", output="pandas")
        values = {key: np.concatenate(found[f"{key}_values"].tolist()) for key in pixels}
        clear = (values["SCL"] == 6) & (values["B11"] < 500)
        if clear.any():
            trees.predict(
                features({band: values[key][clear] / np.float32(1e4) for band, key in KEYS.items()})
            )


def decode_their_blocks(folder, passes):
    """SCL under every pond, and the bands under the clear ones, with libdeflate."""
    import deflate

    def decode(entry):
        href, ranges, itemsize = entry
        with (folder / href).open("rb") as file:
            for offset, size in ranges:
                file.seek(offset)
                block = np.frombuffer(
                    deflate.zlib_decompress(file.read(size), BLOCK**2 * itemsize), f"u{itemsize}"
                )
                np.cumsum(block.reshape(BLOCK, BLOCK), axis=1, dtype=block.dtype)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(decode, json.loads((folder / "needed.json").read_text()) if passes else ()))


def list_their_blocks(folder):
    import rasterio

    def ranges(href, blocks):
        with rasterio.open(href) as file:
            return [
                [
                    int(file.get_tag_item(f"BLOCK_{tag}_{column}_{row}", "TIFF", bidx=1))
                    for tag in ("OFFSET", "SIZE")
                ]
                for row, column in np.argwhere(blocks).tolist()
            ]

    def blocks_with_water(sky):
        with rasterio.open(folder / f"0/SCL{sky}.tif") as file:
            return (file.read(1) == 6).reshape(SIZE // BLOCK, BLOCK, -1, BLOCK).any(axis=(1, 3))

    clear, needed = [blocks_with_water(sky) for sky in range(SKIES)], []
    for item in first_items(folder, SAMPLE):
        sky = int(item["assets"]["SCL"]["href"][-5])
        for key, asset in item["assets"].items():
            blocks, itemsize = (clear[0], 1) if key == "SCL" else (clear[sky], 2)
            needed.append((asset["href"], ranges(asset["href"], blocks), itemsize))
    (folder / "needed.json").write_text(json.dumps(needed))


def map_from_nothing(folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    used = time_process("-m", "chla_cloud", "map", folder / "job.yaml")
    sizes = [path.stat().st_size for path in (folder / "out/chla.zarr").rglob("*") if path.is_file()]
    print(
        f"The cube has {len(sizes):,} files and {sum(sizes) / 1e6:,.1f} MB; the run took {used.peak_gb:.2f} GB."
    )
    return used


def speed(passes=100, across=3):
    from chla_cloud.imagery.grid import Grid

    folder, ponds, side = DATA / f"ponds-{passes}x{across}", round(2000 * across**2 / 9), 20 * SIZE
    grids = [
        Grid("EPSG:32631", 350_000 + side * column, 5_000_000 - side * row, 20, SIZE, SIZE)
        for row, column in np.ndindex(across, across)
    ]
    simulate(folder, grids, ponds, passes, noise=True)
    list_their_blocks(folder)

    def scaled(name):
        start_up, sample = (time_process(__file__, name, folder, count).seconds for count in (0, SAMPLE))
        return start_up + (sample - start_up) * passes / SAMPLE

    peer, floor = scaled("with_odc_and_exactextract"), scaled("decode_their_blocks")
    ours = map_from_nothing(folder).seconds
    record(
        "map", "command", f"{ponds:,} ponds, {passes} passes", ours, "odc-stac + exactextract", peer, floor
    )
    check("ponds, times the peer's speed", peer / ours, at_least=4)
    check("or times the decoding of their blocks", ours / floor, at_most=1.5)


def memory(across=4):
    from dask.system import CPU_COUNT

    from chla_cloud.imagery.grid import Grid

    folder, side = DATA / f"lakes-{across}", 20 * SIZE
    grids = [
        Grid(f"EPSG:{zone}", 295_000 + side * column, 5_000_000 - side * row, 20, SIZE, SIZE)
        for zone in (32631, 32632, 32633)
        for row, column in np.ndindex(across, across)
    ]
    simulate(folder, grids, 20_016 * across**2 // 16, 2, noise=False)
    check("lakes across three UTM zones, GB a core", map_from_nothing(folder).peak_gb / CPU_COUNT, at_most=2)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name in ("with_odc_and_exactextract", "decode_their_blocks"):
        globals()[name](DATA / arguments[0], int(arguments[1]))
    else:
        for benchmark in [globals()[name]] if name else (speed, memory):
            benchmark(*map(int, arguments))
