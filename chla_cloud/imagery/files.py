"""A raster file, read directly where it is plain and else through GDAL, with retries. A failed read is an error."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from affine import Affine

from chla_cloud.caching import unlocked_cached_property
from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError, redact
from chla_cloud.imagery.blocks import Extent, Fetch, Piece, PlainFile, Ranges
from chla_cloud.imagery.network import RemoteFile
from chla_cloud.imagery.tiff_header import WAVELET, Layout, read_header
from chla_cloud.sources.disk.archives import container_of
from chla_cloud.sources.scenes import Source

if TYPE_CHECKING:
    from chla_cloud.imagery.gdal_files import GdalFile

Result = TypeVar("Result")

RETRY_WAITS = (0.2, 0.6, 1.8, 5.0)  # seconds
DIRECT_TRIES = 3  # then GDAL takes over: it knows more ways to reach a server
MIN_TELLING_PIXELS = 16
SIDECARS = (".msk", ".aux.xml")  # they may hold a mask or nodata


class MissingFile(ReadError):
    """The item names no such file, or the file is not there. Asking again will not help."""


class RasterFile(ExitStack):
    """One file, kept open so that each of its blocks is decoded once. For one thread at a time."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._remote = RemoteFile(source.href, source.storage) if source.is_remote else None
        self._opened: PlainFile | GdalFile | None = None
        self._is_direct = source.href.partition("?")[0].lower().endswith((".tif", ".tiff"))
        self._has_failed = False

    @unlocked_cached_property
    def layout(self) -> Layout:
        return self._attempt(lambda file: file.layout)

    @unlocked_cached_property
    def nodata(self) -> float | None:
        return self._attempt(lambda file: file.nodata)

    @unlocked_cached_property
    def overviews(self) -> list[int]:
        """The steps of the overviews that may stand in for the mean of the image's own pixels.

        Without a nodata tag, fill has been averaged into them. Where the file does not say how they were
        made, a sample of its pixels must show it. JPEG 2000's are weighted means, and save three quarters
        of a slow decoding.
        """
        steps = self._attempt(lambda file: file.overview_steps)
        method = self._attempt(lambda file: file.overview_method)
        if not steps or method == WAVELET:
            return steps
        if self.nodata is None:
            return []
        if method:
            return steps if method.upper() == "AVERAGE" else []
        coarse, fine = self._attempt(lambda file: file.overview_sample(min(steps)))
        return steps if _are_means(coarse, fine, self.nodata) else []

    def read(self, index: int, rows: tuple[int, int], columns: tuple[int, int], step: int = 1) -> list[Piece]:
        """Stored values of a window of the file, or of its overview with the factor `step`."""
        return self._attempt(lambda file: file.read(index, (rows, columns), step))

    def fetch(self, extents: Sequence[Extent], step: int) -> bool:
        """Get the bytes that these windows need. False if only GDAL can read them."""
        return self._attempt(lambda file: file.fetch(extents, step))

    def sample(self, index: int, width: int) -> np.ndarray:
        """The whole file, thinned to about that width."""
        self._leave_to_gdal()
        return self._attempt(lambda file: file.sample(index, width))

    def preview(
        self, index: int, crs: str, transform: Affine, full: tuple[int, int], shape: tuple[int, int]
    ) -> np.ndarray:
        """A grid of the `full` shape, thinned from the overviews. For pictures only."""
        self._leave_to_gdal()
        return self._attempt(lambda file: file.preview(index, crs, transform, full, shape))

    def close(self) -> None:
        self._opened = None
        super().close()

    def _attempt(self, action: Callable[[Any], Result]) -> Result:
        failures, href = 0, self._source.href
        while True:
            try:
                self._opened = self._opened or self._open()
                return action(self._opened)
            except ReadError:
                raise
            except OSError as error:
                cause, was_refused = (
                    redact(error).replace(f"{href}: ", ""),
                    isinstance(error, PermissionError),
                )
            # Out here, so that the first error, which may quote a token, is not attached to ours.
            self.close()
            self._has_failed, failures = True, failures + 1
            if self._remote is None or failures == DIRECT_TRIES:
                if self._is_missing():
                    raise MissingFile(f"cannot read {redact(href)} (there is no such file)")
                self._is_direct = False
            if self._remote is None or failures > len(RETRY_WAITS):
                raise ReadError(f"cannot read {redact(href)} ({cause})")
            if was_refused and not self._source.storage.sign:
                self._is_direct = False  # GDAL may know of a login
                continue
            with waiting():
                time.sleep(RETRY_WAITS[failures - 1])

    def _open(self) -> "PlainFile | GdalFile":
        if self._is_direct and (fetch := self._byte_reader()):
            header = read_header(lambda offset, size: bytes(fetch([(offset, size)])[0]))
            if header:
                return PlainFile(header, fetch)
        from chla_cloud.imagery.gdal_files import GdalFile  # it loads slowly

        if self._remote and self._has_failed:
            self._remote.check_token()
        return self.enter_context(GdalFile(self._source, self._remote, after_failure=self._has_failed))

    def _byte_reader(self) -> Fetch | None:
        if self._remote:
            return self._remote.fetch if self._remote.is_fetchable else None
        if any(os.access(self._source.href + suffix, os.F_OK) for suffix in SIDECARS):
            return None
        try:
            file = self.enter_context(Path(self._source.href).open("rb", buffering=0))  # noqa: SIM115
        except (NotADirectoryError, FileNotFoundError):
            return None  # it may lie in an archive

        def fetch(ranges: Ranges) -> list[bytes]:
            contents = []
            for offset, size in ranges:
                file.seek(offset)
                contents.append(file.read(size))
            return contents

        return fetch

    def _leave_to_gdal(self) -> None:
        if self._is_direct:
            self._is_direct = False
            self.close()

    def _is_missing(self) -> bool:
        if self._remote:
            return self._remote.is_missing()
        path = Path(self._source.href)
        return not os.path.lexists(path) and container_of(path) is None


def _are_means(coarse: np.ndarray, fine: np.ndarray, nodata: float) -> bool:
    """Whether a part of an overview holds the means of the image's pixels, where that can be told."""
    if not coarse.size:
        return False
    step = len(fine) // len(coarse)
    groups = fine.reshape(len(coarse), step, -1, step).astype("float64")
    whole = ((groups != nodata) & ~np.isnan(groups)).all(axis=(1, 3))
    means, corners = groups.mean(axis=(1, 3))[whole], groups[:, 0, :, 0][whole]
    rounding = 0.5 if fine.dtype.kind in "iu" else 1e-6 * np.abs(means)
    is_telling = np.count_nonzero(np.abs(corners - means) > 2 * rounding) >= MIN_TELLING_PIXELS
    return bool(is_telling and (np.abs(coarse[whole] - means) <= rounding).all())
