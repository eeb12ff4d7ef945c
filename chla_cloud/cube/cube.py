"""chla.zarr: a slot for every day, and the record of which days are complete."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from chla_cloud.catalog.scenes import Pass
from chla_cloud.cube import stores
from chla_cloud.cube.water_store import SURFACE_ATTRIBUTES, WaterMask
from chla_cloud.flags import NO_DATA, flag_attributes
from chla_cloud.imagery.grid import TILE
from chla_cloud.models.model import Model
from chla_cloud.models.prediction import chla_attributes
from chla_cloud.models.storage import model_from_bytes

RASTERS = ("chla", "flags")
# Block means of the clear water's reflectance: the trend checks ask whether sediment or glint changed.
CONTEXT, CONTEXT_BANDS, CONTEXT_BLOCK = "context/reflectance", ("red", "swir16"), 8
DAILY_ARRAYS = (*RASTERS, CONTEXT)
DAYS_PER_CHUNK = 4096
EPOCH = date(1970, 1, 1)
CALENDAR = {"calendar": "proleptic_gregorian", "units_metadata": "leap_seconds: none"}
# Per day: type, the value of a day without a pass, and attributes. `observed` is written last.
RECORDS: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "utc_time": (
        "float64",
        np.nan,
        {"long_name": "time of the pass", "units": f"seconds since {EPOCH}"} | CALENDAR,
    ),
    "platform": (str, "", {"long_name": "satellites"}),
    "baseline": (str, "", {"long_name": "processing baselines"}),
    "item_ids": (str, "", {"long_name": "STAC items, separated by commas"}),
    "scaling": (str, "", {"long_name": "each item's scale and offset, and the reason, as JSON"}),
    "observed": ("bool", False, {"long_name": "whether the day is complete"}),
}


class Cube:
    """The cube as the one process that updates it sees it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.group = stores.open_store(path, "r+")
        self.attributes: dict[str, Any] = dict(self.group.attrs)
        self.first_day = date.fromisoformat(self.attributes["recipe"]["first day"])

    @classmethod
    def create(cls, path: Path, water: WaterMask, model: Model, recipe: dict[str, Any]) -> "Cube":
        attributes = stores.common_attributes(
            "Daily chlorophyll-a",
            sensor=model.sensor,
            recipe=recipe,
            water_digest=water.digest,
            model_kind=model.kind,
            model_sha256=model.digest,
            calibrated=int(model.calibrated),
            caution=model.caution,
            id=uuid.uuid4().hex,
        )
        with stores.replacing(path) as partial:
            group = stores.create_store(partial, water.grid, attributes)
            time: dict[str, Any] = {
                "standard_name": "time",
                "long_name": "local solar day",
                "units": f"days since {EPOCH}",
            }
            for name, (dtype, fill, own) in (RECORDS | {"time": ("int64", 0, time | CALENDAR)}).items():
                group.create_array(
                    name,
                    shape=(0,),
                    chunks=(DAYS_PER_CHUNK,),
                    dtype=dtype,
                    fill_value=fill,
                    dimension_names=["time"],
                    attributes=own,
                )
            for array in (
                stores.create_raster(group, "chla", "float32", np.nan, chla_attributes(model), daily=True),
                stores.create_raster(group, "flags", "uint16", NO_DATA, flag_attributes(), daily=True),
            ):
                array.attrs["coordinates"] = " ".join(["spatial_ref", *RECORDS])
            surface = stores.create_raster(group, "surface", "uint8", 0, SURFACE_ATTRIBUTES)
            for tile in water.grid.tiles():
                surface[tile.slices] = water.read(tile)
            group.create_array(
                CONTEXT,
                shape=(0, len(CONTEXT_BANDS), *(-(-size // CONTEXT_BLOCK) for size in water.grid.shape)),
                chunks=(1, len(CONTEXT_BANDS), TILE // CONTEXT_BLOCK, TILE // CONTEXT_BLOCK),
                dtype="float32",
                fill_value=np.nan,
                compressors=stores.codec("float32"),
                dimension_names=["day", "band", "block_y", "block_x"],
                attributes={"bands": list(CONTEXT_BANDS), "block_pixels": CONTEXT_BLOCK},
            )
            content = np.frombuffer(model.to_bytes(), "uint8")
            group.create_group("model").create_array("file", data=content, dimension_names=["byte"])
            stores.consolidate(partial)
        return cls(path)

    def model(self) -> Model:
        return model_from_bytes(self._read("model/file").tobytes(), f"The model in {self.path}")

    def slot(self, day: date) -> int:
        return (day - self.first_day).days

    def observed(self) -> dict[date, list[str]]:
        """The complete days, with their items."""
        item_ids = self._read("item_ids")
        return {
            self.first_day + timedelta(days=int(slot)): item_ids[slot].split(",")
            for slot in np.flatnonzero(self._read("observed"))
        }

    def extend_to(self, day: date) -> None:
        """Readers go by the consolidated metadata, so they see all arrays grow at once."""
        length = self.slot(day) + 1
        published: Any = stores.open_store(self.path)["time"]
        if length <= published.shape[0]:
            return
        for name in (*DAILY_ARRAYS, *RECORDS, "time"):
            array = self._array(name)
            array.resize((length, *array.shape[1:]))
        self._array("time")[:] = (self.first_day - EPOCH).days + np.arange(length)
        stores.consolidate(self.path)

    def publish(self, done: Iterable[tuple[Pass, Mapping[str, str]]]) -> None:
        """Mark passes complete. Each comes with its items' scaling."""
        self._write_records(
            {
                self.slot(one_pass.day): (
                    round(one_pass.time.timestamp()),
                    one_pass.platform,
                    one_pass.baseline,
                    ",".join(one_pass.item_ids),
                    json.dumps(scaling, sort_keys=True),
                    True,
                )
                for one_pass, scaling in done
            },
            RECORDS,
        )

    def withdraw(self, days: Iterable[date]) -> None:
        """Mark days incomplete, and only then delete what they hold."""
        slots = [self.slot(day) for day in days]
        empty = tuple(fill for _, fill, _ in RECORDS.values())
        observed = self._read("observed")
        self._write_records({slot: empty for slot in slots if observed[slot]}, reversed(RECORDS))
        for slot in slots:
            for name in DAILY_ARRAYS:
                shutil.rmtree(self.path / name / "c" / str(slot), ignore_errors=True)

    @contextmanager
    def spare(self) -> Iterator[Path]:
        """Empty arrays like the cube's, in which a day is mapped again while its old values stay readable."""
        spare = self.path.with_name(".remapped")
        shutil.rmtree(spare, ignore_errors=True)
        for name in DAILY_ARRAYS:
            (spare / name).mkdir(parents=True)
            shutil.copy(self.path / name / "zarr.json", spare / name)
        try:
            yield spare
        finally:
            shutil.rmtree(spare, ignore_errors=True)

    def take_over(self, day: date, spare: Path) -> None:
        """Put a day's new values in the place of its old ones. It must then be published."""
        self.withdraw([day])
        for chunks in (Path(name, "c", str(self.slot(day))) for name in DAILY_ARRAYS):
            if (spare / chunks).exists():
                (self.path / chunks).parent.mkdir(exist_ok=True)
                (spare / chunks).rename(self.path / chunks)

    def _write_records(self, records: Mapping[int, tuple[Any, ...]], order: Iterable[str]) -> None:
        if records:
            columns = dict(zip(RECORDS, zip(*records.values(), strict=True), strict=True))
            for name in order:
                array = self._array(name)
                array.oindex[np.array(list(records))] = np.array(columns[name], array.dtype)

    def _array(self, name: str) -> zarr.Array:
        array = self.group[name]
        assert isinstance(array, zarr.Array)
        return array

    def _read(self, name: str) -> np.ndarray:
        return np.asarray(self._array(name)[:])
