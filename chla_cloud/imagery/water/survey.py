"""The vote on the fixed water: which passes have a say, and what they see."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date, timedelta
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import shapely
from dask.system import CPU_COUNT

from chla_cloud.cluster import Workers
from chla_cloud.cpu_slots import computing, waiting
from chla_cloud.errors import ReadError
from chla_cloud.imagery.boxes import boxes_round
from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.masks.spatial import grow
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.imagery.water.surface import (
    RECENT_VIEWS,
    Votes,
    cast_ballots,
    classify_surface,
    surface_margin,
)
from chla_cloud.imagery.water.surface_map import Cells, SurfaceMap, pack_cells
from chla_cloud.imagery.water.user_masks import PolygonMask, open_user_mask
from chla_cloud.progress import with_progress
from chla_cloud.sources.listing import Listing
from chla_cloud.sources.scenes import Pass, demand

VOTE_METHOD = 2
PASSES = 10  # that every pixel is looked at in
MIN_VIEWS = 5  # pixels that were clear in fewer are looked at in further passes
MAX_PASSES = 40
TWO_YEARS = timedelta(days=730)
SURVEY_SIZE = 2 * TILE  # fewer source blocks are decoded twice than with single tiles

# Most areas are one task, so its passes are read side by side.
_LOOKERS = ThreadPoolExecutor(8 * CPU_COUNT)


class Site(NamedTuple):
    """A box of the grid to classify. The arrays cover `window`, which adds a margin to it."""

    box: Window
    window: Window
    wanted: np.ndarray
    voters: np.ndarray  # land just outside the area still makes a shore
    own_water: np.ndarray | None  # the user's, which takes the place of a vote


class TileSurvey(NamedTuple):
    tile: Window
    sites: list[Site]
    passes: Sequence[Pass]
    recent_from: date


class Outcome(NamedTuple):
    surfaces: SurfaceMap
    unread: set[date]  # other passes stood in for these
    failure: ReadError | None  # of a tile for which no pass could be read


def is_settled(passes: Sequence[Pass]) -> bool:
    """Whether there are enough passes, seasons and years for a mask that can stand for a year."""
    seasons = {_season(one_pass) for one_pass in passes}
    return len(passes) >= PASSES and len(seasons) >= 3 and passes[-1].day - passes[0].day >= TWO_YEARS


def voting_passes(passes: Sequence[Pass]) -> tuple[Pass, ...]:
    """All of a short record. Of a long one, those before its last year, so that they change once a year."""
    earlier = tuple(one_pass for one_pass in passes if one_pass.day.year < passes[-1].day.year)
    return earlier if is_settled(earlier) else tuple(passes)


def find_water(voting: Listing, masking: Masking, workers: Workers) -> Outcome:
    cells: Cells = {}
    unread: set[date] = set()
    failure = None
    area = PolygonMask(voting.area, masking.grid)
    tiles = _tiles_to_survey(area, masking)
    results = workers.run(survey_tile, masking, _surveys(tiles, area, voting, masking), demand(voting))
    for survey, result in with_progress(results, len(tiles), "Finding the water"):
        if isinstance(result, ReadError):
            failure = result
            unread.update(one_pass.day for one_pass in survey.passes)
            break
        cells |= result[0]
        unread |= result[1]
    return Outcome(SurfaceMap(masking.grid, cells), unread, failure)


def plan_surveys(voting: Listing, masking: Masking) -> Iterator[TileSurvey]:
    area = PolygonMask(voting.area, masking.grid)
    return _surveys(_tiles_to_survey(area, masking), area, voting, masking)


def _tiles_to_survey(area: PolygonMask, masking: Masking) -> list[Window]:
    margin = masking.reach.shore_margin
    return [tile for tile in masking.grid.tiles(SURVEY_SIZE) if area.meets(tile.padded(margin))]


def _surveys(
    tiles: list[Window], area: PolygonMask, voting: Listing, masking: Masking
) -> Iterator[TileSurvey]:
    grid, reach, settings = masking.grid, masking.reach, voting.job.mask
    own_water = open_user_mask(settings.water, grid) if settings.water else None
    excluded = open_user_mask(settings.exclude, grid) if settings.exclude else None
    margin = surface_margin(reach, grid.pixel_size)
    recent_from = date(voting[-1].day.year - 1, 1, 1)
    for tile in tiles:
        around = tile.padded(margin + reach.shore_margin)
        wanted = area.read(around)
        if excluded:
            wanted &= ~excluded.read(around)
        near = wanted.astype("uint8")
        grow(near, 1, reach.shore_margin)
        voters, water = near.view(bool), own_water.read(around) if own_water else None
        sites = []
        boxes = (boxes_round(voters[own.within(around)], own) for own in tile.split(TILE))
        for box in chain.from_iterable(boxes):
            part = box.padded(margin).within(around)
            own = None if water is None else water[part].copy()
            sites.append(Site(box, box.padded(margin), wanted[part].copy(), voters[part].copy(), own))
        passes = [] if own_water else spread_passes(voting.over(grid.outline(around)), recent_from)
        yield TileSurvey(tile, sites, passes, recent_from)


def spread_passes(passes: Sequence[Pass], recent_from: date) -> list[Pass]:
    """The clearest passes, ordered so that any first few span the seasons, years and swaths.

    Recent ones come first: what is land in two of those needs no further look.
    """
    numbers: dict[object, int] = {}

    def groups(one_pass: Pass) -> list[int]:
        swath = frozenset((scene.tile, scene.extent) for scene in one_pass.scenes)
        return [
            numbers.setdefault(key, len(numbers)) for key in (_season(one_pass), one_pass.day.year, swath)
        ]

    members = np.array([groups(one_pass) for one_pass in passes], int).reshape(-1, 3)
    cloud, used = np.array([one_pass.cloud_cover / 20 for one_pass in passes]), np.zeros(len(numbers), int)
    is_old = np.array([one_pass.day < recent_from for one_pass in passes], bool)
    chosen: list[Pass] = []
    for _ in range(min(len(passes), MAX_PASSES)):
        penalty = cloud + used[members].sum(axis=1)
        if len(chosen) < RECENT_VIEWS:
            penalty[is_old] += 1000
        best = int(np.argmin(penalty))
        chosen.append(passes[best])
        cloud[best] = np.inf
        used[members[best]] += 1
    return chosen


def _season(one_pass: Pass) -> int:
    return one_pass.day.month % 12 // 3


def survey_tile(masking: Masking, survey: TileSurvey) -> tuple[Cells, set[date]]:
    """The `Surface` of a tile, and the days that could not be read."""
    votes = [Votes(site.voters) for site in survey.sites]
    unread = _vote(masking, survey, votes)
    # Some products blank their land. What those never show is land.
    blanked = [scene.footprint for one in survey.passes for scene in one.scenes if scene.land_is_blank]
    covered = PolygonMask(shapely.union_all(blanked), masking.grid) if blanked else None
    pieces = []
    for site, own_votes in zip(survey.sites, votes, strict=True):
        water, land = own_votes.result() if site.own_water is None else (site.own_water, ~site.own_water)
        if covered:
            land |= ~water & covered.read(site.window)
        surface = classify_surface(
            water, land & site.voters, site.wanted, masking.reach, masking.grid.pixel_size
        )
        pieces.append((site.box, surface[site.box.within(site.window)]))
    return pack_cells(pieces), unread


def _vote(masking: Masking, survey: TileSurvey, votes: list[Votes]) -> set[date]:
    passes, unread = survey.passes, {}
    for first, last in pairwise(_rounds(passes)):
        undecided = [own.undecided(_views(first), recent=True) for own in votes]
        if not any(pixels.any() for pixels in undecided):
            break
        looks = [_LOOKERS.submit(_look, masking, survey.sites, undecided, one) for one in passes[first:last]]
        with waiting():
            wait(looks)
        for tried, look in enumerate(looks, first):
            day = passes[tried].day
            try:
                ballots = look.result()
            except ReadError as error:
                unread[day] = error  # mapping it will report the failure
                continue
            for own, own_ballots in zip(votes, ballots, strict=True):
                own.add(own_ballots, _views(tried), recent=day >= survey.recent_from)
    if unread and len(unread) == len(passes):
        raise unread[passes[0].day]
    return set(unread)


def _views(tried: int) -> int:
    return PASSES if tried < PASSES else MIN_VIEWS


def _rounds(passes: Sequence[Pass]) -> list[int]:
    """Where each round of passes begins. Two passes rule out most land, which is costly to read."""
    asked = demand(passes)
    if asked.connections:
        return [*range(len(passes) + 1)]
    # Each round waits for a server several times, and after the first ten passes few pixels are left to read.
    starts = (2, PASSES, (PASSES + MAX_PASSES) // 2) if asked.remote else range(2, MAX_PASSES, 2)
    return [0, *(start for start in starts if start < len(passes)), len(passes)]


def _look(
    masking: Masking, sites: list[Site], undecided: list[np.ndarray], one_pass: Pass
) -> list[np.ndarray]:
    """One pass's ballot for each pixel of each site."""
    cast = []
    with computing(), PassReader(one_pass, masking) as reader:
        windows = [site.window for site, pixels in zip(sites, undecided, strict=True) if pixels.any()]
        reader.open_files(windows)
        reader.expect(windows)
        for site, pixels in zip(sites, undecided, strict=True):
            padded, wanted = site.window.padded(reader.halo), np.pad(pixels, reader.halo)
            ballots = np.zeros(padded.shape, "uint8")
            for view in reader.views(padded, wanted, brief=True):
                cast_ballots(view.quality.ravel(), view.kinds.ravel(), wanted.ravel(), ballots.ravel())
            cast.append(ballots[site.window.within(padded)])
    return cast
