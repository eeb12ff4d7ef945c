"""A table, and the role of each of its columns."""

from dataclasses import dataclass, replace
from typing import get_args

import pandas as pd

from chla_cloud.field.agency import Agency, Role
from chla_cloud.field.sheets import Sheet

Places = dict[str, list[int]]  # for each role its columns, the most trusted first

SEVERAL = (
    "lon",
    "lat",
    "depth",
    "depth_unit",
    "quality",
    "sample_type",
    "comment",
    "part",
)  # of the others, one is used


@dataclass(frozen=True)
class Doubt:
    """A column that looks as if it had a role, but cannot be given it without asking."""

    role: str
    place: int


@dataclass(frozen=True)
class Layout:
    sheet: Sheet
    agency: Agency
    places: Places
    doubts: tuple[Doubt, ...] = ()

    def has(self, role: str) -> bool:
        return bool(self.places.get(role))

    @property
    def is_dated(self) -> bool:
        return self.has("date") or all(map(self.has, ("year", "month", "day")))

    @property
    def is_located(self) -> bool:
        return self.has("lon") and self.has("lat")

    def header(self, role: str) -> str:
        return self.sheet.header[self.places[role][0]] if self.has(role) else ""

    def every(self, role: str) -> list[pd.Series]:
        return [self.sheet.column(place) for place in self.places.get(role, [])]

    def text(self, role: str) -> pd.Series:
        """The role's column, or blanks."""
        if self.has(role):
            return self.sheet.column(self.places[role][0])
        return pd.Series("", self.sheet.cells.index, dtype=object, name="")

    def unused(self) -> list[int]:
        """The columns that have no role, and are not to be ignored."""
        used = {place for places in self.places.values() for place in places}
        titles = enumerate(self.sheet.header)
        return [place for place, title in titles if place not in used and not self.agency.ignores(title)]

    def believing(self, doubt: Doubt) -> "Layout":
        others = self.places.get(doubt.role, []) if doubt.role in SEVERAL else []
        return replace(self, places=self.places | {doubt.role: [*others, doubt.place]})

    def used(self) -> dict[str, list[str]]:
        """The headers that serve for each role."""
        return {
            role: [str(texts.name) for texts in self.every(role)[: None if role in SEVERAL else 1]]
            for role in (*get_args(Role), "comment", "part")
            if self.has(role)
        }

    def list_columns(self) -> str:
        names = [name for name in self.sheet.header if name]
        listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
        return f"Its columns are: {listed}." if names else "It has no header, so number the columns from 1."
