"""A table that already holds reflectance beside the measurements, and so needs no imagery to train on."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.header_words import header_words
from chla_cloud.field.layout import Layout
from chla_cloud.field.readings import Sieve, Sifter
from chla_cloud.field.spelling import key
from chla_cloud.field.times import local_times
from chla_cloud.field.values import SURFACE, decimal_mark, numbers_in
from chla_cloud.job.sensors import Sensor

MIN_BANDS = 3


def band_places(header: Sequence[str], sensor: Sensor) -> list[int]:
    return [place for place, title in enumerate(header) if sensor.band_named(title) in sensor.bands]


def without_water_depth(layout: Layout) -> Layout:
    """Its maker has chosen the rows, so numbers under a bare "Depth" are the water's, as in published matchups."""
    depths = [
        place
        for place, texts in zip(layout.places.get("depth", []), layout.every("depth"), strict=True)
        if header_words(str(texts.name)) != "depth" or any(map(SURFACE.search, texts.unique()))
    ]
    return replace(layout, places=layout.places | {"depth": depths})


def ready_made_rows(layout: Layout, sensor: Sensor, sifter: Sifter, sieve: Sieve) -> pd.DataFrame:
    """The table as `cc.train` takes it, and `unit`."""
    sheet = layout.sheet
    readings = sifter.readings(layout, sieve)
    sifter.drop_impossible(sheet.name, readings, sieve)
    bands = [sheet.column(place)[sieve.rows] for place in band_places(sheet.header, sensor)]
    if len({sensor.band_named(texts.name) for texts in bands}) < len(bands):
        raise InputError("It has two columns for one band. Keep one.")
    mark = decimal_mark(*bands)
    table = pd.DataFrame({texts.name: numbers_in(texts, mark)["number"] for texts in bands})
    table = table.join(readings[["value", "censored", "unit"]])
    named = {key(title): place for place, title in enumerate(sheet.header)}
    for name in ("station", "group", "platform"):
        if name in named:
            table[name] = sheet.column(named[name])
    if layout.has("station") and ("station" not in table or "station" in (sifter.settings.columns or {})):
        table["station"] = layout.text("station")
    if "imagedate" in named:
        layout = replace(layout, places=layout.places | {"date": [named["imagedate"]]})
    if layout.is_dated or sifter.settings.date:
        table["date"] = local_times(layout, sifter.settings.dayfirst, sifter.settings.date)["day"]
    return table
