"""Some passes over some pixels, as the statistics take them: with scum bounded, and in field terms."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from chla_cloud.jit import kernel
from chla_cloud.job.flags import FLOATING_ALGAE, NO_VALUE
from chla_cloud.stats.geography import Pixels
from chla_cloud.stats.levels import Levels

SCUM_REACHES = (8, 32, 256)  # pixels: the squares in which open water is looked for
DROPPED_BITS = 13  # of a float32, which leaves it within 0.05%


class Circumstances(NamedTuple):
    """What our own cube knows of some passes beside their values."""

    flags: np.ndarray  # (day, pixel)
    reflectance: dict[str, np.ndarray]  # of each band, by day and square of `Pixels.coarsened(side)`
    side: int


class Passes(NamedTuple):
    """The arrays are float32, by day and pixel, and NaN where there is no value."""

    mapped: np.ndarray
    mean: np.ndarray  # of the samples that could be taken there
    bloom: np.ndarray  # the chance that such a sample is above the bloom threshold
    scum: np.ndarray | None = None  # boolean; None if there is none
    circumstances: Circumstances | None = None


def field_passes(mapped: np.ndarray, levels: Levels | None, bloom: float) -> Passes:
    """Without `levels`, the mapped values are taken as exact."""
    mapped = np.ascontiguousarray(mapped, "float32")
    if levels is None or levels == Levels():
        return Passes(mapped, mapped, (mapped > bloom).astype("float32"))
    return Passes(mapped, *_look_up(mapped.view("uint32"), _field_table(levels, bloom)))


def flagged_passes(
    mapped: np.ndarray, circumstances: Circumstances, pixels: Pixels, levels: Levels, bloom: float
) -> Passes:
    """The same for values of which some may be scum. `mapped` is changed.

    Scum hides the water's colour, so its value in a map is only a stand-in. Here it is a bloom for certain,
    and counts as the highest open water near it on that day, or as the bloom threshold if that is more.
    """
    scum = circumstances.flags & (FLOATING_ALGAE | NO_VALUE) == FLOATING_ALGAE
    days = np.flatnonzero(scum.any(axis=1))
    for day in days:
        scum[day] &= np.isfinite(mapped[day])
        nearby = _highest_nearby(mapped[day], scum[day], pixels)
        # With no open water in sight, the best guess is a high value of this water.
        high = levels.high or np.sqrt(bloom * mapped[day, scum[day]])
        mapped[day, scum[day]] = np.maximum(np.where(nearby > 0, nearby, high), bloom)
    passes = field_passes(mapped, levels, bloom)._replace(circumstances=circumstances)
    if not days.size:
        return passes
    passes.bloom[scum] = 1
    return passes._replace(scum=scum)


def _highest_nearby(values: np.ndarray, scum: np.ndarray, pixels: Pixels) -> np.ndarray:
    """For each pixel of scum, from the smallest square that has open water; 0 if none has."""
    is_open = np.isfinite(values) & ~scum
    found = np.zeros(np.count_nonzero(scum), "float32")
    for side in SCUM_REACHES:
        squares = pixels.squares(side)
        highest = np.zeros(squares.max() + 1, "float32")
        np.maximum.at(highest, squares[is_open], values[is_open])
        found = np.where(found > 0, found, highest[squares[scum]])
        if found.all():
            break
    return found


@lru_cache(maxsize=4)
def _field_table(levels: Levels, bloom: float) -> np.ndarray:
    """The mean and the chance of a bloom for every positive float32, by its leading bits."""
    mapped = (np.arange(2 ** (31 - DROPPED_BITS), dtype="uint32") << DROPPED_BITS).view("float32")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.column_stack([levels.mean(mapped), levels.chance_above(mapped, bloom)]).astype("float32")


@kernel
def _look_up(words: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, bloom = np.empty(words.shape, np.float32), np.empty(words.shape, np.float32)
    half, last = np.uint64(1 << DROPPED_BITS - 1), np.uint64(len(table) - 1)
    for day in range(len(words)):
        for i in range(words.shape[1]):
            row = (words[day, i] + half) >> np.uint64(DROPPED_BITS) & last
            mean[day, i], bloom[day, i] = table[row, 0], table[row, 1]
    return mean, bloom
