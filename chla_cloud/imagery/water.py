"""Finding the fixed water of a tile from clear passes across the seasons and years."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chla_cloud.catalog.scenes import Pass
from chla_cloud.errors import ReadError
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.masks.spatial import grow
from chla_cloud.masks.surface import Votes, classify_surface

PASSES = 10  # that every pixel is looked at in
MIN_VIEWS = 5  # pixels that were clear in fewer are looked at in further passes
MAX_PASSES = 40


class TileSurvey(NamedTuple):
    """What a worker needs to classify one tile. The arrays cover it with its shore margin."""

    tile: Window
    wanted: np.ndarray
    own_water: np.ndarray | None  # the user's, which takes the place of a vote
    passes: Sequence[Pass]


def spread_passes(passes: Sequence[Pass]) -> list[Pass]:
    """The clearest passes, ordered so that any first few span the seasons, years and swaths."""
    remaining = list(passes)
    chosen: list[Pass] = []
    used: Counter[object] = Counter()

    def groups(one_pass: Pass) -> tuple[object, ...]:
        swath = frozenset((scene.tile, round(scene.footprint.area, 1)) for scene in one_pass.scenes)
        return one_pass.day.month % 12 // 3, one_pass.day.year, swath

    keys = {one_pass.day: (one_pass.cloud_cover / 20, groups(one_pass)) for one_pass in passes}
    while remaining and len(chosen) < MAX_PASSES:
        costs = [keys[p.day][0] + sum(used[group] for group in keys[p.day][1]) for p in remaining]
        chosen.append(remaining.pop(int(np.argmin(costs))))
        used.update(keys[chosen[-1].day][1])
    return chosen


def survey_tile(masking: Masking, survey: TileSurvey) -> np.ndarray:
    """The `Surface` of each pixel of a tile."""
    window = survey.tile.padded(masking.reach.shore_margin)
    if survey.own_water is None:
        # Land just outside the area still makes a shore.
        voters = survey.wanted.astype("uint8")
        grow(voters, 1, masking.reach.shore_margin)
        water, land = _vote(masking, window, voters.view(bool), survey.passes)
    else:
        water, land = survey.own_water, ~survey.own_water
    return classify_surface(water, land, survey.wanted, masking.reach)[survey.tile.within(window)]


def _vote(
    masking: Masking, window: Window, voters: np.ndarray, passes: Sequence[Pass]
) -> tuple[np.ndarray, np.ndarray]:
    votes = Votes(window.shape)
    errors = []
    for tried, one_pass in enumerate(passes):
        undecided = voters & votes.undecided(PASSES if tried < PASSES else MIN_VIEWS)
        if not undecided.any():
            break
        try:
            with PassReader(one_pass, masking) as reader:
                padded = window.padded(reader.halo)
                core, wanted = window.within(padded), np.pad(undecided, reader.halo)
                for view in reader.views(padded, wanted, brief=True):
                    wanted[core] = votes.add(view.quality[core], view.kinds[core], wanted[core])
        except ReadError as error:
            errors.append(error)  # other passes stand in for it; mapping it will report the failure
    if errors and len(errors) == len(passes):
        raise errors[0]
    return votes.result()
