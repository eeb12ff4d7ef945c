"""Applying a model to any cube of reflectance."""

from typing import Any

import dask.array
import numpy as np
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.flags import NO_VALUE, NOT_WATER, flag_attributes
from chla_cloud.masks.quality import TABLES
from chla_cloud.masks.spectral import SEEN, classify, combine, mask_bands, screen_values
from chla_cloud.models.model import Model
from chla_cloud.models.tables import band_labels, refuse_stored_values, require_bands
from chla_cloud.sensors import SENSORS, find_sensor

PIXELS_AT_A_TIME = 2**18


def chla_attributes(model: Model) -> dict[str, Any]:
    attributes = {
        "standard_name": "mass_concentration_of_chlorophyll_a_in_sea_water",
        "long_name": "chlorophyll-a",
        "units": "mg m-3",
        "ancillary_variables": "flags",
    }
    return attributes | ({"comment": model.caution} if model.caution else {})


def predict(
    reflectance: xr.Dataset | xr.DataArray | np.ndarray,
    model: Model,
    *,
    mask: bool = True,
    max_swir: float = 0.05,
) -> xr.Dataset:
    """Chl-a and flags from reflectance. Lazy in, lazy out.

    `reflectance` is a Dataset with a variable a band, or a DataArray with a `band` dimension, or a
    bare (band, ...) array in the order of `model.bands`. Land, cloud and glint get no value as far
    as each pixel's own bands reveal them: a quality band, or blue, green, red, near infrared and
    swir16. A `flags` variable, as from `cc.open_reflectance`, takes their place. `mask=False` gives
    every pixel the model's value.
    """
    sensor = SENSORS[model.sensor]
    dataset = _as_dataset(reflectance, model)
    _check_sensor(dataset, model)
    labels = band_labels(dataset.data_vars, sensor)
    require_bands(model.bands, labels, "The cube")

    masked = mask and "flags" in dataset
    screening = mask_bands(labels)
    spectral = mask and not masked and set(screening) <= labels.keys()
    bands = tuple(dict.fromkeys((*screening, *model.bands))) if spectral else model.bands
    helpers = ("flags",) if masked else tuple(band for band in labels if band in TABLES and mask)
    for band in bands:
        if dataset[labels[band]].dtype.kind != "f":
            raise InputError(
                f"{labels[band]} holds whole numbers: stored values, not reflectance from 0 to 1. Apply the "
                "product's scale and offset first, or read it with cc.open_reflectance or cc.stack."
            )

    layers = xr.unify_chunks(*xr.broadcast(*(dataset[labels.get(name, name)] for name in (*bands, *helpers))))
    arrays = [layer.data for layer in layers]
    options = {"model": model, "bands": bands, "helpers": helpers, "max_swir": max_swir if spectral else None}
    if any(layer.chunks for layer in layers):
        arrays = [dask.array.asarray(array) for array in arrays]
        arrays = [array.rechunk(next(layer.chunks for layer in layers if layer.chunks)) for array in arrays]
        pairs = dask.array.map_blocks(
            _predict_block, *arrays, **options, meta=np.empty((0,) * arrays[0].ndim)
        )
        chla, flags = (
            pairs.map_blocks(_pick, i, meta=np.empty((0,) * pairs.ndim, dtype))
            for i, dtype in enumerate("fH")
        )
    else:
        chla, flags = _predict_block(*arrays, **options)  # type: ignore[arg-type]

    first = layers[0]
    result = xr.Dataset(
        {"chla": (first.dims, chla, chla_attributes(model)), "flags": (first.dims, flags, flag_attributes())},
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


def _pick(pair: tuple[np.ndarray, np.ndarray], index: int) -> np.ndarray:
    return pair[index]


def _predict_block(
    *layers: np.ndarray,
    model: Model,
    bands: tuple[str, ...],
    helpers: tuple[str, ...],
    max_swir: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    flat = [np.ravel(layer) for layer in layers]
    chla, flags = np.empty(flat[0].size, "float32"), np.empty(flat[0].size, "uint16")
    for start in range(0, chla.size, PIXELS_AT_A_TIME):
        part = slice(start, start + PIXELS_AT_A_TIME)
        spectra = np.array([layer[part] for layer in flat[: len(bands)]], "float32")
        refuse_stored_values(spectra[:, :: max(spectra.shape[1] // 256, 1)], "The cube")
        others = {name: layer[part] for name, layer in zip(helpers, flat[len(bands) :], strict=True)}
        flags[part] = _screen(spectra, others, max_swir)
        chla[part] = model.map_pixels(spectra, bands, flags[part])
    return chla.reshape(layers[0].shape), flags.reshape(layers[0].shape)


def _screen(spectra: np.ndarray, helpers: dict[str, np.ndarray], max_swir: float | None) -> np.ndarray:
    pixels = spectra.shape[1]
    kinds = np.full(pixels, SEEN, "uint16")
    if max_swir is None:
        for band in spectra:
            screen_values(band, kinds)
    else:
        classify(spectra.reshape(len(spectra), 1, -1), (0, 0, 1, pixels), max_swir, kinds.reshape(1, -1))
    given = helpers.pop("flags", None)
    classified = helpers.keys() & {"scl", "qa_pixel"}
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
