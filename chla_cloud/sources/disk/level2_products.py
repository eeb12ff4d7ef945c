"""The agencies' own products, whose metadata say all that is needed."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, find_sensor
from chla_cloud.sources.disk.archives import read_text
from chla_cloud.sources.disk.stac_items import Json, Layer, Skipped, make_item

LANDSAT_METADATA = re.compile(r"(.+)_MTL\.(txt|xml|json)$", re.IGNORECASE)
SAFE_METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml$", re.IGNORECASE)
ESA_BAND_IDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8a", "9", "10", "11", "12")


class Metadata:
    """The values in an MTL or MTD file. All their spellings put a key just before its value."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path)

    def find(self, key: str, section: str = "") -> str | None:
        found = re.search(
            rf"{section}.*?\b{key}(?: \w+=\"\w+\")?(?:\"?\s*[=:]\s*\"?|>)([^\"<\r\n,]+)", self.text, re.DOTALL
        )
        return found[1].strip() if found else None

    def need(self, key: str, section: str = "") -> str:
        if (value := self.find(key, section)) is None:
            raise InputError(f"{self.path} lacks {key}: it is damaged or cut short. Download it again.")
        return value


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
            layers[band] = Layer(file, 1, *scaling)
    if not layers:
        raise Skipped("metadata without bands")
    time = datetime.fromisoformat(
        f"{metadata.need('DATE_ACQUIRED')}T{metadata.need('SCENE_CENTER_TIME')[:8]}"
    )
    properties = {
        "platform": platform.lower().replace("_", "-"),
        "eo:cloud_cover": max(float(metadata.need("CLOUD_COVER")), 0),
        "landsat:collection_category": name[-2:],
    }
    return make_item(name, time, layers, properties)


def safe_item(path: Path, files: Sequence[Path]) -> Json:
    if "1C" in path.name.upper():
        raise Skipped("Level-1 is not surface reflectance")
    metadata = Metadata(path)
    layers: dict[str, Layer] = {}
    scale = 1 / float(metadata.need("(?:L2A_)?BOA_QUANTIFICATION_VALUE"))
    offsets = dict(re.findall(r'<BOA_ADD_OFFSET band_id="(\d+)">([^<]+)', metadata.text))
    baseline = metadata.need("PROCESSING_BASELINE")
    for file in sorted(files, key=lambda file: file.name):  # the finest resolution first
        label = re.search(r"_(B\w\w|SCL)_\d\dm\.(jp2|tif)$", file.name, re.IGNORECASE)
        band = label and SENTINEL_2.band_named(label[1])
        if band == "scl":
            layers.setdefault(band, Layer(file))
        elif band:
            offset = offsets.get(str(ESA_BAND_IDS.index(SENTINEL_2.numbers[SENTINEL_2.bands.index(band)])))
            # Where none is listed, the baseline decides.
            layers.setdefault(
                band, Layer(file, 1, scale, None if offset is None else round(float(offset) * scale, 9))
            )
    if not layers:
        raise Skipped("metadata without bands")
    strip = re.search(r'datastripIdentifier="([^"]+)', metadata.text)
    properties = {
        "platform": metadata.need("SPACECRAFT_NAME").lower(),
        "eo:cloud_cover": float(metadata.find("Cloud_Coverage_Assessment") or 0),
        "s2:processing_baseline": baseline,
        "s2:generation_time": metadata.need("GENERATION_TIME"),
        "s2:datastrip_id": strip[1] if strip else "",
    }
    name = metadata.need("PRODUCT_URI(?:_2A)?").removesuffix(".SAFE")
    return make_item(name, datetime.fromisoformat(metadata.need("PRODUCT_START_TIME")), layers, properties)
