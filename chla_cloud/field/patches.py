"""The pixels round the stations, read through the map's own reader and kept for the next run."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from chla_cloud.cluster import Workers
from chla_cloud.errors import ReadError
from chla_cloud.imagery.grid import Window
from chla_cloud.imagery.reader import Masking, PassReader
from chla_cloud.job.flags import has_value
from chla_cloud.progress import with_progress
from chla_cloud.sources.scenes import Pass, demand
from chla_cloud.store.output import Output

log = logging.getLogger(__name__)

PATCH = 15  # pixels across: the largest window that a CNN may ask for
CACHE, CACHE_VERSION = "patches.safetensors", 1

Visit = tuple[int, int, int]  # the index of a pass, a row and a column


@dataclass(frozen=True)
class PatchSource:
    """How the pixels are read and masked, and which bands."""

    read_surface: Callable[[Window], np.ndarray]
    mask_version: str  # of the water mask, and of the method that masks each pass
    masking: Masking
    bands: tuple[str, ...]
    stamps: Mapping[str, object]  # by item; one changes when its files are corrected in place


class Patches(NamedTuple):
    spectra: np.ndarray  # (visit, band, y, x), NaN where not clear water
    flags: np.ndarray  # (visit, y, x)


def cut_patches(source: PatchSource, task: tuple[Pass, list[Visit]]) -> Patches:
    """All of a pass's stations in one task, from north to south, so that no block is decoded twice."""
    one_pass, visits = task
    patches = _empty(len(visits), source)
    with PassReader(one_pass, source.masking, source.bands) as reader:
        order = [reader.bands.index(band) for band in source.bands]
        for i, (_, row, column) in enumerate(visits):
            spectra, flags, core = reader.read(
                Window(row, column, row + 1, column + 1).padded(PATCH // 2), source.read_surface
            )
            patches.flags[i] = flags[core]
            patches.spectra[i] = np.where(has_value(flags[core]), spectra[:, *core][order], np.nan)
    return patches


def fetch_patches(
    output: Output, source: PatchSource, passes: Sequence[Pass], visits: Sequence[Visit], workers: Workers
) -> tuple[Patches, dict[int, str]]:
    """The visits' patches, and why any pass could not be read. Only what the cache lacks is read."""
    setting = json.dumps([CACHE_VERSION, source.mask_version, source.masking.max_swir, source.bands])
    versions = [
        json.dumps({item: source.stamps[item] for item in one_pass.item_ids}, sort_keys=True)
        for one_pass in passes
    ]
    keys = _keys(f"{setting}{versions[index]}{row},{column}" for index, row, column in visits)
    patches, known = _empty(len(visits), source), np.zeros(len(visits), bool)
    if stored := _read_cache(output):
        _, here, there = np.intersect1d(keys, stored["keys"], return_indices=True)
        if here.size:
            patches.spectra[here], patches.flags[here] = stored["spectra"][there], stored["flags"][there]
            known[here] = True

    due = defaultdict(list)
    for position in sorted(np.flatnonzero(~known).tolist(), key=visits.__getitem__):
        due[visits[position][0]].append(position)
    failures: dict[int, str] = {}
    if not due:
        return patches, failures
    log.info("Reading %d windows round the stations, in %d passes.", (~known).sum(), len(due))
    tasks = (
        (passes[index], [visits[position] for position in positions]) for index, positions in due.items()
    )
    try:
        for (_, done), result in with_progress(
            workers.run(cut_patches, source, tasks, demand(passes)), len(due), "Matching"
        ):
            if isinstance(result, ReadError):
                failures[done[0][0]] = str(result)
            else:
                positions = due[done[0][0]]
                (patches.spectra[positions], patches.flags[positions]), known[positions] = result, True
    finally:
        arrays = {"keys": keys[known], "spectra": patches.spectra[known], "flags": patches.flags[known]}
        output.write(CACHE, safetensors.numpy.save(arrays))
    return patches, failures


def _empty(count: int, source: PatchSource) -> Patches:
    return Patches(
        np.full((count, len(source.bands), PATCH, PATCH), np.nan, "float32"),
        np.zeros((count, PATCH, PATCH), "uint16"),
    )


def _keys(descriptions: Iterable[str]) -> np.ndarray:
    return np.frombuffer(
        b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in descriptions), "uint64"
    )


def _read_cache(output: Output) -> dict[str, np.ndarray] | None:
    try:
        return safetensors.numpy.load((output.folder / CACHE).read() or b"")
    except safetensors.SafetensorError:
        return None  # it is only a cache
