"""What the products of one run share."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

import shapely

from chla_cloud.cluster import Workers
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import job_zones
from chla_cloud.sources.listing import Listing, search
from chla_cloud.store.output import Output, holding

if TYPE_CHECKING:
    from chla_cloud.products.calibration import Calibration

RUN_RECORD = "run.json"


class Run(ExitStack):
    """The context of all products. Each part is got when it is first needed, and let go on exit."""

    def __init__(self, job: Job, *, reprocess: bool = False) -> None:
        super().__init__()
        self.job, self.reprocess = job, reprocess
        self.workers = self.enter_context(Workers(job.cluster, job.workers))

    @cached_property
    def listing(self) -> Listing:
        return search(self.job)

    @cached_property
    def output(self) -> Output:
        """Takes the output's lock. To read alone, use `job.folder`."""
        return self.enter_context(holding(self.job.folder))

    @cached_property
    def zones(self) -> Mapping[str, shapely.Geometry]:
        return job_zones(self.job)

    @cached_property
    def calibration(self) -> "Calibration":
        from chla_cloud.products.calibration import Calibration  # it is built on this module

        return Calibration(self)

    @property
    def samples(self):  # type: ignore[no-untyped-def]
        """The field samples within the job's dates, or None."""
        return self.calibration.samples_in_period


def last_run(job: Job) -> dict[str, Any]:
    """What run.json records; nothing if it is missing or damaged."""
    try:
        record = json.loads((job.folder / RUN_RECORD).read() or b"")
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
