"""Where a raster's pixels are: their areas, and which of them a polygon holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyproj
import shapely
import xarray as xr

from chla_cloud.caching import unlocked_cached_property
from chla_cloud.errors import InputError

Slices = tuple[slice, slice]

AXES = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"))
MARGIN = 1.0  # degrees round a raster, beyond which zones are cut off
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
    def _from_degrees(self) -> pyproj.Transformer:
        return pyproj.Transformer.from_crs(4326, self.crs, always_xy=True, force_over=self.crs.is_geographic)

    @unlocked_cached_property
    def _surroundings(self) -> shapely.Geometry:
        """The raster with a margin, in longitude and latitude."""
        left, bottom, right, top = self.box.buffer(max(self.steps)).bounds
        west, south, east, north = self._from_degrees.transform_bounds(
            left, bottom, right, top, direction="INVERSE"
        )
        if not np.isfinite([west, south, east, north]).all():  # it reaches past the globe's edge
            west, south, east, north = -180, -90, 180, 90
        spans = [(west, east)] if west <= east else [(west, 180), (-180, east)]
        boxes = [shapely.box(first, south, last, north) for first, last in spans]
        return shapely.union_all(shapely.buffer(boxes, MARGIN, join_style="mitre")).segmentize(MARGIN / 2)

    def place(self, zone: shapely.Geometry) -> shapely.Geometry:
        return self.place_all([zone])[0]

    def place_all(self, zones: Iterable[shapely.Geometry]) -> np.ndarray:
        """Shapes in longitude and latitude, as polygons on these axes that hold the centres of their pixels.

        A point takes the 3 x 3 pixels round it. A line, or a polygon that holds no centre, takes those it touches.
        """
        shapes = np.fromiter(zones, object)
        if not self.crs.is_geographic:  # far from its own ground, a projection folds or has no values
            is_far = ~shapely.contains(self._surroundings, shapely.envelope(shapes))
            shapes[is_far] = shapely.intersection(shapes[is_far], self._surroundings)
        shapes = shapely.make_valid(
            shapely.transform(shapes, self._from_degrees.transform, interleaved=False)
        )
        if self.crs.is_geographic and self.x.max() > 180:
            shapes = shapely.union(
                shapes, shapely.transform(shapes, lambda points: points + np.array([360, 0]))
            )
        is_small = shapely.area(shapes) < 100 * self.steps[0] * self.steps[1]
        is_mixed = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
        for number in np.flatnonzero((is_small | is_mixed) & ~shapely.is_empty(shapes)):
            shapes[number] = self._with_pixels(shapes[number])
        return shapes

    def _with_pixels(self, shape: shapely.Geometry) -> shapely.Geometry:
        height, width = self.steps
        if shapely.get_dimensions(shape) == 2 and shape.geom_type != "GeometryCollection":
            west, south, east, north = shape.bounds
            x, y = self.x[(self.x >= west) & (self.x <= east)], self.y[(self.y >= south) & (self.y <= north)]
            if shapely.intersects_xy(shape, x, y[:, None]).any():
                return shape
            return shape.union(self._with_pixels(shape.boundary))
        if hasattr(shape, "geoms"):
            return shapely.union_all([self._with_pixels(part) for part in shape.geoms])
        points = shapely.get_coordinates(shape)
        corners = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * (width, height) / 2
        if len(points) == 1:
            origin = self.x[0], self.y[0]
            centre = origin + np.round((points[0] - origin) / (width, height)) * (width, height)
            return shapely.Polygon(centre + 3 * corners)
        swept = np.hstack([points[:-1, None] + corners, points[1:, None] + corners])
        return shapely.union_all(shapely.convex_hull(shapely.multipoints(swept)))

    def holding(self, shapes: Iterable[shapely.Geometry], pixels: "Pixels") -> Iterator[np.ndarray]:
        """For each placed shape, the positions among `pixels` of those whose centres it holds."""
        x, y = self.x[pixels.columns], self.y[pixels.rows]
        box = self.part(*pixels.window).box
        sign = 1 if y[0] <= y[-1] else -1
        rising = sign * y
        for shape in shapes:
            west, south, east, north = shape.bounds
            least, most = sorted((sign * south, sign * north))
            first, stop = np.searchsorted(rising, least), np.searchsorted(rising, most, "right")
            near = first + np.flatnonzero((x[first:stop] >= west) & (x[first:stop] <= east))
            own = shapely.from_wkb(shape.wkb)  # a prepared shape is not safe to share between threads
            shapely.prepare(own)
            yield near if own.covers(box) else near[shapely.intersects_xy(own, x[near], y[near])]

    def pixel_areas(self, pixels: "Pixels") -> np.ndarray:
        """In km²."""
        rows, columns = pixels.window
        return self.part(rows, columns).areas[pixels.rows - rows.start, 0].astype("float32")


class Pixels:
    """Some of a raster's pixels, row by row. Work on these costs the same however far apart they lie."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        self.rows, self.columns = rows, columns
        self._squares: dict[int, np.ndarray] = {}
        self._coarsened: dict[int, tuple[Pixels, np.ndarray]] = {}

    @classmethod
    def all_of(cls, window: Slices) -> "Pixels":
        rows, columns = np.mgrid[window]
        return cls(rows.ravel(), columns.ravel())

    def __len__(self) -> int:
        return len(self.rows)

    @unlocked_cached_property
    def window(self) -> Slices:
        """The smallest that holds them."""
        top, bottom = int(self.rows[0]), int(self.rows[-1]) + 1
        return slice(top, bottom), slice(int(self.columns.min()), int(self.columns.max()) + 1)

    def squares(self, side: int) -> np.ndarray:
        """For each pixel, a number for the square of the raster in which it lies. They run row by row."""
        if side not in self._squares:
            rows, columns = self.rows // side, self.columns // side
            columns -= columns.min()
            self._squares[side] = (rows - rows[0]) * (columns.max() + 1) + columns
        return self._squares[side]

    def coarsened(self, side: int) -> tuple["Pixels", np.ndarray]:
        """Those squares as the pixels of a coarser raster, and each pixel's position among them."""
        if side not in self._coarsened:
            _, firsts, positions = np.unique(self.squares(side), return_index=True, return_inverse=True)
            self._coarsened[side] = Pixels(self.rows[firsts] // side, self.columns[firsts] // side), positions
        return self._coarsened[side]
