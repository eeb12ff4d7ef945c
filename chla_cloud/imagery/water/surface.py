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
    """Water is water in all but one of its clear views: 90% of them, where there are ten."""

    def __init__(self, voters: np.ndarray) -> None:
        self.voters = voters
        self.water, self.land, self.unsure = np.zeros((3, *voters.shape), "uint8")

    def undecided(self, views: int) -> np.ndarray:
        """The voters that may still be water, and have fewer than so many views."""
        return self.voters & (self.land <= 1) & (self.water + self.land < views) & (self.unsure < views)

    def add(self, ballots: np.ndarray, views: int) -> None:
        counted = ballots * self.undecided(views)
        for tally, ballot in ((self.water, FOR_WATER), (self.land, FOR_LAND), (self.unsure, UNSURE)):
            tally += (counted == ballot).view("uint8")

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Water, and land. What is neither is unknown."""
        water = (self.water >= np.maximum(self.unsure, 1)) & (self.land <= 1)
        return water, ~water & ((self.land > 0) | (self.unsure >= 3))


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


def classify_surface(water: np.ndarray, land: np.ndarray, wanted: np.ndarray, reach: Reach) -> np.ndarray:
    zones = shore_zones(land, reach.shore, reach.middle)
    surface = np.where(water, np.uint8(Surface.water), np.uint8(Surface.unknown))
    surface[water & (zones == NARROW)] = Surface.narrow_water
    surface[zones == STRIP] = Surface.shore
    surface[~wanted] = Surface.excluded
    surface[land] = Surface.land
    return surface


def flag_own_shoreline(flags: np.ndarray, surface: np.ndarray, reach: Reach) -> None:
    """Keep the same distance from bed that lies dry on this pass as from the fixed shore."""
    exposed = _exposed(flags.ravel(), surface.ravel()).reshape(flags.shape)
    rows, columns = np.flatnonzero(exposed.any(axis=1)), np.flatnonzero(exposed.any(axis=0))
    if not rows.size:
        return
    margin = 2 * reach.shore_margin
    box = tuple(slice(max(at[0] - margin, 0), at[-1] + margin + 1) for at in (rows, columns))
    zones = shore_zones(exposed[box] | (surface[box] == Surface.land.value), reach.shore, reach.middle)
    _flag_zones(flags[box], zones, distance_to(exposed[box], reach.shore_margin), reach.shore_margin)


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
