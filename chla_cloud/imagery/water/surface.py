"""The fixed mask: what each pixel is for the whole record, by a vote of clear views."""

from enum import IntEnum

import numpy as np

from chla_cloud.imagery.masks.quality import REJECTS
from chla_cloud.imagery.masks.spatial import NARROW, STRIP, Reach, distance_to, shore_zones
from chla_cloud.imagery.masks.spectral import OBJECT, SEEN
from chla_cloud.jit import kernel
from chla_cloud.job.flags import BAD_REFLECTANCE, DRY, NEAR_SHORE, NO_VALUE, NOT_WATER, SNOW_ICE

# Unsure views are flat and bright: glint and haze over water, but also asphalt.
FOR_WATER, FOR_LAND, UNSURE = 1, 2, 3
RECENT_VIEWS = 4  # one of each season, so that a wet season alone makes no lake
NARROW_M = 360  # water narrower than this has a narrower shore strip


class Surface(IntEnum):
    """Ordered, so that `surface >= Surface.unknown` is what gets mapped."""

    excluded = 0  # outside the area, or in the user's exclusion layer
    land = 1
    shore = 2  # water, but too near land
    unknown = 3  # never seen clear: each pass decides
    narrow_water = 4
    water = 5


def is_mapped(surface: np.ndarray) -> np.ndarray:
    return surface >= Surface.unknown.value


def is_water(surface: np.ndarray) -> np.ndarray:
    return surface >= Surface.narrow_water.value


class Votes:
    """Water is water in all but one of its clear views, or in all of at least four recent ones.

    The second rule takes in a reservoir that filled during the record. Land that was reclaimed stays out.
    """

    def __init__(self, voters: np.ndarray) -> None:
        self.voters = np.ascontiguousarray(voters)
        self.tallies = np.zeros((5, voters.size), "uint8")

    def undecided(self, views: int, *, recent: bool) -> np.ndarray:
        """The voters that may still be water, and have fewer than so many views."""
        undecided = np.empty(self.voters.shape, bool)
        _find_undecided(self.voters.ravel(), self.tallies, views, recent, undecided.ravel())
        return undecided

    def add(self, ballots: np.ndarray, views: int, *, recent: bool) -> None:
        _count(ballots.ravel(), self.undecided(views, recent=recent).ravel(), recent, self.tallies)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Water, and land. What is neither is unknown."""
        for_water, for_land, unsure, recent_water, recent_land = self.tallies.reshape(5, *self.voters.shape)
        has_filled = (recent_water >= RECENT_VIEWS) & (recent_land == 0)
        water = (for_water >= np.maximum(unsure, 1)) & ((for_land <= 1) | has_filled)
        return water, ~water & ((for_land > 0) | (unsure >= 3))


@kernel
def _find_undecided(
    voters: np.ndarray, tallies: np.ndarray, views: int, recent: bool, undecided: np.ndarray
) -> None:
    water, land, unsure, recent_water, recent_land = (
        tallies[0],
        tallies[1],
        tallies[2],
        tallies[3],
        tallies[4],
    )
    limit = np.uint8(views)
    for i in range(voters.size):
        may_be_water = (land[i] <= 1) & (np.uint8(water[i] + land[i]) < limit)
        may_have_filled = recent & (land[i] > 1) & (recent_land[i] == 0) & (recent_water[i] < RECENT_VIEWS)
        undecided[i] = voters[i] & (unsure[i] < limit) & (may_be_water | may_have_filled)


@kernel
def _count(ballots: np.ndarray, counted: np.ndarray, recent: bool, tallies: np.ndarray) -> None:
    for row, ballot in enumerate((FOR_WATER, FOR_LAND, UNSURE, FOR_WATER, FOR_LAND)):
        tally = tallies[row]
        if row < 3 or recent:
            for i in range(ballots.size):
                tally[i] += np.uint8(counted[i] & (ballots[i] == np.uint8(ballot)))


@kernel
def cast_ballots(quality: np.ndarray, kinds: np.ndarray, voters: np.ndarray, ballots: np.ndarray) -> None:
    """The `voters` that one scene sees clear get their ballot, and leave. All are flat."""
    for i in range(voters.size):
        bits, kind = quality[i], kinds[i]
        clear = voters[i] & (bits & REJECTS == 0) & (kind & (SEEN | SNOW_ICE | BAD_REFLECTANCE) == SEEN)
        for_water = (kind & bits & NOT_WATER == 0) & (kind & OBJECT == 0)
        ballot = FOR_WATER if for_water else FOR_LAND if kind & (DRY | OBJECT) else UNSURE
        ballots[i] |= np.uint8(ballot if clear else 0)
        voters[i] &= ~clear


def surface_margin(reach: Reach, pixel_size: float) -> int:
    """How many pixels away land can change what a pixel is."""
    return max(reach.shore_margin, _half_width(pixel_size) + _look_round(pixel_size))


def classify_surface(
    water: np.ndarray, land: np.ndarray, wanted: np.ndarray, reach: Reach, pixel_size: float
) -> np.ndarray:
    zones = shore_zones(land, reach.shore, reach.middle)
    if reach.shore >= reach.middle:
        half_width = _half_width(pixel_size)
        distance = distance_to(land, half_width)
        _narrow_the_strip(distance, reach.shore, reach.middle, half_width, _look_round(pixel_size), zones)
    surface = np.where(water, np.uint8(Surface.water), np.uint8(Surface.unknown))
    surface[water & (zones == NARROW)] = Surface.narrow_water
    surface[zones == STRIP] = Surface.shore
    surface[~wanted] = Surface.excluded
    surface[land] = Surface.land
    return surface


def _half_width(pixel_size: float) -> int:
    return round(NARROW_M / 2 / pixel_size)


def _look_round(pixel_size: float) -> int:
    """So far from the strip of an open shore, there is water a half width from land."""
    return max(_half_width(pixel_size) - 2, 0)


@kernel
def _narrow_the_strip(
    distance: np.ndarray, shore: float, middle: float, half_width: int, radius: int, zones: np.ndarray
) -> None:
    """In narrow water the strip shrinks in proportion to the width, but never to less than `middle`."""
    height, width = distance.shape
    for row in range(height):
        for column in range(width):
            here = distance[row, column]
            if zones[row, column] != STRIP or here < middle or here > half_width:
                continue
            too_wide, farthest = here / shore * half_width - 1e-3, here
            for i in range(max(row - radius, 0), min(row + radius + 1, height)):
                for j in range(max(column - radius, 0), min(column + radius + 1, width)):
                    farthest = max(farthest, distance[i, j])
                if farthest >= too_wide:
                    break
            if farthest < too_wide:
                zones[row, column] = NARROW


def flag_own_shoreline(flags: np.ndarray, surface: np.ndarray, reach: Reach) -> None:
    """Keep the same distance from bed that lies dry on this pass as from the fixed shore."""
    exposed = _exposed(flags.ravel(), surface.ravel()).reshape(flags.shape)
    rows, columns = np.flatnonzero(exposed.any(axis=1)), np.flatnonzero(exposed.any(axis=0))
    if not rows.size:
        return
    margin = 2 * reach.shore_margin
    box = tuple(slice(max(at[0] - margin, 0), at[-1] + margin + 1) for at in (rows, columns))
    zones = shore_zones(exposed[box] | (surface[box] == Surface.land.value), reach.shore, reach.middle)
    distance = distance_to(exposed[box], reach.shore_margin)
    zones[(surface[box] == Surface.narrow_water.value) & (distance >= reach.middle)] = NARROW
    _flag_zones(flags[box], zones, distance, reach.shore_margin)


@kernel
def _exposed(flags: np.ndarray, surface: np.ndarray) -> np.ndarray:
    exposed = np.empty(flags.size, np.bool_)
    for i in range(flags.size):
        exposed[i] = (flags[i] & (DRY | NOT_WATER) != 0) & (surface[i] >= Surface.shore.value)
    return exposed


@kernel
def _flag_zones(flags: np.ndarray, zones: np.ndarray, distance: np.ndarray, margin: int) -> None:
    for row in range(flags.shape[0]):
        for column in range(flags.shape[1]):
            if distance[row, column] <= margin and not flags[row, column] & NO_VALUE:
                if zones[row, column] == STRIP:
                    flags[row, column] = DRY
                elif zones[row, column] == NARROW:
                    flags[row, column] |= NEAR_SHORE


@kernel
def apply_surface(flags: np.ndarray, surface: np.ndarray) -> None:
    """Overrule a pass's flags by the fixed mask. Both are flat."""
    for i in range(flags.size):
        narrow = (surface[i] == Surface.narrow_water.value) & (flags[i] & NO_VALUE == 0)
        flag = np.uint16(flags[i] | (NEAR_SHORE if narrow else 0))
        flags[i] = flag if surface[i] >= Surface.unknown.value else np.uint16(NOT_WATER)
