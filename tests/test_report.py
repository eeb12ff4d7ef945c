import html
import re
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from support.lake import chla, paint, snapshot

import chla_cloud as cc
from chla_cloud.imagery.grid import Window
from chla_cloud.report import picture
from chla_cloud.report.wording import signed
from chla_cloud.report.zone_summaries import CAUSES, ZoneSummary, headline, main_zones
from chla_cloud.stats.checks import Cause

on_demo = pytest.mark.xdist_group("demo")


def text_of(report):
    page = re.sub(r"<(script|style)\b.*?</\1>", "", report.read_text(encoding="utf-8"), flags=re.DOTALL)
    return html.unescape(" ".join(re.sub(r"<[^>]+>", " ", page).split()))


@on_demo
def test_the_demos_report_gives_its_verdicts_their_grounds_and_no_path(demo):
    text, model = text_of(demo / "report.html"), cc.load_model(demo / "model.safetensors")
    assert "rising in North Bay" in text and "falling in South Bay" in text
    assert "Simulated data" in text and model.accuracy in text
    assert f"shows about {model.response.slope:.0%} of a real change" in text
    first_screen = text.partition("Explore the map")[0]
    for zone in pd.read_csv(demo / "zone_trends.csv").itertuples():
        assert first_screen.count(f"{signed(zone.percent_per_year)}% a year") == 1
        assert f"{signed(zone.percent_high)} {signed(zone.mapped_percent_per_year)}" in text
    assert str(demo.parent) not in (demo / "report.html").read_text(encoding="utf-8")
    assert "Random forest" in text and "gbdt-paper" not in text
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


@on_demo
def test_a_later_report_fits_no_model_and_keeps_the_figures_of_the_samples(demo, tmp_path, monkeypatch):
    job = cc.Job.load(
        demo.parent / "job.yaml", output=shutil.copytree(demo, tmp_path / "out"), dates=[2018, 2019]
    )
    monkeypatch.setattr("chla_cloud.products.assessing.assess_model", None)
    for name in ("draw_predictions", "draw_band_spectra", "draw_shap"):
        monkeypatch.setattr(f"chla_cloud.report.accuracy.{name}", None)
    text = text_of(cc.write_report(job))
    assert re.search(r"2018 to \d+ Dec 2019", text.partition("Chl-a")[0])
    assert "too little data for a trend" in text and not (job.output / "figures/trend.png").exists()
    assert (job.output / "figures/shap.png").read_bytes() == (demo / "figures/shap.png").read_bytes()


def test_one_date_describes_no_work_that_was_not_done(lake):
    lake.add("2021-01-01")
    cc.run(job := lake.job())
    text = text_of(job.output / "report.html")
    mean = pd.read_csv(job.output / "zone_trends.csv")["mean"][0]
    assert f"Chlorophyll-a was {mean:.2g} mg/m³ in this water on 1 Jan 2021." in text
    assert not re.search("trend|season|long-term|Kendall", text, re.IGNORECASE)
    assert [path.name for path in (job.output / "figures").iterdir()] == ["mean.png"]


def test_what_is_said_of_zones_without_a_plain_verdict():
    blind = ZoneSummary("A", "inconclusive", "", cause="cannot_follow", looks="inconclusive")
    assert headline([blind], pd.DatetimeIndex(["2018", "2024"])) == [
        "The satellite cannot follow change in A."
    ]
    assert blind.grounds == "The satellite cannot follow change in this water."
    muddy = ZoneSummary("B", "inconclusive", "", cause="sediment", looks="rising")
    assert muddy.grounds == "It looks rising, but a change in sediment could explain that."
    summer = ZoneSummary(
        "C",
        "rising",
        "",
        percent_per_year=3,
        months="May to Sep",
        moving_season="JJA",
        season_percent_per_year=15,
    )
    assert summer.grounds == "In JJA it changes by +15.0% a year. Only May to Sep could be judged."
    assert "samples alone" in ZoneSummary("D", "rising", "", rests_on="samples").grounds
    assert set(CAUSES) == set(Cause)
    assert main_zones([summer] * 9 + [ZoneSummary("E", "falling", "")]) == [0, 1, 2, 3, 4, 9]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_season_whose_letters_no_font_has_goes_by_its_months(lake, monkeypatch):
    monkeypatch.setattr(
        picture, "_font_with", lambda letter: picture.USUAL_FONT if letter.isascii() else None
    )
    for day in ("2021-01-01", "2021-07-01"):
        lake.add(day)
    cc.run(job := lake.job(seasons={"旱季": [1, 2], "雨季": [7, 8], "never": [10]}))
    drawn = [text.get_text() for axes in cc.plot(job, "seasons").axes for text in axes.texts]
    assert {"Jan, Feb", "Jul, Aug"} <= set(drawn) and "never" not in drawn
    assert "旱季: Jan, Feb" in text_of(job.output / "report.html")


def test_the_report_is_redone_only_when_its_inputs_change(lake):
    lake.add("2021-01-01")
    cc.run(lake.job())
    report = lake.folder / "out/report.html"
    before, written = snapshot(lake.folder / "out"), report.stat().st_mtime_ns
    assert chla("report", lake.job_file()).exit_code == 0
    assert (snapshot(lake.folder / "out"), report.stat().st_mtime_ns) == (before, written)
    assert "No pass failed" in text_of(report)

    report.write_bytes(before[report][:5000])
    assert cc.status(lake.job())["report"] == "stale"
    assert cc.write_report(lake.job()).read_bytes() == before[report]

    lake.file(lake.add("2021-02-01"), "B04").unlink()
    assert chla("run", lake.job_file()).exit_code == 1
    assert "2021-02-01 failed: cannot read B04.tif" in text_of(report)
    assert cc.status(lake.job(bloom=3))["report"] == "stale"
    shutil.rmtree(lake.folder / "a")  # a report can be made when the imagery is long gone
    cc.write_report(lake.job(bloom=3))
    assert cc.status(lake.job(bloom=3))["report"] == "done"


def test_stations_transects_and_zones_far_away_are_reported(lake):
    for day in ("2021-01-01", "2021-07-01"):
        lake.add(day)
    water = lake.grid.outline(Window(10, 20, 50, 70))
    west, south, east, north = water.bounds
    shapes = {
        "NA": water,
        "001": water.centroid,
        "transect": shapely.LineString([(west, south), (east, north)]),
        "bow tie": shapely.Polygon([(west, south), (east, north), (west, north), (east, south)]),
        "both": shapely.GeometryCollection(
            [shapely.MultiPolygon([water.buffer(-1e-3)]), shapely.Point(west, south)]
        ),
        "other side of the globe": shapely.box(-90, 0, -85, 1),
    }
    frame = geopandas.GeoDataFrame({"name": list(shapes)}, geometry=list(shapes.values()), crs=4326)
    frame.to_file(lake.folder / "zones.geojson")
    cc.run(job := lake.job(zones="zones.geojson", fill=True))
    first_screen = text_of(job.output / "report.html").partition("Explore")[0]
    assert first_screen.count("Chl-a averages") == 5
    assert "other side of the globe Too little of its water was seen clear." in first_screen
    frame.query("name == '001'").to_crs(32631).to_file(lake.folder / "station.gpkg")
    assert "001 Chl-a averages" in text_of(cc.write_report(lake.job(zones="station.gpkg")))
    cc.analyse(job)
    assert "NA" in [text.get_text() for text in cc.plot(job).axes[0].texts]


def test_a_report_of_nothing_but_cloud_says_so(lake):
    lake.add("2021-01-01")
    lake.add("2022-01-01", paint(lake.scene(), np.s_[:], "cloud"), **{"eo:cloud_cover": 50})
    cc.map(lake.job())
    job = lake.job(dates=["2022", "2022"])
    assert "No water was seen clear." in text_of(cc.write_report(job))
    assert (cc.export(job) / "summary_mean.tif").exists()


def test_samples_that_the_satellite_does_not_follow_and_new_ones_that_overrule_it(lake):
    random, days = np.random.default_rng(1), pd.date_range("2018-02-01", periods=24, freq="3MS").date
    for day in days:
        lake.add(day, lake.scene(random.uniform(4, 16)))
    places = [lake.grid.outline(Window(row, 40, row + 1, 41)).centroid for row in (15, 30, 45)]
    rows = [(f"S{n}", day, at.x, at.y) for day in days for n, at in enumerate(places)]
    samples = pd.DataFrame(rows, columns=["station", "date", "lon", "lat"]).assign(
        chla=random.uniform(3, 20, 72)
    )
    samples[:54].to_csv(lake.folder / "samples.csv", index=False)
    cc.run(job := lake.job(samples="samples.csv", model="log-ratio"))
    text = text_of(job.output / "report.html")
    first_screen = text.partition("Explore")[0]
    assert "The satellite cannot follow change in this water." in first_screen
    assert "on 18 dates" in first_screen and "does NOT beat the best guess" in first_screen
    assert "% a year" not in first_screen and not (job.output / "figures/trend.png").exists()

    samples.loc[54:, "chla"] *= 3
    samples.to_csv(lake.folder / "samples.csv", index=False)
    cc.run(job)
    first_screen = text_of(job.output / "report.html").partition("Explore")[0]
    assert "independent samples" in first_screen and "on 6 dates" in first_screen
    assert "on 18 dates" not in first_screen
    with xr.open_dataset(cc.export(job) / "chla.nc") as exported:
        assert "on 6 dates" in exported.chla.accuracy
