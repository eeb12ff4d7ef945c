"""Tables of text, with the header found wherever it is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.grids import HEAD_ROWS, Grid, Rows, check_size, read_grids

HeaderScore = Callable[[Sequence[str]], int]

DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}")
COLUMN_FORMAT = re.compile(r"\d+[sdn]")  # the line under the header of a USGS table
BARE_UNIT = re.compile(r"(?i)\W*[µμumn]g\W*(l|m\W*[3³])\W*[1¹]?\W*")
FOOT_ROWS = 10
NUMBER_OR_DATE = re.compile(r"[<>+-]?\s*\d[\d\s.,:/TZ+-]*")


@dataclass(frozen=True)
class Sheet:
    """Cells as stripped text. Columns are numbered from 0, and the index is the row's number in the file."""

    name: str
    header: list[str]
    cells: pd.DataFrame
    overfull_row: int | None = None  # the first with more cells than the header; no fault in a page of notes
    notes: tuple[str, ...] = ()  # the cells above the header, and lone ones under the table

    def column(self, place: int) -> pd.Series:
        return self.cells[place].rename(self.header[place] or f"column {place + 1}")

    def check_rows(self) -> None:
        if self.overfull_row:
            raise InputError(
                f"row {self.overfull_row}: more cells than the header's {len(self.header)}. "
                "Put quotes round cells that hold the separator, such as decimal commas."
            )


def read_sheets(path: Path, header_score: HeaderScore) -> tuple[list[Sheet], dict[str, str]]:
    """Every table in a file, and why any part was passed over. `header_score` counts the known names in a row."""
    grids = read_grids(path)
    skipped = {grid.name: grid.skipped for grid in grids if grid.skipped}
    sheets = [_find_table(grid, header_score) for grid in grids if grid.rows]
    if not sheets:
        reasons = " ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise InputError(reasons or f"{path} is empty. Give a table with one row for each sample or station.")
    return sheets, skipped


def _find_table(grid: Grid, header_score: HeaderScore) -> Sheet:
    check_size(grid.name, len(grid.rows), max(map(len, grid.rows.values())))
    at = _header_number(dict(islice(grid.rows.items(), HEAD_ROWS)), header_score)
    titles = grid.rows.get(at, ())
    body = {
        number: row
        for number, row in grid.rows.items()
        if number > at and row != titles and not row[0].startswith("# ")
    }
    header = list(titles)
    overfull = next((number for number, row in body.items() if header and any(row[len(header) :])), None)
    notes = [cell for number, row in grid.rows.items() if number < at for cell in row if cell]
    notes += [row[0] for row in list(body.values())[-FOOT_ROWS:] if not any(row[1:])]
    first = next(iter(body), 0)
    if header and first and all(map(COLUMN_FORMAT.fullmatch, body[first])):
        del body[first]
    elif header and first and _is_lower_header(body[first], header):
        header = _joined(header, body.pop(first))
        overfull = next((number for number, row in body.items() if any(row[len(header) :])), None)
    else:
        header = _with_upper_header(header, grid.rows.get(at - 1, ()))
    first = next(iter(body), 0)
    if header and first and _is_units_row(body[first]):
        units = body.pop(first) + ("",) * len(header)
        header = [
            f"{title} ({unit.strip('()[]')})" if unit else title
            for title, unit in zip(header, units, strict=False)
        ]
    width = len(header) or max(map(len, body.values()), default=1)
    cells = [row[:width] + ("",) * (width - len(row)) for row in body.values()]
    table = pd.DataFrame(cells, pd.Index(body, dtype=int), range(width), dtype=object)
    return Sheet(grid.name, header or [""] * width, table, overfull, tuple(notes))


def _header_number(rows: Rows, header_score: HeaderScore) -> int:
    """The row with the most known names, or else the row above the first data; 0 if there is none."""
    # A dated row is data, even if its station is called "Lake" or its flag "Y".
    scores = {number: 0 if any(map(DATE.match, row)) else header_score(row) for number, row in rows.items()}
    if max(scores.values()) >= 2:
        return max(scores, key=scores.__getitem__)
    above = 0
    for number, row in rows.items():
        if sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in row) >= 2 and not scores[number]:
            break
        if sum(map(bool, row)) >= 2:
            if scores[number]:
                return number
            above = number
    return above


def _is_lower_header(row: Sequence[str], header: Sequence[str]) -> bool:
    """Words such as "Surface" and "Bottom", under a title that spans their columns."""
    has_data = any(NUMBER_OR_DATE.fullmatch(cell) or DATE.match(cell) for cell in row)
    spans = any(cell and not title for cell, title in zip_longest(row[1:], header[1:], fillvalue=""))
    return spans and not has_data and row[0] in ("", header[0]) and sum(map(bool, row)) >= 2


def _with_upper_header(header: list[str], above: Sequence[str]) -> list[str]:
    """The row above completes titles that say too little: a repeated "Result", or a bare unit."""
    if not any(above[1:]):
        return header
    return [
        whole if title and (header.count(title) > 1 or BARE_UNIT.fullmatch(title)) else title
        for title, whole in zip(header, _joined(above, header), strict=False)
    ]


def _joined(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """One header from two. A title of the upper one spans the blanks after it.

    >>> _joined(["Site", "Chl-a", "", "TP"], ["", "Top", "Bottom", "mg/L"])
    ['Site', 'Chl-a Top', 'Chl-a Bottom', 'TP mg/L']
    """
    header, spanning = [], ""
    for title, cell in zip_longest(upper, lower, fillvalue=""):
        spanning = title or (spanning if cell else "")
        header.append(cell if cell == spanning else f"{spanning} {cell}".strip())
        spanning = spanning if cell else ""
    return header


def _is_units_row(row: Sequence[str]) -> bool:
    has_unit = any(re.search(r"g\s*[/.·_ ]?\s*(l|m\W*[3³])|rfu|ppb|deg|°|utc|yy", cell, re.I) for cell in row)
    return has_unit and not any(NUMBER_OR_DATE.fullmatch(cell) for cell in row)
