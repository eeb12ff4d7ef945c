"""The report's sentences and numbers."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

VERDICTS = ("rising", "falling", "stable", "inconclusive", "too little data")
ZONES_NAMED, NAMED_LETTERS = 3, 60  # in the headline, for each verdict
KINDS_IN_WORDS = {
    "auto": "the average of boosted trees, support vectors and a ridge regression of log Chl-a, imitated by trees.",
    "general": "boosted trees, trained on field spectra from other waters.",
    "general-recalibrated": "a model trained on other waters, with its level and slope fitted to the samples.",
    "gbdt": "gradient-boosted trees of log Chl-a.",
    "gbdt-paper": "gradient-boosted trees of Chl-a, with the features and settings of the Beibu Gulf study.",
    "rf": "a random forest of log Chl-a.",
    "xgboost": "XGBoost trees of log Chl-a.",
    "svr": "support-vector regression of log Chl-a.",
    "mlp": "a neural network of log Chl-a.",
    "cnn": "a convolutional network of log Chl-a, over the clear water round each pixel.",
    "cnn-paper": "the convolutional network of the Hong Kong study.",
}


def kind_in_words(kind: str, calibrated: bool) -> str:
    return KINDS_IN_WORDS.get(kind, "a regression on one feature." if calibrated else "a published formula.")


def headline(verdicts: pd.DataFrame) -> list[str]:
    """
    >>> headline(pd.DataFrame({"zone": ["A", "B", "C"], "verdict": ["rising", "rising", "inconclusive"]}))
    ['Chlorophyll-a is rising in A and B.', 'The record is inconclusive for C.']
    """

    def where(verdict: str) -> str:
        names = verdicts.zone[verdicts.verdict == verdict].tolist()
        if names and len(verdicts) == 1 and re.fullmatch(r"whole area|zone 1", names[0]):
            return "this water"
        if len(names) <= ZONES_NAMED and sum(map(len, names)) < NAMED_LETTERS:
            return _listed(names)
        return f"{len(names)} zone{'s' * (len(names) > 1)}"

    trends = _listed([f"{verdict} in {names}" for verdict in VERDICTS[:3] if (names := where(verdict))])
    sentences = [
        trends and f"Chlorophyll-a is {trends}.",
        (names := where("inconclusive")) and f"The record is inconclusive for {names}.",
        (names := where("too little data")) and f"There is too little data for a trend in {names}.",
    ]
    return list(filter(None, sentences))


def sentence(zone: dict[str, Any]) -> str:
    """A row of the verdicts in plain words."""
    level = f"Chl-a averages {figure(zone['mean'], 2)} mg/m³. " if math.isfinite(zone["mean"]) else ""
    reason = re.sub(r"^changes", "it changes", zone["reason"])
    reason = re.sub(r" \([-+].*?\)", "", reason, count=1) if reason.startswith("it changes") else reason
    return level + re.sub(r"-(?=\d)", "−", reason[0].upper() + reason[1:]) + "."


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def distinct(lists: Iterable[str]) -> list[str]:
    return sorted({entry for listed in lists for entry in listed.split(",") if entry})


def without_folders(text: str) -> str:
    """A report is mailed, and the analyst's folders are nobody's business.

    >>> without_folders("cannot read /home/ann/my bay/B04.tif (gone) from https://host/stac/v1")
    'cannot read B04.tif (gone) from https://host/stac/v1'
    """
    return re.sub(r"(?<![^\s'\"(])(?:[A-Z]:)?[/\\](?:[^/\\:()'\"]*[/\\])+", "", text)


def figure(value: float | None, digits: int = 3) -> str:
    """
    >>> [figure(value) for value in (0.012345, -2.0, 12345.6, float("nan"))]
    ['0.0123', '−2.00', '12,346', '–']
    """
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else digits
    return _formatted(value, f",.{min(max(digits - 1 - magnitude, 0), 4)}f")


def signed(value: float | None) -> str:
    return _formatted(value, "+z.1f")


def decimals(value: float) -> str:
    return _formatted(value, "z.2f")


def chance(value: float) -> str:
    return "< 0.001" if value < 0.001 else _formatted(value, ".3f")


def percent(share: float) -> str:
    return "< 0.1%" if 0 < share < 0.001 else _formatted(share, ".1%")


def _formatted(value: float | None, form: str) -> str:
    return "–" if value is None or math.isnan(value) else format(value, form).replace("-", "−")


FILTERS = {one.__name__: one for one in (figure, signed, decimals, chance, percent, without_folders)}
