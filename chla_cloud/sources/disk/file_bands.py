"""The layers of an exported file, what it calls them, and a sample of their pixels."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp

from chla_cloud.errors import InputError
from chla_cloud.sources.disk.archives import NETCDF, container_of
from chla_cloud.sources.disk.names import BAND_IN_NAME, QUALITY_IN_NAME, QUANTITIES, label_in, quantity
from chla_cloud.sources.disk.options import OptionNeeded
from chla_cloud.sources.disk.stac_items import Layer, Skipped, opened

SAMPLE_WIDTH = 300
UNREAD_QUALITY = "a quality layer whose coding is not known"


def file_layers(path: Path, given: Sequence[str]) -> list[Layer]:
    """Each layer with its label, and the scale and offset that the file states. `given` are the labels of a stack."""
    if NETCDF.search(path.name):
        return _variables(path)
    with opened(path) as file:
        labels, scales, offsets = [label or "" for label in file.descriptions], file.scales, file.offsets
        has_alpha, is_bytes = file.colorinterp[-1] == ColorInterp.alpha, file.dtypes[0] == "uint8"
        is_whole = np.dtype(file.dtypes[0]).kind != "f"
    named = label_in(path.stem) or (path.parent.name if BAND_IN_NAME.fullmatch(path.parent.name) else None)
    if len(labels) == 1:
        labels = [named or labels[0]]
    elif len(labels) == 2 and named and (has_alpha or _is_mask(Layer(path, 2))):
        labels = [named, "data_mask"]
    elif len(labels) <= 4 and (is_bytes or not (len(given) == len(labels) or _names_bands(labels))):
        if QUALITY_IN_NAME.search(path.stem) or re.search("classification", path.stem, re.IGNORECASE):
            raise Skipped(UNREAD_QUALITY)
        raise Skipped("a picture, or a stack of up to four bands that --bands does not name")
    else:
        labels = _stack_labels(path, labels, given, has_alpha)
    if not any(BAND_IN_NAME.fullmatch(label) for label in labels):
        is_quality = QUALITY_IN_NAME.search(f"{path.stem} {labels[0]}")
        raise Skipped(UNREAD_QUALITY if is_quality else "no band of reflectance")
    return [
        _layer(path, number, label, scales[number - 1], offsets[number - 1], is_whole)
        for number, label in enumerate(labels, start=1)
        if label != "-"
    ]


def sample_layers(layers: Mapping[str, Layer], like: Layer) -> dict[str, np.ndarray]:
    """Stored values at the same places, as far as the files cover the same ground. NaN where there are none."""
    with opened(like.path) as file:
        shape = tuple(min(size, SAMPLE_WIDTH) for size in file.shape)
    by_file = defaultdict(list)
    samples: dict[str, np.ndarray] = {}
    for band, layer in layers.items():
        by_file[layer.path].append(band)
    for path, own in by_file.items():
        with opened(path) as file:
            stored = file.read(
                [layers[band].number for band in own], out_shape=(len(own), *shape), masked=True
            )
        values = stored.astype("float64").filled(np.nan).reshape(len(own), -1)
        values[np.isinf(values)] = np.nan
        samples |= dict(zip(own, values, strict=True))
    return samples


def sample_layer(layer: Layer) -> np.ndarray:
    return sample_layers({"": layer}, layer)[""]


def _layer(path: Path, number: int, label: str, scale: float, offset: float, is_whole: bool) -> Layer:
    factor = QUANTITIES.get(quantity(label) or "")
    scale, offset = (float(f"{tag:.7g}") for tag in (scale, offset))  # they may have been single precision
    if scale != 1 or (factor and not is_whole):
        return Layer(path, number, scale * (factor or 1), offset * (factor or 1), label)
    return Layer(path, number, label=label)


def _names_bands(labels: Sequence[str]) -> bool:
    """GIS programs call any file's layers Band 1, Band 2 and so on."""
    return any(map(label_in, labels)) and not re.fullmatch(r"band.?0?1", labels[0], re.IGNORECASE)


def _stack_labels(path: Path, own: list[str], given: Sequence[str], has_alpha: bool) -> list[str]:
    if given:
        labels = list(given)
        if len(labels) == len(own) - 1 and (has_alpha or _is_mask(Layer(path, len(own)))):
            labels.append("data_mask")
        if len(labels) != len(own):
            raise OptionNeeded(f"{path} has {len(own)} bands, but --bands names {len(given)}. Name each.")
    elif not _names_bands(own):
        raise OptionNeeded(
            f"{path} does not name its {len(own)} bands. Give them in order, like --bands B02,B03,B04,B05,B8A,B11."
        )
    else:
        is_plain = any(BAND_IN_NAME.fullmatch(label) for label in own)
        labels = own if is_plain else [label_in(label) or label for label in own]
        if has_alpha and not labels[-1]:
            labels[-1] = "data_mask"
    bands = [label.lower() for label in labels if BAND_IN_NAME.fullmatch(label)]
    if twice := next((label for label in bands if bands.count(label) > 1), None):
        raise InputError(
            f"Two bands of {path} are called {twice.upper()}. A file holds one date, and each band once."
        )
    return labels


def _is_mask(layer: Layer) -> bool:
    values = sample_layer(layer)
    return set(np.unique(values[values > 0])) in ({1}, {255}, {65535})


def _variables(path: Path) -> list[Layer]:
    """Those of a NetCDF file, as ACOLITE writes one for a scene."""
    if container_of(path):
        raise Skipped("NetCDF in an archive, which must be unpacked")
    with opened(path) as file:
        names = [address.rpartition(":")[2] for address in file.subdatasets]
    layers = []
    for name in filter(BAND_IN_NAME.fullmatch, names):
        with opened(path / name) as file:
            if file.count > 1:
                raise Skipped("NetCDF of several dates")
            is_whole = np.dtype(file.dtypes[0]).kind != "f"
            layers.append(_layer(path / name, 1, name, file.scales[0], file.offsets[0], is_whole))
    if not layers:
        raise Skipped("no band of reflectance")
    return layers + [
        Layer(path, label=name) for name in names if QUALITY_IN_NAME.search(name) and not label_in(name)
    ]
