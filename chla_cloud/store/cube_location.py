"""Where a cube's parts are, and whether all are there, while a run may be changing it."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple, TypeVar

from chla_cloud.errors import UnfinishedError
from chla_cloud.store.cube import FLAGS, Cube, list_days
from chla_cloud.store.journal import JOURNAL, pending_steps
from chla_cloud.store.places import ZARR_ROOT, Place
from chla_cloud.store.water_mask import WaterMask, raster_sizes
from chla_cloud.store.zarr_layout import CUBE, WATER, DamagedStoreError

Result = TypeVar("Result")


class CubeLocation(NamedTuple):
    """Where the cube's parts are at one moment. Until a change has ended, its new parts are read from its stage."""

    journal: bytes | None
    cube: Place
    records: Place
    revised: tuple[int, ...] = ()  # the slots whose values lie beside the records

    @classmethod
    def of(cls, folder: Place) -> "CubeLocation":
        journal = (folder / JOURNAL).read()
        sources = {step.target: folder / step.source for step in pending_steps(journal)}
        if CUBE in sources and (sources[CUBE] / ZARR_ROOT).exists():
            return cls(journal, sources[CUBE], sources[CUBE])
        if slots := [int(name.rpartition("/")[2]) for name in sources if name.startswith(f"{CUBE}/{FLAGS}/")]:
            return cls(journal, folder / CUBE, sources[f"{CUBE}/observed"].parent, tuple(slots))
        return cls(journal, folder / CUBE, folder / CUBE)


def undisturbed(
    folder: Place, before: CubeLocation, read: Callable[[CubeLocation], Result]
) -> tuple[Result, CubeLocation]:
    """Read again until nothing has changed meanwhile."""
    while True:
        try:
            result = read(before)
        except Exception:
            if (after := CubeLocation.of(folder)) == before:
                raise
        else:
            if (after := CubeLocation.of(folder)) == before:
                return result, after
        before = after


def damaged_days(folder: Place) -> list[date]:
    """The observed days whose files are not those that were written."""

    def find(at: CubeLocation) -> list[date]:
        cube = Cube(at.records)
        return [day for day in cube.damaged_days(at.cube) if cube.slot(day) not in at.revised]

    return undisturbed(folder, CubeLocation.of(folder), find)[0]


def has_whole_mask(folder: Place) -> bool:
    """Whether the cube's copy of the fixed mask lacks nothing, as far as water.zarr can tell."""

    def compare(at: CubeLocation) -> bool:
        try:
            water = WaterMask(folder / WATER)
        except DamagedStoreError:
            return True
        if water.digest != Cube(at.records).attributes["water_digest"]:
            return True
        own, original = (sum(raster_sizes(store / "surface").values()) for store in (at.cube, water.path))
        return own >= original

    return undisturbed(folder, CubeLocation.of(folder), compare)[0]


def require_whole(folder: Place) -> None:
    if not (folder / CUBE).exists():
        return
    if not has_whole_mask(folder):
        raise UnfinishedError(f"{folder / CUBE / 'surface'} is damaged. `chla map` makes it again.")
    if damaged := damaged_days(folder):
        raise UnfinishedError(
            f"In {folder / CUBE}, files of {list_days(damaged)} are missing or cut. "
            "`chla map` maps those days again."
        )
