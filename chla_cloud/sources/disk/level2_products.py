"""The agencies' own products, whose metadata say all that is needed."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, find_sensor
from chla_cloud.sources.disk.archives import read_metadata
from chla_cloud.sources.disk.names import TILE
from chla_cloud.sources.disk.stac_items import Json, Layer, Skipped, make_item

LANDSAT_METADATA = re.compile(r"(.+)_MTL\.(txt|xml|json)$", re.IGNORECASE)
SAFE_METADATA = re.compile(r"(?:MTD_MSI|S2[A-D]_[A-Z]{4}_MTD_SAF)L(1C|2A)(?:_\w+)?\.xml$", re.IGNORECASE)
ESA_BAND_IDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8a", "9", "10", "11", "12")


class Metadata:
    """The values in an MTL or MTD file. All their spellings put a key just before its value."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_metadata(path)

    def find(self, key: str, section: str = "") -> str | None:
        text = self.text[max(self.text.find(section), 0) :]
        found = re.search(rf'\b{key}(?: \w+="\w+")?(?:"?\s*[=:]\s*"?|>)([^"<\r\n,]+)', text)
        return found[1].strip() if found else None

    def need(self, key: str, section: str = "") -> str:
        if (value := self.find(key, section)) is None:
            raise InputError(f"{self.path} lacks {key}: it is damaged or cut short. Download it again.")
        return value


def product_items(path: Path, files: Sequence[Path]) -> list[Json]:
    """The items of a metadata file and its rasters."""
    try:
        return safe_items(path, files) if SAFE_METADATA.match(path.name) else [landsat_item(path, files)]
    except InputError:
        raise
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"{path} is damaged ({str(error)[:100]}). Download it again.") from None


def landsat_item(path: Path, files: Sequence[Path]) -> Json:
    metadata = Metadata(path)
    platform = metadata.need("SPACECRAFT_ID")
    if find_sensor(platform) is not LANDSAT:
        raise Skipped("not Landsat 8 or 9")
    if (section := "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS") not in metadata.text:
        raise Skipped("Level-1 is not surface reflectance")
    name, layers = metadata.need("LANDSAT_PRODUCT_ID", "PRODUCT_CONTENTS"), {}
    for file in files:
        label = re.search(r"_(SR_B\d|QA_PIXEL|QA_RADSAT|SR_QA_AEROSOL)\.tiff?$", file.name, re.IGNORECASE)
        if band := label and LANDSAT.band_named(label[1]):
            scaling = [
                float(metadata.need(f"REFLECTANCE_{term}_BAND_{file.stem[-1]}", section))
                for term in ("MULT", "ADD")
                if band in LANDSAT.bands
            ]
            layers[band] = Layer(file, 1, scaling[0], scaling[1]) if scaling else Layer(file)
    time = datetime.fromisoformat(
        f"{metadata.need('DATE_ACQUIRED')}T{metadata.need('SCENE_CENTER_TIME')[:8]}"
    )
    properties = {
        "platform": platform.lower().replace("_", "-"),
        "eo:cloud_cover": max(float(metadata.need("CLOUD_COVER")), 0),
        "landsat:collection_category": name[-2:],
    }
    return _item(name, time, layers, properties)


def safe_items(path: Path, files: Sequence[Path]) -> list[Json]:
    """One item a tile: before December 2016 a product held several."""
    if "L1C" in path.name.upper():
        raise Skipped("Level-1 is not surface reflectance")
    metadata = Metadata(path)
    scale = 1 / float(metadata.need("(?:L2A_)?BOA_QUANTIFICATION_VALUE"))
    offsets = dict(re.findall(r'<BOA_ADD_OFFSET band_id="(\d+)">([^<]+)', metadata.text))
    tiles: defaultdict[str, dict[str, Layer]] = defaultdict(dict)
    for file in sorted(files, key=lambda file: file.stem[-3:]):  # the finest resolution first
        label = re.search(r"_(B\d[\dA]|SCL)_(?:L2A_\w+_)?(\d\dm)\.(jp2|tif)$", file.name, re.IGNORECASE)
        if not label or not (band := SENTINEL_2.band_named(label[1])):
            continue
        layer = Layer(file)
        if band != "scl":
            offset = offsets.get(str(ESA_BAND_IDS.index(SENTINEL_2.numbers[SENTINEL_2.bands.index(band)])))
            # Where none is listed, the baseline decides.
            layer = Layer(file, 1, scale, None if offset is None else round(float(offset) * scale, 9))
        tile = TILE.search(file.name)
        layers = tiles[tile[0] if tile else ""]
        if band not in layers:
            layers[band] = layer
        elif band != "scl":  # a coarser copy, which is cheaper to read for a coarser grid
            layers[f"{band}_{label[2]}"] = layer

    strip = re.search(r'datastripIdentifier="([^"]+)', metadata.text)
    properties = {
        "platform": metadata.need("SPACECRAFT_NAME").lower(),
        "eo:cloud_cover": float(metadata.find("Cloud_Coverage_Assessment") or 0),
        "s2:processing_baseline": metadata.need("PROCESSING_BASELINE"),
        "s2:generation_time": metadata.find("GENERATION_TIME") or "",
        "s2:datastrip_id": strip[1] if strip else "",
    }
    stated = metadata.find("PRODUCT_URI(?:_2A)?") or ""
    name = (stated if "L2A" in stated else path.parent.name).removesuffix(".SAFE")
    time = datetime.fromisoformat(metadata.need("PRODUCT_START_TIME"))
    return [
        _item(name if tile in name else f"{name}_{tile}", time, layers, properties)
        for tile, layers in (tiles or {"": {}}).items()
    ]


def _item(name: str, time: datetime, layers: dict[str, Layer], properties: Json) -> Json:
    bands = {band: layer for band, layer in layers.items() if layer.scale is not None}
    if not bands:
        raise Skipped("metadata without bands")
    quality = {band: layer for band, layer in layers.items() if band not in bands}
    return make_item(name, time, bands, quality, properties)
