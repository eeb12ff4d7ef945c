"""A padded 3 x 3 convolution of small patches in under half the arithmetic, by Winograd's method."""

import numpy as np
import torch
from torch import Tensor, nn

POINTS = np.array([0, 0.7, -0.7, 1.5, -1.5, 0.3])  # they keep the rounding error near 1e-5
PIECE = len(POINTS) - 2  # outputs that they serve


class WinogradConvolution(nn.Module):
    """Stands in for a trained Conv2d, on (y * x, row, channel) signals."""

    inward: Tensor
    outward: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, convolution: nn.Conv2d, window: int) -> None:
        super().__init__()
        inward, taps, outward = (torch.tensor(np.kron(matrix, matrix)) for matrix in _transforms(window))
        weights = torch.einsum("pt,oit->pio", taps, convolution.weight.detach().double().flatten(2))
        for name, values in {
            "inward": inward,
            "outward": outward,
            "weights": weights,
            "bias": convolution.bias,
        }.items():
            assert values is not None
            self.register_buffer(name, values.detach().float().contiguous())

    def forward(self, signal: Tensor) -> Tensor:
        places, rows, channels = signal.shape
        products = torch.bmm(
            (self.inward @ signal.reshape(places, -1)).view(-1, rows, channels), self.weights
        )
        return (self.outward @ products.flatten(1)).view(places, rows, -1).add_(self.bias)


def _transforms(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: of the signal, of the three taps, and back from their products."""
    inward, taps, outward = [], [], []
    for piece in np.array_split(np.arange(size), -(-size // PIECE)):
        powers = np.vander(POINTS[: len(piece) + 2], increasing=True)
        padded = np.eye(size + 2)[piece[0] : piece[-1] + 3, 1:-1]
        inward.append(np.linalg.inv(powers).T @ padded)
        taps.append(powers[:, :3])
        outward.append(np.eye(size)[:, piece] @ powers[:, : len(piece)].T)
    return np.vstack(inward), np.vstack(taps), np.hstack(outward)
