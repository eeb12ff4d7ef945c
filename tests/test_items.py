"""Items as the real providers serve them."""

import json
import re
from datetime import date

import pytest
from support.web import only_fields

from chla_cloud.job.dates import solar_day
from chla_cloud.job.sensors import LANDSAT, SENTINEL_2
from chla_cloud.sources.items import UnusableItem, resolve_item
from chla_cloud.sources.listing import newest_versions
from chla_cloud.sources.providers import Provider, shipped_providers
from chla_cloud.sources.stac_api import ITEM_FIELDS

SAVED = Provider(url="saved.json")
S2_FILES = "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B11 B12 SCL"
LANDSAT_FILES = "SR_B1 SR_B2 SR_B3 SR_B4 SR_B5 SR_B6 SR_B7 QA_PIXEL QA_RADSAT SR_QA_AEROSOL"


@pytest.fixture(scope="module")
def items(real_data):
    found = []
    for path in sorted([*real_data.glob("stac/*/item*.json"), *real_data.glob("stac/*/search_page*.json")]):
        content = json.loads(path.read_text())
        found += [(path.parent.name, item) for item in content.get("features", [content])]
    return found


def resolved(items, pattern, sensor=SENTINEL_2):
    return [resolve_item(item, sensor, SAVED) for _, item in items if re.match(pattern, item["id"])]


def test_every_sentinel_2_item_gets_its_files_and_offset(items):
    checked = set()
    for provider, item in items:
        if not item["id"].startswith("S2"):
            continue
        scene = resolve_item(item, SENTINEL_2, SAVED)
        properties = item["properties"]
        baseline = float(properties.get("s2:processing_baseline") or properties["processing:version"])
        removed = provider == "earth-search" and item["collection"] == "sentinel-2-l2a"
        for band, name in zip((*SENTINEL_2.bands, "scl"), S2_FILES.split(), strict=True):
            source = scene.sources[band]
            assert re.search(rf"[/_]{name}(_\d\dm)?\.{'jp2' if provider == 'cdse' else 'tif'}", source.href)
            expected = (1, 0) if band == "scl" else (1e-4, -0.1 if baseline >= 4 and not removed else 0)
            assert (source.scale, source.offset, source.nodata, source.index) == (*expected, 0, 1), item["id"]
        assert scene.tile in item["id"]
        assert re.fullmatch(r"EPSG:32[67]\d\d", scene.crs)
        assert scene.corner[0] % 20 == 0
        checked.add(provider)
    assert checked == {"cdse", "deafrica", "earth-search", "planetary-computer"}


def test_every_landsat_item_gets_its_files_and_scaling(items):
    scenes = resolved(items, "LC0", LANDSAT)
    assert len(scenes) >= 6
    for scene in scenes:
        for band, name in zip((*LANDSAT.bands, *LANDSAT.quality_bands), LANDSAT_FILES.split(), strict=True):
            assert f"_{name}.TIF" in scene.sources[band].href
        assert {(s.scale, s.offset, s.nodata) for s in map(scene.sources.get, LANDSAT.bands)} == {
            (2.75e-5, -0.2, 0)
        }
        assert scene.platform in ("landsat-8", "landsat-9")
        assert scene.corner[0] % 30 == scene.corner[1] % 30 == 15


def test_landsat_7_and_the_other_sensor_are_left_out(items):
    with pytest.raises(UnusableItem, match="landsat-7 is not Landsat 8 or 9"):
        resolved(items, "LE07", LANDSAT)
    with pytest.raises(UnusableItem, match="not Sentinel-2"):
        resolved(items, "LC08")


def test_a_saved_search_keeps_each_providers_way_in(items):
    usgs = resolved(items, "LC08.*_SR$", LANDSAT)[0].sources["red"]
    assert usgs.href.startswith("s3://usgs-landsat/")
    assert usgs.storage.gdal["AWS_REQUEST_PAYER"] == "requester"
    assert resolved(items, ".*T06VVN")[0].sources["red"].storage.sign == "planetary-computer"
    assert resolved(items, ".*T37MGP")[0].sources["red"].storage.gdal["AWS_NO_SIGN_REQUEST"] == "YES"
    copernicus = resolved(items, ".*T35UPU")[0].sources["red"]
    assert copernicus.href.endswith("B04_10m.jp2")
    assert "copernicus" in copernicus.storage.gdal["AWS_S3_ENDPOINT"]


def test_the_fields_that_a_search_asks_for_are_all_that_is_used(items):
    whole = asked = 0
    for name, item in items:
        sensor = SENTINEL_2 if item["id"].startswith("S2") else LANDSAT
        if name in shipped_providers() and (keys := shipped_providers()[name].band_assets.get(sensor.name)):
            trimmed = only_fields(item, [*ITEM_FIELDS, *(f"assets.{key}" for key in keys)])
            for size in (10, 20, 60):
                assert resolve_item(trimmed, sensor, SAVED, pixel_size=size) == resolve_item(
                    item, sensor, SAVED, pixel_size=size
                )
            whole, asked = whole + len(json.dumps(item)), asked + len(json.dumps(trimmed))
    assert asked < 0.65 * whole


@pytest.mark.parametrize(("pixel_size", "red"), [(10, "10m"), (20, "20m"), (30, "10m"), (60, "60m")])
def test_jpeg_2000_is_read_from_the_coarsest_copy_that_fits(items, pixel_size, red):
    item = next(item for _, item in items if "T35UPU" in item["id"])
    sources = resolve_item(item, SENTINEL_2, SAVED, pixel_size=pixel_size).sources
    assert sources["red"].href.endswith(f"B04_{red}.jp2")
    assert sources["scl"].href.endswith("SCL_20m.jp2")


def test_a_reprocessed_product_replaces_the_original(items):
    versions = resolved(items, "S2A_32TMT_20200305")
    assert [scene.id for scene in newest_versions(versions)] == ["S2A_32TMT_20200305_1_L2A"]


def test_earth_searchs_two_collections_count_once(items):
    preferred = shipped_providers()["earth-search"].collections["sentinel-2"]
    kept = newest_versions(resolved(items, ".*24MUV_20250731"), preferred)
    assert [scene.collection for scene in kept] == ["sentinel-2-c1-l2a"]


def test_a_morning_pass_over_australia_belongs_to_the_next_utc_day(items):
    (scene,) = resolved(items, "LC09_L2SP_090091", LANDSAT)
    assert solar_day(scene.time, scene.footprint.centroid.x) == date(2025, 3, 11)
