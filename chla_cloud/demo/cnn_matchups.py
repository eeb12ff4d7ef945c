"""Simulated matchups with their patches, to try the CNNs on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from chla_cloud.demo.optics import surface_reflectance, water_reflectance
from chla_cloud.models.tables import patch_column

SIZE = 15
SAMPLES_A_DAY = 6


def simulated_matchups(bands: Sequence[str], count: int, seed: int = 0) -> pd.DataFrame:
    """With pixel noise, waves that glint, each day's haze, and for a third a shore whose light spills on the water."""
    random = np.random.default_rng(seed)
    days = np.arange(count) // SAMPLES_A_DAY
    down, across = np.mgrid[:SIZE, :SIZE] - SIZE // 2

    def each(values: np.ndarray) -> np.ndarray:
        return values[:, None, None]

    def daily(values: np.ndarray) -> np.ndarray:
        return each(values[days])

    chla = np.exp(random.normal(1.7, 0.5, count)[days] + random.normal(0, 0.6, count))
    field = each(chla) * np.exp(each(random.normal(0, 0.02, count)) * across)
    sediment = each(random.lognormal(1.4, 0.5, count))
    glint = daily(random.exponential(0.005, count)) * random.lognormal(0, 0.25, field.shape)
    haze = daily(random.normal(0, 0.002, count))
    angle = each(random.uniform(0, 2 * np.pi, count))
    offshore = each(random.uniform(4, 16, count)) - np.cos(angle) * across - np.sin(angle) * down

    layers = []
    for position, band in enumerate(bands):
        spill = 0.04 * np.exp(-np.maximum(offshore, 0) / 4) * surface_reflectance(band, "plants")
        noise = random.normal(0, 0.001, field.shape)
        layer = water_reflectance(band, field, sediment) + glint + haze * 0.8**position + spill + noise
        layers.append(np.where(offshore > 3, layer, np.nan).astype("float32"))
    box = np.s_[:, SIZE // 2 - 1 : SIZE // 2 + 2, SIZE // 2 - 1 : SIZE // 2 + 2]
    table = pd.DataFrame(
        {band: np.nanmedian(layer[box], axis=(1, 2)) for band, layer in zip(bands, layers, strict=True)}
    )
    table["chla"] = chla * random.lognormal(0, 0.1, count)
    table["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(17 * days, "D")
    table["patch"] = patch_column(np.stack(layers, axis=1), bands)
    return table
