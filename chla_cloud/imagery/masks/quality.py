"""What the products' quality bands say, as look-up tables from stored value to flags.

They only reject. They often call turbid water and scum land, so `NOT_WATER` here means no more
than "not vouched for as water".
"""

import numpy as np

from chla_cloud.job.flags import CLOUD, NO_DATA, NOT_WATER, SATURATED, SHADOW, SNOW_ICE

REJECTS = NO_DATA | CLOUD | SHADOW | SNOW_ICE | SATURATED
AEROSOL = 64  # becomes HIGH_AEROSOL, which does not fit in a byte
# With CLOUD: opaque cloud, which a spectrum can disprove as it cannot cirrus. Alone: the product's buffer round cloud.
TESTABLE = 128

CLASSIFYING_BANDS = (
    "scl",
    "qa_pixel",
    "fmask",
    "fmask_classes",
)  # a scene's first takes the place of cloud tests

_VALUES = np.arange(2**16)


def _bits(*positions: int) -> np.ndarray:
    return (_VALUES & sum(1 << position for position in positions)) != 0


def _table(conditions: dict[int, np.ndarray]) -> np.ndarray:
    return np.bitwise_or.reduce([np.where(holds, flag, 0) for flag, holds in conditions.items()]).astype(
        "uint8"
    )


TABLES = {
    "scl": _table(
        {
            NO_DATA: (_VALUES == 0) | (_VALUES > 11),
            NOT_WATER: _VALUES != 6,
            CLOUD: (_VALUES >= 8) & (_VALUES <= 10),
            TESTABLE: (_VALUES == 8) | (_VALUES == 9),
            SHADOW: _VALUES == 3,
            SNOW_ICE: _VALUES == 11,
            SATURATED: _VALUES == 1,
        }
    ),
    "qa_pixel": _table(
        {
            NO_DATA: _bits(0) | (_VALUES == 0),
            NOT_WATER: ~_bits(7),
            CLOUD: _bits(2, 3),
            TESTABLE: _bits(1, 3) & ~_bits(2),
            SHADOW: _bits(4),
            SNOW_ICE: _bits(5),
        }
    ),
    "fmask": _table(  # as HLS packs it
        {
            NO_DATA: _VALUES >= 255,
            NOT_WATER: ~_bits(5),
            CLOUD: _bits(0, 1) & (_VALUES < 255),
            TESTABLE: _bits(1, 2) & ~_bits(0),
            SHADOW: _bits(3) & (_VALUES < 255),
            SNOW_ICE: _bits(4),
            AEROSOL: _bits(6) & _bits(7),
        }
    ),
    "fmask_classes": _table(  # as the Fmask program writes them
        {
            NO_DATA: _VALUES > 4,
            NOT_WATER: _VALUES != 1,
            CLOUD | TESTABLE: _VALUES == 4,
            SHADOW: _VALUES == 2,
            SNOW_ICE: _VALUES == 3,
        }
    ),
    "qa60": _table({CLOUD: _bits(10, 11)}),
    "data_mask": _table({NO_DATA: _VALUES == 0}),
    "qa_radsat": _table({SATURATED: _bits(*range(7)), NO_DATA: _bits(11)}),  # 11: hidden by terrain
    "qa_aerosol": _table({AEROSOL: _bits(6) & _bits(7)}),
}
