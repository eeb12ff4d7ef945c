"""A job's products, in order, and the loop that makes those that are out of date."""

from collections.abc import Sequence
from typing import Any, Protocol

from chla_cloud.job.job import Job
from chla_cloud.products.daily_cube import DailyCube
from chla_cloud.products.key import State
from chla_cloud.products.run import Run, last_run
from chla_cloud.products.run_record import RunRecord, unfinished
from chla_cloud.store.cube_location import require_whole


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


CUBE_PRODUCT = DailyCube()
MAPPING = (CUBE_PRODUCT, RunRecord())


def derived_products() -> tuple[Product, ...]:
    """All that follows the cube. Mapping alone starts sooner without their libraries."""
    from chla_cloud.products import analysing, reporting

    return (*analysing.PRODUCTS, *reporting.PRODUCTS)


def bring_up_to_date(run: Run, products: Sequence[Product]) -> None:
    """The whole chain, or a part of it. A name that something else has taken is refused before any work."""
    run.output.claim(name for product in products for name in product.names)
    if CUBE_PRODUCT not in products:
        require_whole(run.job.folder)
    for product in products:
        if product.state(run).condition != "done":
            product.update(run)


def run(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Do all that is out of date: map what is new, analyse, and write the report.

    It is safe to repeat and to interrupt, so it suits a schedule.

    Parameters
    ----------
    job
        The job.
    reprocess
        Find the water, calibrate and map every pass anew. The old cube stays until the new one is whole.

    Returns
    -------
    dict
        What `run.json` records. Its `differences` say why a fresh run would give another cube, if it would.

    Raises
    ------
    UnfinishedError
        If some passes failed, after the others were mapped and analysed; or if the cube holds no value.
    InputError
        If the job is wrong, or has changed in a way that needs `reprocess`.
    """
    from chla_cloud.products.analysing import log_results

    with Run(job, reprocess=reprocess) as context:
        _ = context.zones, context.samples  # a wrong file is refused before the long work
        _run_chain(context, (*MAPPING, *derived_products()))
        log_results(job.folder)
        return _outcome(context)


def map(job: Job, *, reprocess: bool = False) -> dict[str, Any]:
    """Build the job's Chl-a cube, or bring it up to date. It is `run` without the analysis and the report."""
    with Run(job, reprocess=reprocess) as context:
        _run_chain(context, MAPPING)
        return _outcome(context)


def _run_chain(run: Run, products: Sequence[Product]) -> None:
    bands = () if run.calibration.is_trained else run.calibration.given_model.bands
    run.listing.require_bands(bands, "the model")
    bring_up_to_date(run, products)


def _outcome(run: Run) -> dict[str, Any]:
    if run.progress.failed:
        raise unfinished(run.progress)
    return last_run(run.job)
