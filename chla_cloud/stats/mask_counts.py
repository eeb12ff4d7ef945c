"""How much of the water each mask took on each day."""

import numpy as np
import pandas as pd

from chla_cloud.jit import kernel
from chla_cloud.job.flags import NO_VALUE, NOT_WATER, Flag

FLAG_BITS = len(Flag)


@kernel
def count_flags(flags: np.ndarray, is_water: np.ndarray) -> np.ndarray:
    """(day, flag), and a last column that counts values.

    A pixel without a value counts under its first reason alone, and only if it is known to be water.
    """
    counts, kinds = np.zeros((len(flags), FLAG_BITS + 1), np.int64), np.empty(flags.shape[1], np.uint16)
    for day in range(len(flags)):
        row = flags[day]
        for i in range(row.size):
            reasons = np.uint16(row[i] & NO_VALUE)
            first = np.uint16(reasons & -reasons) if is_water[i] else np.uint16(NOT_WATER)
            kinds[i] = first if reasons else np.uint16(row[i] | 1 << FLAG_BITS)
        present = np.uint16(0)
        for i in range(row.size):
            present = np.uint16(present | kinds[i])
        for bit in range(FLAG_BITS + 1):
            count, mask = np.int32(0), np.uint16(1 << bit)
            for i in range(row.size if present & mask else 0):
                count = np.int32(count + (np.uint16(kinds[i] & mask) != 0))
            counts[day, bit] = count
    return counts


def mask_table(counts: np.ndarray | None, days: pd.DatetimeIndex) -> pd.DataFrame:
    """Without rows for a record that has no flags."""
    names = [*Flag.__members__, "valid"]
    if counts is None:
        counts, days = np.empty((0, len(names)), int), days[:0]
    return pd.DataFrame(counts, days, names).drop(columns="not_water").reset_index(names="time")
