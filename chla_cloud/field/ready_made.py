"""A table that already holds reflectance beside Chl-a, and so needs no imagery to train on."""

from pathlib import Path

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.columns import chla_rank
from chla_cloud.field.sheets import read_sheets
from chla_cloud.field.times import local_times
from chla_cloud.field.values import decimal_mark, quantities, unit_factor, unit_in
from chla_cloud.job.sensors import Sensor

MIN_BANDS = 3


def read_ready_made(path: Path, sensor: Sensor, dayfirst: bool | None) -> pd.DataFrame | None:
    """The table as `cc.train` takes it, or None if the file has no band columns."""

    def count_bands(row: list[str]) -> int:
        return sum(sensor.band_named(cell) in sensor.bands for cell in row)

    try:
        sheet = next(
            (sheet for sheet in read_sheets(path, count_bands) if count_bands(sheet.header) >= MIN_BANDS),
            None,
        )
    except InputError:
        return None  # the samples reader says what is wrong with it
    if sheet is None:
        return None
    cells = {header: sheet.cells[position] for position, header in enumerate(sheet.header)}
    bands = [header for header in cells if sensor.band_named(header) in sensor.bands]
    measured = [header for header in cells if chla_rank(header)]
    if len(measured) != 1:
        raise InputError(f"{path} has band columns, but {len(measured)} of Chl-a. Keep one, named chla.")
    factor = unit_factor(unit_in(measured[0]) or "mg/m3")
    if not factor > 0:
        raise InputError(f"The unit of '{measured[0]}' in {path} is no concentration. Give Chl-a in mg/m3.")
    mark = decimal_mark(*(cells[header] for header in (*bands, *measured)))
    chla = quantities(cells[measured[0]], mark)
    table = pd.DataFrame({header: quantities(cells[header], mark).number for header in bands})
    table = table.assign(chla=factor * chla.number, censored=chla.sign == "<")
    named = {header.lower(): column for header, column in cells.items()}
    if "censored" in named:
        table["censored"] |= named["censored"].str.lower() == "true"
    for name in named.keys() & {"station", "group", "platform"}:
        table[name] = named[name]
    if dated := next((name for name in ("image_date", "date", "dates", "time") if name in named), None):
        table["date"] = local_times(named[dated], pd.Series("", table.index), dayfirst).day
    return table
