"""What is particular to an agency's exports: one small file each, to which users can add their own."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import pydantic
from pydantic import Field

from chla_cloud.errors import InputError
from chla_cloud.field.spelling import is_header
from chla_cloud.job.sample_settings import CrsText, Flags, Texts, ZoneText
from chla_cloud.job.settings import Settings, explain, read_yaml

Role = Literal[
    "station", "date", "time", "timezone", "year", "month", "day", "lon", "lat", "crs", "parameter", "value", "unit",
    "depth", "depth_unit", "layer", "quality", "sample_type", "limit", "limit_unit",
]  # fmt: skip


class Agency(Settings):
    """An agency's file. docs/samples.md explains the keys."""

    name: str = ""
    recognised_by: tuple[Texts, ...] = ()
    columns: dict[Role, Texts] = Field(default_factory=dict)
    parameters: dict[str, Texts] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    flags: Flags = ()
    ignore: Texts = ()
    crs: CrsText | None = None
    timezone: ZoneText | None = None
    dayfirst: bool | None = None
    west: bool = False
    unknown_times: Texts = ()

    def recognises(self, header: Sequence[str]) -> bool:
        return any(
            all(any(is_header(name, title) for title in header) for name in names)
            for names in self.recognised_by
        )

    def ignores(self, header: str) -> bool:
        return any(is_header(name, header) for name in self.ignore)

    def before(self, other: "Agency") -> "Agency":
        """Both agencies' knowledge. Where they differ, this one's counts."""
        joined = {
            "columns": {
                role: self.columns.get(role, ()) + other.columns.get(role, ())
                for role in self.columns | other.columns
            },
            "parameters": other.parameters | self.parameters,
            "units": other.units | self.units,
            "flags": self.flags + other.flags,
            "ignore": self.ignore + other.ignore,
        }
        return other.model_copy(update={name: getattr(self, name) for name in self.model_fields_set} | joined)


def read_agency(path: Path) -> Agency:
    try:
        return Agency.model_validate(read_yaml(path))
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


@cache
def shipped_agencies() -> tuple[Agency, ...]:
    return tuple(map(read_agency, sorted(Path(__file__).with_name("agencies").glob("*.yaml"))))


def agency_of(header: Sequence[str], own: Iterable[Agency]) -> Agency:
    """All that is known of a table: the user's `own` word first, then that of the agency it comes from."""
    known = next((agency for agency in shipped_agencies() if agency.recognises(header)), Agency())
    for agency in reversed(list(own)):
        if not agency.recognised_by or agency.recognises(header):
            known = agency.before(known)
    return known
