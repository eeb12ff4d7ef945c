"""How much of a real change a model shows, measured on samples that it did not see."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from chla_cloud.stats.censoring import fill_censored

MIN_DATES = 5
MIN_SAMPLES = 6
MIN_PLACES = 3
DATES_A_WAVE = 10  # each wave of the seasonal cycle takes so many dates, up to two waves
WATCHED_BANDS = ("red", "swir16", "blue")


@dataclass(frozen=True)
class Response:
    """The share of a real change, in logarithms, that appears in a model's values.

    With a `slope` of 0.4, water whose Chl-a rises by 10% is mapped as rising by about 4%.

    Attributes
    ----------
    slope, error
        The slope of held-out predictions on measurements, and its standard error.
    spread
        The standard deviation of the slope between waters, if it was not measured over time in this one.
    correlation
        Of those changes. A low one leaves room for noise in the samples, which makes `slope` read low.
    variation
        The standard deviation of the measured changes, in logarithms; 0 if unknown.
    dates, samples, places
        What it was measured on.
    bands, band_errors
        The change in reflectance that comes with a change of 1 in the logarithm of the measurement,
        and its standard error. Algae brighten the red, for example, without any sediment.
    """

    slope: float
    error: float = 0.0
    spread: float = 0.0
    correlation: float = 1.0
    variation: float = 0.0
    dates: int = 0
    samples: int = 0
    places: int = 1
    bands: dict[str, float] = field(default_factory=dict)
    band_errors: dict[str, float] = field(default_factory=dict)

    @property
    def follows_change(self) -> bool:
        """Whether the slope is above zero, with 95% confidence."""
        from scipy.special import stdtrit  # mapping loads this module, and needs no SciPy

        return bool(self.slope > stdtrit(max(self.dates - 2, MIN_DATES - 2), 0.95) * self.error)

    @property
    def relative_error(self) -> float:
        """Of the slope in one water, for a model that follows change."""
        return float(np.hypot(self.error, self.spread) / self.slope)


def measure_response(held_out: pd.DataFrame) -> Response | None:
    """The response in one water, from the changes at each station beside its usual seasons.

    Parameters
    ----------
    held_out
        `predicted` and `measured`, and where known `station`, `date` (the image's), `censored` (true
        where `measured` is a detection limit), and the reflectances `red`, `swir16` and `blue`.

    Returns
    -------
    The response, or None with under six samples. If the stations were visited on under five dates, the
    differences between samples stand in for changes, and `spread` allows for that.
    """
    rows = _usable(held_out)
    if over_time := _over_time(rows):
        return over_time
    logs = _logs(rows)
    if len(rows) < MIN_SAMPLES or np.ptp(logs.measured) == 0:
        return None
    found = _regressed(logs - logs.mean(), np.arange(len(rows)), fitted=1)
    spread = abs(found.slope) * float(np.sqrt(1 - found.correlation**2))
    return replace(found, spread=spread, dates=rows.date.nunique() if "date" in rows else 0)


def general_response(held_out: pd.DataFrame) -> Response | None:
    """The response to expect in a new water, from a table like `measure_response`'s with many a `place`.

    `spread` is how much the places differ beyond their errors. None if under three have five dates.
    """
    found = [own for _, rows in _usable(held_out).groupby("place") if (own := _over_time(rows))]
    if len(found) < MIN_PLACES:
        return None
    dates = np.array([own.dates for own in found])
    slope, error, spread = _pooled([own.slope for own in found], [own.error for own in found], dates)
    bands = {
        band: _pooled([own.bands[band] for own in found], [own.band_errors[band] for own in found], dates)
        for band in WATCHED_BANDS
        if all(band in own.bands for own in found)
    }
    return Response(
        slope=slope,
        error=error,
        spread=spread,
        correlation=float(np.average([own.correlation for own in found], weights=dates)),
        variation=float(np.average([own.variation for own in found], weights=dates)),
        dates=int(dates.sum()),
        samples=sum(own.samples for own in found),
        places=len(found),
        bands={band: mean for band, (mean, _, _) in bands.items()},
        band_errors={band: float(np.hypot(error, spread)) for band, (_, error, spread) in bands.items()},
    )


def _usable(held_out: pd.DataFrame) -> pd.DataFrame:
    return held_out[(held_out.predicted > 0) & (held_out.measured > 0)].reset_index(drop=True)


def _logs(rows: pd.DataFrame) -> pd.DataFrame:
    """The logarithms of both values, beside the bands that every row has."""
    measured = np.log(rows.measured.to_numpy(float))
    if "censored" in rows:
        measured = fill_censored(measured, rows.censored.eq(True).to_numpy(), np.zeros(len(rows), int)).logs
    bands = rows.filter(WATCHED_BANDS).dropna(axis="columns").astype(float)
    return bands.assign(measured=measured, predicted=np.log(rows.predicted.astype(float)))


def _over_time(rows: pd.DataFrame) -> Response | None:
    if "date" not in rows:
        return None
    rows = rows.assign(date=pd.to_datetime(rows.date).dt.normalize(), station=rows.get("station", ""))
    rows = rows[rows.date.notna() & (rows.groupby("station").date.transform("nunique") > 1)]
    dates = rows.date.nunique()
    if dates < MIN_DATES or len(rows) < MIN_SAMPLES:
        return None
    waves = np.arange(1, 1 + min(dates // DATES_A_WAVE, 2))
    angles = 2 * np.pi / 365.25 * rows.date.dt.day_of_year.to_numpy()[:, None] * waves
    logs, cycle = _logs(rows), pd.DataFrame(np.hstack([np.sin(angles), np.cos(angles)]), rows.index)
    changes = logs - logs.groupby(rows.station).transform("mean")
    if len(waves):
        seasons = (cycle - cycle.groupby(rows.station).transform("mean")).to_numpy()
        changes -= seasons @ np.linalg.lstsq(seasons, changes.to_numpy())[0]
    if changes.measured.std() < 1e-6:
        return None
    return _regressed(changes, pd.factorize(rows.date)[0], fitted=1 + 2 * len(waves))


def _regressed(changes: pd.DataFrame, dates: np.ndarray, fitted: int) -> Response:
    """The samples of a date share its weather and its air, so errors come from leaving out each date."""
    measured, count = changes.measured.to_numpy(), int(dates.max()) + 1
    squares = np.bincount(dates, measured**2)
    slopes, errors = {}, {}
    for name in changes.columns.drop("measured"):
        products = np.bincount(dates, measured * changes[name].to_numpy())
        slopes[name] = float(products.sum() / squares.sum())
        without = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-12)
        errors[name] = float(np.sqrt((count - 1) * without.var() * (count - 1) / (count - fitted)))
    slope, error = slopes.pop("predicted"), errors.pop("predicted")
    correlation = slope * measured.std() / max(changes.predicted.to_numpy().std(), 1e-9)
    return Response(
        slope=slope,
        error=error,
        correlation=float(np.clip(correlation, -1, 1)),
        variation=float(measured.std()),
        dates=count,
        samples=len(changes),
        bands=slopes,
        band_errors=errors,
    )


def _pooled(values: list[float], errors: list[float], dates: np.ndarray) -> tuple[float, float, float]:
    """The mean over places, its error, and their spread.

    Weights go by dates: a short record's own error is too uncertain to weigh it by.
    """
    weights = dates / dates.sum()
    mean = weights @ values
    scatter = weights @ (np.array(values) - mean) ** 2 / (1 - weights @ weights)
    between = max(scatter - weights @ np.square(errors), scatter / 4)
    return float(mean), float(np.sqrt(scatter * (weights @ weights))), float(np.sqrt(between))
