"""Random lives of a job: passes come and go, settings change, and files are damaged."""

import shutil
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import shapely

import chla_cloud as cc
from support.lake import Lake, paint


class History:
    EVENTS = (
        *("new_passes", "new_passes", "reprocessed", "corrected", "unlisted", "max_cloud", "period"),
        *("excluded", "damaged_day", "damaged_state", "area_saved_again", "broken_for_a_run"),
    )

    def __init__(self, folder, seed):
        self.lake, self.random = Lake(folder, 24, 48), np.random.default_rng(seed)
        self.settings = {"dates": ["2019-01-01", "2024-12-31"], "scenes": {}}
        self.out, self.events, self.dropped = folder / "out", [], []
        self.add(date(2021, 6, 1), 0)  # no setting rules this one out, so there is always a pass

    def live(self, events, command):
        for event in ["new_passes", *self.random.choice(self.EVENTS, events)]:
            self.events.append(str(event))
            getattr(self, event)()
            record = command(self.job())
        return record

    def job(self, **changes):
        return self.lake.job(**self.settings | changes)

    def fresh_job(self):
        """The final job, on a catalog that has dropped nothing."""
        self.lake.items += self.dropped
        return self.job(output="fresh")

    def add(self, day, cloud, **options):
        scene = self.lake.scene(self.random.uniform(2, 30))
        paint(scene, np.s_[:, : self.random.choice([10, 10, 16])], "plants")  # the water's level varies
        if cloud > 50:
            paint(scene, np.s_[:6], "cloud")
        return self.lake.add(day, scene, **{"eo:cloud_cover": cloud} | options)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def pick_day(self):
        return self.pick(self.lake.items)["properties"]["datetime"][:10]

    def items_of(self, day):
        return [item for item in self.lake.items if item["properties"]["datetime"].startswith(day)]

    def new_passes(self):
        for offset in self.random.integers(2190, size=self.random.integers(1, 6)):
            day = date(2019, 1, 1) + timedelta(days=int(offset))
            if not any(str(day) in item["properties"]["datetime"] for item in self.lake.items + self.dropped):
                self.add(day, self.pick([0, 10, 30, 60]))

    def reprocessed(self):
        number = len(self.events)
        self.add(self.pick_day(), 0, name=f"v{number}", **{"s2:processing_baseline": f"05.{number:02}"})

    def corrected(self):
        old = self.pick(self.lake.items)
        properties = old["properties"]
        self.add(properties["datetime"][:10], properties["eo:cloud_cover"], name=old["id"].rpartition("_")[2])
        self.lake.items.pop()

    def unlisted(self):
        day = self.pick_day()
        if day != "2021-06-01" and np.datetime64(day) in cc.open_cube(self.out).time.values:
            self.dropped += self.items_of(day)
            self.lake.items = [item for item in self.lake.items if item not in self.dropped]

    def max_cloud(self):
        self.settings["scenes"]["max_cloud"] = self.pick([5, 20, 50, 95])

    def period(self):
        self.settings["dates"] = [
            f"{self.pick([2018, 2020, 2021])}-02-01",
            f"{self.pick([2021, 2023, 2024])}-11-01",
        ]

    def excluded(self):
        self.settings["scenes"]["exclude"] = sorted({self.pick_day()} - {"2021-06-01"})

    def damaged_day(self):
        array = self.pick(["chla", "flags", "context/reflectance"])
        self.damage(self.pick(sorted((self.out / "chla.zarr" / array).glob("**/[0-9]*/0/0"))))

    def damaged_state(self):
        names = [
            "run.json",
            ".journal.json",
            "water.zarr",
            "water.zarr/surface/c/0/0",
            "chla.zarr/surface/c/0/0",
        ]
        self.damage(self.out / self.pick(names))

    def damage(self, path):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.write_bytes(path.read_bytes()[: self.pick([0, 20])])

    def area_saved_again(self):
        outline = shapely.from_geojson((self.lake.folder / "area.geojson").read_text())
        rounded = shapely.transform(outline, lambda points: points.round(6))
        (self.lake.folder / "rounded.geojson").write_text(shapely.to_geojson(rounded))
        self.settings["area"] = "rounded.geojson"

    def broken_for_a_run(self):
        self.new_passes()
        path = self.lake.file(self.pick(self.lake.items), self.pick(["SCL", "B04"]))
        path.rename(self.lake.folder / "away")
        with suppress(cc.UnfinishedError):
            cc.map(self.job())
        (self.lake.folder / "away").rename(path)


def check_against_a_fresh_run(history, record, command):
    """Whether the two are equal. If they are not, the run must have said why."""
    assert cc.status(history.job())["cube"] == "done", history.events
    ours, told = cc.open_cube(history.out).load(), " ".join(record["differences"])
    history.settings.pop("area", None)  # within a metre it is the same, but the edge of its grid may not be
    command(history.fresh_job())
    fresh = cc.open_cube(history.lake.folder / "fresh").load()
    assert ours.item_ids.values.tolist() == fresh.item_ids.values.tolist(), history.events
    if not ours.surface.equals(fresh.surface):
        assert "water mask" in told, history.events
        return False
    assert "water mask" not in told, history.events
    assert ours.chla.equals(fresh.chla) and ours.flags.equals(fresh.flags), history.events
    return True
