"""GeoTIFFs from Earth Engine, ACOLITE and the like: a file a date, or a file a band. Little is known for sure."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.sensors import LANDSAT, SENSORS, Sensor, sensor_named
from chla_cloud.sources.disk.names import (
    BAND_IN_NAME,
    QUANTITIES,
    band_of,
    platform_of,
    quantity,
    sensor_of,
    when,
)
from chla_cloud.sources.disk.stac_items import Json, Layer, make_item, opened

OVERPASS = time(10, 30)  # local solar time, for files that give only a day
SAMPLE_WIDTH = 300
DARKEST = (-0.07, 0.07)  # reflectance; the darkest water or shade lies between these


@dataclass(frozen=True)
class Answers:
    """What the user says where the files do not."""

    sensor: Sensor | None = None
    bands: Sequence[str] = ()
    scale: float | None = None
    offset: float | Literal["auto"] | None = None

    @classmethod
    def typed(cls, sensor: str | None, bands: str, scale: float | None, offset: str | None) -> "Answers":
        if scale is not None and not 0 < scale < 4:
            raise InputError(
                f"The stored values are multiplied by --scale, like 0.0001; {scale:g} cannot be right."
            )
        word = offset and offset.strip().lower().replace("\N{MINUS SIGN}", "-").replace(",", ".")
        if word and not re.fullmatch(r"auto|[-+]?(\d+\.?\d*|\.\d+)", word):
            raise InputError(f"--offset is a number, like -0.1, or auto; not '{offset}'.")
        shift: Any = float(word) if word and word != "auto" else word or None
        return cls(sensor_named(sensor) if sensor else None, re.findall(r"[^,;\s]+", bands), scale, shift)


class Export(NamedTuple):
    name: str
    path: Path  # of its first file
    sensor: Sensor
    layers: dict[str, Layer]
    darkest: float  # stored values
    brightest: float


def export_items(files: Sequence[Path], top: Path, answers: Answers, skipped: dict[Path, str]) -> list[Json]:
    scenes: defaultdict[str, list[tuple[str, Layer]]] = defaultdict(list)
    for path in files:
        if labelled := _labelled_layers(path, answers):
            name = re.sub(r"_L[12][RW]|[-_. ]+$|^[-_. ]+", "", BAND_IN_NAME.sub("", path.stem))
            scenes["_".join(filter(None, [*path.parent.relative_to(top).parts, name])) or top.name] += (
                labelled
            )
        else:
            skipped[path] = "no band of reflectance"
    exports = [
        export for name, labelled in scenes.items() if (export := _export(name, labelled, answers, skipped))
    ]
    unscaled = [export for export in exports if export.layers["green"].scale is None or answers.scale]
    scaling = _scaling(unscaled, answers) if unscaled else None
    return [_item(export, scaling if export in unscaled else None) for export in exports]


def _labelled_layers(path: Path, answers: Answers) -> list[tuple[str, Layer]]:
    with opened(path) as file:
        labels, scales, offsets = [label or "" for label in file.descriptions], file.scales, file.offsets
        is_picture = len(labels) in (3, 4) and file.dtypes[0] == "uint8"
    if is_picture:
        return []
    if len(labels) == 1:
        labels = BAND_IN_NAME.findall(path.stem)[-1:] or labels
    elif answers.bands:
        if len(answers.bands) != len(labels):
            raise InputError(
                f"{path} has {len(labels)} bands, but --bands names {len(answers.bands)}. Name each."
            )
        labels = list(answers.bands)
    elif not any(BAND_IN_NAME.fullmatch(label) for label in labels) or re.fullmatch(
        r"band.?1", labels[0], re.I
    ):
        raise InputError(
            f"{path} does not name its {len(labels)} bands. Give them in order, like --bands B02,B03,B04,B05,B8A,B11."
        )
    layers = []
    for number, (label, scale, offset) in enumerate(zip(labels, scales, offsets, strict=True), start=1):
        if any(band_of(label, sensor) for sensor in SENSORS.values()):
            factor = QUANTITIES.get(quantity(label) or "")
            known = (scale * (factor or 1), offset * (factor or 1)) if factor or scale != 1 else ()
            layers.append((label, Layer(path, number, *known)))
    return layers


def _export(
    name: str, labelled: list[tuple[str, Layer]], answers: Answers, skipped: dict[Path, str]
) -> Export | None:
    path = labelled[0][1].path
    if re.search(r"L1(C|TP|GT|GS)(?![a-z0-9])|(?<![a-z])TOA(?![a-z])", name, re.IGNORECASE):
        skipped[path] = "Level-1 is not surface reflectance"
        return None
    sensor = answers.sensor or sensor_of(name, [label for label, _ in labelled])
    if sensor is None:
        raise InputError(f"{path} does not say its satellite. Give --sensor sentinel-2 or --sensor landsat.")
    for label in answers.bands:
        if label != "-" and not band_of(label, sensor):
            raise InputError(
                f"'{label}' is no {sensor.name} band; write - to leave one out. {suggest(label, sensor.bands)}"
            )
    layers: dict[str, Layer] = {}
    for label, layer in sorted(labelled, key=lambda pair: [*QUANTITIES, None].index(quantity(pair[0]))):
        if band := band_of(label, sensor):
            layers.setdefault(band, layer)
    samples = [
        _sample(layers[band]) for band in ("blue", "green", "red", "nir", "nir08", "swir16") if band in layers
    ]
    if "green" not in layers or not any(sample.size for sample in samples):
        skipped[path] = "no green band" if "green" not in layers else "no data"
        return None
    ends = np.array([np.percentile(sample, (0.1, 99.9)) for sample in samples if sample.size])
    return Export(name, path, sensor, layers, ends[:, 0].min(), ends[:, 1].max())


def _sample(layer: Layer) -> np.ndarray:
    with opened(layer.path) as file:
        shape = tuple(min(size, SAMPLE_WIDTH) for size in file.shape)
        values = file.read(layer.number, out_shape=shape, masked=True).compressed()
    return values[np.isfinite(values) & (values != 0)]


def _scaling(exports: Sequence[Export], answers: Answers) -> tuple[float, float | None]:
    """One scale and offset for all the files that state none. An offset of None is left to each scene's pixels."""
    fractions, whole = (
        [export for export in exports if (export.brightest < 5) == kind] for kind in (True, False)
    )
    if fractions and whole:
        raise InputError(
            f"{fractions[0].path} holds reflectance, and {whole[0].path} stored numbers. They come from different "
            "processors, which one record must not mix. Index one folder of them."
        )
    scale, offset, first = answers.scale, answers.offset, exports[0]
    darkest = min(export.darkest for export in exports)
    if fractions:
        # Rrs cannot pass 1 / pi.
        if scale is None and max(export.brightest for export in exports) < 1 / math.pi:
            raise InputError(
                f"{first.path} does not say what it holds. Give --scale 1 for reflectance, or --scale 3.1416 for Rrs."
            )
        scale, offset = scale or 1, offset or 0
    elif first.sensor is LANDSAT and scale is None and offset is None and darkest > 4000:
        scale, offset = 2.75e-5, -0.2  # Collection 2, in which no reflectance is 7273
    elif offset is None or (scale is None and first.sensor is LANDSAT):
        hint = "with" if darkest >= 800 else "without"
        raise InputError(
            f"{first.path} does not say how its numbers become reflectance. "
            + (
                "Give --scale and --offset."
                if first.sensor is LANDSAT
                else "Give --offset -0.1 if they hold ESA's added 1000, as products since 2022 do; --offset 0 if not, "
                "as Earth Engine's HARMONIZED ones; or --offset auto to let each scene's pixels decide. "
                f"The darkest are {darkest:.0f}, as in files {hint} it. The scale is 0.0001 unless you give --scale."
            )
        )
    scale = scale or 1e-4
    if offset == "auto":
        if scale != 1e-4 or first.sensor is LANDSAT:
            raise InputError(
                "--offset auto is for Sentinel-2's stored numbers, at a scale of 0.0001. Give the offset."
            )
        return scale, None
    offset = offset * scale if abs(offset) > 1 else offset  # given in stored numbers
    for export in exports:
        # One scene may be all cloud, but not all of them.
        if export.darkest * scale + offset < DARKEST[0] or darkest * scale + offset > DARKEST[1]:
            raise InputError(
                f"With the scale {scale:g} and the offset {offset:g}, the darkest pixels of {export.path} have a "
                f"reflectance of {export.darkest * scale + offset:.2f}, not near 0. Check --scale and --offset."
            )
    return scale, offset


def _item(export: Export, scaling: tuple[float, float | None] | None) -> Json:
    if (moment := when(export.path)) is None:
        raise InputError(f"{export.path} has no date in its name. Add that of the pass, like 2024-05-20.")
    layers = {
        band: Layer(layer.path, layer.number, *scaling) if scaling and band in export.sensor.bands else layer
        for band, layer in export.layers.items()
    }
    start = datetime.combine(moment[0], moment[1] or OVERPASS)
    item = make_item(export.name, start, layers, {"platform": platform_of(export.name, export.sensor)})
    if moment[1] is None:
        utc = start - timedelta(hours=(item["bbox"][0] + item["bbox"][2]) / 2 / 15)
        item["properties"] |= {
            "datetime": f"{utc:%Y-%m-%dT%H:%M}:00Z",
            "description": "The time of day is nominal.",
        }
    return item
