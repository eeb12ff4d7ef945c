"""A daily series for each zone, which a half-clouded day does not bias.

A zone is cut into small squares, its cells. A cell's value is taken as its own usual level times the day's
factor. The factor comes from the clear cells and is applied to all, so a day on which only the green end of a
bay is seen does not read as a bloom. The zone's parts in each region of the raster are fitted one by one, and
then joined by the same rule.

A day's sums depend on no other day, so they can be stored. Only the fit needs the whole record.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from chla_cloud.jit import kernel, summing_kernel
from chla_cloud.job.flags import CLOUD, DRY, FLOATING_ALGAE, NO_VALUE, SHADOW, SNOW_ICE, UNLIKE_TRAINING
from chla_cloud.stats.geography import Geography, Pixels
from chla_cloud.stats.pass_block import Circumstances, Passes

MIN_VALID = 0.3  # of a zone's water, for a day to count
MAX_ROUNDS, SETTLED = 30, 5e-4
MOST_CELLS = 256  # in a zone's part
LEAST_STORED_CELL = 4  # pixels across, so that the stored sums are small beside the cube
HIDING = CLOUD | SHADOW | SNOW_ICE
VALUE_SUMS = ("mean", "bloom_extent", "min", "max")
FLAG_SUMS = ("scum_fraction", "unlike_training", "dry_fraction", "hidden")

Sums = dict[str, np.ndarray]  # each by day, and then by cell or by part


class PartDays(NamedTuple):
    """The parts of zones in one region. Areas are in km²."""

    zones: np.ndarray  # each part's zone, by its number
    seen: np.ndarray  # the area that ever has a value
    water: np.ndarray
    whole: np.ndarray  # the area of all its pixels
    sums: Sums  # by day and part, weighted by area


class ZoneParts:
    """Which of a region's pixels each zone holds, cell by cell.

    `is_water` marks the pixels that are known to be water. Only our own cubes have it.
    """

    def __init__(
        self,
        shapes: Mapping[int, shapely.Geometry],
        geography: Geography,
        pixels: Pixels,
        is_water: np.ndarray | None,
    ) -> None:
        self.pixels, self.is_water, self.areas = pixels, is_water, geography.pixel_areas(pixels)
        zones, members, cell_sizes = [], [], []
        for number, held in zip(shapes, geography.holding(shapes.values(), pixels), strict=True):
            if held.size:
                cells, sizes = _cells(pixels, held, 1 if is_water is None else LEAST_STORED_CELL)
                zones.append(number)
                members.append(held[np.argsort(cells, kind="stable")])
                cell_sizes.append(sizes)
        self.zones = np.array(zones, int)
        self.members = np.concatenate([np.empty(0, int), *members]).astype("uint32")
        self.cell_bounds = np.concatenate([[0], *cell_sizes]).cumsum()  # among the members
        self.part_bounds = np.cumsum([0, *map(len, cell_sizes)])  # among the cells
        self.member_bounds = self.cell_bounds[self.part_bounds]
        # By their side: the squares that each part touches, its pixels in each, and where each part starts.
        self._squares: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def add_up(self, passes: Passes) -> Sums:
        layout = self.members, self.cell_bounds, self.part_bounds, self.areas
        (totals, clear), by_part = _add_values(passes.mapped, passes.mean, passes.bloom, *layout)
        sums = {"cell_total": totals, "cell_clear": clear} | dict(zip(VALUE_SUMS, by_part, strict=True))
        if passes.circumstances and self.is_water is not None:
            flagged = _add_flags(
                passes.mapped,
                passes.circumstances.flags,
                self.is_water,
                self.members,
                self.member_bounds,
                self.areas,
            )
            sums |= dict(zip(FLAG_SUMS, flagged, strict=True))
            part_clear = np.add.reduceat(clear, self.part_bounds[:-1], axis=1)
            sums |= {
                band: mean * part_clear for band, mean in self._reflectance(passes.circumstances).items()
            }
        return sums

    def fit(self, sums: Sums, is_seen: np.ndarray) -> PartDays:
        """From the sums of all the days, and the pixels that ever have a value."""
        sums = sums.copy()
        totals, clear = sums.pop("cell_total"), sums.pop("cell_clear")
        cell_areas = np.add.reduceat((self.areas * is_seen)[self.members], self.cell_bounds[:-1], dtype=float)
        sums["expected"] = _expected_areas(totals, clear, cell_areas, self.part_bounds)
        sums["total"], sums["clear"] = (
            np.add.reduceat(cells, self.part_bounds[:-1], axis=1) for cells in (totals, clear)
        )
        seen = water = self.area_sums(is_seen)
        if self.is_water is not None:
            # What cloud has hidden on every pass may be water too.
            unknown = self.area_sums(self.is_water) + sums.pop("hidden").min(axis=0)
            water = np.maximum(self.area_sums(is_seen | self.is_water), unknown)
        return PartDays(self.zones, seen, water, self.area_sums(np.ones_like(is_seen)), sums)

    def area_sums(self, values: np.ndarray) -> np.ndarray:
        """For each part, the sum over its pixels of their area times their value. NaN counts as 0."""
        return self.reduce(np.add, np.nan_to_num(values.astype(float)) * self.areas)

    def reduce(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        return function.reduceat(values[self.members], self.member_bounds[:-1])

    def _reflectance(self, circumstances: Circumstances) -> Sums:
        if circumstances.side not in self._squares:
            coarse, positions = self.pixels.coarsened(circumstances.side)
            parts = np.repeat(np.arange(len(self.zones)), np.diff(self.member_bounds))
            pairs, counts = np.unique(parts * len(coarse) + positions[self.members], return_counts=True)
            starts = np.searchsorted(pairs // len(coarse), np.arange(len(self.zones)))
            self._squares[circumstances.side] = pairs % len(coarse), counts.astype("float32"), starts
        squares, counts, starts = self._squares[circumstances.side]
        means = {}
        for band, values in circumstances.reflectance.items():
            near = values[:, squares]
            weights = np.where(np.isfinite(near), counts, 0)
            total = np.add.reduceat(np.where(weights > 0, near * weights, 0), starts, axis=1)
            means[band] = total / np.maximum(np.add.reduceat(weights, starts, axis=1), 1)
        return means


def one_after_another(periods: list[Sums]) -> Sums:
    return {name: np.concatenate([period[name] for period in periods]) for name in periods[0]}


def _cells(pixels: Pixels, held: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Each held pixel's cell, and the pixels in each cell. The cells are as small as their number allows."""
    while len(held) > MOST_CELLS * side**2:
        side *= 2
    while True:
        cells = pixels.squares(side)[held]
        sizes = np.unique(cells, return_counts=True)[1]
        if len(sizes) <= MOST_CELLS:
            return cells, sizes
        side *= 2


@kernel
def _add_values(
    mapped: np.ndarray,
    means: np.ndarray,
    blooms: np.ndarray,
    members: np.ndarray,
    cell_bounds: np.ndarray,
    part_bounds: np.ndarray,
    areas: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's total and clear area, and each part's VALUE_SUMS."""
    zero, infinity = np.float32(0), np.float32(np.inf)
    by_cell = np.empty((2, len(mapped), len(cell_bounds) - 1), np.float32)
    by_part = np.empty((4, len(mapped), len(part_bounds) - 1), np.float32)
    for day in range(len(mapped)):
        values, mean, bloom = mapped[day], means[day], blooms[day]
        for part in range(len(part_bounds) - 1):
            part_field, part_bloom, lowest, highest = 0.0, 0.0, infinity, -infinity
            for cell in range(part_bounds[part], part_bounds[part + 1]):
                total = clear = field = blooming = zero
                for member in range(np.uint64(cell_bounds[cell]), np.uint64(cell_bounds[cell + 1])):
                    i = members[member]
                    if np.isfinite(values[i]):
                        area, value = areas[i], mean[i]
                        total += area * values[i]
                        clear += area
                        field += area * value
                        blooming += area * bloom[i]
                        lowest = value if value < lowest else lowest
                        highest = value if value > highest else highest
                by_cell[0, day, cell], by_cell[1, day, cell] = total, clear
                part_field, part_bloom = part_field + float(field), part_bloom + float(blooming)
            by_part[0, day, part], by_part[1, day, part] = part_field, part_bloom
            by_part[2, day, part], by_part[3, day, part] = lowest, highest
    return by_cell, by_part


@kernel
def _add_flags(
    mapped: np.ndarray,
    flags: np.ndarray,
    is_water: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    areas: np.ndarray,
) -> np.ndarray:
    """Each part's FLAG_SUMS."""
    out = np.empty((4, len(flags), len(bounds) - 1), np.float32)
    for day in range(len(flags)):
        values, row = mapped[day], flags[day]
        for part in range(len(bounds) - 1):
            scum = unlike = dry = hidden = 0.0
            for member in range(np.uint64(bounds[part]), np.uint64(bounds[part + 1])):
                i = members[member]
                flag = row[i]
                if flag & NO_VALUE:
                    if flag & DRY:
                        dry += areas[i]
                    if flag & HIDING and not is_water[i]:
                        hidden += areas[i]
                elif not np.isfinite(values[i]):  # taken out of the array by its user
                    continue
                elif flag & FLOATING_ALGAE:
                    scum += areas[i]
                elif flag & UNLIKE_TRAINING:
                    unlike += areas[i]
            out[0, day, part], out[1, day, part] = scum, unlike
            out[2, day, part], out[3, day, part] = dry, hidden
    return out


@summing_kernel
def _expected_areas(
    totals: np.ndarray, clear: np.ndarray, areas: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """(day, group): the clear area of each group of columns, with each weighted by its usual level.

    A group's levels average 1 over its `areas`, so its total over this is the mean of the whole group.
    """
    days = len(totals)
    out = np.zeros((days, len(bounds) - 1), np.float32)
    for group in range(len(bounds) - 1):
        first, size = bounds[group], bounds[group + 1] - bounds[group]
        sums, day_totals, factors = np.zeros(size), np.zeros(days), np.ones(days)
        for day in range(days):
            row, total = totals[day, first:], 0.0
            for i in range(size):
                sums[i] += row[i]
                total += row[i]
            day_totals[day] = total
        for _ in range(MAX_ROUNDS):
            levels, area, weighted = np.zeros(size), 0.0, 0.0
            for day in range(days):
                row, factor = clear[day, first:], factors[day]
                for i in range(size):
                    levels[i] += factor * row[i]
            for i in range(size):
                levels[i] = max(sums[i] / levels[i], 1e-20) if levels[i] > 0 else 0
                area, weighted = area + areas[first + i], weighted + areas[first + i] * levels[i]
            is_settled = True
            for day in range(days):
                row, expected = clear[day, first:], 0.0
                for i in range(size):
                    expected += levels[i] * row[i]
                out[day, group] = expected * area / weighted if expected > 0 else 0
                factor = max(day_totals[day] / out[day, group], 1e-20) if expected > 0 else 1e-20
                is_settled &= abs(factor - factors[day]) <= SETTLED * factor
                factors[day] = factor
            if is_settled:
                break
    return out


def zone_table(
    names: Sequence[str], regions: Sequence[PartDays], dates: pd.DatetimeIndex, *, from_cube: bool
) -> pd.DataFrame:
    """Join the regions' parts, whose days run in order. A zone without water has rows without values."""
    columns = dict.fromkeys(
        ("mean", "min", "max", "valid_fraction", "bloom_extent"), np.empty((len(dates), 0))
    )
    present = np.empty(0, int)
    if regions:
        present, columns = _joined(regions, from_cube)
    table = {"zone": np.repeat(np.array(names, object), len(dates)), "time": np.tile(dates, len(names))}
    for name in list(columns):
        values = np.full((len(names), len(dates)), 0 if name == "valid_fraction" else np.nan, "float32")
        values[present] = columns.pop(name).T
        table[name] = values.ravel()
    return pd.DataFrame(table, copy=False)


def _joined(regions: Sequence[PartDays], from_cube: bool) -> tuple[np.ndarray, Sums]:
    """The numbers of the zones that have parts, and their columns by day and zone."""
    zones = np.concatenate([region.zones for region in regions])
    by_zone = np.argsort(zones, kind="stable")
    present, starts = np.unique(zones[by_zone], return_index=True)

    def parts(name: str) -> np.ndarray:
        return np.concatenate([region.sums[name] for region in regions], axis=1).take(by_zone, axis=1)

    def joined(name: str, function: np.ufunc = np.add) -> np.ndarray:
        return function.reduceat(parts(name), starts, axis=1)

    seen, water, whole = np.hstack([(own.seen, own.water, own.whole) for own in regions]).take(
        by_zone, axis=1
    )
    expected = _expected_areas(parts("total"), parts("expected"), seen, np.append(starts, len(zones)))
    clear = joined("clear")
    fraction = np.minimum(clear / np.maximum(np.add.reduceat(water, starts), 1e-30), 1).round(5)
    expected = np.where(fraction >= MIN_VALID, np.maximum(expected, 1e-30), np.nan)
    if len(clear) == 1 and not from_cube:  # one date cannot tell land from cloud
        fraction = np.minimum(clear / np.add.reduceat(whole, starts), 1).round(5)
    clear[clear == 0] = np.nan
    columns = {
        "mean": joined("mean") / expected,
        "min": np.where(clear > 0, joined("min", np.minimum), np.nan),
        "max": np.where(clear > 0, joined("max", np.maximum), np.nan),
        "valid_fraction": fraction.astype("float32"),
        "bloom_extent": np.minimum(joined("bloom_extent") / clear, 1),
    }
    if from_cube:
        columns["mapped_mean"] = joined("total") / expected
        shares = [name for name in regions[0].sums if name not in (*VALUE_SUMS, "total", "expected", "clear")]
        columns |= {name: joined(name) / clear for name in shares}
        columns["dry_fraction"] /= 1 + columns["dry_fraction"]
    return present, columns
