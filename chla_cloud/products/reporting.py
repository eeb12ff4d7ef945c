"""The report step, and the same figures for a notebook."""

import hashlib
import io
import json
import logging
import re
from pathlib import Path
from typing import Any

import shapely

from chla_cloud import __version__
from chla_cloud.errors import InputError, ReadError, UnfinishedError
from chla_cloud.imagery.backdrop import choose_previews, compose, read_preview
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import job_zones
from chla_cloud.products.analysing import analyse_job
from chla_cloud.products.calibration import Calibration
from chla_cloud.products.records import job_record
from chla_cloud.products.run import RUN_RECORD, Run
from chla_cloud.sources.scenes import demand
from chla_cloud.store.cube import Cube
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, TREND, WATER, open_store

log = logging.getLogger(__name__)

REPORT, FIGURES, BACKDROP = "report.html", "figures", "backdrop.jpg"


def write_report(job: Job) -> Path | str:
    """Write the report unless it is up to date, analysing first if need be. Returns where it is."""
    with Run(job) as run:
        calibration = Calibration(run)
        analyse_job(calibration)
        update_report(calibration)
    return (job.folder / REPORT).address


def last_run(job: Job) -> dict[str, Any]:
    return json.loads((job.folder / RUN_RECORD).read() or "{}")


def report_state(job: Job) -> str:
    page = (job.folder / REPORT).read()
    if page is None or not (job.folder / TREND).exists():
        return "missing"
    return "done" if f'content="{_digest(job)}"'.encode() in page[:1000] else "stale"


def _digest(job: Job) -> str:
    ran, matching = last_run(job), job.model_dump(mode="json", include={"matchup", "training", "scenes"})
    samples = (
        [hashlib.sha256(path.read_bytes()).hexdigest() for path in job.samples.path if path.is_file()]
        if job.samples
        else []
    )
    inputs = [
        open_store(job.folder / TREND).attrs["inputs_digest"],
        sorted(ran.get("failures", ())),
        matching,
        samples,
    ]
    return hashlib.sha256(json.dumps([__version__, *inputs]).encode()).hexdigest()


def update_report(calibration: Calibration) -> None:
    """The analysis must be up to date."""
    job, output = calibration.job, calibration.run.output
    if report_state(job) == "done" and (job.folder / FIGURES).exists():
        return
    from chla_cloud.products.assessing import assess
    from chla_cloud.report.page import Findings, render  # matplotlib loads slowly

    cube, water, zones = Cube(job.folder / CUBE), WaterMask(job.folder / WATER), job_zones(job)
    model, accuracy, problem, is_final = cube.model(), None, "", True
    try:
        accuracy = assess(calibration, model) if job.samples else None
    except (InputError, UnfinishedError) as error:
        log.warning("The report lacks the figures of the samples: %s", error)
        is_final = isinstance(error, InputError)
        problem = (
            re.split(r"(?<=\.) ", str(error))[0] if is_final else "Some of the imagery could not be read."
        )
    samples = calibration.samples_in_period
    findings = Findings(
        job=job,
        model=model,
        grid=water.grid,
        recipe=cube.attributes["recipe"],
        water_km2=open_store(water.path).attrs["area_km2"],  # type: ignore[arg-type]
        passes=job_record(job).coordinates[["platform", "baseline", "scaling", "item_ids"]].to_dataframe(),
        last_run=last_run(job),
        zones=zones,
        samples={}
        if samples is None
        else {
            name: samples[shapely.intersects_xy(zone, samples.lon, samples.lat)]
            for name, zone in zones.items()
        },
        accuracy=accuracy,
        accuracy_problem=problem,
        backdrop=_backdrop(calibration.run, water),
    )
    page, figures = render(findings, _digest(job) if is_final else "unfinished")
    with output.stage() as stage:
        (stage / FIGURES).write_all(figures)
        (stage / REPORT).write(page.encode())
        output.replace(stage, [FIGURES, REPORT])


def _backdrop(run: Run, water: WaterMask) -> bytes | None:
    """Made once for a grid. The report does without what cannot be read."""
    from PIL import Image

    stored, grid = (run.job.folder / BACKDROP).read(), repr(water.grid).encode()
    if stored and grid in stored[:1000]:
        return stored
    try:
        previews = choose_previews(run.listing.scenes)
    except (InputError, UnfinishedError):
        return None
    results = run.workers.run(read_preview, water.grid, previews, demand(run.listing))
    views = [(preview, image) for preview, image in results if not isinstance(image, ReadError)]
    if not views:
        return None
    file = io.BytesIO()
    Image.fromarray(compose(views)).save(file, "jpeg", quality=80, comment=grid)
    if len(views) == len(previews):
        run.output.write(BACKDROP, file.getvalue())
    return file.getvalue()
