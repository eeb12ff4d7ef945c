"""The report's words and numbers."""

import calendar
import math
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from chla_cloud.models.guesses import GUESSES

# Each kind's name as a scientist knows it, and what it is.
MODELS = {
    "auto": ("Blended model", "a blend of several regressions of log Chl-a, fitted to the samples"),
    "general": ("General model", "boosted trees, trained on other waters"),
    "general-recalibrated": (
        "General model, recalibrated",
        "a model trained on other waters, with its level and slope fitted to the samples",
    ),
    "gbdt": ("Boosted trees", "gradient-boosted trees of log Chl-a"),
    "gbdt-paper": (
        "Boosted trees (Beibu Gulf)",
        "gradient-boosted trees of Chl-a, with the features and settings of the Beibu Gulf study",
    ),
    "rf": ("Random forest", "a random forest of log Chl-a"),
    "xgboost": ("XGBoost", "XGBoost trees of log Chl-a"),
    "svr": ("Support vectors", "support-vector regression of log Chl-a"),
    "mlp": ("Neural network", "a neural network of log Chl-a"),
    "cnn": (
        "Convolutional network",
        "a convolutional network of log Chl-a, over the clear water round each pixel",
    ),
    "cnn-paper": ("Convolutional network (Hong Kong)", "the convolutional network of the Hong Kong study"),
    "ratio": ("Band ratio", "a regression on a ratio of two bands"),
    "log-ratio": ("Log band ratio", "a regression of log Chl-a on a ratio of two bands"),
    "empirical": ("Best simple regression", "a regression on one feature"),
}
CAUTIONS = {
    "glint": "Some sun glint",
    "near_shore": "Near the shore",
    "high_aerosol": "Thick haze",
    "unlike_training": "A colour that the model never learned from",
    "floating_algae": "Floating scum",
}


def model_name(kind: str) -> str:
    """
    >>> [model_name(kind) for kind in ("rf", "rf (study)", "ndci")]
    ['Random forest', 'Random forest (study)', 'NDCI']
    """
    if kind in GUESSES:
        return f"No satellite: {kind}"
    plain, space, remark = kind.partition(" ")
    return (MODELS[plain][0] if plain in MODELS else plain.upper()) + space + remark


def model_in_words(kind: str, calibrated: bool) -> str:
    if kind in MODELS:
        return MODELS[kind][1]
    if calibrated:
        return f"the regression {kind.upper()}, fitted to the samples"
    return f"the published formula {kind.upper()}"


def split_in_words(split: str) -> str:
    """
    >>> split_in_words("held-out dates")
    'dates that were left out of the fit'
    """
    if split.startswith("held-out "):
        return f"{split.removeprefix('held-out ')} that were left out of the fit"
    return f"samples that were left out of the fit ({split})"


def trend_class(name: str) -> str:
    return name.replace("_", " ")


def bias(percent: float) -> str:
    """The median bias, which is a factor written as a percentage, so that -150 would read as an error.

    >>> [bias(percent) for percent in (12, -25, -145.9, 0.2)]
    ['12% high', '20% low', '59% low', 'none']
    """
    if math.isnan(percent):
        return "–"
    size = round(percent if percent > 0 else 100 - 100 / (1 - percent / 100))
    if not size:
        return "none"
    return f"{size:,}% {'high' if percent > 0 else 'low'}"


def day(time: pd.Timestamp) -> str:
    return f"{time.day} {calendar.month_abbr[time.month]} {time.year}"


def period(days: pd.DatetimeIndex) -> str:
    if len(days) == 1:
        return day(days[0])
    return f"{day(days.min())} to {day(days.max())}, {len(days):,} dates"


def months(numbers: Iterable[int]) -> str:
    return ", ".join(calendar.month_abbr[number] for number in numbers)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def listed(parts: Sequence[str]) -> str:
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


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


def signed(value: float) -> str:
    """A value just beside zero keeps its sign, since that decides whether an interval holds zero.

    >>> [signed(value) for value in (1.26, -0.03, -0.0004, 0)]
    ['+1.3', '−0.03', '−0.00', '0']
    """
    if value == 0:
        return "0"
    return _formatted(value, "+.2f" if abs(value) < 0.05 else "+.1f")


def decimals(value: float) -> str:
    return _formatted(value, "z.2f")


def chance(value: float) -> str:
    return "< 0.001" if value < 0.001 else _formatted(value, ".3f")


def percent(share: float) -> str:
    return "< 0.1%" if 0 < share < 0.001 else _formatted(share, ".1%")


def _formatted(value: float | None, form: str) -> str:
    return "–" if value is None or math.isnan(value) else format(value, form).replace("-", "−")


FILTERS = (
    *(figure, signed, decimals, chance, percent, bias, counted, months, period),
    *(model_name, split_in_words, trend_class, capitalised, distinct, without_folders),
)
