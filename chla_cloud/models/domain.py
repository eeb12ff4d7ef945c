"""The spectra that a model was trained on, as an ellipsoid, to flag pixels unlike them."""

from typing import NamedTuple, Self

import numpy as np

from chla_cloud.jit import kernel
from chla_cloud.models.features import BLOCK

PIXEL_NOISE = 0.001  # single pixels scatter more than the medians that are trained on
SPARE = 1.2  # the ellipsoid reaches so much farther than 99% of the training spectra


class Domain(NamedTuple):
    centre: np.ndarray
    whitening: np.ndarray  # lower triangular; it takes the ellipsoid to the unit ball

    @classmethod
    def around(cls, spectra: np.ndarray) -> Self:
        bands, rows = spectra.shape
        centre = spectra.mean(axis=1)
        covariance = np.atleast_2d(np.cov(spectra)) + PIXEL_NOISE**2 * np.eye(bands)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        distances = np.linalg.norm(whitening @ (spectra - centre[:, None]), axis=0)
        # A few rows lie nearer their own centre than new ones will.
        radius = (
            SPARE * max(np.percentile(distances, 99), np.sqrt(bands) + 1.5) * np.sqrt(1 + 2 * bands / rows)
        )
        return cls(centre.astype("float32"), np.ascontiguousarray(whitening / radius, "float32"))

    def outside(self, spectra: np.ndarray) -> np.ndarray:
        return _outside(spectra, self.whitening @ self.centre, self.whitening)


@kernel
def _outside(spectra: np.ndarray, shifts: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    bands, pixels = spectra.shape
    outside = np.empty(pixels, np.bool_)
    squares, along = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for start in range(0, pixels, BLOCK):
        count = min(BLOCK, pixels - start)
        squares[:] = 0
        for axis in range(bands):
            along[:] = -shifts[axis]
            for band in range(axis + 1):
                weight, values = whitening[axis, band], spectra[band, start : start + count]
                for i in range(count):
                    along[i] += weight * values[i]
            for i in range(count):
                squares[i] += along[i] * along[i]
        target = outside[start : start + count]
        for i in range(count):
            target[i] = squares[i] > 1
    return outside
