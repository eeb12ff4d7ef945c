"""Opening raster files: signing, GDAL's settings, and retries. A failed read is always an error."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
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


class RasterFile(AbstractContextManager["RasterFile"]):
    """One file, kept open so that GDAL decodes each of its blocks once. For one thread."""

    def __init__(self, source: Source) -> None:
        self._href, self._storage = source.href, source.storage
        self._dataset: Any = None

    def __exit__(self, *exception: object) -> None:
        if self._dataset is not None:
            self._dataset.close()
            self._dataset = None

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

    def read(self, index: int, rows: tuple[int, int], columns: tuple[int, int], step: int = 1) -> np.ndarray:
        """Stored values of a window; with `step`, every so many, from an overview if there is one."""
        shape = max((rows[1] - rows[0]) // step, 1), max((columns[1] - columns[0]) // step, 1)
        return self._attempt(lambda file: file.read(index, window=(rows, columns), out_shape=shape))

    def _attempt(self, action: Callable[[Any], Result]) -> Result:
        waits = list(RETRY_WAITS if "://" in self._href else ())
        options = GDAL_OPTIONS | self._storage.gdal
        again = False
        while True:
            try:
                with rasterio.Env(**options):
                    if self._dataset is None:
                        self._dataset = rasterio.open(self._gdal_path(renew=again))
                    return action(self._dataset)
            except (RasterioError, OSError, IndexError) as error:
                self.__exit__()
                cause = redact(error.__cause__ or error).replace(f"{self._href}: ", "")
            if not waits:  # raised out here, so that GDAL's error, which quotes the token, is not attached
                raise ReadError(f"cannot read {redact(self._href)} ({cause})")
            time.sleep(waits.pop(0))
            # GDAL remembers a failed request unless it is told not to.
            options["CPL_VSIL_CURL_NON_CACHED"] = "/vsi"
            again = True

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
