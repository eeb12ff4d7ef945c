"""Resolving a STAC 1.0 or 1.1 item, as any provider writes it, to a scene."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import shapely

from chla_cloud.job.sensors import LANDSAT, Sensor, find_sensor
from chla_cloud.sources.footprints import item_footprint
from chla_cloud.sources.providers import Provider
from chla_cloud.sources.scaling import decide_scaling
from chla_cloud.sources.scenes import Scene, Source

Json = dict[str, Any]

SIMULATED = "chla:simulated"  # the property of an item whose pixels no satellite saw


class UnusableItem(Exception):
    """The item is not a Level-2 scene of the job's sensor. The message is the reason."""


def item_time(item: Json) -> datetime:
    properties = item["properties"]
    time = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def absolute_href(href: str, base: str) -> str:
    """A URL or a path, from a link in the file at `base`.

    >>> absolute_href("../a/B04.tif", "s3://coast/items/all.json")
    's3://coast/a/B04.tif'
    """
    if href.startswith("file://"):
        return href.removeprefix("file://")
    if "://" in href:
        return href
    if "://" in base:
        url = urlsplit(base)
        return f"{url.scheme}://{url.netloc}{urljoin(url.path or '/', href)}"
    return os.path.normpath(Path(base).parent.absolute() / href)


def resolve_item(
    item: Json,
    sensor: Sensor,
    provider: Provider,
    base: str = "",
    footprint: shapely.Geometry | None = None,
    pixel_size: float | None = None,
) -> Scene:
    """`base` is the address that relative links start from. `pixel_size` is the job's, in metres."""
    properties = item["properties"]
    platform = _platform(item, sensor)
    baseline = _baseline(item, sensor)
    bands = _band_assets(item, sensor, provider, pixel_size)
    if not bands.keys() & set(sensor.bands):
        raise UnusableItem(f"no asset is a {sensor.name} band")

    sources, reasons = {}, set()
    for band, (asset, index, fields) in bands.items():
        href = _href(asset, provider, base)
        if band not in sensor.bands:
            # Their fill is part of their coding; some providers declare the value for "good" as nodata.
            fill = {"qa_pixel": 1, "qa_aerosol": 1, "fmask": 255, "fmask_classes": 255}.get(band, 0)
            to_codes = float(fields.get("chla:code_scale", 1)), float(fields.get("chla:code_offset", 0))
            sources[band] = Source(href, index, *to_codes, fill, provider.storage_for(href))
            continue
        scale, offset, reason = decide_scaling(
            sensor, properties, baseline, _field(fields, "scale"), _field(fields, "offset")
        )
        nodata = float(fields.get("nodata") or 0)
        sources[band] = Source(href, index, scale, offset, nodata, provider.storage_for(href))
        reasons.add(reason)

    footprint = footprint or item_footprint(item)
    if footprint is None:
        raise UnusableItem("its footprint wraps the globe")
    # The 20 m grid's corners are corners of the 10 m grid too.
    projection = properties | bands.get("swir16", next(iter(bands.values())))[0]
    epsg, transform = projection.get("proj:epsg"), projection.get("proj:transform")
    datastrip = properties.get("s2:datastrip_id") or properties.get("eopf:datastrip_id") or ""
    strip = re.search(r"_S(\d{8}T\d{6})", datastrip)
    outline = ",".join(f"{edge:.2f}" for edge in footprint.bounds)
    return Scene(
        id=item["id"],
        collection=item.get("collection") or "",
        time=item_time(item),
        platform=platform,
        baseline=baseline,
        tile=_tile(item) or outline,
        strip="" if sensor is LANDSAT else strip[1] if strip else outline,
        processed=_processed(item),
        cloud_cover=max(float(properties.get("eo:cloud_cover") or 0), 0),
        footprint=footprint,
        extent=round(footprint.area, 1),
        crs=projection.get("proj:code") or (f"EPSG:{epsg}" if epsg else projection.get("proj:wkt2")),
        corner=(transform[2], transform[5]) if transform else None,
        sources=sources,
        scaling="; ".join(sorted(reasons)),
        land_is_blank=bool(properties.get("chla:land_is_blank")),
        simulated=properties.get(SIMULATED) is True,
    )


def _platform(item: Json, sensor: Sensor) -> str:
    properties = item["properties"]
    landsat = re.match(r"L[COETM]0(\d)_", item["id"])
    sentinel = re.match(r"S2([A-D])_", item["id"])
    from_id = f"landsat-{landsat[1]}" if landsat else f"sentinel-2{sentinel[1]}" if sentinel else None
    named = properties.get("platform") or from_id or properties.get("constellation") or sensor.name
    platform = re.sub(r"[ _]", "-", named.lower())
    if find_sensor(platform) is not sensor:
        raise UnusableItem(f"{platform} is not {'Landsat 8 or 9' if sensor is LANDSAT else 'Sentinel-2'}")
    if re.search(r"L1(C|TP|GT|GS)(_|$)", f"{item['id']}_{properties.get('s2:product_type', '')}"):
        raise UnusableItem("Level-1 is not surface reflectance")
    return platform


def _baseline(item: Json, sensor: Sensor) -> str:
    properties = item["properties"]
    if sensor is LANDSAT:
        return f"C2 {properties.get('landsat:collection_category', '')}".strip()
    if in_name := re.search(r"_N(\d\d)(\d\d)_", f"{item['id']} {properties.get('s2:product_uri')}"):
        properties = {"s2:processing_baseline": f"{in_name[1]}.{in_name[2]}"} | properties
    stated = str(properties.get("s2:processing_baseline") or properties.get("processing:version"))
    return f"{float(stated):05.2f}" if re.fullmatch(r"\d\d?(\.\d\d?)?", stated) else ""


def _tile(item: Json) -> str | None:
    properties = item["properties"]
    if "landsat:wrs_path" in properties:
        return f"{int(properties['landsat:wrs_path']):03}{int(properties['landsat:wrs_row']):03}"
    names = f"_{properties.get('s2:mgrs_tile')}_{properties.get('grid:code')}_{item['id']}_"
    found = re.search(r"[-_]T?(\d\d?[A-Z]{3})_|_L2S[PR]_(\d{6})_", names)
    return (found[1] or found[2]).zfill(5) if found else None


def _processed(item: Json) -> str:
    properties = item["properties"]
    landsat = re.search(r"_\d{8}_(\d{8})_", item["id"])
    stated = properties.get("s2:generation_time") or properties.get("processing:datetime")
    return re.sub(r"\D", "", stated or (landsat[1] if landsat else properties.get("created") or ""))[:14]


def _band_assets(
    item: Json, sensor: Sensor, provider: Provider, pixel_size: float | None
) -> dict[str, tuple[Json, int, Json]]:
    """Per band: its asset, its number in the file, and the fields that describe it."""
    renamed = {key: band for band, key in provider.assets.items()}
    found: dict[str, tuple[Json, int, Json]] = {}
    # In key order, so that B04_10m comes before B04_20m. ESA's coarser copies are means, and cheaper to read.
    for key, asset in sorted(item["assets"].items()):
        if band := sensor.band_named(renamed.get(key, key)):
            metres = re.search(r"_([26]0)m$", key) if band in found and band in sensor.bands else None
            if band not in found or (metres and pixel_size and pixel_size % int(metres[1]) == 0):
                found[band] = asset, 1, next(_layers(asset), asset)
    for key, asset in item["assets"].items():
        if sensor.band_named(renamed.get(key, key)) or _is_picture(key, asset):
            continue
        for index, fields in enumerate(_layers(asset), start=1):
            if band := sensor.band_named(fields.get("name")):
                found.setdefault(band, (asset, index, fields))
    return found


def _is_picture(key: str, asset: Json) -> bool:
    """True-colour images list red, green and blue too, but stretched to bytes."""
    roles = {"visual", "overview", "thumbnail"}.intersection(asset.get("roles", ()))
    return bool(roles or re.match(r"visual|tci|preview|thumbnail", key, re.IGNORECASE))


def _layers(asset: Json) -> Iterator[Json]:
    lists = [asset.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    for position in range(max(map(len, lists))):
        fields = dict(asset)
        for described in lists:
            fields.update(described[position] if position < len(described) else {})
        yield fields


def _field(fields: Json, name: str) -> float | None:
    value = fields.get(f"raster:{name}", fields.get(name))
    return None if value is None else float(value)


def _href(asset: Json, provider: Provider, base: str) -> str:
    href = asset["href"]
    if "alternate" in asset:
        href = asset["alternate"].get(provider.storage_for(href).alternate, {}).get("href", href)
    return absolute_href(href, base)
