"""Dates as people type them, and the local solar day of a pass."""

import calendar
import re
from datetime import date, datetime, timedelta

from dateutil import parser

from chla_cloud.errors import InputError

SEASONS: dict[str, tuple[int, ...]] = {
    "DJF": (12, 1, 2),
    "MAM": (3, 4, 5),
    "JJA": (6, 7, 8),
    "SON": (9, 10, 11),
}


def parse_day(value: object, *, end: bool = False) -> date:
    """One day. A bare year or month means its first day, or its last with `end`.

    >>> [str(parse_day(text, end=True)) for text in (2020, "2020-02", "2020/2/3", "13.02.2020", "3 Feb 2020")]
    ['2020-12-31', '2020-02-29', '2020-02-03', '2020-02-13', '2020-02-03']
    """
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    text = str(value).strip()
    try:
        if period := re.fullmatch(r"(\d{4})(?:[-/](\d\d?))?", text):
            year, month = int(period[1]), int(period[2] or (12 if end else 1))
            return date(year, month, calendar.monthrange(year, month)[1] if end else 1)
        # Two unlike defaults expose a part that the text leaves out.
        readings = {
            parser.parse(text, default=default, dayfirst=dayfirst and not re.match(r"\d{4}", text)).date()
            for default, dayfirst in ((datetime(2001, 1, 1), False), (datetime(2002, 3, 3), True))
        }
    except (ValueError, OverflowError):
        raise InputError(f"'{text}' is not a date. Write it as year-month-day, like 2021-06-30.") from None
    if len(readings) > 1:
        raise InputError(f"'{text}' can be read as more than one date. Write it as year-month-day.")
    return readings.pop()


def solar_day(time: datetime, longitude: float) -> date:
    """The local day of a UTC time. Morning passes over Australia fall on the UTC day before."""
    return (time + timedelta(hours=longitude / 15)).date()
