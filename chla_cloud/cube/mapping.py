"""Mapping passes into the cube. One task reads, masks, predicts and writes a few tiles of one pass."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from chla_cloud.catalog.scenes import Pass
from chla_cloud.cluster import Workers, with_progress
from chla_cloud.cube import stores
from chla_cloud.cube.cube import CONTEXT_BANDS, CONTEXT_BLOCK, DAILY_ARRAYS, Cube
from chla_cloud.cube.water_store import WaterMask
from chla_cloud.errors import ReadError
from chla_cloud.flags import NO_VALUE
from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.jit import kernel
from chla_cloud.models.model import Model

# A tile's halo lies in its neighbours' source blocks. Within a task those are decoded once.
TILES_ACROSS_A_TASK = 4
PUBLISH_EVERY = 3  # seconds
DROPPED_BITS = 13  # of 23: values stay within 0.05%, and compress to half


@dataclass(frozen=True)
class Mapper:
    """What all the tasks share."""

    water: WaterMask
    masking: Masking
    model: Model
    device: str


class MapTask(NamedTuple):
    part: Pass  # the scenes that touch the tiles
    tiles: list[Window]
    store: Path
    slot: int


def map_passes(cube: Cube, mapper: Mapper, passes: Sequence[Pass], workers: Workers) -> dict[date, str]:
    """Map the passes, and say why any failed. A day is published, or replaced, once all its tasks are done."""
    cube.extend_to(passes[-1].day)
    by_day, earlier = {one_pass.day: one_pass for one_pass in passes}, cube.observed().keys()
    cube.withdraw(by_day.keys() - earlier)  # what an interrupted run left
    scaling: defaultdict[date, dict[str, str]] = defaultdict(dict)
    failures: dict[date, str] = {}
    with cube.spare() as spare:
        tasks = [
            MapTask(part, tiles, spare if part.day in earlier else cube.path, cube.slot(part.day))
            for part, tiles in _share_out(mapper.water, passes)
        ]
        remaining = Counter(task.part.day for task in tasks)
        done, published_at = [day for day in by_day if not remaining[day]], time.monotonic()

        def publish() -> None:
            days, done[:] = done.copy(), []
            for day in earlier & set(days):
                cube.take_over(day, spare)
            cube.publish((by_day[day], scaling.pop(day, {})) for day in days)

        try:
            for task, result in with_progress(workers.run(map_tiles, mapper, tasks), len(tasks), "Mapping"):
                day = task.part.day
                remaining[day] -= 1
                if isinstance(result, ReadError):
                    failures[day] = str(result)
                else:
                    scaling[day] |= result
                if not remaining[day] and day not in failures:
                    done.append(day)
                if time.monotonic() - published_at > PUBLISH_EVERY:
                    publish()
                    published_at = time.monotonic()
        finally:
            publish()
    cube.withdraw(failures.keys() - earlier)
    return dict(sorted(failures.items()))


def _share_out(water: WaterMask, passes: Sequence[Pass]) -> Iterator[tuple[Pass, list[Window]]]:
    groups = defaultdict(list)
    for tile in water.tiles:
        groups[tile.top // TILE // TILES_ACROSS_A_TASK, tile.left // TILE // TILES_ACROSS_A_TASK].append(tile)
    outlines = {
        key: shapely.union_all([water.grid.outline(tile) for tile in tiles]) for key, tiles in groups.items()
    }
    shapely.prepare(list(outlines.values()))
    for one_pass in passes:
        for key, tiles in groups.items():
            if (part := one_pass.over(outlines[key])).scenes:
                yield part, tiles


def map_tiles(mapper: Mapper, task: MapTask) -> dict[str, str]:
    """Write the task's tiles, and return its items' scaling."""
    chla_store, flags_store, context_store = (
        stores.open_raster(task.store / name, "r+") for name in DAILY_ARRAYS
    )
    margin = mapper.model.estimator.window // 2
    with PassReader(task.part, mapper.masking, mapper.model.bands) as reader:
        halo = reader.halo + margin
        for tile in task.tiles:
            spectra, flags, _ = reader.read(tile.padded(margin), mapper.water.read)
            chla = mapper.model.map_pixels(spectra, reader.bands, flags, mapper.device)
            chla_store[task.slot, *tile.slices] = _rounded(chla.view("uint32"), halo).view("float32")
            flags_store[task.slot, *tile.slices] = flags[halo:-halo, halo:-halo]
            means = _block_means(spectra, np.array([*map(reader.bands.index, CONTEXT_BANDS)]), flags, halo)
            context_store.blocks[task.slot, 0, tile.top // TILE, tile.left // TILE] = means[None]
        return reader.scaling()


@kernel
def _block_means(spectra: np.ndarray, bands: np.ndarray, flags: np.ndarray, halo: int) -> np.ndarray:
    height, width = flags.shape[0] - 2 * halo, flags.shape[1] - 2 * halo
    across = -(-width // CONTEXT_BLOCK)
    means = np.empty((len(bands), -(-height // CONTEXT_BLOCK), across), np.float32)
    totals, counts = np.empty((2, across * CONTEXT_BLOCK), np.float32)
    for band in range(len(bands)):
        for top in range(0, height, CONTEXT_BLOCK):
            totals[:] = counts[:] = 0
            for row in range(top + halo, min(top + CONTEXT_BLOCK, height) + halo):
                values, marks = spectra[bands[band], row, halo:], flags[row, halo:]
                for i in range(width):
                    value, clear = values[i], np.uint16(marks[i] & NO_VALUE) == 0
                    totals[i] += value if clear else np.float32(0)
                    counts[i] += np.float32(clear)
            for block in range(across):
                total = count = np.float32(0)
                for i in range(block * CONTEXT_BLOCK, (block + 1) * CONTEXT_BLOCK):
                    total, count = total + totals[i], count + counts[i]
                means[band, top // CONTEXT_BLOCK, block] = total / count
    return means


@kernel
def _rounded(bits: np.ndarray, halo: int) -> np.ndarray:
    """Float bits without the halo, and with the last of them rounded away. NaN stays NaN."""
    out = np.empty((bits.shape[0] - 2 * halo, bits.shape[1] - 2 * halo), np.uint32)
    for row in range(len(out)):
        source, target = bits[row + halo, halo:], out[row]
        for i in range(target.size):
            target[i] = (source[i] + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS
    return out
