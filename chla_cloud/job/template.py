"""The job file that `chla init` writes."""

import json
import os
from pathlib import Path
from typing import Any

from chla_cloud.errors import InputError
from chla_cloud.job.job import Job

TEMPLATE = """\
area: {area}  # a vector file, or [west, south, east, north] in degrees
dates: {dates}  # both days included; one date alone means until today
sensor: {sensor}  # sentinel-2, or landsat (8 and 9)
output: {output}  # a folder, or s3://, gs://, az://; paths are relative to this file
catalog: {catalog}  # a provider's name or file, a STAC API, a static STAC file, or a folder of imagery

# The other keys; those after a # show their defaults.
# resolution: {resolution:g}  # metres
{samples}  # field measurements: a path, or {{path, stations, columns, unit, timezone}}
# model: auto  # a kind to train on the samples, a published algorithm, general, or a model file
{zones}  # polygons to report on; without them, those of the area
# bloom: 10  # mg/m3
# matchup: {{hours: 3, days: 1, box: 3, max_cv: 0.15}}  # days: for samples with no time of day
# cluster: local  # or a Dask scheduler's address, or gateway
# scenes: {{include: null, exclude: [], max_cloud: 95}}  # item ids or dates
# mask: {{water: null, exclude: null, shore_m: 60, max_swir: 0.05}}  # your own polygons or rasters
# trend: {{method: seasonal, alpha: 0.05, classes: [1, 5], stable: 2}}  # limits in % a year
# seasons: {{DJF: [12, 1, 2], MAM: [3, 4, 5], JJA: [6, 7, 8], SON: [9, 10, 11]}}
"""


def write_job_file(path: Path, **settings: Any) -> None:
    """Paths among the settings are relative to the current folder, as typed in a shell."""
    job = Job(**settings)

    def written(value: Any) -> str:
        if isinstance(value, str | Path) and Path(value).is_absolute():
            value = os.path.relpath(value, path.resolve().parent)
        return json.dumps(value, ensure_ascii=False)

    text = TEMPLATE.format(
        area=written(job.area),
        dates=f"[{job.first_day}, {job.last_day}]" if job.dates[1] else job.first_day,
        sensor=job.sensor,
        output=written(job.output),
        catalog=written(job.catalog),
        resolution=job.pixel_size,
        samples=f"samples: {written(job.samples.path[0])}" if job.samples else "# samples: null",
        zones=f"zones: {written(job.zones.path)}" if job.zones else "# zones: null",
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give the job file another name.") from None
