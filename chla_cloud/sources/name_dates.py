"""The dates that people and agencies put in the names of files."""

import calendar
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR = r"(?P<year>19[789]\d|20\d\d)"
_MONTH_NAME = (
    r"(?<![a-z])(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_CLOCK = r"(?:[-T_ ]?(?P<hour>[01]\d|2[0-3])[-_:.]?(?P<minute>[0-5]\d)[-_:.]?(?P<second>[0-5]\d))?"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\d){text}{_CLOCK}(?!\d)", re.IGNORECASE | re.ASCII)


YEAR_LAST = _pattern(rf"(?P<one>\d\d|\d(?=\D))(?P<mark>[-_. ]?)(?P<other>\d\d|(?<=\D)\d)(?P=mark){_YEAR}")
# The surest first. A name is read by the first of them that finds a date in it.
PATTERNS = (
    _pattern(rf"{_YEAR}(?P<mark>[-_. ]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"),
    _pattern(rf"{_YEAR}(?P<mark>[-_.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"),
    _pattern(rf"(?P<day>\d\d?)[-_. ]?{_MONTH_NAME}[-_. ]?{_YEAR}"),
    _pattern(rf"{_MONTH_NAME}[-_. ]?(?P<day>\d\d?)[-_., ]+{_YEAR}"),
    _pattern(rf"{_YEAR}[-_. ]?{_MONTH_NAME}[-_. ]?(?P<day>\d\d?)"),
    YEAR_LAST,
    _pattern(rf"(?:L[CO][89]\d{{6}})?{_YEAR}(?P<ordinal>\d{{3}})"),
    _pattern(rf"{_YEAR}(?:[-_.]|[-_.]?doy[-_.]?)(?P<ordinal>\d{{3}})(?!m)"),
)
TWO_ORDINALS = re.compile(
    r"(?<!\d)((?:19|20)\d\d[0-3]\d\d)((?:19|20)\d\d[0-3]\d\d)(?=\.L3)"
)  # NASA's periods


class NamedDate(NamedTuple):
    day: date
    clock: time | None


class AmbiguousDate(ValueError):
    """Either of two numbers could be the month. The message is the date as it was written."""


def dates_in(name: str, day_first: bool | None = None) -> list[NamedDate]:
    """The dates in a name, in its order. `day_first` settles those like 03-06-2021.

    >>> [str(dates_in(name)[0].day) for name in ("T32UNB.2021154T102021", "bay 23.07.2021", "3Jun2021")]
    ['2021-06-03', '2021-07-23', '2021-06-03']
    """
    return [found for match in _matches(name) if (found := _read(match, day_first))]


def is_day_first(names: Iterable[str]) -> bool | None:
    """What the names that can be read only one way say of the rest; None if there are none, or they disagree."""
    matches = [match for name in names for match in _matches(name) if match.re is YEAR_LAST]
    orders = {int(match["one"]) > 12 for match in matches if max(int(match["one"]), int(match["other"])) > 12}
    if not orders and matches and all(match["mark"] == "." for match in matches):
        return True
    return orders.pop() if len(orders) == 1 else None


def _matches(name: str) -> Iterator[re.Match[str]]:
    name = TWO_ORDINALS.sub(r"\1_\2", name)
    for pattern in PATTERNS:
        if matches := [match for match in pattern.finditer(name) if _read(match, day_first=True)]:
            yield from matches
            return


def _read(match: re.Match[str], day_first: bool | None) -> NamedDate | None:
    parts = {key: int(text) for key, text in match.groupdict().items() if text and text.isdecimal()}
    clock = time(parts["hour"], parts["minute"], parts["second"]) if "hour" in parts else None
    year = parts["year"]
    if "ordinal" in parts:
        if not 1 <= parts["ordinal"] <= 365 + calendar.isleap(year):
            return None
        return NamedDate(date(year, 1, 1) + timedelta(parts["ordinal"] - 1), clock)
    if "one" in parts:
        day, month = parts["one"], parts["other"]
        if day_first is None and day != month and max(day, month) <= 12:
            raise AmbiguousDate(match[0])
        if month > 12 or (day <= 12 and not day_first):
            day, month = month, day
    else:
        day = parts["day"]
        month = parts["month"] if "month" in parts else MONTHS.index(match["name"][:3].lower()) + 1
    with suppress(ValueError):
        return NamedDate(date(year, month, day), clock)
    return None
