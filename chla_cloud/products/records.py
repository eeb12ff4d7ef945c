"""A record to analyse, read a window at a time: our cube, or somebody else's."""

import hashlib
import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.imagery.water.surface import is_mapped
from chla_cloud.jit import kernel, summing_kernel
from chla_cloud.job.flags import DRY, NO_VALUE, UNLIKE_TRAINING, Flag
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.stats.geography import Geography
from chla_cloud.stats.zonal import dense
from chla_cloud.store.cube import CONTEXT, CONTEXT_BANDS, CONTEXT_BLOCK, Cube
from chla_cloud.store.cube_reader import CubeArray, ObservedDays, describe_cube

Slices = tuple[slice, slice]
FLAG_BITS = len(Flag)


@dataclass(frozen=True)
class Record:
    """Somebody else's cube."""

    values: Any  # (time, y, x); nothing is read until it is sliced
    coordinates: xr.Dataset
    dims: tuple[str, str, str]
    geography: Geography
    digest: str = field(default_factory=lambda: uuid.uuid4().hex)
    attributes: dict[str, Any] = field(default_factory=lambda: {"caution": ""})
    factor: float = 1
    model: Model | None = None

    def read(self, window: Slices) -> np.ndarray | None:
        """In mg/m3, or None if there is nothing."""
        block = np.asarray(self.values[:, *window], "float32") * np.float32(self.factor)
        block[block < 0] = np.nan  # fill values that the file does not declare
        return block if np.isfinite(block).any() else None

    def circumstances(
        self, window: Slices, zones: dict[str, np.ndarray], clear: dict[str, np.ndarray]
    ) -> tuple[dict[str, dict], np.ndarray | None]:
        """For each zone's pixels, daily sums that become means when they are divided by the `clear` area.

        Also, by day, how many of the window's pixels have each flag.
        """
        return {}, None


@dataclass(frozen=True, kw_only=True)
class CubeRecord(Record):
    """Ours, which also knows the circumstances of each pass."""

    days: ObservedDays

    def read(self, window: Slices) -> np.ndarray | None:
        return self.values[:, *window] if is_mapped(self.days.surface(window)).any() else None

    def circumstances(
        self, window: Slices, zones: dict[str, np.ndarray], clear: dict[str, np.ndarray]
    ) -> tuple[dict[str, dict], np.ndarray | None]:
        flags = self.days.read("flags", slice(None), window)
        areas = self.geography.part(*window).areas.ravel()
        blocks = [slice(part.start // CONTEXT_BLOCK, -(-part.stop // CONTEXT_BLOCK)) for part in window]
        context = self.days.read(CONTEXT, slice(None), (slice(None), *blocks))
        found = {}
        for name, pixels in zones.items():
            unlike, dry = _flagged_areas(*dense(flags.reshape(len(flags), -1), areas, pixels))
            rows, columns = np.divmod(pixels, flags.shape[2])
            rows = (rows + window[0].start) // CONTEXT_BLOCK - blocks[0].start
            cells, counts = np.unique(rows * context.shape[3] + columns // CONTEXT_BLOCK, return_counts=True)
            near = context.reshape(*context.shape[:2], -1)[..., cells]
            means = np.nansum(near * counts, axis=2) / np.maximum((np.isfinite(near) * counts).sum(axis=2), 1)
            found[name] = {"unlike_training": unlike, "dry_fraction": dry} | dict(
                zip(CONTEXT_BANDS, means.T * clear[name], strict=True)
            )
        return found, _count_flags(flags.reshape(len(flags), -1))


@summing_kernel
def _flagged_areas(flags: np.ndarray, first: int, weights: np.ndarray) -> np.ndarray:
    out = np.empty((2, len(flags)), np.float32)
    for day in range(len(flags)):
        row, unlike, dry = flags[day, first:], np.float32(0), np.float32(0)
        for i in range(weights.size):
            weight = weights[i]
            unlike += weight if np.uint16(row[i] & UNLIKE_TRAINING) else np.float32(0)
            dry += weight if np.uint16(row[i] & DRY) else np.float32(0)
        out[0, day], out[1, day] = unlike, dry
    return out


@kernel
def _count_flags(flags: np.ndarray) -> np.ndarray:
    """(day, flag). A pixel without a value counts under its first reason alone; the last column counts values."""
    counts, kinds = np.zeros((len(flags), FLAG_BITS + 1), np.int64), np.empty(flags.shape[1], np.uint16)
    for day in range(len(flags)):
        row = flags[day]
        for i in range(row.size):
            reasons = np.uint16(row[i] & NO_VALUE)
            kinds[i] = np.uint16(reasons & -reasons) if reasons else np.uint16(row[i] | 1 << FLAG_BITS)
        present = np.uint16(0)
        for i in range(row.size):
            present = np.uint16(present | kinds[i])
        for bit in range(FLAG_BITS + 1):
            count, mask = np.int32(0), np.uint16(1 << bit)
            for i in range(row.size if present & mask else 0):
                count = np.int32(count + (np.uint16(kinds[i] & mask) != 0))
            counts[day, bit] = count
    return counts


def job_record(job: Job) -> CubeRecord:
    """The days of the job's cube that the job asks for."""
    cube, observed = describe_cube(job.folder)
    cube = cube.set_coords("spatial_ref")
    days = cube.indexes["time"].date
    chosen = [
        job.first_day <= day <= job.last_day and all(job.scenes.allow(day, one) for one in ids.split(","))
        for day, ids in zip(days, cube.item_ids.values, strict=True)
    ]
    if not any(chosen):
        raise InputError(f"The cube in {job.output} holds none of the job's days. Run `chla map` first.")
    coordinates = cube.coords.to_dataset().isel(time=chosen)
    observed = observed.select(chosen)
    return CubeRecord(
        values=CubeArray(observed, "chla", (sum(chosen), *cube.chla.shape[1:]), cube.chla.dtype),
        days=observed,
        coordinates=coordinates,
        dims=("time", "y", "x"),
        geography=Geography.of(cube.chla),
        digest=hashlib.sha256(
            f"{cube.attrs['id']}{coordinates.item_ids.values.tolist()}".encode()
        ).hexdigest(),
        attributes={"caution": cube.attrs["caution"]},
        model=Cube(observed.at.cube).model(),
    )
