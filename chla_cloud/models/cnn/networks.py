"""The two networks. Both take reflectance with NaN where a pixel is not clear water."""

import threading

import torch
from torch import Tensor, nn
from torch.nn import functional

DARK = 0.005  # reflectance; `cnn` sees ratios well above it, and differences below
INPUT_LIMIT = 6  # standard deviations


class Net(nn.Module):
    """`forward` gives the standardised target of (row, band, y, x) patches."""

    log_target: bool
    input_scaling: Tensor
    target_scaling: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.register_buffer("input_scaling", torch.zeros(2, bands, 1, 1))
        self.register_buffer("target_scaling", torch.zeros(2))

    def transformed(self, reflectance: Tensor) -> Tensor:
        return reflectance

    def standardised(self, reflectance: Tensor) -> Tensor:
        mean, spread = self.input_scaling
        return ((self.transformed(reflectance) - mean) / spread).clamp_(-INPUT_LIMIT, INPUT_LIMIT)

    def chla(self, output: Tensor) -> Tensor:
        target = self.target_scaling[0] + self.target_scaling[1] * output
        return target.exp() if self.log_target else target


class PaperNet(Net):
    """The Hong Kong study's network. It pads inside each patch, so it must run patch by patch."""

    log_target = False

    def __init__(self, bands: int, window: int) -> None:
        super().__init__(bands)
        widths = bands, 36, 64, 128, 256
        self.convolutions = nn.ModuleList(nn.Conv2d(widths[i], widths[i + 1], 3, padding=1) for i in range(4))
        self.dense, self.output = nn.Linear(256 * window**2, 128), nn.Linear(128, 1)

    def forward(self, patches: Tensor, dropout: torch.Generator | None = None) -> Tensor:
        signal = self.standardised(patches)
        middle = patches.shape[-1] // 2
        centre = signal[..., middle : middle + 1, middle : middle + 1]
        centre = torch.where(centre.isnan(), signal.nanmean((2, 3), keepdim=True), centre)
        signal = torch.where(signal.isnan(), centre, signal).contiguous(memory_format=torch.channels_last)
        for convolution in self.convolutions:
            signal = convolution(signal).relu_()
        signal = signal.permute(0, 2, 3, 1).flatten(1)
        return self.output(_dropped(self.dense(_dropped(signal, dropout)).relu_(), dropout))[:, 0]


def _dropped(signal: Tensor, generator: torch.Generator | None, share: float = 0.2) -> Tensor:
    """Dropout from a generator of its own, so that fits on several threads still repeat."""
    if generator is None:
        return signal
    return signal * (torch.rand(signal.shape, generator=generator) >= share).to(signal.device) / (1 - share)


class TileNet(Net):
    """1 x 1 convolutions, learnt spatial filters over clear water only, and a 1 x 1 head.

    Nothing is padded, so a whole image gives the values of its patches. Each filter is divided by its
    weight on clear pixels: a masked neighbour drops out, and nothing stands in for it. The filters
    depend on distance alone, so flips and rotations change nothing.
    """

    log_target = True
    ENCODED, FILTERS, HIDDEN = 8, 2, 48
    rings: Tensor

    def __init__(self, bands: int, window: int) -> None:
        super().__init__(bands)
        offsets = (torch.arange(window) - window // 2) ** 2
        distances, rings = torch.unique(offsets[:, None] + offsets, return_inverse=True)
        self.register_buffer("rings", rings, persistent=False)
        self.ring_logits = nn.Parameter(torch.stack([-distances / 2, -distances / window**2]))
        self.mixing = nn.Parameter(
            torch.eye(bands)
        )  # starts as the whitening of the bands, which are nearly alike
        self.encoder = nn.Linear(bands, self.ENCODED)
        width = self.FILTERS * (bands + self.ENCODED)
        self.head = nn.Sequential(
            nn.Linear(width, self.HIDDEN),
            nn.ReLU(),
            nn.Linear(self.HIDDEN, self.HIDDEN),
            nn.ReLU(),
            nn.Linear(self.HIDDEN, 1),
        )

    def transformed(self, reflectance: Tensor) -> Tensor:
        scaled = reflectance / DARK
        return scaled.abs().log1p_().copysign_(scaled)

    def forward(self, patches: Tensor, dropout: torch.Generator | None = None) -> Tensor:
        sums = torch.einsum("nyxc,fyx->ncf", self._encoded(patches), self._filters())
        return self._from_sums(sums)

    def over_image(self, image: Tensor, wanted: Tensor) -> Tensor:
        """The outputs at the `wanted` pixels of a (band, y, x) image that has a window's margin round them."""
        encoded = self._encoded(image[None]).permute(0, 3, 1, 2)
        channels = encoded.shape[1]
        sums = [
            functional.conv2d(encoded, weights.expand(channels, 1, -1, -1), groups=channels)[0].permute(
                1, 2, 0
            )[wanted]
            for weights in self._filters()
        ]
        return self._from_sums(torch.stack(sums, dim=1).transpose(1, 2))

    def _encoded(self, reflectance: Tensor) -> Tensor:
        """(row, y, x, channel), zero where masked. The last channel is the mask itself."""
        signal = self.standardised(reflectance).permute(0, 2, 3, 1).contiguous()
        clear = ~signal[..., :1].isnan()
        mixed = signal.nan_to_num_(0) @ self.mixing
        return torch.cat([mixed, self.encoder(mixed).relu_(), clear], dim=-1) * clear

    def _filters(self) -> Tensor:
        return self.ring_logits.exp()[:, self.rings]

    def _from_sums(self, sums: Tensor) -> Tensor:
        means = (sums[:, :-1] / sums[:, -1:]).transpose(1, 2)
        return self.head(means.flatten(1))[:, 0]


ARCHITECTURES: dict[str, type[PaperNet] | type[TileNet]] = {"cnn-paper": PaperNet, "cnn": TileNet}
_SEEDING = threading.Lock()  # layers draw their first weights from one generator for the whole process


def new_network(kind: str, bands: int, window: int, seed: int = 0) -> Net:
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ARCHITECTURES[kind](bands, window)
