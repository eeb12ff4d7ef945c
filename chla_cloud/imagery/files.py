"""Opening raster files: signing, GDAL's settings, and retries. A failed read is always an error."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import RasterioError

from chla_cloud.catalog.scenes import Source
from chla_cloud.errors import ReadError, redact
from chla_cloud.imagery.blocks import Blocks, Piece, is_plain

Result = TypeVar("Result")

RETRY_WAITS = (0.2, 0.6, 1.8, 5.0)  # seconds
GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_TIMEOUT": "120",
    "GDAL_NUM_THREADS": "1",  # Dask supplies the threads
    "GTIFF_SRS_SOURCE": "EPSG",
}
NETWORK_PREFIXES = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}


class Layout(NamedTuple):
    crs: str
    transform: Affine
    shape: tuple[int, int]


class RasterFile(ExitStack):
    """One file, kept open so that each of its blocks is decoded once. For one thread."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._href, self._storage = source.href, source.storage
        self._datasets: dict[int, Any] = {}  # by overview factor
        self._blocks: dict[int, Blocks | None] = {}

    @cached_property
    def layout(self) -> Layout:
        crs, transform, shape = self._attempt(lambda file: (file.crs, file.transform, file.shape))
        if not crs:
            raise ReadError(f"{redact(self._href)} has no coordinate system")
        return Layout(crs.to_string(), transform, shape)

    @cached_property
    def nodata(self) -> float | None:
        return self._attempt(lambda file: file.nodata)

    @cached_property
    def overviews(self) -> list[int]:
        """The factors of the overviews that are safe to average from.

        Without a nodata tag, the fill beyond a swath's edge has been averaged into them.
        """
        return [] if self.nodata is None else self._attempt(lambda file: file.overviews(1))

    def read(self, index: int, rows: tuple[int, int], columns: tuple[int, int], step: int = 1) -> list[Piece]:
        """Stored values of a window of the file, or of its overview with the factor `step`."""

        def read_window(dataset: Any) -> list[Piece]:
            if step not in self._blocks:
                self._blocks[step] = self._plain_blocks(dataset)
            blocks = self._blocks[step]
            pieces = blocks.read(rows, columns) if blocks else None
            return pieces or [(np.s_[:, :], dataset.read(index, window=(rows, columns)))]

        return self._attempt(read_window, step)

    def sample(self, index: int, width: int) -> np.ndarray:
        """The whole file, thinned to about that width."""
        step = max(self.layout.shape[1] // width, 1)
        shape = tuple(max(size // step, 1) for size in self.layout.shape)
        return self._attempt(lambda dataset: dataset.read(index, out_shape=shape))

    def _attempt(self, action: Callable[[Any], Result], step: int = 1) -> Result:
        waits = list(RETRY_WAITS if "://" in self._href else ())
        options = GDAL_OPTIONS | self._storage.gdal
        level = {"overview_level": self.overviews.index(step)} if step > 1 else {}
        again = False
        while True:
            try:
                if self._blocks.get(step) and not again:
                    return action(self._datasets[step])
                with rasterio.Env(**options):
                    if step not in self._datasets:
                        self._datasets[step] = rasterio.open(self._gdal_path(renew=again), **level)
                        self.callback(self._forget, step)
                    return action(self._datasets[step])
            except (RasterioError, OSError, IndexError) as error:
                self.close()
                cause = redact(error.__cause__ or error).replace(f"{self._href}: ", "")
            if not waits:  # raised out here, so that GDAL's error, which quotes the token, is not attached
                raise ReadError(f"cannot read {redact(self._href)} ({cause})")
            time.sleep(waits.pop(0))
            # GDAL remembers a failed request unless it is told not to.
            options["CPL_VSIL_CURL_NON_CACHED"] = "/vsi"
            again = True

    def _forget(self, step: int) -> None:
        self._datasets.pop(step).close()
        if blocks := self._blocks.pop(step, None):
            blocks.block.cache_clear()

    def _plain_blocks(self, dataset: Any) -> Blocks | None:
        # Overviews may lie in a file of their own.
        if "://" in self._href or not is_plain(dataset) or len(dataset.files) > 1:
            return None
        file = self.enter_context(Path(self._href).open("rb", buffering=0))  # noqa: SIM115

        def fetch(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        return Blocks(dataset, fetch) if fetch(0, 2) == b"II" else None

    def _gdal_path(self, *, renew: bool) -> str | Path:
        scheme, separator, rest = self._href.partition("://")
        if not separator:
            return Path(self._href)
        if scheme in NETWORK_PREFIXES:
            return NETWORK_PREFIXES[scheme] + rest
        return "/vsicurl/" + (_signed(self._href, renew) if self._storage.sign else self._href)


def _signed(href: str, renew: bool) -> str:
    """Signed at the moment of reading, because tokens expire long before a job ends."""
    from planetary_computer import sas

    if renew:
        sas.TOKEN_CACHE.clear()
    url = urlsplit(href)
    token = sas.get_token(url.netloc.split(".")[0], url.path.split("/")[1])
    return url._replace(query=token.token).geturl()
