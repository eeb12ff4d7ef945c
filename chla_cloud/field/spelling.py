"""Headers and codes, however they are capitalised, accented or punctuated."""

import re
import unicodedata
from functools import lru_cache

from chla_cloud.job.quantities import CHLA, Quantity

NOT_A_MEASUREMENT = re.compile(r"\b(ratio|sd|std|stdev|stddev|deviation|error|uncertainty|log\d*|ln)\b")


def plain(text: str) -> str:
    """Lower case, without accents."""
    letters = unicodedata.normalize("NFKD", text)
    return "".join(char for char in letters if not unicodedata.combining(char)).casefold()


@lru_cache(maxsize=8192)
def words(text: str) -> str:
    """Plain words, split at punctuation and where a capital begins one.

    >>> words("Résultat : Code_paramètre"), words("resultBelowLOQValue")
    ('resultat code parametre', 'result below loq value')
    """
    split = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return re.sub(r"[\W_]+", " ", plain(split)).strip()


def without_brackets(header: str) -> str:
    return re.sub(r"[(\[（].*", "", header)


def key(header: str) -> str:
    """Only the letters and digits."""
    return words(header).replace(" ", "")


def matches(pattern: str, text: str) -> bool:
    """Whether a text is the pattern, in which * stands for anything unless it is all that there is."""
    if "*" not in pattern or not pattern.strip("*"):
        return pattern == text
    first, *middle, last = pattern.split("*")
    if not text.startswith(first):
        return False
    rest = text[len(first) :]
    for part in middle:
        if part not in rest:
            return False
        rest = rest.split(part, 1)[1] if part else rest
    return rest.endswith(last)


def is_header(name: str, header: str) -> bool:
    """Whether a name, which may hold *, means this header, with or without its brackets.

    >>> is_header("sampling depth", "SamplingDepth (m)"), is_header("*comment*", "Result_Comments")
    (True, True)
    """
    pattern = "*".join(map(key, name.split("*")))
    if not key(name):
        return name == header
    return matches(pattern, key(header)) or matches(pattern, key(without_brackets(header)))


def name_rank(name: str, quantity: Quantity = CHLA) -> int:
    """0 for another quantity; of two measures of one sample, the higher rank is kept.

    >>> [name_rank(name) for name in ("Chlorophyll b", "Chl (probe)", "Chl-a, uncorrected", "CHLOROA")]
    [0, 1, 2, 3]
    """
    text = words(re.sub(r"(?i)(?<=[a-z])(?=[uµμm]g|rfu)|(?<=chla)", " ", name)).replace("α", "a")
    is_relative = re.search(quantity.other_names, text) or NOT_A_MEASUREMENT.search(text)
    if is_relative or not re.search(quantity.names, text):
        return 0
    return next((rank for pattern, rank in quantity.methods if re.search(pattern, text)), 3)
