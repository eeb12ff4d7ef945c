"""What is done, failed and stale in a job's output. It changes nothing, so it may be asked during a run."""

from typing import Any

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.job.job import Job
from chla_cloud.products.chain import CUBE_PRODUCT, derived_products
from chla_cloud.products.key import State
from chla_cloud.products.rebuilding import is_being_rebuilt
from chla_cloud.products.run import Run, last_run
from chla_cloud.store.cube import Cube
from chla_cloud.store.cube_location import CubeLocation, damaged_days, has_whole_mask
from chla_cloud.store.output import STAGES, explaining

FAILURES_SHOWN = 20


def status(job: Job) -> dict[str, Any]:
    """Say what the next run of a job would do.

    Returns
    -------
    dict
        `cube`, `analysis` and `report` are "missing", "stale" or "done"; the cube is "unknown" if the search fails.
        `reasons` says why each is stale. `due`, `excluded` and `damaged` list days, and `failed` gives a cause for
        each. `changed` names the settings that need `--reprocess`. `differences` are those of the last run.
    """
    with Run(job) as run, explaining(job.folder, InputError, "Check `output` and your credentials.", "read"):
        facts = _facts(run)
        states = {CUBE_PRODUCT.name: _cube_state(run, facts)}
        can_ask = facts["observed"] and not facts["damaged"] and _has_whole_frame(run)
        inherited: tuple[str, ...] = ()  # from the first product that is out of date
        for product in derived_products():
            if can_ask:
                state = states[product.name] = product.state(run)
                can_ask = state.condition == "done"
                inherited = state.reasons or (f"the {product.name} is {state.condition}",)
            elif (job.folder / product.names[0]).exists():
                states[product.name] = State("stale", inherited)
            else:
                states[product.name] = State("missing")
    reasons = {name: list(state.reasons) for name, state in states.items() if state.reasons}
    return {name: state.condition for name, state in states.items()} | facts | {"reasons": reasons}


def _has_whole_frame(run: Run) -> bool:
    folder = run.job.folder
    return has_whole_mask(folder) and not Cube(CubeLocation.of(folder).records).damaged_axes()


def _facts(run: Run) -> dict[str, Any]:
    folder, ran = run.job.folder, last_run(run.job)
    records = CubeLocation.of(folder).records
    cube = Cube(records) if records.exists() else None
    observed = cube.observed() if cube else {}
    facts: dict[str, Any] = {
        "observed": len(observed),
        "last_day": str(max(observed)) if observed else None,
        "due": None,
        "excluded": [],
        "damaged": [str(day) for day in damaged_days(folder)] if cube else [],
        "failed": ran.get("failures", {}),
        "changed": run.recipe.cube_changes(cube) if cube else [],
        "differences": ran.get("differences", []),
        "rebuilding": is_being_rebuilt(run),
        "busy_or_interrupted": (folder / STAGES).exists(),
        "last_run": ran.get("finished"),
    }
    try:
        facts["due"] = [str(one_pass.day) for one_pass in run.passes.due(observed)]
    except UnfinishedError as error:
        return facts | {"search_error": str(error)}
    facts["excluded"] = [str(day) for day in run.passes.unwanted(observed)]
    if not facts["rebuilding"]:
        facts["failed"] = {day: why for day, why in facts["failed"].items() if day in facts["due"]}
    return facts


def _cube_state(run: Run, facts: dict[str, Any]) -> State:
    if "search_error" not in facts:
        return CUBE_PRODUCT.state(run)
    if not CubeLocation.of(run.job.folder).records.exists():
        return State("missing")
    return State("stale" if facts["changed"] or facts["rebuilding"] or facts["damaged"] else "unknown")


def status_in_words(state: dict[str, Any]) -> str:
    last = f", the last on {state['last_day']}" if state["last_day"] else ""
    lines = [f"Cube: {state['cube']}. It holds {state['observed']} passes{last}."]
    if state["changed"]:
        lines.append(f"  The job's {' and '.join(state['changed'])} changed: it needs --reprocess.")
    reasons = [reason for reason in state["reasons"].get("cube", ()) if reason not in state["changed"]]
    lines += [f"  {reason[0].upper()}{reason[1:]}." for reason in reasons]
    if state["cube"] == "missing" and state["due"]:
        lines.append(f"  To map: {len(state['due'])} passes.")
    if "search_error" in state:
        lines.append(f"  {state['search_error']}")
    lines += [f"  Failed on {day}: {why}" for day, why in list(state["failed"].items())[:FAILURES_SHOWN]]
    lines += [f"  {difference}" for difference in state["differences"]]
    for name in ("analysis", "report"):
        why = f" ({'; '.join(state['reasons'][name])})" if name in state["reasons"] else ""
        lines.append(f"{name.capitalize()}: {state[name]}{why}.")
    lines.append(f"Last run: {state['last_run'] or 'none has ended'}.")
    if state["busy_or_interrupted"]:
        lines.append("A run is writing now, or was interrupted.")
    return "\n".join(lines)
