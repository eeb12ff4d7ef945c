"""Which column holds what, from the names that agencies use and the user's `columns`."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from chla_cloud.errors import InputError, suggest
from chla_cloud.field.sheets import Sheet
from chla_cloud.field.values import unit_factor, unit_in

Columns = Mapping[str, str | int]

# Patterns for a header's letters and digits, the most trusted first.
NAMES: dict[str, tuple[str, ...]] = {
    "station": (
        "(monitoring)?locationidentifier|lieudesurveillanceidentifiant|idlieu",
        "(monitoring|sampling|sample)?(station|site|stn|sta)(id|code|no|number)?|站点|站位|站号|estacion",
        "(monitoring|sampling)?(station|site|location|point|buoy)(id|code|name)?|waterstati",
        "name|lake(name)?",
    ),
    "date": (
        "activitystartdate|passagedate",
        "(sample|sampling|collection|collected|visit|obs|start|local)?"
        "(dates?|date(and)?time|timestamp)(local|utc|gmt|sampled|collected|stamp)?",
        "dateof(sampling|sample|collection)|sampled(on|at)?|datum|fecha|data|(采样|监测)?日期",
    ),
    "time": (
        "activitystarttime(time)?|passageheure",
        "(sample|sampling|collection|start|local|utc)?time(local|utc|gmt|ofday)?|heure|hora|(uhr)?zeit|(采样|监测)?时间",
    ),
    "timezone": ("activitystarttimetimezone(code)?", "timezone(code)?|tz(cd)?|utcoffset"),
    "year": ("year|yr|yyyy",),
    "month": ("month|mon",),
    "day": ("day",),
    "lon": (
        "pointlon",
        "activitylocationlongitude(measure)?",
        "(station|site|location|sample|gps|decimal|dec)?(longitude?|long?|lng)"
        "(measure|dd|deg|degrees|decimal|e|east|w|west|wgs84)?|经度",
        "x",
    ),
    "lat": (
        "pointlat",
        "activitylocationlatitude(measure)?",
        "(station|site|location|sample|gps|decimal|dec)?(latitude?|lat)"
        "(measure|dd|deg|degrees|decimal|n|north|s|south|wgs84)?|纬度",
        "y",
    ),
    "parameter": (
        "(result)?characteristic(name)?|resultatlibelleparametre|resultatcodeparametre",
        "(parameter|parametre|param|variable|analyte|determinand)(name|label)?",
    ),
    "chla": ("resultmeasure(value)?|resultatvaleurdelamesure", "(result)?value|result|valeur|concentration"),
    "unit": (
        "resultmeasure(measure)?unit(code)?|resultatsymboleunitedemesure.*",
        "(result|value|chla?|chlorophylla?)?(units?|unite|uom)",
    ),
    "depth": (
        "(activity|result)depthheightmeasure(measurevalue)?|prelevementimmersion",
        "(sample|sampling|sensor)depth(m|ft|cm)?",
        "depth(m|ft|cm|meters|metres|feet)?|profondeur|profundidad|tiefe|(采样)?深度",
        "activitybottomdepthheightmeasuremeasurevalue|prelevementimmersionmax",
    ),
    "depth_unit": (
        "(activity|result)depthheightmeasure(measure)?unit(code)?|prelevementsymboledelunitedimmersion",
        "depthunits?",
        "activitybottomdepthheightmeasuremeasureunitcode",
    ),
    "layer": ("activityrelativedepthname|prelevementniveau|(water|depth|sample)?layer|depthcategory|层次",),
    "quality": (
        "resultdetectioncondition(text)?|(result)?measurequalifiercode|resultstatusidentifier",
        "activitytypecode|resultatniveaudequalite",
        "(chla?|chlorophylla?|result)?(quality(flag|code)?|qc(flag)?|flag|qualifier|remarkcode|censored)",
    ),
    "limit": ("detectionquantitationlimitmeasuremeasurevalue|detectionlimit(measurea)?|mdl|lod",),
    "limit_unit": ("detectionquantitationlimitmeasuremeasureunitcode|detectionlimitmeasureunita",),
}
STATIONS_ROLES = {"stations_id": "station", "stations_lon": "lon", "stations_lat": "lat"}
PATTERNS = {role: [re.compile(name) for name in names] for role, names in NAMES.items()}
CHLOROPHYLL = re.compile(r"(?<![a-z])t?(chl(or(o(ph[yi]ll?e?)?)?)?|clorofill?a)a?(?![a-z])|叶绿素")
NOT_CHLA = re.compile(
    r"\b(b|c\d?|d|ratio|flag|qc|quality|qualifier|units?|sd|std|stdev|error|method|limit|log\d*|ln|depth)\b"
    r"|^ph(a?e)o|素b|素c"
)


class UnplacedError(InputError):
    """A table lacks a column that is needed. Other sheets of its file may still hold the data."""


def words(text: str) -> str:
    """Lower case, without accents or punctuation.

    >>> words("Résultat : Code_paramètre")
    'resultat code parametre'
    """
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return re.sub(r"[\W_]+", " ", plain.casefold()).strip()


def _key(header: str, *, bare: bool = False) -> str:
    return words(re.sub(r"[(\[（].*", "", header) if bare else header).replace(" ", "")


def chla_rank(name: str) -> int:
    """0 for another quantity; of two measures of one sample, the higher rank is kept.

    >>> [chla_rank(name) for name in ("Chlorophyll b", "Chl (probe)", "Chl-a, uncorrected", "CHLOROA")]
    [0, 1, 2, 3]
    """
    text = words(re.sub(r"(?i)(?<=[la])(?=[uµμm]g|rfu)|(?<=chla)", " ", name)).replace("α", "a")
    if not CHLOROPHYLL.search(text) or NOT_CHLA.search(text):
        return 0
    if re.search("probe|fluo|sonde|sensor|situ", text):
        return 1
    if "uncorrected" in text:
        return 2
    return 4 if re.search("corrected|free of", text) else 3


def check_roles(columns: Columns) -> None:
    roles = [*NAMES, *STATIONS_ROLES]
    for role in columns:
        if role not in roles:
            raise InputError(f"'{role}' in `columns` is not a role. {suggest(str(role), roles)}")


def header_score(row: list[str], columns: Columns) -> int:
    """How many roles the cells of a row name."""
    keys = {_key(cell, bare=True) for cell in row if len(cell) < 80}
    given = {_key(name, bare=True) for name in columns.values() if isinstance(name, str)}
    known = sum(any(p.fullmatch(key) for p in patterns for key in keys) for patterns in PATTERNS.values())
    return known + len(keys & given)


@dataclass(frozen=True)
class Layout:
    """A sheet, and for each role the columns that may hold it, the most trusted first."""

    sheet: Sheet
    places: dict[str, list[int]]

    def header(self, role: str) -> str:
        return self.sheet.header[self.places[role][0]] if self.places[role] else ""

    def every(self, role: str) -> list[pd.Series]:
        return [self.sheet.cells[place].rename(self.sheet.header[place]) for place in self.places[role]]

    def text(self, role: str) -> pd.Series:
        """The role's column, or blanks."""
        return next(iter(self.every(role)), pd.Series("", self.sheet.cells.index, dtype=object, name=""))

    def missing(self, what: str, remedy: str) -> UnplacedError:
        names = [name for name in self.sheet.header if name]
        listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        found = f"Its columns are: {listed}." if names else "It has no header, so number the columns from 1."
        return UnplacedError(f"Cannot find {what} in {self.sheet.name}. {remedy} {found}")


def place_columns(sheet: Sheet, columns: Columns) -> Layout:
    given = {role: [_position(sheet, role, name)] for role, name in columns.items() if role in NAMES}
    taken = {places[0] for places in given.values()}
    keys = {place: _key(name, bare=True) for place, name in enumerate(sheet.header) if place not in taken}
    places = {
        role: [place for pattern in patterns for place, key in keys.items() if pattern.fullmatch(key)]
        for role, patterns in PATTERNS.items()
    } | given
    if "chla" not in given and not (places["parameter"] and places["chla"]):
        # Without a parameter column, "Value" could be anything.
        places["chla"], places["parameter"] = _chla_column(sheet, list(keys)), []
    if not places["date"] and not (places["year"] and places["month"] and places["day"]):
        places["date"], places["time"] = places["time"] or places["day"], []
    return Layout(sheet, places)


def _position(sheet: Sheet, role: str, name: str | int) -> int:
    if isinstance(name, int):
        if not 1 <= name <= len(sheet.header):
            raise UnplacedError(
                f"`columns` puts {role} in column {name}, but {sheet.name} has columns 1 to {len(sheet.header)}."
            )
        return name - 1
    for spell in (str, _key, lambda header: _key(header, bare=True)):
        for place, header in enumerate(sheet.header):
            if header and spell(header) in (name, _key(name)):
                return place
    remedy = suggest(name, sheet.header) if any(sheet.header) else "It has no header: give column numbers."
    raise UnplacedError(f"{sheet.name} has no column '{name}', which `columns` gives for {role}. {remedy}")


def _chla_column(sheet: Sheet, free: list[int]) -> list[int]:
    merits = {
        place: (unit_factor(unit_in(name) or "ug/L") > 0, chla_rank(name))
        for place in free
        if chla_rank(name := sheet.header[place])
    }
    best = [place for place, merit in merits.items() if merit == max(merits.values())]
    if len(best) > 1:
        names = " and ".join(f"'{sheet.header[place]}' (column {place + 1})" for place in best)
        raise InputError(
            f"{sheet.name} has several Chl-a columns: {names}. Choose one with `columns: {{chla: ...}}`."
        )
    return best
