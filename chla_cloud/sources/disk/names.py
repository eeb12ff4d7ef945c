"""What the names of exported files and their bands tell."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime, time
from pathlib import Path

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, Sensor

# ACOLITE's quantities, the best first, and the factors that make them reflectance. rhot is none: it holds the air.
QUANTITIES = {"rhos": 1.0, "rhow": 1.0, "rrs": math.pi}
WAVELENGTH_SLACK = 17  # nm; the satellites of a family differ by less
_WORDS = "|".join(
    sorted({*SENTINEL_2.bands, "scl", "qa_pixel", "qa_radsat", "(?:sr_)?qa_aerosol"}, reverse=True)
)
_LABEL = rf"(?:rho[swt]|rrs)_\d{{3,4}}|(?:sr_)?b(?:and)?\d\d?a?|{_WORDS}"
BAND_IN_NAME = re.compile(rf"(?<![a-z0-9])({_LABEL})(?:_\d\dm)?(?![a-z0-9])", re.IGNORECASE)
DATE_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)([-_.]?)(0[1-9]|1[0-2])\2([0-3]\d)(?:[T_]([0-2]\d)[-_]?([0-5]\d)[-_]?([0-5]\d))?(?!\d)"
)
PRODUCT_ID = re.compile(r"L[CO]0[89]_L2|_MSIL2A_|\d{8}T\d{6}_\d{8}T\d{6}_T\d\d")


def quantity(label: str) -> str | None:
    name = label.lower().partition("_")[0]
    return name if name in QUANTITIES else None


def band_of(label: str, sensor: Sensor) -> str | None:
    """
    >>> [band_of(label, SENTINEL_2) for label in ("B8A", "rhos_864", "Rrs_559", "rhot_559", "rhos_1373")]
    ['nir08', 'nir08', 'green', None, None]
    """
    if not (quantity(label) and (digits := label.partition("_")[2]).isdecimal()):
        return sensor.band_named(label)
    distance, band = min((abs(sensor.wavelength(band) - int(digits)), band) for band in sensor.bands)
    return band if distance <= WAVELENGTH_SLACK else None


def sensor_of(name: str, labels: Iterable[str]) -> Sensor | None:
    """Plain numbers tell nothing: B5 is near infrared on Landsat, and red edge on Sentinel-2."""
    text = " ".join([name, *labels]).lower()
    signs = {
        SENTINEL_2: r"s2[a-d]?|sentinel.?2[a-d]?|b8a|b12|scl|rededge\d|(?:rho[sw]|rrs)_70\d",
        LANDSAT: r"l[co]?0?[89]|landsat.?[89]|sr_b\d|qa_pixel",
    }
    found = [
        sensor for sensor, sign in signs.items() if re.search(rf"(?<![a-z0-9])({sign})(?![a-z0-9])", text)
    ]
    return found[0] if len(found) == 1 else None


def platform_of(name: str, sensor: Sensor) -> str:
    pattern = r"(?<![a-z0-9])(?:s2([a-d])|l[co]?0?([89]))(?![a-z0-9])"
    found = re.search(pattern, name.lower())
    return (
        sensor.name + (found[1] or f"-{found[2]}")
        if found and bool(found[1]) == (sensor is SENTINEL_2)
        else sensor.name
    )


def when(path: Path) -> tuple[date, time | None] | None:
    """From the file's name, or else its folder's. The time is UTC.

    >>> when(Path("S2A_MSI_2024_05_20_14_01_22_T21JUK_L2R.tif"))
    (datetime.date(2024, 5, 20), datetime.time(14, 1, 22))
    """
    for name in (path.stem, path.parent.name):
        if found := DATE_IN_NAME.findall(name):
            if len({(year, month, day) for year, _, month, day, *_ in found}) > 1 and not PRODUCT_ID.search(
                name
            ):
                raise InputError(
                    f"{path} has two dates in its name. Keep that of the pass; a composite cannot be used."
                )
            year, _, month, day, *clock = found[0]
            try:
                moment = datetime(*(int(part) for part in (year, month, day, *clock) if part))  # type: ignore[arg-type]
            except ValueError:
                return None
            return moment.date(), moment.time() if clock[0] else None
    return None
