"""Numbers, units, depths and angles, from the text of their cells."""

import math
import re
import unicodedata
from collections.abc import Callable

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.spelling import plain
from chla_cloud.job.quantities import CHLA, Quantity

NUMBER = r"[+-]?(?:\d(?:[\d.,']| (?=\d{3}))*|[.,]\d+)(?:[eE][+-]?\d+)?"
QUANTITY = re.compile(rf"'?(?P<sign>[<>≤≥]?)=?\s*(?P<number>{NUMBER})\s*(?P<unit>[^\W\d].*|\*+|%)?")
SENTINELS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999, 999.9, 999.99, 9999, 99999, 999999)
UNIT = re.compile(
    r"(?<![a-z])(?:(?P<mass>[umn]g|k?g(?=\W*m\W*3)|mcg|(?:micro|milli)gram(?:me)?s?)[\W_]*(?:chl\W?a?\W*)?(?:p[ae]r[\W_]*)?"
    r"(?P<per>lit(?:er|re)|m?l|[dc]?m[\W_]*[23]|cubic met(?:er|re)|k?g)|ppb|ppm|rfu|fsu|volts?|counts|%)(?![a-z])"
)
MICROGRAMS = {"ng": 1e-3, "ug": 1, "mcg": 1, "mic": 1, "mg": 1e3, "mil": 1e3, "g": 1e6, "kg": 1e9}
LITRES = {"l": 1, "lit": 1, "dm3": 1, "ml": 1e-3, "m3": 1e3, "cub": 1e3}
METRES = {"ft": 0.3048, "feet": 0.3048, "foot": 0.3048, "cm": 0.01, "in": 0.0254}
SURFACE = re.compile(r"(?i)surf|superfi|oberfl|oppervl|ytvat|^(top|s|epi\w*|upper)$|表")
ANGLE = re.compile(r"""[NSEW+-]?\s*\d[\d\s.,:°'"′’”]*[NSEW]?""")
BLANK = re.compile(r"(?i)\W*(n\W?a|nan|null|none|unknown|missing)?\W*")


def each(texts: pd.Series, convert: Callable[[str], object], dtype: object = object) -> pd.Series:
    """Convert each distinct text once. A ValueError becomes an InputError that names the row."""
    results = {}
    for text in dict.fromkeys(texts):
        try:
            results[text] = convert(text)
        except ValueError as error:
            column = f", column '{texts.name}'" if texts.name else ""
            raise InputError(f"row {(texts == text).idxmax()}{column}: '{text}' {error}") from None
    return pd.Series([results[text] for text in texts], texts.index, dtype=dtype)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("’", "'")


def unit_in(text: str, quantity: Quantity = CHLA) -> str:
    """The unit that a header or a value states, if any.

    >>> [unit_in(text) for text in ("Chl-a (µg/L)", "chla_mg_m3", "Chl (cells/mL)", "Chl-a (lab)")]
    ['ug/l', 'mg_m3', 'cells/ml', '']
    """
    text = re.sub(r"(?<=[la])(?=[um]g|rfu)", " ", _plain(text).casefold().replace("μ", "u"))
    own = "|".join(map(re.escape, quantity.units))
    found = (
        UNIT.search(text)
        or re.search(rf"(?<![a-z])({own})(?![a-z])", text)
        or re.search(r"(?<=[(\[])[^()]+/[^()]+(?=[)\]])", text)
    )
    return found[0] if found else ""


def unit_factor(unit: str, quantity: Quantity = CHLA) -> float:
    """What turns a unit into the quantity's own; NaN if nothing does.

    >>> [unit_factor(unit) for unit in ("µg.l-1", "mg m⁻³", "mg/L", "mg/m2")]
    [1.0, 1.0, 1000.0, nan]
    """
    name = unit_in(unit, quantity)
    if name in quantity.units:
        return quantity.units[name]
    found = UNIT.search(name)
    if found and found["mass"]:
        micrograms_a_litre = MICROGRAMS[found["mass"][:3]] / LITRES.get(
            re.sub(r"[\W_]", "", found["per"])[:3], math.nan
        )
    else:
        micrograms_a_litre = {"ppb": 1.0, "ppm": 1000.0}.get(name, math.nan)
    return micrograms_a_litre * quantity.units.get("ug/l", math.nan)


def decimal_mark(*columns: pd.Series) -> str:
    """The decimal mark of the first column that shows one, or '' if none does. 1,234 shows neither."""
    for texts in columns:
        marks = {
            found[1]
            for text in texts.unique()
            if (found := re.search(r"([.,])\d+$", text)) and not _could_be_thousands(text.lstrip("<> "))
        }
        if marks:
            return "".join(sorted(marks))
    return ""


def _could_be_thousands(number: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+", number))


def _to_float(number: str, mark: str) -> float:
    number = re.sub("[ ']", "", number)
    marks = re.findall("[.,]", number)
    if len(set(marks)) == 2:
        number = number.replace(marks[0], "")
    elif _could_be_thousands(number):
        if marks == [","] and len(mark) != 1:
            raise ValueError("may have a decimal comma or a thousands separator. Write decimal points.")
        if len(marks) > 1 or (mark and marks[0] not in mark):
            number = number.replace(marks[0], "")
    try:
        value = float(number.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Correct it, or empty the cell.") from None
    return math.nan if abs(value) > 1e19 else value


def numbers_in(texts: pd.Series, mark: str, quantity: Quantity = CHLA) -> pd.DataFrame:
    """Each cell's `sign` (<, > or nothing), `number`, and the `unit` or `remark` after it. Words give NaN."""

    def parse(text: str) -> tuple[str, float, str, str]:
        found = QUANTITY.fullmatch(_plain(text))
        if found:
            sign = found["sign"].replace("≤", "<").replace("≥", ">")
            number, rest = _to_float(found["number"], mark), found["unit"] or ""
            unit = unit_in(rest, quantity)
            return sign, math.nan if number in SENTINELS else number, unit, "" if unit else rest
        if re.search(r"\d", text) and not text.startswith("#"):
            raise ValueError("is not a number. Write it like 3.2 or <0.2, or empty the cell.")
        return "", math.nan, "", ""

    table = pd.DataFrame(list(each(texts, parse)), texts.index, ["sign", "number", "unit", "remark"])
    return table.astype({"sign": object, "number": float, "unit": object, "remark": object})


def metres_per(text: str) -> float:
    """The length unit in a header or a cell; metres unless it says otherwise."""
    return next((METRES[word] for word in re.findall("[a-z]+", text.lower()) if word in METRES), 1.0)


def depth_of(text: str) -> float:
    """A range's deeper end, 0 for a word for the surface, infinity for other layers, NaN if not given.

    >>> [depth_of(text) for text in ("-0,5", "0-2 m", "Surface (0-1m)", "Middle Water", "N/A")]
    [0.5, 2.0, 1.0, inf, nan]
    """
    if BLANK.fullmatch(text):
        return math.nan
    numbers = re.findall(r"\d*[.,]?\d+(?:[eE][+-]?\d+)?", text)
    if not numbers:
        return 0.0 if SURFACE.search(plain(text)) else math.inf
    depth = max(float(number.replace(",", ".")) for number in numbers)
    return math.nan if text.startswith("-") and -depth in SENTINELS else depth * metres_per(text)


def degrees_of(text: str) -> float:
    """Decimal degrees, or degrees, minutes and seconds, with or without a hemisphere.

    >>> [degrees_of(text) for text in ("114,25", "22°30'S", "W 83 15 00", "-")]
    [114.25, -22.5, -83.25, nan]
    """
    text = _plain(text.replace("º", "°")).upper().lstrip("'")
    if re.fullmatch(NUMBER, text) and " " not in text:
        return _to_float(text, ",." if "," not in text else ",")
    parts = [float(part.replace(",", ".")) for part in re.findall(r"\d+(?:[.,]\d+)?", text)]
    if not parts or text.startswith("#"):
        return math.nan
    if len(parts) > 3 or max(parts[1:], default=0) > 60 or not ANGLE.fullmatch(text):
        raise ValueError("is not a longitude or latitude. Write decimal degrees, like 114.218.")
    sign = -1 if re.search("^-|[SW]", text) else 1
    return sign * sum(part / 60**place for place, part in enumerate(parts))
