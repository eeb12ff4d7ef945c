"""Putting staged results in place, and noticing when a file of them has since changed."""

import json
from dataclasses import asdict

from chla_cloud.job.job import AnalysisSettings
from chla_cloud.products.key import digest_of
from chla_cloud.products.monthly_layer import MONTHLY, ZONE_SUMS
from chla_cloud.products.records import CubeRecord
from chla_cloud.products.results import Staged
from chla_cloud.stats.evidence import SAMPLE_COLUMNS
from chla_cloud.store.csv_files import write_csv
from chla_cloud.store.geopackage import write_geopackage
from chla_cloud.store.journal import Step
from chla_cloud.store.output import Output
from chla_cloud.store.ownership import STATE, fingerprints
from chla_cloud.store.places import ZARR_ROOT, Place
from chla_cloud.store.result_reader import ABOUT, RESULTS, SHAPES, Results, table_name
from chla_cloud.store.table_files import table_bytes
from chla_cloud.store.zarr_layout import CLASS_AREAS, MASKED, SEASONS, SUMMARY, TREND, ZONE_DAYS, ZONE_TRENDS

GEOPACKAGE, MAPS = "zones.gpkg", "maps"
CSV_FILES = {"zone_days": ZONE_DAYS, "zone_trends": ZONE_TRENDS, "class_areas": CLASS_AREAS, "masks": MASKED}
STATISTICS = (TREND, SEASONS, SUMMARY)
NAMES = (*STATISTICS, MONTHLY, *CSV_FILES.values(), GEOPACKAGE, MAPS)
USERS_TABLES = "tables"  # in the stage
INVENTORY = f"{STATE}/result-files.json"


def draw_maps(stage: Place, folder: Place) -> dict[str, bytes]:
    from chla_cloud.report.atlas import analysis_maps  # matplotlib loads slowly

    return analysis_maps(Results(stage), folder)


def publish_results(staged: Staged, digest: str, output: Output) -> None:
    stage, folder = staged.layer.stage, output.folder
    _write_tables(staged, digest)
    maps = draw_maps(stage, staged.record.days.folder if isinstance(staged.record, CubeRecord) else folder)
    stage.write_all(maps)

    output.claim(NAMES)
    _publish_layer(staged, output)
    files = [*CSV_FILES.values(), GEOPACKAGE]
    output.replace(stage / USERS_TABLES, files)
    output.replace(stage, [MAPS, *STATISTICS, RESULTS])
    names = [*STATISTICS, MONTHLY, ZONE_SUMS, RESULTS, *files, *maps]
    output.write(INVENTORY, json.dumps({name: _mark(folder, name) for name in names}).encode())


def damaged_results(folder: Place) -> list[str]:
    """The results that are no longer as they were written."""
    try:
        marks = json.loads((folder / INVENTORY).read() or b"")
    except ValueError:
        return [INVENTORY]
    return [name for name, mark in marks.items() if _mark(folder, name) != mark]


def _mark(folder: Place, name: str) -> str:
    """A store is known by the sizes of its objects, and a file that users open by its content."""
    if name.endswith(".zarr") or name.startswith(STATE):
        sizes = (folder / name).sizes()
        return digest_of(
            {file: size for file, size in sizes.items() if not file.rpartition("/")[2].startswith(".")}
        )
    return digest_of(fingerprints(folder / name, name))


def _write_tables(staged: Staged, digest: str) -> None:
    stage, record, zones = staged.layer.stage, staged.record, staged.zones
    with (stage / USERS_TABLES).as_folder() as folder:  # a country's zones.csv is too large to hold
        for name, file in CSV_FILES.items():
            with (folder / file).open("wb") as opened:
                write_csv(staged.tables[name], opened)
        write_geopackage(folder / GEOPACKAGE, zones, staged.tables["zone_trends"], record.dates[-1])
    for name, table in staged.tables.items():
        (stage / table_name(name)).write(table_bytes(table))
    if staged.samples is not None:
        (stage / table_name("samples")).write(
            table_bytes(staged.samples.filter([*SAMPLE_COLUMNS, "lon", "lat"]))
        )
    about = {
        "format_version": 1,
        "digest": digest,
        "settings": staged.settings.model_dump(include=set(AnalysisSettings.model_fields)),
        "days": list(map(str, record.dates)),
        "windows": [[y.start, x.start, y.stop, x.stop] for y, x in staged.windows],
    }
    if isinstance(record, CubeRecord):
        about["claims"] = {record.identity: asdict(record.claims)}
    (stage / ABOUT).write(json.dumps(about).encode())
    (stage / SHAPES).write(json.dumps({name: shape.wkb_hex for name, shape in zones.items()}).encode())


def _publish_layer(staged: Staged, output: Output) -> None:
    """Move the new parts in: the whole layer if it is all new, else a year's folders, else single files."""
    layer, stage, folder = staged.layer, staged.layer.stage, output.folder
    written = staged.written
    if all(written[year.name] == len(staged.windows) for year in layer.years):
        output.delete(ZONE_SUMS)
        output.replace(stage, [MONTHLY, ZONE_SUMS])
        return
    whole = tuple(
        name
        for year in layer.years
        if written[year.name] == len(staged.windows)
        for name in layer.folders(year)
    )
    kept = tuple(f"{name}/" for year in layer.years for name in layer.folders(year))
    new, old = (
        {f"{name}/{file}" for name in (MONTHLY, ZONE_SUMS) for file in (place / name).sizes()}
        for place in (stage, folder)
    )
    root, within = f"{MONTHLY}/{ZARR_ROOT}", tuple(f"{name}/" for name in whole)
    moved = [*whole, *sorted(name for name in new - {root} if not name.startswith(within)), root]
    steps = [Step("delete", "", name) for name in sorted(old - new) if not name.startswith(kept)]
    output.commit(steps + [Step("move", output.name_of(stage / name), name) for name in moved])
