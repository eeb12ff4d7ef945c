"""Field measurements of Chl-a, from the files that agencies publish to one tidy table."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
import pydantic

from chla_cloud.errors import InputError
from chla_cloud.field.sample_files import SampleFiles
from chla_cloud.job.quantities import CHLA
from chla_cloud.job.sample_settings import SampleSettings
from chla_cloud.job.settings import explain

PathLike = str | os.PathLike[str]
Codes = Mapping[str, Sequence[str | int]]


def read_samples(
    path: PathLike | Iterable[PathLike],
    stations: PathLike | None = None,
    columns: Mapping[str, str | int] | None = None,
    unit: str | None = None,
    *,
    timezone: str | None = None,
    dayfirst: bool | None = None,
    max_depth: float = 2.0,
    crs: str | int | None = None,
    date: str | datetime.date | None = None,
    parameter: str | Sequence[str] = (),
    flags: Codes | Sequence[Codes] = (),
    ignore: str | Sequence[str] = (),
    agency: PathLike | None = None,
) -> pd.DataFrame:
    """Read surface Chl-a samples from CSV files, workbooks or points in a vector file.

    Start with `path` alone. If the files leave something open, such as the meaning of a flag, one
    `InputError` lists all that is needed, and names the arguments that supply it.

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
    crs
        The coordinate system of eastings and northings, such as "EPSG:27700".
    date
        The day of samples for which the file states none, as in a survey of one day.
    parameter
        In a table of many parameters, the names or codes of the rows to read.
    flags
        What codes mean, like ``{"good": ["A"], "bad": ["X"], "below": ["L"], "above": ["G"]}``.
        Add ``"columns"`` to confine them to some columns, and give a list for several such sets.
    ignore
        Headers of columns that look as if they mattered, but do not.
    agency
        A YAML file that describes an agency's exports, to keep these answers for many jobs.

    Returns
    -------
    A table of `station`, `time`, `lon`, `lat`, `chla` (mg/m3), `censored` and `timed`, sorted by time.
    `time` is UTC where `timed`, and else the local day. A censored `chla` is the detection limit.
    `attrs["left_out"]` counts the other rows by reason, and `attrs["columns"]` has, for each table, the
    headers that served for each role.
    """
    try:
        settings = SampleSettings(
            path=path if isinstance(path, str | os.PathLike) else list(path),
            stations=stations,
            columns=columns,
            unit=unit,
            timezone=timezone,
            dayfirst=dayfirst,
            max_depth=max_depth,
            crs=crs,
            date=date,
            parameter=parameter,
            flags=flags,
            ignore=ignore,
            agency=agency,
        )
    except pydantic.ValidationError as error:
        raise InputError(explain(error)) from None
    files = SampleFiles(settings, CHLA)
    samples = files.samples()
    samples.attrs = {"left_out": dict(+files.account.left_out), "columns": files.account.columns}
    return samples
