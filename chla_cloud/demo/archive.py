"""Writing simulated scenes as Sentinel-2 products are served: a COG a band, and a STAC item."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely

from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.job.sensors import SENTINEL_2
from chla_cloud.sources.items import SIMULATED

OFFSET_BEGINS = date(2022, 1, 25)


def write_cog(path: Path, values: np.ndarray, grid: Grid, **options: Any) -> None:
    profile = {
        "driver": "COG",
        "compress": "deflate",
        "predictor": 2,
        "level": 1,
        "overviews": "none",
        "nodata": 0,
    }
    place = {"crs": grid.crs, "transform": grid.transform, "height": grid.height, "width": grid.width}
    with rasterio.open(path, "w", count=1, dtype=values.dtype, **place, **profile | options) as file:
        file.write(values, 1)


def write_scene(folder: Path, day: date, scene: Mapping[str, np.ndarray], grid: Grid) -> dict[str, Any]:
    """The files and the item of one day. From 2022-01-25 on the stored values hold ESA's offset."""
    offset, baseline = (1000, "04.00") if day >= OFFSET_BEGINS else (0, "03.01")
    item_id = f"SIMULATED_{day:%Y%m%d}"
    (folder / item_id).mkdir(parents=True, exist_ok=True)
    assets = {}
    for band, values in scene.items():
        key = "SCL" if band == "scl" else f"B{SENTINEL_2.numbers[SENTINEL_2.bands.index(band)].upper():0>2}"
        stored = (
            values if band == "scl" else np.clip(np.rint(values * 10000) + offset, 1, None).astype("uint16")
        )
        write_cog(folder / item_id / f"{key}.tif", stored, grid)
        assets[key] = {
            "href": f"{item_id}/{key}.tif",
            "type": "image/tiff; application=geotiff; profile=cloud-optimized",
            "roles": ["data"],
            "proj:shape": grid.shape,
            "proj:transform": tuple(grid.transform)[:6],
        }
    outline = grid.outline(Window(0, 0, *grid.shape))
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
        "id": item_id,
        "collection": "sentinel-2-l2a",
        "bbox": outline.bounds,
        "geometry": shapely.geometry.mapping(outline),
        "properties": {
            "description": "Simulated data",
            SIMULATED: True,
            "datetime": f"{day}T10:30:00Z",
            "platform": "sentinel-2a",
            "proj:epsg": int(grid.crs.removeprefix("EPSG:")),
            "s2:processing_baseline": baseline,
            "eo:cloud_cover": round(100 * float(np.mean(scene.get("scl", 0) == 9)), 1),
        },
        "assets": assets,
        "links": [],
    }


def write_items(path: Path, items: Iterable[Mapping[str, Any]]) -> None:
    path.write_text(json.dumps({"type": "FeatureCollection", "features": list(items)}), encoding="utf-8")
