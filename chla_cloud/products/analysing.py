"""The analysis step, for a job or for somebody else's cube."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from chla_cloud.cluster import Workers
from chla_cloud.console import describe_trends
from chla_cloud.errors import InputError
from chla_cloud.job.job import AnalysisSettings, Job
from chla_cloud.job.settings import explain
from chla_cloud.job.vectors import WHOLE_AREA, job_zones, named_zones
from chla_cloud.products.calibration import Calibration
from chla_cloud.products.foreign import foreign_record
from chla_cloud.products.records import Record, job_record
from chla_cloud.products.results import inputs_digest, results_are_current, stage_results
from chla_cloud.products.run import Run
from chla_cloud.store.output import Output, holding
from chla_cloud.store.places import Place
from chla_cloud.store.result_reader import Results
from chla_cloud.store.zarr_layout import CUBE

log = logging.getLogger(__name__)


def analyse(job: Job) -> pd.DataFrame:
    """Write the trend, the means, the zones' series and the maps from the job's cube. Returns the verdicts."""
    with Run(job) as run:
        return analyse_job(Calibration(run))


def analyse_cube(
    path: Path, folder: Place, variable: str | None, zones: Path | None, **options: Any
) -> pd.DataFrame:
    """The same for somebody else's NetCDF or Zarr cube."""
    try:
        settings = AnalysisSettings(**options)
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from None
    record = foreign_record(path, variable)
    if (folder / CUBE).exists():
        raise InputError(f"{folder} holds the results of a job. Give --output another folder.")
    outlines = named_zones(zones) if zones else {WHOLE_AREA: record.geography.outline}
    with holding(folder) as output, Workers() as workers:
        return _analyse(record, settings, outlines, None, output, workers)


def analyse_job(calibration: Calibration) -> pd.DataFrame:
    job, output = calibration.job, calibration.run.output
    samples = calibration.samples_in_period
    return _analyse(job_record(job), job, job_zones(job), samples, output, calibration.run.workers)


def _analyse(
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, Any],
    samples: pd.DataFrame | None,
    output: Output,
    workers: Workers,
) -> pd.DataFrame:
    folder = output.folder
    digest = inputs_digest(record, settings, zones, samples)
    if not (results_are_current(folder, digest) and (folder / "maps").exists()):
        from chla_cloud.report.layers import Atlas  # matplotlib loads slowly
        from chla_cloud.report.maps import analysis_maps

        with output.stage() as stage:
            names = stage_results(record, settings, zones, samples, stage, workers)
            stage.write_all(analysis_maps(Atlas(stage, folder), fill=settings.fill))
            output.replace(stage, ["maps", *names])
    verdicts = Results(folder).zone_trends
    log.info("%s", describe_trends(folder, verdicts))
    return verdicts
