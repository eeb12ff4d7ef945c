"""Layouts that laboratories use: split cells, headers of two rows, and columns under unknown names."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import chla_cloud as cc

PLACE = "Site,Date,Lat,Lon"


@pytest.fixture
def read(tmp_path):
    def read(*lines, **settings):
        (tmp_path / "samples.csv").write_text("\n".join(lines), "utf-8")
        return cc.read_samples(tmp_path / "samples.csv", **settings)

    return read


def visits(*cells):
    return [f"A,2021-06-{day},45,10,{own}" for day in (13, 14, 15) for own in cells]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Lat,N/S,Lon,E/W", "35.5,S,58.25,W", (-35.5, -58.25)),
        ("Lat deg,Lat min,Lon deg,Lon min", "35,30.0,18,15", (35.5, 18.25)),
        ("Lat,Min,Long,Min", "35,30,-18,15", (35.5, -18.25)),
        ("LatDeg,LatMin,LatSec,LatHem,LonDeg,LonMin,LonSec", "35,30,36,South,18,15,0", (-35.51, 18.25)),
        ("Lat (N/S),Lon (E/W)", "35.5,58.25", (35.5, 58.25)),
        ("Lat,Lon (negative west)", "35.5,58.25", (35.5, 58.25)),
        ("Lat,Lon (W),Wind", "35.5,58.25,E", (35.5, -58.25)),
    ],
)
def test_positions(read, header, cells, expected):
    sample = read(f"Date,{header},Chla", f"2021-06-13,{cells},10").iloc[0]
    assert (sample.lat, sample.lon) == pytest.approx(expected)


def test_the_time_of_sampling(read):
    header, row = f"{PLACE},Date sampled,Time,AM/PM,Chla", "A,2021-06-23,45,10,2021-06-13,2:30,PM,10"
    assert read(header, row, timezone="UTC").time[0] == pd.Timestamp("2021-06-13 14:30")


@pytest.mark.parametrize(
    "lines",
    [
        [f"{PLACE},Chl-a (ug/L),,TP,", ",,,,Bottom,Surface,Bottom,Surface", *visits("2,10,1,1")],
        [
            ",,,,Chlorophyll a,,Phaeophytin,",
            f"{PLACE},Result,Flag,Result,Flag",
            *visits("10,,3,R", "90,R,3,"),
        ],
        [",,,,TP,Chlorophyll a", f"{PLACE},mg/L,mg/L", *visits("3,0.01")],
        ["Project,Lakes,Year,2021", f"{PLACE},Chla,Note,Note", *visits("10,,")],
        [f"{PLACE},Chla", "5s,10d,16s,16s,12n", *visits("10")],
        [f"{PLACE},Profundidade,Clorofila-a", *visits("Superfície,10", "Fundo,2")],
        [f"{PLACE},Zone,Chla", *visits("Epi,10", "Hypo,2")],
        [f"{PLACE},採水深度(m),Chla", *visits("0.5,10", "8,2")],
    ],
)
def test_only_the_good_surface_values_are_read(read, lines):
    assert list(read(*lines).chla) == [10, 10, 10]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["All results in mg/L", "", f"{PLACE},Chla", *visits("0.25")], "unit: mg/l"),
        ([f"{PLACE},Chla", *visits("0.25"), "Values are mg/L"], "unit: mg/l"),
        ([f"{PLACE},Kerros,Chla", *visits("pinta,10", "pohja,4")], "Column 'Kerros' looks like"),
        ([f"{PLACE},Xyz,Chla", *visits("0,10", "1,9", "2,7", "3,4")], "'Xyz' looks like the depth"),
        ([f"{PLACE},Xyz,Chla", *visits("12,4", "0.5,10")], "'Xyz' looks like the depth"),
        ([f"{PLACE},Sample ID,Chla", *visits("A_1,10", "A_BLANK,0.1")], "'A_BLANK'"),
    ],
)
def test_what_would_change_the_result_is_asked_about(read, lines, words):
    with pytest.raises(cc.InputError, match=words):
        read(*lines)


def test_a_stations_accents_may_be_stored_either_way(read, tmp_path):
    (tmp_path / "stations.csv").write_text("Site,Lat,Lon\nPre\u0301,45,10", "utf-8")
    assert list(read("Site,Date,Chla", "Pré,2021-06-13,7", stations=tmp_path / "stations.csv").lat) == [45]


def test_replicates_raise_no_question(read):
    assert len(read(f"{PLACE},Cast,Flask,Chla", *visits("1,aa,10", "2,bb,11", "3,cc,10.5"))) == 9


def test_merged_cells_in_ods(tmp_path):
    def row(*texts, span=""):
        cell = '<table:table-cell {} office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        cells = [cell.format(span if at < 4 else "", text) for at, text in enumerate(texts)]
        covered = '<table:covered-table-cell table:number-columns-repeated="4"/>' if len(texts) == 1 else ""
        return f"<table:table-row>{covered}{''.join(cells)}</table:table-row>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    rows = [
        '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>',
        row(*PLACE.split(","), "Chla"),
        row("A", "2021-06-13", "45", "10", "7", span='table:number-rows-spanned="2"'),
        row("8"),
    ]
    with zipfile.ZipFile(tmp_path / "merged.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="a">'
            f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    samples = cc.read_samples(tmp_path / "merged.ods")
    assert list(zip(samples.station, samples.chla, strict=True)) == [("A", 7), ("A", 8)]


@pytest.mark.parametrize(
    ("columns", "words"),
    [({"chla": 2.0}, "nothing to calibrate"), ({"censored": True}, "below the detection limit")],
)
def test_samples_that_show_no_variation_train_no_model(columns, words):
    values = np.random.default_rng(0).uniform(0.01, 0.05, (30, 4))
    table = pd.DataFrame(values * [1, 1, 1, 100], columns=["blue", "green", "red", "chla"])
    with pytest.raises(cc.InputError, match=words):
        cc.train(table.assign(**columns), sensor="sentinel-2")
