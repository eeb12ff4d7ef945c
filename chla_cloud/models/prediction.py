"""Applying a model to any cube of reflectance."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.imagery.masks.quality import CLASSIFYING_BANDS, TABLES
from chla_cloud.imagery.masks.spectral import SEEN, classify, combine, mask_bands, screen_values
from chla_cloud.job.flags import NO_VALUE, NOT_WATER, flag_attributes
from chla_cloud.job.sensors import SENSORS, find_sensor
from chla_cloud.models.model import Model
from chla_cloud.models.platforms import factors_of
from chla_cloud.models.tables import band_labels, refuse_stored_values, require_bands

PIXELS_AT_A_TIME = 2**18


def with_interval(dataset: xr.Dataset) -> xr.Dataset:
    """Add `chla_low` and `chla_high`, if the model has an interval."""
    shared = {name: value for name, value in dataset.chla.attrs.items() if name in ("units", "grid_mapping")}
    for end, factor in zip(("low", "high"), dataset.chla.attrs.get("interval_factors", ()), strict=False):
        described = shared | {"long_name": f"{end} end of the 90% interval of chlorophyll-a"}
        dataset[f"chla_{end}"] = dataset.chla.dims, dataset.chla.data * np.float32(factor), described
    return dataset


def predict(
    reflectance: xr.Dataset | xr.DataArray | np.ndarray,
    model: Model,
    *,
    mask: bool = True,
    max_swir: float = 0.05,
    device: str = "auto",
) -> xr.Dataset:
    """Chl-a and flags from reflectance. Lazy in, lazy out.

    Land, cloud and glint get no value as far as each pixel's own bands reveal them: a quality band, or
    blue, green, red, near infrared and swir16. No cloud is grown, and no distance is kept from the
    shore. For that, read the cube with `cc.open_reflectance`, whose `flags` then take their place.

    Parameters
    ----------
    reflectance : Dataset, DataArray or array
        Surface reflectance from 0 to 1: a variable a band, a `band` dimension, or a bare (band, ...)
        array in the order of ``model.bands``. With a `platform` coordinate, the model allows for the
        differences between the satellites, as in a job.
    model : Model
        From `cc.train` or `cc.load_model`.
    mask : bool
        False skips those masks. A model's own limits on the spectra that it maps still hold.
    max_swir : float
        Water brighter than this in swir16 is under glint or haze.
    device : str
        Where a CNN runs: auto, cpu or cuda.

    Returns
    -------
    Dataset
        `chla` in mg/m3, and `flags`, which say why a pixel has no value.

    Examples
    --------
    >>> from chla_cloud import load_model
    >>> red_and_edge = np.array([[0.02], [0.03]])
    >>> round(predict(red_and_edge, load_model("ndci", sensor="sentinel-2")).chla.item())
    39
    """
    sensor = SENSORS[model.sensor]
    dataset = _as_dataset(reflectance, model)
    _check_sensor(dataset, model)
    labels = band_labels(dataset.data_vars, sensor)
    require_bands(model.estimator.bands, labels, "The cube")
    used = tuple(band for band in model.bands if band in labels)

    masked = mask and "flags" in dataset
    screening = mask_bands(labels)
    spectral = mask and not masked and set(screening) <= labels.keys()
    bands = tuple(dict.fromkeys((*screening, *used))) if spectral else used
    helpers = ("flags",) if masked else tuple(band for band in labels if band in TABLES and mask)
    for band in bands:
        if dataset[labels[band]].dtype.kind != "f":
            raise InputError(
                f"{labels[band]} holds whole numbers: stored values, not reflectance from 0 to 1. Apply the "
                "product's scale and offset first, or read it with cc.open_reflectance or cc.stack."
            )

    layers = tuple(dataset[labels.get(name, name)] for name in (*bands, *helpers))
    factors = _platform_factors(dataset, model)
    if any(layer.chunks or layer.dims != layers[0].dims for layer in layers):
        layers = xr.unify_chunks(*xr.broadcast(*layers))
    if margin := model.estimator.window // 2:
        layers = _as_images(layers, model)
    arrays = [layer.data for layer in layers]
    function = partial(
        _predict_block,
        model=model,
        bands=bands,
        helpers=helpers,
        max_swir=max_swir if spectral else None,
        device=device,
    )
    chunks = next((layer.chunks for layer in layers if layer.chunks), None)
    chla, flags = _lazily(function, arrays, chunks, margin) if chunks else function(*arrays)

    first = layers[0]
    if factors is not None:
        chla = (xr.Variable(first.dims, chla) * factors).data
    result = xr.Dataset(
        {"chla": (first.dims, chla, model.chla_attributes), "flags": (first.dims, flags, flag_attributes())},
        first.coords,
        {name: dataset.attrs[name] for name in ("crs", "transform") if name in dataset.attrs},
    )
    if "spatial_ref" in result.coords:
        for variable in result.data_vars.values():
            variable.attrs["grid_mapping"] = "spatial_ref"
    return result


def _as_dataset(reflectance: Any, model: Model) -> xr.Dataset:
    if isinstance(reflectance, xr.Dataset):
        return reflectance
    if not isinstance(reflectance, xr.DataArray):
        if len(reflectance) != len(model.bands):
            raise InputError(
                f"A bare array needs the model's bands along its first axis: {', '.join(model.bands)}."
            )
        dims = ["band", *(f"dim_{axis}" for axis in range(1, reflectance.ndim))]
        reflectance = xr.DataArray(reflectance, {"band": list(model.bands)}, dims)
    dim = next((dim for dim in ("band", "variable") if dim in reflectance.indexes), None)
    if dim is None:
        raise InputError("The cube has no `band` coordinate. Label its bands by name: blue, green, red ...")
    per_band = [
        name for name, coordinate in reflectance.coords.items() if dim in coordinate.dims and name != dim
    ]
    return reflectance.drop_vars(per_band).to_dataset(dim, promote_attrs=True)


def _check_sensor(dataset: xr.Dataset, model: Model) -> None:
    names = [dataset.attrs.get("sensor")]
    for key in ("platform", "constellation"):
        if key in dataset.coords:
            names += set(map(str, dataset[key].values.ravel()))
    names += [
        sensor.name
        for sensor in SENSORS.values()
        if sensor.quality_bands[0] in map(str.lower, map(str, dataset))
    ]
    for name in names:
        if sensor := find_sensor(name):
            model.require_sensor(sensor.name, "the cube")


def _platform_factors(dataset: xr.Dataset, model: Model) -> xr.Variable | None:
    if "platform" not in dataset.coords or not model.estimator.platform_factors:
        return None
    platforms = dataset.platform
    factors = factors_of(pd.Series(platforms.values.ravel()), model.estimator.platform_factors)
    return xr.Variable(platforms.dims, factors.reshape(platforms.shape))


def _as_images(layers: Sequence[xr.DataArray], model: Model) -> tuple[xr.DataArray, ...]:
    """With rows and columns last, as a CNN needs them."""
    first = layers[0]
    if first.ndim < 2:
        raise InputError("A CNN needs images: give it a cube with y and x dimensions.")
    if "x" in first.indexes and first.sizes["x"] > 1 and "spatial_ref" in first.coords:
        model.require_resolution(abs(float(first.x[1] - first.x[0])), "the cube")
    return tuple(layer.transpose(..., "y", "x", missing_dims="ignore") for layer in layers)


def _lazily(function: Callable[..., Any], layers: Sequence[Any], chunks: Any, margin: int) -> tuple[Any, Any]:
    arrays = [dask.array.asarray(layer).rechunk(chunks) for layer in layers]
    ndim = arrays[0].ndim
    depth = {axis: min(margin, arrays[0].shape[axis]) * (axis >= ndim - 2) for axis in range(ndim)}
    if margin:
        arrays = [dask.array.overlap.overlap(array, depth, "none") for array in arrays]
    pairs = dask.array.map_blocks(function, *arrays, meta=np.empty((0,) * ndim), token="predict")
    chla, flags = (
        pairs.map_blocks(getitem, i, meta=np.empty((0,) * ndim, dtype)) for i, dtype in enumerate("fH")
    )
    if margin:
        return dask.array.overlap.trim_internal(chla, depth, "none"), dask.array.overlap.trim_internal(
            flags, depth, "none"
        )
    return chla, flags


def _predict_block(
    *layers: np.ndarray,
    model: Model,
    bands: tuple[str, ...],
    helpers: tuple[str, ...],
    max_swir: float | None,
    device: str,
) -> tuple[np.ndarray, np.ndarray]:
    shape = layers[0].shape
    flat = [np.ravel(layer) for layer in layers]
    chla, flags = np.empty(flat[0].size, "float32"), np.empty(flat[0].size, "uint16")
    piece = shape[-2:] if model.estimator.window > 1 else (-1,)
    step = math.prod(piece) if model.estimator.window > 1 else PIXELS_AT_A_TIME
    for start in range(0, chla.size, step):
        part = slice(start, start + step)
        spectra = np.array([layer[part] for layer in flat[: len(bands)]], "float32")
        refuse_stored_values(spectra[:, :: max(spectra.shape[1] // 256, 1)], "The cube")
        others = {name: layer[part] for name, layer in zip(helpers, flat[len(bands) :], strict=True)}
        flags[part] = _screen(spectra, others, max_swir)
        chla[part] = model.map_pixels(
            spectra.reshape(len(bands), *piece), bands, flags[part].reshape(piece), device
        ).ravel()
    return chla.reshape(shape), flags.reshape(shape)


def _screen(spectra: np.ndarray, helpers: dict[str, np.ndarray], max_swir: float | None) -> np.ndarray:
    pixels = spectra.shape[1]
    kinds = np.full(pixels, SEEN, "uint16")
    if max_swir is None:
        for band in spectra:
            screen_values(band, kinds)
    else:
        classify(spectra.reshape(len(spectra), 1, -1), (0, 0, 1, pixels), max_swir, kinds.reshape(1, -1))
    given = helpers.pop("flags", None)
    classified = helpers.keys() & CLASSIFYING_BANDS
    quality = np.full(pixels, 0 if classified else NOT_WATER, "uint8")
    for band, values in helpers.items():
        quality |= TABLES[band][np.nan_to_num(values).astype("uint16")]
    if classified and max_swir is None:
        kinds |= NOT_WATER  # with no spectrum to go by, the quality band alone says what is water
    flags = combine(quality, kinds, np.ones(pixels, bool))
    if given is None:
        return flags
    given = given.astype("uint16")
    return np.where(given & NO_VALUE, given, np.where(flags & NO_VALUE, flags, given))
