"""The CNNs on one core beside plain batched-patch PyTorch, and their held-out error. Simulated matchups."""

import numpy as np
import torch
import xarray as xr
from harness import best_time, check
from torch import nn

import chla_cloud as cc
from chla_cloud.demo.cnn_matchups import simulated_matchups
from chla_cloud.job.sensors import SENTINEL_2
from chla_cloud.models.dataset import TrainingSet
from chla_cloud.models.held_out import predict_rows
from chla_cloud.models.recipes import Recipe
from chla_cloud.models.validation import metrics

BANDS = SENTINEL_2.bands


def plain_network(model):
    """The paper's network as anybody would write it, with the model's weights."""
    weights = {name: torch.tensor(array) for name, array in model.estimator.arrays.items()}
    widths = 12, 36, 64, 128, 256
    convolutions = [nn.Conv2d(widths[i], widths[i + 1], 3, padding=1) for i in range(4)]
    dense, output = nn.Linear(256 * 49, 128), nn.Linear(128, 1)
    weights["dense.weight"] = weights["dense.weight"].reshape(128, 49, 256).transpose(1, 2).flatten(1)
    for layer, name in zip(
        (*convolutions, dense, output),
        (*(f"convolutions.{i}" for i in range(4)), "dense", "output"),
        strict=True,
    ):
        layer.load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
    network = nn.Sequential(
        *(layer for one in convolutions for layer in (one, nn.ReLU())), nn.Flatten(), dense, nn.ReLU(), output
    )

    def predict(image):
        mean, spread = weights["input_scaling"]
        scaled = (torch.tensor(image.to_array().values) - mean) / spread
        patches = scaled.unfold(1, 7, 1).unfold(2, 7, 1).permute(1, 2, 0, 3, 4).flatten(0, 1)
        with torch.inference_mode():
            outputs = torch.cat([network(batch.contiguous()) for batch in patches.split(256)])[:, 0]
        return (weights["target_scaling"][0] + weights["target_scaling"][1] * outputs).numpy()

    return predict


def speed():
    torch.set_num_threads(1)
    table = simulated_matchups(BANDS, 150)
    paper, tiled = (
        cc.train(table, kind="cnn-paper", epochs=2, device="cpu"),
        cc.train(table, kind="cnn", device="cpu"),
    )
    random = np.random.default_rng(0)
    large = xr.Dataset(
        {
            band: (("y", "x"), random.normal(table[band].mean(), 0.001, (1024, 1024)).astype("float32"))
            for band in BANDS
        }
    )
    small, plain = large.isel(y=slice(70), x=slice(70)), plain_network(paper)
    difference = np.abs(
        cc.predict(small, paper, mask=False).chla.values[3:-3, 3:-3].ravel() / plain(small) - 1
    ).max()
    rates = {
        "plain PyTorch": 64**2 / best_time(lambda: plain(small)),
        "cnn-paper": 70**2 / best_time(lambda: cc.predict(small, paper, mask=False, device="cpu")),
        "cnn": 1024**2 / best_time(lambda: cc.predict(large, tiled, mask=False, device="cpu")),
    }
    for name, rate in rates.items():
        print(f"{name:14} {rate:11,.0f} pixels/s")
    check("cnn-paper against plain", rates["cnn-paper"] / rates["plain PyTorch"], at_least=0.9)
    check("  largest difference, %", 100 * difference, at_most=0.1)
    check("cnn against plain", rates["cnn"] / rates["plain PyTorch"], at_least=200)


def held_out_error(seeds=range(5)):
    """150 matchups to train on, as the paper had, and 1,200 of other days to test on."""
    errors = {"cnn-paper": [], "cnn": []}
    for seed in seeds:
        seen, unseen = (
            TrainingSet.from_table(simulated_matchups(BANDS, n, 100 * n + seed), SENTINEL_2)
            for n in (150, 1200)
        )
        for kind, found in errors.items():
            figures = metrics(predict_rows(Recipe(kind, seed=seed)(seen), unseen), unseen.chla)
            found.append((figures["mdsa"], figures["rmse"]))
    for kind, found in errors.items():
        print(kind, "median symmetric accuracy and RMSE by seed:", np.round(found, 2).tolist())
    for name, ratio in zip(
        ("accuracy", "RMSE"), np.mean(errors["cnn"], 0) / np.mean(errors["cnn-paper"], 0), strict=True
    ):
        check(f"cnn's {name} figure against cnn-paper's", ratio, at_most=1)


if __name__ == "__main__":
    speed()
    held_out_error()
