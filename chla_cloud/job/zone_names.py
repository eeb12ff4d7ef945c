"""Which columns of a vector file name its features, and a name for each that no other has."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import shapely

from chla_cloud.errors import InputError, suggest

NAME = "name|nm|label|title|nom|nombre|nome|naam|namn|navn|nimi|nazwa|名称|名稱|名前"
WATER = "zone|bay|lake|loch|pond|reservoir|river|estuary|water(body)?|wb|gnis|station|site|transect"
NAMES_A_WATER = re.compile(rf"({NAME})|({WATER})({NAME})?|({NAME})({WATER})")
NAMES_SOMETHING = re.compile(rf".*(name|nom|naam|namn|navn).*|.*({NAME})")
IDENTIFIES = re.compile(r".*(id|identifier|code|cd|number|no)")
ROW_NUMBERS = ("fid", "objectid", "ogcfid")  # a GIS gives them anew when it saves a file


def as_text(column: pd.Series) -> list[str]:
    """Cells as the user typed them: 7 and not 7.0, and "" for an empty one."""

    def text(cell: object) -> str:
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        return " ".join(str(cell).split())

    return [text(cell) for cell in column.to_numpy(object, na_value="")]


def _letters(header: object) -> str:
    return re.sub(r"[\W_]", "", str(header).lower())


def column_called(wanted: str, table: pd.DataFrame, source: object) -> str:
    """The column that the job names, in any case."""
    if wanted in table:
        return wanted
    for column in table:
        if _letters(column) == _letters(wanted):
            return column
    raise InputError(f"{source} has no column '{wanted}'. {suggest(wanted, map(str, table.columns))}")


def name_column(table: pd.DataFrame) -> str | None:
    """The column whose header and cells look most like the features' own names.

    A name that most features share with others, such as their county's, is of something larger than they are.
    """
    ranks = {}
    for column in table:
        header, is_text = _letters(column), table[column].dtype.kind == "O"
        if not (is_text or NAMES_A_WATER.fullmatch(header) or header == "id"):
            continue
        filled = [cell for cell in as_text(table[column]) if cell]
        if not filled:
            continue
        distinct = len(set(filled))
        tells_apart = distinct > len(filled) / 2
        if NAMES_A_WATER.fullmatch(header):
            rank = 0 if tells_apart and is_text else 2
        elif NAMES_SOMETHING.fullmatch(header):
            rank = 1 if tells_apart else 5
        elif header == "id" and tells_apart:
            rank = 3
        elif distinct == len(table):
            rank = 4
        else:
            continue
        ranks[column] = (rank, header != "name", -distinct)
    return min(ranks, key=ranks.__getitem__, default=None)


def id_column(table: pd.DataFrame) -> str | None:
    """A column that is headed like an identifier, and has another value for every feature."""
    for column in sorted(table, key=lambda column: _letters(column) in ROW_NUMBERS):
        if IDENTIFIES.fullmatch(_letters(column)) and len(set(as_text(table[column])) - {""}) == len(table):
            return column
    return None


def unique_names(names: list[str], ids: list[str], shapes: np.ndarray) -> list[str]:
    """Names that several zones share are followed by each one's id, or else by where it lies."""
    names = [name or ids[row] or f"zone {row + 1}" for row, name in enumerate(names)]
    counts, unique = Counter(names), dict[str, None]()
    for row, name in enumerate(names):
        if counts[name] > 1:
            name = f"{name} ({ids[row] or _place(shapes[row].centroid)})"
        while name in unique:
            name = f"{name} {row + 1}"
        unique[name] = None
    return list(unique)


def _place(point: shapely.Point) -> str:
    lon, lat = point.bounds[:2]
    return f"{abs(lat):.3f}{'N' if lat >= 0 else 'S'} {abs(lon):.3f}{'E' if lon >= 0 else 'W'}"
