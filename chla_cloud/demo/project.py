"""The demo's folder: a simulated archive, a model trained on simulated samples, and a job."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from dask.system import CPU_COUNT

from chla_cloud.cluster import with_progress
from chla_cloud.demo.archive import write_items, write_scene
from chla_cloud.demo.coast import FALL, RISE, Coast, simulated_samples
from chla_cloud.errors import InputError
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.models.training import train

log = logging.getLogger(__name__)

COAST = Coast()
GRID = Grid("EPSG:32631", 500_000, 4_400_000, 20, COAST.height, COAST.width)  # open sea, in reality
MODEL_BANDS = ("blue", "green", "red", "rededge1", "nir08")
DAYS = [date(2018, 1, 9) + timedelta(days=25 * step) for step in range(117)]
HEADING = "# A simulated coast, written by `chla demo`.\n"
JOB = """\
area: {area}
dates: [2018-01-01, 2025-12-31]
sensor: sentinel-2
output: out
catalog: simulated/items.json
model: simulated/model.safetensors
"""


def write_demo(folder: Path) -> Path:
    """Write the demo unless it is there, and return its job file."""
    job_file, archive = folder / "job.yaml", folder / "simulated"
    if job_file.exists():
        if not job_file.read_bytes().startswith(HEADING.strip().encode()):
            raise InputError(f"{folder} holds a job of your own. Give the demo an empty folder.")
        return job_file
    try:
        archive.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Give the demo another folder."
        ) from None

    log.info("Simulating a coast: Chl-a changes %+g%% a year in one bay, and %+g%% in the other.", RISE, FALL)

    def write_day(day: date) -> dict[str, Any]:
        return write_scene(archive, day, COAST.scene(day, (*MODEL_BANDS, "swir16")), GRID)

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        write_items(archive / "items.json", with_progress(pool.map(write_day, DAYS), len(DAYS), "Simulating"))
    model = train(simulated_samples(MODEL_BANDS), kind="gbdt")
    replace(model, about=model.about | {"simulated": True}).save(archive / "model.safetensors")
    area = [round(edge, 4) for edge in GRID.outline(Window(2, 2, GRID.height - 2, GRID.width - 2)).bounds]
    job_file.write_text(HEADING + JOB.format(area=area), encoding="utf-8")
    return job_file
