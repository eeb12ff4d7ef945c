"""A cube that is stored by date, decoded once into a scratch file from which any window's series is cheap to read."""

import itertools
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np
from numcodecs import Zstd

from chla_cloud.errors import UnfinishedError
from chla_cloud.sources.cubes.cube_file import CubeFile

TILE = 256  # the side of the analysis's windows
BLOCK_BYTES = 2**27  # decoded at once


def is_worth_caching(file: CubeFile) -> bool:
    """Whether the windows would decode the file's chunks several times over, and a pass by date would not."""
    _, height, width = file.shape
    windows = -(-min(file.chunks["row"], height) // TILE) * -(-min(file.chunks["column"], width) // TILE)
    return windows > 2 and 4 * file.chunks["time"] * file.chunks["row"] * width <= 4 * BLOCK_BYTES


class TileCache:
    """Slices like a (time, y, x) array. The scratch file goes when the object that made it does."""

    def __init__(self, height: int, width: int) -> None:
        folder = tempfile.mkdtemp(prefix="chla-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._path, self._plane = Path(folder, "tiles"), (height, width)
        self._steps: list[
            np.ndarray
        ] = []  # for each tile, where its bytes start and how many; none if it is empty

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self._steps), *self._plane

    def append(self, file: CubeFile) -> None:
        count, height, width = file.shape
        places = np.zeros((count, -(-height // TILE), -(-width // TILE), 2), "int64")
        steps = max(min(file.chunks["time"], BLOCK_BYTES // (TILE * width)), 1)
        rows = max(BLOCK_BYTES // (4 * steps * width), min(file.chunks["row"], 16 * TILE))
        rows = -(-rows // TILE) * TILE
        try:
            with self._path.open("ab") as scratch:
                for first, top in itertools.product(range(0, count, steps), range(0, height, rows)):
                    block = file[first : first + steps, top : top + rows, :]
                    corners = itertools.product(
                        range(len(block)), range(0, block.shape[1], TILE), range(0, width, TILE)
                    )
                    for step, row, column in corners:
                        if np.isfinite(tile := block[step, row : row + TILE, column : column + TILE]).any():
                            place = scratch.tell(), scratch.write(Zstd(1).encode(np.ascontiguousarray(tile)))
                            places[first + step, (top + row) // TILE, column // TILE] = place
        except OSError as error:
            raise UnfinishedError(
                f"Cannot write the scratch file {self._path}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        self._steps += list(places)

    def reorder(self, order: list[int]) -> None:
        self._steps = [self._steps[step] for step in order]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        steps = self._steps[key[0]]
        (top, bottom, _), (left, right, _) = (
            part.indices(size) for part, size in zip(key[1:], self._plane, strict=True)
        )
        block = np.full((len(steps), bottom - top, right - left), np.nan, "float32")
        corners = itertools.product(
            range(top - top % TILE, bottom, TILE), range(left - left % TILE, right, TILE)
        )
        with self._path.open("rb") as scratch:
            for (row, column), (step, places) in itertools.product(corners, enumerate(steps)):
                start, size = places[row // TILE, column // TILE]
                if size:
                    scratch.seek(start)
                    tile = np.frombuffer(Zstd().decode(scratch.read(size)), "float32")
                    tile = tile.reshape(min(TILE, self._plane[0] - row), -1)
                    part = tile[max(top - row, 0) : bottom - row, max(left - column, 0) : right - column]
                    block[step, max(row - top, 0) :, max(column - left, 0) :][
                        : len(part), : part.shape[1]
                    ] = part
        return block
