"""What a column holds, and which measurement of a wide table it describes."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from chla_cloud.field.header_words import FILLER, NOT_OF_THE_RESULT, UNIT, header_words, is_about_a_value
from chla_cloud.field.layout import Layout
from chla_cloud.field.sheets import NUMBER_OR_DATE
from chla_cloud.field.spelling import name_rank, plain
from chla_cloud.field.values import BLANK, unit_factor
from chla_cloud.job.quantities import Quantity

SIGN = re.compile(r"[<>≤≥]=?|< ?(lod|loq|mdl|dl)")
SHALLOW = 1  # m; a profile begins within this
UNLIKE_REPLICATES = 1.3  # a steady ratio between two kinds of row
MANY = 2000  # distinct cells; a column of codes or names has fewer


class Subjects:
    """Facts about a layout's columns, by their place. A `kind` is the words of a role, such as those for a flag."""

    def __init__(self, layout: Layout, quantity: Quantity) -> None:
        self.layout, self.quantity = layout, quantity
        self.words = [header_words(title) for title in layout.sheet.header]
        self.texts = [
            [text for text in cells.unique()[:MANY] if text] for _, cells in layout.sheet.cells.items()
        ]
        self.is_numeric = [_mostly_numbers(texts[:100]) for texts in self.texts]

    def subject(self, place: int, *kinds: re.Pattern[str]) -> list[str]:
        """The words of a header that say what it is about: "TP" of "TP result flag"."""
        text = self.words[place]
        for pattern in (*kinds, FILLER):
            text = pattern.sub(" ", text)
        return text.split()

    def names_the_quantity(self, place: int, *kinds: re.Pattern[str]) -> bool:
        return name_rank(" ".join(self.subject(place, *kinds)), self.quantity) > 0

    def holds_units(self, place: int) -> bool:
        short = (text for text in self.texts[place] if len(text) < 25 and not re.match(r"[\d<>.]", text))
        return any(unit_factor(text, self.quantity) > 0 for text in short)

    def holds_signs(self, place: int) -> bool:
        return any(SIGN.fullmatch(plain(text)) for text in self.texts[place])

    def _visit(self, *more_roles: str) -> list[int]:
        roles = ("station", "date", "year", "month", "day", "lon", *more_roles)
        return [self.layout.places[role][0] for role in roles if self.layout.has(role)]

    def varies_within_a_visit(self, place: int) -> bool:
        cells, visit = self.layout.sheet.cells, self._visit()
        return bool(visit) and cells.duplicated(visit).sum() > cells.duplicated([*visit, place]).sum()

    def decides_the_unit(self, place: int) -> bool:
        units = self.layout.text("unit")
        return units.nunique() > 1 and units.groupby(self.layout.sheet.cells[place]).nunique().max() == 1

    @cached_property
    def _profiles(self) -> pd.Series:
        """For each row of a visit that has several, the visit's number."""
        cells, visit = self.layout.sheet.cells, self._visit("time", "parameter")
        if not visit:
            return pd.Series(dtype=int)
        return cells[cells.duplicated(visit, keep=False)].groupby(visit).ngroup()

    def descends_like_a_profile(self, place: int) -> bool:
        """In every visit it runs one way, from or to the surface, and not 1, 2, 3 as replicates count."""
        if not self.is_numeric[place] or len(self._profiles) < 4:
            return False
        numbers = self._in_profiles(place).groupby(self._profiles)
        steps, tops = numbers.diff().dropna(), numbers.min()
        if steps.empty or ((steps == 1).all() and (tops > 0).all()):
            return False
        starts_alike = (tops.nunique() == 1 and len(tops) > 1) or tops.abs().max() <= SHALLOW
        return bool(starts_alike and ((steps > 0).all() or (steps < 0).all()))

    def sorts_a_visits_values(self, place: int) -> bool:
        """Whether, over several visits, the rows with one of its codes have clearly higher values than another's."""
        if self._profiles.nunique() < 2:
            return False
        values = self._in_profiles(self._values[0])
        logs = pd.Series(np.log(values.where(values > 0)))
        departures = (logs - logs.groupby(self._profiles).transform("mean")).groupby(
            self.layout.sheet.cells[place]
        )
        usual = departures.median()[departures.count() > 1]
        return bool(usual.max() - usual.min() > np.log(UNLIKE_REPLICATES))

    def _in_profiles(self, place: int) -> pd.Series:
        texts = self.layout.sheet.cells[place][self._profiles.index]
        return pd.to_numeric(texts.str.replace(",", "."), errors="coerce")

    def is_ours(self, place: int, *kinds: re.Pattern[str]) -> bool | None:
        """Whether a column describes our value (True), something else (False), or cannot be told (None)."""
        is_wide = not self.layout.has("parameter") and len(self._measurements) > 1
        about = self.subject(place, *kinds)
        if not about:
            return self._is_ours_by_position(place) if is_wide else True
        if (owner := self._owner(place, about, kinds)) is not None:
            return owner in self._values
        if self.names_the_quantity(place, *kinds):
            return True
        if NOT_OF_THE_RESULT.search(self.words[place]) or re.search(self.quantity.names, " ".join(about)):
            return False
        return None if is_wide else True

    @property
    def _values(self) -> list[int]:
        return self.layout.places.get("value", [])

    @cached_property
    def _measurements(self) -> list[int]:
        """The value, and the other columns of numbers that a flag or unit could describe."""
        used = {place for places in self.layout.places.values() for place in places}
        others = [
            place
            for place, title in enumerate(self.layout.sheet.header)
            if self.is_numeric[place] and place not in used and not is_about_a_value(title, self.quantity)
        ]
        return sorted(self._values + others)

    @cached_property
    def _subjects(self) -> list[set[str]]:
        return [set(self.subject(place)) for place in range(len(self.words))]

    def _owner(self, place: int, about: list[str], kinds: tuple[re.Pattern[str], ...]) -> int | None:
        """The column whose header is most like the subject; of equals the nearest, and then the earlier."""
        merits = {}
        for other, subject in enumerate(self._subjects):
            shared = {word for word in subject if any(_is_same_word(word, one) for one in about)}
            if not shared or other == place or any(kind.search(self.words[other]) for kind in kinds):
                continue
            if shared == subject or (len(shared) == len(set(about)) and other in self._measurements):
                merits[other] = len(shared) / len(subject | set(about)), -abs(place - other), -other
        return max(merits, key=merits.__getitem__, default=None)

    def _is_ours_by_position(self, place: int) -> bool | None:
        """A bare "Flag" or "Unit" among many measurements belongs to its neighbour, or to the whole row."""
        stems = [text.rstrip("0123456789 ") for text in self.words]
        twins = [other for other, stem in enumerate(stems) if stem == stems[place]]
        measured = self._measurements
        before = max((other for other in measured if other < place), default=None)
        after = min((other for other in measured if other > place), default=None)
        if len(twins) > 1:
            owner = after if twins[0] < measured[0] and twins[-1] < measured[-1] else before
            if owner is None or owner not in self._values:
                return False
            return not any(min(owner, place) < twin < max(owner, place) for twin in twins)
        if (after if before is None else before) in self._values:
            return True
        is_of_one_value = self.holds_signs(place) or UNIT.search(self.words[place])
        return None if is_of_one_value else True


def _mostly_numbers(texts: list[str]) -> bool:
    filled = [text for text in texts if not BLANK.fullmatch(text)]
    return 2 * sum(bool(NUMBER_OR_DATE.fullmatch(text)) for text in filled) > len(filled)


def _is_same_word(one: str, other: str) -> bool:
    """One may be cut short, as "temp" is "temperature"."""
    shorter, longer = sorted((one, other), key=len)
    return shorter == longer or (len(shorter) >= 3 and longer.startswith(shorter))
