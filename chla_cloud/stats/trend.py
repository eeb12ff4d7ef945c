"""The trend of every pixel."""

from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd
import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.stats.along_time import along_time, dated, grouped, keep_provenance
from chla_cloud.stats.false_discovery import q_values
from chla_cloud.stats.field_terms import CANNOT_FOLLOW, FIELD_RATES, RATES, UNMEASURED, field_rates
from chla_cloud.stats.kendall import MIN_PAIRS, OUTPUTS, Calendar, kendall_sen
from chla_cloud.stats.response import Response

METHODS = ("seasonal", "seasonal-independent", "original")
STEPS = ("auto", "passes", "monthly", "quarterly", "yearly")
MONTHS_IN = {"monthly": 1, "quarterly": 3, "yearly": 12}
SPARSE = 0.5  # of the months; with fewer, few are seen in two years
MIN_YEARS = 4
SCORES = ("s", "tau", "z")
MAX_STEPS = 12_000  # for the plain test, whose memory goes by their square
CLASSES = (
    "too_little_data",
    "not_significant",
    "obvious_decrease",
    "less_obvious_decrease",
    "no_obvious_change",
    "less_obvious_increase",
    "obvious_increase",
)


def trend(
    values: xr.DataArray,
    *,
    method: str = "seasonal",
    step: str = "auto",
    alpha: float = 0.05,
    classes: tuple[float, float] = (1, 5),
    min_years: int = MIN_YEARS,
) -> xr.Dataset:
    """Sen's slope a year and a Mann-Kendall test along `time`. Lazy in, lazy out.

    This is the plain statistic of the array. A model shows only a part of real change, so pass the
    trend of a mapped cube through `in_field_terms` before you quote a rate.

    Parameters
    ----------
    values
        With a `time` dimension of dates, and any others. Gaps are NaN, and are never filled.
    method
        `seasonal` compares each month's median with the same month of other years, and allows for the
        correlation between months; `seasonal-independent` does not allow for it. `original` compares
        every pair of dates, as the Beibu Gulf study does. Both of those report too many trends.
    step
        Takes `monthly`, `quarterly` or `yearly` medians first. `auto` is `passes` for `original`, and
        else months, or quarters where months are too sparse.
    alpha
        The test's level. Intervals are at `1 - alpha`.
    classes
        The limits of `trend_class`, in % a year.
    min_years
        A pixel with values in fewer calendar years gets NaN.

    Returns
    -------
    `slope` and `percent_per_year` with their intervals, `p_value`, `q_value`, `trend_class` and the
    counts. docs/trends.md describes them. Beside a coordinate named `z`, the score is `z_statistic`.

    Examples
    --------
    >>> time = pd.date_range("2015-01-01", periods=120, freq="MS")
    >>> chla = xr.DataArray(2 * 1.06 ** (np.arange(120) / 12), {"time": time})
    >>> result = trend(chla)
    >>> round(float(result.percent_per_year), 1), CLASSES[int(result.trend_class)]
    (6.0, 'obvious_increase')
    """
    check_test(method, step, alpha, classes)
    values, dates = dated(values)
    pooled = step == "auto" and method != "original" and _months_are_sparse(dates)
    if step == "auto":
        step = "passes" if method == "original" else "quarterly" if pooled else "monthly"
    function = partial(
        kendall_sen,
        calendar=_calendar(dates, method, step),
        covariance=method == "seasonal",
        z=NormalDist().inv_cdf(1 - alpha / 2),
        min_years=min_years,
    )
    taken = {*values.dims, *values.coords}
    if clashes := taken & {*OUTPUTS, "q_value", "trend_class"} - set(SCORES):
        raise InputError(
            f"The array has a coordinate named {clashes.pop()!r}, as one of the results is. Rename it."
        )
    names = [f"{name}_statistic" if name in taken else name for name in OUTPUTS]  # `z` is often the depth
    result = along_time(values, function, len(OUTPUTS)).assign_coords(output=names).to_dataset("output")
    result["n"], result["n_years"] = result.n.astype("int32"), result.n_years.astype("int16")
    result["q_value"] = q_values(result.p_value)
    result["trend_class"] = _classes(result, alpha, classes)
    _describe(result, values.attrs.get("units", "1"), alpha)
    result.attrs = {
        "method": method,
        "step": step,
        "alpha": alpha,
        "class_limits": list(classes),
        "min_years": min_years,
    }
    if (years := dates.year.nunique()) < min_years:
        result.attrs["comment"] = (
            f"Too few years for a trend: the record has {years}, and it takes {min_years}."
        )
    elif pooled:
        result.attrs["comment"] = "Months were pooled into quarters, because under half of them have a pass."
    return keep_provenance(result, values)


def in_field_terms(mapped: xr.Dataset, response: Response | None) -> xr.Dataset:
    """A `cc.trend` of mapped values, as field samples would show it. Lazy in, lazy out.

    Parameters
    ----------
    mapped
        What `cc.trend` gave.
    response
        The model's, `model.response`. None stands for a model that was never tested against samples.

    Returns
    -------
    The same variables, with the rates, their intervals and `trend_class` allowing for the response, and
    `mapped_percent_per_year`, `mapped_slope` and `detectable_percent_per_year`. If the model cannot follow
    change there are no rates, and `trend_class` is 0.
    """
    response, alpha = response or UNMEASURED, mapped.attrs["alpha"]
    converted = xr.apply_ufunc(
        partial(field_rates, response=response, alpha=alpha),
        *(mapped[name] for name in RATES),
        output_core_dims=[()] * len(FIELD_RATES),
        dask="parallelized",
        output_dtypes=[mapped.slope.dtype] * len(FIELD_RATES),
    )
    result = mapped.copy()
    for name, values in zip(FIELD_RATES, converted, strict=True):
        result[name] = mapped.get(name, mapped.percent_per_year).copy(data=values.data)
    for name in RATES:
        result[name].attrs["long_name"] += ", as field samples would show it"
    result.detectable_percent_per_year.attrs["long_name"] = "change that would be found four times in five"
    for name in ("percent_per_year", "slope"):
        result[f"mapped_{name}"] = mapped[name].assign_attrs(long_name=f"{mapped[name].long_name}, as mapped")
    result["trend_class"] = mapped.trend_class.copy(data=_classes(result, alpha, mapped.class_limits).data)
    result.attrs |= {"response": response.slope, "follows_change": int(response.follows_change)}
    if not response.follows_change:
        result.attrs["comment"] = f"There are no rates, because {CANNOT_FOLLOW}."
    return result


def check_test(method: str, step: str, alpha: float, classes: tuple[float, float]) -> None:
    if method not in METHODS:
        raise InputError(f"There is no trend method '{method}'. {suggest(method, METHODS)}")
    if step not in STEPS:
        raise InputError(f"There is no step '{step}'. {suggest(step, STEPS)}")
    if step == "passes" and method != "original":
        raise InputError(
            "A seasonal test compares months or quarters, not passes. Use method `original`, or another step."
        )
    if not 0 < alpha < 1 or not 0 <= classes[0] < classes[1]:
        raise InputError("`alpha` must lie between 0 and 1, and `classes` be two rising limits, like (1, 5).")


def _months_are_sparse(dates: pd.DatetimeIndex) -> bool:
    """Months that never have a pass, such as those under ice, do not count."""
    months = np.unique(12 * dates.year + dates.month)
    possible = np.isin(np.arange(months[0], months[-1] + 1) % 12, months % 12).sum()
    return len(months) < SPARSE * possible


def _calendar(dates: pd.DatetimeIndex, method: str, step: str) -> Calendar:
    days = ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy()
    years = (dates.year - dates.year.min()).to_numpy("int64")
    periods = (dates.month.to_numpy("int64") - 1) // MONTHS_IN.get(step, 12)
    seasons = periods * (method != "original")
    # Passes count as one within the hour: float32 could not tell their times apart.
    _, steps, bounds = grouped(
        np.round(24 * days) if step == "passes" else (seasons * (years.max() + 1) + years) * 12 + periods
    )
    firsts = steps[bounds[:-1]]
    if len(firsts) > MAX_STEPS:
        raise InputError(
            f"{len(firsts)} dates are too many for the original test, whose limit is {MAX_STEPS}. "
            "Use the seasonal one, or `step='monthly'`."
        )
    middles = np.add.reduceat(days[steps], bounds[:-1]) / np.diff(bounds)
    season_bounds = grouped(seasons[firsts])[2]
    lengths = np.diff(season_bounds)
    return Calendar(steps, bounds, season_bounds, middles, years[firsts], int(lengths @ (lengths - 1)) // 2)


def _classes(result: xr.Dataset, alpha: float, limits: tuple[float, float]) -> xr.DataArray:
    classify = partial(_classify, alpha=alpha, limits=limits)
    inputs = result.percent_per_year, result.p_value
    return xr.apply_ufunc(classify, *inputs, dask="parallelized", output_dtypes=["uint8"])


def _classify(
    percent: np.ndarray, p_value: np.ndarray, alpha: float, limits: tuple[float, float]
) -> np.ndarray:
    strength = (np.abs(percent) >= limits[0]).astype("int8") + (np.abs(percent) >= limits[1])
    changed = CLASSES.index("no_obvious_change") + np.where(percent < 0, -strength, strength)
    return np.where(np.isnan(p_value) | np.isnan(percent), 0, np.where(p_value < alpha, changed, 1)).astype(
        "uint8"
    )


def _describe(result: xr.Dataset, units: str, alpha: float) -> None:
    rate, level = f"{units} year-1", f"{100 * (1 - alpha):g}%"
    for name, long_name, unit in (
        ("slope", "Sen slope", rate),
        ("slope_low", f"lower end of the slope's {level} interval", rate),
        ("slope_high", f"upper end of the slope's {level} interval", rate),
        ("percent_per_year", "relative change a year", "percent year-1"),
        ("percent_low", f"lower end of the relative change's {level} interval", "percent year-1"),
        ("percent_high", f"upper end of the relative change's {level} interval", "percent year-1"),
        ("s", "Mann-Kendall score", "1"),
        ("tau", "Kendall's tau", "1"),
        ("z", "standardised score, with continuity correction", "1"),
        ("p_value", "two-sided Mann-Kendall p-value", "1"),
        ("q_value", "Benjamini-Hochberg q-value over all tested pixels", "1"),
        ("n", "values tested", "1"),
        ("n_years", "calendar years with a value", "1"),
    ):
        variable = result[name if name in result.data_vars else f"{name}_statistic"]
        variable.attrs = {"long_name": long_name, "units": unit}
    result.trend_class.attrs = {
        "long_name": "trend class",
        "flag_values": list(range(len(CLASSES))),
        "flag_meanings": " ".join(CLASSES),
        "comment": f"too_little_data: n_years is under min_years, or under {MIN_PAIRS} pairs can be compared.",
    }
