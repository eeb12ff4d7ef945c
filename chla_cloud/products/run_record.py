"""run.json: what a run did, and in what the cube differs from that of a fresh run of the job."""

import json
import logging
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Any

from chla_cloud import __version__
from chla_cloud.errors import UnfinishedError, redact
from chla_cloud.imagery.grid import plan_grid
from chla_cloud.models.model import Model
from chla_cloud.products.key import State
from chla_cloud.products.losses import is_empty, job_loss
from chla_cloud.products.mapping import MAPPING_METHOD
from chla_cloud.products.rebuilding import REBUILDING
from chla_cloud.products.run import Progress, Run
from chla_cloud.products.saved_models import MODEL_FILE, save_cube_model
from chla_cloud.sources.listing import gaps_between, gaps_in_words
from chla_cloud.store.cube import Cube, list_days
from chla_cloud.store.output import RUN_RECORD
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, WATER

log = logging.getLogger(__name__)

LIBRARIES = ("numpy", "numba", "xarray", "dask", "zarr", "rasterio")
FAILURES_SHOWN = 10


class RunRecord:
    """It is written on every run, and ends the chain if there is no cube to go on from."""

    name = "run"
    names = (RUN_RECORD, MODEL_FILE)

    def state(self, run: Run) -> State:
        return State("stale")

    def update(self, run: Run) -> None:
        progress = run.progress
        cube = Cube((run.job.folder if progress.in_place else run.job.folder / REBUILDING) / CUBE)
        model = cube.model().applied_to(run.area)
        record = _record(run, cube, model)
        run.output.write(RUN_RECORD, json.dumps(record, indent=2).encode())
        if not progress.in_place:
            raise unfinished(progress)
        save_cube_model(run.output, model)
        log.info("The cube holds %d passes, %d of them new.", len(cube.records), len(progress.mapped))
        loss = job_loss(cube.records.values())
        if is_empty(cube.records.values()):
            if progress.failed:
                raise unfinished(progress)
            raise UnfinishedError(f"The cube holds no value. {loss}")
        if gaps := _gaps(run, cube):
            log.warning("%s. Means and trends do not cover that time.", gaps_in_words(gaps))
        for sentence in filter(None, (loss, *record["differences"], model.caution)):
            log.warning("%s", sentence)


def _gaps(run: Run, cube: Cube) -> list[tuple[date, date]]:
    return gaps_between(list(cube.records), run.job)


def differences(run: Run, cube: Cube, model: Model) -> list[str]:
    """Why a fresh run of the job would give another cube. The calibration holds until `--reprocess`."""
    found, listing = [], run.passes.listing
    if unlisted := run.passes.unlisted & cube.records.keys():
        found.append(
            f"The cube keeps {len(unlisted)} passes that the catalog no longer lists: {list_days(unlisted)}."
        )
    if lacking := run.passes.unlinked - cube.records.keys():
        found.append(f"The cube lacks {list_days(lacking)}, which the catalog no longer lists.")
    if earlier := [day for day, record in cube.records.items() if record.method != MAPPING_METHOD]:
        found.append(
            f"{len(earlier)} passes were mapped by an earlier version of the method. The trends check for a step "
            "where it changes; `--reprocess` maps all alike."
        )
    if difference := WaterMask(cube.path.parent / WATER).vote.difference:
        found.append(difference)
    if any(scene.crs and scene.corner for scene in listing.scenes):
        planned, grid = plan_grid(listing.area, listing.scenes, run.job.pixel_size), cube.grid
        shifts = (planned.west - grid.west) % grid.pixel_size, (planned.north - grid.north) % grid.pixel_size
        if planned.crs != grid.crs or any(shifts):
            found.append(
                f"The cube keeps its grid in {grid.crs}, though most scenes now lie on another, in {planned.crs}."
            )
    if difference := _model_difference(run, model):
        found.append(difference)
    return found


def _model_difference(run: Run, model: Model) -> str:
    """Samples that are merely added are the validation's to speak of."""
    is_from_samples = model.kind != "general" and bool(model.calibrated or model.validation)
    if run.calibration.is_trained:
        if is_from_samples:
            return ""
        return (
            f"The cube keeps the {model.kind} model as it was shipped. `--reprocess` uses the job's samples."
        )
    if model.digest == run.calibration.given_model.digest:
        return ""
    if is_from_samples:
        return (
            "The cube keeps the model that was made with samples, which the job no longer names. "
            "`--reprocess` maps without them."
        )
    if model.kind == "general":
        return "The cube keeps the general model of another release. `--reprocess` maps with this one's."
    return ""


def unfinished(progress: Progress) -> UnfinishedError:
    failures = [f"  {day}: {reason}" for day, reason in sorted(progress.failed.items())]
    state = (
        "the old cube stays until the new one is whole"
        if progress.is_waiting
        else "the others are in the cube"
    )
    lines = [
        f"{len(failures)} of the passes failed, wholly or in some scenes; {state}.",
        *failures[:FAILURES_SHOWN],
    ]
    if len(failures) > FAILURES_SHOWN:
        lines.append("  ... run.json lists them all.")
    lines.append(
        "The next run tries them again. If a scene stays broken, add its id or date to `scenes.exclude`."
    )
    return UnfinishedError("\n".join(lines))


def _record(run: Run, cube: Cube, model: Model) -> dict[str, Any]:
    job, progress = run.job, run.progress
    return {
        "format_version": 1,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "job": job.model_dump(mode="json") | {"catalog": redact(job.catalog), "cluster": redact(job.cluster)},
        "versions": {"chla-cloud": __version__} | {name: version(name) for name in LIBRARIES},
        "model": {
            "kind": model.kind,
            "sha256": model.digest,
            "calibrated": model.calibrated,
            "interval": model.interval,
            "validation": model.validation,
        },
        "search": run.listing.summary() | {"gaps": [list(map(str, gap)) for gap in _gaps(run, cube)]},
        "counts": {
            "observed": len(cube.records),
            "mapped": len(progress.mapped),
            "withdrawn": len(progress.withdrawn),
            "failed": len(progress.failed),
        },
        "failures": {str(day): reason for day, reason in sorted(progress.failed.items())},
        "differences": differences(run, cube, model),
    }
