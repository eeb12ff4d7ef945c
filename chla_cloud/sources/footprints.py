"""An item's footprint in longitude and latitude, also where it crosses 180°."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely

MAX_SPAN = 90  # degrees of longitude, for one part; a scene at 83° north spans 20
WEST_HALF, EAST_HALF = shapely.box(-180, -90, 180, 90), shapely.box(180, -90, 540, 90)


def item_footprint(item: Mapping[str, Any]) -> shapely.Geometry | None:
    """None if it wraps the globe, and the item's projection does not say where it really is."""
    footprint = shapely.geometry.shape(item["geometry"])
    west, _, east, _ = footprint.bounds
    if not (east - west > 180 or east > 180 or west < -180):
        return shapely.make_valid(footprint)
    parts = [_split_at_180(part) for part in shapely.get_parts(footprint)]
    return _from_projection(item) if any(part is None for part in parts) else shapely.union_all(parts)


def _split_at_180(shape: shapely.Geometry) -> shapely.Geometry | None:
    unwrapped = shapely.make_valid(shapely.transform(shape, lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]]))
    west, _, east, _ = unwrapped.bounds
    if east - west > MAX_SPAN or not unwrapped.area:
        return None
    halves = unwrapped & WEST_HALF, shapely.transform(unwrapped & EAST_HALF, lambda xy: xy - (360, 0))
    return shapely.union_all([half for half in halves if half.area])


def _from_projection(item: Mapping[str, Any]) -> shapely.Geometry | None:
    import pyproj

    for asset in item["assets"].values():
        fields = item["properties"] | asset
        crs = fields.get("proj:code") or fields.get("proj:epsg")
        if crs and fields.get("proj:shape") and fields.get("proj:transform"):
            (height, width), (x_size, _, west, _, y_size, north) = (
                fields["proj:shape"],
                fields["proj:transform"][:6],
            )
            box = shapely.box(west, north + height * y_size, west + width * x_size, north)
            to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
            outline = shapely.transform(box.segmentize(box.length / 32), to_degrees, interleaved=False)
            return outline if outline.bounds[2] - outline.bounds[0] <= MAX_SPAN else _split_at_180(outline)
    return None
