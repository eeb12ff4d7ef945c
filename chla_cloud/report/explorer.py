"""What the report's map and its chart of a zone are drawn from, small enough to mail.

Positions are in metres east and north of the outer corner of the grid's first pixel. Days count from 1970.
Arrays travel deflated, in base64.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

import deflate
import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import LogNorm, to_hex

from chla_cloud.report.atlas import Atlas
from chla_cloud.report.layers import LAND, NEVER_SEEN, MapLayer
from chla_cloud.report.zone_summaries import ZoneSummary

Json = dict[str, Any]

LEVELS = 240  # of values; the marks come after them
LAYER_BYTES = 5_000_000  # all together, before base64
MAX_POINTS = 600_000  # of all the series; with more, medians of days, months or years are shown
PERIODS = {"D": "daily", "M": "monthly", "Y": "yearly"}
STEPS_A_DECADE, LOWEST_POWER = 1000, -4  # how the series' values become whole numbers
MAX_VERTICES = 200_000


def _packed(content: bytes | np.ndarray) -> str:
    raw = content if isinstance(content, bytes) else content.tobytes()
    return base64.b64encode(deflate.zlib_compress(raw, 4)).decode()


def encode_layers(groups: Mapping[str, list[MapLayer]], atlas: Atlas) -> Json:
    """A byte for each pixel of water, and for each byte its colour and its reading. Thinned until they fit."""
    pixels, geography = atlas.pixels, atlas.geography
    encoded = [(group, *_levels(layer)) for group, layers in groups.items() for layer in layers]
    step = pixels.step
    while True:
        kept = (pixels.rows % step == 0) & (pixels.columns % step == 0)
        packed = [_packed(levels[kept]) for _, levels, _ in encoded]
        if sum(map(len, packed)) * 3 / 4 <= LAYER_BYTES:
            break
        step += pixels.step
    left, right, bottom, top = atlas.frame.extent
    down = np.copysign(geography.steps[0], bottom - top) * atlas.frame.metres[0]
    across = np.copysign(geography.steps[1], right - left) * atlas.frame.metres[1]
    return {
        "size": [pixels.shape[0] * down, pixels.shape[1] * across],
        "pixel": [step * down, step * across],
        "step": step,
        "runs": _packed(_runs(pixels.rows[kept] // step, pixels.columns[kept] // step)),
        "layers": [
            described | {"group": group, "levels": content}
            for (group, _, described), content in zip(encoded, packed, strict=True)
        ],
    }


def _runs(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The row, first column and length of each unbroken stretch of pixels."""
    starts = np.flatnonzero((np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=-2) != 1))
    return np.column_stack([rows[starts], columns[starts], np.diff(starts, append=len(rows))]).astype("<i4")


def _levels(layer: MapLayer) -> tuple[np.ndarray, Json]:
    numbers, marks = layer.marked()
    levels = numbers.view("uint8") + np.uint8(LEVELS)
    described: Json = {
        "title": layer.title,
        "unit": layer.unit,
        "note": layer.note,
        "marks": [mark._asdict() | {"ground": mark in (LAND, NEVER_SEEN)} for mark in marks],
    }
    if layer.scale and (values := layer.values[numbers < 0]).size:
        # The levels span all the values, so a reading is true beyond the ends of the colour scale too.
        distinct = np.unique(values[:: max(values.size // 5000, 1)])
        are_few = len(distinct) < LEVELS and len(distinct := np.unique(values)) < LEVELS
        if are_few:
            readings = distinct
        elif isinstance(layer.scale.norm, LogNorm):
            readings = np.geomspace(values[values > 0].min(), values.max(), LEVELS)
        else:
            readings = np.linspace(values.min(), values.max(), LEVELS)
        levels[numbers < 0] = np.searchsorted((readings[1:] + readings[:-1]) / 2, values)
        colours, norm = layer.scale
        described |= {
            "readings": [float(f"{one:.{3 if are_few or one >= 100 else 2}g}") for one in readings],
            "colours": colours(norm(np.clip(readings, *layer.scale.ends)), bytes=True)[:, :3].tolist(),
            "ramp": [to_hex(colours(place)) for place in np.linspace(0, 1, 17)],
            "ticks": [
                [label, float(norm(tick))]
                for label, tick in zip(layer.scale.labels, layer.scale.ticks, strict=True)
            ],
        }
    return levels, described


def encode_zones(zones: Sequence[ZoneSummary], atlas: Atlas, samples: pd.DataFrame | None) -> Json:
    """Each zone's words, outline, series and samples. `samples` name their `zone`."""
    names = pd.Index([zone.name for zone in zones])
    left, _, _, top = atlas.frame.extent
    scale = np.array(atlas.frame.metres[::-1])
    shapes = shapely.transform(atlas.zones[names].to_numpy(), lambda points: (points - (left, top)) * scale)
    middles = shapely.get_coordinates(shapely.point_on_surface(shapes)).round().tolist()
    outlines = _outlines(shapes, atlas.geography.steps[0] * atlas.frame.metres[0])
    described = [
        {
            "name": zone.name,
            "verdict": zone.verdict,
            "sentence": zone.state if len(atlas.results.days) == 1 and zone.state else zone.account,
            "mean": _rounded(zone.mean),
            "percent": _rounded(zone.percent_per_year),
            "area": round(area),
            "bounds": bounds,
            "middle": middle,
            "outline": outline,
        }
        for zone, area, bounds, middle, outline in zip(
            zones,
            shapely.area(shapes),
            shapely.bounds(shapes).round().tolist(),
            middles,
            outlines,
            strict=True,
        )
    ]
    if samples is None:
        samples = pd.DataFrame({"zone": [], "time": pd.DatetimeIndex([]), "chla": []})
    return {
        "zones": _packed(json.dumps(described, separators=(",", ":")).encode()),
        "series": _points(atlas.results.zone_days, "mean", names, MAX_POINTS),
        "samples": _points(samples, "chla", names, MAX_POINTS // 10),
        "logarithms": [STEPS_A_DECADE, LOWEST_POWER],
    }


def _rounded(value: float) -> float | None:
    return float(f"{value:.3g}") if np.isfinite(value) else None


def _outlines(shapes: np.ndarray, pixel: float) -> list[list[list[int]]]:
    """For each shape its rings and lines, as x, y, x, y and so on."""
    for tolerance in pixel * 2.0 ** np.arange(-2, 8):
        shapes = shapely.simplify(shapes, tolerance)
        if shapely.get_num_coordinates(shapes).sum() <= MAX_VERTICES:
            break
    parts, owners = shapely.get_parts(shapes, return_index=True)
    rings, ringed = shapely.get_rings(parts, return_index=True)
    is_open = shapely.get_dimensions(parts) < 2
    lines, owners = np.concatenate([rings, parts[is_open]]), np.concatenate([owners[ringed], owners[is_open]])
    points = shapely.get_coordinates(lines).round().astype(int)
    ends = np.cumsum(shapely.get_num_coordinates(lines))
    outlines: list[list[list[int]]] = [[] for _ in shapes]
    for owner, line in zip(owners, np.split(points, ends[:-1]), strict=True):
        outlines[owner].append(line.ravel().tolist())
    return outlines


def _points(table: pd.DataFrame, column: str, names: pd.Index, most: int) -> Json:
    table = table[table[column] > 0]
    days = table.time.to_numpy("datetime64[D]")
    points = pd.DataFrame(
        {
            "zone": names.get_indexer(table.zone),
            "day": days.astype(int),
            "value": table[column].to_numpy(float),
        }
    )
    shown, medians = points, None
    for unit, period in PERIODS.items():
        if len(shown) > most:
            periods = days.astype(f"datetime64[{unit}]").astype(int)
            shown = points.groupby([points.zone.to_numpy(), periods]).median()
            medians = period
    shown = shown.sort_values(["zone", "day"])
    steps = (np.log10(shown.value.to_numpy()) - LOWEST_POWER) * STEPS_A_DECADE
    return {
        "medians": medians,
        "counts": _packed(np.bincount(shown.zone.to_numpy(int), minlength=len(names)).astype("<i4")),
        "days": _packed(shown.day.to_numpy().astype("<i4")),
        "values": _packed(steps.round().clip(0).astype("<u2")),
    }
