"""The YAML that users type, and its limits."""

from datetime import timedelta

import pytest

from chla_cloud.errors import InputError
from chla_cloud.field.times import parse_zone
from chla_cloud.job.job import Job

JOB = "area: [9, 50, 9.1, 50.1]\ndates: [2021, 2022]\nsensor: landsat\noutput: out\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "job.yaml").write_text(JOB + text)
        return Job.load(tmp_path / "job.yaml")

    return load


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        *[("-0500", -5), ("+0530", 5.5), ("-1000", -10), ("+1000", 10), ("+545", 5.75), ("-05:00", -5)],
        *[("+8:00", 8), ("-3:30", -3.5), ("-5", -5), ("5.5", 5.5), ("-07", -7), ("+10", 10), ("0", 0)],
    ],
)
def test_an_unquoted_offset_is_what_it_looks_like(load, typed, hours):
    zone = load(f"samples:\n  path: a.csv\n  timezone: {typed}\n").samples.timezone
    assert parse_zone(zone).utcoffset(None) == timedelta(hours=hours)


def test_leading_zeros_and_words_for_yes_and_no(load):
    job = load("workers: 010\nfill: yes\nsamples: {path: a.csv, dayfirst: no, columns: {station: No}}\n")
    assert (job.workers, job.fill, job.samples.dayfirst) == (10, True, False)
    assert job.samples.columns == {"station": "No"}


def test_ordinary_aliases_work(load):
    assert load("seasons: {wet: &months [5, 6], warm: *months}").seasons == {"wet": (5, 6), "warm": (5, 6)}


NESTED = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
MERGED = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))
CHAINED = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NESTED, "aliases"),
        (MERGED, "aliases"),
        (CHAINED, "aliases"),
        ("zones: &self [*self]", "aliases"),
        ("zones: " + "[" * 5000 + "]" * 5000, "20 levels"),
        ("# " + "x" * 1_000_000, "larger than 1 MB"),
        ("[a, b]: 1", "a key is a list"),
        ("workers: " + "9" * 5000, "workers"),
        ("workers: !!int [1]", "line 5"),
    ],
    ids=range(9),
)
def test_files_past_the_limits_are_refused(load, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(text)
    assert len(str(refusal.value)) < 600
