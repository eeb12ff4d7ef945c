"""The job's own layers on the grid: its area, and the user's water and exclusions."""

from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import Grid, Window, project
from chla_cloud.jit import kernel
from chla_cloud.job.vectors import area_outline

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".img", ".jp2")


class PolygonMask:
    def __init__(self, outline: shapely.Geometry, grid: Grid) -> None:
        self.grid = grid
        self.parts = shapely.STRtree(shapely.get_parts(project(outline, "EPSG:4326", grid.crs)))

    def meets(self, window: Window) -> bool:
        return bool(self.parts.query(shapely.box(*self.grid.bounds(window)), "intersects").size)

    def read(self, window: Window) -> np.ndarray:
        """True at the pixels whose centres lie inside."""
        bounds = self.grid.bounds(window)
        near = shapely.clip_by_rect(self.parts.geometries[self.parts.query(shapely.box(*bounds))], *bounds)
        corners, rings = shapely.get_coordinates(
            shapely.get_rings(shapely.get_parts(near)), return_index=True
        )
        columns, rows = ~self.grid.transform * corners.T
        inside = np.zeros(window.shape, bool)
        _fill(rows - window.top, columns - window.left, rings, inside)
        return inside


@kernel
def _fill(rows: np.ndarray, columns: np.ndarray, rings: np.ndarray, inside: np.ndarray) -> None:
    """A centre is inside if an odd number of edges lie to its left."""
    height, width = inside.shape
    is_crossed = np.zeros(height, np.bool_)
    for i in range(len(rings) - 1):
        if rings[i] != rings[i + 1]:
            continue
        top, bottom = min(rows[i], rows[i + 1]), max(rows[i], rows[i + 1])
        for row in range(max(int(np.ceil(top - 0.5)), 0), min(int(np.ceil(bottom - 0.5)), height)):
            along = (row + 0.5 - rows[i]) / (rows[i + 1] - rows[i])
            column = max(int(np.ceil(columns[i] + along * (columns[i + 1] - columns[i]) - 0.5)), 0)
            if column < width:
                inside[row, column] ^= True
                is_crossed[row] = True
    for crossed in np.flatnonzero(is_crossed):
        line, state = inside[crossed], False
        for column in range(width):
            state ^= line[column]
            line[column] = state


class RasterMask:
    def __init__(self, path: Path, grid: Grid) -> None:
        self.path, self.grid = path, grid

    def read(self, window: Window) -> np.ndarray:
        """True where the raster is above zero."""
        import rasterio  # it loads slowly, and most jobs do without it
        from rasterio.errors import RasterioError
        from rasterio.vrt import WarpedVRT

        height, width = window.shape
        transform = self.grid.transform * Affine.translation(window.left, window.top)
        target = {"crs": self.grid.crs, "transform": transform}
        try:
            with rasterio.open(self.path) as file:
                if not file.crs:
                    raise InputError(f"{self.path} does not say its coordinate system. Save it with one.")
                with WarpedVRT(file, height=height, width=width, **target) as warped:
                    return warped.read(1, masked=True).filled(0) > 0
        except RasterioError as error:
            raise InputError(f"Cannot read the mask {self.path}: {error}. Check the path.") from None


def is_raster(path: Path) -> bool:
    return path.suffix.lower() in RASTER_SUFFIXES


def open_user_mask(path: Path, grid: Grid) -> PolygonMask | RasterMask:
    if is_raster(path):
        return RasterMask(path, grid)
    return PolygonMask(area_outline(path), grid)
