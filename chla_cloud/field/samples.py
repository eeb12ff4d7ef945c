"""Field measurements of Chl-a, from the files that agencies publish to one tidy table."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.columns import Columns, Layout, UnplacedError, check_roles, header_score, place_columns
from chla_cloud.field.readings import Sieve, surface_readings
from chla_cloud.field.sheets import Sheet, read_sheets
from chla_cloud.field.stations import Stations, coordinates, read_stations
from chla_cloud.field.times import local_times, parse_zone, to_utc, zone_in_header
from chla_cloud.field.values import unit_factor, unit_in

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
RESULT_COLUMNS = ["station", "time", "lon", "lat", "chla", "censored", "timed"]
REMEDIES = {
    "no coordinates": "Check that the station ids are those of the stations file, or give `stations`.",
    "other depths": "Raise `max_depth`, or set `depth` in `columns` to the depth of the sample.",
    "other units": "Chl-a must be a mass per volume, such as ug/L, mg/m3 or mg/L.",
    "other pigments or parameters": "The parameter column must say Chl-a or chlorophyll a.",
}


@dataclass(frozen=True)
class _Options:
    stations: Stations | None
    columns: Columns
    unit: str | None
    zone: tzinfo | None
    dayfirst: bool | None
    max_depth: float


def read_samples(
    path: PathLike | Iterable[PathLike],
    stations: PathLike | None = None,
    columns: Columns | None = None,
    unit: str | None = None,
    *,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    max_depth: float = 2.0,
) -> pd.DataFrame:
    """Read surface Chl-a samples from CSV, Excel or point vector files.

    Parameters
    ----------
    path
        A file, a glob pattern, or a list of them.
    stations
        A file with each station's coordinates, for samples that have none of their own.
    columns
        From a role, such as "date" or "chla", to a header or a column number counted from 1.
    unit
        The unit of values for which the file states none.
    timezone
        An IANA name or an offset, for times whose zone the file does not state.
    dayfirst
        Whether 03/04/2021 is in April. Needed only when no date in a file settles it.
    max_depth
        The deepest sample, in metres, that counts as surface water.

    Returns
    -------
    A table of `station`, `time`, `lon`, `lat`, `chla` (mg/m3), `censored` and `timed`, sorted by time.
    `time` is UTC where `timed`, and else the local day. A censored `chla` is the detection limit.
    `attrs["left_out"]` counts the other rows by reason.
    """
    columns = columns or {}
    check_roles(columns)
    if unit is not None and not unit_factor(unit) > 0:
        raise InputError(f"The unit '{unit}' cannot be converted to mg/m3. Use ug/L, mg/m3 or mg/L.")
    if not max_depth >= 0:
        raise InputError(f"max_depth is {max_depth}. Give metres below the surface, such as 2.")
    try:
        zone = None if timezone is None else parse_zone(str(timezone))
    except ValueError as error:
        raise InputError(f"'{timezone}' {error}") from None
    stations_path = None if stations is None else Path(stations).expanduser()
    files = _expand(path, stations_path)
    known = None if stations_path is None else read_stations(stations_path, columns)
    options = _Options(known, columns, unit, zone, dayfirst, max_depth)

    left_out: Counter[str] = Counter()
    tables = [table for file in files for table in _read_file(file, options, left_out) if len(table)]
    if not tables:
        remedy = next((REMEDIES[reason] for reason in reversed(+left_out) if reason in REMEDIES), "")
        raise InputError(
            f"No usable Chl-a sample in {', '.join(map(str, files))}. Rows left out: {_describe(left_out)}. "
            f"{remedy or 'Check the file, and `columns`.'}"
        )
    found = pd.concat(tables, ignore_index=True)
    samples = found[RESULT_COLUMNS].drop_duplicates().astype({"station": str, "time": "datetime64[ns]"})
    samples = samples.sort_values(["time", "station"], kind="stable", ignore_index=True)
    left_out["exact duplicates"] = len(found) - len(samples)
    samples.attrs["left_out"] = dict(+left_out)

    log.info("Read %d Chl-a samples. Rows left out: %s.", len(samples), _describe(left_out))
    if found["unit_assumed"].any():
        log.warning("The samples state no unit, so they are read as ug/L (mg/m3). Set `unit` to be sure.")
    if found["zone_assumed"].any():
        log.warning(
            "The samples' times state no zone, so they are read as the standard time of their longitude. "
            "Set `timezone` to be sure."
        )
    return samples


def _describe(left_out: Counter[str]) -> str:
    return ", ".join(f"{count} ({reason})" for reason, count in (+left_out).most_common()) or "none"


def _expand(path: PathLike | Iterable[PathLike], stations: Path | None) -> list[Path]:
    files: list[Path] = []
    for pattern in [path] if isinstance(path, str | os.PathLike) else path:
        file = Path(pattern).expanduser()
        if file.exists() or not glob.has_magic(str(file)):
            files.append(file)
            continue
        matches = map(Path, sorted(glob.glob(str(file), recursive=True)))  # noqa: PTH207 (may be absolute)
        # A pattern such as *.csv also catches the stations file beside the samples.
        wanted = [match for match in matches if not (stations and match.resolve() == stations.resolve())]
        if not wanted:
            raise InputError(f"No file matches {pattern}. Paths in a job file are relative to that file.")
        files += wanted
    if not files:
        raise InputError("The list of sample files is empty. Give at least one.")
    return list(dict.fromkeys(files))


def _read_file(path: Path, options: _Options, left_out: Counter[str]) -> list[pd.DataFrame]:
    tables, unplaced = [], []
    for sheet in read_sheets(path, lambda row: header_score(row, options.columns)):
        try:
            layouts = _layouts(sheet, options)
        except UnplacedError as error:
            unplaced.append((sheet, error))
            continue
        try:
            tables += [_read_table(layout, options, left_out) for layout in layouts]
        except InputError as error:
            raise InputError(f"{sheet.name}: {error}") from None
    if not tables:
        raise InputError(str(max(unplaced, key=lambda pair: pair[0].cells.size)[1]))
    for _, reason in unplaced:
        log.info("Skipped a table. %s", reason)
    return tables


def _layouts(sheet: Sheet, options: _Options) -> list[Layout]:
    """The sheet's layout, or one for each station where every station has its own column."""
    layout = place_columns(sheet, options.columns)
    places, stations = layout.places, options.stations
    if not places["date"] and not (places["year"] and places["month"] and places["day"]):
        raise layout.missing("the date", "Name its column, like `columns: {date: 2}`.")
    if stations and not places["chla"] and not places["station"]:
        names = {place: name.split(" (")[0] for place, name in enumerate(sheet.header)}
        if any(map(stations.knows, names.values())):
            used = {place for role in places.values() for place in role}
            return [_one_station(layout, at, name) for at, name in names.items() if name and at not in used]
    if not places["chla"]:
        raise layout.missing("Chl-a", "Name its column, like `columns: {chla: 5}`.")
    if not (places["lon"] and places["lat"]):
        if not stations:
            raise layout.missing(
                "coordinates", "Give a `stations` file, or set `lon` and `lat` in `columns`."
            )
        if not places["station"]:
            raise layout.missing("the station", "Name its column, like `columns: {station: 1}`.")
    return [layout]


def _one_station(layout: Layout, place: int, name: str) -> Layout:
    sheet, added = layout.sheet, len(layout.sheet.header)
    cells = sheet.cells.copy(deep=False)
    cells[added] = pd.Series(name, cells.index, dtype=object)
    places = layout.places | {"station": [added], "chla": [place]}
    return Layout(Sheet(sheet.name, [*sheet.header, "station"], cells), places)


def _read_table(layout: Layout, options: _Options, left_out: Counter[str]) -> pd.DataFrame:
    stated = unit_in(layout.header("chla"))
    if stated and options.unit and unit_factor(stated) != unit_factor(options.unit):
        raise InputError(
            f"`unit` is {options.unit}, but the header is '{layout.header('chla')}'. Correct one of them."
        )
    sieve = Sieve(layout.sheet.cells.index, left_out)
    rows = surface_readings(layout, sieve, options.unit, options.max_depth)
    if rows.empty:
        return rows
    rows = rows.join(_places(layout, rows.index, options.stations)).join(_times(layout, options.dayfirst))
    sieve.drop("no date", rows["day"].isna())
    sieve.drop("no coordinates", rows["lon"].isna())
    rows = rows.loc[sieve.rows]
    best = rows.groupby(["station", "day", "seconds", "depth"], dropna=False)["rank"].transform("max")
    sieve.drop("second method on one sample", rows["rank"] < best)
    return to_utc(rows.loc[sieve.rows], options.zone) if len(sieve.rows) else rows.iloc[:0]


def _places(layout: Layout, rows: pd.Index, stations: Stations | None) -> pd.DataFrame:
    names = layout.text("station")[rows]
    points = coordinates(layout, rows)
    if stations:
        points = points.fillna(stations.locate(names))
    unnamed = points[names == ""]
    made_up = pd.Series([f"{lon:.5f},{lat:.5f}" for lon, lat in unnamed.to_numpy()], unnamed.index, object)
    return points.assign(station=names.mask(names == "", made_up))


def _times(layout: Layout, dayfirst: bool | None) -> pd.DataFrame:
    """Times of all rows: one that is left out may still settle the order of day and month."""
    dates = layout.text("date")
    if not layout.places["date"]:
        dates = (layout.text("year") + "-" + layout.text("month") + "-" + layout.text("day")).rename("")
    times = local_times(dates, layout.text("time"), dayfirst)
    in_header = zone_in_header(layout.header("time")) or zone_in_header(layout.header("date"))
    zones = times["zone"].where(times["zone"] != "", layout.text("timezone"))
    return times.assign(zone=zones.where(zones != "", in_header))
