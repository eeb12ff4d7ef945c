"""Reading the user's vector files: the area, the masks and the zones."""

import glob
import logging
import zipfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from chla_cloud.errors import InputError, suggest

if TYPE_CHECKING:
    import geopandas
    import pyproj

log = logging.getLogger(__name__)

METRES_A_DEGREE = 111_195
EDGE_STEP = 0.02  # degrees; a long straight edge bends when it is projected
PROJECTED_EDGE_STEP = 2000
MAX_BYTES = 300_000_000
MAX_FEATURES = 200_000
MAX_VERTICES = 10_000_000
MANY_POLYGONS = 1000
CUT_DOWN = "Keep only the waters of this job, or simplify their outlines."


def read_features(path: Path, layer: str | None = None) -> "geopandas.GeoDataFrame":
    """Every feature of a vector file, in the file's own CRS."""
    import geopandas
    import pandas as pd
    from pyogrio.errors import DataLayerError, DataSourceError

    if not path.exists():
        raise InputError(f"{path} does not exist. Paths are relative to the job file.")
    try:
        if (size := _unpacked_size(path)) > MAX_BYTES:
            raise InputError(
                f"{path} holds {size / 1e6:,.0f} MB; the limit is {MAX_BYTES / 1e6:g}. {CUT_DOWN}"
            )
        source = _source(path)
        layers = [
            geopandas.read_file(source, layer=name, max_features=MAX_FEATURES + 1, on_invalid="fix")
            for name in _layers_to_read(path, source, layer)
        ]
    except (DataSourceError, DataLayerError, zipfile.BadZipFile, UnicodeError) as error:
        raise InputError(
            f"Cannot read {path} as a vector file: {error} Save it as GeoJSON or GeoPackage."
        ) from None
    except UnboundLocalError:  # how pyogrio fails on a coordinate system that is not UTF-8 text
        raise InputError(
            f"Cannot read the coordinate system of {path}. Save it again as GeoPackage."
        ) from None
    if not sum(map(len, layers)):
        raise InputError(
            f"{path} holds no polygons, lines or points. Save the waters' shapes as GeoJSON or GeoPackage."
        )
    frame = pd.concat(layers, ignore_index=True)
    if len(frame) > MAX_FEATURES:
        raise InputError(f"{path} holds more than {MAX_FEATURES:,} features, the limit. {CUT_DOWN}")
    if frame.crs is None:
        raise InputError(f"{path} does not say its coordinate system. Save it with one (a .prj file).")
    return frame


def _unpacked_size(path: Path) -> int:
    if path.is_dir():
        return sum(file.stat().st_size for file in path.iterdir())
    if path.suffix.lower() in (".zip", ".kmz", ".shz"):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return path.stat().st_size


def _source(path: Path) -> str:
    """What GDAL opens. It does not look into the folders of a zip file by itself."""
    if path.suffix.lower() != ".zip":
        return str(path)
    with zipfile.ZipFile(path) as archive:
        shapefiles = [PurePosixPath(name) for name in archive.namelist() if name.lower().endswith(".shp")]
    folders = {str(file.parent) for file in shapefiles if not file.name.startswith(".")}
    if len(folders) > 1:
        raise InputError(
            f"{path} holds shapefiles in {len(folders)} folders. Unzip it, and name one of them."
        )
    return f"/vsizip/{path}/{folders.pop()}" if folders - {"."} else str(path)


def _layers_to_read(path: Path, source: str, wanted: str | None) -> list[str]:
    import pyogrio

    names = [
        name for name, shape in pyogrio.list_layers(source) if shape
    ]  # not tables, such as QGIS's styles
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"{path} has no layer '{wanted}'. {suggest(wanted, names)}")
        return [wanted]
    are_folders = path.suffix.lower() in (".kml", ".kmz")
    if len(names) > 1 and not are_folders:
        raise InputError(
            f"{path} has {len(names)} layers: {', '.join(names)}. For zones, name one in the job, as in "
            f"`zones: {{path: {path.name}, layer: {names[-1]}}}`. Otherwise save that layer as a file of its own."
        )
    return names


def in_degrees(frame: "geopandas.GeoDataFrame", source: object) -> np.ndarray:
    """The shapes in longitude and latitude, repaired where they cross themselves.

    A shape that is missing or has collapsed comes back as None or empty. `source` names the file in errors.
    """
    import pyproj

    shapes = shapely.force_2d(frame.geometry.to_numpy())
    step = EDGE_STEP if frame.crs.is_geographic else PROJECTED_EDGE_STEP
    try:
        to_degrees = _transformer(frame.crs).transform
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"The coordinate system of {source}, {frame.crs.name}, is not tied to the globe. Save it in WGS 84."
        ) from None
    corners = shapely.get_coordinates(shapes)
    placed = np.column_stack(to_degrees(*corners.T))
    off_the_globe = ~(np.abs(placed) <= (180, 90)).all(axis=1)
    if off_the_globe.any():
        x, y = corners[off_the_globe][0]
        raise InputError(
            f"{source} has coordinates that are not longitude and latitude (x {x:g}, y {y:g}). "
            "They are swapped, or projected: save the file with its true coordinate system."
        )
    if len(corners) + np.nansum(shapely.length(shapes)) / step > MAX_VERTICES:
        raise InputError(f"{source} needs more than {MAX_VERTICES:,} vertices, the limit. {CUT_DOWN}")
    repaired = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    _refuse_crossing(shapes, to_degrees, source)
    return shapely.make_valid(
        shapely.transform(shapely.segmentize(repaired, step), to_degrees, interleaved=False)
    )


def _refuse_crossing(shapes: np.ndarray, to_degrees: Callable[..., Any], source: object) -> None:
    """An outline with corners on both sides of 180° would be drawn the long way round the globe."""
    parts, owners = shapely.get_parts(shapes, return_index=True)
    corners, part = shapely.get_coordinates(parts, return_index=True)
    lons = to_degrees(*corners.T)[0]
    jumps = (
        (np.abs(np.diff(lons)) > 340) & (np.diff(part) == 0) & (np.abs(lons[1:]) + np.abs(lons[:-1]) < 360)
    )
    if jumps.any():
        number = owners[part[jumps.argmax()]] + 1
        raise InputError(f"Feature {number} of {source} crosses 180°. Split it there into two parts.")


@lru_cache(maxsize=8)
def _transformer(crs: "pyproj.CRS") -> "pyproj.Transformer":
    import pyproj

    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)


def area_outline(area: Path | tuple[float, float, float, float]) -> shapely.Geometry:
    """A box, or all the polygons of a file, as one shape in longitude and latitude."""
    if not isinstance(area, Path):
        return shapely.box(*area).segmentize(EDGE_STEP)
    files = area.iterdir() if area.is_dir() else area.parent.glob(f"{glob.escape(area.stem)}*")
    stats = [file.stat() for file in sorted(files) if file.is_file()]  # a shapefile is several
    return _outline_of_file(area, tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats))


@lru_cache(maxsize=4)  # many steps of a run ask, and a country's lakes are slow to read and to join
def _outline_of_file(area: Path, version: object) -> shapely.Geometry:
    shapes = in_degrees(read_features(area), area)
    has_area = shapely.area(shapes) > 0
    if not has_area.any():
        raise InputError(f"{area} holds no polygons. Draw the water as polygons, not points or lines.")
    if not has_area.all():
        numbers = ", ".join(str(number) for number in np.flatnonzero(~has_area)[:10] + 1)
        log.warning("%s: features that are not polygons enclose nothing (number %s).", area, numbers)
    outline = _joined(shapes[has_area])
    if outline.bounds[2] - outline.bounds[0] > 180:
        raise InputError(f"{area} crosses 180° or spans half the globe. Split it into two jobs.")
    return outline


def _joined(polygons: np.ndarray) -> shapely.Geometry:
    """Their union. Lakes that touch no other need no work."""
    first, second = shapely.STRtree(polygons).query(polygons)
    is_near_another = np.isin(np.arange(len(polygons)), first[first != second])
    if len(polygons) < MANY_POLYGONS or is_near_another.all():
        return shapely.union_all(polygons)
    parts = shapely.get_parts([*polygons[~is_near_another], shapely.union_all(polygons[is_near_another])])
    parts = shapely.get_parts(parts)
    return shapely.multipolygons(parts[shapely.area(parts) > 0])
