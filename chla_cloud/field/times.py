"""Sampling dates and times of day, from local text to UTC."""

import re
from datetime import date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from dateutil import parser

from chla_cloud.errors import InputError
from chla_cloud.field.layout import Layout
from chla_cloud.field.values import BLANK, each

CLOCK = re.compile(
    r"(?i)(?:^|[T\s,_]+)(?P<hour>\d\d?)(?:[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?|(?=\s*[ap]\.?m))"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>[a-z][a-z_/]*)?\s*(?P<offset>[+-]\d\d?(?::?\d\d)?)?$"
)
YEAR_FIRST = re.compile(r"(\d{4})\D{1,2}(\d\d?)\D{1,2}(\d\d?)\D?|(\d{4})(\d\d)(\d\d)")
YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\.?")
EXCEL_EPOCH = datetime(1899, 12, 30)
# Hours ahead of UTC. Where countries share a code, the longitude decides.
ZONE_CODES: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("Z", "UT", "UTC", "GMT", "WET"), (0,)),
    **{"NST": (-3.5,), "NDT": (-2.5,), "AST": (-4, 3), "ADT": (-3,), "EST": (-5, 10), "EDT": (-4, 11)},
    **{"CST": (-6, 8), "CDT": (-5,), "MST": (-7,), "MDT": (-6,), "PST": (-8, 8), "PDT": (-7,)},
    **{"AKST": (-9,), "AKDT": (-8,), "HST": (-10,), "HAST": (-10,), "HADT": (-9,), "SST": (-11, 8)},
    **{"BST": (1, 6), "WEST": (1,), "CET": (1,), "CEST": (2,), "EET": (2,), "EEST": (3,), "IST": (1, 5.5)},
    **{"HKT": (8,), "SGT": (8,), "JST": (9,), "KST": (9,), "CHST": (10,), "GST": (10, 4), "SAST": (2,)},
    **{"AWST": (8,), "ACST": (9.5,), "AEST": (10,), "AEDT": (11,), "NZST": (12,), "NZDT": (13,)},
}
SONDE_GAP = pd.Timedelta(hours=6)


def parse_zone(text: str, longitude: float = 0.0) -> tzinfo:
    """An IANA name, a code such as CDT, or an offset from UTC.

    >>> [str(parse_zone(text, 114)) for text in ("UTC+8", "-0330", "CST", "Asia/Hong_Kong")]
    ['UTC+08:00', 'UTC-03:30', 'UTC+08:00', 'Asia/Hong_Kong']
    """
    code = text.strip().upper()
    if code in ZONE_CODES:
        return timezone(timedelta(hours=min(ZONE_CODES[code], key=lambda hours: abs(hours - longitude / 15))))
    offset = re.fullmatch(r"(?:UTC|GMT)?\s*([+-]?)(\d\d?(?:\.\d+)?)(?::?([0-5]\d))?", code)
    if offset and float(offset[2]) <= 14:
        size = timedelta(hours=float(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(text.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("is not a time zone. Write it like Asia/Hong_Kong, UTC or +08:00.") from None


def zone_in_header(header: str) -> str:
    """The zone of a header such as 'Time (GMT+08:00)' or 'datetime_utc'."""
    for found in re.finditer(r"([A-Z]{3,4})(?![A-Z])(\s*[+-]\d\d?(?::?\d\d)?)?", header.upper()):
        if found[1] in ZONE_CODES and not header[: found.start()][-1:].isalpha():
            return found[0]
    return ""


def _split(text: str) -> tuple[str, float, str]:
    """A cell's date as text, its seconds since midnight (or NaN) and its zone."""
    text = re.sub(r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)?(?=$|[Z+-])", r"\1 \2:\3", text.lstrip("'"))
    if serial := re.fullmatch(r"([2-6]\d{4})([.,]\d+)?", text):
        day = EXCEL_EPOCH + timedelta(days=int(serial[1]))
        return f"{day:%Y-%m-%d}", round(float((serial[2] or "0").replace(",", ".")) * 86400), ""
    clock = CLOCK.search(text)
    if not clock:
        return text, np.nan, ""
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    if minute > 59 or hour * 60 + minute > 24 * 60:
        raise ValueError("is not a time of day. Write it like 14:30.")
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    seconds = hour * 3600 + minute * 60 + round(float((clock["second"] or "0").replace(",", ".")))
    return text[: clock.start()], seconds, clock["offset"] or clock["zone"] or ""


def _time_of_day(text: str) -> tuple[float, str]:
    if not re.search(r"\d", text) or text.startswith("-9"):
        return np.nan, ""
    if re.fullmatch(r"0[.,]\d{3,}", text):  # a spreadsheet's fraction of a day
        return round(float(text.replace(",", ".")) * 86400), ""
    _, seconds, zone = _split(re.sub(r"^(\d\d?)\.?(\d\d)$", r"\1:\2", text))
    if np.isnan(seconds):
        raise ValueError("is not a time of day. Write it like 14:30.")
    return seconds, zone


def _day_comes_first(days: pd.Series, usually: bool | None) -> bool:
    """By the dates themselves, which a spreadsheet may have rewritten, or else as the agency has it."""
    parts = {text: found for text in days.unique() if (found := YEAR_LAST.fullmatch(text))}
    day_first = [text for text, found in parts.items() if int(found[1]) > 12]
    month_first = [text for text, found in parts.items() if int(found[2]) > 12]
    if day_first and month_first:
        raise InputError(
            f"'{day_first[0]}' has the day first and '{month_first[0]}' the month. Write dates as year-month-day."
        )
    unclear = [text for text, found in parts.items() if int(found[1]) != int(found[2])]
    if unclear and not day_first and not month_first:
        if usually is not None:
            return usually
        raise InputError(
            f"row {(days == unclear[0]).idxmax()}: '{unclear[0]}' may be day/month or month/day, and no other "
            "date tells which. Pass dayfirst=True or False; in a job file, `samples: {dayfirst: true}`."
        )
    return bool(day_first)


def _parse_day(text: str, dayfirst: bool) -> date | None:
    if not re.search(r"\d", text):
        return None
    this_year = date.today().year
    try:
        if found := YEAR_FIRST.fullmatch(text):
            day = date(*(int(part) for part in found.groups() if part))
        elif found := YEAR_LAST.fullmatch(text):
            first, second, year = map(int, found.groups())
            if year < 100:
                year += 1900 if year >= 60 else 2000
            day = date(year, second, first) if dayfirst else date(year, first, second)
        else:
            # Two unlike defaults expose a part that the text leaves out.
            (day,) = {parser.parse(text, default=datetime(n, n % 10, n % 10)).date() for n in (2001, 2003)}
            if not re.search("[A-Za-z]{3}", text):
                raise ValueError
        if not 1900 <= day.year <= this_year + 1:
            raise ValueError
    except (ValueError, OverflowError):
        order = f" with the {'day' if dayfirst else 'month'} first" if YEAR_LAST.fullmatch(text) else ""
        raise ValueError(f"is not a sampling date{order}. Write it like 2021-06-30.") from None
    return day


def local_times(layout: Layout, dayfirst: bool | None, survey_day: date | None) -> pd.DataFrame:
    """Each row's `day`, `seconds` since its midnight (NaN if not given), and the `zone` written with it.

    All rows are read, since one that is left out may still settle the order of day and month.
    """
    dates, clocks = layout.text("date"), layout.text("time")
    if layout.is_dated and not layout.has("date"):
        dates = (layout.text("year") + "-" + layout.text("month") + "-" + layout.text("day")).rename("")
    table = pd.DataFrame(list(each(dates, _split)), dates.index, ["day", "seconds", "zone"], dtype=object)
    days = table["day"].rename(dates.name)
    order = _day_comes_first(days, layout.agency.dayfirst) if dayfirst is None else dayfirst
    table["day"] = each(days, lambda text: _parse_day(text, order) or survey_day, "datetime64[ns]")
    apart = pd.DataFrame(list(each(clocks, _time_of_day)), dates.index, ["seconds", "zone"], dtype=object)
    seconds = apart["seconds"].astype(float).fillna(table["seconds"].astype(float))
    unknown = each(pd.Series(layout.agency.unknown_times, dtype=object), lambda text: _time_of_day(text)[0])
    zones = apart["zone"].where(apart["seconds"].notna(), table["zone"])
    zones = zones.where(zones != "", layout.text("timezone"))
    in_header = zone_in_header(layout.header("time")) or zone_in_header(layout.header("date"))
    return table.assign(seconds=seconds.mask(seconds.isin(unknown)), zone=zones.where(zones != "", in_header))


def to_utc(rows: pd.DataFrame, zone: str | None) -> pd.DataFrame:
    """Add `time`, `timed`, and `zone_assumed` where neither the row nor `zone` names the time zone."""
    local = rows["day"] + pd.to_timedelta(rows["seconds"].fillna(0), unit="s")
    timed = (rows["seconds"] > 0) | ((rows["seconds"] == 0) & _in_a_series(local, rows["station"]))
    written = rows["zone"].where(~each(rows["zone"], BLANK.fullmatch, bool), "")
    # When clocks go back, a record passes through the same hour twice: summer time first.
    is_first = ~pd.concat([local, rows["station"]], axis=1).duplicated()
    time = rows["day"].copy()
    for (name, hours), part in local[timed].groupby([written[timed], (rows["lon"][timed] / 15).round()]):
        try:
            clock = parse_zone(name or zone or f"{hours:+g}", hours * 15)
        except ValueError as error:
            raise InputError(f"row {part.index[0]}: '{name or zone}' {error}") from None
        aware = part.dt.tz_localize(
            clock, ambiguous=is_first[part.index].to_numpy(), nonexistent=pd.Timedelta(hours=1)
        )
        time[part.index] = aware.dt.tz_convert(None)
    return rows.assign(time=time, timed=timed, zone_assumed=timed & (written == "") & (zone is None))


def _in_a_series(local: pd.Series, stations: pd.Series) -> pd.Series:
    """Databases write 00:00 for an unknown time. It is a real one only among a sonde's other readings."""
    ordered = local.sort_values()
    clocked = ordered.where(ordered != ordered.dt.normalize()).groupby(stations)
    near = (ordered - clocked.ffill() <= SONDE_GAP) | (clocked.bfill() - ordered <= SONDE_GAP)
    return near.reindex(local.index)
