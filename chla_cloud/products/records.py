"""A record to analyse, read a region at a time: our cube, or somebody else's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import UnfinishedError
from chla_cloud.imagery.water.surface import is_mapped, is_water
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.models.validation import Validation
from chla_cloud.products.key import digest_of
from chla_cloud.products.validating import model_in_this_water
from chla_cloud.stats.evidence import calibrated_months, with_evidence
from chla_cloud.stats.geography import Geography, Pixels, Slices
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.monthly import BYTES_A_MONTH, month_numbers
from chla_cloud.stats.pass_block import Circumstances, Passes, field_passes, flagged_passes
from chla_cloud.stats.regions import WINDOW, Regions, regions_of_array, regions_of_water, window_at
from chla_cloud.stats.response import Response
from chla_cloud.store.cube import CONTEXT, CONTEXT_BLOCK, Cube
from chla_cloud.store.cube_reader import ObservedDays, describe_cube, job_days
from chla_cloud.store.places import Place
from chla_cloud.store.result_reader import Results
from chla_cloud.store.sparse_rasters import DamagedObjectError, PixelIndex, Raster
from chla_cloud.store.table_files import DamagedResultError

DAY_LABELS = ("platform", "baseline", "method")  # what the check for steps compares


class Region(Protocol):
    """The pixels of one window that may have values."""

    @property
    def pixels(self) -> Pixels: ...

    @property
    def is_water(self) -> np.ndarray | None:
        """Those that are known to be water, if the record has a mask."""

    def passes(self, groups: Sequence[np.ndarray], bloom: float) -> Iterator[Passes]:
        """For each run of days. Days are counted in order of date."""


@dataclass(frozen=True)
class Record:
    """Somebody else's cube."""

    values: Any  # (time, y, x); nothing is read until it is sliced
    coordinates: xr.Dataset
    dims: tuple[str, str, str]
    geography: Geography
    long_name: str = "chlorophyll-a"
    units: str = "mg m-3"

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.coordinates.indexes["time"].sort_values()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.geography.y), len(self.geography.x)

    def regions(self) -> Regions:
        months = len(np.unique(month_numbers(self.dates)))
        return regions_of_array(self.shape, 4 * len(self.dates) + BYTES_A_MONTH * months)

    def pixels(self, window: Slices) -> Pixels:
        return Pixels.all_of(window)

    def region(self, window: Slices) -> Region | None:
        """None if it has no water."""
        return array_region(self.values[:, *window], self.pixels(window), self.coordinates.indexes["time"])


@dataclass(frozen=True)
class ArrayRegion:
    pixels: Pixels
    series: np.ndarray  # (day, pixel)
    is_water: None = None

    def passes(self, groups: Sequence[np.ndarray], bloom: float) -> Iterator[Passes]:
        return (field_passes(self.series[days[0] : days[-1] + 1], None, bloom) for days in groups)


def array_region(block: Any, pixels: Pixels, dates: pd.DatetimeIndex) -> ArrayRegion | None:
    series = np.asarray(block, "float32").reshape(len(dates), -1)
    if not dates.is_monotonic_increasing:
        series = series[np.argsort(dates, kind="stable")]
    # On a single date, a window without values may be water under cloud.
    is_land = len(dates) > 1 and not any(np.isfinite(day).any() for day in series)
    return None if is_land else ArrayRegion(pixels, series)


@dataclass(frozen=True)
class Claims:
    """What may be claimed of a cube's model in its water."""

    levels: Levels | None
    response: Response | None
    months: tuple[int, ...]  # those that are calibrated
    caution: str
    accuracy: str
    evidence: dict[str, str]  # as a table of the zones' days carries it

    @classmethod
    def of(cls, model: Model) -> "Claims":
        evidence: Any = with_evidence(pd.DataFrame(), model, None).attrs
        return cls(
            model.levels, model.response, calibrated_months(model), model.caution, model.accuracy, evidence
        )

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Claims":
        levels = Levels(**stored["levels"]) if stored["levels"] else None
        response = Response(**stored["response"]) if stored["response"] else None
        words = stored["caution"], stored["accuracy"]
        return cls(levels, response, tuple(stored["months"]), *words, stored["evidence"])


@dataclass(frozen=True, kw_only=True)
class CubeRecord(Record):
    """Ours, which also knows its model, its water, and the circumstances of each pass."""

    days: ObservedDays
    quantity: str
    claims: Claims
    identity: str  # changes when the cube is built anew, or its water is
    rasters: dict[str, Raster]

    @property
    def levels(self) -> Levels:
        return self.claims.levels or Levels()

    @property
    def versions(self) -> list[str]:
        """Each day's, which changes when it is mapped again."""
        versions = self.coordinates.version.values
        return [f"{day} {version}" for day, version in zip(self.dates.date, versions, strict=True)]

    def day_labels(self) -> pd.DataFrame:
        return pd.DataFrame({name: self.coordinates[name].values.tolist() for name in DAY_LABELS})

    def regions(self) -> Regions:
        return regions_of_water(self.shape, self._water_counts())

    def water_windows(self) -> list[Slices]:
        """The windows of WINDOW pixels that hold water."""
        return [
            window_at(row * WINDOW, column * WINDOW, WINDOW, self.shape)
            for row, column in sorted(self._water_counts())
        ]

    def _water_counts(self) -> dict[tuple[int, int], int]:
        water: dict[tuple[int, int], int] = {}
        for top, left, surface in self._surface((slice(0, self.shape[0]), slice(0, self.shape[1]))):
            if count := np.count_nonzero(is_mapped(surface)):
                square = top // WINDOW, left // WINDOW
                water[square] = water.get(square, 0) + int(count)
        return water

    def pixels(self, window: Slices) -> Pixels:
        return self.water(window)[0]

    def water(self, window: Slices) -> tuple[Pixels, np.ndarray]:
        """The mapped pixels of a window of whole chunks, and which of them are known to be water."""
        found = [np.empty((3, 0), int)]
        for top, left, surface in self._surface(window):
            rows, columns = np.divmod(mapped := np.flatnonzero(is_mapped(surface)), surface.shape[1])
            found.append(np.array([top + rows, left + columns, surface.ravel()[mapped]]))
        rows, columns, kinds = np.hstack(found)
        by_row = np.argsort(rows * self.shape[1] + columns, kind="stable")
        return Pixels(rows[by_row], columns[by_row]), is_water(kinds[by_row])

    def region(self, window: Slices) -> "CubeRegion | None":
        pixels, known = self.water(window)
        return CubeRegion(self, pixels, known) if len(pixels) else None

    def read(self, name: str, days: np.ndarray, index: PixelIndex) -> np.ndarray:
        """(day, layer, pixel) of a daily array."""
        raster, slots = self.rasters[name], self.days.slots[days].tolist()

        def read_slots(stored: ObservedDays) -> np.ndarray:
            return raster.read([stored.path(name, slot) / raster.folder(slot) for slot in slots], index)

        try:
            return self.days.consistently(read_slots)
        except DamagedObjectError as error:
            raise self.days.damage(name, slots[error.folder_number]) from None

    def _surface(self, window: Slices) -> Iterator[tuple[int, int, np.ndarray]]:
        surface = self.days.at.cube / "surface"
        try:
            yield from self.rasters["surface"].chunks(surface, window)
        except DamagedObjectError:
            raise UnfinishedError(f"{surface} is damaged. `chla map` makes it again.") from None


class CubeRegion:
    def __init__(
        self, record: CubeRecord, pixels: Pixels, is_water: np.ndarray, series: np.ndarray | None = None
    ) -> None:
        """`series` are values by day and pixel, to be taken in the place of the stored ones."""
        self.record, self.pixels, self.is_water, self.series = record, pixels, is_water, series
        self.index = PixelIndex(pixels)
        self._context_index = PixelIndex(pixels.coarsened(CONTEXT_BLOCK)[0])

    def passes(self, groups: Sequence[np.ndarray], bloom: float) -> Iterator[Passes]:
        """All the groups are read at once, so that an object store is asked for many days side by side."""
        record, days = self.record, np.concatenate(groups)
        values = self.stored_values(days) if self.series is None else self.series[days]
        flags = record.read("flags", days, self.index)[:, 0]
        context = record.read(CONTEXT, days, self._context_index)
        bounds = np.cumsum([0, *map(len, groups)])
        for own in map(slice, bounds[:-1], bounds[1:]):
            reflectance = {band: context[own, i] for i, band in enumerate(record.days.context_bands)}
            circumstances = Circumstances(flags[own], reflectance, CONTEXT_BLOCK)
            yield flagged_passes(values[own], circumstances, self.pixels, record.levels, bloom)

    def stored_values(self, days: np.ndarray) -> np.ndarray:
        return self.record.read(self.record.quantity, days, self.index)[:, 0]


def job_record(job: Job, quantity: str = "chla", independent: Validation | None = None) -> CubeRecord:
    """The days of the job's cube that the job asks for. `independent` takes the place of the stored scores."""
    cube, observed = describe_cube(job.folder)
    claims = Claims.of(model_in_this_water(job, independent))
    return _cube_record(cube, observed, job_days(cube, job), quantity, claims)


def folder_record(folder: Place, quantity: str, dates: pd.DatetimeIndex | None = None) -> CubeRecord | None:
    """These days of the cube in a folder, or all. None if it lacks one of them."""
    cube, observed = describe_cube(folder)
    held = cube.indexes["time"]
    chosen = held.get_indexer(held if dates is None else dates.sort_values())
    if quantity not in cube or held.empty or (chosen < 0).any():
        return None
    try:  # the last analysis knew the job's area and samples
        claims = Claims.from_dict(Results(folder).claims[_identity(cube, quantity)])
    except (DamagedResultError, KeyError):
        claims = Claims.of(Cube(observed.at.cube).model())
    return _cube_record(cube, observed, chosen, quantity, claims)


def _identity(cube: xr.Dataset, quantity: str) -> str:
    return digest_of(cube.attrs["id"], cube.attrs["water_digest"], quantity)


def _cube_record(
    cube: xr.Dataset, observed: ObservedDays, chosen: np.ndarray, quantity: str, claims: Claims
) -> CubeRecord:
    cube, stored = cube.set_coords("spatial_ref"), Cube(observed.at.cube)
    return CubeRecord(
        values=None,  # they are read pixel by pixel
        coordinates=cube.coords.to_dataset().isel(time=chosen),
        dims=("time", "y", "x"),
        geography=Geography.of(cube[quantity]),
        long_name=cube[quantity].long_name,
        units=cube[quantity].units,
        days=observed.select(chosen),
        quantity=quantity,
        claims=claims,
        identity=_identity(cube, quantity),
        rasters={name: Raster.of(stored.array(name)) for name in (quantity, "flags", "surface", CONTEXT)},
    )
