"""Which column holds what: by the user's `columns`, by the agency's file, by common names, and by its looks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from chla_cloud.errors import InputError, suggest
from chla_cloud.field.agency import Agency, Role, agency_of, shipped_agencies
from chla_cloud.field.header_words import is_about_a_value
from chla_cloud.field.layout import Layout, Places
from chla_cloud.field.lookalikes import place_lookalikes
from chla_cloud.field.sheets import Sheet
from chla_cloud.field.spelling import is_header, key, name_rank, without_brackets, words
from chla_cloud.field.split_cells import join_split_cells
from chla_cloud.field.values import unit_factor, unit_in
from chla_cloud.job.quantities import Quantity

Columns = Mapping[str, str | int]

# Patterns for a header's letters and digits, the most trusted first.
NAMES: dict[str, tuple[str, ...]] = {
    "station": (
        "(monitoring|sampling|sample|id|cod|code|codigo)?(station|site|stn|sta|estacion|estacao|stazione|messstelle)"
        "(id|identifier|code|no|number)?|站点|站位|站号",
        "(monitoring|sampling|sample)?(station|site|location|point|buoy)(id|identifier|code|name)?|waterstati",
        "name|lake(name)?",
    ),
    "date": (
        "(sample|sampling|collection|collected)date|date(sampled|collected|of(sampling|sample|collection))",
        "(sample|sampling|collection|collected|visit|obs|start|local)?"
        "(dates?|date(and)?time|timestamp)(local|utc|gmt|sampled|collected|stamp)?",
        "(sampled|collected)(on|at)?|yyyymmdd(thhmm(ss)?s*)?|datum|fecha|data|dato|(采样|监测)?日期",
    ),
    "time": (
        "(sample|sampling|collection)time|time(sampled|collected)",
        "(sample|sampling|collection|start|local|utc)?time(local|utc|gmt|ofday)?|heure|hora|(uhr)?zeit|(采样|监测)?时间",
    ),
    "timezone": ("timezone(code)?|tz(cd)?|utcoffset",),
    "year": ("year|yr|yyyy",),
    "month": ("month|mon",),
    "day": ("day",),
    "lon": (
        "pointlon",
        "(station|site|location|sample|gps|decimal|dec)?(longitud(e|ine)?|long?|lng)"
        "(measure|dd|deg|degrees|decimal|e|east|w|west|wgs84)?|(geo\\w*)?lange(ngrad)?|经度",
        ".*eastings?m?|east|utm(x|e|east)|rechtswert",
        "(point|coord)?x(coord(inate)?|utm|m)?",
    ),
    "lat": (
        "pointlat",
        "(station|site|location|sample|gps|decimal|dec)?(latitud(e|ine)?|lat)"
        "(measure|dd|deg|degrees|decimal|n|north|s|south|wgs84)?|(geo\\w*)?breite(ngrad)?|纬度",
        ".*northings?m?|north|utm(y|n|north)|hochwert",
        "(point|coord)?y(coord(inate)?|utm|m)?",
    ),
    "crs": ("epsg(code)?|crs|srid",),
}
# For a role that no name above fills: a word that its header holds, and words that it must not.
HINTS = {
    "date": (
        r"date|datetime|timestamp|fecha|\w*datum|dt",
        r"analy|lab|end|receiv|creat|modif|updat|report|enter|horiz|vert",
    ),
    "time": (
        r"time|tm|heure|hora|\w*zeit|\w*tijd",
        r"analy|lab|end|receiv|creat|modif|updat|zone|date|stamp|hold|tide|ref",
    ),
    "timezone": (r"time zone|tz", r"analy|lab|end"),
    "station": (r"(station|site|location|point) (id|identifier|code|number|no|name)", r"type|parent"),
    "lon": (r"lon|long|longitude?", r"end|term|name|min|sec"),
    "lat": (r"lat|latitude?", r"end|name|min|sec"),
}
STATIONS_ROLES = {"stations_id": "station", "stations_lon": "lon", "stations_lat": "lat"}
PATTERNS = {role: [re.compile(name) for name in names] for role, names in NAMES.items()}
MERE_CLOCK = re.compile(r"(?i)\D*|\d\d?[:h.]?\d\d(:\d\d)?\s*([ap]m)?")


class UnplacedError(InputError):
    """A table lacks a column that the user named. Other sheets of its file may still hold the data."""


def given_roles(columns: Columns, quantity: Quantity) -> dict[str, str | int]:
    """The user's `columns` for the samples, in which the quantity's name stands for the value."""
    roles = [quantity.name if role == "value" else role for role in get_args(Role)] + list(STATIONS_ROLES)
    for role in columns:
        if role not in roles:
            raise InputError(f"'{role}' in `columns` is not a role. {suggest(str(role), roles)}")
    return {
        "value" if role == quantity.name else role: name
        for role, name in columns.items()
        if role not in STATIONS_ROLES
    }


def header_score(row: Sequence[str], given: Columns, own: Sequence[Agency], quantity: Quantity) -> int:
    """How many roles the cells of a row name."""
    titles = [cell for cell in set(row) if len(cell) < 80 and re.search(r"[^\W\d]", cell)]
    keys = {key(without_brackets(title)) for title in titles}
    roles = {
        role for role, patterns in PATTERNS.items() if any(p.fullmatch(k) for p in patterns for k in keys)
    }
    for agency in (*own, *shipped_agencies()):
        roles |= {role for role, names in agency.columns.items() if not keys.isdisjoint(map(key, names))}
    roles |= {role for role, name in given.items() if key(without_brackets(str(name))) in keys}
    if roles and any(name_rank(title, quantity) for title in titles):
        roles.add("value")
    return len(roles)


def place_by_name(sheet: Sheet, given: Columns, own: Sequence[Agency]) -> Layout:
    """The roles that names alone settle: all that a stations file needs."""
    agency = agency_of(sheet.header, own)
    places: Places = {role: [_position(sheet, name)] for role, name in given.items()}
    named = {place for role in places.values() for place in role}
    free = {
        place: title
        for place, title in enumerate(sheet.header)
        if title and place not in named and not any(one.ignores(title) for one in own)
    }
    stated: Places = {role: _find(names, free) for role, names in agency.columns.items()}
    stated["quality"] = stated.get("quality", []) + _find(
        [name for one in agency.flags for name in one.columns], free
    )
    for role, found in stated.items():
        if role in ("quality", "sample_type") or role not in given:
            places[role] = list(dict.fromkeys(places.get(role, []) + found))

    free = {place: sheet.header[place] for place in Layout(sheet, agency, places).unused()}
    for role, patterns in PATTERNS.items():
        if not places.get(role):
            keys = {place: key(without_brackets(title)) for place, title in free.items()}
            fitting = (place for pattern in patterns for place in keys if pattern.fullmatch(keys[place]))
            places[role] = list(dict.fromkeys(fitting))
            free = {place: title for place, title in free.items() if place not in places[role]}
    for role, (wanted, unwanted) in HINTS.items():
        hinted = [
            place
            for place, title in free.items()
            if re.search(rf"\b({wanted})\b", words(title)) and not re.search(rf"\b({unwanted})", words(title))
        ]
        if not places[role] and len(hinted) == 1 and _fits(role, sheet, hinted[0], places):
            places[role] = hinted
            del free[hinted[0]]
    return join_split_cells(Layout(sheet, agency, places))


def place_columns(sheet: Sheet, given: Columns, own: Sequence[Agency], quantity: Quantity) -> Layout:
    """The role of every column of a table of samples."""
    layout = place_by_name(sheet, given, own)
    places = layout.places
    if not layout.is_dated:
        for role in ("time", "day"):
            if layout.has(role) and not all(map(MERE_CLOCK.fullmatch, layout.text(role).unique())):
                places["date"], places[role] = places[role], []
                break
    if layout.has("date"):
        places["year"] = places["month"] = places["day"] = []

    if "value" not in given and not (layout.has("parameter") and layout.has("value")):
        places["value"] = _column_of_the_quantity(sheet, layout.unused(), quantity)
    doubts = place_lookalikes(layout, quantity)
    return Layout(layout.sheet, layout.agency, places, tuple(doubts))


def _find(names: Iterable[str], titles: Mapping[int, str]) -> list[int]:
    """A header that is spelled out comes before one that has more in brackets."""
    found = []
    for name in names:
        exact = [place for place, title in titles.items() if key(title) == key(name)]
        found += exact or [place for place, title in titles.items() if is_header(name, title)]
    return found


def _fits(role: str, sheet: Sheet, place: int, places: Places) -> bool:
    texts = [text for text in sheet.cells[place].unique()[:100] if text]
    if role == "time":
        return any(":" in text for text in texts)
    if role == "date":
        return not all(places[part] for part in ("year", "month", "day")) and not all(
            map(MERE_CLOCK.fullmatch, texts)
        )
    return True


def _position(sheet: Sheet, name: str | int) -> int:
    if isinstance(name, int):
        if not 1 <= name <= len(sheet.header):
            raise UnplacedError(
                f"`columns` names column {name}, but the table has columns 1 to {len(sheet.header)}."
            )
        return name - 1
    if name and name in sheet.header:
        return sheet.header.index(name)
    if key(name) and (found := _find([name], dict(enumerate(sheet.header)))):
        return found[0]
    remedy = suggest(name, sheet.header) if any(sheet.header) else "It has no header: give column numbers."
    raise UnplacedError(f"It has no column '{name}', which `columns` names. {remedy}")


def _column_of_the_quantity(sheet: Sheet, free: Iterable[int], quantity: Quantity) -> list[int]:
    """The best of the columns whose header names it. There are several if none is better than the rest."""
    merits = {
        place: (
            any(re.search(r"\d", text) for text in sheet.cells[place].unique()),
            unit_factor(unit_in(title, quantity) or quantity.unit, quantity) > 0,
            rank,
        )
        for place in free
        if (rank := name_rank(title := sheet.header[place], quantity))
        and not is_about_a_value(title, quantity)
    }
    return [place for place, merit in merits.items() if merit == max(merits.values())]
