"""The CNNs as estimators. torch is loaded only when one runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from chla_cloud.errors import InputError
from chla_cloud.models.estimators import Estimator


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch() -> None:
    if not has_torch():
        raise InputError('A CNN needs PyTorch. In the chla-cloud folder run: pip install ".[cnn]"')


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolutional(Estimator):
    name = "cnn"
    architecture: str
    arrays: dict[str, np.ndarray]

    @property
    def weight_count(self) -> int:
        return sum(array.size for array in self.arrays.values())

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        require_torch()
        from chla_cloud.models.cnn.inference import predict_patches

        return predict_patches(self, inputs, "auto")

    def predict_image(self, layers: Sequence[np.ndarray], clear: np.ndarray, device: str) -> np.ndarray:
        require_torch()
        from chla_cloud.models.cnn.inference import predict_image

        return predict_image(self, layers, clear, device)
