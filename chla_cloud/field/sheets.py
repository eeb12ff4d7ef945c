"""Text, Excel and vector files as tables of text, with the header found wherever it is."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from chla_cloud.errors import InputError

Rows = list[list[str]]
HeaderScore = Callable[[list[str]], int]

TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".dat"}
VECTOR_SUFFIXES = {".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".gml", ".fgb", ".gdb"}
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "gb18030"]
DELIMITERS = "\t;|,"  # the comma comes last, so that decimal commas lose a tie
HEAD_ROWS = 200
DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}")
NUMBER_OR_DATE = re.compile(r"[<>+-]?\s*\d[\d\s.,:/TZ+-]*")


@dataclass(frozen=True)
class Sheet:
    """Cells as stripped text. Columns are numbered from 0, and the index is the row's number in the file."""

    name: str
    header: list[str]
    cells: pd.DataFrame


def read_sheets(path: Path, header_score: HeaderScore) -> list[Sheet]:
    """Every table in a file. `header_score` counts the column names that it knows in a row."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Paths in a job file are relative to that file.")
    try:
        sheets = [_find_table(name, rows, header_score) for name, rows in _grids(path) if any(map(any, rows))]
    except (OSError, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as CSV or .xlsx.") from None
    if not sheets:
        raise InputError(f"{path} is empty. Give a table with one row for each sample or station.")
    return sheets


def _grids(path: Path) -> Iterator[tuple[str, Rows]]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        yield from _workbook_grids(path)
    elif suffix in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    elif suffix in VECTOR_SUFFIXES:
        yield str(path), _vector_rows(path)
    elif suffix == ".zip":
        yield from _archive_grids(path)
    else:
        yield str(path), _text_rows(path.read_bytes(), str(path))


def _archive_grids(path: Path) -> Iterator[tuple[str, Rows]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if not member.startswith("__MACOSX")]
        for member in members:
            name, suffix = f"{path} ({member})", Path(member).suffix.lower()
            if suffix in TEXT_SUFFIXES:
                yield name, _text_rows(archive.read(member), name)
            elif suffix in VECTOR_SUFFIXES:
                yield name, _vector_rows(f"/vsizip/{path.resolve()}/{member}")


def _text_rows(content: bytes, name: str) -> Rows:
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1)
    # The library ranks by likeness to prose, which would garble a UTF-8 minus sign or mu.
    decoded = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if decoded is None:
        raise InputError(f"{name} is not text in a known encoding. Save it as CSV (UTF-8) or .xlsx.")
    lines = io.StringIO(str(decoded), newline=None).readlines()

    def split(delimiter: str) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)

    def cuts(delimiter: str) -> int:
        return sum(len(row) - 1 for row in islice(split(delimiter), HEAD_ROWS) if row)

    delimiter = max(DELIMITERS, key=cuts)
    return [[cell.strip() for cell in row] for row in split(delimiter if cuts(delimiter) else " ")]


def _workbook_grids(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    for sheet in openpyxl.load_workbook(path, data_only=True).worksheets:
        if sheet.sheet_state != "visible":
            continue
        rows = [[_as_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]
        # A station or date merged down several rows belongs to each of them.
        for merged in sheet.merged_cells.ranges:
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        yield f"{path} (sheet {sheet.title})", rows


def _vector_rows(path: Path | str) -> Rows:
    import geopandas
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        frame = geopandas.read_file(path)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"Cannot read {path} as a vector file: {error} Save it as GeoPackage or CSV."
        ) from None
    if isinstance(frame, geopandas.GeoDataFrame):
        if not frame.geom_type.dropna().isin(["Point", "MultiPoint"]).all():
            raise InputError(f"{path} holds lines or polygons. Give samples and stations as points.")
        if frame.crs is None:
            raise InputError(f"{path} does not say its coordinate system. Save it with one (a .prj file).")
        points = frame.geometry.representative_point().to_crs(4326)
        frame = frame.drop(columns=frame.geometry.name).assign(point_lon=points.x, point_lat=points.y)
    return [list(frame.columns), *([_as_text(cell) for cell in row] for row in frame.itertuples(index=False))]


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell).strip()


def _find_table(name: str, rows: Rows, header_score: HeaderScore) -> Sheet:
    at = _header_position(rows[:HEAD_ROWS], header_score)
    header = rows[at] if at >= 0 else []
    body = {
        number: row
        for number, row in enumerate(rows[at + 1 :], start=at + 2)
        if any(row) and row != header and not row[0].startswith("# ")
    }
    for number, row in body.items():
        if header and any(row[len(header) :]):
            raise InputError(
                f"{name}, row {number}: more cells than the header's {len(header)}. "
                "Put quotes round cells that hold the separator, such as decimal commas."
            )
    first = next(iter(body), 0)
    if header and first and _is_units_row(body[first]):
        units = body.pop(first) + [""] * len(header)
        header = [
            f"{title} ({unit.strip('()[]')})" if unit else title
            for title, unit in zip(header, units, strict=False)
        ]
    width = len(header) or max(map(len, body.values()))
    cells = [row[:width] + [""] * (width - len(row)) for row in body.values()]
    return Sheet(name, header or [""] * width, pd.DataFrame(cells, list(body), range(width), dtype=object))


def _header_position(rows: Rows, header_score: HeaderScore) -> int:
    """The row with the most known names, or else the row above the first data; -1 if there is none."""
    # A dated row is data, even if its station is called "Lake" or its flag "Y".
    scores = [0 if any(map(DATE.match, row)) else header_score(row) for row in rows]
    if max(scores) >= 2:
        return scores.index(max(scores))
    above = -1
    for position, row in enumerate(rows):
        if sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in row) >= 2 and not scores[position]:
            break
        if sum(map(bool, row)) >= 2:
            if scores[position]:
                return position
            above = position
    return above


def _is_units_row(row: list[str]) -> bool:
    has_unit = any(re.search(r"g\s*[/.·_ ]?\s*(l|m\W*[3³])|rfu|ppb|deg|°|utc|yy", cell, re.I) for cell in row)
    return has_unit and not any(NUMBER_OR_DATE.fullmatch(cell) for cell in row)
