"""A simulated coast with a known seasonal cycle and trend."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import ndimage

from chla_cloud.demo.optics import surface_reflectance, water_reflectance
from chla_cloud.job.sensors import SENTINEL_2

NOISE = 0.0004  # of reflectance, in each pixel and band
MIDDLE = date(2022, 1, 1)
RISE, FALL = 14.0, -12.0  # % a year, in the northern and the southern bay


@dataclass(frozen=True)
class Coast:
    """Land to the west, with two bays. Chl-a rises in the northern one and falls in the southern one."""

    height: int = 256
    width: int = 320
    seed: int = 0
    shore: float = 0.42  # the land's share of the width, between the bays

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Southward and eastward position, from 0 to 1."""
        return np.linspace(0, 1, self.height, dtype="f")[:, None], np.linspace(0, 1, self.width, dtype="f")[
            None
        ]

    @cached_property
    def offshore(self) -> np.ndarray:
        """The distance east of the shore, as a share of the width."""
        south, east = self._places
        bays = 0.27 * np.exp(-(((south - 0.25) / 0.13) ** 2)) + 0.22 * np.exp(-(((south - 0.75) / 0.11) ** 2))
        return east - (self.shore - bays + 0.012 * np.sin(31 * south))

    @cached_property
    def land(self) -> np.ndarray:
        south, east = self._places
        return (self.offshore < 0) | (np.hypot(south - 0.52, 1.3 * (east - 0.74)) < 0.05)

    @cached_property
    def percent_per_year(self) -> np.ndarray:
        """The planted trend."""
        south, east = self._places
        inshore = np.clip((0.62 - east) / 0.2, 0, 1)
        return inshore * (
            RISE * np.clip((0.5 - south) / 0.1, 0, 1) + FALL * np.clip((south - 0.5) / 0.1, 0, 1)
        )

    def chla(self, day: date) -> np.ndarray:
        """The planted Chl-a, without its day-to-day patchiness."""
        season = float(np.exp(0.45 * np.sin(2 * np.pi * (day.timetuple().tm_yday - 110) / 365.25)))
        level = 3 + 9 * np.exp(-np.abs(self.offshore) / 0.2)
        return level * season * (1 + self.percent_per_year / 100) ** ((day - MIDDLE).days / 365.25)

    def patchy_chla(self, day: date) -> np.ndarray:
        """What the water holds on that day."""
        random = np.random.default_rng([self.seed, day.toordinal(), 1])
        return self.chla(day) * np.exp(0.1 * self._field(random, 6) + 0.05 * float(random.normal()))

    def water_spectra(
        self, day: date, bands: Sequence[str], chla: np.ndarray, sediment: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The water's reflectance as the satellite's product has it."""
        return {band: water_reflectance(band, chla, sediment) for band in bands}

    def scene(
        self, day: date, bands: Sequence[str], cloud_share: float | None = None
    ) -> dict[str, np.ndarray]:
        """A day's reflectance, and its classes under "scl"."""
        random = np.random.default_rng([self.seed, day.toordinal()])
        chla = self.patchy_chla(day)
        plume = np.exp(-np.abs(self.offshore) / 0.1) * float(random.lognormal(1.5, 0.5))
        sediment = (2 + plume) * np.exp(0.2 * self._field(random, 8))
        glinting = day.month in (5, 6, 7) and random.random() < 0.5
        glint = 0.045 * self._places[1] ** 2 * (1 + 0.15 * self._field(random, 40)) if glinting else 0.002
        soil = np.clip(0.3 + 0.3 * self._field(np.random.default_rng(self.seed), 30), 0, 1)

        clouds = self._field(random, 7) + 0.3 * self._field(random, 25)
        share = float(random.beta(0.7, 2.2)) if cloud_share is None else cloud_share
        thickness = np.clip(4 * (clouds - np.quantile(clouds[::4, ::4], 1 - share)), 0, 1).astype("f") * (
            share > 0
        )
        shade = np.zeros_like(thickness)
        shade[:-6, :-9] = thickness[6:, 9:]

        water = self.water_spectra(day, bands, chla, sediment)
        scene = {}
        for band in bands:
            ground = soil * surface_reflectance(band, "soil") + (1 - soil) * surface_reflectance(
                band, "plants"
            )
            lit = np.where(self.land, ground, water[band] + glint) * (1 - 0.7 * shade)
            noise = NOISE * random.standard_normal(lit.shape, "float32")
            scene[band] = lit + thickness * (surface_reflectance(band, "cloud") - lit) + noise
        # As in real products, turbid water is often left unclassified, and thin cloud edges are missed.
        conditions = [thickness > 0.1, shade > 0.1, self.land & (soil > 0.5), self.land, sediment > 12]
        return scene | {"scl": np.select(conditions, [9, 3, 5, 4, 7], 6).astype("uint8")}

    def _field(self, random: np.random.Generator, waves: int) -> np.ndarray:
        """Smooth noise with a standard deviation near 1."""
        knots = random.standard_normal((waves + 1, waves + 1), "float32")
        down, across = (
            ndimage.zoom(np.eye(waves + 1, dtype="f"), (size / (waves + 1), 1), mode="nearest")
            for size in (self.height, self.width)
        )
        return down @ knots @ across.T


@dataclass(frozen=True)
class NoisyCoast(Coast):
    """The same coast with the errors of real water, so that a model follows only about half of each change."""

    def patchy_chla(self, day: date) -> np.ndarray:
        random = np.random.default_rng([self.seed, day.toordinal(), 1])
        return self.chla(day) * np.exp(0.42 * self._field(random, 4) + 0.3 * float(random.normal()))

    def water_spectra(
        self, day: date, bands: Sequence[str], chla: np.ndarray, sediment: np.ndarray
    ) -> dict[str, np.ndarray]:
        random = np.random.default_rng([self.seed, day.toordinal(), 2])
        # Species and their light differ, so the same Chl-a colours the water more or less.
        apparent = chla * np.exp(0.55 * self._field(random, 5) + 0.3 * float(random.normal()))
        # The correction for the air leaves haze, which is strongest in the blue, and an error in each band.
        haze = float(random.uniform(0, 0.008))
        return {
            band: water_reflectance(band, apparent, sediment)
            + haze * (443 / SENTINEL_2.wavelength(band)) ** 1.5
            + float(random.normal(0, 0.0005))
            for band in bands
        }


def simulated_samples(bands: Sequence[str], count: int = 1500, seed: int = 0) -> pd.DataFrame:
    """Spectra with their Chl-a, over the coast's range of sediment and glint."""
    random = np.random.default_rng(seed)
    chla, sediment = (
        np.exp(random.uniform(np.log(low), np.log(high), count)) for low, high in ((0.7, 60), (1, 25))
    )
    glint = np.where(random.random(count) < 0.3, random.uniform(0, 0.05, count), 0.002)
    spectra = {
        band: water_reflectance(band, chla, sediment) + glint + random.normal(0, NOISE, count)
        for band in bands
    }
    return pd.DataFrame(spectra | {"chla": chla})
