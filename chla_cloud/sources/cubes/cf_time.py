"""When each step of a cube was: by its time axis and bounds, or else by the file's attributes or name."""

import calendar
import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.sources.name_dates import AmbiguousDate, dates_in

YEARS = range(1700, 2251)
LONGEST_PERIOD = timedelta(days=400)
CALENDARS = {"360": "360_day", "365": "365_day", "366": "366_day", "no_leap": "noleap"}
# The attributes for a period's ends: the discovery conventions' (NASA's), GlobColour's, and Copernicus Marine's.
COVERAGE = (
    ("period_start_day", "period_end_day"),
    ("time_coverage_start", "time_coverage_end"),
    ("start_date", "stop_date"),
    ("start_date", "end_date"),
)
MONTH_IN_NAME = re.compile(r"(?<!\d)(19[789]\d|20\d\d)[-_.]?(0[1-9]|1[0-2])(?!\d)")


class Period(NamedTuple):
    """Of one step. A moment starts where it ends."""

    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    @property
    def middle(self) -> datetime:
        return self.start + self.length / 2


def time_axis(dataset: xr.Dataset, values: xr.DataArray) -> xr.DataArray | None:
    """The variable that dates the values' steps, or their only one."""
    timed = [
        dataset[name]
        for name, variable in dataset.variables.items()
        if (variable.size == 1 or (variable.ndim == 1 and variable.dims[0] in values.dims))
        and (
            " since " in str(variable.attrs.get("units", "")).lower()
            or variable.dtype.kind == "M"
            or (str(name).lower() in ("time", "date") and variable.dtype.kind in "OU")
        )
    ]
    return max(
        timed, key=lambda axis: (axis.size, axis.name in values.dims, axis.name == "time"), default=None
    )


def axis_periods(dataset: xr.Dataset, axis: xr.DataArray) -> list[Period]:
    """By the bounds where there are any, since a mean is often stamped with the end of its period."""
    described = axis.encoding | axis.attrs
    if "climatology" in described:
        raise InputError("It is a climatology, which has no years to compare. Give the dated series.")
    if described.get("bounds") in dataset.variables:
        bounds = dataset[described["bounds"]].transpose(*axis.dims, ...)
        ends = _decode(bounds.values.ravel(), described | bounds.attrs)
        return [Period(*sorted(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)]
    return [Period(moment, moment) for moment in _decode(axis.values.ravel(), described)]


def file_period(attributes: Mapping[Any, Any], path: Path, day_first: bool | None) -> Period:
    """That of a file which holds one step and no time axis."""
    period = _stated_period(attributes) or _named_period(path.stem, day_first)
    if period is None:
        raise InputError(
            "It has no time axis with units like 'days since 2000-01-01', no time_coverage_start, and no date in "
            "its name. Add one of them."
        )
    if period.length > LONGEST_PERIOD:
        raise InputError(
            f"It holds one mean from {period.start:%Y-%m-%d} to {period.end:%Y-%m-%d}. Give files of one day, "
            "week, month or year each."
        )
    return period


def _stated_period(attributes: Mapping[Any, Any]) -> Period | None:
    for first, last in COVERAGE:
        if first in attributes:
            texts = [
                str(attributes.get(name, attributes[first])).removesuffix("UTC").strip()
                for name in (first, last)
            ]
            start, end = (pd.to_datetime(text, utc=True, errors="coerce") for text in texts)
            if pd.notna(start) and pd.notna(end):
                whole_day = timedelta(days=1 if len(texts[1]) <= len("2000-01-01") and end > start else 0)
                return Period(start.tz_localize(None), end.tz_localize(None) + whole_day)
    return None


def _named_period(name: str, day_first: bool | None) -> Period | None:
    try:
        days = [datetime.combine(found.day, datetime.min.time()) for found in dates_in(name, day_first)]
    except AmbiguousDate as written:
        raise InputError(
            f"The date {written} can be read two ways. Name the files like 2021-06-03."
        ) from None
    if days and days[-1] > days[0]:
        return Period(days[0], days[-1] + timedelta(days=1))
    if days:
        return Period(days[0], days[0])
    if month := MONTH_IN_NAME.search(name):
        return Period(*(_after_months(int(month[1]), int(month[2]), count) for count in (0, 1)))
    return None


def _decode(numbers: np.ndarray, described: Mapping[Any, Any]) -> list[datetime]:
    if pd.isna(numbers).any():
        raise InputError("Its time axis has a step without a date. Drop that step.")
    if numbers.dtype.kind in "MOU":
        return list(pd.to_datetime(numbers, format="ISO8601", utc=True).tz_localize(None))
    step, origin = re.split(" since ", described["units"], maxsplit=1, flags=re.IGNORECASE)
    step, origin = (
        step.strip().lower(),
        re.sub(r"^(\d+-\d+)$", r"\1-01", re.sub(r"^(\d+)$", r"\1-01", origin.strip())),
    )
    name = str(described.get("calendar", "standard")).lower()
    name = CALENDARS.get(name, name)
    if months := {"month": 1, "year": 12}.get(step.removeprefix("calendar_").removesuffix("s")):
        # People mean the calendar's months, although UDUNITS gives them all one length.
        first = cftime.num2date(0, f"days since {origin}", name, has_year_zero=True)
        return [
            _after_months(first.year, first.month, _into_month(first) + months * float(n)) for n in numbers
        ]
    if step.startswith("nanosecond"):
        step, numbers = "microseconds", numbers // 1000
    if step.startswith("week"):
        step, numbers = "days", numbers * 7.0
    return [_real_date(moment) for moment in cftime.num2date(numbers, f"{step} since {origin}", name)]


def _real_date(moment: Any) -> datetime:
    """A model's calendar keeps its months. One that is longer than the real one is squeezed into it."""
    if moment.calendar == "julian":
        moment = moment.change_calendar("proleptic_gregorian")
    start = _after_months(moment.year, moment.month, 0)
    days = min(moment.daysinmonth, calendar.monthrange(moment.year, moment.month)[1])
    return start + timedelta(seconds=round(_into_month(moment) * days * 86400))


def _into_month(moment: Any) -> float:
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second
    return (moment.day - 1 + seconds / 86400) / moment.daysinmonth


def _after_months(year: int, month: int, count: float) -> datetime:
    whole = math.floor(count + 1e-3)  # a twelfth of a year is not exact
    year, month = divmod(year * 12 + month - 1 + whole, 12)
    if year not in YEARS:
        raise InputError(f"Its time axis reaches the year {year}. Check its units, and give it real dates.")
    days = max(count - whole, 0) * calendar.monthrange(year, month + 1)[1]
    return datetime(year, month + 1, 1) + timedelta(seconds=round(days * 86400))
