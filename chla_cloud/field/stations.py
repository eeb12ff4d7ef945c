"""Where samples were taken: coordinates in their own table, or in a stations file."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.columns import STATIONS_ROLES, Columns, Layout, header_score, place_columns
from chla_cloud.field.sheets import read_sheets
from chla_cloud.field.values import degrees_of, each

SAME_PLACE = 1e-4  # degrees, about 10 m


def station_key(name: str) -> str:
    """Spreadsheets change the case of ids, and turn 007 into 7 or 7.0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", name.casefold())


def coordinates(layout: Layout, rows: pd.Index) -> pd.DataFrame:
    """`lon` and `lat` of these rows, each from the first pair of columns that gives it."""
    points = pd.DataFrame(np.nan, rows, ["lon", "lat"])
    for lons, lats in zip(layout.every("lon"), layout.every("lat"), strict=False):
        wanted = rows[points["lon"].isna()]
        pair = pd.DataFrame({"lon": _degrees(lons[wanted]), "lat": _degrees(lats[wanted])})
        points = points.fillna(pair[(pair != 0).any(axis=1)].dropna())  # 0, 0 stands for unknown
    wrong = points[(points["lat"].abs() > 90) | (points["lon"] < -180) | (points["lon"] > 360)]
    if len(wrong):
        lon, lat = wrong.iloc[0]
        cause = (
            "They look swapped: exchange the headers, or set `lon` and `lat` in `columns`."
            if abs(lon) <= 90 and abs(lat) <= 180
            else "If they are projected, save the points as a vector file with their coordinate system."
        )
        raise InputError(
            f"row {wrong.index[0]}: {lon:.8g}, {lat:.8g} are not longitude and latitude. {cause}"
        )
    return points.assign(lon=points["lon"].where(points["lon"] <= 180, points["lon"] - 360))


def _degrees(texts: pd.Series) -> pd.Series:
    degrees = each(texts, degrees_of, float)
    counts_backwards = re.search(r"(?i)[\W_](w|west|s|south)\W*$", str(texts.name))
    return -degrees.abs() if counts_backwards else degrees


@dataclass(frozen=True)
class Stations:
    """A stations file: its points, and each column that might hold the samples' station ids."""

    name: str
    points: pd.DataFrame
    id_columns: list[pd.Series]

    def knows(self, name: str) -> bool:
        return bool(name) and any((ids == station_key(name)).any() for ids in self.id_columns)

    def locate(self, names: pd.Series) -> pd.DataFrame:
        """Join on the id column that matches the most stations. Unknown stations get NaN."""
        keys = each(names, station_key)
        wanted = set(keys) - {""}
        ids = max(self.id_columns, key=lambda ids: len(wanted & set(ids)))
        places = self.points[ids.isin(wanted)].dropna().groupby(ids)
        moved = (places.max() - places.min()).max(axis=1) > SAME_PLACE
        if moved.any():
            raise InputError(
                f"{self.name} gives two places for station '{moved.idxmax()}'. Keep one row for each station."
            )
        return places.first().reindex(keys).set_axis(names.index)


def read_stations(path: Path, columns: Columns) -> Stations:
    given = {role: columns[key] for key, role in STATIONS_ROLES.items() if key in columns}
    layouts = [
        place_columns(sheet, given) for sheet in read_sheets(path, lambda row: header_score(row, given))
    ]
    layout = next((one for one in layouts if one.places["lon"] and one.places["lat"]), None)
    if layout is None:
        raise layouts[0].missing(
            "longitude and latitude", "Set `stations_id`, `stations_lon` and `stations_lat` in `columns`."
        )
    ids = layout.every("station")
    if "station" not in given:
        # Ids may stand under any header, but numbers could match a depth by chance.
        ids += [
            texts
            for place, texts in layout.sheet.cells.items()
            if re.search(r"(?i)\bid\b|_id|code", layout.sheet.header[place])
            or texts.str.contains(r"[^\d\s.,+-]").any()
        ]
    if not ids:
        raise layout.missing("station ids", "Set `stations_id` in `columns`.")
    try:
        points = coordinates(layout, layout.sheet.cells.index)
    except InputError as error:
        raise InputError(f"{layout.sheet.name}: {error}") from None
    return Stations(layout.sheet.name, points, [each(texts, station_key) for texts in ids])
