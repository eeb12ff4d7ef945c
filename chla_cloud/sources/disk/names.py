"""What the names of exported files and their bands tell."""

import math
import re
from collections.abc import Iterable, Sequence

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2, Sensor
from chla_cloud.sources.disk.options import OptionNeeded
from chla_cloud.sources.name_dates import AmbiguousDate, NamedDate, dates_in


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE | re.ASCII)


# ACOLITE's quantities, the best first, and the factors that make them reflectance. rhot is none: it holds the air.
QUANTITIES = {"rhos": 1.0, "rhow": 1.0, "rrs": math.pi}
WAVELENGTH_SLACK = 17  # nm; the satellites of a family differ by less
ALIASES = {
    "scl": r"scene.?classification(?:.?map)?",
    "qa_pixel": r"pixel_qa",
    "qa_radsat": r"radsat_qa",
    "fmask": r"c?fmask\d?",
    "data_mask": r"data.?mask|fill_mask|alpha",
}
_WORDS = sorted(
    {*SENTINEL_2.bands, "scl", "qa60", "qa_pixel", "qa_radsat", "(?:sr_)?qa_aerosol"}, reverse=True
)
_LABELS = [r"(?:rho[swt]|rrs)_\d{3,4}", r"(?:sr_)?b(?:and)?\d\d?a?", *_WORDS, *ALIASES.values()]
BAND_IN_NAME = _word(rf"({'|'.join(_LABELS)})(?:_\d\dm)?")
QUALITY_IN_NAME = _word(
    r"(?:cloud|shadow|snow|quality)[a-z]*|[a-z]*mask|msk|qa\d*|qai|bqa|cl[dmp]|flags?|udm2?|cs"
)
RESOLUTION = _word(r"R?[1236]0m")
LEVEL_1 = re.compile(
    r"L1(?:C|TP|GT|GS)(?![a-z0-9])|(?<![a-z])TOA(?![a-z])|S2[A-D]1C|level.?1(?!\d)", re.IGNORECASE
)
LEVEL_2 = re.compile(
    r"L2(?:A|SP|SR|R|W)(?![a-z0-9])|(?<![a-z])(?:BOA|HLS[SL]?)(?![a-z])|level.?2", re.IGNORECASE
)
OLDER_LANDSAT = _word(r"L[ETM]0?[457]|L[57]|landsat.?[457]")
HLS = _word(r"HLS.?[SL]30")
BROWSER = re.compile(r"\(Raw\)|(?:Sentinel-2_L2A|Landsat.{1,5}L2)_B\w\w_+Raw", re.IGNORECASE)
PRODUCT_ID = re.compile(r"L[CO]0[89]_L2|_MSIL2A_|\d{8}T\d{6}_\d{8}T\d{6}_T\d\d")
SENSING_START = re.compile(
    r"_V(\d{8}T\d{6})_\d{8}T"
)  # before December 2016, other times in a name are of processing
TILE = _word(r"T(\d\d[A-Z]{3})")
SENSOR_SIGNS = {
    SENTINEL_2: _word(
        r"s2[a-d]?(?:2a)?|sentinel.?2[a-d]?|hls.?s30|b8a|b12|scl|qa60|rededge\d|(?:rho[sw]|rrs)_70\d"
    ),
    LANDSAT: _word(r"l[co]?0?[89](?:\d{13}[a-z]{3}\d\d)?|landsat.?[89]|hls.?l30|sr_b\d|qa_pixel"),
}


def quantity(label: str) -> str | None:
    name = label.lower().partition("_")[0]
    return name if name in QUANTITIES else None


def band_of(label: str, sensor: Sensor) -> str | None:
    """
    >>> [band_of(label, SENTINEL_2) for label in ("B8A", "rhos_864", "Rrs_559", "rhot_559", "dataMask")]
    ['nir08', 'nir08', 'green', None, 'data_mask']
    """
    if quantity(label) and re.fullmatch(r"[0-9]{3,4}", digits := label.partition("_")[2]):
        distance, band = min((abs(sensor.wavelength(band) - int(digits)), band) for band in sensor.bands)
        return band if distance <= WAVELENGTH_SLACK else None
    alias = next(
        (band for band, pattern in ALIASES.items() if re.fullmatch(pattern, label, re.IGNORECASE)), None
    )
    return sensor.band_named(alias or label)


def label_in(name: str) -> str | None:
    """The band that a name ends on, as it spells it."""
    return next(reversed(BAND_IN_NAME.findall(name)), None)


def scene_name(names: Sequence[str]) -> str:
    """What the files of one scene have in common. `names` are a file's folders, and last its own.

    >>> scene_name(["2021", "R20m", "T32UNB_20210603_B8A_20m"])
    '2021_T32UNB_20210603'
    """
    *folders, stem = names
    folders = [name for name in folders if not (RESOLUTION.fullmatch(name) or BAND_IN_NAME.fullmatch(name))]
    stem = re.sub(r"_L[12][RW]", "", BAND_IN_NAME.sub("", stem)).strip("-_. ")
    return "_".join(filter(None, [*folders, stem]))


def unmappable(names: Sequence[str]) -> str | None:
    """Why a file cannot be mapped. Its own name counts before its folders'."""
    if OLDER_LANDSAT.search(names[-1]):
        return "not Landsat 8 or 9"
    for name in reversed(names):
        if LEVEL_2.search(name) or quantity(label_in(name) or ""):
            return None
        if LEVEL_1.search(name):
            return "Level-1 is not surface reflectance"
    return None


def sensor_of(name: str, labels: Iterable[str]) -> Sensor | None:
    """Plain numbers tell nothing: B5 is near infrared on Landsat, and red edge on Sentinel-2."""
    text = " ".join([name, *labels])
    found = [sensor for sensor, sign in SENSOR_SIGNS.items() if sign.search(text)]
    return found[0] if len(found) == 1 else None


def platform_of(name: str, sensor: Sensor) -> str:
    if sensor is SENTINEL_2:
        found = _word(r"(?:s|sentinel.?)2([a-d])(?:2a)?").search(name)
        return sensor.name + found[1].lower() if found else sensor.name
    found = _word(r"l[co]?0?([89])").search(name)
    return f"{sensor.name}-{found[1]}" if found else sensor.name


def pass_date(names: Sequence[str], day_first: bool | None) -> NamedDate | None:
    """From a file's own name, which is the last, or else its nearest folder's. The time is UTC.

    >>> pass_date(["S2A_MSI_2024_05_20_14_01_22_T21JUK_L2R"], None)
    NamedDate(day=datetime.date(2024, 5, 20), clock=datetime.time(14, 1, 22))
    >>> pass_date(["2024", "05", "20", "B04"], None).day
    datetime.date(2024, 5, 20)
    """
    path = "/".join(names)
    numbered_folders = "-".join(name for name in names[:-1] if name.isdecimal())
    for name in (*SENSING_START.findall(path), *reversed(names), numbered_folders):
        try:
            found = dates_in(name, day_first)
        except AmbiguousDate as written:
            raise OptionNeeded(
                f"In {path}, the date {written} can be read two ways. Give --day-first or --month-first."
            ) from None
        if len({each.day for each in found}) > 1 and not PRODUCT_ID.search(name):
            raise InputError(
                f"{path} has two dates in its name. Keep that of the pass; a composite cannot be used."
            )
        if found:
            return found[0]
    return None
