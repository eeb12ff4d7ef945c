import json
import shutil
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely

from chla_cloud.errors import InputError
from chla_cloud.job import vectors
from chla_cloud.job.zones import Zones, ZoneSettings, read_zones

WEST, EAST = shapely.box(10, 60, 10.01, 60.01), shapely.box(10.5, 60, 10.51, 60.01)


def frame(shapes=(WEST, EAST), **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=4326)


def saved(path, shapes=(WEST, EAST), **columns):
    frame(shapes, **columns).to_file(path)
    return path


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"COUNTY_NAME": ["Kent", "Kent"], "LAKE": ["A", "B"]}, ["A", "B"]),
        ({"COUNTY_NAME": ["Kent", "Essex"], "LAKE": ["A", "B"]}, ["A", "B"]),
        ({"COUNTY_NAME": ["Kent", "Kent"], "meer": ["A", "B"]}, ["A", "B"]),
        ({"Name": ["Untitled", "Untitled"], "name_en": ["A", "B"]}, ["A", "B"]),
        ({"name": ["NA", "001"]}, ["NA", "001"]),
        ({"id": [7.0, 8.0]}, ["7", "8"]),
        ({"Hylak_id": [7, 8], "Lake_name": ["A", None], "Lake_type": [1, 2]}, ["A", "8"]),
        ({"FID": [0, 1], "name": ["Long", "Long"], "WB_ID": ["x", "y"]}, ["Long (x)", "Long (y)"]),
        ({"name": ["Long", "Long "]}, ["Long (60.005N 10.005E)", "Long (60.005N 10.505E)"]),
        ({"name": ["zone 2", None]}, ["zone 2 (60.005N 10.005E)", "zone 2 (60.005N 10.505E)"]),
        ({}, ["zone 1", "zone 2"]),
    ],
)
def test_each_feature_is_a_zone_with_a_name_of_its_own(tmp_path, columns, names):
    zones = read_zones(saved(tmp_path / "lakes.geojson", **columns))
    assert list(zones) == names
    assert zones[names[0]].equals(WEST) and zones[names[1]].equals(EAST)
    assert set(columns) <= set(zones.frame.columns)


def test_the_id_column_joins_parts(tmp_path):
    path = saved(tmp_path / "parts.gpkg", (WEST, EAST, EAST), name=["Long", "Long", "Round"])
    zones = read_zones(ZoneSettings(path=path, id="NAME"))
    assert list(zones) == ["Long", "Round"]
    assert zones["Long"].equals(WEST.union(EAST))
    with pytest.raises(InputError, match=r"no column 'nmae'\. Did you mean 'name'"):
        read_zones(ZoneSettings(path=path, name="nmae"))


def test_points_lines_and_crossed_outlines_are_kept(tmp_path):
    bow_tie = shapely.Polygon([(10, 60), (10.1, 60.1), (10, 60.1), (10.1, 60)])
    shapes = [bow_tie, shapely.Point(10, 60, 4), shapely.LineString([(10, 60), (10.1, 60)])]
    zones = read_zones(saved(tmp_path / "mixed.geojson", shapes, name=["tie", "intake", "transect"]))
    assert zones["tie"].area == pytest.approx(0.005)
    assert zones["intake"] == shapely.Point(10, 60)
    assert zones["transect"].length == pytest.approx(0.1)


@pytest.mark.parametrize("broken", [None, shapely.Polygon([(10, 60), (10.5, 60), (11, 60)])])
def test_a_feature_without_a_shape_is_refused_by_name(tmp_path, broken):
    with pytest.raises(InputError, match=r"1 of 2 features .* number 2 Lost"):
        read_zones(saved(tmp_path / "lakes.geojson", (WEST, broken), name=["Found", "Lost"]))


def test_a_second_layer_must_be_chosen(tmp_path):
    path = tmp_path / "two.gpkg"
    frame([WEST], name=["west"]).to_crs(32632).to_file(path, layer="catchments")
    frame([EAST], name=["east"]).to_file(path, layer="bays")
    for read in (read_zones, vectors.area_outline):
        with pytest.raises(InputError, match="2 layers: catchments, bays"):
            read(path)
    assert list(read_zones(ZoneSettings(path=path, layer="bays"))) == ["east"]
    assert read_zones(ZoneSettings(path=path, layer="catchments"))["west"].hausdorff_distance(WEST) < 1e-7


def test_samples_belong_to_polygons_that_hold_them_and_to_stations_within_100_m():
    random = np.random.default_rng(0)
    samples = pd.DataFrame({"lon": random.normal(10, 0.002, 400), "lat": random.normal(60, 0.001, 400)})
    held = Zones.of({"lake": WEST, "far": EAST, "station": shapely.Point(10, 60)}).samples_in(samples)
    metres = pyproj.Geod(ellps="WGS84").inv(samples.lon, samples.lat, np.full(400, 10), np.full(400, 60))[2]
    assert list(held.zone.unique()) == ["lake", "station"]
    assert list(held.index[held.zone == "lake"]) == list(samples.query("lon > 10 and lat > 60").index)
    near = set(held.index[held.zone == "station"])
    assert set(samples.index[metres < 99]) <= near <= set(samples.index[metres < 101])
    assert Zones.of({"lake": WEST}).samples_in(samples[:0]).empty


def test_a_zipped_folder_with_a_shapefile(tmp_path):
    (tmp_path / "shapes/lakes").mkdir(parents=True)
    saved(tmp_path / "shapes/lakes/lakes.shp", name=["Étang", "湖"])
    assert list(read_zones(shutil.make_archive(tmp_path / "lakes", "zip", tmp_path / "shapes"))) == [
        "Étang",
        "湖",
    ]


def test_the_area_of_many_lakes_is_their_union_and_follows_its_file(tmp_path):
    lakes = shapely.buffer(
        shapely.points(np.random.default_rng(0).uniform(10, 11, (1200, 2))), 0.005, quad_segs=2
    )
    outline = vectors.area_outline(saved(tmp_path / "lakes.gpkg", lakes))
    assert outline.is_valid and outline.symmetric_difference(shapely.union_all(lakes)).area < 1e-12
    assert vectors.area_outline(saved(tmp_path / "lakes.gpkg")).equals(WEST.union(EAST))


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    deep = tmp_path / "deep.geojson"
    deep.write_text('{"type": "Polygon", "coordinates": ' + "[" * 100_000 + "]" * 100_000 + "}")
    with pytest.raises(InputError, match=r"deep\.geojson"):
        read_zones(deep)

    zigzag = tmp_path / "zigzag.geojson"
    zigzag.write_text(json.dumps({"type": "LineString", "coordinates": [[-80, 0], [80, 0]] * 2000}))
    with pytest.raises(InputError, match="10,000,000 vertices"):
        read_zones(zigzag)

    monkeypatch.setattr(vectors, "MAX_BYTES", 1_000_000)
    with zipfile.ZipFile(tmp_path / "lakes.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("lakes.geojson", " " * 2_000_000)
    with pytest.raises(InputError, match="holds 2 MB"):
        read_zones(tmp_path / "lakes.zip")

    monkeypatch.setattr(vectors, "MAX_FEATURES", 1)
    with pytest.raises(InputError, match="more than 1 features"):
        read_zones(saved(tmp_path / "lakes.gpkg"))


def test_a_zone_across_180_degrees_is_not_drawn_round_the_globe():
    def zones(shape):
        return read_zones(geopandas.GeoDataFrame({"name": ["bay"]}, geometry=[shape], crs=4326))

    with pytest.raises(InputError, match=r"Feature 1 .* crosses 180°"):
        zones(shapely.Polygon([(179.9, -17), (-179.9, -17), (-179.9, -16), (179.9, -16)]))
    halves = shapely.MultiPolygon([shapely.box(179.9, -17, 180, -16), shapely.box(-180, -17, -179.9, -16)])
    assert zones(halves)["bay"].area == pytest.approx(0.2)
    assert zones(shapely.box(-180, -17, 180, -16))["bay"].area == pytest.approx(360)
