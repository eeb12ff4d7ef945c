"""Formats of sample files, their limits, and properties of the reader on generated tables."""

import csv
import io
import random
import zipfile
from datetime import date, time
from pathlib import Path

import geopandas
import openpyxl
import pandas as pd
import pyogrio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chla_cloud.errors import InputError
from chla_cloud.field import grids
from chla_cloud.field.samples import read_samples

HEADER = ["Station", "Date", "Lon", "Lat", "Chl-a (µg/L)"]
ROWS = [["Pré", date(2021, 6, 3), 114.25, 22.5, 3.25], ["B", date(2021, 6, 14), 114.5, 22.25, "<0.2"]]
EXPECTED = [("Pré", "2021-06-03", 114.25, 22.5, 3.25, False), ("B", "2021-06-14", 114.5, 22.25, 0.2, True)]


def rows(samples):
    return list(samples.assign(time=samples.time.dt.strftime("%Y-%m-%d")).iloc[:, :6].itertuples(False, None))


def as_csv(table, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table)
    return text.getvalue()


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for row in (HEADER, *ROWS):
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    book.save(path)
    return path


def test_xls():
    assert rows(read_samples(Path(__file__).parent / "workbooks/survey.xls")) == EXPECTED


def test_ods(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).astype({"Date": "datetime64[ms]", HEADER[-1]: str})
    pyogrio.write_dataframe(frame, tmp_path / "survey.ods")
    assert rows(read_samples(tmp_path / "survey.ods")) == EXPECTED


def test_a_zip_with_a_workbook_and_notes(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(workbook(tmp_path / "a.xlsx", F1="Time", F2=time(12, 30)), "a.xlsx")
        archive.writestr("README.txt", "Station, date\nWe took, as ever, two, or three, samples.\n")
    samples = read_samples(tmp_path / "all.zip", timezone="UTC")
    assert (rows(samples), samples.time[0].hour) == (EXPECTED, 12)


def test_every_layer_of_points_is_read(tmp_path):
    for station, day, lon, lat, value in ROWS:
        columns = {"station": [station], "date": [str(day)], "chla": [str(value)]}
        points = geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy([lon], [lat], crs=4326))
        points.to_file(tmp_path / "points.gpkg", layer=station)
    assert rows(read_samples(tmp_path / "points.gpkg")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("A", "cp1252"),
        ("Åstol", "cp1252"),
        ("−x", "utf-8"),
        ("东湖", "gb18030"),
        ("A", "utf-16-le"),
        ("Ł", "utf-8"),
    ],
)
def test_one_rare_letter_late_in_a_file(tmp_path, text, encoding):
    early = "S,2021-06-03,1,50,4,ug/L\n" * 9000
    unit = "μg/L" if encoding == "gb18030" else "µg/L"
    content = f"station,date,lon,lat,chla,unit\n{early}{text},2021-06-04,1,50,5,{unit}\n"
    (tmp_path / "late.csv").write_bytes(content.encode(encoding))
    assert list(read_samples(tmp_path / "late.csv").station) == ["S", text]


def test_a_stray_cell_is_read_past_or_named(tmp_path):
    assert rows(read_samples(workbook(tmp_path / "near.xlsx", B9000="checked"))) == EXPECTED
    with pytest.raises(InputError, match="stray cell"):
        read_samples(workbook(tmp_path / "far.xlsx", XFD1048576="x"))


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_BYTES", 50, "MB"),
        ("MAX_ROWS", 2, "3 rows"),
        ("MAX_COLUMNS", 4, "5 columns"),
        ("MAX_CELLS", 9, "cells"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.zip", "a.xlsx"])
def test_limits(tmp_path, monkeypatch, name, limit, value, message):
    (tmp_path / "a.csv").write_text(as_csv([HEADER, *ROWS]), "utf-8", newline="")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.csv", "a.csv")
    workbook(tmp_path / "a.xlsx")
    monkeypatch.setattr(grids, limit, value)
    with pytest.raises(InputError, match=f"{message}.*limit|limit.*{message}"):
        read_samples(tmp_path / name)


def test_a_zip_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "," * 2_000_000)
    monkeypatch.setattr(grids, "MAX_BYTES", 1_000_000)
    with pytest.raises(InputError, match="unpacked, holds 2 MB"):
        read_samples(tmp_path / "a.zip")


def test_deep_json(tmp_path):
    nested = "[" * 20_000 + "]" * 20_000
    (tmp_path / "a.geojson").write_text(
        '{"type": "FeatureCollection", "features": [{"type": "Feature", "properties": {"a": '
        + nested
        + "}}]}"
    )
    with pytest.raises(InputError, match=r"a\.geojson"):
        read_samples(tmp_path / "a.geojson")


RESULTS = st.lists(
    st.tuples(
        st.sampled_from(["Chlorophyll a", "Chlorophyll b", "Total phosphorus"]),
        st.integers(100, 99_000),  # hundredths of a microgram a litre
        st.sampled_from(["ug/L", "mg/m3", "mg/L"]),
        st.sampled_from([0, 1, 2, 9]),
        st.sampled_from(["", "ok", "<", "rejected"]),
    ),
    min_size=1,
    max_size=12,
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    RESULTS,
    st.permutations(range(9)),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8-sig", "cp1252", "utf-16"]),
)
def test_any_order_and_dialect_gives_the_samples_that_were_written(
    tmp_path_factory, results, order, delimiter, encoding
):
    results = [("Chlorophyll a", 500, "ug/L", 0, ""), *results]
    table, expected = (
        [["Site", "Date", "Lon", "Lat", "Analyte", "Result", "Units", "Depth (m)", "Qualifier"]],
        [],
    )
    for day, (analyte, hundredths, unit, depth, flag) in enumerate(results, start=13):
        number = f"{hundredths / 100_000:.5f}" if unit == "mg/L" else f"{hundredths / 100:.2f}"
        numbers = [text.replace(".", "," if delimiter == ";" else ".") for text in ("-99.5", "19.25", number)]
        table.append(["Peñón", f"{day}/06/2021", *numbers[:2], analyte, numbers[2], unit, depth, flag])
        if analyte == "Chlorophyll a" and depth <= 2 and flag != "rejected":
            expected.append(("Peñón", f"2021-06-{day}", -99.5, 19.25, hundredths / 100, flag == "<"))
    path = tmp_path_factory.mktemp("orders") / "samples.csv"
    path.write_bytes(as_csv([[row[place] for place in order] for row in table], delimiter).encode(encoding))
    samples = read_samples(path)
    assert rows(samples) == expected
    assert len(samples) + sum(samples.attrs["left_out"].values()) == len(results)


ODD_CELLS = [
    *[
        "",
        "-",
        "?",
        "nan",
        "inf",
        "1e999",
        "-0",
        "0",
        "<",
        ">5",
        "1,2,3",
        "9" * 400,
        '"',
        "\x00",
        "²",
        "٣",
        "*",
    ],
    *[
        "24:00",
        "25:61",
        "0.5",
        "0000-00-00",
        "9999-12-31",
        "31/02/21",
        "69999.999",
        "2021-06-03T10:00+99:99",
        "12 pm",
    ],
    *[
        "UTC+15",
        "../x",
        "EPSG:4978",
        "4326",
        "1e18",
        "500000",
        "91",
        "°",
        "1°2'3\"4",
        "N",
        "mg/L",
        "kg/kg",
        "Bottom",
    ],
    *[
        "date",
        "time",
        "depth",
        "flag",
        "unit",
        "chla",
        "parameter",
        "value",
        "x",
        "y",
        "epsg",
        "year",
        "day",
        "layer",
    ],
]


def damaged(seed):
    """A table with a few cells, headers or rows gone wrong."""
    chance = random.Random(seed)
    table = [
        ["station", "date", "time", "tz", "lon", "lat", "depth", "parameter", "value", "unit", "flag", "mdl"],
        *(
            ["A", f"2021-06-1{n}", "10:00", "CET", "10.5", "50", "1", "chl a", f"{n}.5", "ug/L", "", "1"]
            for n in range(3)
        ),
    ]
    for _ in range(chance.randint(1, 5)):
        row = chance.choice(table)
        row[chance.randrange(len(row))] = chance.choice(ODD_CELLS)
    if chance.random() < 0.3:
        gone = chance.sample(range(12), chance.randint(1, 8))
        table = [[cell for place, cell in enumerate(row) if place not in gone] for row in table]
    return "\n".join(",".join(row) for row in table[: chance.choice([1, 2, 4, 4, 4])])


def test_damage_gives_a_message_or_a_sound_table(tmp_path):
    refused = 0
    for seed in range(60):
        (tmp_path / "damaged.csv").write_text(damaged(seed), "utf-8")
        try:
            samples = read_samples(tmp_path / "damaged.csv")
        except InputError:
            refused += 1
            continue
        assert samples.notna().all(axis=None)
        assert (
            samples.chla.between(0.001, 20_000)
            & samples.lat.between(-90, 90)
            & samples.lon.between(-180, 180)
        ).all()
    assert 10 < refused < 50
