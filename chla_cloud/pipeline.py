"""A job's steps, in order, each done only when it is out of date."""

import json
import logging
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from chla_cloud import __version__
from chla_cloud.calibration import MODEL_FILE, Calibration
from chla_cloud.catalog.listing import Listing
from chla_cloud.cluster import Workers
from chla_cloud.cube.results import update_results
from chla_cloud.cube.update import Update, update_cube
from chla_cloud.errors import UnfinishedError, redact
from chla_cloud.job import Job
from chla_cloud.output import holding, write_whole
from chla_cloud.report.text import trend_summary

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


def analyse(job: Job) -> None:
    """Write the trend, the seasons and their maps from the job's cube."""
    with holding(job.output), Workers(job.cluster) as workers:
        _analyse(job, workers)


def _run_steps(job: Job, *, reprocess: bool, analysing: bool) -> dict[str, Any]:
    with Workers(job.cluster) as workers:
        calibration = Calibration(job, workers)
        model_name, listing = calibration.model_name, calibration.listing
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
                _analyse(job, workers)
    if update.failed:
        raise UnfinishedError(_failure_message(update))
    return record


def _analyse(job: Job, workers: Workers) -> None:
    from chla_cloud.report.maps import MAPS, draw_maps  # matplotlib loads slowly

    if update_results(job, workers.scheduler) or not all((job.output / name).exists() for name in MAPS):
        draw_maps(job.output)
    log.info("%s", trend_summary(job.output))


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
