"""Masks that depend on a pixel's neighbours: growth, boats, shores, and cloud where no band reports it."""

from dataclasses import dataclass

import numpy as np

from chla_cloud.imagery.masks.spectral import OBJECT, SEEN
from chla_cloud.jit import copy_values, kernel, subkernel
from chla_cloud.job.flags import BRIGHT, CLOUD, DRY, FLOATING_ALGAE, GLINT, NOT_WATER, SHADOW

OBJECT_CONTRAST = 0.02  # in swir16, against the water on both sides
SHADOW_DARKNESS = 0.65  # of the surrounding water's green

OPEN, NARROW, STRIP = 0, 1, 2


@dataclass(frozen=True)
class Reach:
    """The masks' distances, in pixels."""

    shore: float
    middle: float  # the least distance from land at which narrow water is kept
    cloud_growth: int
    cloud_core: int
    bright_growth: int
    object: int
    shadow: int
    cell: int  # of the squares in which a quality band's classes are counted

    @classmethod
    def at(cls, pixel_size: float, shore_m: float) -> "Reach":
        return cls(
            shore=shore_m / pixel_size,
            middle=max(40 / pixel_size, 2.0),
            cloud_growth=round(100 / pixel_size),
            cloud_core=round(40 / pixel_size),
            bright_growth=int(pixel_size <= 60),
            object=round(60 / pixel_size),
            shadow=round(1500 / pixel_size),
            cell=min(max(round(150 / pixel_size), 1), 255),
        )

    @property
    def shore_margin(self) -> int:
        """How far away land can change a pixel's place relative to the shore."""
        return int(self.shore) + 2

    @property
    def spectral_margin(self) -> int:
        """How far round a clear pixel the spectra are needed."""
        return self.shore_margin + self.object

    def halo(self, *, has_quality: bool) -> int:
        cloud = self.cloud_growth if has_quality else self.cloud_growth + self.shadow + 2 * self.cloud_core
        return self.spectral_margin + cloud


def grow(flags: np.ndarray, bits: int, radius: int) -> None:
    """Spread these bits over a square round each pixel that has them, in place."""
    line = np.zeros(flags.shape[1] + 2 * radius, flags.dtype)
    _grow(flags, int(bits), line, np.empty_like(flags), np.zeros(len(flags), bool))


@kernel
def _grow(flags: np.ndarray, bits: int, line: np.ndarray, across: np.ndarray, has_seeds: np.ndarray) -> None:
    height, width = flags.shape
    radius = (len(line) - width) // 2
    middle = line[radius : radius + width]
    for row in range(height):
        if any_set(flags[row], bits):
            has_seeds[row] = True
            copy_values(flags[row], middle)
            across[row] = 0
            for shift in range(2 * radius + 1):
                _merge(line[shift : shift + width], bits, across[row])
    for row in range(height):
        if has_seeds[row]:
            for near in range(max(row - radius, 0), min(row + radius + 1, height)):
                _merge(across[row], bits, flags[near])


@subkernel
def any_set(flags: np.ndarray, bits: int) -> bool:
    merged = flags.dtype.type(0)
    for i in range(flags.size):
        merged = flags.dtype.type(merged | flags[i])
    return merged & bits != 0


@subkernel
def _merge(source: np.ndarray, bits: int, target: np.ndarray) -> None:
    wanted = target.dtype.type(bits)
    for i in range(target.size):
        target[i] |= source[i] & wanted


@kernel
def mark_objects(swir: np.ndarray, kinds: np.ndarray, reach: int) -> None:
    """Mark what stands out in swir16 from dark water on two opposite sides."""
    height, width = kinds.shape
    unfit = NOT_WATER | GLINT | SEEN
    inner = max(width - 2 * reach, 0)
    for row in range(reach, height - reach):
        if any_set(kinds[row], GLINT):
            here, marks = swir[row, reach : reach + inner], kinds[row, reach : reach + inner]
            found = np.zeros(inner, np.bool_)
            for down, across in ((0, reach), (reach, 0), (reach, reach), (reach, -reach)):
                one, one_kinds = swir[row + down, reach + across :], kinds[row + down, reach + across :]
                other, other_kinds = swir[row - down, reach - across :], kinds[row - down, reach - across :]
                for i in range(inner):
                    dark = (one_kinds[i] & unfit == SEEN) & (other_kinds[i] & unfit == SEEN)
                    found[i] |= dark & (max(one[i], other[i]) < here[i] - np.float32(OBJECT_CONTRAST))
            for i in range(inner):
                if found[i] and marks[i] & GLINT:
                    marks[i] = marks[i] & ~DRY | BRIGHT | OBJECT


def find_cloud_and_shadow(green: np.ndarray, kinds: np.ndarray, reach: Reach) -> np.ndarray:
    """Quality bits for a scene that has no quality band."""
    from scipy import ndimage

    quality = np.full(kinds.shape, NOT_WATER, "uint8")
    # Roofs, beaches and ships are white too, but small.
    core_width = 2 * reach.cloud_core + 1
    cores = ndimage.minimum_filter((kinds & CLOUD) != 0, core_width, mode="constant")
    if not cores.any():
        return quality
    quality[ndimage.maximum_filter(cores, core_width)] |= CLOUD

    water = (kinds & (SEEN | NOT_WATER | FLOATING_ALGAE)) == SEEN
    width = 2 * reach.shadow + 1
    usual = water & (kinds & BRIGHT == 0)
    total = ndimage.uniform_filter(np.where(usual, green, 0).astype("float64"), width, mode="constant")
    share = ndimage.uniform_filter(usual.astype("float64"), width, mode="constant")
    dark = usual & (np.where(usual, green, 0) * share < SHADOW_DARKNESS * total)
    dark = ndimage.binary_opening(dark, np.ones((core_width, core_width), bool))  # wave troughs are dark too
    quality[dark & ndimage.maximum_filter(cores, width)] |= SHADOW
    return quality


def shore_zones(land: np.ndarray, shore: float, middle: float) -> np.ndarray:
    """STRIP within `shore` pixels of land, but NARROW along the middle of narrow water; else OPEN."""
    zones = np.zeros(land.shape, np.uint8)
    _mark_shore(distance_to(land, int(shore) + 2), float(shore), float(middle), zones)
    return zones


@kernel
def _mark_shore(distance: np.ndarray, shore: float, middle: float, zones: np.ndarray) -> None:
    height, width = distance.shape
    for row in range(height):
        for column in range(width):
            here = farthest = distance[row, column]
            if here <= shore:
                for i in range(max(row - 1, 0), min(row + 2, height) if here >= middle else 0):
                    for j in range(max(column - 1, 0), min(column + 2, width)):
                        farthest = max(farthest, distance[i, j])
                # Off an open shore the next pixel is a whole step farther out; in the middle none is.
                zones[row, column] = NARROW if here >= middle and farthest < here + 0.75 else STRIP


def distance_to(land: np.ndarray, radius: int) -> np.ndarray:
    """Pixels to the nearest land, up to `radius`. The cost goes by the length of the shore."""
    distance = np.where(land, np.float32(0), np.float32(radius + 1))
    offsets = np.arange(-radius, radius + 1) ** 2
    _stamp_shore(np.ascontiguousarray(land), np.sqrt(offsets[:, None] + offsets).astype("float32"), distance)
    return distance


@kernel
def _stamp_shore(land: np.ndarray, stamp: np.ndarray, distance: np.ndarray) -> None:
    (height, width), radius = land.shape, len(stamp) // 2
    for row in range(height):
        above, below = max(row - 1, 0), min(row + 1, height - 1)
        for column in range(width):
            if not land[row, column]:
                continue
            before, after = max(column - 1, 0), min(column + 1, width - 1)
            if land[above, column] and land[below, column] and land[row, before] and land[row, after]:
                continue
            for i in range(max(row - radius, 0), min(row + radius + 1, height)):
                for j in range(max(column - radius, 0), min(column + radius + 1, width)):
                    distance[i, j] = min(distance[i, j], stamp[i - row + radius, j - column + radius])
