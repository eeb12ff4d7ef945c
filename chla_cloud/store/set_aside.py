"""Days that the job no longer asks for. They are kept beside the cube: their imagery may be gone for good."""

import json
from collections.abc import Collection
from datetime import date

from chla_cloud.store.cube import Cube, DayRecord, Inventory, StoredDay
from chla_cloud.store.output import Output
from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place, for_each

SET_ASIDE = f"{STATE}/set-aside"
INDEX = f"{SET_ASIDE}/days.json"


class SetAside:
    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self.days: dict[date, tuple[str, DayRecord]] = {}  # each with the signature of its cube
        try:
            stored = json.loads((folder / INDEX).read() or b"")["days"]
        except ValueError:
            stored = {}
        for day, (signature, (*columns, inventory)) in stored.items():
            self.days[date.fromisoformat(day)] = signature, DayRecord._make([*columns, Inventory(*inventory)])

    def fitting(self, cube: Cube) -> dict[date, StoredDay]:
        return {
            day: StoredDay(record, self._trees(cube, day))
            for day, (signature, record) in self.days.items()
            if signature == cube.signature
        }

    def add(self, output: Output, cube: Cube, days: Collection[date]) -> None:
        def copy(day: date) -> None:
            trees = cube.stored_day(day).trees
            for name, target in self._trees(cube, day).items():
                trees[name].copy_to(target, output.confirm)

        if days:
            self.remove(output, days)
            for_each(copy, days)
            self.days |= {day: (cube.signature, cube.records[day]) for day in days}
            self._write(output)

    def remove(self, output: Output, days: Collection[date]) -> None:
        if present := self.days.keys() & set(days):
            self.days = {day: entry for day, entry in self.days.items() if day not in present}
            self._write(output)
            for_each(lambda day: output.delete(f"{SET_ASIDE}/{day}"), present)

    def _trees(self, cube: Cube, day: date) -> dict[str, Place]:
        return {name: self.folder / f"{SET_ASIDE}/{day}/{name}" for name in cube.daily_arrays}

    def _write(self, output: Output) -> None:
        days = {str(day): entry for day, entry in sorted(self.days.items())}
        output.write(INDEX, json.dumps({"format_version": 1, "days": days}).encode())
