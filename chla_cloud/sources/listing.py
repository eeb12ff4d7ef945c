"""A job's search: which passes there are, and which items were left out and why."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import Enum, auto
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypedDict, overload

import numpy as np
import shapely

from chla_cloud.display import html_summary
from chla_cloud.errors import InputError, redact
from chla_cloud.job.dates import solar_day
from chla_cloud.job.job import Job
from chla_cloud.job.limits import MAX_ITEMS, MAX_PASSES, require_area, require_count
from chla_cloud.job.sensors import SENSORS
from chla_cloud.job.vectors import area_outline
from chla_cloud.sources.fetch import fetch_items
from chla_cloud.sources.footprints import item_footprint
from chla_cloud.sources.items import UnusableItem, item_time, resolve_item
from chla_cloud.sources.providers import find_provider
from chla_cloud.sources.scaling import UNOFFICIAL_BASELINE
from chla_cloud.sources.scenes import Pass, Scene

log = logging.getLogger(__name__)

GAP_DAYS = 120  # longer than a season


class Reason(Enum):
    """Why the search saw an item and left it out."""

    outside_area = auto()
    outside_dates = auto()
    unusable = auto()  # another sensor, Level-1, or no bands
    not_chosen = auto()  # by `scenes.include` or `scenes.exclude`
    superseded = auto()
    too_cloudy = auto()


class LeftOut(NamedTuple):
    reason: Reason
    words: str  # the same, for the user


class Summary(TypedDict):
    """A search as `chla search --json` and run.json give it."""

    passes: int
    items: int
    per_year: dict[int, dict[str, int]]  # passes, by season
    gaps: list[list[str]]  # first and last days
    left_out: dict[str, int]  # items, by reason


@dataclass(frozen=True, repr=False)
class Listing(Sequence[Pass]):
    """The passes of a job, in order of date."""

    job: Job
    area: shapely.Geometry
    passes: tuple[Pass, ...]
    left_out: dict[str, LeftOut]  # by item id

    def __len__(self) -> int:
        return len(self.passes)

    @overload
    def __getitem__(self, index: int) -> Pass: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Pass]: ...
    def __getitem__(self, index: int | slice) -> Pass | Sequence[Pass]:
        return self.passes[index]

    def __repr__(self) -> str:
        return f"<{len(self)} {self.job.sensor} passes, {len(self.left_out)} items left out>"

    def _repr_html_(self) -> str:
        summary = self.summary()
        facts = {
            str(year): ", ".join(f"{count} in {season}" for season, count in seasons.items())
            for year, seasons in summary["per_year"].items()
        }
        facts["gaps"] = "; ".join(map(" to ".join, summary["gaps"]))
        facts["left out"] = "; ".join(f"{count} {reason}" for reason, count in summary["left_out"].items())
        return html_summary(
            f"{len(self)} {self.job.sensor} passes, from {self[0].day} to {self[-1].day}", facts
        )

    @property
    def scenes(self) -> list[Scene]:
        return [scene for one_pass in self.passes for scene in one_pass.scenes]

    @property
    def gaps(self) -> list[tuple[date, date]]:
        """The stretches longer than a season that have no pass."""
        return gaps_between([one_pass.day for one_pass in self.passes], self.job)

    def over(self, outline: shapely.Geometry) -> list[Pass]:
        """The passes, less the scenes that miss a shape in longitude and latitude."""
        tree, entries = self._index
        met = (entries[position] for position in np.sort(tree.query(outline, "intersects")).tolist())
        return [Pass(day, tuple(scene for _, scene in own)) for day, own in groupby(met, itemgetter(0))]

    @cached_property
    def _index(self) -> tuple[shapely.STRtree, list[tuple[date, Scene]]]:
        entries = [(one_pass.day, scene) for one_pass in self.passes for scene in one_pass.scenes]
        return shapely.STRtree([scene.footprint for _, scene in entries]), entries

    @cached_property
    def bands(self) -> set[str]:
        """Those that any scene has."""
        return {band for scene in self.scenes for band in scene.sources}

    def common_bands(self, bands: Sequence[str]) -> list[str]:
        """Those of `bands` that most scenes have. A scene that lacks one fails when it is read."""
        scenes = self.scenes
        return [band for band in bands if 2 * sum(band in scene.sources for scene in scenes) >= len(scenes)]

    def require_bands(self, needed: Iterable[str], user: str) -> None:
        if missing := [band for band in needed if band not in self.bands]:
            raise InputError(
                f"No scene has the {', '.join(missing)} band, which {user} needs. Use other scenes or another "
                "model; if the band goes by another name, give that under `assets` in a provider file."
            )

    def summary(self) -> Summary:
        months = Counter((one_pass.day.year, one_pass.day.month) for one_pass in self.passes)
        per_year = {
            year: {
                season: sum(months[year, month] for month in members)
                for season, members in self.job.seasons.items()
            }
            for year in range(self.passes[0].day.year, self.passes[-1].day.year + 1)
        }
        return {
            "passes": len(self),
            "items": len(self.scenes),
            "per_year": per_year,
            "gaps": [[str(start), str(end)] for start, end in self.gaps],
            "left_out": dict(Counter(why.words for why in self.left_out.values()).most_common()),
        }


def gaps_between(days: Sequence[date], job: Job) -> list[tuple[date, date]]:
    """The stretches of the job's dates that are longer than a season and hold none of the days, which are in order."""
    one_day = timedelta(days=1)
    starts = [job.first_day, *(day + one_day for day in days)]
    ends = [*(day - one_day for day in days), min(job.last_day, date.today())]
    return [(start, end) for start, end in zip(starts, ends, strict=True) if (end - start).days >= GAP_DAYS]


def gaps_in_words(gaps: Iterable[tuple[date, date]]) -> str:
    return "No passes from " + ", nor from ".join(f"{start} to {end}" for start, end in gaps)


def search(job: Job) -> Listing:
    """Find the satellite passes over a job's area, without reading any pixels.

    Use it to see how many passes there are, and when, before a long run.

    Parameters
    ----------
    job : Job
        Its `catalog`, `area`, `dates`, `sensor` and `scenes` decide what is found.

    Returns
    -------
    Listing
        A sequence of passes, one a day at most, in order of date. Its `left_out` says why each of the other
        items that the catalog sent was not used.

    Raises
    ------
    InputError
        If no pass is found, or the catalog is not STAC.
    UnfinishedError
        If a server keeps failing. A search never returns only a part of what there is.
    """
    listing = list_passes(job)
    if listing.gaps:
        log.warning("%s in the catalog.", gaps_in_words(listing.gaps))
    return listing


def list_passes(job: Job) -> Listing:
    """The search without its warning of gaps, which a cube may fill with passes that the catalog has dropped."""
    area = area_outline(job.area)
    require_area(area, job.pixel_size)
    shapely.prepare(area)
    longitude = area.centroid.x
    left_out: dict[str, LeftOut] = {}
    by_day = defaultdict(list)
    for count, scene in enumerate(_scenes(job, area, longitude, left_out), start=1):
        by_day[solar_day(scene.time, longitude)].append(scene)
        require_count(count, MAX_ITEMS, "items")

    preferred = find_provider(job.catalog).collections.get(job.sensor, ())
    passes = []
    for day, scenes in sorted(by_day.items()):
        allowed = [scene for scene in scenes if job.scenes.allow(day, scene.id)]
        newest = newest_versions(allowed, preferred)
        kept = [scene for scene in newest if scene.cloud_cover <= job.scenes.max_cloud]
        for remaining, reason in (
            (allowed, LeftOut(Reason.not_chosen, "not chosen by `scenes`")),
            (newest, LeftOut(Reason.superseded, "a duplicate of a newer product")),
            (kept, LeftOut(Reason.too_cloudy, f"over {job.scenes.max_cloud:g}% cloud")),
        ):
            for item_id in {scene.id for scene in scenes} - {scene.id for scene in remaining}:
                left_out.setdefault(item_id, reason)
        if kept:
            passes.append(Pass(day, tuple(kept)))

    require_count(len(passes), MAX_PASSES, "passes")
    listing = Listing(job, area, tuple(passes), left_out)
    if not passes:
        raise InputError(_why_empty(listing))
    return listing


def newest_versions(scenes: Iterable[Scene], preferred_collections: Sequence[str] = ()) -> list[Scene]:
    """Of one day's scenes, each tile's highest baseline, with every datastrip of it once. The rest are their twins."""
    rank = {name: -position for position, name in enumerate(preferred_collections)}
    by_tile = defaultdict(list)
    for scene in scenes:
        by_tile[scene.platform, scene.tile].append(scene)
    kept: list[Scene] = []
    for versions in by_tile.values():
        versions.sort(
            key=lambda scene: (
                _baseline_rank(scene),
                scene.processed,
                rank.get(scene.collection, 0),
                scene.id,
            )
        )
        baseline = _baseline_rank(versions[-1])
        newest = {scene.strip: scene for scene in versions if _baseline_rank(scene) == baseline}
        others = [scene for scene in reversed(versions) if scene is not newest.get(scene.strip)]
        for strip, scene in newest.items():
            # Processing again may shift a datastrip's name, but not its place.
            twins = tuple(
                other
                for other in others
                if other.strip == strip
                or (other.footprint & scene.footprint).area > 0.9 * scene.footprint.area
            )
            # Any other missing band shows when it is read, but without this one the masks would only be poorer.
            best, *rest = sorted(
                (scene, *twins), key=lambda one: not one.sources.keys() & {"scl", "qa_pixel"}
            )
            kept.append(replace(best, twins=tuple(rest)) if rest else best)
    return sorted(set(kept), key=lambda scene: (scene.time, scene.id))


def _baseline_rank(scene: Scene) -> str:
    # Landsat's tiers are no order of versions: the time of processing decides there.
    return scene.baseline if scene.baseline[:1].isdigit() and scene.baseline != UNOFFICIAL_BASELINE else ""


def _scenes(
    job: Job, area: shapely.Geometry, longitude: float, left_out: dict[str, LeftOut]
) -> Iterator[Scene]:
    provider = find_provider(job.catalog)
    seen = set()
    for item, base in fetch_items(provider, job.sensor, area, job.first_day, job.last_day):
        try:
            if (item.get("collection"), item["id"]) in seen:
                continue
            seen.add((item.get("collection"), item["id"]))
            footprint = item_footprint(item)
            if footprint is not None and not area.intersects(footprint):
                left_out[item["id"]] = LeftOut(Reason.outside_area, "outside the area")
            elif not job.first_day <= solar_day(item_time(item), longitude) <= job.last_day:
                left_out[item["id"]] = LeftOut(Reason.outside_dates, "outside the dates")
            else:
                yield resolve_item(item, SENSORS[job.sensor], provider, base, footprint, job.pixel_size)
        except UnusableItem as reason:
            left_out[item["id"]] = LeftOut(Reason.unusable, str(reason))
        except (
            KeyError,
            TypeError,
            ValueError,
            AttributeError,
            IndexError,
            shapely.errors.ShapelyError,
        ) as error:
            raise InputError(
                f"Item {item.get('id', 'without an id')} of {redact(base)} is not a valid STAC item "
                f"({type(error).__name__}: {redact(error)}). Mend it or take it out of the catalog."
            ) from None


def _why_empty(listing: Listing) -> str:
    job, centre = listing.job, listing.area.centroid
    counts = Counter(why.words for why in listing.left_out.values())
    reasons = "; ".join(f"{count} {words}" for words, count in counts.most_common())
    return (
        f"No {job.sensor} scenes from {job.first_day} to {job.last_day} at longitude {centre.x:.2f}, "
        f"latitude {centre.y:.2f} in {redact(job.catalog)}"
        + (f" (items left out: {reasons})" if reasons else "")
        + ". Check the dates and the sensor, and that longitude and latitude are not swapped in the area."
    )
