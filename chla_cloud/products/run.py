"""What the steps of one run share."""

from contextlib import ExitStack
from functools import cached_property

from chla_cloud.cluster import Workers
from chla_cloud.job.job import Job
from chla_cloud.sources.listing import Listing, search
from chla_cloud.store.output import Output, holding

RUN_RECORD = "run.json"


class Run(ExitStack):
    """The search is made, and the output taken, when first needed. Both it and the cluster are let go on exit."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self.workers = self.enter_context(Workers(job.cluster, job.workers))

    @cached_property
    def listing(self) -> Listing:
        return search(self.job)

    @cached_property
    def output(self) -> Output:
        return self.enter_context(holding(self.job.folder))
