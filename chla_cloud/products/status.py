"""What is done, failed and stale in a job's output. It changes nothing, so it may be asked during a run."""

from typing import Any

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.job.job import Job
from chla_cloud.products.chain import derived_products
from chla_cloud.products.daily_cube import changes, cube_recipe, is_being_rebuilt, passes_due
from chla_cloud.products.run import Run, last_run
from chla_cloud.store.cube import Cube
from chla_cloud.store.cube_reader import Whereabouts
from chla_cloud.store.output import STAGES, explaining


def status(job: Job) -> dict[str, Any]:
    """The state of the `cube`, the `analysis` and the `report`, and the passes that are `due` or have `failed`."""
    with Run(job) as run, explaining(job.folder, InputError, "Check `output` and your credentials.", "read"):
        folder, calibration = job.folder, run.calibration
        ran = last_run(job)
        recipe = cube_recipe(job, calibration.model_name)
        records = Whereabouts.of(folder).records
        cube = Cube(records) if records.exists() else None
        observed = cube.observed() if cube else {}
        state: dict[str, Any] = {
            "cube": "missing",
            "observed": len(observed),
            "last_day": str(max(observed)) if observed else None,
            "due": None,
            "excluded": [],
            "failed": ran.get("failures", {}),
            "changed": changes(cube, recipe) if cube else [],
            "rebuilding": is_being_rebuilt(folder, recipe),
            "busy_or_interrupted": (folder / STAGES).exists(),
            "last_run": ran.get("finished"),
        }
        try:
            due, excluded = passes_due(run.listing, observed)
            state |= {"due": [str(one.day) for one in due], "excluded": list(map(str, excluded))}
            if not state["rebuilding"]:
                state["failed"] = {day: why for day, why in state["failed"].items() if day in state["due"]}
        except UnfinishedError as error:
            state["search_error"] = str(error)
        if cube:
            is_stale = state["due"] or state["excluded"] or state["changed"] or state["rebuilding"]
            state["cube"] = "stale" if is_stale else "unknown" if state["due"] is None else "done"
        earlier = "done" if observed else "missing"
        for product in derived_products():
            if earlier == "done":
                earlier = product.state(run).condition
                state[product.name] = earlier
            else:
                state[product.name] = "stale" if (folder / product.names[0]).exists() else "missing"
        return state
