"""Any raster file, read through GDAL."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT

from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError, redact
from chla_cloud.imagery.blocks import Extent, Piece
from chla_cloud.imagery.masks.spatial import grow
from chla_cloud.imagery.network import RemoteFile, connection
from chla_cloud.imagery.tiff_header import WAVELET, Layout
from chla_cloud.sources.disk.archives import gdal_path
from chla_cloud.sources.scenes import Source

GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # it still looks for a mask or a coordinate system beside the file
    "GDAL_NUM_THREADS": "1",  # the tasks are the threads
    "GTIFF_SRS_SOURCE": "EPSG",
}
FILL_BLUR = 2  # how many pixels of a resolution level of JPEG 2000 are darkened by the fill beside them
SAMPLE_SIDE = 16  # pixels of an overview


class GdalFile(ExitStack):
    """Its errors are OSErrors, which may quote a token."""

    def __init__(self, source: Source, remote: RemoteFile | None, *, after_failure: bool) -> None:
        super().__init__()
        self._source, self._is_remote = source, remote is not None
        self._path = remote.gdal_address() if remote else gdal_path(Path(source.href))
        self._options = GDAL_OPTIONS | (remote.gdal_options(after_failure=after_failure) if remote else {})
        self._datasets: dict[int, Any] = {}  # by step
        with self._dataset() as dataset:
            if not dataset.crs:
                self.close()
                raise ReadError(f"{redact(source.href)} has no coordinate system")
            self.layout = Layout(dataset.crs.to_string(), dataset.transform, dataset.shape)
            self.nodata: float | None = dataset.nodata
            self._is_jpeg_2000 = dataset.driver.startswith("JP2")

    @property
    def overview_steps(self) -> list[int]:
        with self._dataset() as dataset:
            return [step for step in dataset.overviews(1) if step > 1]

    @property
    def overview_method(self) -> str | None:
        with self._dataset() as dataset:
            if self._is_jpeg_2000:
                return WAVELET
            tags = dataset.tags() | dataset.tags(ns="IMAGE_STRUCTURE")
            return tags.get("OVERVIEW_RESAMPLING") or tags.get("OVR_RESAMPLING_ALG")

    def fetch(self, extents: Iterable[Extent], step: int) -> bool:
        """GDAL gets bytes only as it reads."""
        return False

    def read(self, index: int, extent: Extent, step: int) -> list[Piece]:
        with self._dataset(step) as dataset:
            if step > 1 and self._is_jpeg_2000:
                return [(np.s_[:, :], _read_clear_of_fill(dataset, index, extent))]
            stored = dataset.read(index, window=extent)
            if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
                stored[dataset.read_masks(index, window=extent) == 0] = 0
            return [(np.s_[:, :], stored)]

    def overview_sample(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The middle of an overview, and the same part of the image."""
        rows, columns = (
            (size // step // 2, min(size // step // 2 + SAMPLE_SIDE, size // step))
            for size in self.layout.shape
        )
        full = (rows[0] * step, rows[1] * step), (columns[0] * step, columns[1] * step)
        index = self._source.index
        return self.read(index, (rows, columns), step)[0][1], self.read(index, full, 1)[0][1]

    def sample(self, index: int, width: int) -> np.ndarray:
        step = max(self.layout.shape[1] // width, 1)
        with self._dataset() as dataset:
            return dataset.read(index, out_shape=tuple(max(size // step, 1) for size in self.layout.shape))

    def preview(
        self, index: int, crs: str, transform: Affine, full: tuple[int, int], shape: tuple[int, int]
    ) -> np.ndarray:
        with (
            self._dataset() as dataset,
            WarpedVRT(dataset, crs=crs, transform=transform, height=full[0], width=full[1]) as warped,
        ):
            return warped.read(index, out_shape=shape, masked=True).astype("float32").filled(np.nan)

    @contextmanager
    def _dataset(self, step: int = 1) -> Iterator[Any]:
        try:
            with (
                waiting() if self._is_remote else nullcontext(),
                connection(self._source.storage),
                rasterio.Env(),
            ):
                rasterio.env.setenv(**self._options)  # `Env` itself refuses keys
                if step not in self._datasets:
                    level = {"overview_level": self._datasets[1].overviews(1).index(step)} if step > 1 else {}
                    self._datasets[step] = rasterio.open(self._path, **level)
                    self.callback(self._datasets[step].close)
                yield self._datasets[step]
        except (RasterioError, IndexError) as error:
            raise OSError(str(error.__cause__ or error)) from None


def _read_clear_of_fill(level: Any, index: int, extent: Extent) -> np.ndarray:
    (top, bottom), (left, right) = extent
    rows = max(top - FILL_BLUR, 0), min(bottom + FILL_BLUR, level.height)
    columns = max(left - FILL_BLUR, 0), min(right + FILL_BLUR, level.width)
    stored = level.read(index, window=(rows, columns))
    near_fill = (stored == 0).view("uint8")
    grow(near_fill, 1, FILL_BLUR)
    stored[near_fill.view(bool)] = 0
    return stored[top - rows[0] : bottom - rows[0], left - columns[0] : right - columns[0]].copy()
