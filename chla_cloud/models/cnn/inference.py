"""Running a CNN on patches and on images, in bounded pieces."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from chla_cloud.errors import InputError
from chla_cloud.models.cnn.convolutional import Convolutional
from chla_cloud.models.cnn.networks import Net, TileNet, new_network

# On a CPU the pieces fit its cache; on a GPU they keep it busy.
PATCH_PIXELS = {"cpu": 64 * 49, "cuda": 4096 * 49}
PIECE = {"cpu": 96, "cuda": 1100}


def choose_device(name: str) -> str:
    if name not in ("auto", "cpu", "cuda") or (name == "cuda" and not torch.cuda.is_available()):
        raise InputError(f"The device '{name}' is not available here. Use auto or cpu.")
    return "cuda" if name != "cpu" and torch.cuda.is_available() else "cpu"


@contextmanager
def one_thread() -> Iterator[None]:
    """Dask and the folds supply the threads. A GPU is held to full float32, so that it agrees with a CPU."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@lru_cache(maxsize=4)
def _network(estimator: Convolutional, device: str) -> Net:
    network = new_network(estimator.architecture, len(estimator.bands), estimator.window)
    network.load_state_dict({name: torch.tensor(array) for name, array in estimator.arrays.items()})
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def predict_patches(estimator: Convolutional, patches: np.ndarray, device: str) -> np.ndarray:
    """From (band, y, x, row)."""
    device = choose_device(device)
    network, step = _network(estimator, device), PATCH_PIXELS[device] // estimator.window**2
    with one_thread(), torch.inference_mode():
        batches = torch.tensor(patches).permute(3, 0, 1, 2).split(step)
        return torch.cat([network.chla(network(batch.to(device))) for batch in batches]).cpu().numpy()


def predict_image(
    estimator: Convolutional, layers: Sequence[np.ndarray], clear: np.ndarray, device: str
) -> np.ndarray:
    """Pieces without clear water are skipped. What lies beyond the image counts as masked."""
    device = choose_device(device)
    network, margin, size = _network(estimator, device), estimator.window // 2, PIECE[device]
    chla = np.full(clear.shape, np.nan, "float32")
    for top in range(0, clear.shape[0], size):
        for left in range(0, clear.shape[1], size):
            piece = np.s_[top : top + size, left : left + size]
            wanted = clear[piece]
            if not wanted.any():
                continue
            image = np.full(
                (len(layers), wanted.shape[0] + 2 * margin, wanted.shape[1] + 2 * margin), np.nan, "float32"
            )
            source = np.s_[
                max(top - margin, 0) : top + size + margin, max(left - margin, 0) : left + size + margin
            ]
            height, width = clear[source].shape
            target = image[:, max(margin - top, 0) :, max(margin - left, 0) :][:, :height, :width]
            for layer, band in zip(layers, target, strict=True):
                np.copyto(band, layer[source], where=clear[source])
            if isinstance(network, TileNet):
                with one_thread(), torch.inference_mode():
                    output = network.over_image(
                        torch.from_numpy(image).to(device), torch.tensor(wanted, device=device)
                    )
                    chla[piece][wanted] = network.chla(output).cpu().numpy()
            else:
                chla[piece][wanted] = _patch_by_patch(estimator, image, wanted, device)
    return chla


def _patch_by_patch(
    estimator: Convolutional, image: np.ndarray, wanted: np.ndarray, device: str
) -> np.ndarray:
    windows = sliding_window_view(image, (estimator.window,) * 2, axis=(1, 2))
    places = np.argwhere(wanted)
    batches = np.array_split(places, -(-len(places) // 8192))
    return np.concatenate(
        [predict_patches(estimator, np.moveaxis(windows[:, *at.T], 1, -1), device) for at in batches]
    )
