"""How well a model did on samples that it had not seen: where, when, and against which guess."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Any, Self

import numpy as np
import pandas as pd

from chla_cloud.models.folds import Fold, groups_of, make_folds
from chla_cloud.models.guesses import CLIMATOLOGY, between_stations, guess_held_out

MIN_GAIN = 0.05  # of the guess's error; less than this is within the noise of the folds
NEW_SAMPLES = "sample"  # what is held out where the model saw none of the rows


@dataclass(frozen=True, kw_only=True)
class Validation(dict[str, Any]):
    """A model's errors on held-out samples. It is empty, and false, for a model that was never tested.

    ``str(validation)`` says it in words, and ``validation["mdsa"]`` reads as ``validation.mdsa``.

    Attributes
    ----------
    n, stations, dates, places : int
        How many samples were tested, and at how many stations, on how many dates, and in how many
        separate waters, as far as the table told.
    mdsa, bias : float
        The median error and its signed counterpart, in percent: "typically off by".
    mae, rmse, mape, r2, slope : float
        The figures that papers give; see `metrics`.
    held_out : str
        What was held out together, such as ``"date"``.
    baseline, baseline_mdsa, beats_baseline
        The best guess that can be made from the same samples without a satellite, its error, and
        whether the model's is at least 5% less.
    same_day_mdsa : float
        The error of interpolating between stations on days that have samples.
    where, bounds
        The water in words, and the west, south, east and north of its stations.
    """

    n: int = 0
    mae: float = nan
    mape: float = nan
    rmse: float = nan
    r2: float = nan
    mdsa: float = nan
    bias: float = nan
    slope: float = nan
    held_out: str = NEW_SAMPLES
    baseline: str = CLIMATOLOGY
    baseline_mdsa: float | None = None
    beats_baseline: bool | None = None
    same_day_mdsa: float | None = None
    skill_in_time: float | None = None
    samples_by_month: Sequence[int] | None = None
    where: str = ""
    bounds: Sequence[float] | None = None
    places: int | None = None
    stations: int | None = None
    dates: int | None = None
    years: Sequence[int] | None = None  # the first and the last

    def __post_init__(self) -> None:
        if self.n:
            self.update({name: getattr(self, name) for name in self.__dataclass_fields__})

    @classmethod
    def of_folds(cls, samples: pd.DataFrame, folds: Sequence[Fold], held_out: str, where: str = "") -> Self:
        """From a held-out table whose `predicted` came from those folds. The guesses get the same folds."""
        samples = _with_known_columns(samples)
        is_tested = np.isfinite(samples.predicted.to_numpy())
        tested = samples[is_tested]
        if tested.empty:
            return cls()
        figures: dict[str, Any] = metrics(tested.predicted.to_numpy(), tested.measured.to_numpy())
        errors = {
            name: metrics(guess[is_tested], tested.measured.to_numpy())["mdsa"]
            for name, guess in guess_held_out(samples, folds).items()
        }
        if errors:
            best = min(errors, key=errors.__getitem__)
            beats = figures["mdsa"] < (1 - MIN_GAIN) * errors[best]
            figures |= {"baseline": best, "baseline_mdsa": errors[best], "beats_baseline": beats}
        return cls(
            **figures,
            **_extent(tested),
            held_out=held_out,
            where=where,
            same_day_mdsa=_same_day_error(tested),
            skill_in_time=skill_in_time(tested),
        )

    @classmethod
    def of_samples(
        cls, samples: pd.DataFrame, *, earlier: pd.DataFrame | None = None, where: str = ""
    ) -> Self:
        """Score samples that the model was not trained on.

        Parameters
        ----------
        samples : DataFrame
            `predicted` and `measured` in mg/m3, and where known `station`, `date`, `lon` and `lat`.
        earlier : DataFrame, optional
            Other samples of this water, with `measured`. The guess without a satellite may use them,
            and the rest of `samples` in turn.
        where : str, optional
            The water's name.

        Examples
        --------
        >>> table = pd.DataFrame({"predicted": [2.0, 4.0, 8.0], "measured": [6.0, 12.0, 24.0]})
        >>> round(Validation.of_samples(table).bias)
        -200
        """
        samples = samples[(samples.measured > 0) & (samples.predicted > 0)]
        if samples.empty:
            return cls()
        both = samples
        if earlier is not None:
            both = pd.concat([samples, earlier[earlier.measured > 0].assign(predicted=nan)])
        padding = 0, len(both) - len(samples)
        tested = [np.pad(fold.held, padding) for fold in make_folds(groups_of(samples))]
        folds = [Fold(~held, held) for held in tested if not held.all()]
        return cls.of_folds(both, folds, NEW_SAMPLES, where)

    @property
    def scope(self) -> str:
        """Which samples were tested, where and when."""
        words = _counted(self.n, "sample")
        if self.stations:
            words += f" from {_counted(self.stations, 'station')}"
        if self.where:
            words += f" in {self.where}"
        elif self.bounds:
            west, south, east, north = self.bounds
            lat, lon = (south + north) / 2, (west + east) / 2
            words += (
                f" near {abs(lat):.2f}°{'S' if lat < 0 else 'N'} {abs(lon):.2f}°{'W' if lon < 0 else 'E'}"
            )
        else:
            words += " in water whose position is not recorded"
        if not self.dates or not self.years:
            return f"{words}, on an unknown number of dates"
        first, last = self.years
        period = f"in {first}" if first == last else f"from {first} to {last}"
        return f"{words}, on {_counted(self.dates, 'date')} {period}"

    def __str__(self) -> str:
        if not self:
            return "It has not been tested on samples."
        how = f"with each {self.held_out} left out of the fit in turn"
        if self.held_out == NEW_SAMPLES:
            how = "none of which it had seen"
        words = f"Tested on {self.scope}, {how}, it is typically off by {self.mdsa:.0f}%."
        if self.baseline_mdsa is None:
            return f"{words} That is too few to compare it with a guess made without the satellite."
        words += (
            f" That {'beats' if self.beats_baseline else 'does NOT beat'} the best guess made without the "
            f"satellite, {self.baseline}, which is off by {self.baseline_mdsa:.0f}%."
        )
        if self.same_day_mdsa is not None and self.beats_baseline and self.same_day_mdsa < self.mdsa:
            words += (
                " On a day that has samples, interpolating between them does better, "
                f"and is off by {self.same_day_mdsa:.0f}%."
            )
        if self.dates == 1:
            words += " One date says nothing of any other day."
        return words


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _with_known_columns(samples: pd.DataFrame) -> pd.DataFrame:
    empty = [
        name for name in ("station", "date", "lon", "lat") if name in samples and samples[name].isna().all()
    ]
    samples = samples.drop(columns=empty).reset_index(drop=True)
    return samples.assign(date=pd.to_datetime(samples.date).dt.normalize()) if "date" in samples else samples


def _extent(samples: pd.DataFrame) -> dict[str, Any]:
    extent: dict[str, Any] = {
        f"{name}s": samples[name].nunique() for name in ("place", "station", "date") if name in samples
    }
    if extent.get("dates"):
        months = samples.date.dt.month.value_counts()
        extent["samples_by_month"] = [int(months.get(month, 0)) for month in range(1, 13)]
        extent["years"] = [samples.date.min().year, samples.date.max().year]
    if "lon" in samples and samples.lon.notna().any():
        corners = samples.lon.min(), samples.lat.min(), samples.lon.max(), samples.lat.max()
        extent["bounds"] = [float(corner) for corner in corners]
    return extent


def _same_day_error(samples: pd.DataFrame) -> float | None:
    """None unless most samples have others of their day."""
    if "date" not in samples or "station" not in samples or samples.station.nunique() < 2:
        return None
    guess = np.full(len(samples), nan)
    for seen, held in make_folds(pd.factorize(samples.station, use_na_sentinel=False)[0], 10):
        guess[held] = np.exp(between_stations(samples[seen], samples[held]))
    return metrics(guess, samples.measured.to_numpy())["mdsa"] if np.isfinite(guess).mean() > 0.5 else None


def metrics(predicted: np.ndarray, measured: np.ndarray) -> dict[str, float]:
    """The papers' figures in mg/m3, then the field's, which are taken on logarithms.

    >>> figures = metrics(np.array([2.0, 4.0, 8.0]), np.array([1.0, 2.0, 4.0]))
    >>> [round(figures[name], 2) for name in ("mae", "mape", "r2", "mdsa", "bias", "slope")]
    [2.33, 100.0, -3.5, 100.0, 100.0, 1.0]
    """
    known = np.isfinite(predicted)
    predicted, measured = predicted[known].astype("float64"), measured[known]
    if not len(measured):
        return {"n": 0}
    error, log_ratio = predicted - measured, np.log(predicted / measured)
    centred = np.log(measured) - np.log(measured).mean()
    middle = np.median(log_ratio)
    figures = {
        "mae": np.abs(error).mean(),
        "mape": 100 * np.abs(error / measured).mean(),
        "rmse": np.sqrt((error**2).mean()),
        "r2": 1 - (error**2).mean() / measured.var() if np.ptp(measured) else 0,
        "mdsa": 100 * np.expm1(np.median(np.abs(log_ratio))),
        "bias": 100 * np.sign(middle) * np.expm1(abs(middle)),
        "slope": centred @ np.log(predicted) / (centred @ centred) if np.ptp(measured) else 0,
    }
    return {"n": len(measured)} | {name: float(value) for name, value in figures.items()}


def interval_factors(predicted: np.ndarray, measured: np.ndarray) -> tuple[float, float] | None:
    """What takes a prediction to the ends of its 90% interval."""
    residuals = np.log(measured / predicted)[np.isfinite(predicted)]
    if len(residuals) < 5:
        return None
    if len(residuals) < 40:  # too few for their tails to be read off
        from scipy import stats

        reach = stats.t.ppf(0.95, len(residuals) - 1) * np.sqrt((residuals**2).mean())
        return float(np.exp(-reach)), float(np.exp(reach))
    low, high = np.exp(np.percentile(residuals, (5, 95), method="weibull"))
    return float(low), float(high)


def skill_in_time(samples: pd.DataFrame) -> float | None:
    """How well the changes at each station are followed, as a correlation. A trend needs this skill."""
    if "station" not in samples:
        return None
    logs = pd.DataFrame(np.log(samples[["predicted", "measured"]]))
    by_station = logs.groupby(samples.station)
    changes = (logs - by_station.transform("mean"))[by_station.measured.transform("size") > 1]
    if len(changes) < 6:
        return None
    return float(changes.predicted.corr(changes.measured)) if changes.std().min() > 1e-9 else 0.0
