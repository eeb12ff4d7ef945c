"""A job's steps, in order, each done only when it is out of date."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import pydantic

from chla_cloud import __version__
from chla_cloud.catalog.listing import Listing
from chla_cloud.cluster import Workers
from chla_cloud.cube.records import Record, foreign_record, job_record
from chla_cloud.cube.results import ZONE_TRENDS, inputs_digest, results_are_current, stage_results
from chla_cloud.cube.stores import CUBE
from chla_cloud.cube.update import Update, update_cube
from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.job import AnalysisSettings, Job
from chla_cloud.report.text import describe_trends
from chla_cloud.settings import explain
from chla_cloud.steps.calibration import MODEL_FILE, Calibration
from chla_cloud.steps.reporting import REPORT, RUN_RECORD, update_report
from chla_cloud.steps.run import Run
from chla_cloud.storage.output import Output, holding
from chla_cloud.storage.places import Place
from chla_cloud.storage.tables import read_table
from chla_cloud.vectors import WHOLE_AREA, job_zones, named_zones

log = logging.getLogger(__name__)

LIBRARIES = ("numpy", "numba", "xarray", "dask", "zarr", "rasterio")
FAILURES_SHOWN = 10


def run(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Map what is new, analyse, and write the report. Returns what `run.json` records.

    If some passes fail, the others are mapped and analysed before UnfinishedError is raised.
    """
    return _run_steps(job, reprocess=reprocess, analysing=True)


def map(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Build the job's Chl-a cube, or bring it up to date. `reprocess` builds it anew."""
    return _run_steps(job, reprocess=reprocess, analysing=False)


def analyse(job: Job) -> pd.DataFrame:
    """Write the trend, the means, the zones' series and the maps from the job's cube. Returns the verdicts."""
    with Run(job) as run:
        return _analyse_job(Calibration(run))


def write_report(job: Job) -> Path | str:
    """Write the report unless it is up to date, analysing first if need be. Returns where it is."""
    with Run(job) as run:
        calibration = Calibration(run)
        _analyse_job(calibration)
        update_report(calibration)
    return (job.folder / REPORT).address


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


def _run_steps(job: Job, *, reprocess: bool, analysing: bool) -> dict[str, Any]:
    with Run(job) as run:
        calibration = Calibration(run)
        model_name, listing = calibration.model_name, run.listing
        if analysing:
            job_zones(job)  # a wrong file is refused before the long work
        if not calibration.is_trained:
            listing.require_bands(calibration.given_model.bands, "the model")
        update = update_cube(
            listing, model_name, calibration.model, run.output, run.workers, reprocess=reprocess
        )
        record = _record(listing, update)
        run.output.write(RUN_RECORD, json.dumps(record, indent=2).encode())
        log.info("The cube holds %d passes, %d of them new.", update.observed, len(update.mapped))
        if update.model.caution:
            log.warning("%s", update.model.caution)
        if update.in_place:
            run.output.write(MODEL_FILE, update.model.to_bytes())
            if analysing and update.observed:
                _analyse_job(calibration)
                update_report(calibration)
    if update.failed:
        raise UnfinishedError(_failure_message(update))
    return record


def _analyse_job(calibration: Calibration) -> pd.DataFrame:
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
    verdicts = read_table(folder / ZONE_TRENDS)
    log.info("%s", describe_trends(folder, verdicts))
    return verdicts


def _record(listing: Listing, update: Update) -> dict[str, Any]:
    job = listing.job
    return {
        "format_version": 1,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "job": job.model_dump(mode="json") | {"catalog": redact(job.catalog), "cluster": redact(job.cluster)},
        "versions": {"chla-cloud": __version__} | {name: version(name) for name in LIBRARIES},
        "model": {
            "kind": update.model.kind,
            "sha256": update.model.digest,
            "calibrated": update.model.calibrated,
            "interval": update.model.interval,
            "validation": update.model.validation,
        },
        "search": listing.summary(),
        "counts": {
            "observed": update.observed,
            "mapped": len(update.mapped),
            "withdrawn": len(update.withdrawn),
            "failed": len(update.failed),
        },
        "failures": {str(day): reason for day, reason in update.failed.items()},
    }


def _failure_message(update: Update) -> str:
    failures = [f"  {day}: {reason}" for day, reason in update.failed.items()]
    more = ["  ... run.json lists them all."] * (len(failures) > FAILURES_SHOWN)
    state = (
        "the others are in the cube" if update.in_place else "the old cube stays until the new one is whole"
    )
    return "\n".join(
        [
            f"{len(failures)} of the passes failed; {state}.",
            *failures[:FAILURES_SHOWN],
            *more,
            "The next run tries them again. If a scene stays broken, add its date to `scenes.exclude`.",
        ]
    )
