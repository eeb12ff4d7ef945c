"""The passes that a job's cube should hold: those that the catalog lists, and those that it has dropped."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property

import shapely

from chla_cloud.sources.listing import Listing, Reason
from chla_cloud.sources.providers import find_provider
from chla_cloud.sources.scenes import Pass, Scene
from chla_cloud.store.output import Output
from chla_cloud.store.scene_log import LoggedScene, Stamp, read_log, stamp_of, write_log

COVERED = 0.9  # of a scene's part of the area: footprints are drawn loosely
REJECTIONS = (Reason.not_chosen, Reason.too_cloudy, Reason.outside_dates, Reason.outside_area)

Held = Mapping[date, list[str]]  # the items of each day


class JobPasses:
    """A pass that was mapped stays until the job itself rules it out.

    Attributes
    ----------
    listing
        The search's, with the scenes that it no longer finds put back from their recorded links.
    unlisted
        The days that have such a scene.
    unlinked
        The days among those that cannot be mapped again, because their links were never recorded.
    irreplaceable
        Those, and the mapped days outside the job's dates that have no links either.
    ruled_out
        The mapped days with a scene that the job's dates or `scenes` now reject.
    """

    def __init__(self, found: Listing, mapped: Held | None) -> None:
        """`mapped` is None where there is no cube, and so no past."""
        self.job, self._found = found.job, found
        self._log = {} if mapped is None else read_log(self.job.folder, self.job.sensor)
        self.unlisted: set[date] = set()
        self.unlinked: set[date] = set()
        self.ruled_out: set[date] = set()
        self.by_day = {one_pass.day: one_pass for one_pass in found}
        logged = {day: list(scenes) for day, scenes in self._log.items()}
        for day, item_ids in {**logged, **(mapped or {})}.items():
            if self.job.first_day <= day <= self.job.last_day:
                self._put_back(day, item_ids)
            else:
                self.ruled_out.add(day)
        outside = {day for day in mapped or () if not self.job.first_day <= day <= self.job.last_day}
        self.irreplaceable = self.unlinked | (outside - self._log.keys())
        self.by_day = dict(sorted(self.by_day.items()))
        self.listing = replace(found, passes=tuple(self.by_day.values()))

    def _put_back(self, day: date, item_ids: list[str]) -> None:
        listed = self.by_day[day].scenes if day in self.by_day else ()
        new = [scene for scene in listed if scene.id not in item_ids]
        kept, lacks_links = [], False
        for item_id in sorted(set(item_ids) - {scene.id for scene in listed}):
            left_out, logged = self._found.left_out.get(item_id), self._log.get(day, {}).get(item_id)
            if not self.job.scenes.allow(day, item_id) or (left_out and left_out.reason in REJECTIONS):
                self.ruled_out.add(day)
            elif left_out and left_out.reason is Reason.superseded:
                continue
            elif logged is None:
                lacks_links = True
            elif not self._is_allowed(scene := logged.scene(find_provider(self.job.catalog))):
                self.ruled_out.add(day)
            elif not self._is_covered(scene, new):
                kept.append(scene)
        if lacks_links and not new and day not in self.ruled_out:
            self.unlisted.add(day)
            self.unlinked.add(day)
            self.by_day.pop(day, None)
        elif kept:
            self.unlisted.add(day)
            self.by_day[day] = Pass(day, tuple(sorted([*listed, *kept], key=lambda one: (one.time, one.id))))

    def _is_allowed(self, scene: Scene) -> bool:
        return scene.cloud_cover <= self.job.scenes.max_cloud and self._found.area.intersects(scene.footprint)

    def _is_covered(self, scene: Scene, others: list[Scene]) -> bool:
        """A product that was made again, or comes from another catalog, has another name."""
        if not others:
            return False
        seen = scene.footprint.intersection(self._found.area)
        return (
            seen.intersection(shapely.union_all([one.footprint for one in others])).area
            >= COVERED * seen.area
        )

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        """By item. What cannot be seen now is as it was."""
        stamps = {}
        for day, one_pass in self.by_day.items():
            for scene in one_pass.scenes:
                logged = self._log.get(day, {}).get(scene.id)
                stamps[scene.id] = (logged.stamp if logged else {}) | stamp_of(scene)
        return stamps

    def is_corrected(self, day: date) -> bool:
        """Whether a scene's files, scale or offset have changed since the day was mapped."""
        return any(
            not logged.stamp.items() <= self.stamps[item_id].items()
            for item_id, logged in self._log.get(day, {}).items()
            if item_id in self.stamps
        )

    def is_as_mapped(self, day: date, item_ids: list[str]) -> bool:
        if day in self.unlinked:
            return True
        return day in self.by_day and self.by_day[day].item_ids == item_ids and not self.is_corrected(day)

    def due(self, held: Held) -> list[Pass]:
        """What a cube that holds these days must map."""
        return [one for day, one in self.by_day.items() if not self.is_as_mapped(day, held.get(day, []))]

    def unwanted(self, held: Held) -> list[date]:
        """What it must take out, perhaps to map it again from fewer scenes."""
        return [
            day
            for day, item_ids in held.items()
            if not self.is_as_mapped(day, item_ids) and (day in self.ruled_out or day not in self.by_day)
        ]

    def unlogged(self, held: Held) -> list[date]:
        """The held days whose links are known but not recorded."""
        return [
            day
            for day, item_ids in held.items()
            if day in self.by_day
            and set(item_ids) <= set(self.by_day[day].item_ids)
            and set(item_ids) != self._log.get(day, {}).keys()
        ]

    def record_links(self, output: Output, held: Held, just_mapped: Collection[date] = ()) -> None:
        changed = {
            day: {
                scene.id: LoggedScene.of(scene, self.stamps[scene.id])
                for scene in self.by_day[day].scenes
                if scene.id in held[day]
            }
            for day in {*self.unlogged(held), *(held.keys() & set(just_mapped))}
        }
        self._log |= changed
        write_log(output, self.job.sensor, self._log, changed)
