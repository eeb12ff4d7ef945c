"""The job's `samples` and `matchup` keys."""

import datetime
from collections import Counter
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from chla_cloud.job.dates import parse_day
from chla_cloud.job.paths import LocalPath
from chla_cloud.job.settings import Settings


def _zone_text(zone: Any) -> str:
    """YAML reads +8, 5.5 and -1000 as numbers."""
    return f"{zone:+g}" if type(zone) in (int, float) else zone


def _listed(one_or_many: Any) -> Any:
    return one_or_many if isinstance(one_or_many, list | tuple) else [one_or_many]


def _texts(one_or_many: Any) -> list[Any]:
    """Codes such as 1 and true are text in a file."""
    return [str(one) if isinstance(one, int | float) else one for one in _listed(one_or_many)]


def _one_day(day: Any) -> datetime.date:
    if parse_day(day) != parse_day(day, end=True):
        raise ValueError(f"{day} is more than one day. Write it like 2021-06-30.")
    return parse_day(day)


Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
ZoneText = Annotated[str, BeforeValidator(_zone_text)]
CrsText = Annotated[str, BeforeValidator(lambda crs: f"EPSG:{crs}" if str(crs).isdigit() else str(crs))]


class FlagCodes(Settings):
    """What codes mean in some columns, or in every column of flags if none is named."""

    columns: Texts = ()
    good: Texts = ()
    bad: Texts = ()
    below: Texts = ()  # the detection limit
    above: Texts = ()  # the method's range

    @pydantic.model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        meanings = (self.good, self.bad, self.below, self.above)
        counts = Counter(code for codes in meanings for code in {code.casefold() for code in codes})
        if twice := [code for code, count in counts.items() if count > 1]:
            raise ValueError(f"'{twice[0]}' has two meanings. Keep one.")
        return self


Flags = Annotated[tuple[FlagCodes, ...], BeforeValidator(_listed)]


class SampleSettings(Settings):
    """The arguments of `read_samples`."""

    path: Annotated[tuple[LocalPath, ...], BeforeValidator(_listed)]
    stations: LocalPath | None = None
    columns: dict[str, int | str] | None = None
    unit: str | None = None
    timezone: ZoneText | None = None
    dayfirst: bool | None = None
    max_depth: float = Field(2, ge=0)
    crs: CrsText | None = None
    date: Annotated[datetime.date, BeforeValidator(_one_day)] | None = None
    parameter: Texts = ()
    flags: Flags = ()
    ignore: Texts = ()
    agency: LocalPath | None = None


class MatchupSettings(Settings):
    hours: float = Field(3, ge=0, le=720)
    days: int = Field(1, ge=0, le=30)
    box: Literal[1, 3, 5, 7, 9] = 3
    min_valid: int | None = Field(None, ge=1)
    max_cv: float = Field(0.15, gt=0)
    reading: Literal["nearest", "night"] = "nearest"

    @property
    def least_valid(self) -> int:
        return self.min_valid or self.box**2 // 2 + 1

    @pydantic.model_validator(mode="after")
    def _fits_the_box(self) -> Self:
        if self.least_valid > self.box**2:
            raise ValueError(f"a box of {self.box} holds only {self.box**2} pixels. Lower min_valid.")
        return self
