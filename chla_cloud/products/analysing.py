"""The analysis as a product of a job, and the same for somebody else's cube."""

import json
import logging
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import pydantic

from chla_cloud.cluster import Workers
from chla_cloud.errors import InputError
from chla_cloud.job.job import AnalysisSettings, Job
from chla_cloud.job.settings import explain
from chla_cloud.job.zones import WHOLE_AREA, Zones, ZoneSettings, read_zones
from chla_cloud.products.chain import bring_up_to_date
from chla_cloud.products.key import Key, State, digest_of, making, state_by_key
from chla_cloud.products.records import CubeRecord, Record, folder_record, job_record
from chla_cloud.products.result_files import NAMES, damaged_results, publish_results
from chla_cloud.products.results import LAYER_METHOD, stage_results
from chla_cloud.products.run import Run
from chla_cloud.products.validating import ValidationProduct, independent_scores, log_advice
from chla_cloud.store.cube_location import require_whole
from chla_cloud.store.output import Output, holding
from chla_cloud.store.places import OnDisk, Place, place_of
from chla_cloud.store.recognition import store_is_ours
from chla_cloud.store.result_reader import Results, stored_samples
from chla_cloud.store.zarr_layout import CUBE, ZONE_TRENDS

log = logging.getLogger(__name__)

METHOD = 1  # raised whenever the same monthly layer would give other statistics
ZONES_SHOWN = 20


class AnalysisProduct:
    """The monthly layer and the zones' days, and the statistics that are made from them."""

    name = "analysis"
    names = NAMES

    def __init__(self, quantity: str = "chla") -> None:
        self.quantity = quantity

    def state(self, run: Run) -> State:
        key = _key(job_record(run.job, self.quantity), run.job, run.zones, run.samples)
        state = state_by_key(run.job.folder, self.name, key, self.names)
        if state.condition == "done" and (damaged := damaged_results(run.job.folder)):
            return State("stale", tuple(f"{name} was changed or damaged" for name in damaged))
        return state

    def update(self, run: Run) -> None:
        _analyse(job_record(run.job, self.quantity), run.job, run.zones, run.samples, run.output, run.workers)


PRODUCTS = (ValidationProduct(), AnalysisProduct())


def analyse(job: Job, *, output: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Bring the trends, the means, the zones' series and the maps up to date with the job's cube.

    Nothing is mapped. Only the days within the job's `dates` count, and only the months that changed are read.

    Parameters
    ----------
    job
        The job. `cc.Job.load("job.yaml", dates=[2019, 2024])` narrows it to some years.
    output
        Another folder for these results, so that the job's own stay as they are.

    Returns
    -------
    The verdicts, as in zone_trends.csv.
    """
    folder = place_of(output) if output else job.folder
    with Run(job) as run:
        if folder == job.folder:
            bring_up_to_date(run, PRODUCTS)
            return log_results(folder)
        _claim_apart(folder)
        require_whole(job.folder)
        record = job_record(job, independent=independent_scores(run))
        return _analyse_apart(record, job, run.zones, run.samples, folder, run.workers)


def analyse_cube(
    path: Path | Sequence[Path],
    folder: Place,
    variable: str | None,
    zones: Path | ZoneSettings | None,
    *,
    trend: Mapping[str, str | None] | None = None,
    bloom: float | None = None,
) -> pd.DataFrame:
    """The same for a NetCDF or Zarr cube without a job. One of ours keeps its field terms and its checks."""
    from chla_cloud.products.foreign import foreign_record
    from chla_cloud.sources.cubes.cube_series import cube_files

    try:
        settings = AnalysisSettings.model_validate({"trend": trend, "bloom": bloom})
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from None
    paths, replaced = [path] if isinstance(path, Path) else path, {folder / name for name in NAMES}
    files = [file.resolve() for file in cube_files(paths)]
    for file in files:
        if not replaced.isdisjoint(map(OnDisk, (file, *file.parents))):
            raise InputError(f"The results would replace {file}. Give --output another folder.")
    outlines = read_zones(zones) if zones else None
    _claim_apart(folder)
    record: Record | None = None
    samples = None
    if (
        len(files) == 1
        and files[0].name == CUBE
        and store_is_ours(OnDisk(files[0]))
        and variable in (None, "chla")
    ):
        source = OnDisk(files[0].parent)
        require_whole(source)
        record, samples = folder_record(source, "chla"), stored_samples(source)
    record = record or foreign_record(paths, variable)
    outlines = outlines or Zones.of({WHOLE_AREA: record.geography.outline})
    with Workers() as workers:
        return _analyse_apart(record, settings, outlines, samples, folder, workers)


def _claim_apart(folder: Place) -> None:
    """Refuse, before any long work, a folder that these results cannot go to."""
    if (folder / CUBE).exists():
        raise InputError(f"{folder} holds the results of a job. Give --output another folder.")
    if folder.exists():
        with holding(folder) as output:
            output.claim(NAMES)


def _analyse_apart(
    record: Record,
    settings: AnalysisSettings,
    zones: Zones,
    samples: pd.DataFrame | None,
    folder: Place,
    workers: Workers,
) -> pd.DataFrame:
    with holding(folder) as output:
        _analyse(record, settings, zones, samples, output, workers)
        return log_results(folder)


def _key(record: Record, settings: AnalysisSettings, zones: Zones, samples: pd.DataFrame | None) -> Key:
    inputs = {
        "the zones": digest_of(zones.digest, zones.frame.drop(columns=zones.frame.geometry.name).to_csv()),
        "the samples": digest_of(None if samples is None else samples.to_json(date_format="iso")),
        "the passes": uuid.uuid4().hex,
    }
    if isinstance(record, CubeRecord):
        inputs["the passes"] = digest_of(LAYER_METHOD, record.identity, record.versions)
        inputs["what is known of the model"] = digest_of(asdict(record.claims))
    described = settings.model_dump(include=set(AnalysisSettings.model_fields))
    described["seasons"] = json.dumps(described["seasons"])  # their order matters
    return Key(METHOD, described, inputs)


def _analyse(
    record: Record,
    settings: AnalysisSettings,
    zones: Zones,
    samples: pd.DataFrame | None,
    output: Output,
    workers: Workers,
) -> None:
    key = _key(record, settings, zones, samples)
    with output.stage() as stage:
        staged = stage_results(record, settings, zones, samples, output.folder, stage, workers)
        with making(output, AnalysisProduct.name, key):
            publish_results(staged, key.digest, output)


def log_results(folder: Place) -> pd.DataFrame:
    """Say what the analysis found, and return the verdicts."""
    results = Results(folder)
    areas, verdicts = results.class_areas, results.zone_trends
    lines = [comment] if (comment := results.trend_comment) else []
    if areas.area_km2[1:].sum():
        shown = areas[areas.share >= 0.005]
        classes = [
            f"{row.trend_class.replace('_', ' ')} {row.area_km2:,.1f} km²" for row in shown.itertuples()
        ]
        lines.append(f"Pixels: {', '.join(classes)}.")
    if significant := areas.area_km2[2:].sum():
        left = areas.area_after_fdr_km2.sum() / significant
        lines.append(f"False-discovery control leaves {left:.0%} of the significant area.")
    lines += [
        f"{row.zone}: {row.verdict.upper()}; {row.reason}." for row in verdicts[:ZONES_SHOWN].itertuples()
    ]
    if len(verdicts) > ZONES_SHOWN:
        lines.append(f"{ZONE_TRENDS} has the other {len(verdicts) - ZONES_SHOWN} zones.")
    log.info("%s", "\n".join(lines))
    log_advice(folder)
    return verdicts
