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
from chla_cloud.calibration import MODEL_FILE, Calibration
from chla_cloud.catalog.listing import Listing
from chla_cloud.cluster import Workers
from chla_cloud.cube.records import Record, foreign_record, job_record
from chla_cloud.cube.results import ZONE_TRENDS, update_results
from chla_cloud.cube.stores import CUBE
from chla_cloud.cube.update import Update, update_cube
from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.job import AnalysisSettings, Job
from chla_cloud.output import holding, write_whole
from chla_cloud.report.text import describe_trends
from chla_cloud.settings import explain
from chla_cloud.vectors import WHOLE_AREA, job_zones, named_zones

log = logging.getLogger(__name__)

LIBRARIES = ("numpy", "numba", "xarray", "dask", "zarr", "rasterio")
FAILURES_SHOWN = 10


def run(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Map what is new, then analyse. Returns what `run.json` records.

    If some passes fail, the others are mapped and analysed before UnfinishedError is raised.
    """
    return _run_steps(job, reprocess=reprocess, analysing=True)


def map(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Build the job's Chl-a cube, or bring it up to date. `reprocess` builds it anew."""
    return _run_steps(job, reprocess=reprocess, analysing=False)


def analyse(job: Job) -> pd.DataFrame:
    """Write the trend, the means, the zones' series and the maps from the job's cube. Returns the verdicts."""
    with holding(job.output), Workers(job.cluster) as workers:
        return _analyse_job(Calibration(job, workers))


def analyse_cube(
    path: Path, output: Path, variable: str | None, zones: Path | None, **options: Any
) -> pd.DataFrame:
    """The same for somebody else's NetCDF or Zarr cube."""
    try:
        settings = AnalysisSettings(**options)
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from None
    record = foreign_record(path, variable)
    if (output / CUBE).exists():
        raise InputError(f"{output} holds the results of a job. Give --output another folder.")
    outlines = named_zones(zones) if zones else {WHOLE_AREA: record.geography.outline}
    with holding(output), Workers("local") as workers:
        return _analyse(record, settings, outlines, None, output, workers)


def _run_steps(job: Job, *, reprocess: bool, analysing: bool) -> dict[str, Any]:
    with Workers(job.cluster) as workers:
        calibration = Calibration(job, workers)
        model_name, listing = calibration.model_name, calibration.listing
        if analysing:
            job_zones(job)  # a wrong file is refused before the long work
        if not calibration.is_trained:
            listing.require_bands(calibration.given_model.bands, "the model")
        workers.enter_context(holding(job.output))
        update = update_cube(listing, model_name, calibration.model, workers, reprocess=reprocess)
        record = _record(listing, update)
        log.info("The cube holds %d passes, %d of them new.", update.observed, len(update.mapped))
        if update.model.caution:
            log.warning("%s", update.model.caution)
        if update.in_place:
            update.model.save(job.output / MODEL_FILE)
            if analysing and update.observed:
                _analyse_job(calibration)
    if update.failed:
        raise UnfinishedError(_failure_message(update))
    return record


def _analyse_job(calibration: Calibration) -> pd.DataFrame:
    job, samples = calibration.job, None
    if job.samples and "lon" in calibration.samples:
        days = calibration.samples.time.dt.date
        samples = calibration.samples[(days >= job.first_day) & (days <= job.last_day)]
    return _analyse(job_record(job), job, job_zones(job), samples, job.output, calibration.workers)


def _analyse(
    record: Record,
    settings: AnalysisSettings,
    zones: Mapping[str, Any],
    samples: pd.DataFrame | None,
    output: Path,
    workers: Workers,
) -> pd.DataFrame:
    from chla_cloud.report.maps import MAPS, draw_maps  # matplotlib loads slowly

    changed = update_results(record, settings, zones, samples, output, workers)
    if changed or not all((output / name).exists() for name in MAPS):
        draw_maps(output, fill=settings.fill)
    verdicts = pd.read_csv(output / ZONE_TRENDS, converters={"zone": str}).assign(zone=list(zones))
    log.info("%s", describe_trends(output, verdicts))
    return verdicts


def _record(listing: Listing, update: Update) -> dict[str, Any]:
    job = listing.job
    record = {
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
    write_whole(job.output / "run.json", json.dumps(record, indent=2).encode())
    return record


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
