"""What `chla catalog` says that it found."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from chla_cloud.job.sensors import EXPORTED_QUALITY_BANDS, SENSORS
from chla_cloud.sources.disk.index import Index
from chla_cloud.sources.disk.stac_items import Json

QUALITY_BANDS = {
    *EXPORTED_QUALITY_BANDS,
    *(band for sensor in SENSORS.values() for band in sensor.quality_bands),
}


def describe_index(index: Index, path: Path) -> tuple[dict[str, Any], str]:
    """The facts for --json, and the same in words."""
    properties = [item["properties"] for item in index.items]
    scenes = [_layers(item) for item in index.items]
    boxes = np.array([item["bbox"] for item in index.items])
    dates = [properties[0]["datetime"][:10], properties[-1]["datetime"][:10]]
    area = np.round([*boxes.min(axis=0)[:2], *boxes.max(axis=0)[2:]], 4).tolist()
    platforms = Counter(own["platform"] for own in properties)
    bands = Counter(band for layers in scenes for band in layers)
    scaling = Counter(_scaling(layers["green"]) for layers in scenes if "green" in layers)
    quality = Counter(", ".join(sorted(layers.keys() & QUALITY_BANDS)) or "none" for layers in scenes)
    facts = {
        "path": str(path),
        "items": len(scenes),
        "platforms": dict(platforms),
        "dates": dates,
        "area": area,
        "bands": list(bands),
        "scaling": dict(scaling),
        "quality": dict(quality),
        "skipped": {str(file): reason for file, reason in index.skipped.items()},
    }

    listed = [
        band if n == len(scenes) else f"{band} (in {n})"
        for band, n in bands.items()
        if band not in QUALITY_BANDS
    ]
    by_reason = defaultdict(list)
    for file, reason in index.skipped.items():
        by_reason[reason].append(file.name)
    lines = [
        f"Scenes from {' to '.join(dates)}: {', '.join(f'{n} {name}' for name, n in platforms.items())}.",
        f"They span {area}.",
        f"Bands: {', '.join(listed)}.",
        *(f"Reflectance is {rule} in {n}." for rule, n in scaling.items()),
        f"Quality layers: {'; '.join(f'{names} in {n}' for names, n in quality.items())}.",
        *(f"Skipped {len(files)}: {reason} (such as {files[0]})." for reason, files in by_reason.items()),
        f"Wrote {path}. Put `catalog: {path}` in the job.",
    ]
    return facts, "\n".join(lines)


def _layers(item: Json) -> dict[str, Json]:
    layers = (layer for asset in item["assets"].values() for layer in asset["bands"])
    return {layer["name"]: layer for layer in layers if not re.search(r"^unused|\dm$", layer["name"])}


def _scaling(layer: Json) -> str:
    if "raster:offset" not in layer:
        return f"value x {layer['raster:scale']:g}, offset by scene"
    return f"value x {layer['raster:scale']:g} {layer['raster:offset']:+g}"
