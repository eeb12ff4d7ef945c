"""A scene as plain JSON, so that it can be read again after its catalog has dropped it."""

from dataclasses import fields
from datetime import datetime

import shapely

from chla_cloud.errors import redact
from chla_cloud.sources.items import Json
from chla_cloud.sources.providers import Provider
from chla_cloud.sources.scenes import Scene, Source


def scene_to_json(scene: Scene) -> Json:
    """Without tokens or keys: links lose their queries and passwords, and the way to sign them is left out."""
    record = {field.name: getattr(scene, field.name) for field in fields(Scene)}
    return record | {
        "time": scene.time.isoformat(),
        "footprint": shapely.to_wkt(scene.footprint, rounding_precision=-1),
        "corner": list(scene.corner) if scene.corner else None,
        "sources": {band: _source_to_json(source) for band, source in scene.sources.items()},
        "twins": [scene_to_json(twin) for twin in scene.twins],
    }


def scene_from_json(record: Json, provider: Provider) -> Scene:
    """`provider` is `find_provider(job.catalog)`, which says how the links are signed."""
    parsed = {
        "time": datetime.fromisoformat(record["time"]),
        "footprint": shapely.from_wkt(record["footprint"]),
        "corner": tuple(record["corner"]) if record["corner"] else None,
        "sources": {
            band: Source(**source, storage=provider.storage_for(source["href"]))
            for band, source in record["sources"].items()
        },
        "twins": tuple(scene_from_json(twin, provider) for twin in record["twins"]),
    }
    return Scene(**record | parsed)


def _source_to_json(source: Source) -> Json:
    record = {field.name: getattr(source, field.name) for field in fields(Source) if field.name != "storage"}
    if source.is_remote:
        record["href"] = redact(source.href.partition("?")[0])
    return record
