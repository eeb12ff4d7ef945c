"""What the products of one run share."""

import json
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import shapely

from chla_cloud.cluster import Workers
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import area_outline
from chla_cloud.products.passes import JobPasses
from chla_cloud.products.recipe import JobRecipe
from chla_cloud.sources.listing import Listing, list_passes
from chla_cloud.store.cube import Cube
from chla_cloud.store.cube_location import CubeLocation
from chla_cloud.store.output import RUN_RECORD, Output, holding
from chla_cloud.store.set_aside import SetAside
from chla_cloud.store.zarr_layout import DamagedStoreError

if TYPE_CHECKING:
    import pandas as pd

    from chla_cloud.job.zones import Zones
    from chla_cloud.products.calibration import Calibration


@dataclass
class Progress:
    """What this run has done to the cube."""

    mapped: set[date] = field(default_factory=set)
    withdrawn: set[date] = field(default_factory=set)
    failed: dict[date, str] = field(default_factory=dict)
    is_waiting: bool = False  # whether a new cube waits beside the old one for passes that failed
    in_place: bool = True  # whether the output's own cube fits the job

    def note(self, *, mapped: Collection[date], failed: dict[date, str]) -> None:
        self.mapped.update(mapped)
        self.failed = {day: why for day, why in self.failed.items() if day not in mapped} | failed


class Run(ExitStack):
    """The context of all products. Each part is got when it is first needed, and let go on exit."""

    def __init__(self, job: Job, *, reprocess: bool = False) -> None:
        super().__init__()
        self.job, self.reprocess, self.progress = job, reprocess, Progress()
        self.workers = self.enter_context(Workers(job.cluster, job.workers))

    @cached_property
    def listing(self) -> Listing:
        """What the catalog lists now."""
        return list_passes(self.job)

    @cached_property
    def area(self) -> shapely.Geometry:
        """In longitude and latitude. It needs no search."""
        return self.listing.area if "listing" in vars(self) else area_outline(self.job.area)

    @cached_property
    def passes(self) -> JobPasses:
        """Those of the listing, and the cube's that the catalog has dropped."""
        folder = self.job.folder
        path = CubeLocation.of(folder).records
        if not path.exists():
            return JobPasses(self.listing, None)
        try:
            cube = Cube(path)
            mapped = {day: record.ids for day, (_, record) in SetAside(folder).days.items()} | cube.observed()
        except DamagedStoreError:
            return JobPasses(self.listing, {})
        return JobPasses(self.listing, mapped if cube.attributes["sensor"] == self.job.sensor else {})

    @cached_property
    def recipe(self) -> JobRecipe:
        return JobRecipe(self)

    @cached_property
    def output(self) -> Output:
        """Takes the output's lock. To read alone, use `job.folder`."""
        return self.enter_context(holding(self.job.folder))

    @cached_property
    def zones(self) -> "Zones":
        from chla_cloud.job.zones import job_zones  # mapping alone starts sooner without it

        return job_zones(self.job)

    @cached_property
    def calibration(self) -> "Calibration":
        from chla_cloud.products.calibration import Calibration  # it is built on this module

        return Calibration(self)

    @property
    def samples(self) -> "pd.DataFrame | None":
        """The field samples within the job's dates, if it has field samples."""
        return self.calibration.samples_in_period


def last_run(job: Job) -> dict[str, Any]:
    """What run.json records; nothing if it is missing or damaged."""
    try:
        record = json.loads((job.folder / RUN_RECORD).read() or b"")
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}
