"""The report's figures, one at a time."""

import os

import numpy as np
import shapely
import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.job import Job
from chla_cloud.job.vectors import job_zones
from chla_cloud.products.assessing import assess
from chla_cloud.products.calibration import Calibration
from chla_cloud.products.run import Run
from chla_cloud.report import colours
from chla_cloud.report.charts import draw_series
from chla_cloud.report.layers import CHLA_UNIT, Atlas, Layer, pass_layer, thinned, trend_layer
from chla_cloud.report.maps import draw_map
from chla_cloud.report.page import result_figures
from chla_cloud.report.picture import Picture
from chla_cloud.stats.geography import Geography
from chla_cloud.store.csv_files import read_table
from chla_cloud.store.cube import Cube
from chla_cloud.store.places import place_of
from chla_cloud.store.zarr_layout import CUBE, TREND, ZONE_DAYS

OF_SAMPLES = ("predicted", "spectra", "shap")
MAX_PANELS = 16


def plot(
    source: Job | str | os.PathLike[str] | xr.Dataset | xr.DataArray,
    figure: str = "mean",
    *,
    zone: str | None = None,
) -> Picture:
    """A matplotlib figure of a job's or an output folder's results, or of your own.

    `figure` is mean, seasons, trend, classes, bloom, count, passes or masks; for a job with samples
    also predicted, spectra or shap. With `zone`, it is that zone's series.

    Your own is a map of Chl-a with at most one more dimension, a day of `cc.open_cube` or
    `cc.predict`, or the result of `cc.trend`, `cc.seasons` or `cc.summary`.
    """
    if isinstance(source, xr.Dataset | xr.DataArray):
        return _plot_own(source)
    folder = source.folder if isinstance(source, Job) else place_of(source)
    if not (folder / TREND).exists():
        raise InputError(f"{folder} holds no results. Run `cc.run(job)` first.")
    atlas = Atlas(folder)
    if zone is not None:
        return _plot_zone(source, atlas, zone)
    if figure in OF_SAMPLES and isinstance(source, Job):
        with Run(source) as run:
            return assess(Calibration(run), Cube(folder / CUBE).model()).figures()[figure]()
    drawers = result_figures(atlas)
    if figure not in drawers:
        known = [*drawers, *OF_SAMPLES * isinstance(source, Job)]
        raise InputError(f"There is no figure '{figure}' of this. {suggest(figure, known)}")
    return drawers[figure]()


def _plot_zone(source: object, atlas: Atlas, zone: str) -> Picture:
    days, samples = read_table(atlas.folder / ZONE_DAYS), None
    if zone not in set(days.zone):
        raise InputError(f"There is no zone '{zone}'. {suggest(zone, days.zone.unique()[:50])}")
    if isinstance(source, Job) and (samples := Calibration(Run(source)).samples_in_period) is not None:
        samples = samples[shapely.intersects_xy(job_zones(source)[zone], samples.lon, samples.lat)]
    return draw_series(zone, days[days.zone == zone], samples, atlas.caption)


def _plot_own(source: xr.Dataset | xr.DataArray) -> Picture:
    if isinstance(source, xr.Dataset) and "trend_class" in source:
        source = source[["trend_class", "percent_per_year"]].compute()
        caution = source.trend_class.attrs.get("comment", "")
        return draw_map([trend_layer(source, {})], Geography.of(thinned(source.trend_class)), caution)
    flags = source.get("flags") if isinstance(source, xr.Dataset) else None
    values = source if isinstance(source, xr.DataArray) else source.get("chla", source.get("mean"))
    if values is None or values.ndim not in (2, 3) or values.size > MAX_PANELS * np.prod(values.shape[-2:]):
        raise InputError(
            f"Give a map of Chl-a, or up to {MAX_PANELS} along one more dimension. Select some first."
        )
    values = thinned(values)
    scale, panels = colours.chla_scale(values.values), values.values.reshape(-1, *values.shape[-2:])
    labels = (
        values[values.dims[0]]
        if values.ndim == 3
        else values.coords.get("time", xr.DataArray("Chlorophyll-a"))
    )
    titles = map(str, np.atleast_1d(labels.dt.strftime("%Y-%m-%d") if labels.dtype.kind == "M" else labels))
    if flags is None:
        layers = [Layer(title, panel, scale, CHLA_UNIT) for title, panel in zip(titles, panels, strict=True)]
    else:
        reasons = thinned(flags).values.reshape(panels.shape)
        layers = [pass_layer(*parts, scale, {}) for parts in zip(titles, panels, reasons, strict=True)]
    title = "Chlorophyll-a" * (len(layers) > 1)
    return draw_map(layers, Geography.of(values), values.attrs.get("comment", ""), title)
