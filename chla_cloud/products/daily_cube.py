"""The daily cube: it holds the job's passes, mapped under one mask with one model."""

import logging
from collections.abc import Collection
from datetime import date

from chla_cloud.products import rebuilding
from chla_cloud.products.key import State
from chla_cloud.products.losses import pass_losses
from chla_cloud.products.mapping import map_passes
from chla_cloud.products.rebuilding import REBUILDING, is_being_rebuilt, readable_cube
from chla_cloud.products.recipe import refuse_changes
from chla_cloud.products.run import Run
from chla_cloud.products.water import mask_is_whole, mended_mask, vote_again, vote_is_due, water_mask
from chla_cloud.store.cube import Cube, CubeWriter, list_days
from chla_cloud.store.cube_location import CubeLocation, damaged_days
from chla_cloud.store.output import Output
from chla_cloud.store.scene_log import SCENES
from chla_cloud.store.set_aside import SET_ASIDE, SetAside
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, WATER, DamagedStoreError

log = logging.getLogger(__name__)


class DailyCube:
    """The fixed mask belongs to this product, because the two are only ever replaced together."""

    name = "cube"
    names = (CUBE, WATER)

    def state(self, run: Run) -> State:
        folder = run.job.folder
        path = CubeLocation.of(folder).records
        if not path.exists():
            return State("missing")
        if run.reprocess:
            return State("stale", ("--reprocess",))
        try:
            cube = Cube(path)
            held = cube.observed()
        except DamagedStoreError as error:
            return State("stale", (str(error),))
        reasons = run.recipe.cube_changes(cube)
        if is_being_rebuilt(run):
            reasons.append("a new cube is being built beside it")
        if reasons:
            return State("stale", tuple(reasons))
        for days, words in (
            ([one_pass.day for one_pass in run.passes.due(held)], "to map"),
            (run.passes.unwanted(held), "to take out"),
            (run.passes.unlinked & SetAside(folder).fitting(cube).keys() - held.keys(), "to take back"),
            (damaged_days(folder), "damaged"),
        ):
            if days:
                reasons.append(f"{words}: {list_days(days)}")
        if cube.damaged_axes():
            reasons.append("its coordinates are damaged")
        if not mask_is_whole(folder, cube):
            reasons.append("the water mask is damaged")
        elif vote_is_due(run, WaterMask(folder / WATER), _whole_days(run, cube)):
            reasons.append("the water mask has not been held against the job's passes")
        if rebuilding.is_left_over(folder) or run.passes.unlogged(held) or not cube.is_current_format:
            reasons.append("its records are not complete")
        return State("stale", tuple(reasons)) if reasons else State("done")

    def update(self, run: Run) -> None:
        output = run.output
        output.within(REBUILDING)  # finishes what a dead rebuild had begun
        if rebuilding.is_left_over(output.folder):
            rebuilding.clear_rebuild(output)
        is_first = not (output.folder / CUBE).exists()
        if is_first:  # a cube that was deleted leaves no past
            output.delete(SCENES)
            output.delete(SET_ASIDE)
        if run.reprocess:
            rebuilding.refuse_to_lose_passes(run)
        if is_being_rebuilt(run):
            log.info("Going on with the new cube that an earlier run began.")
        elif run.reprocess:
            rebuilding.begin_reprocess(run)
        elif is_first:
            water = water_mask(run)
            rebuilding.start_cube(run, output, water, run.calibration.model(water))
        else:
            cube = Cube(output.folder / CUBE)
            refuse_changes(run.recipe.cube_changes(cube), cube)
            _prepare(run, output)
            _succeed_if_needed(run, _whole_days(run, cube))
        _fill_new_or_old(run)
        # A voter that could not be read may have been since, and a successor may have been begun long ago.
        if (
            run.progress.in_place
            and not is_being_rebuilt(run)
            and _succeed_if_needed(run, run.progress.mapped)
        ):
            _fill_new_or_old(run)


def _whole_days(run: Run, cube: Cube) -> set[date]:
    return {day for day, item_ids in cube.observed().items() if run.passes.is_as_mapped(day, item_ids)}


def _succeed_if_needed(run: Run, readable: Collection[date]) -> bool:
    """Begin a successor if the mask must change, or if there are passes before the cube's first day."""
    cube, water = Cube(run.job.folder / CUBE), WaterMask(run.job.folder / WATER)
    new_mask = vote_again(run, water, _whole_days(run, cube)) if vote_is_due(run, water, readable) else None
    if new_mask or min(run.passes.by_day, default=date.max) < cube.first_day:
        rebuilding.begin_successor(run, cube, new_mask)
        return True
    return False


def _fill_new_or_old(run: Run) -> None:
    """While a successor cannot take its place, the old cube is kept up to date, if it still fits the job."""
    if is_being_rebuilt(run):
        _prepare(run, run.output.within(REBUILDING))
        if _finish_successor(run):
            return
        old = readable_cube(run.job.folder)
        if not old or run.recipe.cube_changes(old):
            run.progress.in_place = False
            return
        _prepare(run, run.output)
    cube = _fill(run, run.output, None)
    run.passes.record_links(run.output, cube.observed(), run.progress.mapped)


def _finish_successor(run: Run) -> bool:
    """Fill it, and put it in the old cube's place unless that would lose a scene."""
    output, old = run.output, readable_cube(run.job.folder)
    keeps_model = rebuilding.keeps_model(output.folder)
    if not keeps_model:
        rebuilding.refuse_to_lose_passes(run)
    new = _fill(run, output.within(REBUILDING), old if keeps_model else None)
    held, failed = new.observed(), run.progress.failed
    if old:
        at_risk = (failed.keys() | run.passes.unlinked) & old.records.keys()
        lost = {day for day in at_risk if not set(old.records[day].ids) <= set(held.get(day, ()))}
    else:
        lost = failed.keys() & run.passes.unlisted
    if not lost:
        output.replace(output.folder / REBUILDING, [WATER, CUBE])
        run.passes.record_links(output, held, run.progress.mapped)
        if not keeps_model:
            output.delete(SET_ASIDE)
        rebuilding.clear_rebuild(output)
        return True
    run.progress.mapped.clear()
    if keeps_model and (gone := lost & run.passes.unlisted):
        difference = f"A new vote would change the water mask. It is kept: {list_days(gone)} cannot be read."
        vote = WaterMask(output.folder / REBUILDING / WATER).vote
        WaterMask(output.folder / WATER).record_vote(vote._replace(unread=(), difference=difference))
        rebuilding.clear_rebuild(output)
        run.progress.failed.clear()
    else:
        run.progress.is_waiting = True
    return False


def _prepare(run: Run, output: Output) -> None:
    """Bring a cube to the current format, mend its mask, and take out what is damaged or no longer wanted."""
    cube, is_in_place = CubeWriter(output), output is run.output
    if not cube.is_current_format:
        cube.migrate({"recipe": run.recipe.migrated(cube), "simulated": int(rebuilding.is_simulated(run))})
        cube = CubeWriter(output)
    cube.mend_axes()
    mended_mask(output, cube)
    if is_in_place:
        run.passes.record_links(output, cube.observed())
    if damaged := cube.damaged_days():
        log.warning("Files of %s are missing or cut. Those days are mapped again.", list_days(damaged))
        cube.withdraw(damaged)
        for day in run.passes.unlinked.intersection(damaged):
            run.progress.failed[day] = "its files are damaged, and the catalog no longer lists it"
    if unwanted := run.passes.unwanted(cube.observed()):
        if is_in_place:
            log.info("Taking out %d passes that the job no longer asks for.", len(unwanted))
            SetAside(output.folder).add(output, cube, unwanted)
            run.progress.withdrawn.update(unwanted)
        cube.withdraw(unwanted)


def _fill(run: Run, output: Output, predecessor: Cube | None) -> CubeWriter:
    """Give a cube the days that it lacks: by copying them if they were mapped alike before, else by mapping."""
    cube, passes, set_aside = CubeWriter(output), run.passes, SetAside(run.job.folder)
    is_in_place = output is run.output
    stored = set_aside.fitting(cube) if is_in_place or predecessor else {}
    if predecessor and predecessor.signature == cube.signature:
        stored |= {day: predecessor.stored_day(day) for day in predecessor.records}
    reusable = {
        day: own
        for day, own in stored.items()
        if day >= cube.first_day and day not in cube.records and passes.is_as_mapped(day, own.record.ids)
    }
    cube.adopt({day: own for day, own in reusable.items() if own.is_whole()})
    due = [one_pass for one_pass in passes.due(cube.observed()) if one_pass.day >= cube.first_day]
    if due:
        log.info("Mapping %d of %d passes.", len(due), len(passes.listing))
        failed = map_passes(cube, WaterMask(output.folder / WATER).surfaces, run.job, due, run.workers)
        mapped = [one_pass for one_pass in due if one_pass.day not in failed]
        run.progress.note(mapped=[one_pass.day for one_pass in mapped], failed=failed)
        for sentence in pass_losses(cube.records, mapped):
            log.warning("%s", sentence)
    if is_in_place:
        set_aside.remove(output, _whole_days(run, cube))
    return cube
