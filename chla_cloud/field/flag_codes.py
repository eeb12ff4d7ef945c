"""What the codes in a column of flags or sample types mean. A code is good only if it is known to be."""

import re
from collections.abc import Sequence
from enum import IntEnum

import pandas as pd

from chla_cloud.field.spelling import is_header, matches, plain, words
from chla_cloud.field.values import each
from chla_cloud.job.sample_settings import FlagCodes


class Meaning(IntEnum):
    """Of a row's several flags, the highest counts."""

    GOOD = 0
    BELOW = 1
    ABOVE = 2
    UNKNOWN = 3
    BAD = 4


# These condemn a sample in whatever column they stand, as "bad" and "poor" do not: those may be the lake's class.
CONDEMNED = (
    r"(?:(?:field|lab|laboratory|trip|equipment|method|filter|travel|qc) ?)?(?:blank|spike)(?:[ _#-]*\d+)?"
    r"|rejected|invalid|suspect|questionable|doubtful|contaminated|do not use|discarded|douteux|dudoso"
    r"|rechazad[oa]|descartad[oa]|rejeitad[oa]|rejetee?|verworfen|ungultig"
)
COMMON_CODES = {
    Meaning.GOOD: re.compile(
        r"=|j|ok|okay|(?:probably )?good|pass(?:ed)?|valid(?:ated)?|accept(?:ed|able)|approved|verified|checked"
        r"|reviewed|final|preliminary"
        r"|provisional|estimated?|actual|calculated|measured|detect(?:ed)?|quantified|no flag"
        r"|not flagged|active|total|bon|correcte?|valide|valido|bueno|gut"
        r"|(?:(?:field|lab|laboratory) )?(?:sample|routine|regular|normal|grab|discrete|composite"
        r"|integrated|duplicate|dup"
        r"|replicate|rep|split|primary|original|environmental)(?: sample)?(?: ?\d)?|field|lab"
        r"|(?:(?:surface|sample|lake|sea|fresh|river) ?)?water|lake|reservoir|river|estuary|agua|eau|wasser"
    ),
    Meaning.BELOW: re.compile(
        r"[<≤]=?|u|uj|lt|nd|n\.d\.?|bdl|bql|(?:< ?)?(?:lod|loq|mdl|dl|rl)|left|less than|\*?non.?detect(?:ed)?"
        r"|not detected.*|(?:present )?below.*(?:limit|detection|lod|loq|mdl)|below"
    ),
    Meaning.ABOVE: re.compile(r"[>≥]=?|gt|greater than|(?:present )?above.*(?:quanti\w+ limit|range)|above"),
    Meaning.BAD: re.compile(
        rf"r|3|4|9|(?:probably )?bad|fail(?:ed)?|reject|unusable|missing|outlier|{CONDEMNED}"
        r"|incorrecte?|faux|mauvais|malo|.*\bblank\b.*"
        r"|sediments?|sedimento|soil|tissue|periphyton|ground ?water|effluent"
    ),
}
NO_FLAG = re.compile(r"-*|\.|n\W?a|nan|null|none")
YES, NO = {"1", "1.0", "y", "yes", "t", "true"}, {"0", "0.0", "n", "no", "f", "false"}
# What yes and no mean under a header that asks a question.
QUESTIONS = (
    (r"censor|below|less|\b(non ?detect|nd\b|bdl|lod|loq|mdl)", Meaning.BELOW, Meaning.GOOD),
    (r"reject|suspect|outlier|exclude|omit|invalid|\b(bad|blank|flagged)\b", Meaning.BAD, Meaning.GOOD),
    (r"\bdetect(ed)?\b", Meaning.GOOD, Meaning.BELOW),
    (
        r"\b(valid|ok|good|pass|passed|accepted|approved|usable|used?|included?|keep)\b",
        Meaning.GOOD,
        Meaning.BAD,
    ),
)


def meanings(flags: pd.Series, stated: Sequence[FlagCodes], *, is_comment: bool = False) -> pd.Series:
    """Each cell's meaning. What is `stated` comes first, in its order, and then what most agencies mean."""
    header = str(flags.name)
    tables = [
        one for one in stated if not one.columns or any(is_header(name, header) for name in one.columns)
    ]
    own = _codes_of_the_column(header, {plain(text) for text in flags.unique()})

    def known(code: str) -> Meaning | None:
        for table in tables:
            if (meaning := _stated_meaning(code, table)) is not None:
                return meaning
        if is_comment:
            return _comment_meaning(code)
        if code in own:
            return own[code]
        common = next((meaning for meaning, codes in COMMON_CODES.items() if codes.fullmatch(code)), None)
        return Meaning.GOOD if NO_FLAG.fullmatch(code) else common

    def meaning_of(text: str) -> Meaning:
        code = re.sub(r"(?<=[a-z]{2})\.$", "", " ".join(plain(text).split()))
        if (meaning := known(code)) is not None:
            return meaning
        parts = re.split(r" ?[;,|] ?| ?(?=[\[({])", code)  # "J;U", or "<-3> [GQD]"
        return max(Meaning.UNKNOWN if (meaning := known(part)) is None else meaning for part in parts)

    return each(flags, meaning_of, int)


def _stated_meaning(code: str, table: FlagCodes) -> Meaning | None:
    """A code that is spelled out comes before a pattern."""
    listed = {
        Meaning.BAD: table.bad,
        Meaning.ABOVE: table.above,
        Meaning.BELOW: table.below,
        Meaning.GOOD: table.good,
    }
    for fits in (str.__eq__, matches):
        for meaning, codes in listed.items():
            if any(fits(plain(stated), code) or plain(stated) == f"{code}." for stated in codes):
                return meaning
    return None


def _comment_meaning(text: str) -> Meaning:
    if re.fullmatch(CONDEMNED, text):
        return Meaning.BAD
    if len(text) > 3 and COMMON_CODES[Meaning.BELOW].fullmatch(text) and text != "below":
        return Meaning.BELOW
    return Meaning.UNKNOWN if re.search(rf"\b(?:{CONDEMNED})\b", words(text)) else Meaning.GOOD


def _codes_of_the_column(header: str, codes: set[str]) -> dict[str, Meaning]:
    """Yes, no, 0, 1 and 2 have no one meaning: the header or the column's other codes must give it."""
    if codes - {""} <= YES | NO:
        for pattern, if_yes, if_no in QUESTIONS:
            if re.search(pattern, words(header)):
                return dict.fromkeys(YES, if_yes) | dict.fromkeys(NO, if_no)
        if codes - {""} <= NO and "flag" in words(header):
            return dict.fromkeys(NO, Meaning.GOOD)
    if "1" not in codes:
        return {"0": Meaning.GOOD}
    if codes.isdisjoint({"", "0"}):  # the oceanographers' scale, from 1 for good to 4 for bad
        return dict.fromkeys(("1", "2") if "4" in codes else ("1",), Meaning.GOOD)
    return {}
