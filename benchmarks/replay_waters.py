"""Real spectra in a known order: the waters, their calibration on half the dates, and the draws from the rest."""

import hashlib
import pickle
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import DATA
from real_tables import TABLES
from scipy.cluster.hierarchy import fclusterdata

import chla_cloud as cc
from chla_cloud.job.sensors import SENTINEL_2

LONG_RECORDS = {
    "Falls Lake": 278,
    "Mattamuskeet": 145,
    "Smith Mountain, lower": 206,
    "Smith Mountain, upper": 205,
    "Claytor": 201,
    "Kerr, 257": 257,
    "Kerr, 259": 259,
    "Moomaw": 321,
}
WATERS = (*LONG_RECORDS, "Lake Erie", "Hong Kong")
PASSES = pd.date_range("2016-01-06", "2025-12-31", freq="10D")
SEASON_WIDTH = 30  # days; how far from a pass's time of year its row may come
ANOMALY_WIDTH = 0.2  # of the logarithm; how far from the planted trend


class Split(NamedTuple):
    """A model of half a water's image dates, and the other half's rows, with its `predicted`."""

    model: object
    seen: pd.DataFrame
    unseen: pd.DataFrame


@cache
def us_reservoirs():
    table = pd.read_csv(TABLES / "us-reservoirs/sentinel2.csv")
    table = table[table.chla > 0].assign(date=pd.to_datetime(table.image_date))
    return table.filter(["place", "station", "date", "platform", "chla", *SENTINEL_2.bands])


def by_name(table):
    """The columns B2 and so on, under the bands' names."""
    names = {
        f"B{number.upper()}": band for number, band in zip(SENTINEL_2.numbers, SENTINEL_2.bands, strict=True)
    }
    return table.rename(columns=names).filter(SENTINEL_2.bands)


def water_table(name):
    """`station`, the image's `date`, `chla` and the bands."""
    if name in LONG_RECORDS:
        return us_reservoirs().query(f"place == {LONG_RECORDS[name]}").drop(columns="place")
    if name == "Lake Erie":  # its stations have no names, and their positions vary by a few hundred metres
        table = pd.read_csv(TABLES / "erie-s2-l2a/Lake_erie_final.csv")
        stations = fclusterdata(table[["Longitude", "Latitude"]], 0.015, "distance")
        return by_name(table).assign(station=stations, date=pd.to_datetime(table.Date), chla=table.Chla)
    table = pd.read_csv(TABLES / "hk-s2-matchups/df_data.csv")
    table["days"] = table.Date_compare.str.split().str[0].astype(int)
    table = table[table.days <= 3].sort_values("days", kind="stable").drop_duplicates(["Station", "Dates"])
    return by_name(table).assign(
        station=table.Station, date=pd.to_datetime(table.Image_date), chla=table["Chlorophyll-a ug_L"]
    )


def halves(table, seed):
    dates = np.random.default_rng(seed).permutation(table.date.unique())
    seen = table.date.isin(dates[: len(dates) // 2])
    return table[seen].reset_index(drop=True), table[~seen].reset_index(drop=True)


@cache
def general_model(name):
    """One that has not seen this water."""
    from model_general import general_without

    places = [LONG_RECORDS[name]] if name in LONG_RECORDS else []
    if name == "Lake Erie":
        table = pd.read_csv(TABLES / "us-reservoirs/sentinel2.csv")
        places = (
            table.place[table.lon.between(-83.6, -78.8) & table.lat.between(41.35, 42.95)].unique().tolist()
        )
    return general_without(places) if places else cc.load_model("general", sensor="sentinel-2")


def split(name, seed):
    """Kept on disk until the code of the models or of their statistics changes."""
    package = Path(cc.__file__).parent
    files = [
        *sorted((package / "models").rglob("*.py")),
        package / "stats/response.py",
        package / "stats/levels.py",
    ]
    digest = hashlib.sha256(
        b"".join(map(Path.read_bytes, files)) + general_model(name).to_bytes()
    ).hexdigest()
    path = DATA / "replay" / digest[:12] / f"{name} {seed}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        seen, unseen = halves(water_table(name), seed)
        model = cc.train(seen, start_from=general_model(name))
        path.write_bytes(pickle.dumps(Split(model, seen, unseen.assign(predicted=model.predict(unseen)))))
    return pickle.loads(path.read_bytes())


def seasonal_terms(times):
    angles = 2 * np.pi / 365.25 * pd.DatetimeIndex(times).day_of_year.to_numpy()[:, None] * [1, 2]
    return np.column_stack([np.ones(len(angles)), np.sin(angles), np.cos(angles)])


def anomalies(rows):
    """Each measurement's logarithm against its station's level and the seasons."""
    design = np.hstack([pd.get_dummies(rows.station).to_numpy(float), seasonal_terms(rows.date)])
    return np.log(rows.chla.to_numpy()) - design @ np.linalg.lstsq(design, np.log(rows.chla), rcond=1e-2)[0]


def draw(rows, percents, seed, passes=PASSES, width=ANOMALY_WIDTH):
    """A row for each pass and zone, from about that time of year and near the zone's planted % a year.

    Only months that the water was sampled in have passes. The result has the drawn rows' columns, `zone`
    (the position in `percents`), `time`, and the model's value as `mean`. An infinite `width` plants nothing,
    and leaves the water all its own variation.
    """
    random, passes = np.random.default_rng(seed), passes[passes.month.isin(rows.date.dt.month)]
    apart = np.abs(passes.day_of_year.to_numpy()[:, None] - rows.date.dt.day_of_year.to_numpy())
    in_season = -((np.minimum(apart, 365 - apart) / SEASON_WIDTH) ** 2) / 2
    years, measured = (passes - passes.mean()).days.to_numpy() / 365.25, anomalies(rows)
    drawn = []
    for percent in percents:
        near = -(((measured - np.log1p(percent / 100) * years[:, None]) / width) ** 2) / 2
        drawn.append((in_season + near + random.gumbel(size=near.shape)).argmax(axis=1))
    table = rows.iloc[np.concatenate(drawn)].drop(columns="platform", errors="ignore").reset_index(drop=True)
    zones = np.repeat(np.arange(len(percents)), len(passes))
    return table.assign(zone=zones, time=np.tile(passes, len(percents)), mean=table.predicted)


def true_percents(table):
    """Each zone's trend in its drawn measurements, by least squares beside the seasons."""
    logs = np.log(table.pivot(index="time", columns="zone", values="chla"))
    design = np.column_stack([(logs.index - logs.index[0]).days / 365.25, seasonal_terms(logs.index)])
    return 100 * np.expm1(np.linalg.lstsq(design, logs.to_numpy())[0][0])
