"""The report's figures, one at a time."""

import os

import numpy as np
import xarray as xr

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.job import Job
from chla_cloud.job.sensors import SENSORS
from chla_cloud.products.assessing import AssessmentProduct
from chla_cloud.products.chain import bring_up_to_date
from chla_cloud.products.reporting import require_results
from chla_cloud.products.run import Run
from chla_cloud.report import colours
from chla_cloud.report.accuracy import SAMPLE_FIGURES, sample_figures
from chla_cloud.report.atlas import Atlas
from chla_cloud.report.charts import draw_series
from chla_cloud.report.layers import CHLA_UNIT, MapLayer, Mark, reasons_for_no_value, trend_layer
from chla_cloud.report.maps import MapFrame, draw_map
from chla_cloud.report.page import result_figures
from chla_cloud.report.picture import Picture
from chla_cloud.report.water_pixels import PICTURE_ACROSS
from chla_cloud.stats.geography import Geography, spatial_dims
from chla_cloud.store.model_assessment import ModelAssessment
from chla_cloud.store.places import place_of
from chla_cloud.store.result_reader import Results

MAX_PANELS = 16


def plot(
    source: Job | str | os.PathLike[str] | xr.Dataset | xr.DataArray,
    figure: str = "mean",
    *,
    zone: str | None = None,
) -> Picture:
    """Draw one of the report's figures, or a map of your own.

    Parameters
    ----------
    source
        A job or an output folder that holds results. Or your own data: a map of Chl-a with at most one
        more dimension, a day of `cc.open_cube` or `cc.predict`, or the result of `cc.trend`, `cc.seasons`
        or `cc.summary`.
    figure
        Of a job or folder: mean, seasons, trend, classes, bloom, count, passes or masks. A job with
        samples also has predicted, spectra and shap.
    zone
        Draw this zone's series instead, with the job's samples.

    Returns
    -------
    A matplotlib figure, which a notebook shows and `savefig` writes in any format.
    """
    if isinstance(source, xr.Dataset) and "trend_class" in source:
        return _plot_own_trend(source)
    if isinstance(source, xr.Dataset | xr.DataArray):
        return _plot_own_values(source)
    job = source if isinstance(source, Job) else None
    folder = source.folder if isinstance(source, Job) else place_of(source)
    require_results(folder)
    atlas = Atlas(Results(folder))
    if zone is not None:
        return _plot_zone(atlas, zone, job)
    if job and figure in SAMPLE_FIGURES:
        return _plot_samples(job, figure)
    drawers = result_figures(atlas)
    if figure not in drawers:
        known = [*drawers, *(SAMPLE_FIGURES if job else ())]
        raise InputError(f"There is no figure '{figure}' of this. {suggest(figure, known)}")
    return drawers[figure]()


def _plot_samples(job: Job, figure: str) -> Picture:
    with Run(job) as run:
        if AssessmentProduct().state(run).condition != "done":
            bring_up_to_date(run, [AssessmentProduct()])
    assessment = ModelAssessment.read(job.folder)
    if assessment is None or assessment.problem:
        problem = assessment.problem if assessment else "Add `samples` to the job."
        raise InputError(f"The figure '{figure}' needs field samples that match the imagery. {problem}")
    return sample_figures(assessment, SENSORS[job.sensor])[figure]()


def _plot_zone(atlas: Atlas, zone: str, job: Job | None) -> Picture:
    days, zones, samples = atlas.results.zone_days, atlas.results.zones, None
    if zone not in zones:
        raise InputError(f"There is no zone '{zone}'. {suggest(zone, list(zones)[:50])}")
    if job:
        with Run(job) as run:
            if run.samples is not None:
                held = zones.samples_in(run.samples)
                samples = held[held.zone == zone]
    return draw_series(zone, days[days.zone == zone], samples, atlas.caption)


def _thinned(values: xr.DataArray) -> xr.DataArray:
    """No more pixels than a picture shows. Each keeps its own value."""
    dims = spatial_dims(values)
    step = -(-max(values.sizes[dim] for dim in dims) // PICTURE_ACROSS)
    return values.thin(dict.fromkeys(dims, step)).transpose(..., *dims).load(scheduler="threads")


def _frame(values: xr.DataArray) -> MapFrame:
    height, width = values.shape[-2:]
    return MapFrame(Geography.of(values), np.arange(height * width).reshape(height, width))


def _plot_own_trend(trends: xr.Dataset) -> Picture:
    trends = trends[["trend_class", "percent_per_year"]].compute()
    percent, classes = _thinned(trends.percent_per_year), _thinned(trends.trend_class)
    layer = trend_layer(percent.values.ravel(), classes.values.ravel(), trends.attrs, {})
    return draw_map([layer], _frame(classes), classes.attrs.get("comment", ""))


def _plot_own_values(source: xr.Dataset | xr.DataArray) -> Picture:
    flags = source.get("flags") if isinstance(source, xr.Dataset) else None
    values = source if isinstance(source, xr.DataArray) else source.get("chla", source.get("mean"))
    if values is None or values.ndim not in (2, 3) or values.size > MAX_PANELS * np.prod(values.shape[-2:]):
        raise InputError(
            f"Give a map of Chl-a, or up to {MAX_PANELS} along one more dimension. Select some first."
        )
    values = _thinned(values)
    labels = (
        values[values.dims[0]]
        if values.ndim == 3
        else values.coords.get("time", xr.DataArray("Chlorophyll-a"))
    )
    titles = np.atleast_1d(labels.dt.strftime("%Y-%m-%d") if labels.dtype.kind == "M" else labels)
    scale, panels = colours.chla_scale(values.values), values.values.reshape(len(titles), -1)
    marks: list[dict[Mark, np.ndarray]] = [{} for _ in panels]
    if flags is not None:
        marks = [reasons_for_no_value(own) for own in _thinned(flags).values.reshape(panels.shape)]
    layers = [
        MapLayer(str(title), panel, scale, CHLA_UNIT, own)
        for title, panel, own in zip(titles, panels, marks, strict=True)
    ]
    heading = "Chlorophyll-a" if len(layers) > 1 else ""
    numbers = [str(number + 1) for number in range(len(layers))]
    return draw_map(layers, _frame(values), values.attrs.get("comment", ""), heading, numbers)
