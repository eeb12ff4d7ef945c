"""Text, workbook, zip and vector files as rows of text, within limits."""

import csv
import io
import json
import lzma
import subprocess
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field import workbook_rows

Rows = dict[int, tuple[str, ...]]  # those that are not blank, by their number in the file

TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".dat"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
VECTOR_SUFFIXES = {".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".gml", ".fgb", ".gdb"}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252", "gb18030"]
DELIMITERS = "\t;|,"  # the comma comes last, so that decimal commas lose a tie
HEAD_ROWS = 200
MAX_BYTES = 250_000_000  # of one file, unpacked
MAX_ROWS = 1_100_000  # a little more than a spreadsheet holds
MAX_COLUMNS = 2000
MAX_CELLS = 20_000_000
MAX_MEMBERS = 1000
LONGEST_CELL = 300  # characters; only comments are longer, and are cut
TOO_LARGE = "Export only the stations, years and parameters that you need, or split the file."
DAMAGE = (OSError, EOFError, NotImplementedError, RuntimeError, UnicodeError, csv.Error)
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Grid:
    """The cells of one table, or else why it was passed over."""

    name: str
    rows: Rows
    skipped: str = ""


def read_grids(path: Path) -> list[Grid]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Paths in a job file are relative to that file.")
    try:
        _check_bytes(str(path), path.stat().st_size)
        if zipfile.is_zipfile(path):
            _check_archive(str(path), path)
        suffix = path.suffix.lower()
        if suffix == ".zip":
            return list(_archive_grids(path))
        if suffix in VECTOR_SUFFIXES:
            return list(_vector_grids(str(path), path))
        if suffix in WORKBOOK_SUFFIXES:
            return _workbook_grids(str(path), path.read_bytes())
        return [_text_grid(str(path), path.read_bytes())]
    except (*DAMAGE, *ZIP_DAMAGE) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as CSV (UTF-8) or .xlsx.") from None
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. {TOO_LARGE}") from None


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB. {TOO_LARGE}"
        )


def _check_archive(name: str, file: Path | io.BytesIO) -> None:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise InputError(
            f"{name} holds {len(members):,} files, and the limit is {MAX_MEMBERS:,}. {TOO_LARGE}"
        )
    _check_bytes(f"{name}, unpacked,", sum(member.file_size for member in members))


def check_size(name: str, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
    for (what, limit), count in zip(limits.items(), (rows, columns, max(cells, rows * columns)), strict=True):
        if count > limit:
            raise InputError(f"{name} has {count:,} {what}, and the limit is {limit:,}. {TOO_LARGE}")


def _tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> Rows:
    """Stripped cells. Equal ones share their memory, since exports repeat most of theirs."""
    tidied = (
        (number, tuple([sys.intern(cell.strip()[:LONGEST_CELL]) for cell in row])) for number, row in rows
    )
    return {number: row for number, row in tidied if any(row)}


def _archive_grids(path: Path) -> Iterator[Grid]:
    rows = cells = 0
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name, suffix = f"{path} ({member})", Path(member).suffix.lower()
            if member.startswith("__MACOSX"):
                continue
            if suffix in TEXT_SUFFIXES:
                grids = [_text_grid(name, archive.read(member))]
            elif suffix in WORKBOOK_SUFFIXES:
                grids = _workbook_grids(name, archive.read(member))
            elif suffix in VECTOR_SUFFIXES - {".kmz"}:
                grids = list(_vector_grids(name, f"/vsizip/{path.resolve()}/{member}"))
            else:
                grids = [Grid(name, {}, "It is packed twice.")] if suffix in (".zip", ".kmz", ".gz") else []
            rows += sum(len(grid.rows) for grid in grids)
            cells += sum(len(row) for grid in grids for row in grid.rows.values())
            check_size(str(path), rows, cells=cells)
            yield from grids


def _text_grid(name: str, content: bytes) -> Grid:
    check_size(name, max(content.count(b"\n"), content.count(b"\r")))
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not text. Save it as CSV (UTF-8) or .xlsx.")

    def split(delimiter: str) -> Iterator[list[str]]:
        return csv.reader(
            io.TextIOWrapper(io.BytesIO(content), encoding), delimiter=delimiter, skipinitialspace=True
        )

    def cuts(delimiter: str) -> int:
        return sum(len(row) - 1 for row in islice(split(delimiter), HEAD_ROWS) if row)

    check_size(name, cells=max(content.count(delimiter.encode()) for delimiter in DELIMITERS))
    delimiter = max(DELIMITERS, key=cuts)
    if not cuts(delimiter):
        delimiter = " "
        check_size(name, cells=content.count(b" "))
    return Grid(name, _tidy(enumerate(split(delimiter), start=1)))


def _workbook_grids(name: str, content: bytes) -> list[Grid]:
    if zipfile.is_zipfile(io.BytesIO(content)):
        _check_archive(name, io.BytesIO(content))
    command = [sys.executable, "-P", workbook_rows.__file__, str(MAX_CELLS)]
    reader = subprocess.run(command, input=content, capture_output=True, check=False)
    if reader.returncode:
        complaint = reader.stderr.decode(errors="replace").strip()
        if reader.returncode < 0 or complaint.startswith("sheet ") or "Cell limit" in complaint:
            where = f" ({complaint})" if complaint.startswith("sheet ") else ""
            raise InputError(
                f"{name} spans more than the limit of {MAX_CELLS:,} cells{where}. Delete any stray cell far from "
                "the table (Ctrl+End finds it), or copy the table to a new workbook."
            )
        cause = complaint.rpartition("\n")[2].split(": ", 1)[-1][:200].rstrip(".")
        raise InputError(f"Cannot read {name} as a workbook: {cause}. Save it again as CSV (UTF-8) or .xlsx.")
    grids = []
    for line in map(json.loads, io.BytesIO(reader.stdout)):
        if isinstance(line, dict):
            grids.append(
                Grid(f"{name} (sheet {line['sheet']})", {}, "It is hidden." if line["hidden"] else "")
            )
        else:
            grids[-1].rows.update(_tidy([(line[0], line[1:])]))
    return grids


def _vector_grids(name: str, path: Path | str) -> Iterator[Grid]:
    import geopandas
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyproj.exceptions import ProjError
    from shapely.errors import GEOSException

    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            layers = [layer for layer, _ in pyogrio.list_layers(path)]
            for layer in layers:
                about = pyogrio.read_info(path, layer, force_feature_count=True)
                check_size(name, about["features"], len(about["fields"]))
                yield _point_grid(
                    f"{name} (layer {layer})" if len(layers) > 1 else name,
                    geopandas.read_file(path, layer=layer),
                )
    except (DataSourceError, DataLayerError, GEOSException, ProjError) as error:
        raise InputError(
            f"Cannot read {name} as a vector file: {error} Save it as GeoPackage or CSV."
        ) from None


def _point_grid(name: str, frame: pd.DataFrame) -> Grid:
    import geopandas

    if isinstance(frame, geopandas.GeoDataFrame):
        if not frame.geom_type.dropna().isin(["Point", "MultiPoint"]).all():
            return Grid(name, {}, "It holds lines or polygons. Give samples and stations as points.")
        points = frame.geometry.representative_point()
        table = frame.drop(columns=frame.geometry.name)
        if frame.crs is None:
            frame = table.assign(point_easting=points.x, point_northing=points.y)
        else:
            points = points.to_crs(4326)
            frame = table.assign(point_lon=points.x, point_lat=points.y)
    body = (
        ["" if pd.isna(cell) is True else workbook_rows.as_text(cell) for cell in row]
        for row in frame.itertuples(index=False)
    )
    return Grid(name, _tidy(enumerate([list(frame.columns), *body], start=1)))
