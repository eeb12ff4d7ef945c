from datetime import UTC, date, datetime
from types import SimpleNamespace

import pandas as pd
import shapely

from chla_cloud.field.pairing import candidate_pairs, overpasses
from chla_cloud.job.sample_settings import MatchupSettings
from chla_cloud.sources.scenes import Pass


def scene(clock, west, east):
    time = datetime.fromisoformat(f"2021-06-03 {clock}").replace(tzinfo=UTC)
    return SimpleNamespace(time=time, footprint=shapely.box(west, 70, east, 71))


def test_a_sample_is_timed_against_the_orbit_that_saw_it():
    day = Pass(
        date(2021, 6, 3), (scene("10:00:00", 20, 22), scene("11:40:00", 17, 21), scene("10:00:14", 22, 23))
    )
    orbits = overpasses([day])
    assert [len(orbit.scenes) for orbit in orbits] == [2, 1]

    samples = pd.DataFrame(
        {"station": ["west", "both", "east"], "lon": [18, 20.5, 22.5], "lat": 70.5, "timed": True}
    )
    samples = samples.assign(time=pd.Timestamp("2021-06-03 14:10"), day=pd.Timestamp("2021-06-03"))
    pairs = candidate_pairs(samples, orbits, MatchupSettings())
    assert list(zip(pairs.station, pairs.hours_apart.round(2), pairs.in_window, strict=True)) == [
        ("west", 2.5, True),
        ("both", 4.17, False),
        ("both", 2.5, True),
        ("east", 4.17, False),
    ]
