"""Opening raster files, with retries. A failed read is always an error."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT

from chla_cloud.caching import unlocked_cached_property
from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError, redact
from chla_cloud.imagery.blocks import Blocks, Extent, Piece, Ranges, is_plain
from chla_cloud.imagery.network import connection, fetch_ranges, gdal_address, gdal_options
from chla_cloud.sources.disk.archives import gdal_path
from chla_cloud.sources.scenes import Source

Result = TypeVar("Result")

RETRY_WAITS = (0.2, 0.6, 1.8, 5.0)  # seconds
GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_NUM_THREADS": "1",  # the tasks are the threads
    "GTIFF_SRS_SOURCE": "EPSG",
}


class Layout(NamedTuple):
    crs: str
    transform: Affine
    shape: tuple[int, int]


class RasterFile(ExitStack):
    """One file, kept open so that each of its blocks is decoded once. For one thread."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._href, self._storage, self.is_remote = source.href, source.storage, source.is_remote
        self._datasets: dict[int, Any] = {}  # by overview factor
        self._blocks: dict[int, Blocks | None] = {}
        self._has_failed = False

    @unlocked_cached_property
    def layout(self) -> Layout:
        crs, transform, shape = self._attempt(lambda file: (file.crs, file.transform, file.shape))
        if not crs:
            raise ReadError(f"{redact(self._href)} has no coordinate system")
        return Layout(crs.to_string(), transform, shape)

    @unlocked_cached_property
    def nodata(self) -> float | None:
        return self._datasets[1].nodata if 1 in self._datasets else self._attempt(lambda file: file.nodata)

    @unlocked_cached_property
    def overviews(self) -> list[int]:
        """The factors of the overviews that are safe to average from.

        Without a nodata tag, the fill beyond a swath's edge has been averaged into them.
        """
        return [] if self.nodata is None else self._attempt(lambda file: file.overviews(1))

    def read(self, index: int, rows: tuple[int, int], columns: tuple[int, int], step: int = 1) -> list[Piece]:
        """Stored values of a window of the file, or of its overview with the factor `step`."""
        extent = rows, columns
        if self.is_remote:
            self.fetch([extent], step)
            with suppress(OSError):  # a damaged block is fetched again below
                if (blocks := self._blocks.get(step)) and blocks.holds(extent):
                    return blocks.read(extent)

        def read_window(dataset: Any) -> list[Piece]:
            if (blocks := self._blocks[step]) and blocks.fetch([extent]):
                return blocks.read(extent)
            return [(np.s_[:, :], dataset.read(index, window=extent))]

        return self._attempt(read_window, step)

    def fetch(self, extents: Sequence[Extent], step: int) -> bool:
        """Get the bytes that these windows need. False if only GDAL can read them."""
        if step in self._blocks and (not (blocks := self._blocks[step]) or all(map(blocks.holds, extents))):
            return bool(blocks)
        return self._attempt(lambda _: bool((blocks := self._blocks[step]) and blocks.fetch(extents)), step)

    def sample(self, index: int, width: int) -> np.ndarray:
        """The whole file, thinned to about that width."""
        step = max(self.layout.shape[1] // width, 1)
        shape = tuple(max(size // step, 1) for size in self.layout.shape)
        return self._attempt(lambda dataset: dataset.read(index, out_shape=shape))

    def preview(
        self, index: int, crs: str, transform: Affine, full: tuple[int, int], shape: tuple[int, int]
    ) -> np.ndarray:
        """A grid of the `full` shape, thinned from the overviews. For pictures only."""

        def warp(dataset: Any) -> np.ndarray:
            with WarpedVRT(dataset, crs=crs, transform=transform, height=full[0], width=full[1]) as warped:
                return warped.read(index, out_shape=shape, masked=True).astype("float32").filled(np.nan)

        return self._attempt(warp)

    def _attempt(self, action: Callable[[Any], Result], step: int = 1) -> Result:
        waits = list(RETRY_WAITS if self.is_remote else ())
        level = {"overview_level": self.overviews.index(step)} if step > 1 else {}
        while True:
            try:
                if self._blocks.get(step) and not self.is_remote:
                    return action(self._datasets[step])
                with (
                    waiting() if self.is_remote else nullcontext(),
                    connection(self._storage),
                    rasterio.Env(**GDAL_OPTIONS),
                ):
                    if self.is_remote:
                        rasterio.env.setenv(**gdal_options(self._storage, again=self._has_failed))
                    if step not in self._datasets:
                        self._datasets[step] = rasterio.open(self._gdal_path(), **level)
                        self.callback(self._forget, step)
                        self._blocks[step] = self._plain_blocks(step)
                    return action(self._datasets[step])
            except (RasterioError, OSError, IndexError) as error:
                self.close()
                cause = redact(error.__cause__ or error).replace(f"{self._href}: ", "")
            if not waits:  # raised out here, so that GDAL's error, which quotes the token, is not attached
                raise ReadError(f"cannot read {redact(self._href)} ({cause})")
            with waiting():
                time.sleep(waits.pop(0))
            self._has_failed = True

    def _forget(self, step: int) -> None:
        self._datasets.pop(step).close()
        self._blocks.pop(step, None)

    def _plain_blocks(self, step: int) -> Blocks | None:
        if not is_plain(dataset := self._datasets[step]):
            return None
        if self.is_remote:
            # After a failure GDAL takes over: it knows more ways to reach a server.
            url = dataset.name.removeprefix("/vsicurl/")
            is_open_to_all = url.startswith("http") and not (self._storage.gdal or self._storage.connections)
            return (
                Blocks(dataset, partial(fetch_ranges, url))
                if is_open_to_all and not self._has_failed
                else None
            )
        # Overviews may lie in a file of their own.
        if dataset.name.startswith("/vsi") or (step > 1 and len(dataset.files) > 1):
            return None
        file = self.enter_context(Path(self._href).open("rb", buffering=0))  # noqa: SIM115

        def fetch(ranges: Ranges) -> list[bytes]:
            contents = []
            for offset, size in ranges:
                file.seek(offset)
                contents.append(file.read(size))
            return contents

        return Blocks(dataset, fetch)

    def _gdal_path(self) -> str | Path:
        if self.is_remote:
            return gdal_address(self._href, self._storage, renew=self._has_failed)
        return gdal_path(Path(self._href))
