"""Where samples were taken: coordinates in their own table, or in a stations file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj

from chla_cloud.errors import InputError
from chla_cloud.field.agency import Agency
from chla_cloud.field.columns import STATIONS_ROLES, Columns, UnplacedError, header_score, place_by_name
from chla_cloud.field.layout import Layout
from chla_cloud.field.sheets import read_sheets
from chla_cloud.field.spelling import words
from chla_cloud.field.values import SENTINELS, degrees_of, each
from chla_cloud.job.quantities import CHLA

SAME_PLACE = 1e-4  # degrees, about 10 m
BEYOND_ITS_AREA = 10  # degrees: countries use one UTM zone well past its edges


class NoCrsError(InputError):
    """Coordinates are projected, and nothing says how."""


def station_key(name: str) -> str:
    """Spreadsheets change the case of ids and turn 007 into 7 or 7.0, and macOS stores accents apart."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", unicodedata.normalize("NFC", name).casefold())


def parse_crs(text: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS(f"EPSG:{text}" if text.isdigit() else text)
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise InputError(f"'{text}' is not a coordinate system. Give its EPSG code, like EPSG:27700.")
    return crs


def coordinates(layout: Layout, rows: pd.Index, otherwise: pd.DataFrame | None = None) -> pd.DataFrame:
    """`lon` and `lat` of these rows, each from the first pair of columns that gives it, or from `otherwise`."""
    points = pd.DataFrame(np.nan, rows, ["lon", "lat"])
    otherwise = points if otherwise is None else otherwise
    for xs, ys in zip(layout.every("lon"), layout.every("lat"), strict=False):
        wanted = rows[points["lon"].isna()]
        try:
            points = points.fillna(_in_degrees(layout, xs[wanted], ys[wanted]))
        except NoCrsError:
            if otherwise["lon"][wanted].isna().all() and points["lon"].isna().all():
                raise
    return points.fillna(otherwise)


def _in_degrees(layout: Layout, xs: pd.Series, ys: pd.Series) -> pd.DataFrame:
    is_grid = bool(re.search("easting|northing|utm|wert", words(f"{xs.name} {ys.name}")))
    pair = pd.DataFrame({"lon": _numbers(xs, is_grid), "lat": _numbers(ys, is_grid)})
    # Longitude -99 runs through Texas and Mexico City, but no latitude is -99.
    is_unknown = (
        (pair == 0).all(axis=1)
        | pair["lat"].isin(SENTINELS)
        | (pair["lon"].isin(SENTINELS) & (pair["lon"].abs() > 180))
    )
    pair = pair[~is_unknown].dropna()
    if pair.empty:
        return pair
    is_projected = is_grid or pair.abs().median().max() > 360
    in_header = re.search(r"(?i)epsg\W*(\d+)", f"{xs.name} {ys.name}")
    usual = in_header[1] if in_header else layout.agency.crs or ""
    stated = layout.text("crs")[pair.index]
    parts = []
    for name, part in pair.groupby(stated.where(stated != "", usual)):
        crs = parse_crs(str(name)) if name else None
        if is_projected and not (crs and (crs.is_projected or part.abs().max().max() <= 360)):
            x, y = part.iloc[0]
            raise NoCrsError(
                f"row {part.index[0]}: {x:.8g}, {y:.8g} under '{xs.name}' and '{ys.name}' are not known to be "
                "longitude and latitude. If they are projected, name their coordinate system, "
                "like `crs: EPSG:27700`."
            )
        if is_projected:
            _check_one_utm_zone(layout, part.index)
        parts.append(_transformed(part, crs) if crs and (is_projected or crs.is_geographic) else part)
    return _checked(pd.concat(parts), layout.agency.west)


def _numbers(texts: pd.Series, is_grid: bool) -> pd.Series:
    def number(text: str) -> float:
        if is_grid and re.fullmatch(r"[1-9]\d{0,2}([, ']\d{3})+(\.\d+)?", text):
            return float(re.sub("[, ']", "", text))
        return degrees_of(text)

    numbers = each(texts, number, float)
    return -numbers.abs() if _counts_backwards(str(texts.name)) and not is_grid else numbers


def _counts_backwards(header: str) -> bool:
    """Whether a header gives west or south as the hemisphere, and is no legend for the signs.

    >>> [_counts_backwards(one) for one in ("Long (°W)", "Lat (N/S)", "Lon (negative west)", "Lat (D M S)")]
    [True, False, False, False]
    """
    text = words(header)
    is_legend = re.search(r"\b(n|e|north|east|neg\w*|minus|m)\b", text) or re.search(r"[(\[ ]-[WS]", header)
    return bool(re.search(r" (w|west|s|south)$", text)) and not is_legend


def _check_one_utm_zone(layout: Layout, rows: pd.Index) -> None:
    for place, title in enumerate(layout.sheet.header):
        if (
            not re.fullmatch("(utm ?)?zone", words(title))
            or layout.has("crs")
            or layout.agency.ignores(title)
        ):
            continue
        if layout.sheet.cells[place][rows].str.extract(r"^(\d\d?) ?[A-Z]?$")[0].nunique() > 1:
            raise InputError(
                f"Column '{title}' names several UTM zones, and `crs` only one. Add a column 'EPSG' with each "
                f"row's code, or `ignore: ['{title}']` if these are other zones."
            )


def _transformed(pair: pd.DataFrame, crs: pyproj.CRS) -> pd.DataFrame:
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    points = pd.DataFrame(
        np.transpose(to_degrees.transform(list(pair["lon"]), list(pair["lat"]))), pair.index, pair.columns
    )
    if crs.is_geographic:
        return points.where(np.isfinite(points), pair)
    west, south, east, north = crs.area_of_use.bounds if crs.area_of_use else (-180, -90, 180, 90)
    width = (east - west) % 360 or 360
    is_inside = ((points["lon"] - west + BEYOND_ITS_AREA) % 360 <= width + 2 * BEYOND_ITS_AREA) & points[
        "lat"
    ].between(south - BEYOND_ITS_AREA, north + BEYOND_ITS_AREA)
    if not is_inside.all():
        x, y = pair.loc[row := is_inside.idxmin()]
        raise InputError(
            f"row {row}: {x:.8g}, {y:.8g} lies far outside {crs.name}. Check `crs`, and that easting and northing "
            "are not swapped."
        )
    return points


def _checked(points: pd.DataFrame, is_west: bool) -> pd.DataFrame:
    wrong = points[(points["lat"].abs() > 90) | (points["lon"] < -180) | (points["lon"] > 360)]
    if len(wrong):
        lon, lat = wrong.iloc[0]
        cause = (
            "They look swapped: exchange the headers, or set `lon` and `lat` in `columns`."
            if abs(lon) <= 90 and abs(lat) <= 180
            else "Write degrees, or give projected coordinates columns of their own."
        )
        raise InputError(
            f"row {wrong.index[0]}: {lon:.8g}, {lat:.8g} are not longitude and latitude. {cause}"
        )
    lons = points["lon"].where(points["lon"] <= 180, points["lon"] - 360)
    return points.assign(lon=-lons.abs() if is_west else lons)


@dataclass(frozen=True)
class Stations:
    """A stations file: its points, and each column that might hold the samples' station ids."""

    name: str
    points: pd.DataFrame
    id_columns: list[pd.Series]
    columns: dict[str, list[str]]

    def knows(self, name: str) -> bool:
        return bool(name) and any((ids == station_key(name)).any() for ids in self.id_columns)

    def locate(self, names: pd.Series) -> pd.DataFrame:
        """Join on the id column that matches the most stations. Unknown stations get NaN."""
        keys = each(names, station_key)
        wanted = set(keys) - {""}
        ids = max(self.id_columns, key=lambda ids: len(wanted & set(ids)))
        self.columns["station"] = [str(ids.name)]
        places = self.points[ids.isin(wanted)].dropna().groupby(ids)
        moved = (places.max() - places.min()).max(axis=1) > SAME_PLACE
        if moved.any():
            raise InputError(
                f"{self.name} gives two places for station '{moved.idxmax()}'. Keep one row for each station."
            )
        return places.first().reindex(keys).set_axis(names.index)


def read_stations(path: Path, columns: Columns, own: Sequence[Agency]) -> Stations:
    given = {role: columns[key] for key, role in STATIONS_ROLES.items() if key in columns}
    sheets, _ = read_sheets(path, lambda row: header_score(row, given, own, CHLA))
    complaints = []
    for sheet in sheets:
        try:
            layout = place_by_name(sheet, given, own)
            if not layout.is_located:
                raise UnplacedError(
                    "Cannot find longitude and latitude. Set `stations_id`, `stations_lon` and `stations_lat` in "
                    f"`columns`. {layout.list_columns()}"
                )
            return _stations(layout, "station" in given)
        except UnplacedError as error:
            complaints.append(f"{sheet.name}: {error}")
        except InputError as error:
            raise InputError(f"{sheet.name}: {error}") from None
    raise InputError(complaints[0])


def _stations(layout: Layout, has_named_ids: bool) -> Stations:
    sheet = layout.sheet
    sheet.check_rows()
    ids = layout.every("station")
    if not has_named_ids:
        # Ids may stand under any header, but numbers could match a depth by chance.
        ids += [
            texts
            for texts in map(sheet.column, range(len(sheet.header)))
            if re.search(r"(?i)\bid\b|_id|code", str(texts.name))
            or any(re.search(r"[^\d\s.,+-]", text) for text in texts.unique())
        ]
    if not ids:
        raise UnplacedError(
            f"Cannot find station ids. Set `stations_id` in `columns`. {layout.list_columns()}"
        )
    used = {role: headers for role, headers in layout.used().items() if role in ("lon", "lat", "crs")}
    keys = [each(texts, station_key).rename(texts.name) for texts in ids]
    return Stations(sheet.name, coordinates(layout, sheet.cells.index), keys, used)
