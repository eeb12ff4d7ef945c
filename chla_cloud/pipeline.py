"""A job's steps, in order, each done only when it is out of date."""

import errno
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import filelock
import xarray as xr

from chla_cloud import __version__
from chla_cloud.catalog.listing import Listing, search
from chla_cloud.cluster import Workers
from chla_cloud.cube.results import update_results
from chla_cloud.cube.update import Update, ensure_water_mask, update_cube
from chla_cloud.errors import InputError, UnfinishedError, redact, suggest
from chla_cloud.imagery.grid import plan_grid
from chla_cloud.imagery.lazy import common_bands, lazy_reflectance
from chla_cloud.imagery.reader import Masking
from chla_cloud.imagery.stacking import stack_passes
from chla_cloud.job import Job
from chla_cloud.masks.spectral import mask_bands
from chla_cloud.models.model import Model
from chla_cloud.models.storage import load_model
from chla_cloud.models.training import BOOSTING
from chla_cloud.report.text import trend_summary
from chla_cloud.sensors import SENSORS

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
    with _writing(job), Workers(job.cluster) as workers:
        _analyse(job, workers)


def open_reflectance(job: Job, *, bands: Sequence[str] | None = None) -> xr.Dataset:
    """Lazy (time, y, x) reflectance, NaN where it is not clear water, with the reason in `flags`.

    The fixed water mask is built first, in the job's output folder, unless it is there already.
    """
    listing = search(job)
    sensor = SENSORS[job.sensor]
    chosen = _chosen_bands(listing, bands, sensor.bands)
    _require_bands(listing, ())
    with _writing(job), Workers(job.cluster) as workers:
        water = ensure_water_mask(job.output, listing, workers)
    masking = Masking(water.grid, job.mask.shore_m, job.mask.max_swir)
    return lazy_reflectance(listing, sensor, chosen, masking, water.read)


def stack(job: Job, *, bands: Sequence[str] | None = None) -> xr.DataArray:
    """The lazy stackstac cube (time, band, y, x): scaled and unmasked, with the quality band last."""
    listing = search(job)
    sensor = SENSORS[job.sensor]
    chosen = _chosen_bands(listing, bands, (*sensor.bands, sensor.quality_bands[0]))
    return stack_passes(listing, sensor, chosen, plan_grid(listing.area, listing.scenes, job.pixel_size))


def _run_steps(job: Job, *, reprocess: bool, analysing: bool) -> dict[str, Any]:
    model, model_name = _job_model(job)
    listing = search(job)
    _require_bands(listing, model.bands)
    with _writing(job), Workers(job.cluster) as workers:
        update = update_cube(listing, model, model_name, workers, reprocess=reprocess)
        record = _record(listing, update)
        log.info("The cube holds %d passes, %d of them new.", update.observed, len(update.mapped))
        if update.model.caution:
            log.warning("%s", update.model.caution)
        if update.in_place:
            _keep_model(job, update.model)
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


@contextmanager
def _writing(job: Job) -> Iterator[None]:
    """Hold the output folder. The system frees the lock when its process dies."""
    lock = filelock.FileLock(job.output / ".lock", blocking=False)
    try:
        job.output.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UnfinishedError(
            f"Another run is writing to {job.output}. Run again when it has ended."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {job.output}: {error.strerror}. Choose an `output` folder that you may write to."
        ) from None
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UnfinishedError(
            f"Cannot write to {job.output}: {error.strerror}. Make room or allow writing, then run again."
        ) from None
    finally:
        lock.release()


def _job_model(job: Job) -> tuple[Model, str]:
    if job.model in ("auto", "general"):
        return load_model("general", sensor=job.sensor), "general"
    if job.model in BOOSTING:
        raise InputError(
            f"A {job.model} model must be trained first: save the result of cc.train, and give `model` its path."
        )
    model = load_model(job.model, sensor=job.sensor)
    return model, model.digest


def _keep_model(job: Job, model: Model) -> None:
    path = job.output / "model.safetensors"
    if not path.exists() or path.read_bytes() != model.to_bytes():
        model.save(path)


def _chosen_bands(listing: Listing, asked: Sequence[str] | None, usual: Sequence[str]) -> list[str]:
    present = common_bands(listing, usual)
    if asked is None:
        return present
    chosen = [SENSORS[listing.job.sensor].band_named(band) or band for band in asked]
    for band in chosen:
        if band not in present:
            raise InputError(f"The scenes have no band '{band}'. {suggest(band, present)}")
    return chosen


def _require_bands(listing: Listing, model_bands: Sequence[str]) -> None:
    present = {band for scene in listing.scenes for band in scene.sources}
    for needed, user, remedy in (
        (mask_bands(present), "the masks need", "Use scenes that have it"),
        (model_bands, "the model needs", "Train a model without it, or use scenes that have it"),
    ):
        if missing := [band for band in needed if band not in present]:
            raise InputError(
                f"No scene has the {', '.join(missing)} band, which {user}. {remedy}; "
                "if it goes by another name, give that under `assets` in a provider file."
            )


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
    partial = job.output / ".run.json.partial"
    partial.write_text(json.dumps(record, indent=2), encoding="utf-8")
    partial.replace(job.output / "run.json")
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
