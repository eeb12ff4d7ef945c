from datetime import date

import pytest
from support.lake import chla

import chla_cloud as cc

CLEAN = "area: [113.8, 22.1, 114.5, 22.6]\ndates: [2017-01-01, 2026-12-31]\nsensor: sentinel-2\noutput: out\n"


def load(tmp_path, text):
    path = tmp_path / "job.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return cc.Job.load(path)


def test_four_lines_give_the_defaults_and_paths_beside_the_file(tmp_path):
    job = load(tmp_path, CLEAN)
    assert (job.output, job.catalog, job.pixel_size) == (tmp_path / "out", "planetary-computer", 20)
    assert (job.scenes.max_cloud, job.mask.shore_m, job.trend.method) == (95, 60, "seasonal")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("sensor: sentinel-2", "Sensor: Sentinel 2"),
        CLEAN.replace("2017-01-01, 2026-12-31", "2017, 2026"),
        CLEAN.replace("2017-01-01, 2026-12-31", "2017/1/1, 31.12.2026"),
        CLEAN.replace("2017-01-01, 2026-12-31", "1 Jan 2017, 20261231"),
        CLEAN.replace("[113.8, 22.1, 114.5, 22.6]", "113.8, 22.1, 114.5, 22.6"),
        CLEAN + "mask:\nscenes: {exclude: }\n\n",
    ],
)
def test_a_file_as_people_type_it_is_the_same_job(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


def test_one_date_means_until_today(tmp_path):
    job = load(tmp_path, CLEAN.replace("[2017-01-01, 2026-12-31]", "2020-03-04"))
    assert job.first_day == date(2020, 3, 4)
    assert abs((job.last_day - date.today()).days) <= 1


def test_excluded_days_may_be_spelled_any_way(tmp_path):
    job = load(tmp_path, CLEAN + "scenes: {exclude: [2020/3/4, 20200305, S2A_32TMT_20200305_0_L2A]}")
    assert job.scenes.exclude == ("2020-03-04", "2020-03-05", "S2A_32TMT_20200305_0_L2A")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "resolutoin: 10", "unknown key 'resolutoin'. Did you mean 'resolution'"),
        (CLEAN + "mask: {shore: 10}", "mask: unknown key 'shore'. Did you mean 'shore_m'"),
        (CLEAN + "sensor: landsat", "line 5: 'sensor' is given twice"),
        (CLEAN + "resolution: 0.0002", "resolution: should be greater"),
        (CLEAN + "seasons: {wet: [13]}", "seasons.wet: should be less than or equal to 12"),
        (CLEAN.replace("output: out\n", ""), "'output' is missing"),
        (
            CLEAN.replace("113.8, 22.1, 114.5, 22.6", "22.1, 113.8, 22.6, 114.5"),
            r"swapped.*113.8, 22.1, 114.5",
        ),
        (CLEAN.replace("113.8, 22.1, 114.5", "114.5, 22.1, 113.8"), "west must be less than east"),
        (CLEAN.replace("2017-01-01", "01/02/2017"), "more than one date"),
        (CLEAN.replace("2017-01-01", "2017-02-30"), "not a date"),
        (CLEAN.replace("2017", "2030"), "before the first"),
        (CLEAN.replace("sentinel-2", "landsat-7"), "not a sensor"),
        (CLEAN + "mask:\n\tshore_m: 1", "line 6"),
        ("", "no settings"),
    ],
)
def test_a_wrong_job_says_why(tmp_path, text, message):
    with pytest.raises(cc.InputError, match=message):
        load(tmp_path, text)


def test_init_writes_a_job_whose_comments_are_the_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "init", "jobs/bay.yaml", "--area", "-58.9,-27.5,-58.8,-27.4", "--output", "a: #b"
    assert chla(*arguments).exit_code == 0
    path = tmp_path / "jobs/bay.yaml"
    job = cc.Job.load(path)
    assert (job.area, job.output) == ((-58.9, -27.5, -58.8, -27.4), tmp_path / "a: #b")
    assert chla(*arguments).exit_code == 2

    head, optional = path.read_text().split("# The other keys; those after a # show their defaults.")
    path.write_text(head + optional.replace("\n# ", "\n"))
    assert cc.Job.load(path).model_dump() == job.model_dump() | {"resolution": 20}
