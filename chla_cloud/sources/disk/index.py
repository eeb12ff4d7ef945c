"""A folder of imagery as a STAC item collection."""

import json
import os
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from rasterio.errors import NotGeoreferencedWarning

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.archives import walk
from chla_cloud.sources.disk.geotiffs import Answers, export_items
from chla_cloud.sources.disk.level2_products import LANDSAT_METADATA, SAFE_METADATA, landsat_item, safe_item
from chla_cloud.sources.disk.stac_items import Json, Skipped
from chla_cloud.store.places import OnDisk

TITLE = "Imagery on disk, indexed by chla catalog"
RASTERS = (".tif", ".tiff", ".jp2")
NO_ANSWERS = Answers()


class Index(NamedTuple):
    items: list[Json]
    skipped: dict[Path, str]  # with the reason


def index_folder(top: Path, answers: Answers = NO_ANSWERS) -> Index:
    top = top.expanduser().resolve()
    if not top.exists():
        raise InputError(f"{top} does not exist. Give the folder that holds the imagery.")
    files = list(walk(top))
    products, loose = _products(files)
    items: dict[str, Json] = {}
    skipped: dict[Path, str] = {}
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        for metadata, own in products.items():
            try:
                item = (safe_item if SAFE_METADATA.match(metadata.name) else landsat_item)(metadata, own)
                items.setdefault(item["id"], item)  # a product may be there both packed and unpacked
            except Skipped as reason:
                skipped[metadata] = str(reason)
        exports = export_items(loose, top if top.is_dir() else top.parent, answers, skipped)
    if not items and not exports:
        reasons = "".join(
            f" Skipped {count}: {reason}." for reason, count in Counter(skipped.values()).items()
        )
        raise InputError(
            f"{top} holds no Level-2 scene of Sentinel-2 or Landsat 8/9.{reasons} It should hold USGS Collection 2 "
            "products, .SAFE products, or GeoTIFFs; have ACOLITE export those."
        )
    return Index(
        sorted([*items.values(), *exports], key=lambda item: item["properties"]["datetime"]), skipped
    )


def _products(files: list[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """The rasters of each metadata file, and those that have none."""
    safes = {file.parent: file for file in files if SAFE_METADATA.match(file.name)}
    landsats = {
        (file.parent, found[1]): file for file in files if (found := LANDSAT_METADATA.match(file.name))
    }
    products: dict[Path, list[Path]] = {file: [] for file in (*safes.values(), *landsats.values())}
    loose: list[Path] = []
    for file in (file for file in files if file.suffix.lower() in RASTERS):
        safe = next((safes[parent] for parent in file.parents if parent in safes), None)
        metadata = safe or landsats.get((file.parent, file.name[:40]))
        (products[metadata] if metadata else loose).append(file)
    return products, loose


def write_index(index: Index, path: Path) -> None:
    """With links relative to the file, so that it can move with the imagery."""
    if path.is_dir() or (path.exists() and TITLE.encode() not in path.read_bytes()[:200]):
        raise InputError(f"{path} exists and was not made by `chla catalog`. Give --output another name.")
    items = json.loads(json.dumps(index.items))
    for asset in (asset for item in items for asset in item["assets"].values()):
        asset["href"] = Path(os.path.relpath(asset["href"], path.resolve().parent)).as_posix()
    try:
        OnDisk(path).write(
            json.dumps({"type": "FeatureCollection", "title": TITLE, "features": items}).encode()
        )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give --output another place.") from None
