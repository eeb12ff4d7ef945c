"""One table's rows, sifted down to surface readings in the quantity's own unit."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field
from os.path import commonprefix

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.field.flag_codes import Meaning, meanings
from chla_cloud.field.layout import Doubt, Layout
from chla_cloud.field.questions import Questions
from chla_cloud.field.spelling import key, name_rank, plain
from chla_cloud.field.values import decimal_mark, depth_of, each, metres_per, numbers_in, unit_factor, unit_in
from chla_cloud.job.quantities import Quantity
from chla_cloud.job.sample_settings import SampleSettings

log = logging.getLogger(__name__)

BELOW_LIMIT = re.compile(r"(?i)^<|not detected|non.?detect|below|^(?:U|ND|N\.D\.?|BDL|BQL|LOD|LOQ)$")
OVERSHOOT = 1e-9  # 200 cm is within 2 m, whatever the rounding
FEWEST_TO_JUDGE = 3  # samples, for a median
IMPOSSIBLE = "values that no water has"
ROLE_WORDS = {"quality": "a flag", "sample_type": "the sample type"}


@dataclass
class Sieve:
    """The rows still kept, and a count of the others by the first reason that applied."""

    rows: pd.Index
    left_out: Counter[str] = field(default_factory=Counter)

    def drop(self, reason: str, unwanted: pd.Series) -> None:
        mask = unwanted.loc[self.rows].to_numpy(dtype=bool)
        self.left_out[reason] += int(mask.sum())
        self.rows = self.rows[~mask]


@dataclass(frozen=True)
class Sifter:
    """Finds a quantity's readings in tables, and notes what it would have to guess."""

    settings: SampleSettings
    quantity: Quantity
    questions: Questions

    def readings(self, layout: Layout, sieve: Sieve) -> pd.DataFrame:
        """`value`, `censored`, `depth`, `unit` (blank if assumed) and the method's `rank` for the rows that pass."""
        readings = self._sift(layout, sieve)
        for doubt in layout.doubts:
            if self._would_change(layout, doubt, readings):
                self.questions.ask(layout.sheet.name, _question(layout, doubt))
        return readings

    def _would_change(self, layout: Layout, doubt: Doubt, readings: pd.DataFrame) -> bool:
        trial = Sifter(self.settings, self.quantity, Questions())
        try:
            other = trial._sift(layout.believing(doubt), Sieve(layout.sheet.cells.index))
        except InputError:
            return True
        has_unknown_codes = layout.sheet.column(doubt.place).name in trial.questions.codes
        return has_unknown_codes or not other[["value", "censored"]].equals(readings[["value", "censored"]])

    def _sift(self, layout: Layout, sieve: Sieve) -> pd.DataFrame:
        ranks = self._ranks(layout)
        sieve.drop("other pigments or parameters", ranks == 0)
        parameter_rows = sieve.rows

        depths, deepest = _depths(layout, sieve.rows), self.settings.max_depth + OVERSHOOT
        layers = each(layout.text("layer")[sieve.rows], depth_of, float)
        sieve.drop(
            "other depths", (depths > deepest) | (layers == np.inf) | (depths.isna() & (layers > deepest))
        )

        flags = _flags(layout, parameter_rows)
        sieve.drop("bad quality flag", _any_means(Meaning.BAD, flags, sieve.rows))
        rows = sieve.rows
        texts = layout.text("value")[rows]
        mark = decimal_mark(texts, layout.text("lat"), layout.text("lon"), layout.text("depth"))
        values = numbers_in(texts, mark, self.quantity)
        remarks = values["remark"].rename(texts.name)
        flags.append((remarks, meanings(remarks, layout.agency.flags)))
        sieve.drop("bad quality flag", _any_means(Meaning.BAD, flags, rows))

        censored = (
            (values["sign"] == "<")
            | each(texts, BELOW_LIMIT.search, bool)
            | _any_means(Meaning.BELOW, flags, rows)
        )
        limit_texts = layout.text("limit")[rows]
        could_count = (texts != "") | (limit_texts != "") | (not layout.has("value"))
        for codes, meaning in flags:
            unknown = (meaning[sieve.rows] == Meaning.UNKNOWN) & could_count[sieve.rows]
            self.questions.ask_about_codes(codes[sieve.rows][unknown])

        at_limit = censored & ~(values["number"] > 0)
        limits = numbers_in(limit_texts.where(at_limit, ""), mark, self.quantity)
        numbers = values["number"].mask(at_limit, limits["number"])
        sieve.drop("below an unstated detection limit", censored & ~(numbers > 0))
        sieve.drop("no value", numbers.isna())
        sieve.drop(
            "above the method's range", (values["sign"] == ">") | _any_means(Meaning.ABOVE, flags, rows)
        )

        units = self._units(layout, values["unit"], limits["unit"], at_limit)
        # A blank among stated units is unknown; a table that states none is taken to use the usual one.
        is_assumed = bool((units == "").all())
        if is_assumed and len(sieve.rows):
            self._ask_about_noted_units(layout)
        factors = each(units, lambda text: 1.0 if is_assumed else unit_factor(text, self.quantity), float)
        sieve.drop("no unit", factors.isna() & (units == ""))
        sieve.drop("other units", factors.isna())
        sieve.drop("zero or negative", numbers <= 0)
        readings = pd.DataFrame(
            {"value": (numbers * factors).round(9), "censored": censored.astype(bool)}, rows
        )
        return readings.assign(depth=depths[rows], rank=ranks[rows], unit=units).loc[sieve.rows]

    def _ask_about_noted_units(self, layout: Layout) -> None:
        """A title or a footnote such as "All results in mg/L" may or may not be meant for our column."""
        notes = {note: unit_factor(note, self.quantity) for note in layout.sheet.notes}
        others = [note for note, factor in notes.items() if factor > 0 and factor != 1]
        if others:
            self.questions.ask(
                layout.sheet.name,
                f"Column '{layout.header('value')}' states no unit, and a note says '{others[0]}'. "
                f"Give its unit, like `unit: {unit_in(others[0], self.quantity)}`.",
            )

    def _ranks(self, layout: Layout) -> pd.Series:
        chosen = {plain(name) for name in self.settings.parameter}
        codes = {plain(code) for code in layout.agency.parameters.get(self.quantity.name, ())}

        def rank(name: str) -> int:
            if not layout.has("parameter"):
                return 1
            if plain(name) in chosen or (plain(name) in codes and not chosen):
                return name_rank(name, self.quantity) or 3
            return 0 if chosen else name_rank(name, self.quantity)

        return each(layout.text("parameter"), rank, int)

    def _units(
        self, layout: Layout, in_values: pd.Series, in_limits: pd.Series, at_limit: pd.Series
    ) -> pd.Series:
        """The nearer a unit stands to its number, the more it counts."""
        rows, given = in_values.index, self.settings.unit
        in_header = unit_in(layout.header("value"), self.quantity)
        if in_header and given and unit_factor(in_header, self.quantity) != unit_factor(given, self.quantity):
            raise InputError(
                f"`unit` is {given}, but the header is '{layout.header('value')}'. Correct one of them."
            )
        usual = in_header or given or layout.agency.units.get(self.quantity.name, "")
        units = pd.Series(usual, rows, dtype=object)
        for stated in (
            each(layout.text("parameter")[rows], lambda name: unit_in(name, self.quantity)),
            layout.text("unit")[rows],
            in_values,
            pd.Series(unit_in(layout.header("limit"), self.quantity), rows, dtype=object).where(at_limit, ""),
            layout.text("limit_unit")[rows].where(at_limit, ""),
            in_limits,
        ):
            units = stated.where(stated != "", units)
        return units

    def drop_impossible(self, name: str, readings: pd.DataFrame, sieve: Sieve) -> None:
        """Refuse a table whose values cannot be the quantity, and leave out such a year, unit or row of one."""
        quantity, rows = self.quantity, readings.loc[sieve.rows]
        lowest, highest = quantity.plausible_median
        median = rows["value"].median()
        is_rare = median < quantity.rare_median and not self.settings.unit
        if len(rows) >= FEWEST_TO_JUDGE and (is_rare or not lowest <= median <= highest):
            unit = rows["unit"].mode()[0] or quantity.unit
            shown = f"{median:,.0f}" if median > 100 else f"{median:.2g}"
            found = f"Read as {unit}, its {quantity.label} has a median of {shown} {quantity.unit}"
            remedy = "Check the unit in the file and in `unit`, and that this is the right column."
            if lowest <= median <= highest:
                raise InputError(
                    f"{found}, which few waters have. {remedy} If it is right, say `unit: {unit}`."
                )
            raise InputError(f"{found}, which no water has: expected {lowest:g} to {highest:,g}. {remedy}")
        impossible = ~rows["value"].between(*quantity.plausible)
        for groups in [rows["unit"], *([rows["day"].dt.year] if "day" in rows else [])]:
            group = rows["value"].groupby(groups)
            is_judged = group.transform("size") >= FEWEST_TO_JUDGE
            is_apart = ~group.transform("median").between(median / 100, median * 100)
            impossible |= (
                is_judged & is_apart & ~group.transform("median").between(quantity.rare_median, highest)
            )
        if impossible.any():
            row = impossible.idxmax()
            log.warning(
                "%s: left out %d values that no water has, such as %g %s in row %d. Check their unit.",
                *(name, impossible.sum(), rows["value"][row], quantity.unit, row),
            )
        sieve.drop(IMPOSSIBLE, impossible)


def _question(layout: Layout, doubt: Doubt) -> str:
    texts = layout.sheet.column(doubt.place)
    counts = texts[texts != ""].value_counts()
    examples = ", ".join(f"'{text}' ({count})" for text, count in counts.head(6).items())
    name = f"'{texts.name}'" if layout.sheet.header.count(str(texts.name)) == 1 else doubt.place + 1
    return (
        f"Column '{texts.name}' looks like {ROLE_WORDS.get(doubt.role, f'the {doubt.role}')}, and would change the "
        f"result. It holds {examples}. Under `samples`, say `columns: {{{doubt.role}: {name}}}` to use it, "
        f"or `ignore: ['{texts.name}']`."
    )


def _flags(layout: Layout, rows: pd.Index) -> list[tuple[pd.Series, pd.Series]]:
    """Each column of flags, and its meanings."""
    stated = layout.agency.flags
    flags = [(codes[rows], meanings(codes[rows], stated)) for codes in layout.every("quality")]
    for codes in layout.every("sample_type"):
        meaning = meanings(codes[rows], stated)
        # One type throughout, whatever it is called, tells no rows apart.
        flags.append(
            (
                codes[rows],
                meaning.replace(Meaning.UNKNOWN, Meaning.GOOD) if codes[rows].nunique() == 1 else meaning,
            )
        )
    return flags + [
        (texts[rows], meanings(texts[rows], stated, is_comment=True)) for texts in layout.every("comment")
    ]


def _any_means(wanted: Meaning, flags: list[tuple[pd.Series, pd.Series]], rows: pd.Index) -> pd.Series:
    found = pd.Series(False, rows)
    for _, meaning in flags:
        found |= meaning[rows] == wanted
    return found


def _depths(layout: Layout, rows: pd.Index) -> pd.Series:
    """Metres, from the first depth column that a row fills, in the unit of the column that is named most like it."""
    depths = pd.Series(np.nan, rows)
    for texts in layout.every("depth"):
        header = str(texts.name)
        units = max(
            layout.every("depth_unit"),
            key=lambda units: len(commonprefix([key(str(units.name)), key(header)])),  # noqa: RUF071
            default=layout.text("depth_unit"),
        )
        scales = each(units[rows].mask(units[rows] == "", header), metres_per, float)
        # A cell such as "3 ft" has its unit already.
        scales = scales.mask(each(texts[rows], re.compile(r"\d\s*[a-z]{1,6}\W*$").search, bool), 1.0)
        depths = depths.fillna(each(texts[rows], depth_of, float) * scales)
    return depths
