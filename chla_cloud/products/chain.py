"""A job's products, in order, and the loop that makes those that are out of date."""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Protocol

from chla_cloud import __version__
from chla_cloud.errors import UnfinishedError, redact
from chla_cloud.job.job import Job
from chla_cloud.products.calibration import MODEL_FILE
from chla_cloud.products.daily_cube import Update, update_cube
from chla_cloud.products.key import State
from chla_cloud.products.run import RUN_RECORD, Run
from chla_cloud.sources.listing import Listing

log = logging.getLogger(__name__)

LIBRARIES = ("numpy", "numba", "xarray", "dask", "zarr", "rasterio")
FAILURES_SHOWN = 10


class Product(Protocol):
    """One link of the chain. It reads the products before it from the output folder."""

    @property
    def name(self) -> str:
        """As `chla status` calls it."""

    @property
    def names(self) -> tuple[str, ...]:
        """The files and folders that it may write at the top of the output, the chief one first."""

    def state(self, run: Run) -> State:
        """Changes nothing, and never takes `run.output`. It is asked once those before it are stored."""

    def update(self, run: Run) -> None:
        """Make what is out of date. It is called only if the state is not "done"."""


def bring_up_to_date(run: Run, products: Sequence[Product]) -> None:
    output = run.output  # noqa: F841
    for product in products:
        if product.state(run).condition != "done":
            product.update(run)


def derived_products() -> tuple[Product, ...]:
    """All that follows the cube. Mapping alone starts sooner without their libraries."""
    from chla_cloud.products import analysing, reporting

    return (*getattr(analysing, "PRODUCTS", ()), *getattr(reporting, "PRODUCTS", ()))


def run(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Map what is new, analyse, and write the report. Returns what `run.json` records.

    If some passes fail, the others are mapped and analysed before UnfinishedError is raised.
    """
    return _run_steps(job, reprocess=reprocess, analysing=True)


def map(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Build the job's Chl-a cube, or bring it up to date. `reprocess` builds it anew."""
    return _run_steps(job, reprocess=reprocess, analysing=False)


def _run_steps(job: Job, *, reprocess: bool, analysing: bool) -> dict[str, Any]:
    with Run(job, reprocess=reprocess) as run:
        calibration = run.calibration
        model_name, listing = calibration.model_name, run.listing
        if analysing:
            _ = run.zones  # a wrong file is refused before the long work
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
                _derive(run)
    if update.failed:
        raise UnfinishedError(_failure_message(update))
    return record


def _derive(run: Run) -> None:
    from chla_cloud.products import analysing, reporting

    for module, step in ((analysing, "analyse_job"), (reporting, "update_report")):
        if hasattr(module, "PRODUCTS"):
            bring_up_to_date(run, module.PRODUCTS)
        else:
            getattr(module, step)(run.calibration)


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
