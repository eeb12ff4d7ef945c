"""The `chla` command. Each command loads the library only when it runs."""

import ctypes
import gc
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import chla_cloud as cc
from chla_cloud.errors import InputError, UnfinishedError

app = typer.Typer(
    help="Chlorophyll-a maps and trends from Sentinel-2 and Landsat 8/9.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -2, -3, -8  # from glibc's malloc.h

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
JobOrResults = Annotated[Path, typer.Argument(metavar="JOB|DIR", help="A job file, or a folder of results.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Reprocess = Annotated[bool, typer.Option("--reprocess", help="Build the mask and the cube anew.")]


@contextmanager
def _reporting() -> Iterator[None]:
    """Log to standard error, and turn the errors that users can mend into one message and a status."""
    logger, handler = logging.getLogger("chla_cloud"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    except (InputError, UnfinishedError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def main() -> None:
    # The libraries' million objects live as long as the process: collecting among them only costs time.
    gc.set_threshold(200_000)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # Keep freed tiles for the next ones, in place of asking the system for fresh pages each time.
        libc.mallopt(M_TOP_PAD, 2**28)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_ARENA_MAX, max((os.cpu_count() or 1) // 4, 1))  # the others give pages back at once
    try:
        app(prog_name="chla")
    finally:
        gc.freeze()


def _show(result: Any, text: str, as_json: bool) -> None:
    typer.echo(json.dumps(result, indent=2) if as_json else text)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"chla-cloud {cc.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("chla-demo")) -> None:
    """Simulate a small coastal archive and run a job on it. Needs no network."""
    with _reporting():
        job = cc.Job.load(cc.write_demo(folder))
        cc.run(job)
        typer.echo(f"The simulated coast's job is {folder / 'job.yaml'}; open {job.folder / 'report.html'}")


@app.command()
def init(
    area: Annotated[str, typer.Option(help="A vector file, or west,south,east,north in degrees.")],
    start: Annotated[str, typer.Option(help="The first day.")] = "2017-01-01",
    end: Annotated[str | None, typer.Option(help="The last day; without it, today.")] = None,
    sensor: Annotated[str, typer.Option(help="sentinel-2 or landsat.")] = "sentinel-2",
    output: Annotated[str, typer.Option(help="The folder for the results.")] = "out",
    catalog: Annotated[
        str, typer.Option(help="A provider, a STAC API, a STAC file, or a folder of imagery.")
    ] = "planetary-computer",
    samples: Annotated[str | None, typer.Option(help="A file of field measurements.")] = None,
    zones: Annotated[str | None, typer.Option(help="Polygons to report on, if not the area's.")] = None,
    path: Annotated[Path, typer.Argument(metavar="[JOB]")] = Path("job.yaml"),
) -> None:
    """Write a commented job file."""
    with _reporting():
        from chla_cloud.job.template import write_job_file

        write_job_file(
            path,
            area=area,
            dates=[start, end],
            sensor=sensor,
            output=output,
            catalog=catalog,
            samples=samples,
            zones=zones,
        )
        typer.echo(
            f"Wrote {path}. See its passes with `chla search {path}`, and map them with `chla run {path}`."
        )


@app.command()
def catalog(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds the imagery.")],
    output: Annotated[Path, typer.Option(help="The file to write.")] = Path("items.json"),
    sensor: Annotated[str | None, typer.Option(help="For GeoTIFFs: sentinel-2 or landsat.")] = None,
    bands: Annotated[str, typer.Option(help="For stacks: the bands in order, like B02,B03,-,B8A.")] = "",
    scale: Annotated[
        float | None, typer.Option(help="For GeoTIFFs: reflectance is value * scale + offset.")
    ] = None,
    offset: Annotated[str | None, typer.Option(help="A number, or auto to let the pixels decide.")] = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="For names with dates like 03-06-2021.", show_default=False
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Index imagery on disk: USGS and ESA products, packed or not, GeoTIFFs and ACOLITE's NetCDF."""
    with _reporting():
        from chla_cloud.sources.disk.index import index_folder, write_index
        from chla_cloud.sources.disk.index_summary import describe_index
        from chla_cloud.sources.disk.options import ExportOptions

        index = index_folder(folder, ExportOptions.parse(sensor, bands, scale, offset, day_first))
        write_index(index, output)
        _show(*describe_index(index, output), as_json)


@app.command()
def search(path: JobFile, as_json: AsJson = False) -> None:
    """List the passes by year and season, the gaps, and the size of the work. Reads no pixels."""
    with _reporting():
        from chla_cloud.console import describe_search

        _show(*describe_search(cc.search(cc.Job.load(path))), as_json)


@app.command()
def matchup(path: JobFile, as_json: AsJson = False) -> None:
    """Match the samples to imagery, and account for those that have no match."""
    with _reporting():
        job = cc.Job.load(path)
        table = cc.matchups(job)
        summary = table.attrs.get("summary")
        where = (
            f"They are in {job.folder / 'matchups.csv'}"
            if summary
            else "The samples hold their reflectance already."
        )
        _show(summary or {"matchups": len(table)}, where, as_json)


@app.command()
def train(
    path: JobFile,
    kind: Annotated[str | None, typer.Option(help="The kind of model; without it, the job's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train and validate a model on the samples."""
    with _reporting():
        from chla_cloud.products.calibration_commands import train_job

        job = cc.Job.load(path)
        model, file = train_job(job, kind and kind.lower())
        facts = {"kind": model.kind, "file": str(file), "bands": model.bands, "interval": model.interval}
        advice = (
            "To map with it, name it as the job's `model`. A cube of another model then needs --reprocess."
        )
        _show(facts | model.validation, f"The model is {file}\n{advice}", as_json)


@app.command()
def validate(
    path: JobFile,
    samples: Annotated[Path | None, typer.Option(help="A file of samples; without it, the job's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score the stored cube against samples, with those that it was not trained on apart."""
    with _reporting():
        result = cc.validate(cc.Job.load(path), samples)
        facts = {
            "samples": result.samples,
            "independent": result.independent,
            "trained_on": result.trained_on,
            "advice": result.advice,
            "matchups": json.loads(result.table.to_json(orient="records", date_format="iso")),
        }
        _show(facts, str(result), as_json)


@app.command()
def compare(
    path: JobFile,
    kinds: Annotated[
        str, typer.Option(help="Kinds, separated by commas; without it, all but cnn-paper.")
    ] = "",
    paper: Annotated[bool, typer.Option("--paper", help="Follow the Beibu Gulf study's procedure.")] = False,
    patch_sizes: Annotated[str, typer.Option(help="Also train the CNNs on these, like 3,5,7.")] = "",
    as_json: AsJson = False,
) -> None:
    """Validate many kinds of model side by side."""
    with _reporting():
        from chla_cloud.console import describe_comparison
        from chla_cloud.products.calibration_commands import compare_job

        sizes = patch_sizes.replace(",", " ").split()
        if not all(size.isdecimal() for size in sizes):
            raise InputError(f"--patch-sizes takes odd numbers like 3,5,7, not '{patch_sizes}'.")
        job = cc.Job.load(path)
        tables = compare_job(
            job, kinds.lower().replace(",", " ").split(), paper, list(map(int, sizes))
        ).tables
        records = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
        _show(
            records,
            f"{describe_comparison(tables)}\nTables and figures are in {job.folder / 'compare'}",
            as_json,
        )


@app.command()
def explain(path: JobFile, as_json: AsJson = False) -> None:
    """Show which bands the job's model goes by, as SHAP values."""
    with _reporting():
        from chla_cloud.products.calibration_commands import explain_job

        job = cc.Job.load(path)
        sizes = explain_job(job).abs().mean().sort_values(ascending=False)
        text = f"Mean absolute SHAP value, mg/m3\n{sizes.to_string(float_format='{:.3g}'.format)}"
        _show(sizes.to_dict(), f"{text}\nThe figure is {job.folder / 'explain/shap.png'}", as_json)


@app.command("map")
def map_cube(path: JobFile, reprocess: Reprocess = False, as_json: AsJson = False) -> None:
    """Build the Chl-a cube, or bring it up to date."""
    with _reporting():
        job = cc.Job.load(path)
        _show(cc.map(job, reprocess=reprocess), f"The cube is {job.folder / 'chla.zarr'}", as_json)


@app.command()
def analyse(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="JOB|CUBE...", help="A job file; or a NetCDF or Zarr cube, or its files, one a date."
        ),
    ],
    output: Annotated[str | None, typer.Option(help="The folder for the results, if not the job's.")] = None,
    dates: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="FIRST LAST", help="For a job: analyse only this period."),
    ] = None,
    variable: Annotated[str | None, typer.Option(help="For a cube: its Chl-a variable.")] = None,
    zones: Annotated[Path | None, typer.Option(help="For a cube: the waters to report on.")] = None,
    zone_layer: Annotated[str | None, typer.Option(help="The layer of --zones, if it has several.")] = None,
    zone_name: Annotated[str | None, typer.Option(help="The column of --zones with their names.")] = None,
    zone_id: Annotated[
        str | None, typer.Option(help="The column of --zones that joins a zone's parts.")
    ] = None,
    method: Annotated[str | None, typer.Option(help="For a cube: the trend method.")] = None,
    bloom: Annotated[float | None, typer.Option(help="For a cube: the bloom threshold in mg/m3.")] = None,
    as_json: AsJson = False,
) -> None:
    """Work out trends, seasons, blooms and a verdict for each zone."""
    with _reporting():
        from chla_cloud.job.zones import ZoneSettings
        from chla_cloud.products.analysing import analyse_cube
        from chla_cloud.products.foreign import cube_name, is_cube
        from chla_cloud.store.places import place_of

        if zones is None and (zone_layer or zone_name or zone_id):
            raise InputError("--zone-layer, --zone-name and --zone-id describe a file. Give it with --zones.")
        if dates and (is_cube(paths) or not output):
            raise InputError(
                "--dates is for a job, and needs an --output of its own, so that the full results stay."
            )
        if is_cube(paths):
            output = output or f"{cube_name(paths)}-analysis"
            waters = ZoneSettings(path=zones, layer=zone_layer, name=zone_name, id=zone_id) if zones else None
            verdicts = analyse_cube(
                paths, place_of(output), variable, waters, trend={"method": method}, bloom=bloom
            )
        elif any(option is not None for option in (variable, zones, method, bloom)):
            raise InputError("Those options are for a cube. For a job, set them in the job file.")
        else:
            job = cc.Job.load(paths[0], dates=list(dates)) if dates else cc.Job.load(paths[0])
            verdicts = cc.analyse(job, output=output)
            output = output or str(job.output)
        _show(json.loads(verdicts.to_json(orient="records")), f"The results are in {output}", as_json)


@app.command()
def report(path: JobOrResults) -> None:
    """Write the report: one HTML file, and its figures."""
    with _reporting():
        typer.echo(f"The report is {cc.write_report(path if path.is_dir() else cc.Job.load(path))}")


@app.command()
def export(
    path: JobOrResults,
    daily: Annotated[bool, typer.Option("--daily", help="Also write a COG for each pass.")] = False,
) -> None:
    """Write the results as COGs, CF NetCDF and STAC items."""
    with _reporting():
        typer.echo(f"The files are in {cc.export(path if path.is_dir() else cc.Job.load(path), daily=daily)}")


@app.command()
def status(path: JobFile, as_json: AsJson = False) -> None:
    """Show what is done, failed and stale. Changes nothing."""
    with _reporting():
        from chla_cloud.products.status import status_in_words

        state = cc.status(cc.Job.load(path))
        _show(state, status_in_words(state), as_json)


@app.command()
def run(path: JobFile, reprocess: Reprocess = False, as_json: AsJson = False) -> None:
    """Do all that is out of date: map, analyse, report."""
    with _reporting():
        job = cc.Job.load(path)
        _show(cc.run(job, reprocess=reprocess), f"The report is {job.folder / 'report.html'}", as_json)
