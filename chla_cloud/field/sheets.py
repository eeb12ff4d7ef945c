"""Tables of text, with the header found wherever it is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.grids import HEAD_ROWS, Grid, Rows, check_size, read_grids

HeaderScore = Callable[[Sequence[str]], int]

DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}")
NUMBER_OR_DATE = re.compile(r"[<>+-]?\s*\d[\d\s.,:/TZ+-]*")


@dataclass(frozen=True)
class Sheet:
    """Cells as stripped text. Columns are numbered from 0, and the index is the row's number in the file."""

    name: str
    header: list[str]
    cells: pd.DataFrame
    overfull_row: int | None = None  # the first with more cells than the header; no fault in a page of notes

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
    return Sheet(grid.name, header or [""] * width, table, overfull)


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


def _is_units_row(row: Sequence[str]) -> bool:
    has_unit = any(re.search(r"g\s*[/.·_ ]?\s*(l|m\W*[3³])|rfu|ppb|deg|°|utc|yy", cell, re.I) for cell in row)
    return has_unit and not any(NUMBER_OR_DATE.fullmatch(cell) for cell in row)
