"""What the report's map and its chart of a zone are drawn from, small enough to mail."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.colors import LogNorm, to_hex

from chla_cloud.report.layers import LAND, OUTSIDE, Layer, marked
from chla_cloud.report.wording import sentence
from chla_cloud.stats.geography import Geography

LEVELS = 240  # of values; the marks come after them
LAYER_BYTES = 6_000_000  # all together, before base64
MAX_POINTS = 100_000  # of all the series; with more, monthly medians are shown
MAX_VERTICES = 60_000


def encode_layers(groups: Mapping[str, list[Layer]], geography: Geography) -> dict[str, Any]:
    """A byte for each pixel, and for each byte its colour and its reading. Thinned until they fit."""
    encoded = [(group, *_levels(layer)) for group, layers in groups.items() for layer in layers]
    step = 1
    while True:
        packed = [zlib.compress(levels[::step, ::step].tobytes(), 6) for _, levels, _ in encoded]
        if sum(map(len, packed)) <= LAYER_BYTES:
            break
        step += 1
    return {
        "shape": encoded[0][1][::step, ::step].shape,
        "pixel": geography.steps[1] * step,
        "layers": [
            described
            | {
                "group": group,
                "named": group in ("Seasons", "Recent passes"),
                "levels": base64.b64encode(content).decode(),
            }
            for (group, _, described), content in zip(encoded, packed, strict=True)
        ],
    }


def _levels(layer: Layer) -> tuple[np.ndarray, dict[str, Any]]:
    numbers, marks = marked(layer)
    levels = (LEVELS + numbers.astype(int)).astype("uint8")
    described: dict[str, Any] = {
        "title": layer.title,
        "unit": layer.unit,
        "note": layer.note,
        "marks": [mark._asdict() | {"ground": mark in (LAND, OUTSIDE)} for mark in marks],
    }
    if layer.scale and layer.values is not None and (values := layer.values[numbers < 0]).size:
        # The levels span all the values, so a reading is true beyond the ends of the colour scale too.
        spaced = np.geomspace if isinstance(layer.scale.norm, LogNorm) else np.linspace
        distinct = np.unique(values[:: max(values.size // 5000, 1)])
        few = len(distinct) < LEVELS and len(distinct := np.unique(values)) < LEVELS
        readings = distinct if few else spaced(values.min(), values.max(), LEVELS)
        levels[numbers < 0] = np.searchsorted((readings[1:] + readings[:-1]) / 2, values)
        colours, norm = layer.scale
        described |= {
            "readings": [float(f"{reading:.{3 if few or reading >= 100 else 2}g}") for reading in readings],
            "colours": colours(norm(np.clip(readings, *layer.scale.ends)), bytes=True)[:, :3].tolist(),
            "ramp": [to_hex(colours(place)) for place in np.linspace(0, 1, 17)],
            "ticks": [[f"{tick:g}", float(norm(tick))] for tick in layer.scale.ticks],
        }
    return levels, described


def encode_zones(
    zones: Mapping[str, shapely.Geometry],
    verdicts: pd.DataFrame,
    days: pd.DataFrame,
    samples: Mapping[str, pd.DataFrame],
    geography: Geography,
    corner: tuple[float, float],
) -> dict[str, Any]:
    """In the order of the verdicts. Outlines are in metres from the grid's corner; days count from 1970."""
    outlines = np.array([geography.place(zones[name]) for name in verdicts.zone])
    tolerance = geography.steps[0] / 4
    while shapely.get_num_coordinates(outlines := shapely.simplify(outlines, tolerance)).sum() > MAX_VERTICES:
        if (tolerance := 2 * tolerance) > 100 * geography.steps[0]:
            break
    days = days.dropna(subset="mean").assign(time=lambda table: pd.to_datetime(table.time))
    if monthly := len(days) > MAX_POINTS:
        days = (
            days.groupby(["zone", days.time.dt.to_period("M").rename("month")])
            .agg({"time": "mean", "mean": "median"})
            .reset_index()
        )
    series = dict(iter(days.groupby("zone")))
    return {
        "monthly": monthly,
        "zones": [
            {
                "name": zone.zone,
                "verdict": zone.verdict,
                "sentence": sentence(zone._asdict()),
                "area": round(outline.area),
                "percent": None if np.isnan(zone.percent_per_year) else zone.percent_per_year,
                "outline": shapely.geometry.mapping(
                    shapely.transform(outline, lambda xy: (xy - corner).round())
                ),
                "series": _points(series.get(zone.zone), "mean"),
                "samples": _points(samples.get(zone.zone), "chla"),
            }
            for zone, outline in zip(verdicts.itertuples(), outlines, strict=True)
        ],
    }


def _points(table: pd.DataFrame | None, column: str) -> list[list[float]]:
    if table is None:
        return []
    table = table[table[column] > 0]
    days = table.time.to_numpy("datetime64[D]").astype(int).tolist()
    return [[day, float(f"{value:.3g}")] for day, value in zip(days, table[column], strict=True)]
