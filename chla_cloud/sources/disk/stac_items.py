"""The STAC item of some raster files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from rasterio.enums import Interleaving
from rasterio.errors import RasterioError
from rasterio.warp import transform_geom

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.archives import gdal_path

Json = dict[str, Any]

EXTENSIONS = [
    f"https://stac-extensions.github.io/{name}/v2.0.0/schema.json" for name in ("eo", "projection", "raster")
]


MAX_SIDE = 200_000  # pixels; a tile has 10,980
MAX_BANDS = 500
MAX_BLOCK = 2**30  # bytes that must be decoded at once


class Layer(NamedTuple):
    """One band of a file. The scale and offset give reflectance, or a quality layer's codes."""

    path: Path
    number: int = 1
    scale: float | None = None
    offset: float | None = None
    label: str = ""  # as the file or the user calls it


class Skipped(Exception):
    """The files are no scene that can be mapped. The message is the reason."""


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"), rasterio.open(gdal_path(path)) as file:
            _require_limits(file, path)
            yield file
    except RasterioError as error:
        raise InputError(f"Cannot read {path} ({error}). Download it again, or move it away.") from None


def _require_limits(file: Any, path: Path) -> None:
    block = max((rows * columns for rows, columns in file.block_shapes), default=0)
    samples = file.count if file.interleaving == Interleaving.pixel else 1
    size = np.dtype(file.dtypes[0]).itemsize if file.count else 0
    if max(file.shape) > MAX_SIDE or file.count > MAX_BANDS or block * samples * size > MAX_BLOCK:
        raise InputError(
            f"{path} has {file.count} bands of {file.width:,} x {file.height:,} pixels. The limits are {MAX_BANDS} "
            f"bands, {MAX_SIDE:,} pixels a side and 1 GB a block. Cut it into tiles, or move it away."
        )


def footprint(path: Path) -> shapely.Geometry:
    """A file's outline, in longitude and latitude."""
    with opened(path) as file:
        crs, transform, (height, width) = file.crs, file.transform, file.shape
    if not crs or transform.is_identity:
        raise InputError(f"{path} does not say its coordinate system. Export it again, projected on a map.")
    outline = shapely.Polygon(
        [transform * corner for corner in ((0, 0), (0, height), (width, height), (width, 0))]
    )
    return shapely.geometry.shape(transform_geom(crs, "EPSG:4326", outline.segmentize(outline.length / 16)))


def make_item(
    name: str, time: datetime, bands: Mapping[str, Layer], quality: Mapping[str, Layer], properties: Json
) -> Json:
    placed = bands.get("swir16") or next(iter(bands.values()))
    outline = footprint(placed.path)
    with opened(placed.path) as file:
        crs, transform, shape = file.crs, file.transform, file.shape

    by_file: defaultdict[Path, dict[int, Json]] = defaultdict(dict)
    for layers, prefix in ((bands, "raster:"), (quality, "chla:code_")):
        for band, layer in layers.items():
            fields = {"name": band, f"{prefix}scale": layer.scale, f"{prefix}offset": layer.offset}
            by_file[layer.path][layer.number] = {
                key: value for key, value in fields.items() if value is not None
            }
    assets: Json = {}
    for path, used in by_file.items():
        listed = [used.get(number, {"name": f"unused {number}"}) for number in range(1, max(used) + 1)]
        key = listed[0]["name"] if len(listed) == 1 else f"stack{len(assets) + 1}"
        assets[key] = {"href": str(path), "roles": ["data"], "bands": listed}
    code = crs.to_epsg()
    projection = {"proj:code": f"EPSG:{code}"} if code else {"proj:wkt2": crs.to_wkt()}
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "stac_extensions": EXTENSIONS,
        "id": name.replace(",", "_"),
        "bbox": outline.bounds,
        "geometry": shapely.geometry.mapping(outline),
        "properties": {"datetime": f"{time:%Y-%m-%dT%H:%M:%S}Z"}
        | properties
        | projection
        | {"proj:shape": shape, "proj:transform": tuple(transform)[:6]},
        "assets": assets,
        "links": [],
    }
