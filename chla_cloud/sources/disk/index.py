"""A folder of imagery as a STAC item collection."""

import json
import logging
import os
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rasterio.errors import NotGeoreferencedWarning

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.archives import walk
from chla_cloud.sources.disk.exports import export_items
from chla_cloud.sources.disk.level2_products import LANDSAT_METADATA, SAFE_METADATA, product_items
from chla_cloud.sources.disk.options import ExportOptions
from chla_cloud.sources.disk.stac_items import Json, Skipped
from chla_cloud.store.places import OnDisk

log = logging.getLogger(__name__)

HEADER = {"type": "FeatureCollection", "title": "Imagery on disk, indexed by chla catalog"}
RASTERS = (".tif", ".tiff", ".jp2", ".nc", ".nc4")
# Files that may well hold imagery. A zip or tar is among them only if it lies in another.
UNREAD = (".img", ".dat", ".bsq", ".vrt", ".hdf", ".h5", ".dim", ".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
NO_OPTIONS = ExportOptions()


class Index(NamedTuple):
    items: list[Json]
    skipped: dict[Path, str]  # with the reason


def index_folder(top: Path, options: ExportOptions = NO_OPTIONS) -> Index:
    top = top.expanduser().resolve()
    if not top.exists():
        raise InputError(f"{top} does not exist. Give the folder that holds the imagery.")
    files = list(walk(top))
    products, loose = _products(files)
    items: dict[str, Json] = {}
    skipped = {
        file: f"{file.suffix} files, which are not read" for file in files if file.suffix.lower() in UNREAD
    }
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        for metadata, own in products.items():
            try:
                for item in product_items(metadata, own):
                    items.setdefault(item["id"], item)  # a product may be there both packed and unpacked
            except Skipped as reason:
                skipped[metadata] = str(reason)
        exports = export_items(loose, top if top.is_dir() else top.parent, options, skipped)
    if not items and not exports:
        reasons = "".join(
            f" Skipped {count}: {reason}." for reason, count in Counter(skipped.values()).items()
        )
        raise InputError(
            f"{top} holds no Level-2 scene of Sentinel-2 or Landsat 8/9.{reasons} It should hold USGS Collection 2 "
            "products, .SAFE products, GeoTIFFs, or ACOLITE's NetCDF."
        )
    if unused := [path for path, reason in skipped.items() if "quality layer" in reason]:
        log.warning(
            "Quality layers that are not used: %d, such as %s, %s.",
            len(unused),
            unused[0],
            skipped[unused[0]],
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
    path = path.expanduser()
    items = json.loads(json.dumps(index.items))
    for asset in (asset for item in items for asset in item["assets"].values()):
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            asset["href"] = os.path.relpath(asset["href"], path.resolve().parent)
        asset["href"] = Path(asset["href"]).as_posix()
    try:
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(f"{path} exists and was not made by `chla catalog`. Give --output another name.")
        OnDisk(path.resolve()).write(json.dumps(HEADER | {"features": items}).encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give --output another place.") from None


def _is_ours(path: Path) -> bool:
    """A copy that somebody edited and saved again is theirs."""
    if not path.is_file():
        return False
    opening = json.dumps(HEADER).removesuffix("}").encode()
    with path.open("rb") as file:
        return file.read(len(opening)) == opening
