"""Agencies' layouts with made-up values, and columns and codes that no list names."""

import logging
from dataclasses import replace

import pandas as pd
import pytest

from chla_cloud.errors import InputError
from chla_cloud.field.job_samples import FieldSamples, ReadyMadeTable, read_job_samples
from chla_cloud.field.samples import read_samples
from chla_cloud.job.quantities import CHLA
from chla_cloud.job.sample_settings import SampleSettings
from chla_cloud.job.sensors import SENTINEL_2


@pytest.fixture
def read(tmp_path):
    def read(text, stations=None, **options):
        (tmp_path / "samples.csv").write_text(text, "utf-8")
        if stations:
            (tmp_path / "stations.csv").write_text(stations, "utf-8")
        return read_samples(tmp_path / "samples.csv", stations and tmp_path / "stations.csv", **options)

    return read


def values(samples):
    return [f"{'<' if row.censored else ''}{row.chla:g}" for row in samples.itertuples()]


def table(header, *rows):
    """The rows on successive days at one place."""
    lines = [f"2021-06-{day:02},10,50,{row}" for day, row in enumerate(rows, start=1)]
    return "\n".join([f"date,lon,lat,{header}", *lines])


WQX_3 = (
    "Location_Identifier,Location_Longitude,Location_Latitude,Activity_StartDate,Activity_StartTime,"
    "Activity_StartTimeZone,Result_Characteristic,Activity_TypeCode,Activity_ActivityRelativeDepth,"
    "Activity_DepthHeightMeasure,Activity_DepthHeightMeasureUnit,Activity_BottomDepthMeasure,"
    "Activity_BottomDepthMeasureUnit,Result_ResultDetectionCondition,Result_Measure,Result_MeasureUnit,"
    "Result_MeasureQualifierCode,Result_MeasureStatusIdentifier,DetectionLimit_MeasureA,DetectionLimit_MeasureUnitA"
)
DATASTREAM = (
    "MonitoringLocationID,MonitoringLocationLongitude,MonitoringLocationLatitude,ActivityStartDate,"
    "ActivityStartTime,ActivityStartTimeZone,CharacteristicName,ActivityType,Activity Relative Depth Name,"
    "ActivityDepthHeightMeasure,ActivityDepthHeightUnit,Activity Bottom Depth/Height Measure,"
    "Activity Bottom Depth/Height Unit,ResultDetectionCondition,ResultValue,ResultUnit,Result Measure Qualifier,"
    "ResultStatusID,ResultDetectionQuantitationLimitMeasure,ResultDetectionQuantitationLimitUnit"
)


@pytest.mark.parametrize("header", [WQX_3, DATASTREAM])
def test_wqx(read, header):
    results = [
        "Sample-Routine,,5,ft,,,,6.5,ug/L,J,Final,,",
        "Sample-Routine,,,,,,Not Detected,,,,Final,0.0003,mg/L",
        "Quality Control Sample-Field Replicate,Surface,,,180,cm,,7,ug/L,,Accepted,,",
        "Sample-Routine,,5,m,,,,1,ug/L,,Final,,",
        "Sample-Routine,Near Bottom,,,,,,1,ug/L,,Final,,",
        "Sample-Routine,,,,6,m,,1,ug/L,,Final,,",
        "Sample-Routine,,,,,,,1,ug/L,,Rejected,,",
        "Sample-Routine,,,,,,,1,ug/L,J;SUS,Final,,",
        "Quality Control Sample-Lab Spike,,,,,,,1,ug/L,,Final,,",
    ]
    rows = [f"S,-99,31,2021-06-0{n},09:10:00,CDT,Chlorophyll a,{row}" for n, row in enumerate(results, 1)]
    samples = read("\n".join([header, *rows]))
    assert values(samples) == ["6.5", "<0.3", "7"]
    assert (samples.time[0], samples.lon[0]) == (pd.Timestamp("2021-06-01 14:10"), -99)
    assert samples.attrs["left_out"] == {"other depths": 3, "bad quality flag": 3}


def test_waterbase(read, caplog):
    header = (
        "monitoringSiteIdentifier,parameterWaterBodyCategory,observedPropertyDeterminandCode,procedureAnalysedMatrix,"
        "resultUom,phenomenonTimeSamplingDate,resultObservedValue,resultQualityObservedValueBelowLOQ,"
        "procedureLOQValue,parameterSampleDepth,resultObservationStatus,metadata_observationStatus\n"
    )
    rows = (
        "IT1,LW,EEA_3164-01-0,W,ug/L,20200504,5.5,False,1,0,A,A\nIT1,LW,EEA_3164-01-0,W,ug/L,20200604,0,True,1,0,,A\n"
        "IT1,LW,EEA_3164-01-0,W,ug/L,20200504,2,False,1,15,A,A\nIT1,LW,EEA_3132-01-2,W,mg/L,20200504,8,False,1,0,A,A\n"
        "IT1,LW,EEA_3164-01-0,W,ug/L,20200704,900,False,1,0,A,U\n"
    )
    with caplog.at_level(logging.INFO):
        samples = read(header + rows, "monitoringSiteIdentifier,lon,lat\nIT1,10,45\n")
    assert values(samples) == ["5.5", "<1"]
    assert "chla: resultObservedValue; unit: resultUom; depth: parameterSampleDepth" in caplog.text
    assert next(iter(samples.attrs["columns"].values()))["parameter"] == ["observedPropertyDeterminandCode"]


def test_environment_agency(read):
    samples = read(
        "sample.samplingPoint.notation,sample.sampleDateTime,determinand.label,determinand.definition,"
        "resultQualifier.notation,result,determinand.unit.label,sample.sampledMaterialType.label,"
        "sample.samplingPoint.easting,sample.samplingPoint.northing\n"
        "A,2020-07-01T11:00:00,Chlorophylls,Chlorophyll : Acetone Extract,<,2,ug/l,SEA WATER,651410,313177\n"
        "A,2020-07-02T11:00:00,Chlorophylls,Chlorophyll : Acetone Extract,,9,ug/l,FINAL SEWAGE EFFLUENT,651410,313177\n"
    )
    assert (values(samples), samples.time[0]) == (["<2"], pd.Timestamp("2020-07-01 10:00"))
    # Caister water tower, the Ordnance Survey's own worked example.
    assert (samples.lon[0], samples.lat[0]) == pytest.approx((1.71605, 52.65798), abs=1e-4)


@pytest.mark.parametrize(
    "header",
    [
        "Stationsnamn;Provtagningsdatum;Provets latitud (DD);Provets longitud (DD);Provtagningsdjup (m);Parameter;"
        "Mätvärde;Mätenhet;Kvalitetsflagga",
        "station_name;sample_date;sample_latitude_dd;sample_longitude_dd;sample_max_depth_m;parameter;value;unit;"
        "quality_flag",
    ],
)
def test_shark(read, header):
    results = [(0, "2,5", ""), (1, "0,1", "<"), (10, "4", ""), (0, "70", "B"), (0, "60", "S")]
    rows = [
        f"N1;2020-05-0{n};57,1;11,2;{d};Klorofyll-a;{v};ug/l;{f}" for n, (d, v, f) in enumerate(results, 1)
    ]
    assert values(read("\n".join([header, *rows]))) == ["2.5", "<0.1"]


def test_nerrs(read):
    results = ["3.3,<0> (CSM)", "0.2,<-4> [SBL]", "50,<-3> [GQD]", "60,<1> (CHB)", "4,<4>", ",<-2> [GDM]"]
    rows = [f"abcnut,P,03/0{n}/2019 9:30,,0.1,<-3>,{row},9,<1>" for n, row in enumerate(results, 1)]
    header = "StationCode,isSWMP,DateTimeStamp,F_Record,PO4F,F_PO4F,CHLA_N,F_CHLA_N,UncCHLa_N,F_UncCHLa_N"
    stations = "NERR Site ID,Station Code,Lat Long,Latitude,Longitude,Status\nabc,abcnut,x,29.7,84.9,Active\n"
    samples = read("\n".join([header, *rows]), stations)
    assert values(samples) == ["3.3", "<0.2", "4"]
    assert (samples.time[1].month, samples.lon[0]) == (3, -84.9)


def test_chesapeake(read):
    header = (
        "MonitoringStation,SampleDate,SampleTime,TotalDepth,UpperPycnocline,Depth,Layer,SampleType,"
        "SampleReplicateType,Parameter,Qualifier,MeasureValue,Unit,Method,Problem,Latitude,Longitude"
    )
    results = [
        "0.5,S ,D,S1,CHLA,,12,UG/L,L01,",
        "0.5,S ,D,FS2,CHLA,<,1,UG/L,L01,",
        "0.5,S ,D,S1,CHLA,G,2,UG/L,L01,QQ",
        "1.5,B ,D,S1,CHLA,,5,UG/L,L01,",
        "0.5,S ,D,S1,CHLA,,80,UG/L,L01,V",
        "0.5,S ,D,S1,PHEO,,3,UG/L,L01,",
    ]
    rows = [f"CB1,4/{n}/2020,10:00:00,9,4,{row},38.5,-76.4" for n, row in enumerate(results, 1)]
    assert values(read("\n".join([header, *rows]))) == ["12", "<1", "2"]


def test_gemstat(read):
    samples = read(
        "GEMS.Station.Number;Sample.Date;Sample.Time;Depth;Parameter.Code;Analysis.Method.Code;Value.Flags;Value;Unit;"
        "Data.Quality\nX01;2019-02-03;12:00;0.3;Chl-a;M;;0.012;mg/l;Fair\nX01;2019-03-03;09:00;0.3;Chl-a;M;<;0.001;mg/l;"
        "Good\nX01;2019-04-03;09:00;0.3;Chl-a;M;;0.9;mg/l;Pending review\n"
        "X01;2019-04-03;09:00;0.3;TP;M;;0.1;mg/l;Fair\n",
        "GEMS Station Number;Station Identifier;Latitude;Longitude\nX01;Mid lake;10;20\n",
    )
    assert (values(samples), list(samples.timed)) == (["12", "<1"], [False, True])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (table("Stoff,Messwert,Einheit", "Chlorophyll-a,0.004,mg/l", "Sauerstoff,9,mg/l"), ["4"]),
        (
            table("variable,concentracion,unidades", "Clorofila a,0.004,mg/L", "Clorofila a,5,µg/L"),
            ["4", "5"],
        ),
        (table("mitattu,result,yks", "Klorofylli-a,0.004,mg/l", "Happi,9,mg/l"), ["4"]),
        (table("Analyte code,Analyte,Result,Result units", "1,Chl a,4,ug/L", "2,TN,2,mg/L"), ["4"]),
        (table("chla,Collection depth (ft)", "4,3", "5,30"), ["4"]),
        (table("chla,Entnahmetiefe", "4,1", "5,8"), ["4"]),
        (table("chla,Top depth,Bottom depth", "4,0,2", "5,0,8"), ["4"]),
        (table("chla,Bottom depth,Secchi depth,Water depth", "4,30,3,30", "5,30,4,29"), ["4", "5"]),
        (table("chla,Depth,Sample depth", "4,30,1", "5,30,"), ["4", "5"]),
        (table("chla,depth", "4,0.5 m below surface", "5,6 m below surface"), ["4"]),
        (table("chla,where", "4,Surface", "5,Bottom"), ["4"]),
        (table("chla,Basin", "4,Upper", "5,Middle", "6,Lower"), ["4", "5", "6"]),
        (table("chla,Sample Type", "4,Grab", "5,Field Blank", "6,Duplicate"), ["4", "6"]),
        (table("chla,Sample Type", "4,Tube", "5,Tube"), ["4", "5"]),
        (table("chla,Review status", "4,Approved", "5,Rejected"), ["4"]),
        (table("chla,Valid", "4,yes", "5,no"), ["4"]),
        (table("chla,Below LOQ", "4,0", "5,1"), ["4", "<5"]),
        (table("chla,Detected", "4,Y", "5,N"), ["4", "<5"]),
        (table("Vorzeichen,chla", ",4", "<,5"), ["4", "<5"]),
        (table("chla,QC", "4,1", "5,2", "6,3", "7,4"), ["4", "5"]),
        (table("chla,Remarks", "4,windy and cold", "5,rejected"), ["4"]),
        (table("chla,Trophic status,Weather", "4,good,bad", "50,bad,good"), ["4", "50"]),
        (table("TP,TP flag,chla,chla flag", "1,<,4,", "2,,5,<", "3,X,6,"), ["4", "<5", "6"]),
        (table("Temperature,temp_qc,Chl a,Chl b,Chl b flag", "1,4,4,1,<", "2,1,5,1,"), ["4", "5"]),
        (table("TP,Flag,chla,Flag,TN,Flag", "1,<,4,,1,R", "2,,5,<,1,"), ["4", "<5"]),
        (table("Flag,TP,Flag,chla,Flag,TN", "<,1,,4,R,1", ",2,<,5,,1"), ["4", "<5"]),
        (table("TP,Unit,chla,Unit", "1,mg/L,4,ug/L", "2,mg/L,5,ug/L"), ["4", "5"]),
        (table("chla,chla_unit,chla_MDL", "0.004,mg/L,0.001", "ND,mg/L,0.001"), ["4", "<1"]),
        (table("chla,Depth (Secchi),Vattendjup", "4,5,30", "5,6,30"), ["4", "5"]),
        (table("Chl-a (µg/L),Chl-a (µg/L) flag,Temp (F),Q", "4,,70,300", "5,<,71,250"), ["4", "<5"]),
        (table("chla,Type", "4,Water", "5,Sediment"), ["4"]),
        (table("chla,Include", "4,TRUE", "5,FALSE"), ["4"]),
        (table("Station,chla", "A,4", "Field blank 2,0.2"), ["4"]),
        (table("Parameter,Value", "Chl a,4", "Chl a >20 µm,1"), ["4"]),
        (table("chla,Sample type", "4,Routine.", "5,Duplicate"), ["4", "5"]),
        (table("chla", "4 J", "0.5 U", "90 R"), ["4", "<0.5"]),
    ],
)
def test_columns_are_known_by_their_looks(read, text, expected):
    assert values(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "question", "answer", "expected"),
    [
        (table("chla,flag", "4,", "5,X", "6,X", "7,Z"), r"'X' \(2 rows\), 'Z' \(1 row\)",
         {"flags": {"good": "X", "below": "z"}}, ["4", "5", "6", "<7"]),
        (table("chla,flag", "4,0", "5,1"), "'1'", {"flags": {"good": [1], "bad": [0]}}, ["5"]),
        (table("chla,flag", "4,", "5,?"), r"'\?'", {"flags": {"bad": "?"}}, ["4"]),
        (table("chla,Status,Flag", "4,A,", "5,B,", "6,A,B"), "(?s)'Status'.*'Flag'",
         {"flags": [{"columns": "Flag", "good": "B"}, {"good": "A", "bad": "B"}]}, ["4", "6"]),
        (table("chla,Type", "4,N", "0.1,FB"), "'FB'", {"flags": {"good": "N", "bad": "FB"}}, ["4"]),
        (table("chla,Notes", "4,", "5,not rejected"), "not rejected", {"ignore": "notes"}, ["4", "5"]),
        (table("chla,Gear depth", "4,1", "5,9"), "looks like the depth", {"columns": {"depth": "Gear depth"}}, ["4"]),
        (table("chla,Anm", "4,", "5,x"), "looks like a flag", {"flags": {"columns": "Anm", "bad": "x"}}, ["4"]),
        (table("chla,z", "4,1", "5,9"), "looks like the depth", {"ignore": "z"}, ["4", "5"]),
        (table("chla,Pos", "4,S", "5,B"), "looks like the layer", {"columns": {"layer": "Pos"}}, ["4"]),
        (table("chla,Phosphorus,P_flag", "4,1,<", "5,2,"), "looks like a flag", {"ignore": "P_flag"}, ["4", "5"]),
        (table("chla,TP,Unit", "4,1,mg/L", "5,2,mg/L"), "looks like the unit", {"ignore": "Unit"}, ["4", "5"]),
        (table("parm_cd,result", "32209,4", "300,9"), "as `parameter`.*'32209'", {"parameter": 32209}, ["4"]),
    ],
)  # fmt: skip
def test_what_would_change_the_result_is_asked(read, text, question, answer, expected):
    with pytest.raises(InputError, match=question):
        read(text)
    assert values(read(text, **answer)) == expected


def test_a_named_value_column_of_many_parameters_is_not_all_chla(read):
    text = "date,lon,lat,aine,tulos\n" + "".join(
        f"2021-06-0{day},10,50,{code},{day}\n" for day in (1, 2) for code in ("CP", "O2")
    )
    with pytest.raises(InputError, match="'aine' looks like the parameter"):
        read(text, columns={"chla": "tulos"})
    assert values(read(text, columns={"chla": "tulos", "parameter": "aine"}, parameter="cp")) == ["1", "2"]


def test_a_profile_under_an_unknown_header_is_not_all_surface(read):
    def visits(*levels):
        rows = [f"2021-06-0{day},10,50,{level},{level + day}" for day in (1, 2) for level in levels]
        return "\n".join(["date,lon,lat,melyseg,chla", *rows])

    with pytest.raises(InputError, match="'melyseg' looks like the depth"):
        read(visits(0, 5, 10))
    assert len(read(visits(1, 2, 3))) == 6


def test_doubts_about_rows_that_are_left_out_anyway_are_not_raised(read):
    assert values(read(table("chla,depth,flag,Gear depth", "4,1,,9", "5,9,X,9"))) == ["4"]


def test_all_is_asked_at_once(read):
    text = (
        "day,Easting,Northing,chla,flag,Gear depth\n"
        "01/02/2021,500000,5500000,4,X,1\n02/02/2021,500000,5500000,5,,9\n"
    )
    with pytest.raises(InputError, match=r"(?s)Gear depth.*crs: .*dayfirst.*'X' \(1 row\)"):
        read(text)
    samples = read(text, crs=32632, dayfirst=True, flags={"good": "X"}, ignore="Gear depth")
    assert (samples.lon[0], samples.lat[0]) == pytest.approx((9, 49.65254), abs=1e-5)


def test_a_users_own_agency(read, tmp_path):
    (tmp_path / "ours.yaml").write_text(
        "columns: {date: pvm, value: tulos, parameter: aine}\nparameters: {chla: CP}\nunits: {chla: mg/L}\n"
        "flags: {columns: lippu, below: L, good: [01, no]}\ndayfirst: true\n"
    )
    text = "pvm;lon;lat;aine;tulos;lippu\n1.2.2021;25;61;CP;0,004;01\n2.2.2021;25;61;CP;0,001;L\n2.2.2021;25;61;O2;9;\n"
    samples = read(text, agency=tmp_path / "ours.yaml")
    assert (values(samples), samples.time[0]) == (["4", "<1"], pd.Timestamp("2021-02-01"))


def test_a_survey_of_one_day(read):
    text = "Site,Time,Lon,Lat,Chl-a\nA,10:30,10,50,4\nB,,10.1,50,5\n"
    with pytest.raises(InputError, match="`date: 2021-06-30`"):
        read(text)
    samples = read(text, date="2021-06-03", timezone="+02:00")
    assert list(samples.time) == [pd.Timestamp("2021-06-03"), pd.Timestamp("2021-06-03 08:30")]


def test_longitude_minus_99_is_a_place(read):
    samples = read(
        "date,lon,lat,chla\n2021-06-01,-99,19.4,4\n2021-06-02,-99.9,19.4,5\n2021-06-03,-99,-99,6\n"
    )
    assert (list(samples.lon), samples.attrs["left_out"]) == ([-99, -99.9], {"no coordinates": 1})


def test_projected_stations_and_a_wrong_crs(read):
    text, stations = "site,date,chla\nA,2021-06-03,4\n", "site,X,Y\nA,500000,5500000\n"
    assert read(text, stations, crs="EPSG:32632").lon[0] == pytest.approx(9)
    with pytest.raises(InputError, match="far outside"):
        read(text, stations.replace("X,Y", "Y,X"), crs="EPSG:32632")
    with pytest.raises(InputError, match="several UTM zones"):
        read(
            "date,chla,x,y,zone\n2021-06-03,4,500000,5500000,32U\n2021-06-03,4,500000,5500000,33U\n",
            crs=32632,
        )


@pytest.mark.parametrize(
    ("numbers", "options", "message"),
    [
        ((0.004, 0.01, 0.02), {}, r"median of 0\.01 mg/m3, which no water has"),
        ((0.004, 0.01, 0.02), {"unit": "ug/L"}, "no water has"),
        ((40, 75, 110), {"unit": "mg/L"}, "median of 75,000 mg/m3"),
        ((0.04, 0.06, 0.09), {}, "few waters have.*`unit: "),
    ],
)
def test_values_that_no_water_has_are_refused(read, numbers, options, message):
    with pytest.raises(InputError, match=message):
        read(table("chla", *numbers), **options)


def test_the_clearest_sea_and_the_thickest_scum_are_water(read):
    assert len(read(table("chla", 0.04, 0.06, 0.09), unit="ug/L")) == 3
    assert len(read(table("chla", 30, 200, 7000))) == 3


def test_a_year_in_the_wrong_unit_and_a_wild_value_are_left_out(read, caplog):
    rows = [
        f"{year}-06-0{n},10,50,{n * (0.002 if year == 2019 else 2)}"
        for year in range(2018, 2022)
        for n in (1, 2, 3)
    ]
    samples = read("\n".join(["date,lon,lat,chla (ug/L)", *rows, "2021-07-01,10,50,748220"]))
    assert (samples.attrs["left_out"], samples.chla.min()) == ({"values that no water has": 4}, 2)
    assert "Check their unit" in caplog.text


def test_a_ready_made_table_has_its_unit_flags_and_platform(tmp_path):
    (path := tmp_path / "table.csv").write_text(
        "date,platform,Depth,B2,B3,B4,chla,flag\n2021-06-03,sentinel-2a,9,.01,.02,.03,0.004,\n"
        "2021-06-04,sentinel-2b,9,.04,.05,.06,<0.001,\n2021-06-05,sentinel-2b,9,.01,.02,.03,0.5,rejected\n"
    )
    ready = read_job_samples(SampleSettings(path=path, unit="mg/L"), SENTINEL_2)
    assert isinstance(ready, ReadyMadeTable)
    assert (values(ready.table), list(ready.table.B3)) == (["4", "<1"], [0.02, 0.05])
    assert list(ready.table.platform) == ["sentinel-2a", "sentinel-2b"]
    assert +ready.account.left_out == {"bad quality flag": 1}

    path.write_text(table("chla", 4))
    assert isinstance(read_job_samples(SampleSettings(path=path), SENTINEL_2), FieldSamples)


@pytest.mark.parametrize(
    "name", ["erie-s2-l2a/Lake_erie_final.csv", "titicaca/table.csv", "us-reservoirs/sentinel2.csv"]
)
def test_real_ready_made_tables(real_data, name):
    path = real_data / "tables" / name
    measured = pd.read_csv(path).rename(columns=str.lower).chla
    ready = read_job_samples(SampleSettings(path=path), SENTINEL_2)
    assert list(ready.table.chla) == pytest.approx(list(measured[measured > 0]))


@pytest.mark.parametrize(
    "text",
    [
        table(
            "Parameter,Value,Unit,Depth", "Secchi depth,250,cm,0", "Chl a,4,ug/L,0", "Secchi depth,10,ft,0"
        ),
        table("chla,chla flag,Secchi depth (m),Secchi flag", "4,R,2.5,", "5,,1,R", "6,,3.048,"),
    ],
)
def test_another_quantity_is_only_other_data(tmp_path, text):
    secchi = replace(
        CHLA,
        name="secchi",
        label="Secchi depth",
        unit="m",
        names="secchi",
        other_names="^$",
        units={"m": 1, "cm": 0.01, "ft": 0.3048},
    )
    (path := tmp_path / "samples.csv").write_text(text)
    assert list(read_job_samples(SampleSettings(path=path), SENTINEL_2, secchi).table.secchi) == [2.5, 3.048]
