"""Finding the fixed water of a tile from clear passes across the seasons and years."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from dask.system import CPU_COUNT

from chla_cloud.cpu_slots import computing, waiting
from chla_cloud.errors import ReadError
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.masks.spatial import grow
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.imagery.water.surface import Votes, cast_ballots, classify_surface
from chla_cloud.sources.scenes import Pass, demand

PASSES = 10  # that every pixel is looked at in
MIN_VIEWS = 5  # pixels that were clear in fewer are looked at in further passes
MAX_PASSES = 40

# Most areas are one task, so its passes are read side by side.
_LOOKERS = ThreadPoolExecutor(8 * CPU_COUNT)


class TileSurvey(NamedTuple):
    """What a worker needs to classify one tile. The arrays cover it with its shore margin."""

    tile: Window
    wanted: np.ndarray
    own_water: np.ndarray | None  # the user's, which takes the place of a vote
    passes: Sequence[Pass]


def spread_passes(passes: Sequence[Pass]) -> list[Pass]:
    """The clearest passes, ordered so that any first few span the seasons, years and swaths."""
    numbers: dict[object, int] = {}

    def groups(one_pass: Pass) -> list[int]:
        swath = frozenset((scene.tile, scene.extent) for scene in one_pass.scenes)
        keys = one_pass.day.month % 12 // 3, one_pass.day.year, swath
        return [numbers.setdefault(key, len(numbers)) for key in keys]

    members = np.array([groups(one_pass) for one_pass in passes], int).reshape(-1, 3)
    cloud, used = np.array([one_pass.cloud_cover / 20 for one_pass in passes]), np.zeros(len(numbers), int)
    chosen = []
    for _ in range(min(len(passes), MAX_PASSES)):
        best = int(np.argmin(cloud + used[members].sum(axis=1)))
        chosen.append(passes[best])
        cloud[best] = np.inf
        used[members[best]] += 1
    return chosen


def survey_tile(masking: Masking, survey: TileSurvey) -> tuple[np.ndarray, set[date]]:
    """The `Surface` of each pixel of a tile, and the days that could not be read."""
    unread: dict[date, ReadError] = {}
    window = survey.tile.padded(masking.reach.shore_margin)
    if survey.own_water is None:
        # Land just outside the area still makes a shore.
        voters = survey.wanted.astype("uint8")
        grow(voters, 1, masking.reach.shore_margin)
        water, land = _vote(masking, window, voters.view(bool), survey.passes, unread)
    else:
        water, land = survey.own_water, ~survey.own_water
    return classify_surface(water, land, survey.wanted, masking.reach)[survey.tile.within(window)], set(
        unread
    )


def _vote(
    masking: Masking,
    window: Window,
    voters: np.ndarray,
    passes: Sequence[Pass],
    unread: dict[date, ReadError],
) -> tuple[np.ndarray, np.ndarray]:
    votes = Votes(voters)
    for first, last in pairwise(_rounds(passes)):
        if not (undecided := votes.undecided(PASSES if first < PASSES else MIN_VIEWS)).any():
            break
        looks = [
            _LOOKERS.submit(_look, masking, window, undecided, one_pass) for one_pass in passes[first:last]
        ]
        with waiting():
            wait(looks)
        for tried, look in enumerate(looks, first):
            try:
                votes.add(look.result(), PASSES if tried < PASSES else MIN_VIEWS)
            except ReadError as error:
                # Other passes stand in for it; mapping it will report the failure.
                unread[passes[tried].day] = error
    if unread and len(unread) == len(passes):
        raise unread[passes[0].day]
    return votes.result()


def _rounds(passes: Sequence[Pass]) -> list[int]:
    """Where each round of passes begins. Two passes rule out most land, which is costly to read."""
    asked = demand(passes)
    if asked.connections:
        return [*range(len(passes) + 1)]
    return [0, *range(2, len(passes), 8 if asked.remote else 2), len(passes)]


def _look(masking: Masking, window: Window, undecided: np.ndarray, one_pass: Pass) -> np.ndarray:
    """One pass's ballot for each pixel."""
    with computing(), PassReader(one_pass, masking) as reader:
        padded, wanted = window.padded(reader.halo), np.pad(undecided, reader.halo)
        ballots = np.zeros(padded.shape, "uint8")
        for view in reader.views(padded, wanted, brief=True):
            cast_ballots(view.quality.ravel(), view.kinds.ravel(), wanted.ravel(), ballots.ravel())
    return ballots[window.within(padded)]
