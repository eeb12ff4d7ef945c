"""What else could have made a zone's trend. Each check gives a reason to doubt it, or nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from chla_cloud.models.validation import MIN_TIME_SKILL

LEVEL = 0.05
MIN_MONTHS = 8  # on each side of a change
MAX_UNLIKE = 0.25
# Column: its name, and the least change over the record that matters.
RIVALS = {
    "swir16": ("glint or haze (swir16)", 0.003),
    "red": ("sediment (red reflectance)", 0.002),
    "dry_fraction": ("the wet area", 0.05),
}
AS_WELL = 1.25  # times the squared error of the fit by time
SEDIMENT_PACE = 1 / 3  # of Chl-a's relative change; algae alone move the red by less


class Fit(NamedTuple):
    coefficients: np.ndarray
    p_values: np.ndarray
    squares: float


def _regress(target: pd.Series, *terms: pd.Series) -> Fit:
    """Monthly values on a seasonal cycle and these terms, with errors widened for persistence."""
    angle = 2 * np.pi * target.index.month.to_numpy()[:, None] / 12 * np.arange(1, 3)
    design = np.column_stack([*terms, np.ones(len(target)), np.sin(angle), np.cos(angle)])
    inverse = np.linalg.pinv(design)
    coefficients = inverse @ target.to_numpy()
    residuals = target.to_numpy() - design @ coefficients
    squares = max(float(residuals @ residuals), 1e-12)
    # Fitting takes some persistence out of the residuals; the second term puts it back.
    persistence = np.clip(residuals[1:] @ residuals[:-1] / squares + 4 / len(target), 0, 0.9)
    effective = (1 - persistence) / (1 + persistence)
    freedom = max(len(target) - design.shape[1], 1)
    errors = np.sqrt(squares / freedom / effective * (inverse**2).sum(axis=1))[: len(terms)]
    p_values = 2 * stdtr(
        max(freedom * effective, 2), -np.abs(coefficients[: len(terms)]) / np.maximum(errors, 1e-30)
    )
    return Fit(coefficients[: len(terms)], p_values, squares)


def _monthly(days: pd.DataFrame, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    table = pd.DataFrame({"chla": np.log(days["mean"].clip(lower=1e-6))} | dict(columns)).astype(float)
    months = table.groupby(days.time.dt.to_period("M")).mean().dropna()
    return months.assign(years=months.index.year + months.index.month / 12 - days.time.dt.year.min())


def instrument_steps(days: pd.DataFrame, margin: float) -> Iterator[str]:
    """A step that goes with a platform or a processing baseline, and that makes or hides the trend."""
    changes: dict[str, pd.Series] = {}
    if "platform" in days:
        names = sorted({name for names in days.platform.unique() for name in names.split(",")})
        changes |= {
            f"passes of {name}": days.platform.str.contains(name, regex=False)
            for name in names[1:] + names[:1] * (len(names) > 2)
        }
    if "baseline" in days:
        changes |= {
            f"baseline {name} and later": days.baseline >= name for name in sorted(days.baseline.unique())[1:]
        }
    found = []
    for name, marked in changes.items():
        months = _monthly(days, {"marked": marked})
        if min((months.marked > 0).sum(), (months.marked < 1).sum()) >= MIN_MONTHS:
            alone, both = (
                _regress(months.chla, months.years),
                _regress(months.chla, months.years, months.marked),
            )
            shift = abs(both.coefficients[0] - alone.coefficients[0])
            if both.p_values[1] < LEVEL / len(changes) and shift > max(
                abs(alone.coefficients[0]) / 2, margin / 200
            ):
                found.append(
                    (
                        both.p_values[1],
                        f"values step by {100 * np.expm1(both.coefficients[1]):+.0f}% with {name}",
                    )
                )
    yield from (reason for _, reason in sorted(found)[:1])


def rival_causes(days: pd.DataFrame) -> Iterator[str]:
    """Something that has a trend of its own, and fits the series as well as time does or takes half its trend."""
    for column, (name, least) in RIVALS.items():
        if column not in days or len(months := _monthly(days, {"rival": days[column]})) < 2 * MIN_MONTHS:
            continue
        own, by_time = _regress(months.rival, months.years), _regress(months.chla, months.years)
        if own.p_values[0] >= LEVEL or abs(own.coefficients[0]) * np.ptp(months.years) < least:
            continue
        if column == "red" and abs(own.coefficients[0]) < SEDIMENT_PACE * abs(
            by_time.coefficients[0] * months.rival.mean()
        ):
            continue
        left = _regress(months.chla, months.years, months.rival).coefficients[0] / by_time.coefficients[0]
        if left < 0.5 or _regress(months.chla, months.rival).squares <= AS_WELL * by_time.squares:
            yield f"{name} changed too, and explains the trend as well"


def field_disagreement(zone: Mapping[str, Any], verdict: str) -> Iterator[str]:
    """A model flattens trends, so a steeper one of the same sign in the samples is agreement."""
    if not np.isfinite(zone.get("field_p_value", np.nan)):
        return
    field = (
        ("rising" if zone["field_percent_per_year"] > 0 else "falling")
        if zone["field_p_value"] < LEVEL
        else None
    )
    apart = (
        zone["field_percent_high"] < zone["percent_low"] or zone["field_percent_low"] > zone["percent_high"]
    )
    if field != verdict and (apart or (field and verdict != "stable")):
        yield f"the field samples disagree, at {zone['field_percent_per_year']:+z.1f}% a year"


def model_doubts(
    days: pd.DataFrame, validation: Mapping[str, Any], seasons: Mapping[str, Sequence[int]]
) -> Iterator[str]:
    skill = validation.get("skill_in_time")
    if skill is not None and skill < MIN_TIME_SKILL:
        yield f"the model does not follow changes in time at the stations (r = {skill:.2f})"
    elif skill is None and validation.get("beats_baseline") is False:
        yield "the model does not beat a guess made without the satellite"
    if by_month := validation.get("samples_by_month"):
        untested = [
            name
            for name, months in seasons.items()
            if days.time.dt.month.isin(months).any() and not any(by_month[month - 1] for month in months)
        ]
        if untested:
            yield f"the model has no matchups in {', '.join(untested)}"
    if "unlike_training" in days and (share := days.unlike_training.mean()) > MAX_UNLIKE:
        yield f"{share:.0%} of the pixels are unlike the training data"
