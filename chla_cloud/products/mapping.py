"""Mapping passes into the cube. One task reads, masks, predicts and stages a few tiles of one pass."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
import shapely

from chla_cloud.cluster import Workers
from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError
from chla_cloud.imagery.grid import TILE, Window
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.jit import kernel
from chla_cloud.job.flags import NO_DATA, NO_VALUE
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.progress import with_progress
from chla_cloud.sources.scenes import Pass, demand
from chla_cloud.store.cube import CONTEXT, CONTEXT_BANDS, CONTEXT_BLOCK, CubeWriter
from chla_cloud.store.output import is_open
from chla_cloud.store.places import Place
from chla_cloud.store.shards import encode_chunk, encode_shard
from chla_cloud.store.water_mask import WaterMask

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
    stage: Place
    shard: tuple[int, int]
    chunk: tuple[int, int]


class MapTask(NamedTuple):
    part: Pass  # the scenes that touch the tiles
    tiles: list[Window]
    key: str  # how the names of the day's objects begin


class Mapped(NamedTuple):
    scaling: dict[str, str]  # by item
    unstored: dict[str, bytes]  # from a worker that cannot reach the stage


def map_passes(
    cube: CubeWriter, water: WaterMask, model: Model, job: Job, passes: Sequence[Pass], workers: Workers
) -> dict[date, str]:
    """Map the passes, and say why any failed. A day is published, or replaced, once all its tasks are done."""
    cube.extend_to(passes[-1].day)
    by_day, layout = {one_pass.day: one_pass for one_pass in passes}, cube.array("chla")
    tasks = [
        MapTask(part, tiles, f"{cube.key_prefix}{cube.slot(part.day)}")
        for part, tiles in share_out(water, passes)
    ]
    remaining = Counter(task.part.day for task in tasks)
    scaling: defaultdict[date, dict[str, str]] = defaultdict(dict)
    failures: dict[date, str] = {}
    done, published_at = [day for day in by_day if not remaining[day]], time.monotonic()
    with cube.output.stage() as stage:

        def publish() -> None:
            days, done[:] = done.copy(), []
            cube.publish(((by_day[day], scaling.pop(day, {})) for day in days), stage)

        masking = Masking.of(job, water.grid)
        mapper = Mapper(
            water.loaded(), masking, model, job.device, stage, layout.shards[1:], layout.chunks[1:]
        )
        results = workers.run(map_tiles, mapper, tasks, demand(passes))
        with closing(results):
            try:
                for task, result in with_progress(results, len(tasks), "Mapping"):
                    day = task.part.day
                    if isinstance(result, ReadError):
                        failures[day] = str(result)
                    else:
                        stage.write_all(result.unstored)
                        scaling[day] |= result.scaling
                    remaining[day] -= 1
                    if not remaining[day] and day not in failures:
                        done.append(day)
                    if time.monotonic() - published_at > PUBLISH_EVERY:
                        publish()
                        published_at = time.monotonic()
            finally:
                publish()
    return dict(sorted(failures.items()))


def share_out(water: WaterMask, passes: Sequence[Pass]) -> Iterator[tuple[Pass, list[Window]]]:
    """The tasks, in order of date."""
    by_place = defaultdict(list)
    for tile in water.tiles:
        by_place[tile.top // TILE // TILES_ACROSS_A_TASK, tile.left // TILE // TILES_ACROSS_A_TASK].append(
            tile
        )
    groups = list(by_place.values())
    outlines = shapely.STRtree([shapely.union_all([*map(water.grid.outline, tiles)]) for tiles in groups])
    for one_pass in passes:
        scenes = defaultdict(list)
        for scene, group in outlines.query(
            [scene.footprint for scene in one_pass.scenes], "intersects"
        ).T.tolist():
            scenes[group].append(one_pass.scenes[scene])
        for group in sorted(scenes):
            yield Pass(one_pass.day, tuple(scenes[group])), groups[group]


def map_tiles(mapper: Mapper, task: MapTask) -> Mapped:
    margin, layout = mapper.model.estimator.window // 2, (mapper.shard, mapper.chunk)
    objects: dict[str, bytes | None] = {}
    with PassReader(task.part, mapper.masking, mapper.model.bands) as reader:
        halo = reader.halo + margin
        for tile in task.tiles:
            spectra, flags, _ = reader.read(tile.padded(margin), mapper.water.read)
            chla = mapper.model.map_pixels(spectra, reader.bands, flags, mapper.device)
            where = f"{tile.top // TILE}/{tile.left // TILE}"
            objects[f"flags/{task.key}/{where}"] = encode_shard(flags, halo, *layout, NO_DATA)
            if shard := encode_shard(chla, halo, *layout, np.nan, DROPPED_BITS):
                means = _block_means(
                    spectra, np.array([*map(reader.bands.index, CONTEXT_BANDS)]), flags, halo
                )
                objects[f"chla/{task.key}/{where}"] = shard
                objects[f"{CONTEXT}/{task.key}/0/{where}"] = encode_chunk(means, means.dtype)
        scaling = reader.scaling()
    filled = {name: content for name, content in objects.items() if content}
    with waiting():
        if not is_open(mapper.stage):
            return Mapped(scaling, filled)
        mapper.stage.write_all(filled)
    return Mapped(scaling, {})


@kernel
def _block_means(spectra: np.ndarray, bands: np.ndarray, flags: np.ndarray, halo: int) -> np.ndarray:
    height, width = flags.shape[0] - 2 * halo, flags.shape[1] - 2 * halo
    across = -(-width // CONTEXT_BLOCK)
    means = np.full((len(bands), TILE // CONTEXT_BLOCK, TILE // CONTEXT_BLOCK), np.nan, np.float32)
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
