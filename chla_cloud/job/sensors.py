"""The two sensor families, and the many names that their bands go by."""

import re
from dataclasses import dataclass
from functools import lru_cache

from chla_cloud.errors import InputError, suggest

# Quality layers that exports of either sensor may bring, beside or in place of the agency's own.
EXPORTED_QUALITY_BANDS = ("fmask", "fmask_classes", "qa60", "data_mask")


@dataclass(frozen=True)
class Sensor:
    name: str
    resolution: float  # the default pixel size, in metres
    bands: tuple[str, ...]
    numbers: tuple[str, ...]  # the maker's number of each band
    wavelengths: tuple[int, ...]  # nm
    quality_bands: tuple[str, ...]  # the first one classifies the scene

    def band_named(self, label: object) -> str | None:
        """Our name for a band as a provider or a table spells it; None if it is no band.

        >>> [SENTINEL_2.band_named(label) for label in ("B05", "b8a", "B04_10m", "SCL_20m", "visual")]
        ['rededge1', 'nir08', 'red', 'scl', None]
        >>> [LANDSAT.band_named(label) for label in ("B5", "SR_B4", "SR_QA_AEROSOL", "ST_B10")]
        ['nir08', 'red', 'qa_aerosol', None]
        """
        return _band_named(self.name, str(label))

    def wavelength(self, band: str) -> int:
        return self.wavelengths[self.bands.index(band)]


SENTINEL_2 = Sensor(
    name="sentinel-2",
    resolution=20,
    bands=(
        *("coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3"),
        *("nir", "nir08", "nir09", "swir16", "swir22"),
    ),
    numbers=("1", "2", "3", "4", "5", "6", "7", "8", "8a", "9", "11", "12"),
    wavelengths=(443, 492, 560, 665, 704, 740, 783, 833, 865, 945, 1614, 2202),
    quality_bands=("scl",),
)
LANDSAT = Sensor(
    name="landsat",
    resolution=30,
    bands=("coastal", "blue", "green", "red", "nir08", "swir16", "swir22"),
    numbers=("1", "2", "3", "4", "5", "6", "7"),
    wavelengths=(443, 482, 561, 655, 865, 1609, 2201),
    quality_bands=("qa_pixel", "qa_radsat", "qa_aerosol"),
)
SENSORS = {sensor.name: sensor for sensor in (SENTINEL_2, LANDSAT)}


@lru_cache(maxsize=1024)  # a search asks for each asset of each item
def _band_named(family: str, label: str) -> str | None:
    sensor, name = SENSORS[family], re.sub(r"^sr_|_\d+m$", "", label.strip().lower())
    if name in sensor.bands + sensor.quality_bands + EXPORTED_QUALITY_BANDS:
        return name
    number = re.fullmatch(r"(?:band ?|b)0?(\d+a?)", name)
    return dict(zip(sensor.numbers, sensor.bands, strict=True)).get(number[1]) if number else None


def find_sensor(text: object) -> Sensor | None:
    """The family that a sensor, platform or constellation name belongs to."""
    compact = re.sub(r"[^a-z0-9]", "", str(text).lower())
    if re.fullmatch(r"(sentinel|s)2[a-d]?", compact):
        return SENTINEL_2
    return LANDSAT if re.fullmatch(r"landsat(8|9|89)?|l[89]", compact) else None


def sensor_named(text: object) -> Sensor:
    sensor = find_sensor(text)
    if sensor is None:
        raise InputError(f"'{text}' is not a sensor that can be mapped. {suggest(str(text), SENSORS)}")
    return sensor
