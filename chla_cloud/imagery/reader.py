"""The one reader: a window of a pass, scaled, masked and mosaicked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from chla_cloud.errors import ReadError
from chla_cloud.imagery.grid import Grid, Window, transformer
from chla_cloud.imagery.masks.spatial import Reach, grow
from chla_cloud.imagery.masks.spectral import combine, mask_bands
from chla_cloud.imagery.scene_reader import SceneReader, View, quality_band
from chla_cloud.imagery.water.surface import Surface, apply_surface, flag_own_shoreline, is_mapped
from chla_cloud.job.flags import BRIGHT, NO_DATA, has_value
from chla_cloud.job.job import Job
from chla_cloud.sources.scenes import Pass

ROOM = 0.01  # degrees
SMALL_WINDOW = 256**2  # pixels; a larger one reads only the blocks under its clear water


class SceneError(ReadError):
    """One scene of a pass could not be read. Its other scenes may be."""

    item_id: str


@dataclass(frozen=True)
class Masking:
    """The grid, and the settings that decide what on it is clear water."""

    grid: Grid
    shore_m: float
    max_swir: float

    @classmethod
    def of(cls, job: Job, grid: Grid) -> "Masking":
        return cls(grid, job.mask.shore_m, job.mask.max_swir)

    @cached_property
    def reach(self) -> Reach:
        return Reach.at(self.grid.pixel_size, self.shore_m)


class Mosaic(NamedTuple):
    """Arrays that reach past the window asked for: `core` cuts that out.

    The spectra mean something only where the flags leave a value, which they never do outside the core,
    and only until the next read.
    """

    spectra: np.ndarray  # (band, y, x)
    flags: np.ndarray
    core: tuple[slice, slice]


class PassReader(ExitStack):
    """Reads windows of one pass. Its files stay open until exit, so that no block is decoded twice."""

    def __init__(self, one_pass: Pass, masking: Masking, bands: Sequence[str] = ()) -> None:
        super().__init__()
        self.masking = masking
        # Scenes that need no reprojection go first, and win where both are clear.
        scenes = sorted(one_pass.scenes, key=lambda scene: scene.crs != masking.grid.crs)
        self.readers = [self.enter_context(SceneReader(scene, masking.grid)) for scene in scenes]
        everywhere = set.intersection(*(set(scene.sources) for scene in scenes)) if scenes else set()
        self.bands = tuple(dict.fromkeys((*mask_bands(everywhere), *bands)))
        self.halo = masking.reach.halo(has_quality=all(map(quality_band, scenes)))
        self._expected: dict[str, list[Window]] = {}  # by item
        self._unopened: dict[str, list[Window]] = {}

    def open_files(self, windows: Sequence[Window]) -> None:
        """Say all that will be read, so that no window waits for a header or for its quality band."""
        padded = [window.padded(self.halo) for window in windows]
        self._unopened = {reader.listed.id: padded for reader in self.readers}

    def expect(self, windows: Sequence[Window]) -> None:
        """Say what will be read next, so that a server is asked for all the small windows at once."""
        small = [window.padded(self.halo) for window in windows if window.size <= SMALL_WINDOW]
        self._expected = {reader.listed.id: small for reader in self.readers} if len(small) > 1 else {}

    def read(self, window: Window, read_surface: Callable[[Window], np.ndarray]) -> Mosaic:
        """In each pixel the first clear scene wins; if none is clear, the first with data gives the reason."""
        padded = window.padded(self.halo)
        core = window.within(padded)
        surface = read_surface(padded)
        wanted = np.zeros(padded.shape, bool)
        wanted[core] = is_mapped(surface[core])

        spectra = flags = None
        for view in self.views(padded, wanted):
            own = self._flags(view, surface)
            if spectra is None or flags is None:
                spectra, flags = view.spectra, own
            else:
                clear = wanted & has_value(own)
                np.copyto(spectra, view.spectra, where=clear)
                np.copyto(flags, own, where=clear | (wanted & (flags == NO_DATA)))
            if len(self.readers) > 1:
                wanted &= ~has_value(flags)
        if spectra is None or flags is None:
            spectra = np.empty((len(self.bands), *padded.shape), "float32")
            flags = np.full(padded.shape, NO_DATA, "uint16")

        apply_surface(flags.ravel(), surface.ravel())
        halo = self.halo
        flags[:halo] = flags[-halo:] = flags[:, :halo] = flags[:, -halo:] = NO_DATA
        return Mosaic(spectra, flags, core)

    def views(self, window: Window, wanted: np.ndarray, *, brief: bool = False) -> Iterator[View]:
        """Each scene's view of the pixels still `wanted`; the caller clears them as they are found."""
        outline = _surroundings(self.masking.grid, window)
        for reader in self.readers:
            if reader.listed.footprint.intersects(outline) and wanted.any():
                with _blaming(reader):
                    reader.open_files(self.bands, self._unopened.pop(reader.listed.id, ()))
                    reader.prefetch(self.bands, self._expected.pop(reader.listed.id, ()))
                    view = reader.view(
                        self.bands, window, wanted, self.masking.reach, self.masking.max_swir, brief=brief
                    )
                yield view

    def scaling(self) -> dict[str, str]:
        """Per item, the scale and offset of its pixels, and why."""
        described = {}
        for reader in self.readers:
            with _blaming(reader):
                scene = reader.scene
            if green := scene.sources.get("green"):
                described[scene.id] = f"x {green.scale:g} {green.offset:+g}: {scene.scaling}"
        return described

    def _flags(self, view: View, surface: np.ndarray) -> np.ndarray:
        reach = self.masking.reach
        grow(view.kinds, BRIGHT, reach.bright_growth)
        unknown = surface.ravel() == Surface.unknown.value
        flags = combine(view.quality.ravel(), view.kinds.ravel(), unknown).reshape(surface.shape)
        flag_own_shoreline(flags, surface, reach)
        return flags


@contextmanager
def _blaming(reader: SceneReader) -> Iterator[None]:
    try:
        yield
    except ReadError as error:
        failure = SceneError(str(error))
        failure.item_id = reader.listed.id
        raise failure from None


def _surroundings(grid: Grid, window: Window) -> shapely.Geometry:
    """Footprints in catalogs are simplified, so they only pick the scenes, with room to spare."""
    west, south, east, north = grid.bounds(window)
    to_degrees = transformer(grid.crs, "EPSG:4326")
    lon, lat = to_degrees.transform((west, west, east, east), (south, north, south, north))
    return shapely.box(min(lon) - ROOM, min(lat) - ROOM, max(lon) + ROOM, max(lat) + ROOM)
