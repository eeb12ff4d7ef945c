"""Mapping passes into the cube. One task reads, masks, predicts and stages a few tiles of one pass."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import google_crc32c
import numpy as np
import shapely

from chla_cloud.cluster import Workers
from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError
from chla_cloud.imagery.boxes import boxes_round
from chla_cloud.imagery.grid import TILE, Grid, Window
from chla_cloud.imagery.reader import Masking, PassReader, SceneError
from chla_cloud.imagery.water.surface import is_mapped
from chla_cloud.imagery.water.surface_map import SurfaceMap
from chla_cloud.jit import kernel
from chla_cloud.job.flags import NO_VALUE, NOT_WATER
from chla_cloud.job.job import Job
from chla_cloud.models.model import Model
from chla_cloud.products.key import digest_of
from chla_cloud.products.losses import count_pixels, name_counts
from chla_cloud.progress import with_progress
from chla_cloud.sources.scenes import Pass, demand
from chla_cloud.store.cube import (
    CONTEXT,
    CONTEXT_BLOCK,
    FLAGS,
    CubeWriter,
    DayRecord,
    Inventory,
)
from chla_cloud.store.output import is_open
from chla_cloud.store.places import Place
from chla_cloud.store.shards import Coding, Encoder

MAPPING_METHOD = 2  # raise it whenever the same scenes, mask and model would give other values or flags
# A tile's halo lies in its neighbours' source blocks. Within a task those are decoded once. No shard is larger.
TASK_SIZE = 4 * TILE
PUBLISH_EVERY = 3  # seconds
DROPPED_BITS = 13  # of 23: values stay within 0.05%, and compress to half


@dataclass(frozen=True)
class Mapper:
    """What all the tasks share."""

    surfaces: SurfaceMap
    boxes: dict[Window, list[Window]]  # round the water of each tile
    masking: Masking
    quantity: str
    model: Model
    device: str
    stage: Place
    codings: dict[str, Coding]  # by array
    context_bands: tuple[str, ...]


class MapTask(NamedTuple):
    part: Pass  # the scenes that touch the tiles
    tiles: list[Window]
    trees: dict[str, str]  # by array: how the names of the day's objects begin


@dataclass
class Mapped:
    """What one task made. The tasks of a day add up."""

    scaling: dict[str, str] = field(default_factory=dict)  # by item
    pixels: Counter[str] = field(default_factory=Counter)
    size: int = 0
    checksum: int = 0
    unstored: dict[str, bytes] = field(default_factory=dict)  # from a worker that cannot reach the stage

    def add(self, other: "Mapped") -> None:
        self.scaling |= other.scaling
        self.pixels += other.pixels
        self.size += other.size
        self.checksum += other.checksum


def map_passes(
    cube: CubeWriter, surfaces: SurfaceMap, job: Job, passes: Sequence[Pass], workers: Workers
) -> dict[date, str]:
    """Map the passes, and say why any failed.

    A pass with a broken scene is mapped from its other scenes, if the cube gains by that. It still counts as failed.
    """
    cube.extend_to(passes[-1].day)
    boxes = {tile: boxes_round(is_mapped(surfaces.read(tile)), tile) for tile in surfaces.windows()}
    codings = {name: Coding.of(cube.array(name)) for name in cube.daily_arrays}
    masking, model = Masking.of(job, surfaces.grid), cube.model()
    failures: dict[date, str] = {}
    while passes:
        with cube.output.stage() as stage:
            mapper = Mapper(
                surfaces, boxes, masking, cube.quantity, model, job.device, stage, codings, cube.context_bands
            )
            errors = _map_once(cube, mapper, passes, workers)
        failures = {day: str(own[0]) for day, own in errors.items()} | failures
        rests = (_without_broken(one, errors[one.day]) for one in passes if one.day in errors)
        held = cube.observed()
        passes = [rest for rest in rests if set(rest.item_ids) > set(held.get(rest.day, ()))]
    return dict(sorted(failures.items()))


def _without_broken(one_pass: Pass, errors: list[ReadError]) -> Pass:
    broken = [error.item_id for error in errors if isinstance(error, SceneError)]
    if len(broken) < len(errors):
        return Pass(one_pass.day, ())
    return Pass(one_pass.day, tuple(scene for scene in one_pass.scenes if scene.id not in broken))


def _map_once(
    cube: CubeWriter, mapper: Mapper, passes: Sequence[Pass], workers: Workers
) -> dict[date, list[ReadError]]:
    """A day is published, or replaced, once all its tasks are done."""
    by_day = {one_pass.day: one_pass for one_pass in passes}
    tasks = [
        MapTask(part, tiles, {name: cube.tree(name, part.day) for name in cube.daily_arrays})
        for part, tiles in share_out(mapper.surfaces.grid, list(mapper.boxes), passes)
    ]
    remaining = Counter(task.part.day for task in tasks)
    totals: defaultdict[date, Mapped] = defaultdict(Mapped)
    errors: defaultdict[date, list[ReadError]] = defaultdict(list)
    done, published_at = [day for day in by_day if not remaining[day]], time.monotonic()

    def publish() -> None:
        days, done[:] = done.copy(), []
        cube.publish({day: _day_record(by_day[day], totals[day], cube) for day in days}, mapper.stage)

    results = workers.run(map_tiles, mapper, tasks, demand(passes))
    with closing(results):
        try:
            for task, result in with_progress(results, len(tasks), "Mapping"):
                day = task.part.day
                if isinstance(result, ReadError):
                    errors[day].append(result)
                else:
                    _store(mapper.stage, result.unstored)
                    totals[day].add(result)
                remaining[day] -= 1
                if not remaining[day] and day not in errors:
                    done.append(day)
                if time.monotonic() - published_at > PUBLISH_EVERY:
                    publish()
                    published_at = time.monotonic()
        finally:
            publish()
    return dict(errors)


def _day_record(one_pass: Pass, mapped: Mapped, cube: CubeWriter) -> DayRecord:
    version = digest_of(cube.signature, MAPPING_METHOD, one_pass.item_ids, mapped.size, mapped.checksum)[:16]
    return DayRecord(
        utc_time=round(one_pass.time.timestamp()),
        platform=one_pass.platform,
        baseline=one_pass.baseline,
        item_ids=",".join(one_pass.item_ids),
        scaling=json.dumps(mapped.scaling, sort_keys=True),
        method=MAPPING_METHOD,
        inventory=Inventory(version, mapped.size, dict(mapped.pixels)),
    )


def share_out(
    grid: Grid, tiles: Sequence[Window], passes: Sequence[Pass]
) -> Iterator[tuple[Pass, list[Window]]]:
    """The tasks, in order of date."""
    by_place = defaultdict(list)
    for tile in tiles:
        by_place[tile.top // TASK_SIZE, tile.left // TASK_SIZE].append(tile)
    groups = list(by_place.values())
    outlines = shapely.STRtree([shapely.union_all([*map(grid.outline, own)]) for own in groups])
    for one_pass in passes:
        footprints, scenes = [scene.footprint for scene in one_pass.scenes], defaultdict(list)
        for scene, group in outlines.query(footprints, "intersects").T.tolist():
            scenes[group].append(one_pass.scenes[scene])
        for group in sorted(scenes):
            yield Pass(one_pass.day, tuple(scenes[group])), groups[group]


def map_tiles(mapper: Mapper, task: MapTask) -> Mapped:
    model, read_surface, codings = mapper.model, mapper.surfaces.read, mapper.codings
    encoders = {
        mapper.quantity: Encoder(codings[mapper.quantity], dropped_bits=DROPPED_BITS),
        FLAGS: Encoder(codings[FLAGS], background=NOT_WATER),
        CONTEXT: Encoder(codings[CONTEXT]),
    }
    margin, counts = model.estimator.window // 2, []
    with PassReader(task.part, mapper.masking, (*model.bands, *mapper.context_bands)) as reader:
        halo, context_layers = (
            reader.halo + margin,
            np.array([*map(reader.bands.index, mapper.context_bands)]),
        )
        reader.open_files([box.padded(margin) for tile in task.tiles for box in mapper.boxes[tile]])
        for tile in task.tiles:
            reader.expect([box.padded(margin) for box in mapper.boxes[tile]])
            for box in mapper.boxes[tile]:
                spectra, flags, _ = reader.read(box.padded(margin), read_surface)
                values = model.map_pixels(
                    spectra, reader.bands, flags, mapper.device, platform=task.part.platform
                )
                counts.append(count_pixels(flags, read_surface(box.padded(halo)), halo))
                encoders[FLAGS].add(box, flags, halo)
                if counts[-1][-1]:
                    means = _block_means(spectra, context_layers, flags, halo)
                    blocks = Window(0, 0, *means.shape[1:])
                    encoders[mapper.quantity].add(box, values, halo)
                    encoders[CONTEXT].add(
                        blocks.shifted(box.top // CONTEXT_BLOCK, box.left // CONTEXT_BLOCK), means
                    )
            for encoder in encoders.values():
                encoder.close_chunks()
        mapped = Mapped(reader.scaling(), name_counts(np.sum(counts, axis=0)))

    objects = {}
    for name, encoder in encoders.items():
        tree = f"{task.trees[name]}/0" if name == CONTEXT else task.trees[name]  # all its bands are one chunk
        for key, content in encoder.objects().items():
            objects[f"{tree}/{key}"] = content
            mapped.size += len(content)
            mapped.checksum += google_crc32c.value(content)
    with waiting():
        if is_open(mapper.stage):
            _store(mapper.stage, objects)
        else:
            mapped.unstored = objects
    return mapped


def _store(stage: Place, objects: dict[str, bytes]) -> None:
    """They reach the disk before their day is marked observed, so a power cut leaves no day without its bytes."""
    stage.write_all(objects, durable=True)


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
                means[band, top // CONTEXT_BLOCK, block] = total / count if count else np.float32(np.nan)
    return means
