"""chla.zarr: a slot for every day, and the record of which days are complete."""

import json
import uuid
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
import zarr

from chla_cloud.imagery.grid import TILE
from chla_cloud.job.flags import NO_DATA, flag_attributes
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import model_from_bytes
from chla_cloud.sources.scenes import Pass
from chla_cloud.store import zarr_layout
from chla_cloud.store.journal import Step
from chla_cloud.store.output import Output
from chla_cloud.store.places import ZARR_ROOT, Place, for_each
from chla_cloud.store.water_mask import SURFACE_ATTRIBUTES, WaterMask
from chla_cloud.store.zarr_layout import CUBE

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
NO_RECORD = tuple(fill for _, fill, _ in RECORDS.values())

Records = Mapping[int, tuple[Any, ...]]  # by slot


def create_cube(
    path: Place, water: WaterMask, model: Model, recipe: dict[str, Any], *, successor_to: "Cube | None" = None
) -> None:
    keys = _chunk_keys(successor_to, water, recipe)
    attributes = zarr_layout.common_attributes(
        "Daily chlorophyll-a",
        sensor=model.sensor,
        recipe=recipe,
        water_digest=water.digest,
        model_kind=model.kind,
        model_sha256=model.digest,
        calibrated=int(model.calibrated),
        caution=model.caution,
        id=uuid.uuid4().hex,
        format_version=1 if keys["name"] == "default" else 2,
    )
    group = zarr_layout.create_store(path, water.grid, attributes)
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
            chunk_key_encoding=keys,
        )
    for array in (
        zarr_layout.create_raster(group, "chla", "float32", np.nan, model.chla_attributes, daily=keys),
        zarr_layout.create_raster(group, "flags", "uint16", NO_DATA, flag_attributes(), daily=keys),
    ):
        array.attrs["coordinates"] = " ".join(["spatial_ref", *RECORDS])
    water.store(path, zarr_layout.create_raster(group, "surface", "uint8", 0, SURFACE_ATTRIBUTES))
    group.create_array(
        CONTEXT,
        shape=(0, len(CONTEXT_BANDS), *(-(-size // CONTEXT_BLOCK) for size in water.grid.shape)),
        chunks=(1, len(CONTEXT_BANDS), TILE // CONTEXT_BLOCK, TILE // CONTEXT_BLOCK),
        dtype="float32",
        fill_value=np.nan,
        compressors=zarr_layout.codec("float32"),
        dimension_names=["day", "band", "block_y", "block_x"],
        attributes={"bands": list(CONTEXT_BANDS), "block_pixels": CONTEXT_BLOCK},
        chunk_key_encoding=keys,
    )
    content = np.frombuffer(model.to_bytes(), "uint8")
    group.create_group("model").create_array("file", data=content, dimension_names=["byte"])
    zarr_layout.consolidate(path)


def _chunk_keys(old: "Cube | None", water: WaterMask, recipe: dict[str, Any]) -> Any:
    """Where days or pixels move, so do the objects' names: a reader of the old cube finds nothing, not another date."""
    name = old.array("chla").metadata.to_dict()["chunk_key_encoding"]["name"] if old else "default"
    if old and (str(old.first_day), zarr_layout.stored_grid(old.group)) != (recipe["first day"], water.grid):
        name = "v2" if name == "default" else "default"
    return {"name": name, "configuration": {"separator": "/"}}


class Cube:
    """A stored cube's description and records."""

    def __init__(self, path: Place, mode: str = "r") -> None:
        self.path = path
        self.group = zarr_layout.open_store(path, mode)
        self.attributes: dict[str, Any] = dict(self.group.attrs)
        self.first_day = date.fromisoformat(self.attributes["recipe"]["first day"])

    def model(self) -> Model:
        return model_from_bytes(self.array("model/file")[:].tobytes(), f"The model in {self.path}")

    def slot(self, day: date) -> int:
        return (day - self.first_day).days

    def observed(self) -> dict[date, list[str]]:
        """The complete days, with their items."""
        slots, item_ids = np.flatnonzero(self.array("observed")[:]), self.array("item_ids")[:]
        return {self.first_day + timedelta(days=int(slot)): item_ids[slot].split(",") for slot in slots}

    def array(self, name: str) -> Any:
        return self.group[name]


class CubeWriter(Cube):
    """The cube as the one process that updates it sees it. New values come from a stage."""

    def __init__(self, output: Output) -> None:
        super().__init__(output.folder / CUBE, "r+")
        self.output = output
        self.key_prefix = self.array("chla").metadata.encode_chunk_key((0,)).removesuffix("0")

    def extend_to(self, day: date) -> None:
        """Readers go by the consolidated metadata, so they see all arrays grow at once."""
        length = self.slot(day) + 1
        if length <= Cube(self.path).array("time").shape[0]:
            return
        self.output.confirm()
        for name in (*DAILY_ARRAYS, *RECORDS, "time"):
            array = self.array(name)
            array.resize((length, *array.shape[1:]))
        self.array("time")[:] = (self.first_day - EPOCH).days + np.arange(length)
        zarr_layout.consolidate(self.path)

    def publish(self, done: Iterable[tuple[Pass, Mapping[str, str]]], stage: Place) -> None:
        """Take whole days from the stage. Each pass comes with its items' scaling."""
        records = {
            self.slot(one_pass.day): (
                round(one_pass.time.timestamp()),
                one_pass.platform,
                one_pass.baseline,
                ",".join(one_pass.item_ids),
                json.dumps(scaling, sort_keys=True),
                True,
            )
            for one_pass, scaling in done
        }
        if records:
            observed = self.array("observed")[:]
            self._add({slot: record for slot, record in records.items() if not observed[slot]}, stage)
            self._revise({slot: record for slot, record in records.items() if observed[slot]}, stage)

    def withdraw(self, days: Iterable[date]) -> None:
        if records := {self.slot(day): NO_RECORD for day in days}:
            with self.output.stage() as stage:
                self._revise(records, stage)

    def _add(self, records: Records, stage: Place) -> None:
        def move(name: str) -> None:
            staged: Any = stage / name
            self.output.delete(f"{CUBE}/{name}")  # what an interrupted run left
            staged.move_to(self.path / name, self.output.confirm)
            staged.delete()

        for_each(move, self._day_trees(records))
        self.output.confirm()
        _write_records(self.path, records)

    def _revise(self, records: Records, stage: Place) -> None:
        """The stage becomes a cube of these days alone, which `open_cube` reads until they are in place."""
        if not records:
            return
        described = ["x", "y", "spatial_ref", "time", *RECORDS]
        path: Any = self.path
        for_each(lambda name: (path / name).copy_to(stage / name, self.output.confirm), described)
        (path / "observed").copy_to(stage / "meanwhile", self.output.confirm)
        roots = [ZARR_ROOT, *(f"{name}/{ZARR_ROOT}" for name in DAILY_ARRAYS)]
        stage.write_all({name: (path / name).read() for name in roots})
        _write_records(stage, records)
        zarr.open_array((stage / "meanwhile").zarr_store, mode="r+").oindex[np.array(list(records))] = False

        copies = [
            ("meanwhile", "observed"),
            *((name, name) for name in (*self._day_trees(records), *RECORDS)),
        ]
        staged = self.output.name_of(stage)
        self.output.commit(
            [Step("copy", f"{staged}/{source}", f"{CUBE}/{target}") for source, target in copies]
        )

    def _day_trees(self, slots: Iterable[int]) -> list[str]:
        return [f"{name}/{self.key_prefix}{slot}" for slot in slots for name in DAILY_ARRAYS]


def _write_records(path: Place, records: Records) -> None:
    for name, column in zip(RECORDS, zip(*records.values(), strict=True), strict=False):
        array = zarr.open_array((path / name).zarr_store, mode="r+")
        array.oindex[np.array(list(records))] = np.array(column, array.dtype)
