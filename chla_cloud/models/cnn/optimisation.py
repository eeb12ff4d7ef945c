"""Training the CNNs on the patches round the samples."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from chla_cloud.models.blend import fit_blend
from chla_cloud.models.cnn.convolutional import Convolutional
from chla_cloud.models.cnn.inference import choose_device, one_thread
from chla_cloud.models.cnn.networks import Net, TileNet, new_network
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.folds import make_folds
from chla_cloud.models.imitation import nearby_spectra

TAUGHT_PATCHES = 4000
TAUGHT_STEPS, TUNING_STEPS = 500, 300
CHECK_EVERY = 20


def fit_cnn(kind: str, data: TrainingSet, window: int, epochs: int, seed: int, device: str) -> Convolutional:
    device = choose_device(device)
    patches = torch.tensor(data.inputs(data.bands, max(window, 2))).permute(3, 0, 1, 2).contiguous()
    network = new_network(kind, len(data.bands), window, seed)
    target = torch.tensor(np.log(data.chla) if network.log_target else data.chla, dtype=torch.float32)
    spectra = network.transformed(torch.tensor(data.spectra))
    network.input_scaling[:] = torch.stack([spectra.mean(1), spectra.std(1).clamp(min=1e-6)])[..., None, None]
    network.target_scaling[:] = torch.stack([target.mean(), target.std().clamp(min=1e-6)])
    target = (target - network.target_scaling[0]) / network.target_scaling[1]

    generator = torch.Generator().manual_seed(seed)
    with one_thread():
        if isinstance(network, TileNet):
            _whiten(network, data)
            _train_tile_net(network.to(device), data, patches.to(device), target.to(device), generator, seed)
        else:
            _train_paper_net(network.to(device), patches.to(device), target.to(device), generator, epochs)
    arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}
    return Convolutional(
        sensor=data.sensor.name, bands=data.bands, window=window, architecture=kind, arrays=arrays
    )


def _step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def _train_paper_net(
    network: Net, patches: Tensor, target: Tensor, generator: torch.Generator, epochs: int
) -> None:
    optimiser = torch.optim.Adam(network.parameters(), 3e-4, fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(target), generator=generator).split(32):
            _step(optimiser, functional.mse_loss(network(patches[rows], generator), target[rows]))


def _whiten(network: TileNet, data: TrainingSet) -> None:
    spectra = network.standardised(torch.tensor(data.spectra.T)[..., None, None]).flatten(1)
    variances, axes = torch.linalg.eigh(spectra.T @ spectra / len(spectra))
    network.mixing.data = axes / (variances.clamp(min=0) + 0.01).sqrt()


def _train_tile_net(
    network: TileNet,
    data: TrainingSet,
    patches: Tensor,
    target: Tensor,
    generator: torch.Generator,
    seed: int,
) -> None:
    """First imitate a pixel model on unlabelled water, then learn from the samples while held-out dates gain."""
    folds = make_folds(data.groups, seed=seed)
    held = folds[0].held if len(folds) > 1 else np.arange(len(data)) % 5 == 0
    taught, lessons = _lessons(network, data[~held], patches[~held], seed)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3, fused=True)
    for step in range(TAUGHT_STEPS):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - 0.8 * step / TAUGHT_STEPS)
        rows = torch.randint(len(lessons), (64,), generator=generator)
        _step(optimiser, functional.mse_loss(network(taught[rows]), lessons[rows]))

    def tune(rows: np.ndarray, steps: int) -> None:
        for _ in range(steps):
            own = torch.tensor(rows)[torch.randint(len(rows), (48,), generator=generator)]
            reminders = torch.randint(len(lessons), (16,), generator=generator)
            outputs = network(torch.cat([patches[own], taught[reminders]]))
            _step(
                optimiser,
                functional.smooth_l1_loss(outputs, torch.cat([target[own], lessons[reminders]]), beta=0.5),
            )

    # The held-out dates choose the number of steps; then those steps are taken on all the samples.
    start = copy.deepcopy((network.state_dict(), optimiser.state_dict()))
    errors = []
    for _ in range(TUNING_STEPS // CHECK_EVERY):
        tune(np.flatnonzero(~held), CHECK_EVERY)
        with torch.no_grad():
            errors.append(functional.l1_loss(network(patches[held]), target[held]).item())
    network.load_state_dict(start[0])
    optimiser.load_state_dict(start[1])
    tune(np.arange(len(data)), CHECK_EVERY * (int(np.argmin(errors)) + 1))


def _lessons(network: TileNet, data: TrainingSet, patches: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Simulated patches, with real texture round nearby spectra and some cut by a shore, and a pixel model's values."""
    random = np.random.default_rng(seed)
    spectra = nearby_spectra(data.spectra, TAUGHT_PATCHES, random)
    chosen = patches[random.integers(len(data), size=TAUGHT_PATCHES)]
    taught = (
        chosen - chosen.nanmean((2, 3), keepdim=True) + torch.tensor(spectra.T).to(chosen)[..., None, None]
    )

    offsets = np.arange(patches.shape[-1]) - patches.shape[-1] // 2
    angle, distance = random.uniform((0, 0.1), (2 * np.pi, 10), (TAUGHT_PATCHES, 2)).T[..., None, None]
    beyond = np.cos(angle) * offsets + np.sin(angle) * offsets[:, None] > distance
    cut = taught.masked_fill(torch.tensor(beyond[:, None], device=taught.device), torch.nan)
    taught = torch.where(cut.isnan().flatten(1).all(1)[:, None, None, None], taught, cut)
    lessons = torch.tensor(np.log(fit_blend(data, None, seed).predict(spectra))).to(chosen)
    return taught, (lessons - network.target_scaling[0]) / network.target_scaling[1]
