"""Gathering exported files into scenes: a file a date, a file a band, and quality layers that lie beside them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.sensors import SENTINEL_2, Sensor
from chla_cloud.sources.disk import names
from chla_cloud.sources.disk.archives import NETCDF
from chla_cloud.sources.disk.file_bands import UNREAD_QUALITY, file_layers, sample_layer, sample_layers
from chla_cloud.sources.disk.options import ExportOptions, OptionNeeded
from chla_cloud.sources.disk.quality_layers import decode_quality
from chla_cloud.sources.disk.stac_items import Layer, Skipped, footprint, opened
from chla_cloud.sources.name_dates import NamedDate, is_day_first

KEPT_PIXELS = 2000  # of a scene's sample, since a folder may hold thousands of scenes
UNDECLARED_FILLS = (0, -9999, -10000, -32768, 65535)
JUDGED_BANDS = ("blue", "green", "red", "nir", "nir08", "swir16")


@dataclass
class Group:
    """The layers of the files whose names differ only in the band."""

    name: str
    path_names: list[str]  # the first file's folders, and last its own
    layers: list[Layer] = field(default_factory=list)
    when: NamedDate | None = None

    @property
    def path(self) -> Path:
        return self.layers[0].path

    @property
    def has_green(self) -> bool:
        return any(names.band_of(layer.label, SENTINEL_2) == "green" for layer in self.layers)

    @cached_property
    def outline(self) -> shapely.Geometry:
        return footprint(self.path)


@dataclass(frozen=True)
class Export:
    """A scene whose scale is still to be judged."""

    name: str
    when: NamedDate
    sensor: Sensor
    bands: dict[str, Layer]
    quality: dict[str, Layer]
    sample: dict[str, np.ndarray]  # stored values, at the same pixels
    darkest: float
    brightest: float
    missing: float  # the share without data

    @property
    def path(self) -> Path:
        return self.bands["green"].path

    @property
    def holds_fractions(self) -> bool:
        return self.brightest < 5

    @property
    def is_stack(self) -> bool:
        return any(layer.number > 1 for layer in self.bands.values())


def find_exports(
    files: Sequence[Path], top: Path, options: ExportOptions, skipped: dict[Path, str]
) -> list[Export]:
    """The scenes among loose files. What is left out goes into `skipped`, with the reason."""
    groups = _group(files, top, options, skipped)
    day_first = options.day_first
    if day_first is None:
        day_first = is_day_first(name for group in groups for name in group.path_names)
    for group in groups:
        group.when = names.pass_date(group.path_names, day_first)
    scenes = [group for group in groups if group.has_green]
    _join_strays([group for group in groups if not group.has_green], scenes, skipped)
    exports = []
    for group in scenes:
        try:
            exports.append(_export(group, options, skipped))
        except Skipped as reason:
            skipped[group.path] = str(reason)
    return exports


def _group(files: Sequence[Path], top: Path, options: ExportOptions, skipped: dict[Path, str]) -> list[Group]:
    groups: dict[str, Group] = {}
    for path in files:
        own = [*path.parent.relative_to(top).parts, path.stem]
        try:
            if reason := names.unmappable([top.name, *own]):
                raise Skipped(reason)
            layers = file_layers(path, options.bands)
        except Skipped as why:
            skipped[path] = str(why)
            continue
        name = names.scene_name(own) or top.name
        path_names = [top.name, *own, *_stated_time(path)]
        groups.setdefault(name, Group(name, path_names)).layers += layers
    return list(groups.values())


def _stated_time(path: Path) -> list[str]:
    """ACOLITE's NetCDF says when its scene was taken, whatever the file is called."""
    if not NETCDF.search(path.name):
        return []
    with opened(path) as file:
        return [time] if (time := file.tags().get("NC_GLOBAL#isodate")) else []


def _join_strays(strays: Sequence[Group], scenes: Sequence[Group], skipped: dict[Path, str]) -> None:
    """Give each scene the layers of its date and place that it lacks, from the files named most like it."""
    by_day = defaultdict(list)
    for stray in strays:
        is_quality = not any(
            names.band_of(layer.label, SENTINEL_2) in SENTINEL_2.bands for layer in stray.layers
        )
        skipped[stray.path] = (
            "a quality layer with no scene of its date and place" if is_quality else "no green band"
        )
        by_day[stray.when and stray.when.day].append(stray)
    for scene in scenes:
        near = [stray for stray in by_day[scene.when.day] if _same_scene(stray, scene)] if scene.when else []
        near.sort(key=lambda stray: SequenceMatcher(None, stray.name, scene.name).ratio(), reverse=True)
        for stray in near:
            had = {names.band_of(layer.label, SENTINEL_2) or layer.label for layer in scene.layers}
            if lacking := [
                layer
                for layer in stray.layers
                if (names.band_of(layer.label, SENTINEL_2) or layer.label) not in had
            ]:
                scene.layers += lacking
                skipped.pop(stray.path, None)
            elif stray.path in skipped:
                skipped[stray.path] = "a second copy of layers that its scene has"


def _same_scene(stray: Group, scene: Group) -> bool:
    tiles = {found[1].upper() for group in (stray, scene) if (found := names.TILE.search(group.name))}
    sensors = {
        names.sensor_of(group.name, [layer.label for layer in group.layers]) for group in (stray, scene)
    }
    covers = stray.outline.intersection(scene.outline).area > 0.9 * scene.outline.area
    return covers and len(tiles) < 2 and len(sensors - {None}) < 2


def _export(group: Group, options: ExportOptions, skipped: dict[Path, str]) -> Export:
    sensor = _sensor(group, options)
    layers = _by_band(group, sensor, skipped)
    bands = {band: layer for band, layer in layers.items() if band in sensor.bands}
    if len(bands) < 2:
        raise Skipped("only one band")
    if group.when is None:
        raise InputError(f"{group.path} has no date in its name. Add that of the pass, like 2024-05-20.")
    with opened(bands["green"].path) as file:
        if file.dtypes[0] == "uint8":
            raise Skipped("8-bit bands, which are too coarse for water")
        unread = set() if file.count > 2 else bands.keys() - JUDGED_BANDS  # only a stack's order is in doubt
    stored = sample_layers({band: layers[band] for band in layers if band not in unread}, bands["green"])

    quality = {}
    for band in (band for band in layers if band not in bands):
        if decoded := decode_quality(band, layers[band], stored[band]):
            quality[decoded[0]] = decoded[1]
        else:
            skipped[layers[band].path / layers[band].label] = "an empty quality layer"

    sample = {
        band: np.where(np.isin(values, UNDECLARED_FILLS), np.nan, values)
        for band, values in stored.items()
        if band in bands
    }
    has_data = np.isfinite(sample["green"]) & (stored.get("data_mask", 1) > 0)
    if not has_data.any():
        raise Skipped("no data")
    known = [
        values[has_data & np.isfinite(values)] for band, values in sample.items() if band in JUDGED_BANDS
    ]
    ends = np.array([np.percentile(values, (0.1, 99.9)) for values in known if values.size])
    kept = np.random.default_rng(0).permutation(np.flatnonzero(has_data))[:KEPT_PIXELS]
    return Export(
        name=group.name,
        when=group.when,
        sensor=sensor,
        bands=bands,
        quality=quality,
        sample={band: values[kept].astype("float32") for band, values in sample.items()},
        darkest=ends[:, 0].min(),
        brightest=ends[:, 1].max(),
        missing=1 - has_data.mean(),
    )


def _by_band(group: Group, sensor: Sensor, skipped: dict[Path, str]) -> dict[str, Layer]:
    """The best layer of each band. ACOLITE leaves empty twins at the wavelengths of the family's other satellites."""
    layers: dict[str, Layer] = {}
    for layer in sorted(group.layers, key=_preference):
        band = names.band_of(layer.label, sensor)
        if band and (band not in layers or np.isnan(sample_layer(layers[band])).all()):
            layers[band] = layer
        elif not band and names.QUALITY_IN_NAME.search(layer.label):
            skipped[layer.path / layer.label] = UNREAD_QUALITY
    return layers


def _preference(layer: Layer) -> tuple[int, str]:
    """The best quantity first, and then by name, which puts 10 m before 20 m."""
    return [*names.QUANTITIES, None].index(names.quantity(layer.label)), str(layer.path)


def _sensor(group: Group, options: ExportOptions) -> Sensor:
    labels = [layer.label for layer in group.layers]
    own = names.sensor_of(group.name, labels)
    sensor = own if own and names.HLS.search(group.name) else options.sensor or own
    if sensor is None and any(map(names.quantity, labels)):
        with opened(group.path) as file:
            sensor = names.sensor_of(file.tags().get("NC_GLOBAL#sensor", ""), ())
    if sensor is None:
        raise OptionNeeded(
            f"{group.path} does not say its satellite. Give --sensor sentinel-2 or --sensor landsat."
        )
    has_cirrus_band = sensor is SENTINEL_2 and "b10" in map(str.lower, labels)
    if has_cirrus_band and not names.LEVEL_2.search(group.name):
        raise Skipped("Level-1 is not surface reflectance, and only Level-1 has B10")
    for label in set(options.bands) & set(labels):
        if not names.band_of(label, sensor) and label.lower() != "b10":
            raise InputError(
                f"'{label}' is no {sensor.name} band; write - to leave one out. {suggest(label, sensor.bands)}"
            )
    return sensor
