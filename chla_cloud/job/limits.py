"""The largest job. One past a limit is refused before any pixel is read."""

from chla_cloud.errors import InputError

MAX_PIXELS = 20e9  # of one pass; a 2,000 km square at 20 m is 10e9
MAX_PASSES = 5_000  # one a day for over thirteen years
MAX_ITEMS = 150_000  # ten years of a 1,000 km coast are 35,000


def require_pixels(width_m: float, height_m: float, pixel_size: float) -> None:
    pixels = width_m * height_m / pixel_size**2
    if not pixels <= MAX_PIXELS:
        raise InputError(
            f"The area spans {pixels:.2g} pixels of {pixel_size:g} m, and the limit is {MAX_PIXELS:.0g}. "
            "Split it into several jobs, or use a coarser `resolution`."
        )


def require_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"The search finds at least {count:,} {what}, and the limit is {limit:,}. "
            "Split the job by area or by dates."
        )
