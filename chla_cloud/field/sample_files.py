"""The reading of a set of sample files, from their settings to one tidy table and its account."""

import glob
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.account import Account
from chla_cloud.field.agency import Agency, read_agency
from chla_cloud.field.columns import UnplacedError, given_roles, header_score, place_columns
from chla_cloud.field.layout import Layout
from chla_cloud.field.questions import Questions
from chla_cloud.field.readings import IMPOSSIBLE, Sieve, Sifter
from chla_cloud.field.ready_made import MIN_BANDS, band_places, ready_made_rows, without_water_depth
from chla_cloud.field.sheets import read_sheets
from chla_cloud.field.spelling import is_header
from chla_cloud.field.stations import coordinates, parse_crs, read_stations
from chla_cloud.field.times import local_times, parse_zone, to_utc
from chla_cloud.field.values import unit_factor
from chla_cloud.job.quantities import Quantity
from chla_cloud.job.sample_settings import SampleSettings
from chla_cloud.job.sensors import Sensor

log = logging.getLogger(__name__)

REMEDIES = {
    "no coordinates": "Check that the station ids are those of the stations file, or give `stations`.",
    "no date": "Check the date's column, or give the day of a survey as `date`.",
    IMPOSSIBLE: "Check the unit.",
    "other units": "The unit must be one that converts to {unit}.",
    "bad quality flag": "If a flag was misread, say what it means in `flags`.",
    "other depths": "Raise `max_depth`, or set `depth` in `columns` to the depth of the sample.",
    "other pigments or parameters": "No row names {label}. Give its name or code as `parameter`; the file has {found}.",
}


class SampleFiles:
    """Opens the files. `ready_made` or `samples` then reads their rows, and fills in `account`."""

    def __init__(self, settings: SampleSettings, quantity: Quantity, sensor: Sensor | None = None) -> None:
        _check(settings, quantity)
        self.settings, self.quantity, self.sensor = settings, quantity, sensor
        self.account, self.questions = Account(), Questions()
        self.sifter = Sifter(settings, quantity, self.questions)
        self.given = given_roles(settings.columns or {}, quantity)
        self.own = _own_agencies(settings, quantity)
        self.paths = _expand(settings.path, settings.stations)
        self.stations = None
        if settings.stations:
            with self.questions.about(""):
                self.stations = read_stations(settings.stations, settings.columns or {}, self.own)
        self.files = [self._open(path) for path in self.paths]

    def _open(self, path: Path) -> list[Layout]:
        def score(row: Sequence[str]) -> int:
            bands = band_places(row, self.sensor) if self.sensor else []
            return header_score(row, self.given, self.own, self.quantity) + len(bands) * (
                len(bands) >= MIN_BANDS
            )

        sheets, skipped = read_sheets(path, score)
        self.account.skipped |= skipped
        layouts, unplaced = [], {}
        for sheet in sheets:
            try:
                layouts.append(place_columns(sheet, self.given, self.own, self.quantity))
            except UnplacedError as error:
                unplaced[sheet.name] = str(error)
        if layouts:
            self.account.skipped |= unplaced
        else:
            largest = max(sheets, key=lambda sheet: sheet.cells.size)
            self.questions.ask(largest.name, unplaced[largest.name])
        return layouts

    def ready_made(self) -> pd.DataFrame | None:
        """The table as `cc.train` takes it, or None unless one file holds the sensor's bands."""
        if self.sensor is None or len(self.files) != 1 or self.settings.stations:
            return None
        layouts = [
            one for one in self.files[0] if len(band_places(one.sheet.header, self.sensor)) >= MIN_BANDS
        ]
        if not layouts or (self.settings.columns and layouts[0].is_located):
            return None
        tables = []
        for layout in self.files[0]:
            name, sieve = layout.sheet.name, Sieve(layout.sheet.cells.index, self.account.left_out)
            if not any(layout is one for one in layouts):
                self.account.skipped[name] = "It has no bands."
                continue
            layout = layout if "depth" in self.given else without_water_depth(layout)
            self._note_columns(layout, but=("lon", "lat", "time", "timezone"))
            for question in self._missing_value(layout):
                self.questions.ask(name, question)
            with self.questions.about(name):
                layout.sheet.check_rows()
                tables.append(ready_made_rows(layout, self.sensor, self.sifter, sieve))
        table = self._joined(tables)
        self._log(table)
        return table.drop(columns="unit").rename(columns={"value": self.quantity.name})

    def samples(self) -> pd.DataFrame:
        """The table that `read_samples` describes."""
        found = self._joined([table for layouts in self.files for table in self._read_file(layouts)])
        columns = ["station", "time", "lon", "lat", "value", "censored", "timed"]
        kept = found.drop_duplicates(columns)
        self.account.left_out["exact duplicates"] = len(found) - len(kept)
        if self.stations:
            self.account.columns[self.stations.name + " (as stations)"] = self.stations.columns
        self._log(kept)
        if kept["zone_assumed"].any():
            log.warning(
                "The samples' times state no zone, so they are read as the standard time of their longitude. "
                "Set `timezone` to be sure."
            )
        samples = kept[columns].astype({"station": str, "time": "datetime64[ns]"})
        samples = samples.sort_values(["time", "station"], kind="stable", ignore_index=True)
        return samples.rename(columns={"value": self.quantity.name})

    def _joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        self._check_that_settings_were_used()
        self.questions.stop_if_any()
        if tables := [table for table in tables if len(table)]:
            return pd.concat(tables, ignore_index=True)
        remedy = next((remedy for reason, remedy in REMEDIES.items() if self.account.left_out[reason]), "")
        names = pd.concat([layout.text("parameter") for layouts in self.files for layout in layouts])
        found = ", ".join(f"'{name}'" for name in names.value_counts().index[:20])
        raise InputError(
            f"No usable {self.quantity.label} sample in {', '.join(map(str, self.paths))}. "
            + (
                remedy.format(label=self.quantity.label, unit=self.quantity.unit, found=found)
                or "Check the file."
            )
            + f" {self.account.describe()}"
        )

    def _check_that_settings_were_used(self) -> None:
        layouts = [layout for layouts in self.files for layout in layouts]
        titles = {title for layout in layouts for title in layout.sheet.header}
        for name in (name for codes in self.settings.flags for name in codes.columns):
            if layouts and not any(is_header(name, title) for title in titles):
                self.questions.ask("", f"`flags` names the column '{name}', which no table has. Correct it.")
        if self.settings.parameter and layouts and not any(layout.has("parameter") for layout in layouts):
            self.questions.ask(
                "", "`parameter` is given, but no column of parameters was found. Name it in `columns`."
            )

    def _log(self, table: pd.DataFrame) -> None:
        log.info("Read %d %s samples. %s", len(table), self.quantity.label, self.account.describe())
        if (table["unit"] == "").any():
            log.warning(
                "The samples state no unit, so they are read as %s. Set `unit` to be sure.",
                self.quantity.unit,
            )

    def _note_columns(self, layout: Layout, but: Sequence[str] = ()) -> None:
        self.account.columns[layout.sheet.name] = {
            self.quantity.name if role == "value" else role: headers
            for role, headers in layout.used().items()
            if role not in but
        }

    def _read_file(self, layouts: list[Layout]) -> list[pd.DataFrame]:
        """The tables that are complete. If none is, the user is asked about the likeliest."""
        layouts = [one for layout in layouts for one in self._by_station(layout)]
        missing = {layout.sheet.name: self._missing(layout) for layout in layouts}
        wanted = [layout for layout in layouts if not missing[layout.sheet.name]]
        if layouts and not wanted:
            wanted = [max(layouts, key=lambda layout: (layout.has("value"), layout.sheet.cells.size))]
        for layout in layouts:
            name = layout.sheet.name
            if any(layout is one for one in wanted):
                continue
            if layout.has("value") and layout.is_dated:
                wanted.append(layout)
            elif layout.has("value"):
                log.warning("Skipped %s, which has %s but no date.", name, self.quantity.label)
            self.account.skipped[name] = missing[name][0].split(". ")[0] + "."
        tables = []
        for layout in wanted:
            for question in missing[layout.sheet.name]:
                self.questions.ask(layout.sheet.name, question)
            if missing[layout.sheet.name]:
                self.questions.ask(layout.sheet.name, layout.list_columns())
            with self.questions.about(layout.sheet.name):
                layout.sheet.check_rows()
                tables.append(self._read_table(layout))
        return tables

    def _missing(self, layout: Layout) -> list[str]:
        questions = self._missing_value(layout)
        if not layout.is_dated and not self.settings.date:
            questions.append(
                "Cannot find the date. Name its column, like `columns: {date: 2}`, or give the day of a survey, "
                "like `date: 2021-06-30`."
            )
        if not layout.is_located and not self.settings.stations:
            questions.append(
                "Cannot find coordinates. Give a `stations` file, or set `lon` and `lat` in `columns`."
            )
        elif not layout.is_located and not layout.has("station"):
            questions.append("Cannot find the station. Name its column, like `columns: {station: 1}`.")
        return questions

    def _missing_value(self, layout: Layout) -> list[str]:
        label, role = self.quantity.label, self.quantity.name
        if not layout.has("value"):
            return [f"Cannot find {label}. Name its column, like `columns: {{{role}: 5}}`."]
        if len(places := layout.places["value"]) > 1 and not layout.agency.columns.get("value"):
            names = " and ".join(
                f"'{layout.sheet.header[place]}' (column {place + 1})" for place in places[:10]
            )
            return [f"It has several {label} columns: {names}. Choose one with `columns: {{{role}: ...}}`."]
        return []

    def _by_station(self, layout: Layout) -> list[Layout]:
        """The layout, or one for each station where every station has its own column."""
        sheet, added = layout.sheet, len(layout.sheet.header)
        names = {place: title.split(" (")[0] for place, title in enumerate(sheet.header)}
        if not self.stations or layout.has("value") or layout.has("station") or not layout.is_dated:
            return [layout]
        if not any(map(self.stations.knows, names.values())):
            return [layout]
        layouts = []
        for place in layout.unused():
            if name := names[place]:
                cells = sheet.cells.copy(deep=False)
                cells[added] = pd.Series(name, cells.index, dtype=object)
                one = replace(
                    sheet,
                    name=f"{sheet.name} (column {name})",
                    header=[*sheet.header, "station"],
                    cells=cells,
                )
                layouts.append(
                    replace(layout, sheet=one, places=layout.places | {"station": [added], "value": [place]})
                )
        return layouts

    def _read_table(self, layout: Layout) -> pd.DataFrame:
        name, sieve = layout.sheet.name, Sieve(layout.sheet.cells.index, self.account.left_out)
        self._note_columns(layout)
        readings = places = times = None
        with self.questions.about(name):
            readings = self.sifter.readings(layout, sieve)
        if readings is not None and readings.empty and layout.has("value"):
            return readings
        with self.questions.about(name):
            places = self._places(layout, sieve.rows)
        with self.questions.about(name):
            times = local_times(layout, self.settings.dayfirst, self.settings.date)
        if readings is None or places is None or times is None:
            return pd.DataFrame()
        rows = readings.join(places).join(times)
        sieve.drop("no date", rows["day"].isna())
        sieve.drop("no coordinates", rows["lon"].isna())
        self.sifter.drop_impossible(name, rows, sieve)
        rows = rows.loc[sieve.rows]
        best = rows.groupby(["station", "day", "seconds", "depth"], dropna=False)["rank"].transform("max")
        sieve.drop("second method on one sample", rows["rank"] < best)
        return to_utc(rows.loc[sieve.rows], layout.agency.timezone) if len(sieve.rows) else rows.iloc[:0]

    def _places(self, layout: Layout, rows: pd.Index) -> pd.DataFrame:
        names = layout.text("station")[rows]
        points = coordinates(layout, rows, self.stations.locate(names) if self.stations else None)
        unnamed = points[names == ""]
        made_up = pd.Series(
            [f"{lon:.5f},{lat:.5f}" for lon, lat in unnamed.to_numpy()], unnamed.index, object
        )
        return points.assign(station=names.mask(names == "", made_up))


def _check(settings: SampleSettings, quantity: Quantity) -> None:
    if settings.unit is not None and not unit_factor(settings.unit, quantity) > 0:
        raise InputError(
            f"The unit '{settings.unit}' cannot be converted to {quantity.unit}. Correct `unit`."
        )
    if settings.crs:
        parse_crs(settings.crs)
    try:
        parse_zone(settings.timezone or "UTC")
    except ValueError as error:
        raise InputError(f"'{settings.timezone}' {error}") from None


def _own_agencies(settings: SampleSettings, quantity: Quantity) -> list[Agency]:
    """What the user says: the job's keys, and then their own agency file."""
    stated = settings.model_dump(include={"flags", "ignore", "crs", "timezone"})
    job = Agency.model_validate(
        stated | {"parameters": {quantity.name: settings.parameter} if settings.parameter else {}}
    )
    return [job, read_agency(settings.agency)] if settings.agency else [job]


def _expand(patterns: Sequence[Path], stations: Path | None) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        if pattern.exists() or not glob.has_magic(str(pattern)):
            files.append(pattern)
            continue
        matches = map(Path, sorted(glob.glob(str(pattern), recursive=True)))  # noqa: PTH207 (may be absolute)
        # A pattern such as *.csv also catches the stations file beside the samples.
        wanted = [match for match in matches if match.resolve() != stations]
        if not wanted:
            raise InputError(f"No file matches {pattern}. Paths in a job file are relative to that file.")
        files += wanted
    if not files:
        raise InputError("The list of sample files is empty. Give at least one.")
    return list(dict.fromkeys(files))
