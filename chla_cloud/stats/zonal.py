"""A daily series for each zone, which a half-clouded day does not bias.

A pixel's value is taken as its own usual level times the day's factor. The factor comes from the clear
pixels and is applied to all, so a day on which only the green end of a bay is seen does not read as a bloom.
Windows of the raster are fitted one by one, and then joined by the same rule.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from chla_cloud.float_bits import from_key, to_key
from chla_cloud.jit import kernel, summing_kernel
from chla_cloud.job.vectors import named_zones
from chla_cloud.stats.along_time import dated
from chla_cloud.stats.geography import Geography, spatial_dims

MIN_VALID = 0.3  # of a zone's water, for a day to count
MAX_ROUNDS, SETTLED = 30, 5e-4
WINDOW_BYTES = 2**27


class Part(NamedTuple):
    """A zone's pixels in one window. The arrays run by day; sums are weighted by area."""

    area: float  # km² that ever has a value
    total: np.ndarray
    expected: np.ndarray  # the clear area, weighted by its pixels' usual levels
    lowest: np.ndarray
    highest: np.ndarray
    sums: dict[str, np.ndarray]  # `clear` and `bloom` areas, and any others that are shares of the clear area


def zonal(values: xr.DataArray, zones: "str | os.PathLike[str] | Any", *, bloom: float = 10) -> pd.DataFrame:
    """A row for each zone and day. `zones` is a vector file or a GeoDataFrame, in any CRS.

    `mean` allows for the part of the zone that was not seen, and is NaN where under 30% was.
    `min` and `max` are of the pixels seen; `bloom_extent` is the share of them above `bloom`.
    """
    values, dates = dated(values)
    values = values.transpose("time", *spatial_dims(values))
    geography = Geography.of(values)
    placed = {name: geography.place(zone) for name, zone in named_zones(zones).items()}
    tasks = [
        dask.delayed(_window_parts)(values.data[:, rows, columns], part, near, bloom)
        for rows, columns in windows(values.shape)
        if (near := zones_near(placed, part := geography.part(rows, columns)))
    ]
    return zone_table(placed, dask.compute(*tasks), dates)


def windows(shape: tuple[int, ...], size: int = 256) -> Iterator[tuple[slice, slice]]:
    """Windows of a (time, y, x) array that fit in memory with all their dates."""
    height = size
    # Each halving decodes the stored chunks once more, so the second waits for twice the memory.
    while height > 1 and 4 * shape[0] * height * size > WINDOW_BYTES * min(size // height, 2):
        height //= 2
    for top in range(0, shape[1], height):
        for left in range(0, shape[2], size):
            yield slice(top, min(top + height, shape[1])), slice(left, min(left + size, shape[2]))


def zones_near(placed: Mapping[str, shapely.Geometry], part: Geography) -> dict[str, shapely.Geometry]:
    box = part.box.buffer(min(part.steps))
    touched = shapely.intersects(list(placed.values()), box)
    return {
        name: zone.intersection(box)
        for (name, zone), near in zip(placed.items(), touched, strict=True)
        if near
    }


def _window_parts(
    block: np.ndarray, part: Geography, zones: Mapping[str, shapely.Geometry], bloom: float
) -> dict[str, Part]:
    series = np.ascontiguousarray(block, "float32").reshape(len(block), -1)
    pixels = {name: part.inside(zone) for name, zone in zones.items()}
    areas = part.areas.ravel()
    return {name: measure_part(series, areas, own, bloom) for name, own in pixels.items() if own.size}


def dense(series: np.ndarray, areas: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """(day, pixel) values, a zone's first pixel, and from there on its areas, or zero: loops over them vectorise."""
    if pixels[-1] - pixels[0] > 4 * len(pixels):  # mostly other zones' pixels
        return series.take(pixels, axis=1), 0, areas[pixels].astype("float32")
    weights = np.zeros(pixels[-1] + 1 - pixels[0], "float32")
    weights[pixels - pixels[0]] = areas[pixels]
    return series, int(pixels[0]), weights


def measure_part(series: np.ndarray, areas: np.ndarray, pixels: np.ndarray, bloom: float) -> Part:
    area, (total, expected, lowest, highest, clear, blooming) = _fit_pixels(
        *dense(series, areas, pixels), bloom
    )
    return Part(area, total, expected, lowest, highest, {"clear": clear, "bloom_extent": blooming})


@kernel
def _fit_pixels(
    series: np.ndarray, first: int, weights: np.ndarray, bloom: float
) -> tuple[float, np.ndarray]:
    days, size = len(series), len(weights)
    out = np.zeros((6, days), np.float32)
    values, seen, sums = np.empty(size, np.float32), np.empty(size, np.float32), np.zeros(size, np.float32)
    for day in range(days):
        row = series[day, first : first + size]
        for i in range(size):
            valid = np.isfinite(row[i]) & (weights[i] > 0)
            values[i], seen[i] = row[i] if valid else np.float32(0), weights[i] if valid else np.float32(0)
            sums[i] += values[i]
        out[0, day], out[2, day], out[3, day], out[4, day], out[5, day] = _day_sums(
            values, seen, np.float32(bloom)
        )

    factors, area = np.ones(days, np.float32), 0.0
    for _ in range(MAX_ROUNDS):
        before = factors.copy()
        exposure = np.zeros(size, np.float32)
        for day in range(days):
            row, factor = series[day, first : first + size], factors[day]
            for i in range(size if out[4, day] else 0):
                exposure[i] += factor if np.isfinite(row[i]) else np.float32(0)
        levels = np.where(exposure > 0, weights * sums / exposure, np.float32(0))
        area = (weights * (exposure > 0)).astype(np.float64).sum()
        levels *= np.float32(area / max(levels.astype(np.float64).sum(), 1e-30))
        for day in range(days):
            row = series[day, first : first + size]
            for i in range(size if out[4, day] else 0):
                seen[i] = levels[i] if np.isfinite(row[i]) else np.float32(0)
            out[1, day] = _total(seen) if out[4, day] else 0
            factors[day] = max(out[0, day] / out[1, day], 1e-20) if out[1, day] > 0 else 1e-20
        if (np.abs(factors - before) <= SETTLED * factors).all():
            break
    return area, out


@summing_kernel
def _total(values: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(values.size):
        total += values[i]
    return total  # type: ignore[return-value]


@summing_kernel
def _day_sums(values: np.ndarray, seen: np.ndarray, bloom: np.float32) -> tuple[Any, ...]:
    zero, least, most = np.float32(0), to_key(np.float32(-np.inf)), to_key(np.float32(np.inf))
    total, lowest, highest, clear, blooming = zero, most, least, zero, zero
    for i in range(values.size):
        value, area, key = values[i], seen[i], to_key(values[i])
        total += area * value
        clear += area
        blooming += area if value > bloom else zero
        lowest, highest = (
            min(lowest, key if area > zero else most),
            max(highest, key if area > zero else least),
        )
    return total, from_key(lowest), from_key(highest), clear, blooming


def zone_table(
    names: Iterable[str], found: Iterable[Mapping[str, Part]], dates: pd.DatetimeIndex
) -> pd.DataFrame:
    """Join the windows' parts. A zone without water has rows without values."""
    parts = defaultdict(list)
    for window in found:
        for name, part in window.items():
            if part.area:
                parts[name].append(part)
    empty = {"mean": np.nan, "min": np.nan, "max": np.nan, "valid_fraction": 0.0, "bloom_extent": np.nan}
    order = np.argsort(dates, kind="stable")
    zones = {name: _joined(parts[name]) if parts[name] else empty for name in names}
    columns = {
        column: np.concatenate(
            [np.broadcast_to(own.get(column, np.nan), len(dates))[order] for own in zones.values()]
        )
        for column in dict.fromkeys(column for own in zones.values() for column in own)
    }
    labels = {
        "zone": np.repeat(np.array(list(zones), object), len(dates)),
        "time": np.tile(dates[order], len(zones)),
    }
    return pd.DataFrame(labels | columns)


def _joined(parts: list[Part]) -> dict[str, Any]:
    areas = np.array([part.area for part in parts])
    totals, expected = (
        np.array([getattr(part, name) for part in parts], "float64") for name in ("total", "expected")
    )
    sums = {
        name: np.sum([part.sums[name] for part in parts], axis=0, dtype="float64") for name in parts[0].sums
    }
    clear = sums.pop("clear")
    factors = np.ones(totals.shape[1])
    for _ in range(MAX_ROUNDS if len(parts) > 1 else 1):
        levels = totals.sum(axis=1) / np.maximum(expected @ factors, 1e-300)
        factors = totals.sum(axis=0) / np.maximum(levels @ expected, 1e-300)
    fraction = np.minimum(clear / areas.sum(), 1).round(5)
    seen = np.where(clear > 0, 1, np.nan)
    return {
        "mean": np.where(fraction >= MIN_VALID, factors * (levels @ areas) / areas.sum(), np.nan),
        "min": np.where(clear > 0, np.min([part.lowest for part in parts], axis=0).astype(float), np.nan),
        "max": np.where(clear > 0, np.max([part.highest for part in parts], axis=0).astype(float), np.nan),
        "valid_fraction": fraction,
        **{name: total / (clear * seen) for name, total in sums.items()},
    }
