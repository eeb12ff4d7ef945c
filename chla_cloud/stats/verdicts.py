"""Is Chl-a rising in each zone, and how sure is that? The zone's own series is tested: pixels are no votes."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.job.dates import SEASONS
from chla_cloud.stats import checks
from chla_cloud.stats.trend import trend

if TYPE_CHECKING:
    from chla_cloud.models.model import Model

POWER = 0.8
MAX_Q = 0.1  # the share of rising and falling zones that may be false


def zone_trends(
    table: pd.DataFrame,
    *,
    model: "Model | None" = None,
    samples: pd.DataFrame | None = None,
    stable: float = 2,
    seasons: Mapping[str, Sequence[int]] = SEASONS,
    **options: Any,
) -> pd.DataFrame:
    """A row for each zone of a `cc.zonal` table, with its `verdict` and the `reason` for it.

    `stable` is the margin, in % a year, within which the whole interval must lie. `samples` are as
    `cc.read_samples` gives them, with a `zone` column. `options` go to `cc.trend`.
    """
    result = _tested(table.pivot_table("mean", "time", "zone", dropna=False, sort=False), options)
    if samples is not None and len(samples):
        field = _tested(_field_series(samples), options)[
            ["percent_per_year", "percent_low", "percent_high", "p_value"]
        ]
        result = result.join(field.add_prefix("field_"))
    verdicts = []
    for name, days in table.groupby("zone", sort=False):
        zone = result.loc[name]
        verdict, reason = _verdict(zone, options.get("alpha", 0.05), stable)
        if verdict in ("rising", "falling", "stable"):
            days = days.dropna(subset="mean")
            doubts = [
                *checks.instrument_steps(days, stable),
                *(checks.rival_causes(days) if verdict != "stable" else ()),
                *checks.field_disagreement(zone, verdict),
                *checks.model_doubts(days, model.validation if model else {}, seasons),
            ]
            if doubts:
                verdict, reason = "inconclusive", f"it looks {verdict}, but {'; '.join(doubts)}"
        indicative = model is not None and not model.calibrated
        reason += "; indicative only, as the model is uncalibrated" * (
            indicative and verdict != "too little data"
        )
        verdicts.append({"zone": name, "verdict": verdict, "indicative": indicative, "reason": reason})
    return pd.DataFrame(verdicts).join(result, on="zone")


def _tested(series: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """From (time, zone). Dates on which no zone has a value do not count as passes."""
    series = series.dropna(how="all") if series.notna().any(axis=None) else series
    values = xr.DataArray(series.to_numpy("float64"), {"time": series.index.to_numpy()}, ("time", "zone"))
    plain, logs = trend(values, **options), trend(xr.ufuncs.log(values.where(values > 0)), **options)
    table = plain.to_dataframe().set_axis(series.columns)
    table["percent_low"], table["percent_high"] = (
        100 * np.expm1(logs[end].values) for end in ("slope_low", "slope_high")
    )
    z = NormalDist().inv_cdf(1 - plain.alpha / 2)
    error = (logs.slope_high - logs.slope_low).values / (2 * z)
    table["detectable_percent_per_year"] = 100 * np.expm1((z + NormalDist().inv_cdf(POWER)) * error)
    table["step"] = plain.step
    columns = "percent_per_year percent_low percent_high slope slope_low slope_high p_value q_value"
    return table[[*columns.split(), "detectable_percent_per_year", "n", "n_years", "step"]]


def _field_series(samples: pd.DataFrame) -> pd.DataFrame:
    """Each station relative to its own level, so that a change of stations is no trend."""
    # Values under a limit are all tied at the highest one, so that a better method is no trend either.
    limits = samples.chla.where(samples.censored).groupby(samples.zone).transform("max").fillna(0)
    logs = np.log(samples.chla.mask(samples.chla <= limits, limits / 2))
    changes = logs - logs.groupby([samples.zone, samples.station]).transform("mean")
    return np.exp(changes.groupby([samples.time.dt.normalize(), samples.zone]).mean().unstack())


def _verdict(zone: pd.Series, alpha: float, stable: float) -> tuple[str, str]:
    if np.isnan(zone.p_value):
        years = f"{zone.n_years} year{'s' * int(zone.n_years != 1)}"
        return (
            "too little data",
            f"too few years or passes for a trend: {zone.n} value{'s' * int(zone.n != 1)} in {years}"
            if zone.n
            else "no water was seen clear",
        )
    interval = f"{zone.percent_low:+z.1f} to {zone.percent_high:+z.1f}"
    figures = f"changes by {zone.percent_per_year:+z.1f}% a year ({interval})"
    if -stable <= zone.percent_low and zone.percent_high <= stable:
        return "stable", f"{figures}, within {stable:g}%"
    if zone.p_value < alpha and zone.q_value < max(MAX_Q, alpha):
        return "rising" if zone.slope > 0 else "falling", figures
    if zone.p_value < alpha:
        return "inconclusive", f"{figures}, which among so many zones may be chance"
    return (
        "inconclusive",
        f"{figures}; the record can only show {zone.detectable_percent_per_year:.1f}% a year or more",
    )
