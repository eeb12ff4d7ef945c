"""Where a raster's pixels are: their areas, and which of them a polygon holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyproj
import shapely
import xarray as xr

from chla_cloud.caching import unlocked_cached_property
from chla_cloud.errors import InputError

AXES = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"))
EARTH_RADIUS = 6371.0072  # km; a sphere of the ellipsoid's area


def spatial_dims(values: xr.DataArray | xr.Dataset) -> tuple[str, str]:
    names = {str(dim).lower(): str(dim) for dim in values.indexes}
    for rows, columns in AXES:
        if rows in names and columns in names:
            return names[rows], names[columns]
    raise InputError(
        f"The array needs coordinates y and x, or latitude and longitude; it has {', '.join(map(str, values.dims))}. "
        "Rename them, or regrid it."
    )


@dataclass(frozen=True)
class Geography:
    y: np.ndarray
    x: np.ndarray
    crs: pyproj.CRS
    steps: tuple[float, float]  # a pixel's height and width

    @classmethod
    def of(cls, values: xr.DataArray) -> Self:
        import rioxarray  # noqa: F401

        rows, columns = spatial_dims(values)
        y, x = (np.asarray(values[dim], "float64") for dim in (rows, columns))
        in_degrees = rows != "y" or "degree" in values[rows].attrs.get("units", "")
        crs = values.rio.crs or (4326 if in_degrees else None)
        if crs is None:
            raise InputError("The array does not say its coordinate system. Set it with .rio.write_crs().")
        known = [float(np.abs(np.diff(axis)).mean()) for axis in (y, x) if len(axis) > 1] or [
            abs(values.rio.resolution()[0])
        ]
        return cls(y, x, pyproj.CRS(crs), (known[0], known[-1]))

    def part(self, rows: slice, columns: slice) -> "Geography":
        return Geography(self.y[rows], self.x[columns], self.crs, self.steps)

    @unlocked_cached_property
    def areas(self) -> np.ndarray:
        """Each pixel's, in km²."""
        height, width = self.steps
        if self.crs.is_geographic:
            bands = np.abs(np.diff(np.sin(np.radians([self.y - height / 2, self.y + height / 2])), axis=0))[0]
            per_row = EARTH_RADIUS**2 * np.radians(width) * bands
        else:
            longitude, latitude = pyproj.Proj(self.crs)(
                np.full_like(self.y, self.x.mean()), self.y, inverse=True
            )
            stretch = pyproj.Proj(self.crs).get_factors(longitude, latitude).areal_scale
            per_row = (
                height
                * width
                * (self.crs.axis_info[0].unit_conversion_factor / 1000) ** 2
                / np.asarray(stretch)
            )
        return np.broadcast_to(per_row[:, None], (len(self.y), len(self.x)))

    @unlocked_cached_property
    def box(self) -> shapely.Geometry:
        """Round the pixels' centres."""
        return shapely.MultiPoint([(self.x[0], self.y[0]), (self.x[-1], self.y[-1])]).envelope

    @property
    def outline(self) -> shapely.Geometry:
        """All the pixels, in longitude and latitude."""
        box = self.box.buffer(max(self.steps) / 2, join_style="mitre")
        transformer = pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True, force_over=True)
        return shapely.transform(box.segmentize(box.length / 200), transformer.transform, interleaved=False)

    @unlocked_cached_property
    def _is_geographic(self) -> bool:
        return self.crs.is_geographic

    @unlocked_cached_property
    def _from_degrees(self) -> pyproj.Transformer:
        return pyproj.Transformer.from_crs(4326, self.crs, always_xy=True, force_over=self.crs.is_geographic)

    def place(self, zone: shapely.Geometry) -> shapely.Geometry:
        """A zone in longitude and latitude, on these axes. One that holds no pixel's centre takes those it touches."""
        placed = shapely.make_valid(shapely.transform(zone, self._from_degrees.transform, interleaved=False))
        if self.x.max() > 180 and self._is_geographic:
            placed = placed.union(shapely.affinity.translate(placed, 360))
        if placed.area < 100 * self.steps[0] * self.steps[1] and not self.inside(placed).size:
            return placed.buffer(np.hypot(*self.steps) / 2)
        return placed

    def inside(self, placed: shapely.Geometry) -> np.ndarray:
        """The flat indices of the pixels whose centres the shape holds."""
        west, south, east, north = placed.bounds
        rows, columns = (
            np.flatnonzero((self.y >= south) & (self.y <= north)),
            np.flatnonzero((self.x >= west) & (self.x <= east)),
        )
        indices = rows[:, None] * len(self.x) + columns
        if not indices.size or placed.covers(self.box):
            return indices.ravel()
        own = shapely.from_wkb(placed.wkb)  # a prepared shape is not safe to share between threads
        shapely.prepare(own)
        return indices[shapely.intersects_xy(own, self.x[columns], self.y[rows, None])]
