"""A cube's rows and columns, as evenly spaced axes with the usual names."""

import re
from typing import NamedTuple

import numpy as np
import pyproj
import rioxarray  # noqa: F401
import xarray as xr

from chla_cloud.errors import InputError

USUAL_NAMES = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"))
# For rows and for columns: how a name, a standard name or a unit shows each, projected and in degrees.
PROJECTED = (
    r"y|northing|projection_y_coordinate|grid_latitude",
    r"x|easting|projection_x_coordinate|grid_longitude",
)
IN_DEGREES = (r"(nav_)?lat(itude)?s?|degrees?_?n(orth)?", r"(nav_)?lon(g|gitude)?s?|degrees?_?e(ast)?")
METRES = {"km": 1000, "kilometer": 1000, "kilometre": 1000, "m": 1, "meter": 1, "metre": 1}
UNEVENNESS = 0.3  # of a step; coordinates are often rounded


class Axis(NamedTuple):
    dim: str  # the file's dimension
    order: np.ndarray | slice  # of the file's pixels along it
    name: str
    centres: np.ndarray


class Plane(NamedTuple):
    rows: Axis
    columns: Axis
    crs: pyproj.CRS

    def matches(self, other: "Plane") -> bool:
        pairs = ((self.rows.centres, other.rows.centres), (self.columns.centres, other.columns.centres))
        return self.crs == other.crs and all(
            one.shape == two.shape and np.abs(one - two).max() <= 0.05 * np.ptp(one) / len(one)
            for one, two in pairs
        )


def plane_of(dataset: xr.Dataset, values: xr.DataArray) -> Plane:
    stated = values.rio.crs
    crs = pyproj.CRS(stated or 4326)
    projected, in_degrees = (_find(dataset, values, signs) for signs in (PROJECTED, IN_DEGREES))
    axes = (projected or in_degrees) if stated and (crs.is_projected or crs.is_derived) else in_degrees
    axes = axes or (projected if stated else None)
    if axes is None:
        if projected:
            raise InputError("It does not say its coordinate system. Set it with .rio.write_crs().")
        raise InputError(
            f"{values.name} has the dimensions {', '.join(map(str, values.dims))}, but no latitude and longitude, or "
            "y and x, that run along its rows and columns. Put it on a regular grid first."
        )
    if axes is in_degrees and not projected and crs.is_projected:
        crs = pyproj.CRS(4326)
    own = tuple(str(axis.dims[0]) for axis in axes)
    names = own if own in USUAL_NAMES else ("lat", "lon") if axes is in_degrees else ("y", "x")
    rows, columns = (_centres(dataset, axis, crs) for axis in axes)
    return Plane(
        _axis(own[0], names[0], rows, False), _axis(own[1], names[1], columns, crs.is_geographic), crs
    )


def _find(dataset: xr.Dataset, values: xr.DataArray, signs: tuple[str, str]) -> list[xr.DataArray] | None:
    axes = []
    for sign in signs:
        found = [
            _along_one_dim(dataset[name])
            for name, variable in dataset.variables.items()
            if variable.ndim in (1, 2)
            and set(variable.dims) <= set(values.dims)
            and any(
                re.fullmatch(sign, str(text), re.IGNORECASE)
                for text in (name, *map(variable.attrs.get, ("standard_name", "units", "axis")))
            )
        ]
        axes += [axis for axis in found if axis.ndim == 1][:1]
    return axes if len({axis.dims for axis in axes}) == 2 else None


def _along_one_dim(coordinate: xr.DataArray) -> xr.DataArray:
    """A regular grid may still give every pixel its own latitude and longitude."""
    for dim in coordinate.dims if coordinate.ndim == 2 else ():
        if (abs(coordinate - (first := coordinate.isel({dim: 0}, drop=True))) < 1e-6).all():
            return first
    return coordinate


def _centres(dataset: xr.Dataset, axis: xr.DataArray, crs: pyproj.CRS) -> np.ndarray:
    centres = np.asarray(axis, "float64")
    if (bounds := (axis.encoding | axis.attrs).get("bounds")) in dataset.variables and dataset[
        bounds
    ].ndim == 2:
        offsets = np.asarray(dataset[bounds].transpose(*axis.dims, ...), "float64") - centres[:, None]
        centres = centres + ((offsets + 180) % 360 - 180 if crs.is_geographic else offsets).mean(axis=1)
    metres = METRES.get(str(axis.attrs.get("units")).lower().removesuffix("s"))
    return (
        centres * metres / crs.axis_info[0].unit_conversion_factor if metres and crs.is_projected else centres
    )


def _axis(dim: str, name: str, centres: np.ndarray, is_longitude: bool) -> Axis:
    if _is_even(centres):
        return Axis(dim, slice(None), name, centres)
    order = np.argsort(centres)
    ordered = centres[order]
    if is_longitude and not _is_even(ordered):  # it may cross the meridian at which its numbers start again
        first = int(np.argmax(np.diff(ordered))) + 1
        order, ordered = np.roll(order, -first), np.concatenate([ordered[first:], ordered[:first] + 360])
        if ordered[-1] > 360:
            ordered -= 360
    if not _is_even(ordered):
        steps = np.diff(np.sort(centres))
        raise InputError(
            f"Its {dim} axis is uneven, with steps from {steps.min():.4g} to {steps.max():.4g}, so its pixels' "
            "areas and places would be wrong. Put it on a regular grid first."
        )
    return Axis(dim, slice(None) if (np.diff(order) == 1).all() else order, name, ordered)


def _is_even(centres: np.ndarray) -> bool:
    if len(centres) < 2:
        return True
    line, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
    strays = max(np.abs(centres - line).max(), np.abs(np.diff(centres) - step).max())
    return bool(strays < UNEVENNESS * abs(step))
