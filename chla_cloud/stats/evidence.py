"""What a verdict needs beside the zones' days: the model's standing, and the samples."""

import calendar
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from io import StringIO
from typing import Any, Protocol

import pandas as pd

from chla_cloud.stats.response import Response
from chla_cloud.stats.year_effects import MONTHS

LONGEST_GAP = 2  # months without a matchup that still count as calibrated, as in quarterly sampling
SAMPLE_COLUMNS = ["zone", "station", "time", "chla", "censored"]


class MappingModel(Protocol):
    """What the verdicts need to know of a model."""

    @property
    def response(self) -> Response | None: ...
    @property
    def calibrated(self) -> bool: ...
    @property
    def validation(self) -> Any: ...


@dataclass(frozen=True)
class Standing:
    """Those facts of a model, as plain values."""

    response: Response | None
    calibrated: bool
    months: tuple[int, ...]

    @classmethod
    def of(cls, model: MappingModel) -> "Standing":
        return cls(model.response, model.calibrated, calibrated_months(model))


def with_evidence(
    table: pd.DataFrame, model: MappingModel | None, samples: pd.DataFrame | None
) -> pd.DataFrame:
    """The table, carrying what `zone_trends` takes when it is given no model or samples.

    They go in as text, because pandas copies `attrs` at every step and writes them to Parquet as JSON.
    """
    table = table.copy(deep=False)
    if model:
        table.attrs["model"] = json.dumps(asdict(Standing.of(model)))
    if samples is not None and len(samples):
        table.attrs["samples"] = samples.filter(SAMPLE_COLUMNS).to_json(
            orient="split", index=False, date_format="iso"
        )
    return table


def carried_standing(table: pd.DataFrame) -> Standing | None:
    if "model" not in table.attrs:
        return None
    stored = json.loads(table.attrs["model"])
    response = Response(**stored["response"]) if stored["response"] else None
    return Standing(response, stored["calibrated"], tuple(stored["months"]))


def carried_samples(table: pd.DataFrame) -> pd.DataFrame | None:
    if "samples" not in table.attrs:
        return None
    return pd.read_json(StringIO(table.attrs["samples"]), orient="split", dtype=False)


def calibrated_months(model: MappingModel | None) -> tuple[int, ...]:
    """The months, from 1, that have matchups or lie in a short gap between such; all, if that is not known."""
    counts = (
        model.validation.get("samples_by_month") if model and model.calibrated and model.validation else None
    )
    return with_short_gaps(counts or ())


def with_short_gaps(counts: Iterable[int]) -> tuple[int, ...]:
    """From a count for each month of the year, those that have any or lie in a short gap; all, if none has."""
    sampled = [month for month, count in enumerate(counts) if count]
    months = set(sampled)
    for month, following in zip(sampled, sampled[1:] + sampled[:1], strict=True):
        if (gap := (following - month - 1) % 12) <= LONGEST_GAP:
            months.update((month + 1 + step) % 12 for step in range(gap))
    return tuple(sorted(month + 1 for month in months)) or MONTHS


def months_in_words(months: Sequence[int]) -> str:
    """
    >>> months_in_words([1, 2, 6, 11, 12])
    'Jun, Nov to Feb'
    """
    runs = []
    for first in (month for month in months if (month - 2) % 12 + 1 not in months):
        last = first
        while last % 12 + 1 in months:
            last = last % 12 + 1
        runs.append(" to ".join(calendar.month_abbr[month] for month in dict.fromkeys((first, last))))
    return ", ".join(runs) or "all"
