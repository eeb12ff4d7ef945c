"""The STAC item of some raster files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import rasterio
import shapely
from rasterio.errors import RasterioError
from rasterio.warp import transform_geom

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.archives import gdal_path

Json = dict[str, Any]

EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v2.0.0/schema.json" for name in ("eo", "projection", "raster")
]


class Layer(NamedTuple):
    path: Path
    number: int = 1
    scale: float | None = None
    offset: float | None = None


class Skipped(Exception):
    """The files are no scene that can be mapped. The message is the reason."""


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"), rasterio.open(gdal_path(path)) as file:
            yield file
    except RasterioError as error:
        raise InputError(f"Cannot read {path} ({error}). Download it again, or move it away.") from None


def make_item(name: str, time: datetime, layers: Mapping[str, Layer], properties: Json) -> Json:
    placed = layers.get("swir16") or next(iter(layers.values()))
    with opened(placed.path) as file:
        crs, transform, shape = file.crs, file.transform, file.shape
    if not crs:
        raise InputError(f"{placed.path} does not say its coordinate system. Export it again with one.")
    corners = [transform * corner for corner in ((0, 0), (0, shape[0]), shape[::-1], (shape[1], 0))]
    outline = shapely.Polygon(corners)
    geometry = transform_geom(crs, "EPSG:4326", outline.segmentize(outline.length / 16))

    by_file: defaultdict[Path, dict[int, Json]] = defaultdict(dict)
    for band, layer in layers.items():
        scaling = {"raster:scale": layer.scale, "raster:offset": layer.offset}
        by_file[layer.path][layer.number] = {"name": band} | {
            k: v for k, v in scaling.items() if v is not None
        }
    assets: Json = {}
    for path, bands in by_file.items():
        listed = [bands.get(number, {"name": f"unused {number}"}) for number in range(1, max(bands) + 1)]
        key = listed[0]["name"] if len(listed) == 1 else f"stack{len(assets) + 1}"
        assets[key] = {"href": str(path), "roles": ["data"], "bands": listed}
    code = crs.to_epsg()
    projection = {"proj:code": f"EPSG:{code}"} if code else {"proj:wkt2": crs.to_wkt()}
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "stac_extensions": EXTENSIONS,
        "id": name.replace(",", "_"),
        "bbox": shapely.geometry.shape(geometry).bounds,
        "geometry": geometry,
        "properties": {"datetime": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
        | properties
        | projection
        | {"proj:shape": shape, "proj:transform": tuple(transform)[:6]},
        "assets": assets,
        "links": [],
    }
