"""Means and zones, on simulated series with a known answer."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import chla_cloud as cc
from chla_cloud.demo.series import simulated_series

MONTHS = pd.date_range("2016-01-15", periods=120, freq=pd.DateOffset(months=1))
YEARS = np.arange(120) / 12


@given(st.integers(0, 999), st.booleans(), st.sampled_from([2, 9, 20, 70]))
def test_months_weigh_equally(seed, ties, days):
    random = np.random.default_rng(seed)
    time = pd.Timestamp("2018-01-01") + pd.to_timedelta(random.integers(0, 1500, days), "D")
    series = pd.Series(np.round(random.lognormal(2, 1, days), 0 if ties else 9), time)
    result = cc.summary(xr.DataArray(series.values, {"time": time}))

    def weighted(values):
        return values.groupby([time.month, time.year]).mean().groupby(level=0).mean().mean()

    assert result["mean"] == pytest.approx(weighted(series))
    assert result.bloom_frequency == pytest.approx(weighted(series > 10))
    for name, share in (("median", 0.5), ("p90", 0.9)):
        assert (
            weighted(series < result[name].item())
            <= share + 1e-9
            <= weighted(series <= result[name].item()) + 2e-9
        )


def test_climatology_anomalies_and_trophic_state():
    values = simulated_series(60, 4)
    expected = values.groupby("time.month").mean()
    np.testing.assert_allclose(cc.climatology(values)["mean"], expected)
    np.testing.assert_allclose(
        cc.anomalies(values.chunk()), values.groupby("time.month") - expected, atol=1e-12
    )
    levels = xr.DataArray([[np.nan, 2.5, 2.7, 7.3, 56]], {"time": MONTHS[:1]}, ("time", "x"))
    assert cc.summary(levels).trophic_state.values.tolist() == [0, 1, 2, 3, 4]


def test_areas_on_a_geographic_grid():
    coordinates = {"time": MONTHS, "lat": np.arange(-89.5, 90), "lon": [0.5, 1.5]}
    rising = xr.DataArray(np.broadcast_to(1.08 ** YEARS[:, None, None], (120, 180, 2)), coordinates)
    table = cc.class_areas(cc.trend(rising.where(rising.lat > 30, 1))).set_index("trend_class")
    assert table.area_km2.sum() == pytest.approx(510.07e6 / 180, rel=1e-3)
    assert table.share["obvious_increase"] == pytest.approx(0.25)
    assert table.area_after_fdr_km2["obvious_increase"] == table.area_km2["obvious_increase"]


def test_filling_is_marked_and_never_crosses_land():
    values = xr.DataArray(np.tile([2.0, 2, np.nan, np.nan, 9, np.nan, np.nan], (5, 1)), dims=("y", "x"))
    values[:, 4] = 2.1
    values[0, 0] = 500
    water = xr.ones_like(values, bool)
    water[:, [3, 5]] = False
    result = cc.fill_gaps(values, water)
    np.testing.assert_allclose(result.chla[0], [2, 2, 2, np.nan, 2.1, np.nan, np.nan])
    assert result.filled[0].values.tolist() == [True, False, True] + [False] * 4


def bay(days=6, width=300):
    """Ten times greener in the east, across two windows."""
    values = np.array([1, 3, 2, 5, 4, 7])[:days, None, None] * np.broadcast_to(
        np.linspace(1, 10, width), (days, 10, width)
    )
    coordinates = {
        "time": MONTHS[:days],
        "y": 2_470_000 - 20.0 * np.arange(10),
        "x": 200_000 + 20.0 * np.arange(width),
    }
    return xr.DataArray(values, coordinates).rio.write_crs(32650)


def test_a_half_clouded_day_is_unbiased_in_overlapping_and_tiny_zones_of_another_crs():
    boxes = {"all": (199e3, 2469e3, 207e3, 2471e3), "west": (199e3, 2469e3, 200_990, 2471e3)}
    boxes |= {"tiny": (200_003, 2_469_996, 200_005, 2_469_998), "far": (300e3, 2469e3, 301e3, 2471e3)}
    zones = geopandas.GeoDataFrame(
        {"Name": list(boxes)}, geometry=[shapely.box(*box) for box in boxes.values()], crs=32650
    )
    clouded = bay()
    clouded[3, :, :150] = clouded[5, :, 120:] = clouded[1, :, 60:] = np.nan
    table = cc.zonal(clouded.chunk(time=2), zones.to_crs(2326), bloom=20).set_index("zone")
    expected = bay().mean(("y", "x")).where(MONTHS[:6] != MONTHS[1])
    np.testing.assert_allclose(table.loc["all", "mean"], expected, rtol=0.01)
    np.testing.assert_allclose(table.loc["all", "valid_fraction"], [1, 0.2, 1, 0.5, 1, 0.4], atol=1e-3)
    np.testing.assert_allclose(
        table.loc["all", "bloom_extent"],
        (clouded > 20).sum(("y", "x")) / clouded.count(("y", "x")),
        atol=1e-3,
    )
    np.testing.assert_allclose(table.loc["west", "max"].iloc[0], bay()[0, 0, 49], rtol=1e-6)
    assert table.loc["tiny", "mean"].iloc[0] == pytest.approx(1)
    assert table.loc["far", "mean"].isna().all()


def test_hong_kongs_zones(real_data):
    coordinates = {
        "time": MONTHS[:1],
        "latitude": np.arange(22.1, 22.6, 0.005),
        "longitude": np.arange(113.8, 114.55, 0.005),
    }
    longitudes = xr.DataArray(
        np.broadcast_to(
            coordinates["longitude"], (1, len(coordinates["latitude"]), len(coordinates["longitude"]))
        ),
        coordinates,
    )
    path = real_data / "tables/hk-epd-geometry/WaterControlZone_HK_shp.zip"
    zones = geopandas.read_file(path)
    table = cc.zonal(longitudes, path)
    assert table.zone.tolist() == zones.Name.tolist()
    np.testing.assert_allclose(table["mean"], zones.centroid.to_crs(4326).x, atol=0.005)


def test_zones_far_round_the_globe_hold_nothing():
    boxes = [(20, 0, 30, 1), (-70, -30, -60, 30), (-180, -90, 180, 90)]
    zones = geopandas.GeoDataFrame(geometry=[shapely.box(*box) for box in boxes], crs=4326)
    assert cc.zonal(bay(1), zones).valid_fraction.tolist() == [0, 0, 1]


def test_stations_and_transects_take_their_pixels():
    shapes = [
        shapely.Point(200_203, 2_469_902),
        shapely.LineString([(200_003, 2_469_995), (200_095, 2_469_995)]),
    ]
    table = cc.zonal(bay(1), geopandas.GeoDataFrame(geometry=shapes, crs=32650))
    np.testing.assert_allclose(table[["min", "max"]], bay(1).values[0, 0, [[9, 11], [0, 5]]], rtol=1e-6)


def test_one_date_of_a_plain_array_counts_all_the_zone():
    day = bay()[0].where(bay().x < 202_000)
    (zone,) = cc.zonal(
        day, geopandas.GeoDataFrame(geometry=[shapely.box(199e3, 2469e3, 207e3, 2471e3)], crs=32650)
    ).itertuples()
    assert (zone.valid_fraction, zone.mean) == pytest.approx((1 / 3, day.mean().item()), rel=1e-3)
