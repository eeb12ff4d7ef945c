"""Other people's cubes, simulated in each form that CF allows, must all read as the same plain one."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support.lake import chla

import chla_cloud as cc
from chla_cloud.products.foreign import cube_name, foreign_record
from chla_cloud.sources.cubes.cube_file import CubeFile

STARTS = pd.date_range("2012-01-01", periods=24, freq="MS")
ENDS = STARTS + pd.offsets.MonthBegin()


def plain(times=STARTS, lat=(44.9, 44.8, 44.7), lon=(12.1, 12.2, 12.3, 12.4)):
    values = np.random.default_rng(0).lognormal(1, 1, (len(times), len(lat), len(lon))).clip(0.1, 60)
    axes = {"time": times, "lat": list(lat), "lon": list(lon)}
    return xr.DataArray(values.astype("f4"), axes, name="chlor_a", attrs={"units": "mg m-3"})


def read(cube, folder, **writing):
    cube.to_netcdf(folder / "cube.nc", **writing)
    return foreign_record(folder / "cube.nc", None)


def months(record):
    return list(record.coordinates.indexes["time"].to_period("M"))


@pytest.mark.parametrize(
    ("units", "store"),
    [
        ("log10(mg m-3)", np.log10),
        ("lg(re mg.m-3)", np.log10),
        ("Log10 mg/m^3", np.log10),
        ("ln(re 1 ug/L)", np.log),
        ("0.1 lg(re 1 mg m-3)", lambda values: 10 * np.log10(values)),
        ("lg(re 1e-6 kg m-3)", np.log10),
        ("log10(kg m-3)", lambda values: np.log10(values / 1e6)),
        ("1e-3 mg m-3", lambda values: values * 1e3),
        ("10^-3 g m-3", lambda values: values),
        ("milligram m-3", lambda values: values),
    ],
)
def test_units(tmp_path, units, store):
    record = read(store(plain()).assign_attrs(units=units), tmp_path)
    np.testing.assert_allclose(record.values[:, :, :], plain(), rtol=1e-5)


@pytest.mark.parametrize(
    ("attributes", "encoding"),
    [
        ({"valid_min": 1.0, "valid_max": 10.0}, {}),
        (
            {"valid_range": np.array([100, 1000], "i2")},
            {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -1},
        ),
        ({"valid_range": np.array([1, 10], "f4")}, {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -1}),
    ],
)
def test_the_valid_range(tmp_path, attributes, encoding):
    cube = plain().round(2)
    cube[0, 0, :2] = [1, 10]
    record = read(cube.assign_attrs(attributes), tmp_path, encoding={"chlor_a": encoding})
    np.testing.assert_allclose(record.values[:, :, :], cube.where((cube >= 1) & (cube <= 10)), rtol=1e-5)


def test_flags_and_fill_that_is_not_declared(tmp_path):
    cube = plain().assign_attrs(ancillary_variables="status surface")
    cube[0, 0, 0] = 9.96921e36
    status = xr.ones_like(cube, "i1").drop_attrs(deep=False)
    status[1], status[2] = 2, 4
    surface = xr.zeros_like(status[0].drop_vars("time"))
    surface[2, 3], surface[2, 2] = 5, 4
    dataset = cube.to_dataset().assign(
        status=status.assign_attrs(flag_values=[1, 2, 4], flag_meanings="good probably_good bad_data"),
        surface=surface.assign_attrs(flag_masks=[1, 4], flag_meanings="land ice_free"),
    )
    expected = plain().values
    expected[0, 0, 0] = expected[2] = expected[:, 2, 3] = np.nan
    np.testing.assert_array_equal(read(dataset, tmp_path).values[:, :, :], expected)


@pytest.mark.parametrize(
    ("numbers", "attributes"),
    [
        (np.arange(24), {"units": "months since 2012-01-01"}),
        (np.arange(24) + 624.5, {"units": "months since 1960-01", "calendar": "360"}),
        (np.arange(24, dtype="f4") / 12, {"units": "years since 2012-1-1 00:00:00"}),
        (np.arange(24) * 30 + 29.5, {"units": "days since 2012-01-01", "calendar": "360_day"}),
        (np.arange(24) * 30.4 + 15, {"units": "days since 2012-01-01", "calendar": "noleap"}),
        ((STARTS - STARTS[0]).days * 24 - 1, {"units": "hours since 2012-01-01 00:00:00 -01:00"}),
    ],
)
def test_time_axes(tmp_path, numbers, attributes):
    record = read(plain().assign_coords(time=("time", np.asarray(numbers), attributes)), tmp_path)
    assert months(record) == list(STARTS.to_period("M"))


def test_a_mean_that_is_stamped_with_its_end_and_steps_out_of_order(tmp_path):
    dataset = plain(ENDS).to_dataset().assign(bounds=(("time", "end"), np.c_[STARTS, ENDS]))
    dataset.time.attrs["bounds"] = "bounds"
    backwards = dataset.isel(time=slice(None, None, -1))
    record = read(backwards, tmp_path, encoding={"time": {"units": "days since 2000-01-01"}})
    assert months(record) == list(STARTS.to_period("M"))
    np.testing.assert_array_equal(record.values[:, :, :], plain())


@pytest.mark.parametrize(
    ("stored", "unwrapped", "order"),
    [
        ((178, 179, -180, -179), (178, 179, 180, 181), (0, 1, 2, 3)),
        ((-180, -179, 178, 179), (178, 179, 180, 181), (2, 3, 0, 1)),
        ((0, 1, 358, 359), (-2, -1, 0, 1), (2, 3, 0, 1)),
    ],
)
def test_longitudes_are_unwrapped(tmp_path, stored, unwrapped, order):
    record = read(plain(lon=stored), tmp_path)
    assert (tuple(record.geography.x), record.geography.steps[1]) == (unwrapped, 1)
    np.testing.assert_array_equal(record.values[:, :, 1:], plain().values[:, :, order[1:]])


def test_axes_are_known_by_their_attributes(tmp_path):
    cube = plain().rename(time="t", lat="j", lon="i").expand_dims(z=[0]).transpose("i", "z", "j", "t")
    latitude, longitude = xr.broadcast(cube.j.drop_vars("j"), cube.i.drop_vars("i"))
    cube = cube.drop_vars(["i", "j"]).assign_coords(
        phi=latitude.assign_attrs(units="degrees_north"),
        lam=longitude.assign_attrs(standard_name="longitude"),
    )
    record = read(cube, tmp_path)
    assert (record.dims, list(record.geography.y)) == (("time", "lat", "lon"), [44.9, 44.8, 44.7])
    np.testing.assert_array_equal(record.values[:, :, :], plain())


def test_projected_axes_in_kilometres(tmp_path):
    cube = (
        plain(lat=(5002, 5001, 5000), lon=(500, 501, 502, 503)).rename(lat="y", lon="x").rio.write_crs(32632)
    )
    cube.x.attrs = cube.y.attrs = {"units": "km"}
    assert read(cube, tmp_path).geography.areas.sum() == pytest.approx(12, rel=0.01)


@pytest.mark.parametrize(
    ("cube", "message"),
    [
        (plain(lat=(44.9, 44.8, 44.2)), "lat axis is uneven"),
        (plain().assign_attrs(units="log(mg m-3)"), "does not give their base"),
        (plain().assign_attrs(long_name="log10 of chlorophyll"), "does not give their base"),
        (np.log10(plain() / 5).assign_attrs(units="mg m-3"), "negative"),
        (plain().assign_attrs(units="mmol m-3"), "no concentration"),
        (plain().assign_attrs(valid_range=[100.0, 200.0]), "outside its own valid range"),
        (plain(STARTS.insert(1, STARTS[0])), "two steps"),
        (plain(range(24)), "no time axis"),
        (plain().expand_dims(depth=[0, 5]), "surface layer"),
    ],
)
def test_what_cannot_be_known_is_refused(tmp_path, cube, message):
    with pytest.raises(cc.InputError, match=message):
        read(cube, tmp_path)


def nasa(step, start, last):
    times = {
        "time_coverage_start": f"{start - pd.Timedelta('1h'):%FT%TZ}",
        "time_coverage_end": f"{last:%F}T23:59:59Z",
    }
    palette = ("rgb", "eightbitcolor"), np.zeros((3, 256), "u1")
    return (
        f"{start:%Y}/MODIS.{start:%Y%m%d}_{last:%Y%m%d}.L3m.nc",
        step.to_dataset().assign(palette=palette),
        times,
    )


def globcolour(step, start, last):
    dataset = xr.Dataset({"CHL1_mean": step, "CHL1_error": step * 0, "CHL1_flags": step * 0})
    return (
        f"L3m_{start:%m_%Y}.nc",
        dataset,
        {"period_start_day": f"{start:%Y%m%d}", "period_end_day": f"{last:%Y%m%d}"},
    )


def named(pattern):
    return lambda step, start, last: (pattern.format(start, last), step.to_dataset(), {})


def write_files(folder, layout, cube):
    for start in cube.indexes["time"]:
        name, dataset, attributes = layout(
            cube.sel(time=start, drop=True), start, start + pd.offsets.MonthEnd()
        )
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        dataset.assign_attrs(attributes).to_netcdf(folder / name)


@pytest.mark.parametrize(
    "layout", [nasa, globcolour, named("A{0:%Y%j}{1:%Y%j}.L3m_MO.nc"), named("chl_{0:%Y-%m}.nc")]
)
def test_one_file_a_date(tmp_path, layout):
    cube = plain(STARTS[9:15])
    write_files(tmp_path / "files", layout, cube)
    xr.Dataset({"sst": cube[0].drop_vars("time")}).to_netcdf(tmp_path / "files/0 sst.nc")
    for paths in ([tmp_path / "files"], [tmp_path / "files/**/*.nc"], sorted(tmp_path.rglob("*.nc"))):
        record = foreign_record(paths, None)
        assert (months(record), cube_name(paths)) == (list(STARTS[9:15].to_period("M")), "files")
        np.testing.assert_array_equal(record.values[:, :, :], cube)


def test_files_of_two_periods_or_grids_are_refused(tmp_path):
    write_files(tmp_path, nasa, plain(STARTS[:3]))
    day = plain(STARTS[:1] + pd.Timedelta("3D"))
    day.to_netcdf(tmp_path / "day.nc")
    with pytest.raises(cc.InputError, match="both cover 2012-01-04"):
        foreign_record(tmp_path, None)
    day.assign_coords(lon=day.lon + 0.05).to_netcdf(tmp_path / "day.nc")
    with pytest.raises(cc.InputError, match="another grid"):
        foreign_record(tmp_path, None)


def test_a_cube_that_is_chunked_by_date_is_decoded_once(tmp_path, monkeypatch):
    cube = plain(STARTS[:3], np.linspace(40, 43, 300), np.linspace(0, 6, 600))
    cube[:, :256, 256:512] = np.nan
    decoded, decode = [], CubeFile.__getitem__
    monkeypatch.setattr(CubeFile, "__getitem__", lambda file, key: decoded.append(key) or decode(file, key))
    record = read(cube, tmp_path, encoding={"chlor_a": {"chunksizes": (1, 300, 600), "zlib": True}})
    values = pickle.loads(pickle.dumps(record.values))
    for window in (np.s_[:, :256, :256], np.s_[:, 128:300, 250:600], np.s_[:, 256:, 512:]):
        np.testing.assert_array_equal(values[window], cube[window])
    assert len(decoded) == 3


def test_the_command_finds_the_trend_in_a_folder_of_logarithms(tmp_path):
    cube = plain(pd.date_range("2012-01-01", periods=60, freq="MS"))
    cube = cube**0.02 * 12 * xr.DataArray(1.06 ** (np.arange(60) / 12), dims="time")
    write_files(
        tmp_path / "files", nasa, np.log10(cube).rename("chlor_a").assign_attrs(units="log10(mg m-3)")
    )
    (zone,) = json.loads(chla("analyse", tmp_path / "files", "--output", tmp_path / "out", "--json").stdout)
    assert (zone["mean"], zone["percent_per_year"]) == pytest.approx((float(cube.mean()), 6), rel=0.05)


@pytest.mark.parametrize(
    ("code", "attributes"),
    [
        (0, {}),
        (9999, {}),
        (999.9, {}),
        (65535, {}),
        (254, {"flag_values": [254, 255], "flag_meanings": "land cloud"}),
        (500, {"nodata": "500"}),
    ],
)
def test_codes_among_the_values_are_missing(tmp_path, code, attributes):
    is_water = plain().lon > 12.25
    record = read(plain().where(is_water, code).assign_attrs(attributes), tmp_path)
    np.testing.assert_array_equal(record.values[:, :, :], plain().where(is_water))


@pytest.mark.parametrize(
    ("cube", "words"),
    [
        ((plain() * 100).astype("i2").assign_attrs(Slope=0.01, Intercept=0.0), "Slope = 0.01"),
        (plain() * 1e4, "which no water has"),
        (plain() / 1e6, "which no water has"),
    ],
)
def test_values_on_another_scale_are_refused(tmp_path, cube, words):
    with pytest.raises(cc.InputError, match=words):
        read(cube, tmp_path)
