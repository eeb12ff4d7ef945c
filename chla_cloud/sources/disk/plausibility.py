"""What no scene looks like: tests of a scale, an offset and an order of bands against a sample of pixels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

FEW = 30  # pixels, which prove nothing


@dataclass(frozen=True)
class Spectra:
    """Reflectance by band, at the same pixels. A band that the scene lacks is NaN, so it fails no test."""

    bands: Mapping[str, np.ndarray]

    def __getitem__(self, band: str) -> np.ndarray:
        return self.bands.get(band, np.full_like(self.bands["green"], np.nan))

    @property
    def nir(self) -> np.ndarray:
        return self[
            next((band for band in ("nir08", "nir", "rededge3", "rededge2") if band in self.bands), "nir")
        ]

    @property
    def land(self) -> np.ndarray:
        return (self["swir16"] > self["green"] + 0.02) & (self.nir > self["green"] + 0.02)


def too_bright(spectra: Spectra) -> str | None:
    """Cloud and snow can pass 1, but they are white, and duller in swir16."""
    green, nir = spectra["green"], spectra.nir
    for what, values, found, share in (
        ("plants", nir, (nir > 0.9) & (nir > 2 * green), 0.02),
        ("swir16", spectra["swir16"], spectra["swir16"] > 1.3, 0.02),
        ("bright pixels", green, green > 2, 0.1),
    ):
        if found.mean() > share:
            return f"its {what} would have a reflectance of {np.median(values[found]):.2g}"
    return None


def water_brightness(spectra: Spectra) -> float:
    """The green of what is dark in the infrared. Only ice passes 0.3. NaN where there is little."""
    water = spectra.nir < 0.5 * spectra["green"]
    return float(np.median(spectra["green"][water])) if water.sum() > FEW else np.nan


def plant_brightness(spectra: Spectra) -> float:
    """The near infrared of plants, which is 0.15 to 0.5. NaN where there are few."""
    nir, swir = spectra.nir, spectra["swir16"]
    plants = (
        (nir > 3 * spectra["red"]) & (spectra["red"] > 0) & (nir > swir) & (swir > 1.5 * spectra["green"])
    )
    return float(np.median(nir[plants])) if plants.sum() > max(FEW, 0.1 * plants.size) else np.nan


def land_brightness(spectra: Spectra) -> float:
    """The infrared of the brighter land, plants or not, which is over 0.2. NaN where there is little."""
    green, nir, swir = spectra["green"], spectra.nir, spectra["swir16"]
    land = (green > 0) & (nir > 1.3 * green) & (swir > 1.5 * green)  # by ratios, which no scale changes
    if land.sum() <= max(FEW, 0.05 * land.size):
        return np.nan
    return float(np.percentile(np.maximum(nir, swir)[land], 90))


def too_negative(spectra: Spectra, bands: Sequence[str]) -> float | None:
    """The reflectance of the dark pixels, if it is further under zero than an atmospheric correction takes it."""
    lows = [
        np.percentile(known, 0.5 if band == "swir16" else 10)
        for band in bands
        if (known := spectra[band][np.isfinite(spectra[band])]).size
    ]
    return float(min(lows)) if min(lows, default=0) < -0.05 else None


def has_raised_floor(spectra: Spectra) -> bool:
    """Whether much of the scene lies evenly at 0.1 in swir16, as water does under ESA's offset and not under haze."""
    swir = spectra["swir16"]
    return bool(((swir > 0.095) & (swir < 0.112) & (spectra["green"] > swir)).mean() > 0.05)


def land_is_blank(spectra: Spectra, missing: float) -> bool:
    """Whether a processor has removed the land. `missing` is the share of the scene that has no data."""
    return bool(missing > 0.02 and spectra.land.mean() < 0.03 and (spectra["swir16"] < 0.05).mean() > 0.9)


def against_order(spectra: Spectra) -> list[str]:
    """What is impossible in much of the scene if its bands are as they were named."""
    values = list(spectra.bands.values())
    contrast = np.fmax.reduce(values) - np.fmin.reduce(values)
    telling = contrast >= max(np.percentile(contrast, 80), 0.1)  # a flat spectrum looks alike in any order
    if telling.sum() < max(FEW, 0.05 * telling.size):
        return []
    faults = [what for what, found, share in _impossible(spectra) if found[telling].mean() > share]
    return faults or (["bare ground is bluer than it is red"] if _has_blue_ground(spectra) else [])


def _has_blue_ground(spectra: Spectra) -> bool:
    """Plants look much alike with blue and red swapped, but soil brightens from blue to red, even under haze."""
    blue, green, red, swir = (spectra[band] for band in ("blue", "green", "red", "swir16"))
    is_bare = spectra.land & (swir > 0.8 * spectra.nir) & (swir > 1.5 * blue)
    bluish = (is_bare & (blue > green) & (green > red + 0.01)).sum()
    reddish = (spectra.land & (red > green) & (green > blue + 0.01)).sum()
    return bool(bluish > max(FEW, 0.01 * spectra.land.sum(), 5 * reddish))


def _impossible(spectra: Spectra) -> Iterator[tuple[str, np.ndarray, float]]:
    """What no surface shows, and the share of pixels that mixed resolutions and haze may give it all the same."""
    blue, green, red, edge = (spectra[band] for band in ("blue", "green", "red", "rededge1"))
    nir, swir = spectra.nir, spectra["swir16"]
    for one, other, gap in (
        ("coastal", "blue", 0.08),
        ("blue", "green", 0.08),
        ("green", "red", 0.12),
        ("rededge2", "rededge3", 0.1),
        ("rededge3", "nir", 0.07),
        ("rededge3", "nir08", 0.08),
        ("nir", "nir08", 0.07),
    ):
        ratio = np.maximum(spectra[one], spectra[other]) > 1.5 * np.minimum(spectra[one], spectra[other])
        yield f"{one} is far from {other}", (np.abs(spectra[one] - spectra[other]) > gap) & ratio, 0.3
    yield "rededge1 is darker than red on land", (nir > red + 0.1) & (edge < red - 0.01), 0.4
    yield "rededge1 is far above red and near infrared", edge > 1.2 * np.maximum(red, nir) + 0.06, 0.3
    yield "rededge2 is under rededge1 on land", (nir > red + 0.1) & (spectra["rededge2"] < edge - 0.03), 0.3
    yield "swir22 is above swir16", spectra["swir22"] > 1.2 * swir + 0.04, 0.4
    yield "swir16 is far above near infrared", swir > 2.5 * nir + 0.05, 0.4
    yield "swir16 is above near infrared on plants", (nir > 3 * red) & (nir > 0.12) & (swir > 1.4 * nir), 0.4
    yield "blue is above green on land", (nir > 2 * blue) & (swir > blue) & (blue > green + 0.015), 0.6
