"""The results of a record: one task a window reads it once, and writes that window of each store."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import shapely
import xarray as xr
import zarr

from chla_cloud.cluster import THIS_MACHINE, Workers
from chla_cloud.errors import UnfinishedError
from chla_cloud.job.flags import Flag
from chla_cloud.job.job import AnalysisSettings
from chla_cloud.products.records import Record, Slices
from chla_cloud.progress import with_progress
from chla_cloud.stats.areas import class_areas
from chla_cloud.stats.false_discovery import q_values
from chla_cloud.stats.reductions import climatology, seasons, summary
from chla_cloud.stats.trend import trend
from chla_cloud.stats.verdicts import zone_trends
from chla_cloud.stats.zonal import Part, measure_part, windows, zone_table, zones_near
from chla_cloud.store import zarr_layout
from chla_cloud.store.csv_files import csv_bytes
from chla_cloud.store.output import is_open
from chla_cloud.store.places import Place
from chla_cloud.store.result_reader import ABOUT, RESULTS, SHAPES, table_name
from chla_cloud.store.table_files import table_bytes
from chla_cloud.store.zarr_layout import CLASS_AREAS, MASKED, SEASONS, SUMMARY, TREND, ZONE_DAYS, ZONE_TRENDS

TITLES = {
    SEASONS: "Chlorophyll-a by season",
    SUMMARY: "Long-term chlorophyll-a",
    TREND: "Trend of chlorophyll-a",
}


@dataclass(frozen=True)
class Analyser:
    """What all the tasks share."""

    record: Record
    settings: AnalysisSettings
    zones: dict[str, shapely.Geometry]  # on the record's axes
    stage: Place


class Findings(NamedTuple):
    parts: dict[str, Part]
    means: list[dict[str, Any]]  # of each zone, on the map of the long-term mean
    flagged: np.ndarray | None  # (day, flag)


def inputs_digest(
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, shapely.Geometry],
    samples: pd.DataFrame | None,
) -> str:
    inputs: list[Any] = [record.digest, settings.model_dump(include=set(AnalysisSettings.model_fields))]
    inputs += [
        {name: zone.wkb_hex for name, zone in zones.items()},
        samples is None or samples.to_json(date_format="iso"),
    ]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def results_are_current(folder: Place, digest: str) -> bool:
    return all(
        (folder / name).exists() for name in (*TITLES, ABOUT, ZONE_DAYS, ZONE_TRENDS, CLASS_AREAS, MASKED)
    ) and all(zarr_layout.open_store(folder / name).attrs.get("inputs_digest") == digest for name in TITLES)


def stage_results(
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, shapely.Geometry],
    samples: pd.DataFrame | None,
    stage: Place,
    workers: Workers,
) -> list[str]:
    """Write the results to a stage, and return their names."""
    days = record.coordinates.indexes["time"]
    tasks = list(windows(record.values.shape))
    shared = record.attributes | {
        "inputs_digest": inputs_digest(record, settings, zones, samples),
        "passes": len(days),
    }
    shared |= {"time_coverage_start": str(days.min().date()), "time_coverage_end": str(days.max().date())}
    examples = _pixel_results(np.full((len(days), 1, 1), np.nan, "float32"), record, settings)
    for name, example in examples.items():
        attributes = example.attrs | zarr_layout.common_attributes(TITLES[name], **shared)
        _create_store(stage / name, example, record, tasks[0], attributes)

    analyser = Analyser(
        record, settings, {name: record.geography.place(zone) for name, zone in zones.items()}, stage
    )
    by_window = {}
    for runner in (workers, Workers(THIS_MACHINE)):  # the second takes what the first cannot reach
        results = runner.run(_analyse_window, analyser, tasks.copy()) if tasks else ()
        for window, found in with_progress(results, len(tasks), "Analysing"):
            if isinstance(found, Findings):
                by_window[window[0].start, window[1].start] = found
        tasks = [window for window in tasks if (window[0].start, window[1].start) not in by_window]
    if tasks:
        raise UnfinishedError(f"Another run has taken over {stage.parent.parent}.")
    findings = [found for _, found in sorted(by_window.items())]

    # q needs every p, so it comes from the stored ones.
    with dask.config.set(scheduler="threads"):
        chunks = dict.fromkeys(record.dims[1:], 1024)
        q_value = q_values(zarr_layout.open_dataset(stage / TREND).p_value.chunk(chunks)).data
        q_value.store(zarr_layout.open_raster(stage / TREND / "q_value", "r+"), lock=False)
        areas = class_areas(zarr_layout.open_dataset(stage / TREND, chunks=chunks))
    tables = _zone_tables(findings, record, settings, zones, samples)
    tables |= {CLASS_AREAS: areas, MASKED: _mask_table(findings, days)}
    stage.write_all({name: csv_bytes(table) for name, table in tables.items()})
    own = {"zone_days": ZONE_DAYS, "zone_trends": ZONE_TRENDS, "class_areas": CLASS_AREAS, "masks": MASKED}
    stage.write_all({table_name(name): table_bytes(tables[file]) for name, file in own.items()})
    about = {
        "digest": shared["inputs_digest"],
        "settings": settings.model_dump(include=set(AnalysisSettings.model_fields)),
        "days": list(map(str, days)),
        "windows": [[y.start, x.start, y.stop, x.stop] for y, x in windows(record.values.shape)],
    }
    (stage / ABOUT).write(json.dumps(about).encode())
    (stage / SHAPES).write(json.dumps({name: zone.wkb_hex for name, zone in zones.items()}).encode())
    return [*tables, *TITLES, RESULTS]


def _mask_table(findings: list[Findings], days: pd.DatetimeIndex) -> pd.DataFrame:
    """By day, the water pixels that got a value, that each mask removed, and that carry each caution."""
    counts = [found.flagged for found in findings if found.flagged is not None]
    names = [*Flag.__members__, "valid"]
    table = pd.DataFrame(sum(counts), days, names) if counts else pd.DataFrame(columns=names)
    return table.drop(columns="not_water").reset_index(names="time")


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
    path: Place, example: xr.Dataset, record: Record, window: Slices, attributes: dict[str, Any]
) -> None:
    """The example's variables at full size, with a chunk for each window, so that one task owns it."""
    coordinates = xr.merge(
        [record.coordinates.drop_dims("time"), example.coords.to_dataset()]
    ).drop_encoding()
    if "season" in coordinates:  # Zarr 3 has no strings of fixed length
        coordinates["season"] = coordinates.season.astype(np.dtypes.StringDType())
    coordinates.reset_coords().drop_attrs(deep=False).assign_attrs(attributes).to_zarr(
        path.zarr_store, consolidated=False, zarr_format=3
    )
    group = zarr.open_group(path.zarr_store)
    for name, variable in example.data_vars.items():
        group.create_array(
            str(name),
            shape=(*variable.shape[:-2], *record.values.shape[1:]),
            chunks=(*variable.shape[:-2], *(part.stop for part in window)),
            dtype=variable.dtype,
            fill_value=np.nan if variable.dtype.kind == "f" else 0,
            compressors=zarr_layout.codec(variable.dtype),
            dimension_names=list(map(str, variable.dims)),
            attributes=variable.attrs | zarr_layout.GEOREFERENCE,
        )
    zarr_layout.consolidate(path)


def _analyse_window(analyser: Analyser, window: Slices) -> Findings | None:
    record, settings = analyser.record, analyser.settings
    if not is_open(analyser.stage):
        return None
    block = record.read(window)
    if block is None:
        return Findings({}, [], None)
    results = _pixel_results(block, record, settings)
    for store, result in results.items():
        for name in result.data_vars.keys() - {"q_value"}:
            zarr_layout.open_raster(analyser.stage / f"{store}/{name}", "r+")[..., *window] = result[
                name
            ].values

    geography = record.geography.part(*window)
    areas, means = geography.areas.ravel(), results[SUMMARY]["mean"].values.ravel()
    inside = {name: geography.inside(zone) for name, zone in zones_near(analyser.zones, geography).items()}
    pixels = {name: wet for name, own in inside.items() if (wet := own[np.isfinite(means[own])]).size}
    parts = {
        name: measure_part(block.reshape(len(block), -1), areas, own, settings.bloom)
        for name, own in pixels.items()
    }
    del block
    circumstances, flagged = record.circumstances(
        window, pixels, {name: part.sums["clear"] for name, part in parts.items()}
    )
    for name, sums in circumstances.items():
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
    return Findings(parts, on_map, flagged)


def _zone_tables(
    findings: list[Findings],
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, shapely.Geometry],
    samples: pd.DataFrame | None,
) -> dict[str, pd.DataFrame]:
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
    return {ZONE_DAYS: table, ZONE_TRENDS: verdicts.join(means, on="zone")}
