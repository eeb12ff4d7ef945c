"""The scenes that each day was mapped from, with their links, so that the cube outlives its catalog."""

import gzip
import json
import zlib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from chla_cloud.sources.providers import Provider
from chla_cloud.sources.scene_records import scene_from_json, scene_to_json
from chla_cloud.sources.scenes import Scene
from chla_cloud.store.output import Output
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place

SCENES = f"{STATE}/scenes"
SAMPLE = 4096  # bytes

Stamp = dict[str, str]  # what the scene says of each band's numbers, and what each file on disk holds


class LoggedScene(NamedTuple):
    record: dict[str, Any]
    stamp: Stamp

    @classmethod
    def of(cls, scene: Scene, stamp: Stamp) -> "LoggedScene":
        return cls(scene_to_json(scene), stamp)

    def scene(self, provider: Provider) -> Scene:
        return scene_from_json(self.record, provider)


Days = dict[date, dict[str, LoggedScene]]  # by item


def stamp_of(scene: Scene) -> Stamp:
    """It changes when imagery is corrected under its old name, and not when it is copied or moved."""
    scaling = sorted((band, own.index, own.scale, own.offset) for band, own in scene.sources.items())
    stamp = {band: json.dumps(numbers) for band, *numbers in scaling}
    files = {source.href: band for band, source in sorted(scene.sources.items()) if not source.is_remote}
    for href, band in files.items():
        try:
            with Path(href).open("rb", buffering=0) as file:
                size, checksum = file.seek(0, 2), 0
                for start in (size // 3, 2 * size // 3, max(size - SAMPLE, 0)):
                    file.seek(start)
                    checksum = zlib.crc32(file.read(SAMPLE), checksum)
        except OSError:
            continue  # a file that is gone, or lies within an archive, counts as unchanged
        stamp[f"file of {band}"] = f"{size}:{checksum:x}"
    return stamp


def read_log(folder: Place, sensor: str) -> Days:
    days: Days = {}
    years = folder / f"{SCENES}/{sensor}"
    for name in years.sizes():
        try:
            stored = json.loads(gzip.decompress((years / name).read() or b""))["days"]
        except (OSError, EOFError, ValueError, zlib.error):
            continue  # it is written again from what the catalog lists
        for day, scenes in stored.items():
            days[date.fromisoformat(day)] = {item_id: LoggedScene(*own) for item_id, own in scenes.items()}
    return days


def write_log(output: Output, sensor: str, days: Days, changed: Mapping[date, object]) -> None:
    """One file a year, and only those of the changed days."""
    for year in {day.year for day in changed}:
        own = {str(day): scenes for day, scenes in sorted(days.items()) if day.year == year}
        content = json.dumps({"format_version": 1, "days": own}).encode()
        output.write(f"{SCENES}/{sensor}/{year}.json.gz", gzip.compress(content, 1, mtime=0))
