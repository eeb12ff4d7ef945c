"""The report and its figures, as the last product of a job's chain."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING

from chla_cloud import __version__
from chla_cloud.errors import InputError, ReadError, UnfinishedError
from chla_cloud.imagery.backdrop import choose_previews, compose, read_preview
from chla_cloud.imagery.grid import Grid
from chla_cloud.job.job import Job
from chla_cloud.products import analysing
from chla_cloud.products.assessing import AssessmentProduct
from chla_cloud.products.chain import bring_up_to_date
from chla_cloud.products.key import Key, State, digest_of, making, state_by_key, stored_key
from chla_cloud.products.run import Run, last_run
from chla_cloud.products.validating import StoredScores, model_in_this_water, scores_digest
from chla_cloud.sources.scenes import demand
from chla_cloud.store.cube import Cube
from chla_cloud.store.cube_reader import describe_cube
from chla_cloud.store.model_assessment import ModelAssessment
from chla_cloud.store.output import Output, holding
from chla_cloud.store.places import Place, place_of
from chla_cloud.store.result_reader import ABOUT, Results, stored_samples
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, WATER

if TYPE_CHECKING:  # matplotlib loads slowly
    from chla_cloud.report.atlas import Atlas
    from chla_cloud.report.page import Provenance

METHOD = 1
REPORT, FIGURES, BACKDROP = "report.html", "figures", "backdrop.jpg"
ASSESSED = "the model's assessment"
PAGE_END, PNG_END = b"</html>", b"IEND\xaeB`\x82"


def write_report(job: Job | str | os.PathLike[str]) -> Path | str:
    """Write `report.html` and its figures, unless they are up to date.

    Parameters
    ----------
    job
        A job that has been mapped, which is analysed first if need be. Or the folder that holds the
        results of another product's cube.

    Returns
    -------
    Where the report is.
    """
    if isinstance(job, Job):
        with Run(job) as run:
            run.output.claim(ReportProduct.names)
            bring_up_to_date(run, (*analysing.PRODUCTS, *PRODUCTS))
        return (job.folder / REPORT).address

    from chla_cloud.report.atlas import Atlas

    folder = place_of(job)
    if (folder / CUBE).exists():
        raise InputError(f"{folder} holds the results of a job. Give the job file, which names its samples.")
    require_results(folder)
    with holding(folder) as output:
        output.claim([REPORT, FIGURES])
        results = Results(folder)
        key = Key(METHOD, {"version": __version__}, {"the results": results.digest})
        if _state(folder, key).condition != "done":
            _store(output, key, Atlas(results), None)
    return (folder / REPORT).address


def require_results(folder: Place) -> None:
    if not (folder / ABOUT).exists():
        raise InputError(
            f"{folder} holds no results of this version of chla-cloud. Run `chla analyse` first."
        )


class ReportProduct:
    """It is drawn from what the products before it have stored, and fits no model."""

    name = "report"
    names = (REPORT, FIGURES, BACKDROP)

    def state(self, run: Run) -> State:
        if not (run.job.folder / ABOUT).exists():
            return State("missing")
        return _state(run.job.folder, _key(run))

    def update(self, run: Run) -> None:
        from chla_cloud.report.atlas import Atlas

        atlas = Atlas(Results(run.job.folder))
        _store(run.output, _key(run), atlas, _provenance(run, atlas))


PRODUCTS = (AssessmentProduct(), ReportProduct())


def _key(run: Run) -> Key:
    job, ran = run.job, last_run(run.job)
    assessed = stored_key(job.folder, AssessmentProduct.name) if job.samples else None
    searched, searched_by = ran.get("search", {}), ran.get("job", {})
    return Key(
        METHOD,
        settings={
            "version": __version__,
            "dates": [job.first_day, job.dates[1]],
            "matchup": job.matchup.model_dump(),
            "training.remove_outliers": job.training.remove_outliers,
        },
        inputs={
            "the results": Results(job.folder).digest,
            "the model's scores": scores_digest(job.folder) if job.samples else "",
            ASSESSED: assessed.digest if assessed else "",
            "what a fresh run would do otherwise": digest_of(ran.get("differences")),
            "the search": digest_of(
                searched_by.get("catalog"), searched_by.get("scenes", {}).get("max_cloud")
            ),
            "the scenes that were not used": digest_of(
                sorted(ran.get("failures", ())), searched.get("left_out"), searched.get("gaps")
            ),
        },
    )


def _state(folder: Place, key: Key) -> State:
    state = state_by_key(folder, ReportProduct.name, key, [REPORT, FIGURES])
    if state.condition == "done" and not ((folder / REPORT).read() or b"").rstrip().endswith(PAGE_END):
        return State("stale", (f"{REPORT} is cut short",))
    return state


def _store(output: Output, key: Key, atlas: "Atlas", provenance: "Provenance | None") -> None:
    from chla_cloud.report.page import render

    page, figures = render(atlas, provenance, _figures_that_stand(output.folder, key))
    with making(output, ReportProduct.name, key), output.stage() as stage:
        (stage / FIGURES).write_all(figures)
        (stage / REPORT).write(page.encode())
        output.replace(stage, [FIGURES, REPORT])


def _figures_that_stand(folder: Place, key: Key) -> dict[str, bytes]:
    """The analysis has drawn two maps, and a new pass does not change the figures of the samples."""
    from chla_cloud.report.accuracy import SAMPLE_FIGURES

    files = {name: f"maps/{name}.png" for name in ("mean", "trend")}
    old = stored_key(folder, ReportProduct.name)
    is_same_method = old and (old.method, old.settings.get("version")) == (METHOD, __version__)
    if old and is_same_method and old.inputs.get(ASSESSED) == key.inputs.get(ASSESSED):
        files |= {name: f"{FIGURES}/{name}.png" for name in SAMPLE_FIGURES}
    pictures = {name: (folder / file).read() or b"" for name, file in files.items()}
    return {name: picture for name, picture in pictures.items() if picture.endswith(PNG_END)}


def _provenance(run: Run, atlas: "Atlas") -> "Provenance":
    from chla_cloud.report.page import Provenance

    job, model = run.job, model_in_this_water(run.job)
    water, cube = WaterMask(job.folder / WATER), Cube(job.folder / CUBE)
    passes = describe_cube(job.folder)[0].coords.to_dataset().sel(time=atlas.results.days)
    samples = stored_samples(job.folder)
    return Provenance(
        job=job,
        model=model,
        grid=water.grid,
        recipe=cube.attributes["recipe"],
        water_km2=water.area_km2,
        passes=passes[["platform", "baseline", "scaling"]].to_dataframe(),
        simulated=bool(cube.attributes.get("simulated")) or model.simulated,
        last_run=last_run(job),
        samples=None if samples is None else atlas.results.zones.samples_in(samples),
        assessment=ModelAssessment.read(job.folder) if job.samples else None,
        advice=(StoredScores.read(job.folder) or StoredScores()).advice,
        # Among scattered ponds it would be a picture of the land, and cost more than all the rest.
        backdrop=None if atlas.frame.is_specks else _backdrop(run, water.grid),
    )


def _backdrop(run: Run, grid: Grid) -> bytes | None:
    """Made once for a grid. The report does without what cannot be read."""
    from PIL import Image

    stored, label = (run.job.folder / BACKDROP).read(), repr(grid).encode()
    try:
        with Image.open(io.BytesIO(stored or b"")) as image:
            image.load()
            if image.info.get("comment") == label:
                return stored
    except OSError:
        pass  # it is missing or cut short
    try:
        previews = choose_previews(run.listing.scenes)
    except (InputError, UnfinishedError):
        return None
    results = run.workers.run(read_preview, grid, previews, demand(run.listing))
    views = [(preview, view) for preview, view in results if not isinstance(view, ReadError)]
    if not views:
        return None
    file = io.BytesIO()
    Image.fromarray(compose(views)).save(file, "jpeg", quality=80, comment=label)
    if len(views) == len(previews):
        run.output.write(BACKDROP, file.getvalue())
    return file.getvalue()
