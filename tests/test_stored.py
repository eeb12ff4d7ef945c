"""Outputs of every format, as the release that wrote them left them, open and go on."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support.lake import chla, snapshot

import chla_cloud as cc

PINNED = {"model": "out/model.safetensors"}


def unpack(lake, version):
    shutil.unpack_archive(Path(__file__).with_name("stored") / f"format-{version}.zip", lake.folder)
    return lake.folder / "out"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_it_opens_and_goes_on(lake, version):
    out = unpack(lake, version)
    before = snapshot(out)
    old = cc.open_cube(out).load()
    assert old.format_version == version and snapshot(out) == before
    np.testing.assert_allclose(old.chla.mean(("x", "y")), [3.55, 18.6], 0.05)
    for day, concentration in (("2021-01-01", 4), ("2021-02-01", 20), ("2021-03-01", 9)):
        lake.add(day, lake.scene(concentration))
    record = cc.map(lake.job(**PINNED))
    cc.analyse(lake.job(**PINNED))
    cube, fresh = cc.open_cube(out).load(), lake.mapped(**PINNED, output="fresh")
    assert np.array_equal(cube.chla[:2], old.chla, equal_nan=True)
    assert np.array_equal(cube.chla, fresh.chla, equal_nan=True) and np.array_equal(cube.flags, fresh.flags)
    assert xr.open_zarr(out / "chla.zarr").observed.sum() == 3
    if version < 3:
        assert record["counts"]["mapped"] == 1
        assert cube.method.values.tolist() == [1, 1, fresh.method[0]]
        assert "2 passes were mapped by an earlier version" in record["differences"][0]


def test_passes_without_recorded_links_are_never_dropped_by_a_rebuild(lake):
    out = unpack(lake, 2)
    lake.add("2021-02-01", lake.scene(20))
    refused = chla("map", lake.job_file(**PINNED), "--reprocess")
    assert (
        refused.exit_code == 2 and "would lose 1 passes" in refused.stderr and "2021-01-01" in refused.stderr
    )
    assert lake.mapped(**PINNED).sizes["time"] == 2
    assert lake.mapped(**PINNED, dates=["2021-01-15", 2025]).sizes["time"] == 1
    assert lake.mapped(**PINNED).chla.count() == 2 * 60 * 67
    cc.map(lake.job(**PINNED, scenes={"exclude": ["2021-01-01"]}), reprocess=True)
    assert cc.open_cube(out).sizes["time"] == 1


def test_an_incomplete_copy_of_an_old_cube_is_mended(lake):
    out = unpack(lake, 1)
    shutil.rmtree(out / "chla.zarr/chla/c/1096")
    with pytest.raises(cc.UnfinishedError, match="2021-01-01"):
        cc.open_cube(out)
    for day, concentration in (("2021-01-01", 4), ("2021-02-01", 20)):
        lake.add(day, lake.scene(concentration))
    assert lake.mapped(**PINNED).chla.count() == 2 * 60 * 67
