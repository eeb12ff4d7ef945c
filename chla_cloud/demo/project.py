"""The demo's folder: a simulated archive, simulated field samples, three zones, and a job."""

import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from dask.system import CPU_COUNT

from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.demo.coast import FALL, RISE, NoisyCoast
from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import Grid, Window, transformer
from chla_cloud.progress import with_progress

log = logging.getLogger(__name__)

COAST = NoisyCoast()
GRID = Grid("EPSG:32631", 500_000, 4_400_000, 20, COAST.height, COAST.width)  # open sea, in reality
BANDS = ("blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir08", "swir16")
STATIONS = {
    "N1": (64, 62),
    "N2": (60, 110),
    "S1": (192, 78),
    "S2": (196, 120),
    "C1": (128, 150),
    "O1": (40, 270),
    "O2": (215, 250),
}
ZONES = {
    "North Bay": Window(30, 40, 100, 134),
    "South Bay": Window(156, 55, 228, 134),
    "Offshore": Window(10, 205, 246, 310),
}
DAYS = [date(2018, 1, 9) + timedelta(days=25 * step) for step in range(117)]
HEADING = "# A simulated coast, written by `chla demo`.\n"
MARK = "SIMULATED.txt"  # written first, so that a demo that was interrupted can go on
JOB = """\
area: {area}
dates: [2018-01-01, 2025-12-31]
sensor: sentinel-2
output: out
catalog: simulated/items.json
samples: simulated/samples.csv
model: gbdt
zones: simulated/zones.geojson
"""


def write_demo(folder: Path | str = "chla-demo") -> Path:
    """Write the demo unless it is there, and return its job file."""
    folder = Path(folder)
    job_file, archive = folder / "job.yaml", folder / "simulated"
    if job_file.exists():
        if not job_file.read_bytes().startswith(HEADING.strip().encode()):
            raise InputError(f"{folder} holds a job of your own. Give the demo an empty folder.")
        return job_file
    if archive.exists() and not (archive / MARK).exists():
        raise InputError(f"{archive} holds files of your own. Give the demo an empty folder.")
    try:
        archive.mkdir(parents=True, exist_ok=True)
        (archive / MARK).write_text(HEADING.removeprefix("# "), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Give the demo another folder."
        ) from None

    log.info("Simulating a coast: Chl-a changes %+g%% a year in one bay, and %+g%% in the other.", RISE, FALL)

    def write_day(day: date) -> dict[str, Any]:
        return write_scene(archive, day, COAST.scene(day, BANDS), GRID)

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        write_items(archive / "items.json", with_progress(pool.map(write_day, DAYS), len(DAYS), "Simulating"))
    _field_samples().to_csv(archive / "samples.csv", index=False)
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.geometry.mapping(GRID.outline(window)),
        }
        for name, window in ZONES.items()
    ]
    write_items(archive / "zones.geojson", features)
    area = [round(edge, 4) for edge in GRID.outline(Window(2, 2, GRID.height - 2, GRID.width - 2)).bounds]
    job_file.write_text(HEADING + JOB.format(area=area), encoding="utf-8")
    return job_file


def _field_samples() -> pd.DataFrame:
    """Simulated bottle samples on two passes in three, with a laboratory error of 15%."""
    random = np.random.default_rng(0)
    rows, columns = np.array(list(STATIONS.values())).T
    lon, lat = transformer(GRID.crs, "EPSG:4326").transform(GRID.x(columns), GRID.y(rows))
    cruises = [
        pd.DataFrame({"Station": list(STATIONS), "Date": day, "Longitude": lon, "Latitude": lat}).assign(
            **{
                "Chl-a (ug/L)": (
                    COAST.patchy_chla(day)[rows, columns] * random.lognormal(0, 0.15, len(rows))
                ).round(2)
            }
        )
        for step, day in enumerate(DAYS)
        if step % 3
    ]
    return pd.concat(cruises)
