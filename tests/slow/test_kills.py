"""Whenever a run dies, readers see only what is right, and the next run ends with the undisturbed cube."""

import contextlib
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from support.dying import run_until
from support.lake import Lake, same_days
from support.services import with_empty_disk

import chla_cloud as cc
from chla_cloud.store.places import place_of


class Story:
    """A cube of three days, and a job that changes it. Every day has values of its own, on two tiles."""

    def __init__(self, folder, root, kind):
        self.lake = lake = Lake(folder, 1100, 40)
        self.root, self.names = root, itertools.count()
        for month in (2, 4, 6):
            lake.add(f"2022-0{month}-01", lake.scene(month))
        self.first = self.fresh_output()
        self.old = lake.mapped(output=self.first, dates=["2022-01-30", 2022])
        lake.add("2022-03-01", lake.scene(11))
        lake.add("2022-07-01", lake.scene(15))
        lake.add("2022-04-01", lake.scene(25), name="b", **{"s2:processing_baseline": "05.00"})
        # Moved by so much that the old slot of February is that of another pass.
        self.settings = {"dates": ["2022-02-27" if kind == "reprocess" else "2022-01-30", 2022]}
        self.kind, self.options = kind, {"reprocess": kind == "reprocess"}
        self.new = lake.mapped(output="undisturbed", **self.settings)

    def fresh_output(self):
        return f"{self.root}/{next(self.names)}"

    def begin(self):
        output = self.fresh_output()
        if self.kind != "first":
            place_of(self.first).copy_to(place_of(output), lambda: None)
        return output, self.lake.job_file(output=output, **self.settings)

    def is_true(self, day):
        versions = [
            cube.sel(time=day.time.values)
            for cube in (self.old, self.new)
            if day.time.values in cube.time.values
        ]
        return any(
            all(np.array_equal(day[name], own[name], equal_nan=True) for name in ("chla", "flags"))
            for own in versions
        )

    def check_new_readers(self, output):
        if self.kind == "first" and not (place_of(output) / "chla.zarr/zarr.json").exists():
            return
        cube = cc.open_cube(output).load()
        assert all(self.is_true(cube.isel(time=step)) for step in range(cube.sizes["time"]))
        if self.kind != "first":
            assert set(self.old.time.values) <= set(cube.time.values) or cube.chla.equals(self.new.chla)
        if (place_of(output) / "chla.zarr/zarr.json").exists():
            plain = open_plainly(output)
            assert all(self.is_true(plain.isel(time=step)) for step in np.flatnonzero(plain.observed))

    def check_old_readers(self, ours, plain):
        with contextlib.suppress(cc.UnfinishedError):  # "open it again", after a rebuild
            assert all(self.is_true(ours.isel(time=step).load()) for step in range(3))
        if self.kind == "update":
            assert ours.chla.count() == self.old.chla.count()
        for day in self.old.time.values:  # plain xarray cannot tell that a change is under way
            own = [cube.chla.sel(time=day).values for cube in (self.old, self.new) if day in cube.time.values]
            assert np.isin(plain.chla.sel(time=day).fillna(0), [0, *np.unique(own)]).all()


def open_plainly(output):
    return xr.open_zarr((place_of(output) / "chla.zarr").zarr_store, chunks=None)


@pytest.mark.parametrize(
    ("where", "kind", "in_swap", "kills"),
    [
        *(("disk", kind, False, 7) for kind in ("first", "update", "reprocess")),
        *(("disk", kind, True, 6) for kind in ("update", "reprocess")),
        *(("bucket", kind, in_swap, 2) for kind in ("update", "reprocess") for in_swap in (False, True)),
    ],
)
def test_sigkill(tmp_path, bucket, monkeypatch, where, kind, in_swap, kills):
    monkeypatch.setenv("CHLA_LEASE_SECONDS", "1")
    story = Story(tmp_path, tmp_path if where == "disk" else bucket.url, kind)
    total, _ = run_until(story.begin()[1], in_swap=in_swap, **story.options)
    random = np.random.default_rng(6)
    for stretch in np.array_split(np.arange(1, total + 1), kills):
        output, job_file = story.begin()
        readers = [(cc.open_cube(output), open_plainly(output))] if kind != "first" else []
        assert run_until(job_file, random.choice(stretch), in_swap=in_swap, **story.options)[1]
        story.check_new_readers(output)
        for pair in readers:
            story.check_old_readers(*pair)
        cc.map(cc.Job.load(job_file), **story.options)
        same_days(cc.open_cube(output).load(), story.new)
        assert values_stored(output) == values_stored(tmp_path / "undisturbed")
        for pair in readers:
            story.check_old_readers(*pair)
        assert not any((place_of(output) / name).exists() for name in (".stages", ".reprocess"))


def values_stored(output):
    return int(open_plainly(output).chla.count())


FILLING = """
import json, os, shutil, sys
from pathlib import Path
import chla_cloud as cc

job, first, filler = cc.Job.load(sys.argv[1]), sys.argv[2], Path(sys.argv[3], "filler")
for attempt, room in enumerate(json.loads(sys.argv[4])):
    shutil.rmtree(job.output, ignore_errors=True)
    shutil.copytree(first, job.output)
    filler.write_bytes(bytes(shutil.disk_usage(job.output).free - 1024 * room))
    try:
        cc.run(job)
    except cc.UnfinishedError as error:
        print(error)
    filler.unlink()
    shutil.copytree(job.output, f"{first}-full-{attempt}")
    cc.run(job)
    shutil.copytree(job.output, f"{first}-after-{attempt}")
"""


def test_a_full_disk(tmp_path):
    story, disk = Story(tmp_path, tmp_path, "update"), tmp_path / "disk"
    disk.mkdir()
    rooms = [0, 8, 40, 70, 100, 130, 160, 300, 500, 650]  # kB: it fills at another step each time
    job_file = story.lake.job_file(output="disk/out", **story.settings)
    command = [
        *with_empty_disk(disk, "8m"),
        sys.executable,
        "-c",
        FILLING,
        job_file,
        story.first,
        disk,
        json.dumps(rooms),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("No space left on device") == len(rooms)
    for attempt in range(len(rooms)):
        story.check_new_readers(f"{story.first}-full-{attempt}")
        same_days(cc.open_cube(f"{story.first}-after-{attempt}").load(), story.new)
