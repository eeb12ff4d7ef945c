import re
import shutil

import pandas as pd
import pytest
from support.lake import chla, snapshot

import chla_cloud as cc

on_demo = pytest.mark.xdist_group("demo")


def text_of(report):
    page = re.sub(r"<(script|style)\b.*?</\1>", "", report.read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(re.sub(r"<[^>]+>", " ", page).split())


@on_demo
def test_the_demos_report_says_what_was_planted_and_no_path(demo):
    text = text_of(demo / "report.html")
    assert "rising in North Bay, falling in South Bay and stable in Offshore" in text
    assert (
        "Simulated data" in text
        and "calibrated on 320 field samples" in text
        and "That beats a guess" in text
    )
    assert str(demo.parent) not in (demo / "report.html").read_text(encoding="utf-8")
    validation = cc.load_model(demo / "model.safetensors").validation
    assert f"gbdt (this report) {validation['mdsa']:.1f}" in text
    assert len(list((demo / "figures").glob("*.png"))) == 11


@on_demo
def test_the_masks_table_counts_the_flags(demo):
    flags, table = cc.open_cube(demo).flags[:20].values, pd.read_csv(demo / "masks.csv")[:20]
    assert table.valid.tolist() == (flags & 511 == 0).sum(axis=(1, 2)).tolist()
    assert table.cloud.tolist() == (flags & 7 == cc.Flag.cloud).sum(axis=(1, 2)).tolist()
    assert table.glint.tolist() == (flags & cc.Flag.glint != 0).sum(axis=(1, 2)).tolist()


@on_demo
def test_plot(demo):
    job, cube = cc.Job.load(demo.parent / "job.yaml"), cc.open_cube(demo)
    figures = {
        "Trend classes": cc.plot(demo, "classes"),
        "South Bay": cc.plot(job, zone="South Bay"),
        "2018-01-09": cc.plot(cube.isel(time=0)),
        "Chlorophyll-a": cc.plot(cc.seasons(cube.chla[:12, :50])),
        "Trend of chlorophyll-a": cc.plot(cc.trend(cube.chla[:, :20])),
    }
    for title, figure in figures.items():
        assert figure.get_suptitle().strip() == title and figure._repr_png_().startswith(b"\x89PNG")
        assert any("Simulated data." in text.get_text() for text in figure.texts)
    with pytest.raises(cc.InputError, match="Did you mean 'seasons'"):
        cc.plot(job, "season")
    with pytest.raises(cc.InputError, match="Select some"):
        cc.plot(cube.chla)


def test_the_report_is_redone_only_when_its_inputs_change(lake):
    lake.add("2021-01-01")
    cc.run(lake.job())
    report = lake.folder / "out/report.html"
    before, written = snapshot(lake.folder / "out"), report.stat().st_mtime_ns
    assert chla("report", lake.job_file()).exit_code == 0
    assert (snapshot(lake.folder / "out"), report.stat().st_mtime_ns) == (before, written)
    assert "not calibrated" not in text_of(report) and "No pass failed" in text_of(report)

    lake.file(lake.add("2021-02-01"), "B04").unlink()
    assert chla("run", lake.job_file()).exit_code == 1
    assert "2021-02-01 failed: cannot read B04.tif" in text_of(report)
    assert cc.status(lake.job(bloom=3))["report"] == "stale"
    shutil.rmtree(lake.folder / "a")  # a report can be made when the imagery is long gone
    cc.write_report(lake.job(bloom=3))
    assert cc.status(lake.job(bloom=3))["report"] == "done"
