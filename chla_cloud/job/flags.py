"""Why a pixel has no value, and what to beware of where it has one."""

from enum import IntFlag
from typing import Any

import numpy as np

# Plain integers, because compiled kernels use them.
NO_DATA = 1
NOT_WATER = 2
CLOUD = 4
SHADOW = 8
SNOW_ICE = 16
SATURATED = 32
BRIGHT = 64
DRY = 128
BAD_REFLECTANCE = 256
GLINT = 512
NEAR_SHORE = 1024
HIGH_AEROSOL = 2048
UNLIKE_TRAINING = 4096
FLOATING_ALGAE = 8192

NO_VALUE = GLINT - 1  # any of these bits means that the pixel has no value


class Flag(IntFlag):
    """The bits of the `flags` variable: `cube.flags & Flag.glint` picks out glint."""

    no_data = NO_DATA
    not_water = NOT_WATER
    cloud = CLOUD
    shadow = SHADOW
    snow_ice = SNOW_ICE
    saturated = SATURATED
    bright = BRIGHT
    dry = DRY
    bad_reflectance = BAD_REFLECTANCE
    glint = GLINT
    near_shore = NEAR_SHORE
    high_aerosol = HIGH_AEROSOL
    unlike_training = UNLIKE_TRAINING
    floating_algae = FLOATING_ALGAE


def flag_attributes() -> dict[str, Any]:
    """The CF description of a `flags` variable."""
    return {
        "long_name": "reasons for a missing value, and cautions on a kept one",
        "flag_masks": [flag.value for flag in Flag],
        "flag_meanings": " ".join(Flag.__members__),
        "comment": "no_data to bad_reflectance: no value. glint to floating_algae: value kept.",
    }


def has_value(flags: np.ndarray) -> np.ndarray:
    return (flags & NO_VALUE) == 0
