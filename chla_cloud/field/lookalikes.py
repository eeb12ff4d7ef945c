"""Columns that look like a parameter, unit, depth, flag or sample type, by the words of their header or cells.

Those that surely are one get the role. The others are doubts: the user is asked if one would change the result.
"""

import re

from chla_cloud.field import header_words as says
from chla_cloud.field.flag_codes import COMMON_CODES, CONDEMNED, NO, YES, Meaning
from chla_cloud.field.layout import Doubt, Layout
from chla_cloud.field.spelling import name_rank, plain, words
from chla_cloud.field.subjects import Subjects
from chla_cloud.field.values import SURFACE, unit_in
from chla_cloud.job.quantities import Quantity

DEEP_LAYER = re.compile(r"(near.?)?bottom( water)?|hypo(limnion)?|fondo?|fundo|botten|grund|底层")
BELOW_THE_SURFACE = re.compile("below (the )?(water )?surface")
PROSE = re.compile("method|comment|note|remark|project|program|purpose")
WARNING = re.compile(rf"\b(?:{CONDEMNED}|not detected|below detection)\b")
IDENTIFIER = re.compile(r"\b(id|identifier|no|number|rep|replicate|bottle)\b")
HEIGHT_OR_PRESSURE = re.compile("^(z|pres|pressure)( m| dbar| db| decibar)?$")
MOST_CODES = 12  # a column with more distinct numbers holds measurements
LONGEST_CODE = 3
MOST_LAYERS = 5


def place_lookalikes(layout: Layout, quantity: Quantity) -> list[Doubt]:
    """Add the sure ones to the layout's places, and return the doubts."""
    finder = _Finder(layout, quantity)
    finder.find_parameter_and_value()
    finder.find_units()
    finder.doubt_an_unnamed_value()
    finder.find_limits()
    finder.find_depths()
    finder.find_layers()
    finder.find_flags()
    finder.doubt_kinds_of_rows()
    return finder.doubts


class _Finder:
    def __init__(self, layout: Layout, quantity: Quantity) -> None:
        self.layout, self.quantity, self.places = layout, quantity, layout.places
        self.columns = Subjects(layout, quantity)
        self.words, self.texts = self.columns.words, self.columns.texts
        self.named = {role for role in self.places if layout.has(role)}
        self.unnamed = layout.unused()
        self.doubts: list[Doubt] = []

    def free(self, kind: re.Pattern[str] | None = None) -> list[int]:
        """The columns that still have no role, or those of them whose header has a word of this kind."""
        taken = {place for role in self.places.values() for place in role} | {
            one.place for one in self.doubts
        }
        return [
            one for one in self.unnamed if one not in taken and (not kind or kind.search(self.words[one]))
        ]

    def header_has(self, place: int, *kinds: re.Pattern[str]) -> bool:
        return any(kind.search(self.words[place]) for kind in kinds)

    def give(self, role: str, place: int) -> None:
        self.places.setdefault(role, []).append(place)

    def give_if_ours(self, role: str, place: int, *kinds: re.Pattern[str]) -> None:
        is_ours = self.columns.is_ours(place, *kinds)
        if is_ours:
            self.give(role, place)
        elif is_ours is None:
            self.doubts.append(Doubt(role, place))

    def find_parameter_and_value(self) -> None:
        suspects = [
            place
            for place in self.free(says.PARAMETER)
            if not self.columns.subject(place, says.PARAMETER)
            and not self.header_has(place, says.VALUE, says.FLAG, says.LIMIT)
        ]
        if self.layout.has("parameter"):
            suspects = []
        elif not name_rank(self.layout.header("value"), self.quantity):
            others = [place for place in self.free() if not self.header_has(place, PROSE)]
            naming = [
                place for place in suspects + others if any(map(self.is_the_quantity, self.texts[place]))
            ]
            self.places["parameter"] = (naming or suspects)[:1]
            if naming and len(self.texts[naming[0]]) > 1:
                suspects = []
        if self.layout.has("parameter") and not self.layout.has("value"):
            self.places["value"] = self.values()
        self.doubts += [
            Doubt("parameter", one) for one in self.free() if one in suspects and len(self.texts[one]) > 1
        ]

    def is_the_quantity(self, text: str) -> bool:
        stated = self.layout.agency.parameters.get(self.quantity.name, ())
        return plain(text) in map(plain, stated) or name_rank(text, self.quantity) > 0

    def values(self) -> list[int]:
        found = [
            place
            for place in self.free(says.VALUE)
            if not says.is_about_a_value(self.layout.sheet.header[place], self.quantity)
            and not self.header_has(place, IDENTIFIER)
        ]
        numeric = [place for place in found if self.columns.is_numeric[place]] or found
        return [place for place in numeric if not self.columns.subject(place, says.VALUE)] or numeric

    def doubt_an_unnamed_value(self) -> None:
        """A column such as "Result" may hold many parameters, under a header in a language unknown to us."""
        is_unnamed = self.layout.has("value") and not name_rank(self.layout.header("value"), self.quantity)
        if is_unnamed and not self.layout.has("parameter"):
            self.doubts += [
                Doubt("parameter", place) for place in self.free() if self.tells_results_apart(place)
            ]

    def tells_results_apart(self, place: int) -> bool:
        kinds = (says.UNIT, says.DEPTH, says.LAYER, says.FLAG, says.COMMENT, says.SAMPLE_TYPE, IDENTIFIER)
        if self.header_has(place, *kinds) or len(self.texts[place]) < 2:
            return False
        if self.columns.is_numeric[place] and not all(map(str.isdigit, self.texts[place])):
            return False
        if self.columns.decides_the_unit(place):
            return True
        return not self.columns.is_numeric[place] and self.columns.varies_within_a_visit(place)

    def find_units(self) -> None:
        for place in self.free():
            is_named = self.header_has(place, says.UNIT)
            if is_named and self.header_has(place, says.DEPTH):
                if "depth_unit" not in self.named and not self.header_has(place, says.OTHER_DEPTH):
                    self.give("depth_unit", place)
            elif is_named and self.header_has(place, says.LIMIT):
                if "limit_unit" not in self.named and self.columns.is_ours(place, says.UNIT, says.LIMIT):
                    self.give("limit_unit", place)
            elif "unit" in self.named or self.columns.is_numeric[place]:
                continue
            elif self.columns.holds_units(place) or (is_named and self.is_of_the_result(place, says.UNIT)):
                self.give_if_ours("unit", place, says.UNIT)
        if "unit" not in self.named:
            self.doubts += [Doubt("unit", place) for place in self.places.get("unit", [])[1:]]
        if unit_in(self.layout.header("value"), self.quantity):
            self.doubts = [doubt for doubt in self.doubts if doubt.role != "unit"]

    def is_of_the_result(self, place: int, kind: re.Pattern[str]) -> bool:
        """Unlike "Country code", headers such as "Result code" and "Chl-a code" are."""
        return not self.columns.subject(place, kind) or self.columns.names_the_quantity(place, kind)

    def find_limits(self) -> None:
        for place in self.free(says.LIMIT):
            is_numeric = self.columns.is_numeric[place]
            is_question = self.header_has(place, says.FLAG) or "<" in self.layout.sheet.header[place]
            if set(map(plain, self.texts[place])) <= YES | NO and (is_question or not is_numeric):
                self.give_if_ours("quality", place, says.LIMIT, says.FLAG)
            elif is_numeric and "limit" not in self.named and self.columns.is_ours(place, says.LIMIT):
                self.give("limit", place)

    def find_depths(self) -> None:
        if "depth" in self.named:
            return
        found = [
            place
            for place in self.free(says.DEPTH)
            if self.texts[place]
            and not self.header_has(place, says.OTHER_DEPTH, says.UNIT)
            and not says.FLAG.search(BELOW_THE_SURFACE.sub("", self.words[place]))
        ]
        bare = [
            place
            for place in found
            if not self.columns.subject(place, says.DEPTH, BELOW_THE_SURFACE, says.LAYER)
        ]
        sampled = [place for place in bare if re.search("samp|sensor|collect|measur", self.words[place])]
        ours = [place for place in found if self.columns.names_the_quantity(place, says.DEPTH)]
        upper = [place for place in found if self.header_has(place, says.UPPER_END)]
        lower = [place for place in found if self.header_has(place, says.LOWER_END)]
        # Alone, "Bottom depth" and "Max depth" are the lake's. Beside a top or a minimum, they end a sample.
        ends = [place for place in lower if upper or "samp" in self.words[place]]
        # A word such as "Vattendjup" has the depth in it, and may be the water's.
        bare = [place for place in bare if not self.header_has(place, says.WATER)]
        self.places["depth"] = ends + (ours or sampled or bare) + upper
        if not self.layout.has("depth"):
            for place in found + self.free(HEIGHT_OR_PRESSURE):
                is_the_bed = place in lower or self.header_has(place, says.WATER)
                if not is_the_bed or self.columns.varies_within_a_visit(place):
                    self.doubts.append(Doubt("depth", place))
            for place in self.free():
                if not self.header_has(place, IDENTIFIER) and self.columns.descends_like_a_profile(place):
                    self.doubts.append(Doubt("depth", place))

    def find_layers(self) -> None:
        if "layer" in self.named:
            return
        for place in self.free():
            texts = set(map(plain, self.texts[place]))
            has_surface, has_bottom = any(map(SURFACE.search, texts)), any(map(DEEP_LAYER.fullmatch, texts))
            if self.header_has(place, says.FLAG):
                continue
            is_sure = (
                re.fullmatch("((water|depth|sample) )?layer|层次", self.words[place])
                or (self.header_has(place, says.LAYER) and (has_surface or has_bottom))
                or (has_surface and has_bottom and len(texts) <= MOST_LAYERS)
            )
            if is_sure and not self.layout.has("layer"):
                self.give("layer", place)
            elif is_sure or has_bottom or {"s", "b"} <= texts <= {"s", "m", "b"}:
                self.doubts.append(Doubt("layer", place))

    def find_flags(self) -> None:
        for place in self.free():
            texts = [plain(text) for text in self.texts[place]]
            if texts and not (self.columns.is_numeric[place] and _are_measured(texts)):
                self.place_as_flag(place, texts)
        for place in self.places["station"][:1] + self.free(IDENTIFIER):
            if any(
                WARNING.fullmatch(text) or "blank" in text.split() for text in map(words, self.texts[place])
            ):
                self.give("comment", place)

    def doubt_kinds_of_rows(self) -> None:
        """Codes that go with higher and lower values at one visit are layers, fractions or blanks, in any language."""
        if self.layout.has("depth") or self.layout.has("layer") or not self.layout.has("value"):
            return
        for place in self.free():
            is_codes = 2 <= len(self.texts[place]) <= MOST_LAYERS and not self.columns.is_numeric[place]
            if is_codes and not self.header_has(place, PROSE) and self.columns.sorts_a_visits_values(place):
                self.doubts.append(Doubt("sample_type", place))

    def place_as_flag(self, place: int, texts: list[str]) -> None:
        are_codes = all(len(text) <= LONGEST_CODE for text in texts)
        is_remark = self.header_has(place, says.COMMENT) and self.is_of_the_result(place, says.COMMENT)
        is_type = is_remark and "type" in self.words[place].split()
        if self.header_has(place, says.SAMPLE_TYPE) or (
            is_type and (are_codes or any(map(COMMON_CODES[Meaning.BAD].fullmatch, texts)))
        ):
            self.give("sample_type", place)
        elif self.header_has(place, says.FLAG) or self.columns.holds_signs(place):
            self.give_if_ours("quality", place, says.FLAG, says.COMMENT)
        elif is_remark and are_codes and self.words[place] != "code":
            self.give_if_ours("quality", place, says.COMMENT)
        elif any(map(WARNING.search if self.header_has(place, says.COMMENT) else WARNING.fullmatch, texts)):
            if self.columns.is_ours(place, says.COMMENT) is not False:
                self.give("comment", place)
        elif are_codes and not self.columns.is_numeric[place] and self.marks_some_values(place):
            self.doubts.append(Doubt("quality", place))

    def marks_some_values(self, place: int) -> bool:
        """Letters beside some of the values and not others are flags, whatever their header says."""
        if self.header_has(place, says.NOT_OF_THE_RESULT):
            return False
        return place - 1 in self.places.get("value", []) and (self.layout.sheet.cells[place] == "").any()


def _are_measured(numbers: list[str]) -> bool:
    return len(numbers) > MOST_CODES or any(
        re.search(r"\d[.,:/-]\d*[1-9]|[1-9]\d\d", text) for text in numbers
    )
