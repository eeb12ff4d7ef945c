"""The one grid that all passes are read onto, and its tiles."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine

from chla_cloud.imagery.files import RasterFile
from chla_cloud.sources.scenes import Scene

TILE = 1024  # pixels; the unit of masking, and of storage


class Window(NamedTuple):
    """Rows and columns of the grid. It may reach past the grid's edge."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (self.top, self.bottom), (self.left, self.right)

    @property
    def size(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def overlap(self, other: "Window") -> "Window":
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def cells(self, height: int, width: int) -> Iterator[tuple[tuple[int, int], "Window"]]:
        """The cells that this window touches, if the whole grid is cut into such: their numbers and windows."""
        for row in range(self.top // height, -(-self.bottom // height)):
            for column in range(self.left // width, -(-self.right // width)):
                top, left = row * height, column * width
                yield (row, column), Window(top, left, top + height, left + width)

    def padded(self, margin: int) -> "Window":
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def shifted(self, rows: int, columns: int) -> "Window":
        return Window(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def split(self, size: int) -> list["Window"]:
        return [
            Window(top, left, min(top + size, self.bottom), min(left + size, self.right))
            for top in range(self.top, self.bottom, size)
            for left in range(self.left, self.right, size)
        ]

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in an array that covers `outer`."""
        return self.shifted(-outer.top, -outer.left).slices

    def clipped(self, shape: tuple[int, int]) -> "Window":
        return Window(
            max(self.top, 0), max(self.left, 0), min(self.bottom, shape[0]), min(self.right, shape[1])
        )


@dataclass(frozen=True)
class Grid:
    """Square, north-up pixels. `west` and `north` are the outer edges of the first one."""

    crs: str
    west: float
    north: float
    pixel_size: float
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @cached_property
    def transform(self) -> Affine:
        return Affine(self.pixel_size, 0, self.west, 0, -self.pixel_size, self.north)

    def x(self, columns: np.ndarray) -> np.ndarray:
        return self.west + (columns + 0.5) * self.pixel_size

    def y(self, rows: np.ndarray) -> np.ndarray:
        return self.north - (rows + 0.5) * self.pixel_size

    def coordinates(self) -> dict[str, tuple[Any, Any, dict[str, Any]]]:
        """`y`, `x` and the CF grid mapping, as (dimensions, values, attributes)."""
        mapping = pyproj.CRS(self.crs).to_cf() | {"long_name": "coordinate reference system"}
        mapping["spatial_ref"] = mapping["crs_wkt"]
        mapping["GeoTransform"] = " ".join(map(str, self.transform.to_gdal()))

        def axis(name: str) -> dict[str, str]:
            return {"standard_name": f"projection_{name}_coordinate", "units": "m", "axis": name.upper()}

        return {
            "y": (("y",), self.y(np.arange(self.height)), axis("y")),
            "x": (("x",), self.x(np.arange(self.width)), axis("x")),
            "spatial_ref": ((), np.array(0, "int32"), mapping),
        }

    def tiles(self, size: int = TILE) -> list[Window]:
        return Window(0, 0, *self.shape).split(size)

    def bounds(self, window: Window) -> tuple[float, float, float, float]:
        size = self.pixel_size
        return (
            self.west + window.left * size,
            self.north - window.bottom * size,
            self.west + window.right * size,
            self.north - window.top * size,
        )

    def outline(self, window: Window) -> shapely.Geometry:
        """A window in longitude and latitude."""
        box = shapely.box(*self.bounds(window))
        return project(box.segmentize(box.length / 32), self.crs, "EPSG:4326")


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def project(geometry: shapely.Geometry, source: str, target: str) -> shapely.Geometry:
    return shapely.transform(geometry, transformer(source, target).transform, interleaved=False)


def plan_grid(area: shapely.Geometry, scenes: Sequence[Scene], pixel_size: float) -> Grid:
    """The scenes' commonest CRS and pixel edges, so that most reads need no resampling."""
    placed = [(scene.crs, scene.corner) for scene in scenes if scene.crs and scene.corner]
    if not placed:
        with RasterFile(next(iter(scenes[0].sources.values()))) as file:
            placed = [(file.layout.crs, (file.layout.transform.c, file.layout.transform.f))]
    crs = Counter(sorted(crs for crs, _ in placed)).most_common(1)[0][0]
    phases = sorted((x % pixel_size, y % pixel_size) for own, (x, y) in placed if own == crs)
    phase_x, phase_y = Counter(phases).most_common(1)[0][0]
    if not _true_to_scale(crs):
        centre = area.centroid
        crs = f"EPSG:{(32601 if centre.y >= 0 else 32701) + int((centre.x + 180) // 6) % 60}"
        phase_x = phase_y = 0.0

    west, south, east, north = project(area, "EPSG:4326", crs).bounds
    slack = 1e-3  # of a pixel: an edge that was drawn on the grid gains no row from rounding
    left = math.floor((west - phase_x) / pixel_size + slack)
    right = math.ceil((east - phase_x) / pixel_size - slack)
    bottom = math.floor((south - phase_y) / pixel_size + slack)
    top = math.ceil((north - phase_y) / pixel_size - slack)
    return Grid(
        crs=crs,
        west=phase_x + left * pixel_size,
        north=phase_y + top * pixel_size,
        pixel_size=pixel_size,
        height=max(top - bottom, 1),
        width=max(right - left, 1),
    )


def _true_to_scale(crs: str) -> bool:
    """Whether one unit is one metre on the ground, which masks and areas rely on."""
    described = pyproj.CRS(crs)
    return described.axis_info[0].unit_name == "metre" and "Pseudo-Mercator" not in described.name
