"""A job's imagery as lazy cubes, for work of the user's own."""

from collections.abc import Sequence

import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.imagery.grid import plan_grid
from chla_cloud.imagery.lazy import lazy_reflectance
from chla_cloud.imagery.reader import Masking
from chla_cloud.imagery.stacking import stack_passes
from chla_cloud.job.job import Job
from chla_cloud.job.sensors import SENSORS
from chla_cloud.products.run import Run
from chla_cloud.products.water import water_mask
from chla_cloud.sources.listing import Listing, search


def open_reflectance(job: Job, *, bands: Sequence[str] | None = None) -> xr.Dataset:
    """Open the reflectance that the job's model sees, lazily.

    The fixed water mask is built first, in the job's output folder, unless it is there already.

    Parameters
    ----------
    job
        The job.
    bands
        By name, like "red" or "B04". By default, those that most scenes have.

    Returns
    -------
    xarray.Dataset
        A (time, y, x) variable for each band, NaN where it is not clear water, with the reason in `flags`.
    """
    sensor = SENSORS[job.sensor]
    with Run(job) as run:
        listing = run.listing
        chosen = _chosen_bands(listing, bands, sensor.bands)
        water = water_mask(run).loaded()
    masking = Masking.of(job, water.grid)
    return lazy_reflectance(listing, sensor, chosen, masking, water.read)


def stack(job: Job, *, bands: Sequence[str] | None = None) -> xr.DataArray:
    """Open the job's imagery as a lazy stackstac cube, for masks and models of your own.

    Parameters
    ----------
    job
        The job. Nothing is written to its output.
    bands
        By name, like "red" or "B04". By default, those that most scenes have, with the quality band last.

    Returns
    -------
    xarray.DataArray
        (time, band, y, x), scaled to reflectance and unmasked.
    """
    listing = search(job)
    sensor = SENSORS[job.sensor]
    chosen = _chosen_bands(listing, bands, (*sensor.bands, sensor.quality_bands[0]))
    return stack_passes(listing, sensor, chosen, plan_grid(listing.area, listing.scenes, job.pixel_size))


def _chosen_bands(listing: Listing, asked: Sequence[str] | None, usual: Sequence[str]) -> list[str]:
    present = listing.common_bands(usual)
    if asked is None:
        return present
    chosen = [SENSORS[listing.job.sensor].band_named(band) or band for band in asked]
    for band in chosen:
        if band not in present:
            raise InputError(f"The scenes have no band '{band}'. {suggest(band, present)}")
    return chosen
