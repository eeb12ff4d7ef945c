"""Which columns of a vector file name its features, and a name for each that no other has."""

import re
from typing import Any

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


def as_text(column: pd.Series) -> pd.Series:
    """Cells as the user typed them: 7 and not 7.0, and "" for an empty one."""

    def text(cell: Any) -> str:
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        return " ".join(str(cell).split())

    return column.astype(object).map(text, na_action="ignore").fillna("").astype(object)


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
        cells = as_text(table[column])
        filled = cells[cells != ""]
        if filled.empty:
            continue
        tells_apart = filled.nunique() > len(filled) / 2
        if NAMES_A_WATER.fullmatch(header):
            rank = 0 if tells_apart and is_text else 2
        elif NAMES_SOMETHING.fullmatch(header):
            rank = 1 if tells_apart else 5
        elif header == "id" and tells_apart:
            rank = 3
        elif filled.nunique() == len(table):
            rank = 4
        else:
            continue
        ranks[column] = (rank, header != "name", -filled.nunique())
    return min(ranks, key=ranks.__getitem__, default=None)


def id_column(table: pd.DataFrame) -> str | None:
    """A column that is headed like an identifier, and has another value for every feature."""
    for column in sorted(table, key=lambda column: _letters(column) in ROW_NUMBERS):
        if IDENTIFIES.fullmatch(_letters(column)):
            cells = as_text(table[column])
            if cells.is_unique and (cells != "").all():
                return column
    return None


def unique_names(names: pd.Series, ids: pd.Series, shapes: np.ndarray) -> pd.Series:
    """Names that several zones share are followed by each one's id, or else by where it lies."""
    numbers = pd.Series(np.arange(1, len(names) + 1), names.index).astype(str)
    unnamed = ids.where(ids != "", "zone " + numbers)
    names = names.where(names != "", unnamed)

    shared = names.duplicated(keep=False)
    middles = shapely.centroid(shapes[shared.to_numpy()])
    places = pd.Series([_place(middle) for middle in middles], names.index[shared], dtype=object)
    names[shared] += " (" + ids[shared].where(ids[shared] != "", places) + ")"
    while (repeated := names.duplicated()).any():
        names[repeated] += " " + numbers[repeated]
    return names


def _place(point: shapely.Point) -> str:
    north_or_south = "N" if point.y >= 0 else "S"
    east_or_west = "E" if point.x >= 0 else "W"
    return f"{abs(point.y):.3f}{north_or_south} {abs(point.x):.3f}{east_or_west}"
