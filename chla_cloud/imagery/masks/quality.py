"""What the products' quality bands say, as look-up tables from stored value to flags.

They only reject. They often call turbid water and scum land, so `NOT_WATER` here means no more
than "not vouched for as water".
"""

import numpy as np

from chla_cloud.job.flags import CLOUD, NO_DATA, NOT_WATER, SATURATED, SHADOW, SNOW_ICE

REJECTS = NO_DATA | CLOUD | SHADOW | SNOW_ICE | SATURATED
AEROSOL = 64  # becomes HIGH_AEROSOL, which does not fit in a byte

_VALUES = np.arange(2**16)


def _bits(*positions: int) -> np.ndarray:
    return (_VALUES & sum(1 << position for position in positions)) != 0


def _table(conditions: dict[int, np.ndarray]) -> np.ndarray:
    return np.sum([condition * flag for flag, condition in conditions.items()], axis=0, dtype="uint8")


TABLES = {
    "scl": _table(
        {
            NO_DATA: (_VALUES == 0) | (_VALUES > 11),
            NOT_WATER: _VALUES != 6,
            CLOUD: (_VALUES >= 8) & (_VALUES <= 10),
            SHADOW: _VALUES == 3,
            SNOW_ICE: _VALUES == 11,
            SATURATED: _VALUES == 1,
        }
    ),
    "qa_pixel": _table(
        {
            NO_DATA: _bits(0) | (_VALUES == 0),
            NOT_WATER: ~_bits(7),
            CLOUD: _bits(1, 2, 3),
            SHADOW: _bits(4),
            SNOW_ICE: _bits(5),
        }
    ),
    "qa_radsat": _table({SATURATED: _bits(*range(7)), NO_DATA: _bits(11)}),  # 11: hidden by terrain
    "qa_aerosol": _table({AEROSOL: _bits(6) & _bits(7)}),
}
