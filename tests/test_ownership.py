"""We replace and delete only what we wrote."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.lake import chla, snapshot

import chla_cloud as cc
from chla_cloud.store.output import holding
from chla_cloud.store.places import place_of

MINE = b"the user's own"


def put(path, content=MINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def replace_tree(folder, name, files):
    with holding(place_of(folder)) as output, output.stage() as stage:
        (stage / name).write_all(files)
        output.replace(stage, [name])


@pytest.mark.parametrize(
    "name",
    [
        *("maps/2019/survey.tif", "figures/mean.png", "zones.csv", "masks.csv", "report.html", "run.json"),
        *("chla.zarr/zarr.json", "trend.zarr/.zgroup", "water.zarr"),
    ],
)
def test_a_taken_name_is_refused_before_any_work(lake, name):
    lake.add("2021-01-01")
    job_file, mine = lake.job_file(), put(lake.folder / "out" / name)
    result = chla("run", job_file)
    assert (result.exit_code, name.partition("/")[0] in result.stderr) == (2, True)
    assert {path for path in (lake.folder / "out").rglob("*") if path.is_file()} - {
        lake.folder / "out/.lock"
    } == {mine}
    assert mine.read_bytes() == MINE


def test_another_cube_is_not_deleted_by_its_own_analysis(tmp_path):
    coordinates = {
        "time": pd.date_range("2018", periods=6, freq="MS"),
        "lat": [22, 22.1],
        "lon": [114, 114.1],
    }
    (tmp_path / "maps").mkdir()
    xr.DataArray(np.ones((6, 2, 2)), coordinates, name="chlor_a").to_netcdf(tmp_path / "maps/cube.nc")
    before = snapshot(tmp_path)
    assert chla("analyse", tmp_path / "maps/cube.nc", "--output", tmp_path).exit_code == 2
    assert snapshot(tmp_path) == before


def test_files_put_among_ours_stay_and_our_outdated_ones_go(tmp_path):
    replace_tree(tmp_path, "export", {"a.tif": b"1", "b.tif": b"1"})
    put(tmp_path / "export/project/map.qgz")
    replace_tree(tmp_path, "export", {"a.tif": b"2", "c.tif": b"2"})
    found = {
        name: (tmp_path / "export" / name).read_bytes() for name in place_of(tmp_path / "export").sizes()
    }
    assert found == {"a.tif": b"2", "c.tif": b"2", "project/map.qgz": MINE}

    mine = put(tmp_path / "export/d.tif")
    with pytest.raises(cc.InputError, match=r"d\.tif was not written"):
        replace_tree(tmp_path, "export", {"d.tif": b"3"})
    with holding(place_of(tmp_path)) as output:
        output.delete("export")
    assert set(place_of(tmp_path / "export").sizes()) == {"d.tif", "project/map.qgz"}
    assert mine.read_bytes() == MINE


def test_an_edited_result_is_kept_aside_when_it_is_made_again(tmp_path, caplog):
    for content in (b"zone,mean", b"zone,mean\nA,1"):
        with holding(place_of(tmp_path)) as output:
            output.write("zones.csv", content)
    assert not caplog.records
    put(tmp_path / "zones.csv", b"zone;mean;my notes")
    with holding(place_of(tmp_path)) as output:
        output.write("zones.csv", b"zone,mean\nA,2")
    assert (tmp_path / "zones.csv").read_bytes() == b"zone,mean\nA,2"
    (aside,) = tmp_path.glob(".state/edited/*/zones.csv")
    assert (aside.read_bytes(), str(aside) in caplog.text) == (b"zone;mean;my notes", True)


def test_a_store_that_the_user_derived_from_the_cube_is_theirs(lake):
    lake.add("2021-01-01")
    lake.mapped()[["chla"]].isel(time=0, drop=True).to_zarr(
        lake.folder / "out/summary.zarr", consolidated=False
    )
    result = chla("run", lake.job_file())
    assert (result.exit_code, "summary.zarr" in result.stderr) == (2, True)


def test_the_results_of_the_first_format_are_known_as_ours(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "format-1.zip", tmp_path)
    names = [path.name for path in (tmp_path / "out").iterdir()]
    with holding(place_of(tmp_path / "out")) as output:
        output.claim(names)
        assert {"zones.csv", "zone_trends.csv", "model.safetensors"} <= output.manifest.files.keys()


@pytest.mark.xdist_group("demo")
def test_an_output_copied_without_its_hidden_files_is_still_ours(demo, tmp_path):
    copy = shutil.copytree(demo, tmp_path / "out", ignore=shutil.ignore_patterns(".*"))
    plain = [path for path in copy.rglob("*") if path.is_file() and ".zarr" not in str(path)]
    with holding(place_of(copy)) as output:
        output.claim(path.name for path in copy.iterdir())
        assert {path.relative_to(copy).as_posix() for path in plain} <= output.manifest.files.keys()


@pytest.mark.parametrize("damaged", [".journal.json", ".state/written.json"])
def test_cut_bookkeeping_does_not_stop_a_run(lake, damaged):
    lake.add("2021-01-01")
    lake.mapped()
    file = lake.folder / "out" / damaged
    file.write_bytes(file.read_bytes()[:20])
    lake.add("2021-02-01")
    assert lake.mapped().sizes["time"] == 2
