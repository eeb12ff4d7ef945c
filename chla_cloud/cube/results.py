"""The results of a record: one task a window reads it once, and writes that window of each store."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
import xarray as xr
import zarr

from chla_cloud.analysis.areas import class_areas
from chla_cloud.analysis.discovery import q_values
from chla_cloud.analysis.reductions import climatology, seasons, summary
from chla_cloud.analysis.trend import trend
from chla_cloud.analysis.verdicts import zone_trends
from chla_cloud.analysis.zones import Part, measure_part, windows, zone_table, zones_near
from chla_cloud.cluster import Workers, with_progress
from chla_cloud.cube import stores
from chla_cloud.cube.records import Record, Slices
from chla_cloud.job import AnalysisSettings
from chla_cloud.output import write_table

TREND, SEASONS, SUMMARY = "trend.zarr", "seasons.zarr", "summary.zarr"
TITLES = {
    SEASONS: "Chlorophyll-a by season",
    SUMMARY: "Long-term chlorophyll-a",
    TREND: "Trend of chlorophyll-a",
}
ZONE_DAYS, ZONE_TRENDS, CLASS_AREAS = "zones.csv", "zone_trends.csv", "trend_classes.csv"


@dataclass(frozen=True)
class Analyser:
    """What all the tasks share."""

    record: Record
    settings: AnalysisSettings
    zones: dict[str, shapely.Geometry]  # on the record's axes
    stores: dict[str, Path]


class Findings(NamedTuple):
    parts: dict[str, Part]
    means: list[dict[str, Any]]  # of each zone, on the map of the long-term mean


def update_results(
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, shapely.Geometry],
    samples: pd.DataFrame | None,
    folder: Path,
    workers: Workers,
) -> bool:
    """Write the results unless they are up to date, and say whether they were written."""
    inputs: list[Any] = [record.digest, settings.model_dump(include=set(AnalysisSettings.model_fields))]
    inputs += [
        {name: zone.wkb_hex for name, zone in zones.items()},
        samples is None or samples.to_json(date_format="iso"),
    ]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    if all((folder / name).exists() for name in (*TITLES, ZONE_DAYS, ZONE_TRENDS, CLASS_AREAS)) and all(
        stores.open_store(folder / name).attrs.get("inputs_digest") == digest for name in TITLES
    ):
        return False

    days = record.coordinates.indexes["time"]
    tasks = list(windows(record.values.shape))
    shared = record.attributes | {"inputs_digest": digest, "passes": len(days)}
    shared |= {"time_coverage_start": str(days.min().date()), "time_coverage_end": str(days.max().date())}
    with ExitStack() as stack:
        partials = {name: stack.enter_context(stores.replacing(folder / name)) for name in TITLES}
        for name, example in _pixel_results(
            np.full((len(days), 1, 1), np.nan, "float32"), record, settings
        ).items():
            attributes = example.attrs | stores.common_attributes(TITLES[name], **shared)
            _create_store(partials[name], example, record, tasks[0], attributes)
        placed = {name: record.geography.place(zone) for name, zone in zones.items()}
        results = workers.run(_analyse_window, Analyser(record, settings, placed, partials), tasks)
        by_window = {
            (rows.start, columns.start): found
            for (rows, columns), found in with_progress(results, len(tasks), "Analysing")
        }
        findings = [found for _, found in sorted(by_window.items()) if isinstance(found, Findings)]

        # q needs every p, so it comes from the stored ones.
        trends = xr.open_zarr(partials[TREND])
        q_value = q_values(trends.p_value.chunk(dict.fromkeys(record.dims[1:], 1024))).data
        q_value.store(stores.open_raster(partials[TREND] / "q_value", "r+"), lock=False, scheduler="threads")
        write_table(
            folder / CLASS_AREAS,
            class_areas(xr.open_zarr(partials[TREND], chunks=dict.fromkeys(record.dims[1:], 1024))),
        )
        _write_zones(folder, findings, record, settings, zones, samples)
    return True


def _pixel_results(block: np.ndarray, record: Record, settings: AnalysisSettings) -> dict[str, xr.Dataset]:
    values = xr.DataArray(
        block, {"time": record.coordinates.indexes["time"]}, record.dims, attrs={"units": "mg m-3"}
    )
    by_year = seasons(values, by_year=True, seasons=settings.seasons)
    by_month = climatology(values)
    return {
        TREND: trend(values, **settings.trend.model_dump(exclude={"stable"})),
        SEASONS: seasons(values, seasons=settings.seasons).assign(
            {f"{name}_by_year": by_year[name] for name in by_year}
        ),
        SUMMARY: summary(values, bloom=settings.bloom).assign(
            {f"{name}_by_month": by_month[name] for name in by_month}
        ),
    }


def _create_store(
    path: Path, example: xr.Dataset, record: Record, window: Slices, attributes: dict[str, Any]
) -> None:
    """The example's variables at full size, with a chunk for each window, so that one task owns it."""
    coordinates = xr.merge(
        [record.coordinates.drop_dims("time"), example.coords.to_dataset()]
    ).drop_encoding()
    if "season" in coordinates:  # Zarr 3 has no strings of fixed length
        coordinates["season"] = coordinates.season.astype(np.dtypes.StringDType())
    coordinates.reset_coords().drop_attrs(deep=False).assign_attrs(attributes).to_zarr(
        path, consolidated=False
    )
    group = zarr.open_group(path)
    for name, variable in example.data_vars.items():
        group.create_array(
            str(name),
            shape=(*variable.shape[:-2], *record.values.shape[1:]),
            chunks=(*variable.shape[:-2], *(part.stop for part in window)),
            dtype=variable.dtype,
            fill_value=np.nan if variable.dtype.kind == "f" else 0,
            compressors=stores.codec(variable.dtype),
            dimension_names=list(map(str, variable.dims)),
            attributes=variable.attrs | stores.GEOREFERENCE,
        )
    stores.consolidate(path)


def _analyse_window(analyser: Analyser, window: Slices) -> Findings | None:
    record, settings = analyser.record, analyser.settings
    block = record.read(window)
    if block is None:
        return None
    results = _pixel_results(block, record, settings)
    for store, result in results.items():
        for name in result.data_vars.keys() - {"q_value"}:
            stores.open_raster(analyser.stores[store] / str(name), "r+")[..., *window] = result[name].values

    geography = record.geography.part(*window)
    areas, means = geography.areas.ravel(), results[SUMMARY]["mean"].values.ravel()
    inside = {name: geography.inside(zone) for name, zone in zones_near(analyser.zones, geography).items()}
    pixels = {name: wet for name, own in inside.items() if (wet := own[np.isfinite(means[own])]).size}
    parts = {
        name: measure_part(block.reshape(len(block), -1), areas, own, settings.bloom)
        for name, own in pixels.items()
    }
    del block
    if parts:
        for name, sums in record.circumstances(
            window, pixels, {name: part.sums["clear"] for name, part in parts.items()}
        ).items():
            parts[name].sums.update(sums)
    on_map = [
        {
            "zone": name,
            "water_km2": areas[own].sum(),
            "min": means[own].min(),
            "max": means[own].max(),
            "mean": areas[own] @ means[own],
        }
        for name, own in pixels.items()
    ]
    return Findings(parts, on_map)


def _write_zones(
    folder: Path,
    findings: list[Findings],
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, shapely.Geometry],
    samples: pd.DataFrame | None,
) -> None:
    table = zone_table(zones, (found.parts for found in findings), record.coordinates.indexes["time"])
    if "dry_fraction" in table:
        table["dry_fraction"] /= 1 + table.dry_fraction
    for name in ("platform", "baseline"):
        if name in record.coordinates:
            table[name] = table.time.map(record.coordinates[name].astype(object).to_series())
    if samples is not None:
        held = {
            name: samples[shapely.intersects_xy(zone, samples.lon, samples.lat)]
            for name, zone in zones.items()
        }
        samples = pd.concat(held, names=["zone"]).reset_index("zone").reset_index(drop=True)
    verdicts = zone_trends(
        table, model=record.model, samples=samples, seasons=settings.seasons, **settings.trend.model_dump()
    )

    pieces = pd.DataFrame(
        [row for found in findings for row in found.means],
        columns=["zone", "water_km2", "min", "max", "mean"],
    )
    means = (
        pieces.groupby("zone")
        .agg({"water_km2": "sum", "min": "min", "max": "max", "mean": "sum"})
        .astype(float)
    )
    means["mean"] /= means.water_km2
    write_table(folder / ZONE_DAYS, table)
    write_table(folder / ZONE_TRENDS, verdicts.join(means, on="zone"))
