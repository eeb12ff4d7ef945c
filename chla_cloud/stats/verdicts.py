"""Is Chl-a rising in each zone, and how sure is that? The zone's own series is tested: pixels are no votes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError
from chla_cloud.job.dates import SEASONS
from chla_cloud.stats.checks import Cause, Checks, Doubt
from chla_cloud.stats.evidence import (
    MappingModel,
    Standing,
    carried_samples,
    carried_standing,
    months_in_words,
    with_short_gaps,
)
from chla_cloud.stats.false_discovery import MAX_Q
from chla_cloud.stats.field_terms import (
    CANNOT_FOLLOW,
    FIELD_RATES,
    RATES,
    UNMEASURED,
    field_rates,
)
from chla_cloud.stats.response import Response
from chla_cloud.stats.trend import MIN_YEARS, MONTHS_IN, check_test
from chla_cloud.stats.year_effects import MONTHS
from chla_cloud.stats.zone_months import ZoneMonths, sample_months
from chla_cloud.stats.zone_tests import ZoneTest

SAMPLED_SHARE = 0.6  # of the record's years, for samples to speak for it
FIRM = ("rising", "falling", "stable")
PERCENTS = ["percent_per_year", "percent_low", "percent_high"]


class Finding(NamedTuple):
    """What one source says of a zone."""

    verdict: str
    reason: str
    cause: str = ""  # why it is not firm
    rests_on: str = ""  # if it is


def zone_trends(
    table: pd.DataFrame,
    *,
    model: MappingModel | None = None,
    samples: pd.DataFrame | None = None,
    stable: float = 2,
    seasons: Mapping[str, Sequence[int]] = SEASONS,
    method: str = "seasonal",
    step: str = "auto",
    alpha: float = 0.05,
    classes: tuple[float, float] = (1, 5),
    min_years: int = MIN_YEARS,
) -> pd.DataFrame:
    """Each zone's trend, with a `verdict`, the `reason` for it, and what it `rests_on`.

    Parameters
    ----------
    table
        As `cc.zonal` gives it. The columns `zone`, `time` and `mean` are enough; the checks need its others.
    model
        The model that made the values, if the table does not carry it. With a model, rates are those that
        field samples would show, and only its calibrated months are judged. Without, they are as mapped.
    samples
        As `cc.read_samples` gives them, with a `zone` column. Where those of the table's years settle a
        zone's trend, they decide.
    stable
        The margin, in % a year, within which the whole interval must lie.
    seasons
        The months of each season. One that moves is named, and its zone is not stable.
    method
        `seasonal` tests the years' levels beside a seasonal cycle. The other two are those of `cc.trend`.
    step, alpha, classes, min_years
        As for `cc.trend`.

    Returns
    -------
    A row for each zone. docs/trends.md describes the columns.

    Examples
    --------
    >>> time = pd.date_range("2015-01-01", periods=120, freq="MS")
    >>> table = pd.DataFrame({"zone": "bay", "time": time, "mean": 2 * 1.06 ** (np.arange(120) / 12)})
    >>> zone = zone_trends(table).iloc[0]
    >>> zone.verdict, round(float(zone.percent_per_year), 1)
    ('rising', 6.0)
    """
    check_test(method, step, alpha, classes)
    if missing := [name for name in ("zone", "time", "mean") if name not in table]:
        raise InputError(f"The table has no column {', '.join(missing)}. Give one that `cc.zonal` made.")
    if table.empty:
        raise InputError("The table has no rows. Give one that `cc.zonal` made.")
    standing = Standing.of(model) if model else carried_standing(table)
    samples = carried_samples(table) if samples is None else samples
    response, months = (standing.response or UNMEASURED, standing.months) if standing else (None, MONTHS)
    test = ZoneTest(method, step, alpha, min_years, stable, classes[0], seasons)

    zones, names = pd.factorize(table.zone, use_na_sentinel=False)
    times = _times(table.time, "table")
    if times.hasnans:
        raise InputError(f"{times.isna().sum()} rows of the table have no time. Give them one, or drop them.")
    satellite, findings = _satellite(table, times, zones, len(names), test, response, months)
    result = satellite.assign(zone=np.asarray(names), months=months_in_words(months))
    if samples is not None and len(samples):
        result, findings = _with_samples(result, findings, _during(samples, times), test)

    result[list(Finding._fields)] = pd.DataFrame(findings).astype(str)
    result["indicative"] = bool(standing and not standing.calibrated) & ~result.rests_on.str.contains(
        "samples"
    )
    result["response"] = standing.response.slope if standing and standing.response else np.nan
    result["reason"] += _notes(result, standing, months_in_words(months))
    first = ["zone", "verdict", "indicative", "reason", "rests_on", "cause", "looks", *PERCENTS]
    return result[first + [name for name in result if name not in (*first, "yearly_mean")]]


def _times(column: pd.Series, owner: str) -> pd.DatetimeIndex:
    """Numbers and texts such as 03/04/2021 would be misread, so they are refused."""
    if not pd.api.types.is_numeric_dtype(column):
        with suppress(ValueError, TypeError):
            return pd.DatetimeIndex(pd.to_datetime(column, format="ISO8601"))
    raise InputError(
        f"The `time` of the {owner} must be dates, or texts like 2021-06-30, and it begins with "
        f"{column.iloc[0]}. Convert it with `pd.to_datetime` and its `format`."
    )


def _concentrations(table: pd.DataFrame) -> np.ndarray:
    """A retrieval may stray a little under zero. Anomalies, logarithms and -999 have no rate in per cent."""
    try:
        values = table["mapped_mean" if "mapped_mean" in table else "mean"].to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The table's `mean` must be numbers, or NaN where there is none: {error}."
        ) from None
    negative, positive = values[values < 0], values[values > 0]
    if len(negative) and (3 * len(negative) > len(positive) or -negative.min() > positive.max()):
        raise InputError(
            f"The table's `mean` has {len(negative):,} negative values, down to {negative.min():.4g}. Give "
            "concentrations, with NaN where there is none. `cc.trend` takes anomalies and logarithms too."
        )
    return values


def _during(samples: pd.DataFrame, times: pd.DatetimeIndex) -> pd.DataFrame:
    """The samples of the record's years. Those of other years say nothing of its trend."""
    if missing := [name for name in ("zone", "time", "chla") if name not in samples]:
        raise InputError(
            f"The samples have no column {', '.join(missing)}. Give each sample its zone, time and chla."
        )
    samples = samples.assign(time=_times(samples.time, "samples"))
    return samples[samples.time.dt.year.between(times.min().year, times.max().year)]


def _satellite(
    table: pd.DataFrame,
    times: pd.DatetimeIndex,
    zones: np.ndarray,
    count: int,
    test: ZoneTest,
    response: Response | None,
    months: Sequence[int],
) -> tuple[pd.DataFrame, list[Finding]]:
    """The figures and the finding of each zone's mapped series."""
    values = _concentrations(table)
    places = ZoneMonths.of(zones, times, count)
    is_ever_positive = np.bincount(zones, values > 0, count) > 0  # zeros throughout are a fill, as over land
    used = np.isfinite(values) & np.isin(places.months % 12 + 1, months) & is_ever_positive[zones]
    all_zones, zones, values = zones, zones[used], values[used]
    places = replace(places, zones=zones, months=places.months[used])
    daily = np.log(_above_zero(values, zones, count))
    logs = places.mean(daily)

    if test.method == "seasonal":
        pooled = places.pooled(MONTHS_IN.get(test.step, 1)).mean(places.tamed(daily))
        mapped = test.by_years(pooled, MONTHS if test.step in ("quarterly", "yearly") else months)
    else:
        days, dates = pd.factorize(times)
        cells, size = days[used] * count + zones, len(dates) * count
        with np.errstate(invalid="ignore"):  # rows that share a zone and a time are averaged
            series = (np.bincount(cells, values, size) / np.bincount(cells, minlength=size)).reshape(
                -1, count
            )
        mapped = test.by_ranks(xr.DataArray(series, {"time": dates}, ("time", "zone")), logs)
    rates = field_rates(*mapped[list(RATES)].to_numpy().T, response=response, alpha=test.alpha)
    result = mapped.assign(**dict(zip(FIELD_RATES, rates, strict=True)))
    result = result.join([mapped[PERCENTS].add_prefix("mapped_"), test.parts_of_the_year(logs, response)])

    findings = [_finding(zone, test) for zone in result.itertuples()]
    for zone, reason in _why_no_values(table, all_zones, count).items():
        if findings[zone].cause == Cause.NO_WATER:
            findings[zone] = findings[zone]._replace(reason=reason)
    result["looks"] = [finding.verdict for finding in findings]
    margin = np.log1p(test.stable / 100) * (response.slope if response else 1)
    checks = Checks(table, used, places, logs, result.looks.eq("stable").to_numpy(), margin, response)
    doubts: dict[int, list[Doubt]] = defaultdict(list)
    for doubt in checks.doubts():
        if findings[doubt.zone].verdict in FIRM:
            doubts[doubt.zone].append(doubt)
    for zone, own in doubts.items():
        reason = f"it looks {findings[zone].verdict}, but {'; '.join(doubt.words for doubt in own)}"
        findings[zone] = Finding("inconclusive", reason, own[0].cause)
    result["checks"] = [
        ", ".join(name for name, ran in checks.ran.items() if ran[zone]) for zone in range(count)
    ]
    return result, findings


def _why_no_values(table: pd.DataFrame, zones: np.ndarray, count: int) -> dict[int, str]:
    """The reason for each zone of which some water was seen, should it have no value to test."""
    reasons = {
        "valid_fraction": "too little of its water was seen clear on any one pass",
        "mean": "its water was seen only outside the calibrated months",
    }
    return {
        int(zone): reason
        for column, reason in reasons.items()
        if column in table
        for zone in np.flatnonzero(
            np.bincount(zones, table[column].to_numpy(float, na_value=np.nan) > 0, count)
        )
    }


def _above_zero(values: np.ndarray, zones: np.ndarray, count: int) -> np.ndarray:
    """A value of zero or less has no logarithm, and counts as the zone's least that has one."""
    if (values > 0).all():
        return values
    least = np.full(count, np.inf)
    np.minimum.at(least, zones[values > 0], values[values > 0])
    return np.maximum(values, np.where(np.isinf(least), 1, least)[zones])


def _finding(zone: Any, test: ZoneTest) -> Finding:
    """From a row of figures, before the checks."""
    if not zone.n:
        return Finding("too little data", "no water was seen clear", Cause.NO_WATER)
    if np.isnan(zone.p_value):
        found = f"{_counted(zone.n, 'value')} in {_counted(zone.n_years, 'year')}"
        return Finding("too little data", f"too few years or passes for a trend: {found}", Cause.SHORT_RECORD)
    if np.isnan(zone.percent_per_year):
        return Finding("inconclusive", CANNOT_FOLLOW, Cause.CANNOT_FOLLOW)

    figures = f"it changes by {_rate_in_words(zone)}"
    within = -test.stable <= zone.percent_low and zone.percent_high <= test.stable
    if zone.moving_season:
        figures += f", and {zone.moving_season} changes by {zone.season_percent_per_year:+z.1f}% a year"
    elif within and abs(zone.yearly_mean) > test.stable:
        figures += f", and the yearly mean by {zone.yearly_mean:+z.1f}% a year"
    elif within:
        return Finding("stable", f"{figures}, within {test.stable:g}%", rests_on="satellite")

    changes = zone.p_value < test.alpha and abs(zone.percent_per_year) >= test.least_change
    if changes and zone.q_value < max(MAX_Q, test.alpha):
        return Finding("rising" if zone.percent_per_year > 0 else "falling", figures, rests_on="satellite")
    if within:
        return Finding("inconclusive", figures, Cause.SEASON)
    if zone.p_value < test.alpha and not changes:
        return Finding("inconclusive", f"{figures}, which may be too slight to matter", Cause.NOISE)
    if changes:
        return Finding(
            "inconclusive", f"{figures}, which among so many zones may be chance", Cause.MANY_ZONES
        )
    limit = f"the record can only show {zone.detectable_percent_per_year:.1f}% a year or more"
    return Finding("inconclusive", f"{figures}; {limit}", Cause.NOISE)


def _with_samples(
    result: pd.DataFrame, findings: list[Finding], samples: pd.DataFrame, test: ZoneTest
) -> tuple[pd.DataFrame, list[Finding]]:
    """Samples that settle a zone's trend decide it. Those that do not may still put the satellite's in doubt."""
    logs, kept, spans = sample_months(samples, pd.Index(result.zone))
    field = test.by_years(logs, MONTHS, kept).join(test.parts_of_the_year(logs, None))
    rates = field_rates(*field[list(RATES)].to_numpy().T, response=None, alpha=test.alpha)
    field["detectable_percent_per_year"] = rates[-1]
    field["throughout"] = spans + 1 >= np.maximum(SAMPLED_SHARE * result.n_years, test.min_years)
    field["months"] = [months_in_words(with_short_gaps(own)) for own in np.isfinite(logs).any(axis=1)]

    findings, tested = findings.copy(), field.p_value.notna()
    for zone, sampled, mapped in zip(
        np.flatnonzero(tested), field[tested].itertuples(), result[tested].itertuples(), strict=True
    ):
        findings[zone] = _weighed(findings[zone], mapped, sampled, test)

    result = result.join(field[[*PERCENTS, "p_value"]].add_prefix("field_"))
    decided = np.array([finding.rests_on == "samples" for finding in findings])
    for name in (*FIELD_RATES, "months"):
        result[name] = np.where(decided, field[name], result[name])
    for name in ("moving_season", "season_percent_per_year"):
        result[name] = np.where(decided & field.moving_season.ne(""), field[name], result[name])
    return result, findings


def _weighed(satellite: Finding, mapped: Any, sampled: Any, test: ZoneTest) -> Finding:
    """From the satellite's finding, and the rows of figures of both."""
    own, rate = _finding(sampled, test), _rate_in_words(sampled)
    # A few samples a year can miss a season that the satellite sees move.
    misses_season = own.verdict == "stable" and mapped.moving_season and mapped.looks == satellite.verdict
    if own.verdict in FIRM and sampled.throughout and not misses_season:
        if own.verdict == satellite.verdict:
            reason = f"{satellite.reason}; the samples agree, at {rate}"
            return Finding(own.verdict, reason, rests_on="satellite and samples")
        when = "" if sampled.months == "all" else f" of {sampled.months}"
        reason = f"by the samples{when}, {own.reason}; by the satellite alone, {satellite.reason}"
        return Finding(own.verdict, reason, rests_on="samples")

    if sampled.throughout and not misses_season:
        disagree = not sampled.percent_low <= mapped.percent_per_year <= sampled.percent_high
    else:  # other years or seasons may have had another trend
        disagree = sampled.percent_high < mapped.percent_low or sampled.percent_low > mapped.percent_high
    if disagree and satellite.verdict in FIRM and own.verdict != satellite.verdict:
        reason = f"it looks {satellite.verdict}, but the field samples disagree, at {rate}"
        return Finding("inconclusive", reason, Cause.SAMPLES)
    return satellite


def _notes(result: pd.DataFrame, standing: Standing | None, months: str) -> pd.Series:
    """What a reader must know beside the reason of a zone that the satellite's series could be tested in."""
    notes = pd.Series("", result.index)
    tested = result.p_value.notna() & result.rests_on.ne("samples") & result.cause.ne(Cause.CANNOT_FOLLOW)
    notes[tested & result.months.ne("all")] += f"; judged on the calibrated months, {months}"
    if standing is None:
        notes[tested] += "; the rate is as mapped, as the model is not known"
    elif standing.response is None:
        notes[tested] += "; the model's response to change was never measured, so a usual one is assumed"
    notes[tested & result.checks.eq("")] += "; no check for other causes could run"
    notes[tested & result.indicative] += "; indicative only, as the model is uncalibrated"
    return notes


def _rate_in_words(zone: Any) -> str:
    return f"{zone.percent_per_year:+z.1f}% a year ({zone.percent_low:+z.1f} to {zone.percent_high:+z.1f})"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
