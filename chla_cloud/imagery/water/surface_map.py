"""The fixed mask of a whole grid, in memory. Its size follows the water, and it travels to the workers."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import deflate
import numpy as np

from chla_cloud.imagery.grid import TILE, Grid, Window
from chla_cloud.imagery.water.surface import Surface, is_mapped

CELL = 256  # pixels

Cells = dict[tuple[int, int], bytes]  # deflated, by row and column; those that are all `excluded` are absent
Piece = tuple[Window, np.ndarray]


def pack_cells(pieces: Iterable[Piece]) -> Cells:
    cells: defaultdict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros((CELL, CELL), "uint8"))
    for window, surface in pieces:
        for number, cell in window.cells(CELL, CELL):
            shared = cell.overlap(window)
            cells[number][shared.within(cell)] = surface[shared.within(window)]
    return {
        number: bytes(deflate.deflate_compress(cell.tobytes(), 1))
        for number, cell in cells.items()
        if cell.any()
    }


class Census(NamedTuple):
    pixels: dict[Surface, int]
    digest: str


class Change(NamedTuple):
    """Of the pixels that either of two masks maps."""

    changed: int
    mapped: int


class SurfaceMap:
    """What each pixel is for the whole record."""

    def __init__(self, grid: Grid, cells: Cells) -> None:
        self.grid, self.cells = grid, cells

    def read(self, window: Window) -> np.ndarray:
        """The `Surface` of a window; `excluded` beyond the grid. Not to be changed: it is shared."""
        return _assemble(self, window)

    def pieces(self) -> Iterator[Piece]:
        """The cells that hold anything, cut at the grid's edge."""
        for row, column in sorted(self.cells):
            cell = Window(0, 0, CELL, CELL).shifted(row * CELL, column * CELL)
            window = cell.clipped(self.grid.shape)
            yield window, self.cell((row, column))[window.within(cell)]

    def cell(self, number: tuple[int, int]) -> np.ndarray:
        if number not in self.cells:
            return np.zeros((CELL, CELL), "uint8")
        content = deflate.deflate_decompress(self.cells[number], CELL * CELL)
        return np.frombuffer(content, "uint8").reshape(CELL, CELL)

    @cached_property
    def census(self) -> Census:
        pixels = dict.fromkeys(Surface, 0)
        digest = hashlib.sha256(repr(self.grid).encode())
        for window, surface in self.pieces():
            for kind in Surface:
                pixels[kind] += int(np.count_nonzero(surface == kind.value))
            digest.update(repr(window).encode() + surface.tobytes())
        others = sum(pixels.values()) - pixels[Surface.excluded]
        pixels[Surface.excluded] = self.grid.height * self.grid.width - others
        return Census(pixels, digest.hexdigest())

    @cached_property
    def mapped_cells(self) -> list[Window]:
        return [window for window, surface in self.pieces() if is_mapped(surface.max())]

    @property
    def mapped_pixels(self) -> int:
        return sum(count for kind, count in self.census.pixels.items() if kind >= Surface.unknown)

    def windows(self, size: int = TILE) -> list[Window]:
        """If the grid is cut into windows of a multiple of `CELL`, those that hold something to map."""
        touched = {window for cell in self.mapped_cells for _, window in cell.cells(size, size)}
        return sorted(window.clipped(self.grid.shape) for window in touched)

    def changes_from(self, other: "SurfaceMap") -> list[Change]:
        """For each tile. Both masks are on one grid."""
        changed: Counter[tuple[int, int]] = Counter()
        mapped: Counter[tuple[int, int]] = Counter()
        for row, column in self.cells.keys() | other.cells.keys():
            new, old = self.cell((row, column)), other.cell((row, column))
            either, tile = is_mapped(new) | is_mapped(old), (row * CELL // TILE, column * CELL // TILE)
            mapped[tile] += int(np.count_nonzero(either))
            changed[tile] += int(np.count_nonzero(either & (new != old)))
        return [Change(changed[tile], mapped[tile]) for tile in mapped]


@lru_cache(maxsize=64)  # every pass asks for the same windows
def _assemble(surfaces: SurfaceMap, window: Window) -> np.ndarray:
    surface = np.zeros(window.shape, "uint8")
    for number, cell in window.cells(CELL, CELL):
        if number in surfaces.cells:
            shared = cell.overlap(window)
            surface[shared.within(window)] = surfaces.cell(number)[shared.within(cell)]
    return surface
