"""The results of a record. One task takes a region from the cube to its shard of each store."""

import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import shapely

from chla_cloud.cluster import THIS_MACHINE, Workers
from chla_cloud.errors import InputError, ReadError, UnfinishedError
from chla_cloud.job.job import AnalysisSettings
from chla_cloud.job.zones import Zones
from chla_cloud.products.key import digest_of
from chla_cloud.products.monthly_layer import FLAG_COUNTS, MONTHLY, MonthlyLayer, describe_layer, years_of
from chla_cloud.products.pixel_results import create_store, needs_passes, pixel_results
from chla_cloud.products.records import ArrayRegion, CubeRecord, Record, Region
from chla_cloud.products.zone_days import PlacedZones, days_table
from chla_cloud.progress import with_progress
from chla_cloud.stats.areas import class_table
from chla_cloud.stats.false_discovery import MAX_Q, Tally, look_up, q_table, tally
from chla_cloud.stats.geography import Slices
from chla_cloud.stats.mask_counts import mask_table
from chla_cloud.stats.monthly import Months
from chla_cloud.stats.reductions import TROPHIC_STATES, trophic_state
from chla_cloud.stats.trend import CLASSES
from chla_cloud.stats.verdicts import zone_trends
from chla_cloud.stats.zonal import PartDays, ZoneParts
from chla_cloud.store import zarr_layout
from chla_cloud.store.output import is_open
from chla_cloud.store.places import Place
from chla_cloud.store.sparse_rasters import PixelIndex, Raster
from chla_cloud.store.zarr_layout import SEASONS, SUMMARY, TREND

Found = TypeVar("Found")

LAYER_METHOD = 1  # raised whenever the same days would give other monthly values or sums
TITLES = {MONTHLY: "Monthly {}", SEASONS: "Seasonal {}", SUMMARY: "Long-term {}", TREND: "Trend of {}"}
ZONE_LEVELS = ("mean", "p90", "bloom_frequency", "scum_frequency")


@dataclass(frozen=True)
class SharedWork:
    record: Record
    settings: AnalysisSettings
    layer: MonthlyLayer
    rasters: dict[str, dict[str, Raster]]  # of each store's variables
    stage: Place


class RegionTask(NamedTuple):
    window: Slices
    zones: Mapping[int, shapely.Geometry]  # those near it, on the record's axes


class RegionResults(NamedTuple):
    window: Slices
    has_values: bool
    years_written: list[str]
    zone_days: list[PartDays]  # one, until the table takes it: a country's are large
    zone_levels: dict[str, np.ndarray]  # for each part of a zone
    flag_counts: np.ndarray | None
    p_values: Tally


class Staged(NamedTuple):
    """An analysis whose stores lie in a stage, and whose tables are yet to be written."""

    record: Record
    settings: AnalysisSettings
    zones: Zones
    samples: pd.DataFrame | None
    tables: dict[str, pd.DataFrame]
    layer: MonthlyLayer
    windows: list[Slices]  # the regions that have results
    written: Counter[str]  # by year, the regions whose part of the monthly layer is in the stage


def stage_results(
    record: Record,
    settings: AnalysisSettings,
    zones: Zones,
    samples: pd.DataFrame | None,
    folder: Place,
    stage: Place,
    workers: Workers,
) -> Staged:
    """Write the stores to a stage. Of the monthly layer, only the parts that differ from those in `folder`."""
    regions, dates, cube = record.regions(), record.dates, record if isinstance(record, CubeRecord) else None
    nothing = np.full((len(dates), 1), np.nan, "float32") if needs_passes(record, settings) else None
    examples = pixel_results(record, settings, Months.empty(dates.to_period("M").nunique(), 1), nothing)
    examples[MONTHLY] = describe_layer(record)
    examples[MONTHLY].bloom_frequency.attrs["threshold"] = settings.bloom
    shared = {
        "caution": cube.claims.caution if cube else "",
        "accuracy": cube.claims.accuracy if cube else "",
        "levels": "field" if cube and cube.claims.levels else "mapped",
        "passes": len(dates),
        "time_coverage_start": str(dates[0].date()),
        "time_coverage_end": str(dates[-1].date()),
    }
    rasters = {}
    for name, example in examples.items():
        common = zarr_layout.common_attributes(TITLES[name].format(record.long_name), **shared)
        rasters[name] = create_store(stage / name, example, record, regions, example.attrs | common)

    if cube:
        depends_on = [
            LAYER_METHOD,
            cube.identity,
            asdict(cube.levels),
            settings.bloom,
            zones.digest,
            regions[:2],
        ]
        years = years_of(dates, cube.versions, digest_of(depends_on))
        layer = MonthlyLayer(years, rasters[MONTHLY], cube.levels, settings.bloom, folder, stage)
    else:
        years = years_of(dates, [""] * len(dates), uuid.uuid4().hex)
        layer = MonthlyLayer(years, rasters[MONTHLY], None, settings.bloom, None, stage)
    work, placed = SharedWork(record, settings, layer, rasters, stage), PlacedZones(zones, record.geography)
    tasks = [RegionTask(window, placed.near(window)) for window in regions.windows]
    found = [own for own in _each_region(_analyse_region, work, tasks, workers, "Analysing") if own]

    if not cube and not any(own.has_values for own in found):
        raise InputError(
            "The cube has no valid value on any date. Check --variable, and its fill value and valid range."
        )

    areas = np.zeros((2, len(CLASSES)))
    if found:  # q needs every p
        with_q = work, q_table([own.p_values for own in found])
        tasks = [RegionTask(own.window, {}) for own in found]
        areas += sum(_each_region(_add_q_values, with_q, tasks, workers, "Controlling false discoveries"))

    days = days_table(record, zones, [own.zone_days.pop() for own in found])
    verdicts = zone_trends(
        days,
        samples=None if samples is None else zones.samples_in(samples).reset_index(drop=True),
        seasons=settings.seasons,
        **settings.trend.model_dump(),
    ).reset_index(drop=True)
    counts = [own.flag_counts for own in found if own.flag_counts is not None]
    tables = {
        "zone_days": days,
        "zone_trends": verdicts.join(_zone_levels(list(zones), found, cube is not None), on="zone"),
        "class_areas": class_table(*areas),
        "masks": mask_table(np.sum(counts, axis=0) if counts else None, dates),
    }
    written = Counter(year for own in found for year in own.years_written)
    return Staged(record, settings, zones, samples, tables, layer, [own.window for own in found], written)


class OutOfReach:
    """What a task returns where it cannot write to the stage."""


def _each_region(
    function: Callable[[Any, RegionTask], Found | OutOfReach],
    shared: Any,
    tasks: list[RegionTask],
    workers: Workers,
    doing: str,
) -> list[Found]:
    """The results in the order of the tasks. This machine takes those whose workers cannot reach the output."""
    found: dict[tuple[int, int], Found] = {}
    for runner in (workers, Workers(THIS_MACHINE)):
        due = [task for task in tasks if _corner(task) not in found]
        for task, result in with_progress(runner.run(function, shared, due) if due else (), len(due), doing):
            if isinstance(result, ReadError):
                row, column = _corner(task)
                raise UnfinishedError(
                    f"The analysis failed at row {row}, column {column}: {result}. "
                    "The cube is whole. Give each of the workers' threads 2 GB, then run again."
                )
            if not isinstance(result, OutOfReach):
                found[_corner(task)] = result
    if len(found) < len(tasks):
        raise UnfinishedError("Another run has taken over the output. Let it finish.")
    return [found[_corner(task)] for task in tasks]


def _corner(task: RegionTask) -> tuple[int, int]:
    return task.window[0].start, task.window[1].start


def _analyse_region(work: SharedWork, task: RegionTask) -> RegionResults | OutOfReach | None:
    if not is_open(work.stage):
        return OutOfReach()
    record, region = work.record, work.record.region(task.window)
    if region is None:
        return None
    index = PixelIndex(region.pixels)
    parts = ZoneParts(task.zones, record.geography, region.pixels, region.is_water)
    months, sums, written = work.layer.update(region, task.window, index, parts)
    passes = _all_passes(region, work.layer) if needs_passes(record, work.settings) else None
    results = pixel_results(record, work.settings, months, passes)
    del months, passes
    files: dict[str, bytes] = {}
    for store, result in results.items():
        for name in map(str, result.data_vars.keys() - {"q_value"}):
            shards = work.rasters[store][name].encode(result[name].values, index)
            files |= {f"{store}/{name}/{shard}": content for shard, content in shards.items()}
    work.stage.write_all(files)

    summary, flag_counts = results[SUMMARY], sums.pop(FLAG_COUNTS, None)
    is_seen = summary["count"].values > 0
    zone_days = parts.fit(sums, is_seen)
    levels = {name: parts.area_sums(summary[name].values) for name in ZONE_LEVELS if name in summary}
    levels |= {"zone": parts.zones, "water_km2": zone_days.seen}
    levels["min"], levels["max"] = (parts.reduce(end, summary["mean"].values) for end in (np.fmin, np.fmax))
    p_values = tally(results[TREND].p_value.values)
    return RegionResults(
        task.window, bool(is_seen.any()), written, [zone_days], levels, flag_counts, p_values
    )


def _all_passes(region: Region, layer: MonthlyLayer) -> np.ndarray:
    if isinstance(region, ArrayRegion):
        return region.series
    years = [region.passes([np.concatenate(year.days)], layer.bloom) for year in layer.years]
    return np.concatenate([passes.mapped for year in years for passes in year])


def _add_q_values(shared: tuple[SharedWork, Tally], task: RegionTask) -> np.ndarray | OutOfReach:
    """Returns the area of each trend class, and of its pixels that false-discovery control leaves."""
    work, table = shared
    if not is_open(work.stage):
        return OutOfReach()
    pixels, rasters = work.record.pixels(task.window), work.rasters[TREND]
    index = PixelIndex(pixels)
    p_values, classes, counts = (
        rasters[name].read([work.stage / f"{TREND}/{name}/{rasters[name].folder()}"], index).ravel()
        for name in ("p_value", "trend_class", "n")
    )
    q_values = look_up(p_values, table)
    (work.stage / f"{TREND}/q_value").write_all(rasters["q_value"].encode(q_values, index))
    areas = work.record.geography.pixel_areas(pixels) * (counts > 0)
    return np.array([np.bincount(classes, own, len(CLASSES)) for own in (areas, areas * (q_values < MAX_Q))])


def _zone_levels(names: list[str], regions: list[RegionResults], has_scum: bool) -> pd.DataFrame:
    """Across each zone's part of the long-term maps."""
    means = [name for name in ZONE_LEVELS if has_scum or name != "scum_frequency"]
    rules = {"water_km2": "sum", "min": "min", "max": "max"} | dict.fromkeys(means, "sum")
    parts = pd.DataFrame(
        {name: np.concatenate([[], *(own.zone_levels[name] for own in regions)]) for name in ("zone", *rules)}
    )
    levels = parts[parts.water_km2 > 0].groupby(parts.zone.astype(int)).agg(rules)
    levels[means] = levels[means].div(levels.water_km2, axis="index")
    levels["trophic_state"] = np.array(TROPHIC_STATES, object)[trophic_state(levels["mean"].to_numpy())]
    return levels.set_axis(np.array(names, object)[levels.index])
