"""Which of a quality band's cloud and shadow to believe unread, and which to test against the spectra.

Wide cloud, cirrus and the shadows near them are believed. Specks of cloud, and shadow that no cloud can have cast,
are often just muddy or dark water. The first look is at square cells that are fixed on the grid, so it costs little
and does not depend on the window.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.quality import AEROSOL, REJECTS, TESTABLE
from chla_cloud.imagery.masks.spatial import Reach, any_set, grow
from chla_cloud.imagery.masks.spectral import GLINT_SWIR, GREEN, RED, SEEN, SWIR
from chla_cloud.jit import kernel
from chla_cloud.job.flags import CLOUD, DRY, NOT_WATER, SHADOW

WIDE_CLOUD = 0.6  # of a cell
SOLID_SHADOW = 0.95
SHADOW_CELLS = 20  # how far a cloud is taken to throw its shadow: 3 km
PATCH_CELLS = 10  # how far round a solid shadow sunlit water is looked for
SUNLIT_SHARE = 0.25  # of the shadow's area; with less, the class covers a lake and is no patch on it
MUDDY_SWIR = 0.04  # mud raises swir16 this far, but to no more than a quarter of red
DARK_GREEN = 0.06  # brighter water is not mistaken for shadow
SHADED = 0.8  # of the green of the water beside it, and darker by more than the noise
GREEN_NOISE = 0.005

Read = Callable[[Window], np.ndarray]


class Cells(NamedTuple):
    """The share of each cell that a class takes."""

    cloud: np.ndarray
    shadow: np.ndarray
    water: np.ndarray
    testable: np.ndarray


class QualityReview:
    """A window's quality bits. Ask what is `needed`, read and classify that, and then `settle` the doubts.

    `quality` has the believed cloud and shadow, grown. Until they are settled, doubted pixels are TESTABLE in it.
    """

    def __init__(self, read_bits: Read, window: Window, reach: Reach, read_green: Read) -> None:
        self.reach = reach
        frame = _whole_cells(window, reach.cell, 1)
        bits = read_bits(frame)
        is_clear = not np.bitwise_or.reduce(bits, axis=None) & (TESTABLE | SHADOW)
        doubted = None if is_clear else _take_doubted(bits, read_bits, read_green, frame, reach)
        core = window.within(frame)
        self.quality = np.ascontiguousarray(bits[core])
        self._doubted = None if doubted is None else np.ascontiguousarray(doubted[core])
        grow(self.quality, CLOUD | SHADOW, reach.cloud_growth)

    def needed(self, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` pixels that may be clear, and the doubted ones that could take them away."""
        needed = wanted & (self.quality & REJECTS == 0)
        if self._doubted is not None:
            needed |= _near(wanted, self.reach.shore_margin + self.reach.cloud_growth) & (self._doubted > 0)
        return needed

    def settle(self, spectra: np.ndarray, kinds: np.ndarray) -> None:
        """Put back into `quality` the doubted cloud and shadow that the spectra do not disprove."""
        if self._doubted is not None:
            upheld = np.zeros_like(self.quality)
            _test(self._doubted, spectra, kinds, self.reach.object, self.quality, upheld)
            grow(upheld, CLOUD | SHADOW, self.reach.cloud_growth)
            self.quality |= upheld


def _take_doubted(
    bits: np.ndarray, read_bits: Read, read_green: Read, frame: Window, reach: Reach
) -> np.ndarray | None:
    """Move the doubted classes out of `bits`, and return them, if there are any."""
    cells = _count_cells(bits, reach.cell)
    doubts = np.zeros(cells.cloud.shape, "uint8")
    if reach.object:  # coarser pixels are no specks
        doubts[(cells.testable > 0) & ~_near(cells.cloud >= WIDE_CLOUD, 1)] = CLOUD
        if _uncast(cells).any():
            doubts[_doubted_shadow(read_bits, read_green, frame, reach.cell)] |= SHADOW
    doubted = np.zeros(bits.shape, "uint8")
    _set_aside(bits, (cells.testable > 0) | (doubts > 0), doubts, reach.cell, doubted)
    return doubted if doubts.any() else None


def _whole_cells(window: Window, cell: int, margin: int) -> Window:
    """The cells that a window touches, and so many more on each side."""
    in_cells = Window(
        window.top // cell, window.left // cell, -(-window.bottom // cell), -(-window.right // cell)
    )
    return Window(*(edge * cell for edge in in_cells.padded(margin)))


def _count_cells(bits: np.ndarray, cell: int) -> Cells:
    counts = np.zeros((len(Cells._fields), bits.shape[0] // cell, bits.shape[1] // cell), "float32")
    _count(bits, cell, counts)
    return Cells(*counts / cell**2)


def _near(marked: np.ndarray, radius: int) -> np.ndarray:
    near = marked.astype("uint8")
    grow(near, 1, radius)
    return near.view(bool)


def _uncast(cells: Cells) -> np.ndarray:
    """The cells with shadow, but with no cloud in reach."""
    shaded = cells.shadow > 0
    return shaded & ~_near(cells.cloud >= WIDE_CLOUD, SHADOW_CELLS) if shaded.any() else shaded


def _doubted_shadow(read_bits: Read, read_green: Read, frame: Window, cell: int) -> np.ndarray:
    """For the frame's cells. A solid, dark patch on sunlit water is believed: its cloud may be out of view."""
    wide, inner = (
        frame.padded(SHADOW_CELLS * cell),
        np.s_[SHADOW_CELLS:-SHADOW_CELLS, SHADOW_CELLS:-SHADOW_CELLS],
    )
    bits = read_bits(wide)
    cells = _count_cells(bits, cell)
    uncast = _uncast(cells)
    sunlit, shaded = (_sum_round(np.rint(share * cell**2)) for share in (cells.water, cells.shadow))
    patches = (cells.shadow >= SOLID_SHADOW) & (sunlit > SUNLIT_SHARE * shaded)
    if (uncast & _near(patches, 1))[inner].any():
        green = read_green(wide)
        own, beside = (
            _mean_round(green, where, cell) for where in (bits & SHADOW > 0, bits | AEROSOL == AEROSOL)
        )
        patches &= ~(own >= np.minimum(SHADED * beside, beside - GREEN_NOISE))
    return (uncast & ~_near(patches, 1))[inner]


def _mean_round(green: np.ndarray, where: np.ndarray, cell: int) -> np.ndarray:
    """In whole numbers, so that the sums do not depend on the window."""
    counted = where & np.isfinite(green)
    total, count = (
        _sum_round(values.reshape(len(green) // cell, cell, -1, cell).sum(axis=(1, 3), dtype="int64"))
        for values in (np.where(counted, green * 1e4, 0).astype("int32"), counted)
    )
    return np.where(count > 0, total / np.maximum(count, 1) / 1e4, np.nan)


def _sum_round(counts: np.ndarray) -> np.ndarray:
    width = 2 * PATCH_CELLS + 1
    total = np.pad(counts.astype("int64"), (PATCH_CELLS + 1, PATCH_CELLS)).cumsum(axis=0).cumsum(axis=1)
    return total[width:, width:] - total[:-width, width:] - total[width:, :-width] + total[:-width, :-width]


@kernel
def _count(bits: np.ndarray, cell: int, counts: np.ndarray) -> None:
    """Fill the layers of `counts` in the order of `Cells`."""
    width = bits.shape[1]
    columns = np.empty((4, width), np.uint8)
    cloud, shadow, water, testable = columns[0], columns[1], columns[2], columns[3]
    for down in range(counts.shape[1]):
        columns[:] = 0
        for row in range(down * cell, (down + 1) * cell):
            line = bits[row]
            for i in range(width):
                value = line[i]
                cloud[i] += np.uint8(np.uint8(value & CLOUD) != 0)
                shadow[i] += np.uint8(np.uint8(value & SHADOW) != 0)
                water[i] += np.uint8(np.uint8(value & ~AEROSOL) == 0)
                testable[i] += np.uint8(np.uint8(value & TESTABLE) != 0)
        for layer in range(4):
            for across in range(counts.shape[2]):
                total = 0
                for i in range(cell):
                    total += columns[layer, np.uint64(across * cell + i)]
                counts[layer, down, across] = total


@kernel
def _set_aside(
    bits: np.ndarray, marked: np.ndarray, doubts: np.ndarray, cell: int, doubted: np.ndarray
) -> None:
    """In the `marked` cells, move the classes in `doubts` from `bits` to `doubted`, and make other buffers cloud."""
    width = bits.shape[1]
    spread = np.empty(width, np.uint8)
    for down in range(marked.shape[0]):
        if not marked[down].any():
            continue
        for across in range(marked.shape[1]):
            for i in range(cell):
                spread[np.uint64(across * cell + i)] = doubts[down, across]
        for row in range(down * cell, (down + 1) * cell):
            line, aside = bits[row], doubted[row]
            for i in range(width):
                value, doubt = line[i], spread[i]
                testable = np.uint8(value & TESTABLE) != 0
                speck = testable & (np.uint8(doubt & CLOUD) != 0)
                moved = np.uint8(
                    value & (np.uint8(doubt & SHADOW) | np.uint8(CLOUD | TESTABLE if speck else 0))
                )
                value = np.uint8(value & ~moved & ~TESTABLE | np.uint8(CLOUD if testable & ~speck else 0))
                line[i], aside[i] = np.uint8(value | np.uint8(TESTABLE if moved else 0)), moved


@kernel
def _test(
    doubted: np.ndarray,
    spectra: np.ndarray,
    kinds: np.ndarray,
    radius: int,
    quality: np.ndarray,
    upheld: np.ndarray,
) -> None:
    """Mark in `upheld` what is to be grown. A buffer is not grown again, so it goes straight to `quality`."""
    height, width = doubted.shape
    for row in range(height):
        if not any_set(doubted[row], CLOUD | SHADOW | TESTABLE):
            continue
        for column in range(width):
            doubt, kind = doubted[row, column], kinds[row, column]
            if not doubt:
                continue
            quality[row, column] &= ~TESTABLE
            if not kind & SEEN:
                quality[row, column] |= (CLOUD if doubt & TESTABLE else 0) | doubt & SHADOW
                continue
            green, red, swir = (
                spectra[GREEN, row, column],
                spectra[RED, row, column],
                spectra[SWIR, row, column],
            )
            if doubt & TESTABLE and (kind & NOT_WATER or swir > max(GLINT_SWIR, min(MUDDY_SWIR, red / 4))):
                if doubt & CLOUD:
                    upheld[row, column] |= CLOUD
                elif not kind & DRY:
                    quality[row, column] |= CLOUD
            if not doubt & SHADOW:
                continue
            sunlit, sunlit_green, shaded_land = 0, 0.0, 0
            for i in range(max(row - radius, 0), min(row + radius + 1, height)):
                for j in range(max(column - radius, 0), min(column + radius + 1, width)):
                    is_water = kinds[i, j] & (SEEN | NOT_WATER) == SEEN
                    if is_water and not doubted[i, j] & SHADOW:
                        sunlit, sunlit_green = sunlit + 1, sunlit_green + spectra[GREEN, i, j]
                    shaded_land += (doubted[i, j] & SHADOW != 0) and kinds[i, j] & NOT_WATER != 0
            if kind & NOT_WATER:  # a real shadow spreads over the land, and a false one ends at the shore
                is_shadow = 2 * shaded_land > (2 * radius + 1) ** 2
            elif sunlit:
                beside = sunlit_green / sunlit
                is_shadow = green < min(SHADED * beside, beside - GREEN_NOISE)
            else:
                is_shadow = green > DARK_GREEN
            if is_shadow:
                upheld[row, column] |= SHADOW
