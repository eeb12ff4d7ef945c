"""One scene on the grid: its quality bits first, then only the spectra that are needed."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from chla_cloud.imagery.files import MissingFile, RasterFile
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.imagery.masks.quality import CLASSIFYING_BANDS, REJECTS, TABLES
from chla_cloud.imagery.masks.review import QualityReview
from chla_cloud.imagery.masks.spatial import Reach, find_cloud_and_shadow, grow, mark_objects
from chla_cloud.imagery.masks.spectral import GLINT_SWIR, GREEN, SEEN, SWIR
from chla_cloud.imagery.masks.zeros import classify_boxes
from chla_cloud.imagery.network import side_by_side
from chla_cloud.imagery.offset import settle_offset
from chla_cloud.imagery.placement import best_placement
from chla_cloud.imagery.resample import fetch_windows, read_bits, read_values
from chla_cloud.job.flags import CLOUD, NO_DATA, SHADOW
from chla_cloud.sources.scenes import Scene

Result = TypeVar("Result")

STRIP_ROWS = 256  # about the smallest block that providers use


class View(NamedTuple):
    """`spectra` hold nothing of meaning where `kinds` is 0: those pixels were not read.

    The scene's next view overwrites them.
    """

    spectra: np.ndarray
    quality: np.ndarray
    kinds: np.ndarray


def quality_band(scene: Scene) -> str | None:
    return next((band for band in CLASSIFYING_BANDS if band in scene.sources), None)


class SceneReader(ExitStack):
    """Opens a scene's files as they are needed, and closes them on exit.

    If one is missing, the scene's twin takes its place from then on.
    """

    def __init__(self, scene: Scene, grid: Grid) -> None:
        super().__init__()
        self.listed, self.grid = scene, grid
        self._settled: Scene | None = None
        self._files: dict[str, RasterFile] = {}
        self._spectra = np.empty(0, "float32")  # fresh memory for each view would cost as much as filling it

    @property
    def scene(self) -> Scene:
        """The one that is read, with its offsets known."""
        self._settled = self._settled or self._or_from_twin(lambda: settle_offset(self.listed))
        return self._settled

    def read_band(self, band: str, window: Window, out: np.ndarray) -> None:
        self._or_from_twin(lambda: self._read_band(band, window, out))

    def view(
        self,
        bands: Sequence[str],
        window: Window,
        wanted: np.ndarray,
        reach: Reach,
        max_swir: float,
        *,
        brief: bool,
    ) -> View:
        """Read `bands`, which begin with the mask's, wherever a `wanted` pixel may be clear.

        A `brief` view only tells water from land: where the quality band says water and swir16 is
        dark, it reads no more.
        """
        return self._or_from_twin(lambda: self._view(bands, window, wanted, reach, max_swir, brief))

    def open_files(self, bands: Sequence[str], windows: Sequence[Window]) -> None:
        """Get all the headers, and the quality band under these windows, in the time of the slowest."""
        main = quality_band(self.listed)
        if not main or not windows or not self._waits_for_server:
            return

        def open_file(file: RasterFile) -> None:
            if file is quality:
                fetch_windows(file, self.grid, windows, classes=True)
            else:
                best_placement(file, self.grid, windows[0])

        with suppress(MissingFile):  # the views will meet it
            quality = self._file(main)
            side_by_side(open_file, {quality, *map(self._file, bands)})

    def prefetch(self, bands: Sequence[str], windows: Sequence[Window]) -> None:
        """Get the bytes for the views of many small windows in two round trips, and not two for each.

        They are held until they are read, so give about a tile's windows at a time.
        """
        main = quality_band(self.listed)
        if not windows or not self._waits_for_server:
            return
        with suppress(MissingFile):  # the views will meet it
            if main and fetch_windows(self._file(main), self.grid, windows, classes=True):
                windows = [
                    part for part in windows if not (self._read_bits(main, part, NO_DATA) & REJECTS).all()
                ]
            self._fetch([*bands, *self._further_quality_bands], windows, lambda file: None)

    @property
    def _waits_for_server(self) -> bool:
        """Whether there is a server, and it may be asked for several files at once."""
        source = next(iter(self.listed.sources.values()))
        return source.is_remote and not source.storage.connections

    @property
    def _further_quality_bands(self) -> list[str]:
        return [band for band in self.listed.sources if band in TABLES and band not in CLASSIFYING_BANDS]

    def _fetch(
        self, bands: Sequence[str], windows: Sequence[Window], otherwise: Callable[[RasterFile], None]
    ) -> None:
        """All the files together. `otherwise` is called for those that only GDAL can read."""
        holds_classes = {self._file(band): band in TABLES for band in bands} if windows else {}

        def fetch(file: RasterFile) -> None:
            if not fetch_windows(file, self.grid, windows, classes=holds_classes[file]):
                otherwise(file)

        side_by_side(fetch, holds_classes)

    def _or_from_twin(self, read: Callable[[], Result]) -> Result:
        try:
            return read()
        except MissingFile:
            if not self.listed.twins:
                raise
        twin, *others = self.listed.twins
        reason = f"{twin.scaling}; read in place of {self.listed.id}, which lacks a file"
        self.listed, self._settled = replace(twin, twins=tuple(others), scaling=reason), None
        return self._or_from_twin(read)

    def _view(
        self,
        bands: Sequence[str],
        window: Window,
        wanted: np.ndarray,
        reach: Reach,
        max_swir: float,
        brief: bool,
    ) -> View:
        if self._spectra.shape != (len(bands), *window.shape):
            self._spectra = np.empty((len(bands), *window.shape), "float32")
        spectra = self._spectra
        kinds, plain = np.zeros(window.shape, "uint16"), np.zeros(window.shape, bool)
        if main := quality_band(self.listed):
            review = QualityReview(
                lambda part: self._read_bits(main, part, NO_DATA), window, reach, self._read_green
            )
            quality, needed = review.quality, review.needed(wanted)
            boxes = cover(needed, 0) if brief else []
            self._read_boxes({SWIR: bands[SWIR]}, [], window, boxes)
            for box in boxes:
                plain[box.slices] = (spectra[SWIR][box.slices] < GLINT_SWIR) & (quality[box.slices] == 0)
                needed[box.slices] &= ~plain[box.slices]
            boxes = cover(needed, reach.spectral_margin)
        else:
            boxes = [Window(0, 0, *window.shape)]

        self._read_boxes(dict(enumerate(bands)), self._further_quality_bands, window, boxes)
        if boxes:
            classify_boxes(spectra, bands, self.scene.sources, boxes, max_swir, kinds)
        if main:
            review.settle(spectra, kinds)
        if boxes and reach.object:
            mark_objects(spectra[SWIR], kinds, reach.object)
        if brief:  # last, so that a pixel's kind does not depend on what was read for its neighbours
            np.copyto(kinds, SEEN, where=plain)

        if not main:
            quality = find_cloud_and_shadow(spectra[GREEN], kinds, reach)
            grow(quality, CLOUD | SHADOW, reach.cloud_growth)
        for band in self._further_quality_bands:
            for box in boxes:
                quality[box.slices] |= self._read_bits(band, box.shifted(window.top, window.left), 0)
        return View(spectra, quality, kinds)

    def _read_boxes(
        self, bands: dict[int, str], read_next: Sequence[str], window: Window, boxes: Sequence[Window]
    ) -> None:
        """Fill these layers of the spectra. The bands to `read_next` are fetched with them."""
        if not boxes:
            return
        self._settled = self._settled or settle_offset(self.listed)  # once, before the threads need it
        parts, layers = [box.shifted(window.top, window.left) for box in boxes], defaultdict(list)
        for layer, band in bands.items():
            layers[self._file(band)].append(layer)

        def read(file: RasterFile) -> None:
            for layer in layers.pop(file, ()):
                for box, part in zip(boxes, parts, strict=True):
                    self._read_band(bands[layer], part, self._spectra[layer][box.slices])

        if self._waits_for_server:
            self._fetch([*bands.values(), *read_next], parts, read)  # GDAL waits as it reads
        for file in list(layers):
            read(file)

    def _read_band(self, band: str, window: Window, out: np.ndarray) -> None:
        read_values(
            self._file(band), self.scene.sources[band], self.grid, window, out, classes=band in TABLES
        )

    def _read_green(self, window: Window) -> np.ndarray:
        green = np.empty(window.shape, "float32")
        self._read_band("green", window, green)
        return green

    def _read_bits(self, band: str, window: Window, outside: int) -> np.ndarray:
        file = self._file(band)
        return read_bits(file, self.listed.sources[band], TABLES[band], outside, self.grid, window)

    def _file(self, band: str) -> RasterFile:
        source = self.listed.sources.get(band)
        if source is None:
            raise MissingFile(f"item {self.listed.id} has no {band} band")
        if source.href not in self._files:
            self._files[source.href] = self.enter_context(RasterFile(source))
        return self._files[source.href]


def cover(needed: np.ndarray, margin: int) -> list[Window]:
    """A few boxes that hold every needed pixel with its margin, and leave out the wide gaps."""
    boxes: list[Window] = []
    height = needed.shape[0]
    strips = max(round(height / STRIP_ROWS), 1)
    for top, bottom in itertools.pairwise(height * number // strips for number in range(strips + 1)):
        strip = needed[top:bottom]
        columns = np.nonzero(strip.any(axis=0))[0]
        if not columns.size:
            continue
        gaps = (columns[1:] - columns[:-1] > STRIP_ROWS // 2).nonzero()[0] + 1
        for first, stop in itertools.pairwise([0, *gaps.tolist(), columns.size]):
            left, right = columns.item(first), columns.item(stop - 1) + 1
            rows = np.nonzero(strip[:, left:right].any(axis=1))[0]
            box = Window(top + int(rows[0]), left, top + int(rows[-1]) + 1, right)
            if boxes and (boxes[-1].left, boxes[-1].bottom, boxes[-1].right) == (left, box.top, right):
                box = box._replace(top=boxes.pop().top)
            boxes.append(box)
    return [box.padded(margin).clipped(needed.shape) for box in boxes]
