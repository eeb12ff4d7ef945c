"""The job's own layers on the grid: its area, and the user's water and exclusions."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.errors import RasterioError
from rasterio.features import geometry_mask
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window as RasterWindow
from rasterio.windows import transform as window_transform

from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import Grid, Window, project
from chla_cloud.job.vectors import area_outline

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".img", ".jp2")


class PolygonLayer:
    def __init__(self, outline: shapely.Geometry, grid: Grid) -> None:
        self.shape, self.grid = project(outline, "EPSG:4326", grid.crs), grid

    def read(self, window: Window) -> np.ndarray:
        """True at the pixels whose centres lie inside."""
        part = shapely.clip_by_rect(self.shape, *self.grid.bounds(window))
        if part.is_empty:
            return np.zeros(window.shape, bool)
        return geometry_mask([part], window.shape, _transform(self.grid, window), invert=True)


class RasterLayer:
    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = path, grid

    def read(self, window: Window) -> np.ndarray:
        """True where the raster is above zero."""
        height, width = window.shape
        target = {"crs": self.grid.crs, "transform": _transform(self.grid, window)}
        try:
            with rasterio.open(self.path) as file:
                if not file.crs:
                    raise InputError(f"{self.path} does not say its coordinate system. Save it with one.")
                with WarpedVRT(file, height=height, width=width, **target) as warped:
                    return warped.read(1, masked=True).filled(0) > 0
        except RasterioError as error:
            raise InputError(f"Cannot read the mask {self.path}: {error}. Check the path.") from None


Layer = PolygonLayer | RasterLayer


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTER_SUFFIXES


def open_layer(path: Path, grid: Grid) -> Layer:
    if is_raster(path):
        return RasterLayer(path, grid)
    return PolygonLayer(area_outline(path), grid)


def _transform(grid: Grid, window: Window) -> rasterio.Affine:
    return window_transform(RasterWindow(window.left, window.top, *window.shape[::-1]), grid.transform)
