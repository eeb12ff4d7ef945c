"""The largest job. One past a limit is refused before any pixel is read."""

import math

import shapely

from chla_cloud.errors import InputError
from chla_cloud.job.vectors import METRES_A_DEGREE

MAX_PIXELS = 20e9  # of one pass; a 2,000 km square at 20 m is 10e9
MAX_WIDTH_KM = 3_000  # at the edges of so wide a UTM grid, areas come out 6% too large
MAX_HEIGHT_KM = 6_000
MAX_PASSES = 5_000  # one a day for over thirteen years
MAX_ITEMS = 150_000  # ten years of a 1,000 km coast are 35,000


def require_area(area: shapely.Geometry, pixel_size: float) -> None:
    """The polygons count, and not the land between them. They are in longitude and latitude."""
    shrinking = math.cos(math.radians(area.centroid.y))
    pixels = area.area * shrinking * (METRES_A_DEGREE / pixel_size) ** 2
    if not pixels <= MAX_PIXELS:
        raise InputError(
            f"The area spans {pixels:.2g} pixels of {pixel_size:g} m, and the limit is {MAX_PIXELS:.0g}. "
            "Draw it closer to the water, split it into several jobs, or use a coarser `resolution`."
        )
    west, south, east, north = area.bounds
    width_km = (east - west) * shrinking * METRES_A_DEGREE / 1000
    height_km = (north - south) * METRES_A_DEGREE / 1000
    if width_km > MAX_WIDTH_KM or height_km > MAX_HEIGHT_KM:
        raise InputError(
            f"The area is {width_km:,.0f} km wide and {height_km:,.0f} km high, and one grid holds at most "
            f"{MAX_WIDTH_KM:,} by {MAX_HEIGHT_KM:,} km. Split it into several jobs."
        )


def require_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"The search finds at least {count:,} {what}, and the limit is {limit:,}. "
            "Split the job by area or by dates."
        )
