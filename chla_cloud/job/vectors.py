"""Polygons from the job: the area, and the user's own layers."""

import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from chla_cloud.errors import InputError

if TYPE_CHECKING:
    import geopandas

    from chla_cloud.job.job import Job

NAME_COLUMNS = ("name", "zone", "bay", "lake", "waterbody", "label", "id")
WHOLE_AREA = "whole area"
METRES_A_DEGREE = 111_195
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


def _in_degrees(frame: "geopandas.GeoDataFrame") -> "geopandas.GeoSeries":
    return frame.segmentize(EDGE_STEP if frame.crs.is_geographic else 2000).to_crs(4326).make_valid()


def area_outline(area: Path | tuple[float, float, float, float]) -> shapely.Geometry:
    """The job's area in longitude and latitude."""
    if not isinstance(area, Path):
        return shapely.box(*area).segmentize(EDGE_STEP)
    outline = _in_degrees(read_polygons(area)).union_all()
    if outline.bounds[2] - outline.bounds[0] > 180:
        raise InputError(f"{area} crosses 180° or spans half the globe. Split it into two jobs.")
    return outline


def named_zones(zones: "str | os.PathLike[str] | geopandas.GeoDataFrame") -> dict[str, shapely.Geometry]:
    """Polygons in longitude and latitude, by name. Those that share a name are one zone."""
    frame = read_polygons(Path(zones)) if isinstance(zones, str | os.PathLike) else zones
    if frame.crs is None:
        raise InputError("The zones do not say their coordinate system. Set their `crs`.")
    columns = {str(column).lower(): column for column in frame.columns.drop(frame.geometry.name)}
    candidates = [
        name
        for usual in NAME_COLUMNS
        for name in columns
        if name == usual or (usual == "name" and usual in name)
    ]
    candidates += [
        name
        for name, column in columns.items()
        if frame[column].dtype.kind == "O" and frame[column].is_unique
    ]
    names = (
        frame[columns[min(candidates, key=lambda name: name != "name")]]
        if candidates
        else [None] * len(frame)
    )
    parts = defaultdict(list)
    for number, (name, shape) in enumerate(zip(names, _in_degrees(frame), strict=True), start=1):
        is_blank = name is None or name != name or not str(name).strip()
        parts[f"zone {number}" if is_blank else str(name).strip()].append(shape)
    return {name: shapely.union_all(shapes) for name, shapes in parts.items()}


def job_zones(job: "Job") -> dict[str, shapely.Geometry]:
    """The job's `zones`, else the polygons of its area, else its box."""
    path = job.zones or job.area
    return named_zones(path) if isinstance(path, Path) else {WHOLE_AREA: area_outline(path)}
