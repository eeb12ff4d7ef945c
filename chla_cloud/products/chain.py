"""A job's steps, in order, each done only when it is out of date."""

import json
import logging
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from chla_cloud import __version__
from chla_cloud.errors import UnfinishedError, redact
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import job_zones
from chla_cloud.products.calibration import MODEL_FILE, Calibration
from chla_cloud.products.daily_cube import Update, update_cube
from chla_cloud.products.run import RUN_RECORD, Run
from chla_cloud.sources.listing import Listing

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
                from chla_cloud.products.analysing import (
                    analyse_job,  # mapping alone starts sooner without them
                )
                from chla_cloud.products.reporting import update_report

                analyse_job(calibration)
                update_report(calibration)
    if update.failed:
        raise UnfinishedError(_failure_message(update))
    return record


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
