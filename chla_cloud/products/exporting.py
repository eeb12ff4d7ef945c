"""The export of an output's results."""

import os
from pathlib import Path

from chla_cloud.job.job import Job
from chla_cloud.products import analysing
from chla_cloud.products.chain import bring_up_to_date
from chla_cloud.products.reporting import require_results
from chla_cloud.products.run import Run
from chla_cloud.report.atlas import Atlas
from chla_cloud.report.export import write_exports
from chla_cloud.store.cube_location import require_whole
from chla_cloud.store.output import Output, holding
from chla_cloud.store.places import place_of
from chla_cloud.store.result_reader import Results

EXPORT = "export"


def export(source: Job | str | os.PathLike[str], *, daily: bool = False) -> Path | str:
    """Write the results as cloud-optimised GeoTIFFs, NetCDF files and STAC items.

    Parameters
    ----------
    source
        A job, which is analysed first if need be, or an output folder, which is exported as it was last
        analysed. Either way, `chla.nc` holds the days of that analysis and no others.
    daily
        Add a GeoTIFF for each pass.

    Returns
    -------
    The folder `export` in the output.
    """
    if isinstance(source, Job):
        with Run(source) as run:
            run.output.claim([EXPORT])
            bring_up_to_date(run, analysing.PRODUCTS)
            return _export(run.output, daily)
    folder = place_of(source)
    require_results(folder)
    require_whole(folder)
    with holding(folder) as output:
        output.claim([EXPORT])
        return _export(output, daily)


def _export(output: Output, daily: bool) -> Path | str:
    with output.stage() as stage:
        with (stage / EXPORT).as_folder() as folder:
            write_exports(Atlas(Results(output.folder)), folder, daily=daily)
        output.replace(stage, [EXPORT])
    return (output.folder / EXPORT).address
