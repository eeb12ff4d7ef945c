"""The waters to report on: lakes and bays as polygons, stations as points, transects as lines."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic
import shapely

from chla_cloud.errors import InputError
from chla_cloud.job.paths import LocalPath
from chla_cloud.job.settings import Settings
from chla_cloud.job.vectors import METRES_A_DEGREE, area_outline, in_degrees, read_features

if TYPE_CHECKING:
    import geopandas
    import pandas as pd

    from chla_cloud.job.job import Job

log = logging.getLogger(__name__)

WHOLE_AREA = "whole area"
REACH = 100  # metres from a station or a transect within which a sample belongs to it


class ZoneSettings(Settings):
    """The job's `zones`: a path, or a path with the layer and the columns to use."""

    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    path: LocalPath
    layer: str | None = None
    name: str | None = None
    id: str | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict | ZoneSettings) else {"path": given}

    def __fspath__(self) -> str:
        return str(self.path)


class Zones(Mapping[str, shapely.Geometry]):
    """Shapes in longitude and latitude, each under a name of its own, in the order of their file.

    Attributes
    ----------
    frame : geopandas.GeoDataFrame
        The shapes with the user's own columns, indexed by the zones' names.
    """

    def __init__(self, frame: "geopandas.GeoDataFrame") -> None:
        self.frame = frame
        self._shapes = dict(zip(frame.index, frame.geometry.to_numpy(), strict=True))

    @classmethod
    def of(cls, shapes: Mapping[str, shapely.Geometry]) -> "Zones":
        """Zones that have only names and shapes, in longitude and latitude."""
        import geopandas

        return cls(geopandas.GeoDataFrame(geometry=list(shapes.values()), index=list(shapes), crs=4326))

    def __getitem__(self, name: str) -> shapely.Geometry:
        return self._shapes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    @cached_property
    def digest(self) -> str:
        """Changes with the zones' names, order or shapes, but not with the user's other columns."""
        digest = hashlib.sha256(json.dumps(list(self)).encode())
        for shape in shapely.to_wkb(self.frame.geometry.to_numpy()):
            digest.update(shape)
        return digest.hexdigest()

    def samples_in(self, samples: "pd.DataFrame") -> "pd.DataFrame":
        """The rows of a table with `lon` and `lat`, once for each zone that holds them, named in `zone`.

        A station or a transect holds the samples within 100 m of it. Rows keep their index, and run by zone.
        """
        shapes = self.frame.geometry.to_numpy()
        points = shapely.points(samples[["lon", "lat"]].to_numpy(float))
        tree = shapely.STRtree(points)
        reach = np.where(shapely.area(shapes) > 0, 0, REACH / METRES_A_DEGREE)
        squeeze = np.cos(np.radians(shapely.bounds(shapes)[:, 1]))  # of a degree of longitude
        zones, rows = tree.query(shapes, "dwithin", reach / squeeze)

        is_held = reach[zones] == 0
        near = np.flatnonzero(~is_held)
        ends = shapely.get_coordinates(shapely.shortest_line(shapes[zones[near]], points[rows[near]]))
        east, north = (ends[1::2] - ends[::2]).T
        is_held[near] = np.hypot(east * squeeze[zones[near]], north) <= reach[zones[near]]
        zones, rows = zones[is_held], rows[is_held]
        by_zone = np.lexsort((rows, zones))
        return samples.iloc[rows[by_zone]].assign(zone=self.frame.index.to_numpy(object)[zones[by_zone]])


def read_zones(zones: "str | os.PathLike[str] | ZoneSettings | geopandas.GeoDataFrame | Zones") -> Zones:
    """Make a zone of every feature of a vector file or a GeoDataFrame.

    Parameters
    ----------
    zones
        A path, a job's `zones`, or a GeoDataFrame in any coordinate system.

    Returns
    -------
    Zones
        Features that share a name stay apart, and their id or position is added to the name. Only those
        that share a value in the job's `id` column are joined.

    Raises
    ------
    InputError
        If a feature has no usable shape, or the file has several layers and none is chosen.
    """
    if isinstance(zones, Zones):
        return zones
    if isinstance(zones, ZoneSettings):
        return _named(read_features(zones.path, zones.layer), zones.path, zones.name, zones.id)
    if isinstance(zones, str | os.PathLike):
        return _named(read_features(Path(zones)), zones)
    if getattr(zones, "crs", None) is None or zones.empty:
        raise InputError("Give the zones as a vector file, or as a GeoDataFrame with rows and a `crs`.")
    keeps_index = zones.index.name is not None and zones.index.name not in zones
    return _named(zones.reset_index(drop=not keeps_index), "The table of zones")


def job_zones(job: "Job") -> Zones:
    """The job's `zones`, else the features of its area, else its box."""
    source = job.zones or job.area
    if isinstance(source, tuple):
        return Zones.of({WHOLE_AREA: area_outline(source)})
    return read_zones(source)


def _named(
    frame: "geopandas.GeoDataFrame", source: object, name_key: str | None = None, id_key: str | None = None
) -> Zones:
    import geopandas
    import pandas as pd

    from chla_cloud.job.zone_names import as_text, column_called, id_column, name_column, unique_names

    shapes = in_degrees(frame, source)
    table = pd.DataFrame(frame.drop(columns=frame.geometry.name))
    named_by = column_called(name_key, table, source) if name_key else name_column(table)
    identified_by = column_called(id_key, table, source) if id_key else id_column(table)
    names = [""] * len(table) if named_by is None else as_text(table[named_by])
    ids = [""] * len(table) if identified_by is None else as_text(table[identified_by])
    _refuse_unusable(shapes, names, source)

    parts: dict[str | int, list[int]] = {}
    for row, identity in enumerate(ids):
        parts.setdefault(identity or row, []).append(row)
    if len(parts) < len(table):
        firsts = [rows[0] for rows in parts.values()]
        shapes = np.array([shapely.union_all(shapes[rows]) for rows in parts.values()])
        names, ids, table = [names[row] for row in firsts], [ids[row] for row in firsts], table.iloc[firsts]

    unique = unique_names(names, ids, shapes)
    if len(table.columns) > 1 and named_by is not None and name_key is None:
        log.info("The zones are named by the column '%s'. `zones.name` chooses another.", named_by)
    renamed = [new for old, new in zip(names, unique, strict=True) if old and old != new]
    if renamed and id_key is None:
        log.warning(
            "%d features share a name with another. Each is a zone of its own, such as '%s'. "
            "If those of one name are parts of one water, set `zones: {path: ..., id: %s}`.",
            len(renamed),
            renamed[0],
            named_by,
        )
    table.index = pd.Index(unique, dtype=object)
    return Zones(geopandas.GeoDataFrame(table, geometry=shapes, crs=4326))


def _refuse_unusable(shapes: np.ndarray, names: list[str], source: object) -> None:
    unusable = np.flatnonzero(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    if len(unusable):
        listed = [f"number {row + 1} {names[row]}".strip() for row in unusable[:10]]
        raise InputError(
            f"{source}: {len(unusable)} of {len(shapes)} features have no shape, or one that has collapsed: "
            f"{', '.join(listed)}. Draw them again, or delete them."
        )
