"""trend.zarr and seasons.zarr, from one reading of the cube."""

import hashlib
import json
import logging
from contextlib import ExitStack
from typing import Any

import dask
import numpy as np
import xarray as xr

from chla_cloud.analysis.discovery import q_values
from chla_cloud.analysis.seasons import seasons
from chla_cloud.analysis.trend import trend
from chla_cloud.cube import stores
from chla_cloud.cube.reading import open_cube
from chla_cloud.errors import InputError
from chla_cloud.job import Job

log = logging.getLogger(__name__)

TREND, SEASONS = "trend.zarr", "seasons.zarr"


def chosen_days(job: Job) -> xr.Dataset:
    """The days of the cube that the job asks for, chunked for statistics along time."""
    cube = open_cube(job, chunks=(-1, stores.CHUNK, stores.CHUNK))
    chosen = [
        job.first_day <= day <= job.last_day and all(job.scenes.allow(day, one) for one in ids.split(","))
        for day, ids in zip(cube.indexes["time"].date, cube.item_ids.values, strict=True)
    ]
    if not any(chosen):
        raise InputError(f"The cube in {job.output} holds none of the job's days. Run `chla map` first.")
    return cube if all(chosen) else cube.isel(time=chosen)


def update_results(job: Job, scheduler: Any) -> bool:
    """Write the results unless they are up to date, and say whether they were written."""
    cube = chosen_days(job)
    inputs = [cube.attrs["id"], cube.item_ids.values.tolist(), job.trend.model_dump(), job.seasons]
    digest = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    paths = [job.output / TREND, job.output / SEASONS]
    if all(path.exists() and stores.open_store(path).attrs.get("inputs_digest") == digest for path in paths):
        return False

    trends = trend(cube.chla, **job.trend.model_dump())
    results = {
        "Trend of chlorophyll-a": trends,
        "Seasonal chlorophyll-a": seasons(cube.chla, seasons=job.seasons),
    }
    days = cube.indexes["time"]
    record = {"inputs_digest": digest, "passes": len(days), "caution": cube.attrs["caution"]}
    record |= {"time_coverage_start": str(days[0].date()), "time_coverage_end": str(days[-1].date())}
    with ExitStack() as stack, stores.quiet_zarr():
        partials = [stack.enter_context(stores.replacing(path)) for path in paths]
        writes = [
            _storable(result)
            .drop_vars("q_value", errors="ignore")
            .assign_attrs(stores.common_attributes(title, **record))
            .to_zarr(partial, compute=False)
            for (title, result), partial in zip(results.items(), partials, strict=True)
        ]
        dask.compute(*writes, scheduler=scheduler)
        # q needs every p, so it comes from the stored ones: the rest need not wait in memory.
        stored = xr.open_zarr(partials[0])
        q_value = q_values(stored.p_value).assign_attrs(trends.q_value.attrs)
        added = xr.Dataset({"q_value": q_value}, attrs=stored.attrs)
        added.to_zarr(partials[0], mode="a", compute=False).compute(scheduler=scheduler)
    return True


def _storable(result: xr.Dataset) -> xr.Dataset:
    if "season" in result.coords:  # Zarr 3 has no strings of fixed length
        return result.assign_coords(season=result.season.astype(np.dtypes.StringDType()))
    return result
