"""The items of files from Earth Engine, Copernicus Browser, HLS, ACOLITE and the like. Little is known for sure."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from pathlib import Path

from chla_cloud.sources.disk.export_scaling import Scaled, scale_exports
from chla_cloud.sources.disk.export_scenes import find_exports
from chla_cloud.sources.disk.names import LEVEL_1, platform_of
from chla_cloud.sources.disk.options import ExportOptions
from chla_cloud.sources.disk.plausibility import land_is_blank
from chla_cloud.sources.disk.stac_items import Json, make_item

OVERPASS = time(10, 30)  # local solar time, for files that give only a day
PASS_HOURS = range(8, 14)  # local solar time; nearer the poles, orbits overlap at all hours
POLAR_LATITUDE = 65


def export_items(
    files: Sequence[Path], top: Path, options: ExportOptions, skipped: dict[Path, str]
) -> list[Json]:
    exports = find_exports(files, top, options, skipped)
    return [_item(scene) for scene in scale_exports(exports, options)]


def _item(scene: Scaled) -> Json:
    export = scene.export
    properties: Json = {"platform": platform_of(export.name, export.sensor)}
    if land_is_blank(scene.spectra, export.missing):
        properties["chla:land_is_blank"] = True
    day, clock = export.when
    stated = datetime.combine(day, clock or OVERPASS)
    # A folder may be named after the Level-1 product that the scene was made from.
    item = make_item(LEVEL_1.sub("", export.name), stated, scene.bands, export.quality, properties)
    west, south, east, north = item["bbox"]
    to_local = timedelta(hours=(west + east) / 2 / 15)
    # Six digits after a date may also be midnight, or a path and row.
    is_pass_time = (stated + to_local).hour in PASS_HOURS or max(-south, north) > POLAR_LATITUDE
    if not (clock and is_pass_time):
        utc = datetime.combine(day, OVERPASS) - to_local
        item["properties"] |= {
            "datetime": f"{utc:%Y-%m-%dT%H:%M}:00Z",
            "description": "The time of day is nominal.",
        }
    return item
