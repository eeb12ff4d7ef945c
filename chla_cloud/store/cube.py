"""chla.zarr: a slot for every day, and the record of which days are complete."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import zarr

from chla_cloud.imagery.grid import TILE
from chla_cloud.job.flags import NO_DATA, flag_attributes
from chla_cloud.job.quantities import CHLA, Quantity
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import model_from_bytes
from chla_cloud.store import zarr_layout
from chla_cloud.store.journal import Step
from chla_cloud.store.output import Output, storage_fault
from chla_cloud.store.places import ZARR_ROOT, Place, for_each
from chla_cloud.store.water_mask import WaterMask
from chla_cloud.store.zarr_layout import CUBE, NEWEST_FORMAT, DamagedStoreError, Tiling

FLAGS = "flags"
RASTERS = (CHLA.name, FLAGS)
# Block means of the clear water's reflectance: the trend checks ask whether sediment, glint or haze changed.
CONTEXT, CONTEXT_BANDS, CONTEXT_BLOCK = "context/reflectance", ("red", "swir16", "blue"), 8
INVENTORY = "context/inventory"
DAYS_PER_CHUNK = 4096
DAYS_NAMED = 5
EPOCH = date(1970, 1, 1)
CALENDAR = {"calendar": "proleptic_gregorian", "units_metadata": "leap_seconds: none"}


class Column(NamedTuple):
    """An array with one value a day."""

    dtype: Any
    fill: object  # for a day without a pass
    attributes: dict[str, str]


# In the order of `DayRecord`. `observed` is written last.
COLUMNS = {
    "utc_time": Column(
        "float64", np.nan, {"long_name": "time of the pass", "units": f"seconds since {EPOCH}"} | CALENDAR
    ),
    "platform": Column(str, "", {"long_name": "satellites"}),
    "baseline": Column(str, "", {"long_name": "processing baselines"}),
    "item_ids": Column(str, "", {"long_name": "STAC items, separated by commas"}),
    "scaling": Column(str, "", {"long_name": "each item's scale and offset, and the reason, as JSON"}),
    "method": Column("int16", 0, {"long_name": "version of the method that mapped the day"}),
    INVENTORY: Column(str, "", {"long_name": "what was stored for the day, as JSON"}),
    "observed": Column("bool", False, {"long_name": "whether the day is complete"}),
}
COORDINATES = " ".join(["spatial_ref", *(name for name in COLUMNS if name != INVENTORY)])
ADDED_IN_FORMAT_3 = ("method", INVENTORY)


class Inventory(NamedTuple):
    """What was stored for a day. None stands for what formats 1 and 2 did not record."""

    version: str  # differs whenever the day's values or flags do
    size: int | None = None  # bytes
    pixels: dict[str, int] | None = None  # of the water: "valid", and those that each mask took


class DayRecord(NamedTuple):
    utc_time: float
    platform: str
    baseline: str
    item_ids: str
    scaling: str
    method: int
    inventory: Inventory

    @property
    def ids(self) -> list[str]:
        return self.item_ids.split(",")

    def row(self) -> tuple[object, ...]:
        return (*self[:-1], json.dumps(self.inventory._asdict(), sort_keys=True), True)


class StoredDay(NamedTuple):
    """A day that was mapped before, and where its objects lie."""

    record: DayRecord
    trees: dict[str, Place]  # by array

    def is_whole(self) -> bool:
        sizes = {name: list(tree.sizes().values()) for name, tree in self.trees.items()}
        return _is_whole(self.record, sizes)


def list_days(days: Iterable[date]) -> str:
    """
    >>> list_days(date(2021, 3, day) for day in range(1, 9))
    '2021-03-01, 2021-03-02, 2021-03-03, 2021-03-04, 2021-03-05 and 3 more, up to 2021-03-08'
    """
    ordered = sorted(days)
    named = ", ".join(map(str, ordered[:DAYS_NAMED]))
    if len(ordered) > DAYS_NAMED:
        return f"{named} and {len(ordered) - DAYS_NAMED} more, up to {ordered[-1]}"
    return named


def create_cube(
    path: Place,
    water: WaterMask,
    model: Model,
    recipe: Mapping[str, object],
    *,
    quantity: Quantity,
    simulated: bool,
    context_bands: Sequence[str] = CONTEXT_BANDS,
    successor_to: "Cube | None" = None,
) -> None:
    keys = _chunk_keys(successor_to, water, recipe)
    attributes = zarr_layout.common_attributes(
        "Daily chlorophyll-a",
        sensor=model.sensor,
        quantity=quantity.name,
        recipe=dict(recipe),
        water_digest=water.digest,
        tiling=water.tiling,
        model_kind=model.kind,
        model_sha256=model.digest,
        calibrated=int(model.calibrated),
        caution=model.caution,
        simulated=int(simulated),
        id=uuid.uuid4().hex,
        format_version=NEWEST_FORMAT,
    )
    group = zarr_layout.create_store(path, water.grid, attributes)
    time = {"standard_name": "time", "long_name": "local solar day", "units": f"days since {EPOCH}"}
    for name, column in (COLUMNS | {"time": Column("int64", 0, time | CALENDAR)}).items():
        _create_column(group, name, column, 0, keys)
    for name, dtype, fill, own in (
        (quantity.name, "float32", np.nan, model.chla_attributes),
        (FLAGS, "uint16", NO_DATA, flag_attributes()),
    ):
        array = zarr_layout.create_raster(group, name, dtype, fill, own, water.tiling, daily=keys)
        array.attrs["coordinates"] = COORDINATES
    (water.path / "surface").copy_to(path / "surface", lambda: None)
    _create_context(group, water, context_bands, keys)
    content = np.frombuffer(model.to_bytes(), "uint8")
    group.create_group("model").create_array("file", data=content, dimension_names=["byte"])
    zarr_layout.consolidate(path)


def _create_column(group: zarr.Group, name: str, column: Column, length: int, keys: Any) -> zarr.Array:
    return group.create_array(
        name,
        shape=(length,),
        chunks=(DAYS_PER_CHUNK,),
        dtype=column.dtype,
        fill_value=column.fill,
        dimension_names=["day" if name == INVENTORY else "time"],
        attributes=dict(column.attributes),
        chunk_key_encoding=keys,
        overwrite=True,
    )


def _create_context(group: zarr.Group, water: WaterMask, bands: Sequence[str], keys: Any) -> None:
    def blocks(pixels: int) -> tuple[int, ...]:
        return 1, len(bands), pixels // CONTEXT_BLOCK, pixels // CONTEXT_BLOCK

    is_scattered = water.tiling != Tiling()
    group.create_array(
        CONTEXT,
        shape=(0, len(bands), *(-(-size // CONTEXT_BLOCK) for size in water.grid.shape)),
        chunks=blocks(zarr_layout.CHUNK if is_scattered else TILE),
        shards=blocks(water.tiling.shard) if is_scattered else None,
        dtype="float32",
        fill_value=np.nan,
        compressors=zarr_layout.codec("float32"),
        dimension_names=["day", "band", "block_y", "block_x"],
        attributes={"bands": list(bands), "block_pixels": CONTEXT_BLOCK},
        chunk_key_encoding=keys,
    )


def _chunk_keys(old: "Cube | None", water: WaterMask, recipe: Mapping[str, object]) -> Any:
    """Where days or pixels move, so do the objects' names: a reader of the old cube finds nothing, not another date."""
    name = old.keys["name"] if old else "default"
    if old and (str(old.first_day), old.grid, old.tiling) != (recipe["first day"], water.grid, water.tiling):
        name = "v2" if name == "default" else "default"
    return {"name": name, "configuration": {"separator": "/"}}


class Cube:
    """A stored cube's description and records."""

    def __init__(self, path: Place, mode: str = "r") -> None:
        self.path = path
        self.group = zarr_layout.open_store(path, mode)
        self.attributes: dict[str, Any] = dict(self.group.attrs)
        self.id: str = self.attributes["id"]
        self.recipe: dict[str, Any] = self.attributes["recipe"]
        self.quantity: str = self.attributes.get("quantity", CHLA.name)
        self.daily_arrays = self.quantity, FLAGS, CONTEXT
        self.first_day = date.fromisoformat(self.recipe["first day"])  # of the time axis
        self.grid = zarr_layout.stored_grid(self.group)
        self.tiling = Tiling(*self.attributes.get("tiling", ()))
        self.is_current_format = self.attributes["format_version"] == NEWEST_FORMAT

    def model(self) -> Model:
        content = self._values("model/file")
        if not content.any():
            raise DamagedStoreError(self.path / "model/file")
        return model_from_bytes(content.tobytes(), f"The model in {self.path}")

    def array(self, name: str) -> Any:
        return self.group[name]

    def slot(self, day: date) -> int:
        return (day - self.first_day).days

    def tree(self, array: str, day: date) -> str:
        """The folder, within the cube, of a day's objects."""
        prefix = "c/" if self.keys["name"] == "default" else ""
        return f"{array}/{prefix}{self.slot(day)}"

    @cached_property
    def keys(self) -> Any:
        return self.array(FLAGS).metadata.to_dict()["chunk_key_encoding"]

    @cached_property
    def context_bands(self) -> tuple[str, ...]:
        return tuple(self.array(CONTEXT).attrs["bands"])

    @cached_property
    def signature(self) -> str:
        """Two cubes that share it store the same bytes for a pass."""
        shared = [
            self.attributes["water_digest"],
            self.attributes["model_sha256"],
            self.recipe["mask.max_swir"],
        ]
        return hashlib.sha256(json.dumps([*shared, self.tiling, self.context_bands]).encode()).hexdigest()

    @cached_property
    def records(self) -> dict[date, DayRecord]:
        """Of the complete days, in order."""
        slots = np.flatnonzero(self._values("observed"))
        names = [name for name in COLUMNS if name not in ("observed", *ADDED_IN_FORMAT_3)]
        columns = [self._values(name)[slots].tolist() for name in names]
        item_ids = columns[names.index("item_ids")]
        if self.is_current_format:
            columns.append(self._values("method")[slots].tolist())
            # A day that is being withdrawn just now may have lost its inventory already.
            texts = [text or '{"version": "", "size": -1}' for text in self._values(INVENTORY)[slots]]
            columns.append([Inventory(**json.loads(text)) for text in texts])
        else:
            columns.append([1] * len(slots))
            versions = (hashlib.sha256(f"{self.id}{ids}".encode()).hexdigest()[:16] for ids in item_ids)
            columns.append([Inventory(version) for version in versions])
        days = (self.first_day + timedelta(days=slot) for slot in slots.tolist())
        return dict(zip(days, map(DayRecord, *columns), strict=True))

    def observed(self) -> dict[date, list[str]]:
        """The complete days, with their items."""
        return {day: record.ids for day, record in self.records.items()}

    def stored_day(self, day: date) -> StoredDay:
        return StoredDay(
            self.records[day], {name: self.path / self.tree(name, day) for name in self.daily_arrays}
        )

    def damaged_days(self, values: Place | None = None) -> list[date]:
        """Those whose objects are missing or cut. They lie in the cube, unless `values` is another."""
        records, sizes = self.records, self._sizes(values or self.path)
        return [
            day for day, record in records.items() if not _is_whole(record, sizes.get(self.slot(day), {}))
        ]

    def damaged_axes(self) -> list[str]:
        """Zarr reads a missing object as zeros, which would pass for places and dates."""
        damaged = []
        for name, values in self._axes().items():
            try:
                is_whole = np.array_equal(self._values(name), values)
            except DamagedStoreError:
                is_whole = False
            if not is_whole:
                damaged.append(name)
        return damaged

    def _axes(self) -> dict[str, np.ndarray]:
        grid = self.grid
        days = (self.first_day - EPOCH).days + np.arange(self.array("time").shape[0])
        return {"time": days, "y": grid.y(np.arange(grid.height)), "x": grid.x(np.arange(grid.width))}

    def _sizes(self, path: Place) -> dict[int, dict[str, list[int]]]:
        """Of each object, by slot and array."""
        sizes: dict[int, dict[str, list[int]]] = {}
        for name in self.daily_arrays:
            for key, size in (path / name).sizes().items():
                numbers = key.removeprefix("c/").split("/")
                if all(map(str.isdecimal, numbers)):
                    sizes.setdefault(int(numbers[0]), {}).setdefault(name, []).append(size)
        return sizes

    def _values(self, name: str) -> np.ndarray:
        try:
            return self.array(name)[:]
        except (KeyError, ValueError, RuntimeError) as error:
            if storage_fault(error):
                raise
            raise DamagedStoreError(self.path / name) from None


def _is_whole(record: DayRecord, sizes: Mapping[str, list[int]]) -> bool:
    if np.isnan(record.utc_time) or not (record.item_ids and record.scaling and record.method):
        return False  # a part of its record is lost
    if record.inventory.size is not None:
        return record.inventory.size == sum(map(sum, sizes.values()))
    # Formats 1 and 2 recorded no sizes, but each tile with values has its context and its flags.
    counts = Counter({name: len(own) for name, own in sizes.items()})
    return counts[CHLA.name] == counts[CONTEXT] <= counts[FLAGS] > 0 and all(map(all, sizes.values()))


class CubeWriter(Cube):
    """The cube as the one process that updates it sees it. New values come from a stage."""

    def __init__(self, output: Output) -> None:
        super().__init__(output.folder / CUBE, "r+")
        self.output = output

    def migrate(self, attributes: dict[str, Any]) -> None:
        """From format 1 or 2. No value changes, and the cube keeps its old format until the last write."""
        self.output.confirm()
        records, sizes = self.records, self._sizes(self.path)
        for day, record in records.items():
            own = sizes.get(self.slot(day), {})
            size = sum(map(sum, own.values())) if _is_whole(record, own) else -1
            records[day] = record._replace(inventory=record.inventory._replace(size=size))
        length = self.array("observed").shape[0]
        for name in ADDED_IN_FORMAT_3:
            _create_column(self.group, name, COLUMNS[name], length, self.keys)
        _write_rows(self.path, {self.slot(day): record.row() for day, record in records.items()})
        for name in (self.quantity, FLAGS):
            self.array(name).attrs["coordinates"] = COORDINATES
        zarr_layout.consolidate(self.path)
        zarr_layout.update_attributes(self.path, attributes | {"format_version": NEWEST_FORMAT})

    def extend_to(self, day: date) -> None:
        """Readers go by the consolidated metadata, so they see all arrays grow at once."""
        length = self.slot(day) + 1
        if length <= Cube(self.path).array("time").shape[0]:
            return
        self.output.confirm()
        for name in (*self.daily_arrays, *COLUMNS, "time"):
            array = self.array(name)
            array.resize((length, *array.shape[1:]))
        self.array("time")[:] = self._axes()["time"]
        zarr_layout.consolidate(self.path)

    def mend_axes(self) -> None:
        for name in self.damaged_axes():
            self.output.confirm()
            try:
                self._values(name)
            except DamagedStoreError:  # Zarr would read the cut object before it wrote it
                for key in (self.path / name).sizes().keys() - {ZARR_ROOT}:
                    (self.path / name / key).delete()
            self.array(name)[:] = self._axes()[name]

    def publish(self, days: Mapping[date, DayRecord], stage: Place) -> None:
        """Take whole days from the stage, whose objects have reached the disk."""
        held = self.records
        self._add({day: record.row() for day, record in days.items() if day not in held}, stage)
        self._revise({day: record.row() for day, record in days.items() if day in held}, stage)
        self.records = dict(sorted({**held, **days}.items()))

    def adopt(self, days: Mapping[date, StoredDay]) -> None:
        """Take copies of days that were mapped for a cube with the same signature."""
        if not days:
            return
        self.extend_to(max(days))
        with self.output.stage() as stage:

            def copy(day: date) -> None:
                for name, tree in days[day].trees.items():
                    tree.copy_to(stage / self.tree(name, day), self.output.confirm)

            for_each(copy, days)
            self.publish({day: stored.record for day, stored in days.items()}, stage)

    def withdraw(self, days: Iterable[date]) -> None:
        blank = tuple(column.fill for column in COLUMNS.values())
        if rows := dict.fromkeys(days, blank):
            with self.output.stage() as stage:
                self._revise(rows, stage)
            self.records = {day: record for day, record in self.records.items() if day not in rows}

    def _add(self, rows: Mapping[date, tuple[object, ...]], stage: Place) -> None:
        def move(name: str) -> None:
            staged = stage / name
            self.output.delete(f"{CUBE}/{name}")  # what an interrupted run left
            staged.move_to(self.path / name, self.output.confirm)
            staged.delete()

        trees = self._trees(rows)
        for_each(move, trees)
        for folder in {(self.path / name).parent for name in trees}:
            folder.sync_names()
        self.output.confirm()
        _write_rows(self.path, {self.slot(day): row for day, row in rows.items()})

    def _revise(self, rows: Mapping[date, tuple[object, ...]], stage: Place) -> None:
        """The stage becomes a cube of these days alone, which `open_cube` reads until they are in place."""
        if not rows:
            return
        by_slot = {self.slot(day): row for day, row in rows.items()}
        described = ["x", "y", "spatial_ref", "time", *COLUMNS]
        path = self.path
        for_each(lambda name: (path / name).copy_to(stage / name, self.output.confirm), described)
        (path / "observed").copy_to(stage / "meanwhile", self.output.confirm)
        roots = [ZARR_ROOT, *(f"{name}/{ZARR_ROOT}" for name in self.daily_arrays)]
        stage.write_all({name: (path / name).read() or b"" for name in roots})
        _write_rows(stage, by_slot)
        zarr.open_array((stage / "meanwhile").zarr_store, mode="r+").oindex[np.array(list(by_slot))] = False

        copies = [("meanwhile", "observed"), *((name, name) for name in (*self._trees(rows), *COLUMNS))]
        staged = self.output.name_of(stage)
        self.output.commit(
            [Step("copy", f"{staged}/{source}", f"{CUBE}/{target}") for source, target in copies]
        )

    def _trees(self, days: Iterable[date]) -> list[str]:
        return [self.tree(name, day) for day in days for name in self.daily_arrays]


def _write_rows(path: Place, rows: Mapping[int, tuple[object, ...]]) -> None:
    """By slot."""
    for name, column in zip(COLUMNS, zip(*rows.values(), strict=True), strict=False):
        array = zarr.open_array(zarr_layout.durable_store(path / name), mode="r+", zarr_format=3)
        array.oindex[np.array(list(rows))] = np.array(column, array.dtype)
