import csv
import io
import logging
import zipfile
from datetime import datetime

import geopandas
import openpyxl
import pandas as pd
import pytest

from chla_cloud.errors import InputError
from chla_cloud.field.samples import read_samples

CLEAN = """\
Station,Date,Lon,Lat,Chl-a (µg/L)
Pré,2021-06-03,114.25,22.5,3.25
B,2021-06-14,114.5,22.25,<0.2
"""
EXPECTED = [
    ("Pré", pd.Timestamp("2021-06-03"), 114.25, 22.5, 3.25, False, False),
    ("B", pd.Timestamp("2021-06-14"), 114.5, 22.25, 0.2, True, False),
]


@pytest.fixture
def write(tmp_path):
    def write(text, name="samples.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def rows(samples):
    return list(samples.itertuples(index=False, name=None))


def clock(samples):
    return list(samples["time"].dt.strftime("%m-%d %H:%M"))


def test_hong_kong(real_data):
    folder = real_data / "tables/hk-epd-raw"
    samples = read_samples(folder / "?_marine_*.csv", folder / "station_locations.csv")
    raw = [
        row
        for file in folder.glob("?_marine_*.csv")
        for row in csv.DictReader(io.StringIO(file.read_text("utf-8-sig")))
    ]
    expected = {
        (row["Station"], row["Dates"], float(value.lstrip("<")), value[0] == "<")
        for row in raw
        if row["Depth"] == "Surface Water" and (value := row["Chlorophyll-a (μg/L)"]) != "N/A"
    }
    days = samples.assign(time=samples["time"].dt.strftime("%Y-%m-%d"))
    assert set(rows(days[["station", "time", "chla", "censored"]])) == expected
    assert len(samples) + sum(samples.attrs["left_out"].values()) == len(raw)
    assert rows(samples)[0] == ("TM2", pd.Timestamp("1986-01-08"), 114.2180833, 22.4124, 31, False, False)


@pytest.mark.parametrize(
    ("stations", "lon"),
    [("MonitoringStation_wgs84_76_shp.zip", 114.01073), ("MonitoringStation_Location.csv", 114.00827)],
)
def test_hong_kong_resaved_with_other_stations_files(real_data, stations, lon):
    tables = real_data / "tables"
    samples = read_samples(tables / "hk-epd-raw/variant_*.csv", tables / "hk-epd-geometry" / stations)
    assert len(samples) + sum(samples.attrs["left_out"].values()) == 386
    assert rows(samples)[0][:3] == ("DM1", pd.Timestamp("1986-02-14"), pytest.approx(lon, abs=1e-5))


def test_water_quality_portal(real_data, write):
    (file,) = (real_data / "tables/wqp-chlorophyll").glob("*.csv")
    samples = read_samples(file)
    raw = pd.read_csv(file).rename(columns=lambda name: name.replace(".", "_"))
    depth = raw.ActivityDepthHeightMeasure_MeasureValue
    metres = depth.mask(raw.ActivityDepthHeightMeasure_MeasureUnitCode == "ft", depth * 0.3048)
    raw["chla"] = pd.to_numeric(raw.ResultMeasureValue, errors="coerce").fillna(
        raw.DetectionQuantitationLimitMeasure_MeasureValue
    )
    usable = raw[raw.CharacteristicName.str.startswith("Chlorophyll a") & ~(metres > 2) & (raw.chla > 0)]
    usable = usable.sort_values("CharacteristicName").drop_duplicates("ActivityIdentifier")
    utc = usable.ActivityStartDateTime.where(usable.ActivityStartTime_Time.notna(), usable.ActivityStartDate)
    expected = zip(usable.MonitoringLocationIdentifier, map(pd.Timestamp, utc), usable.chla, strict=True)
    assert set(rows(samples[["station", "time", "chla"]])) == set(expected)
    assert samples["censored"].sum() == usable.ResultDetectionConditionText.notna().sum() > 0
    assert len(samples) + sum(samples.attrs["left_out"].values()) == 754

    header, body = file.read_text("utf-8").split("\n", 1)
    assert rows(read_samples(write(header.replace(".", "/") + "\n" + body))) == rows(samples)


def test_ifremer(real_data):
    folder = real_data / "tables/ifremer-srn-raw"
    samples = read_samples(folder / "*.zip", next(folder.glob("*Point.csv")))
    assert samples.attrs["left_out"] == {"other pigments or parameters": 100_443 - 2787, "other depths": 1}
    assert (len(samples), samples["station"].nunique()) == (2786, 11)
    assert ("1001022", pd.Timestamp("1992-03-04"), 2.3334994588, 51.0686501641, 7.9, False, False) in rows(
        samples
    )


def test_the_table(write):
    samples = read_samples(write(CLEAN))
    assert list(samples) == ["station", "time", "lon", "lat", "chla", "censored", "timed"]
    assert list(map(str, samples.dtypes[1:])) == ["datetime64[ns]", *["float64"] * 3, "bool", "bool"]
    assert isinstance(samples.index, pd.RangeIndex)
    assert samples.attrs["left_out"] == {}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("Chl-a (µg/L)", "Chl-a (µg/L)".upper()),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("Station,Date,Lon,Lat,Chl-a (µg/L)", "SITE_ID,sample date,LONGITUDE,LATITUDE,chla_ugL"),
        "Lake survey, 2021\nDate:,2022-01-01\n\n" + CLEAN.replace("\nB", "\n,,,,\n\nB") + "End of report\n",
        CLEAN.replace(" (µg/L)", "\n,,deg,deg,mg/L").replace("3.25", "0.00325").replace("0.2\n", "0.0002\n"),
        CLEAN.replace("2021-06-03", "03/06/2021").replace("2021-06-14", "14/06/2021"),
        CLEAN.replace("2021-06-03", "6/3/21").replace("2021-06-14", "6/14/21"),
        CLEAN.replace("2021-06-03", "3 Jun 2021").replace("2021-06-14", "44361"),
        CLEAN.replace("2021-06-03", "20210603").replace("2021-06-14", "2021/6/14 00:00"),
        CLEAN.replace("Date", "Year,Month,Day").replace("2021-06-", "2021,6,"),
        CLEAN.replace("114.25,22.5", "114°15'E,22°30'N"),
    ],
)
def test_files_as_people_save_them(write, text):
    assert rows(read_samples(write(text))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_encodings(write, encoding):
    assert rows(read_samples(write(CLEAN, encoding=encoding))) == EXPECTED


def test_a_typeset_minus_sign(write):
    assert list(read_samples(write("date,lon,lat,chla\n2021-06-03,−83.33,41.7,2\n"))["lon"]) == [-83.33]


def test_a_workbook_with_notes_stations_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    data, sites = book.create_sheet("data"), book.create_sheet("sites")
    for row in (
        ["Site", "Date", "Chl a"],
        [7, datetime(2021, 6, 3), 1.234],
        [None, datetime(2021, 6, 4), "<1"],
    ):
        data.append(row)
    data.merge_cells("A2:A3")
    sites.append(["Site", "Lon", "Lat"])
    sites.append(["007", 10.5, 50])
    book.save(file := tmp_path / "survey.xlsx")
    assert rows(read_samples(file, file)) == [
        ("7", pd.Timestamp("2021-06-03"), 10.5, 50, 1.234, False, False),
        ("7", pd.Timestamp("2021-06-04"), 10.5, 50, 1, True, False),
    ]


def test_projected_points_without_station_names(tmp_path):
    points = geopandas.points_from_xy([114.25], [22.5], crs=4326)
    frame = geopandas.GeoDataFrame({"date": [pd.Timestamp("2021-06-03")], "chla": [3.25]}, geometry=points)
    frame.to_crs(32650).to_file(tmp_path / "points.gpkg")
    (sample,) = rows(read_samples(tmp_path / "points.gpkg"))
    assert sample[:2] == ("114.25000,22.50000", pd.Timestamp("2021-06-03"))
    assert sample[2:5] == pytest.approx((114.25, 22.5, 3.25))


def test_overlapping_files_one_of_them_zipped(write, tmp_path):
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        archive.writestr("more.csv", CLEAN)
    samples = read_samples([write(CLEAN), tmp_path / "*.zip"])
    assert (rows(samples), samples.attrs["left_out"]) == (EXPECTED, {"exact duplicates": 2})


@pytest.mark.parametrize("header", ["", "wo,wann,ost,nord,wert\n"])
def test_columns_by_number(write, header):
    file = write(header + CLEAN.split("\n", 1)[1])
    assert (
        rows(read_samples(file, columns={"station": 1, "date": 2, "lon": 3, "lat": 4, "chla": 5})) == EXPECTED
    )
    with pytest.raises(InputError, match="columns"):
        read_samples(file)


def test_a_first_row_with_words_like_headers_is_still_data(write):
    file = write("Lake,2021-06-03,1,50,2,Y\nLake,2021-06-04,1,50,3,N\n")
    assert list(read_samples(file, columns={"date": 2, "lon": 3, "lat": 4, "chla": 5})["chla"]) == [2, 3]


def test_columns_by_name(write):
    file = write(CLEAN.replace("Chl-a (µg/L)", "Green").replace("Date", "When"))
    samples = read_samples(file, columns={"chla": "green", "date": "When"}, unit="mg/L")
    assert list(samples["chla"]) == [3250, 200]


def test_a_column_for_each_station(write):
    stations = write("name,lon,lat\nA,1,50\nB,2,51\n", "stations.csv")
    samples = read_samples(
        write("date,A,B,C\n2021-06-03,1.5,2.5,9\n2021-06-04,,4,9\n"), stations, unit="ug/L"
    )
    assert rows(samples[["station", "lon", "chla"]]) == [("A", 1, 1.5), ("B", 2, 2.5), ("B", 2, 4)]
    assert samples.attrs["left_out"] == {"no value": 1, "no coordinates": 2}


def test_the_concentration_is_chosen_among_wide_columns(write):
    header = "date,lon,lat,Chl b (ug/L),Chl-a (RFU),Chl-a SD,Pheophytin a (ug/L),Chl-a (mg m-3)"
    assert list(read_samples(write(f"{header}\n2021-06-03,1,50,1,2,3,4,5\n"))["chla"]) == [5]


def test_every_row_left_out_is_counted(write, caplog):
    cases = {
        "other pigments or parameters": "2021-06-03,1,50,1,Phaeophytin a,2,ug/L,",
        "other depths": "2021-06-03,1,50,7,Chl a,2,ug/L,",
        "bad quality flag": "2021-06-03,1,50,1,Chl a,2,ug/L,Rejected",
        "below an unstated detection limit": "2021-06-03,1,50,1,Chl a,ND,ug/L,",
        "no value": "2021-06-03,1,50,1,Chl a,-999,ug/L,",
        "above the method's range": "2021-06-03,1,50,1,Chl a,>400,ug/L,",
        "no unit": "2021-06-03,1,50,1,Chl a,2,,",
        "other units": "2021-06-03,1,50,1,Chl a,2,mg/m2,",
        "zero or negative": "2021-06-03,1,50,1,Chl a,-0.1,ug/L,",
        "no date": ",1,50,1,Chl a,2,ug/L,",
        "no coordinates": "2021-06-03,-999,-999,1,Chl a,2,ug/L,",
        "second method on one sample": "2021-06-03,1,50,6,Chl a uncorrected,2,ug/L,",
    }
    lines = ["date,lon,lat,depth (ft),parameter,value,unit,flag", "2021-06-03,1,50,6,Chl a,0.004,mg/L,<"]
    with caplog.at_level(logging.INFO):
        samples = read_samples(write("\n".join([*lines, *cases.values()])))
    assert rows(samples[["chla", "censored"]]) == [(4, True)]
    assert samples.attrs["left_out"] == dict.fromkeys(cases, 1)
    assert [record.levelname for record in caplog.records] == ["INFO"]


@pytest.mark.parametrize(
    ("header", "cells", "timezone", "utc"),
    [
        ("date,time", "2021-07-01,2:30 PM", "America/Chicago", "07-01 19:30"),
        ("date,time", "2021-07-01,0630", "+08:00", "06-30 22:30"),
        ("date,time,time zone", "2021-07-01,14:30,CST", "UTC", "07-01 20:30"),
        ("datetime", "2021-07-01T14:30:00+05:30", "UTC", "07-01 09:00"),
        ("Time (UTC)", "2021-07-01 14:30", "America/Chicago", "07-01 14:30"),
        ("datetime", "2021-03-14 02:30", "America/Chicago", "03-14 08:30"),
        ("datetime", "2021-07-01 14:30", None, "07-01 20:30"),
    ],
)
def test_times_of_day(write, caplog, header, cells, timezone, utc):
    samples = read_samples(write(f"{header},lon,lat,chla_ugL\n{cells},-88,42,3\n"), timezone=timezone)
    assert (clock(samples), list(samples["timed"])) == ([utc], [True])
    assert ("Set `timezone`" in caplog.text) == (timezone is None)


def test_a_sonde_keeps_every_reading_through_midnight_and_a_clock_change(write):
    utc = pd.date_range("2021-11-07 04:00", periods=10, freq="30min")
    local = utc.tz_localize("UTC").tz_convert("America/Chicago")
    file = write("timestamp,lon,lat,chla\n" + "".join(f"{time:%Y-%m-%d %H:%M},-88,42,3\n" for time in local))
    samples = read_samples(file, timezone="America/Chicago")
    assert list(samples["time"]) == list(utc)
    assert samples["timed"].all()


def test_ambiguous_days(write):
    file = write(CLEAN.replace("2021-06-03", "03/06/2021").replace("2021-06-14", "04/06/2021"))
    with pytest.raises(InputError, match=r"row 2: '03/06/2021'.*samples: \{dayfirst: true\}"):
        read_samples(file)
    assert clock(read_samples(file, dayfirst=True)) == ["06-03 00:00", "06-04 00:00"]
    assert clock(read_samples(file, dayfirst=False)) == ["03-06 00:00", "04-06 00:00"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("Lon,Lat", "Lat,Lon"), {}, "swapped"),
        (CLEAN.replace("114.25,22.5", "836000,2490000"), {}, "projected"),
        (CLEAN.replace("114.25", "114.25-"), {}, "not a longitude or latitude"),
        (CLEAN.replace("Lon,Lat", "a,b"), {}, "Give a `stations` file"),
        (CLEAN.replace("µg/L", "RFU"), {}, r"No usable.*2 \(other units\)"),
        (CLEAN.replace("3.25", "3,25"), {}, "row 2: more cells"),
        (CLEAN.replace("3.25", "3-4"), {}, "row 2.*'3-4' is not a number"),
        (CLEAN.replace("06-14", "06-31"), {}, "row 3.*not a sampling date"),
        (CLEAN.replace("2021-06-14", "June 2021"), {}, "row 3.*not a sampling date"),
        ("date;lon;lat;chla\n2021-06-03;1;50;1,234\n", {}, "decimal comma or a thousands"),
        ("date,lon,lat,chla,Chl a\n2021-06-03,1,50,1,2\n", {}, "several Chl-a columns"),
        (CLEAN.split("\n")[0], {}, "No usable"),
        ("", {}, "empty"),
        (CLEAN, {"columns": {"chl": 5}}, "Did you mean 'chla'"),
        (CLEAN, {"columns": {"date": "Dates"}}, "Did you mean 'Date'"),
        (CLEAN, {"columns": {"chla": 0}}, "columns 1 to 5"),
        (CLEAN, {"unit": "mg/L"}, "but the header is"),
        (CLEAN, {"timezone": "Mars/Olympus"}, "not a time zone"),
    ],
)
def test_errors_name_the_cause(write, text, options, message):
    with pytest.raises(InputError, match=message):
        read_samples(write(text), **options)


@pytest.mark.parametrize(
    ("stations", "message"),
    [("A,1,50\nA,2,50", "two places for station 'a'"), ("Z,1,50", "ids are those of the stations file")],
)
def test_stations_that_do_not_fit(write, stations, message):
    with pytest.raises(InputError, match=message):
        read_samples(write("site,date,chla\nA,2021-06-03,1\n"), write(f"site,lon,lat\n{stations}", "at.csv"))
