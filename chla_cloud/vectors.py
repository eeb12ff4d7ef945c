"""Polygons from the job: the area, and the user's own layers."""

from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from chla_cloud.errors import InputError

if TYPE_CHECKING:
    import geopandas

EDGE_STEP = 0.02  # degrees; a long straight edge bends when it is projected


def read_polygons(path: Path) -> "geopandas.GeoDataFrame":
    """The polygons of any vector file, repaired where they cross themselves, in the file's own CRS."""
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Paths are relative to the job file.")
    try:
        frame = geopandas.read_file(path)
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException) as error:
        raise InputError(
            f"Cannot read {path} as a vector file: {error} Save it as GeoJSON or GeoPackage."
        ) from None
    if isinstance(frame, geopandas.GeoDataFrame):
        frame = frame.set_geometry(frame.force_2d().make_valid(method="structure", keep_collapsed=False))
        frame = frame[shapely.area(frame.geometry.values) > 0]
    if not isinstance(frame, geopandas.GeoDataFrame) or frame.empty:
        raise InputError(f"{path} holds no polygons. Draw the water as polygons, not points or lines.")
    if frame.crs is None:
        raise InputError(f"{path} does not say its coordinate system. Save it with one (a .prj file).")
    west, south, east, north = frame.total_bounds
    if frame.crs.is_geographic and (max(-south, north) > 90 or max(-west, east) > 180):
        raise InputError(
            f"{path} has coordinates that are not longitude and latitude (x {west:g}, y {south:g}). "
            "They are swapped, or projected: save the file with its true coordinate system."
        )
    return frame


def area_outline(area: Path | tuple[float, float, float, float]) -> shapely.Geometry:
    """The job's area in longitude and latitude."""
    if not isinstance(area, Path):
        return shapely.box(*area).segmentize(EDGE_STEP)
    frame = read_polygons(area)
    step = EDGE_STEP if frame.crs.is_geographic else 2000
    outline = frame.segmentize(step).to_crs(4326).make_valid().union_all()
    if outline.bounds[2] - outline.bounds[0] > 180:
        raise InputError(f"{area} crosses 180° or spans half the globe. Split it into two jobs.")
    return outline
