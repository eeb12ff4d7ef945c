import json
import time
from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pystac
import pytest
import shapely
from support.lake import chla
from support.web import stac_answer, stac_api

import chla_cloud as cc
from chla_cloud.sources import json_requests
from chla_cloud.sources.fetch import fetch_items
from chla_cloud.sources.listing import Reason
from chla_cloud.sources.providers import Provider
from chla_cloud.sources.scene_records import scene_from_json, scene_to_json


def many_items(lake, days):
    first = lake.add("2020-01-01")
    lake.items = [
        first | {"id": f"item{i}", "properties": first["properties"] | {"datetime": f"{day}T10:30:00Z"}}
        for i, day in enumerate(days)
    ]


def every(step, count):
    return [date(2020, 1, 1) + timedelta(days=step * i) for i in range(count)]


def paging_api(web, items, fault=lambda query: None):
    def intercept(request):
        return (request.path == "/search" and fault(request.body)) or stac_answer(web.url, items, request)

    web.intercept = intercept
    return f"{web.url}/"


def days_of(query):
    first, last = (date.fromisoformat(end[:10]) for end in query["datetime"].split("/"))
    return (last - first).days


def test_a_real_api_pages_and_equals_the_static_search(lake):
    many_items(lake, every(5, 230))
    dates = ["2020-01-06", "2023-01-30"]
    static = cc.search(lake.job(dates=dates))
    with stac_api(lake.folder / "items.json") as url:
        live = cc.search(lake.job(catalog=url, dates=dates))
    assert [p.item_ids for p in live] == [p.item_ids for p in static] == [[f"item{i}"] for i in range(1, 226)]


def test_a_provider_is_one_file_and_the_job_runs_through_it(lake, web):
    for day in ("2021-06-01", "2022-06-01"):
        item = lake.add(day)
        item["collection"] = "ours"
        item["assets"]["rot"] = item["assets"].pop("B04")
        for asset in item["assets"].values():
            asset["href"] = f"{web.url}/{asset['href']}"
    lake.job()
    with stac_api(lake.folder / "items.json") as url:
        provider = f"url: {url}\ncollections: {{sentinel-2: ours}}\nassets: {{red: rot}}\npage_size: 1"
        (lake.folder / "agency.yaml").write_text(provider)
        cube = lake.mapped(catalog="agency.yaml")
    assert cube.chla[:, 30, 40].values == pytest.approx([8, 8], rel=0.2)


def test_large_pages_shrink_and_a_busy_server_is_asked_again(lake, web, quick_retries):
    many_items(lake, every(2, 120))
    busy = [(503, b"")]

    def fault(query):
        return (500, b"") if query["limit"] > 50 else busy.pop() if "start" in query and busy else None

    assert len(cc.search(lake.job(catalog=paging_api(web, lake.items, fault)))) == 120
    assert not busy


@pytest.mark.parametrize(
    "answer",
    [
        (503, b""),
        (500, b""),
        (404, b""),
        (200, b'{"features": ['),
        (200, {"features": [], "numberMatched": 9}),
    ],
)
def test_a_search_that_breaks_off_is_an_error(lake, web, quick_retries, answer):
    many_items(lake, every(2, 120))
    url = paging_api(web, lake.items, lambda query: answer if query["datetime"][-20:] > "2020-05" else None)
    with pytest.raises(cc.UnfinishedError, match="did not finish"):
        cc.search(lake.job(catalog=url))


def test_a_stalled_server_times_out(lake, web, quick_retries):
    many_items(lake, every(2, 3))
    url = paging_api(web, lake.items, lambda query: time.sleep(0.2))
    (lake.folder / "slow.yaml").write_text(f"url: {url}\ntimeout: 0.03\ncollections: {{sentinel-2: any}}")
    with pytest.raises(cc.UnfinishedError, match="timed out"):
        cc.search(lake.job(catalog="slow.yaml"))


@pytest.mark.parametrize("status", [502, 504])
def test_a_server_that_cannot_answer_for_a_year_is_asked_for_less(lake, web, quick_retries, status):
    many_items(lake, every(7, 200))
    answered = []

    def fault(query):
        if "2021" <= query["datetime"] < "2022" and days_of(query) > 100:
            return status, b""
        return answered.append(query["datetime"][:10])

    assert len(cc.search(lake.job(catalog=paging_api(web, lake.items, fault)))) == 200
    assert answered.count("2020-01-01") == 1  # a year that was done is not asked for again
    assert sum(day.startswith("2021") for day in answered) == 4


@pytest.mark.parametrize("retry_after", [{"Retry-After": "45"}, {}])
def test_two_minutes_of_throttling_are_waited_out(lake, web, monkeypatch, retry_after):
    many_items(lake, every(7, 3))
    waits = []
    monkeypatch.setattr(json_requests, "time", SimpleNamespace(sleep=waits.append, time=time.time))
    url = paging_api(web, lake.items, lambda query: (429, b"", retry_after) if sum(waits) < 120 else None)
    assert len(cc.search(lake.job(catalog=url))) == 3
    assert waits == [45, 45, 45] or not retry_after


@pytest.mark.parametrize("answer", [(400, b""), (200, {"features": [{"id": "item0"}]})])
def test_a_server_that_mishandles_fields_is_asked_without(lake, web, answer):
    many_items(lake, every(7, 3))
    url = paging_api(web, lake.items, lambda query: answer if "fields" in query else None)
    assert len(cc.search(lake.job(catalog=url))) == 3


def test_scattered_lakes_are_searched_where_they_lie(lake, web):
    random = np.random.default_rng(0)
    along = random.uniform(0, 8, 3000)
    centres = shapely.points(along, 40 + along + random.normal(0, 0.05, 3000))
    lakes = shapely.union_all(shapely.buffer(centres, 0.002))
    many_items(lake, every(0, 64))
    for item, (x, y) in zip(lake.items, np.ndindex(8, 8), strict=True):
        item["geometry"] = shapely.geometry.mapping(shapely.box(x, 40 + y, x + 1, 41 + y))
    queries = []
    provider = Provider(url=paging_api(web, lake.items, queries.append))
    sent = [
        item for item, _ in fetch_items(provider, "sentinel-2", lakes, date(2020, 1, 1), date(2020, 1, 2))
    ]
    assert shapely.geometry.shape(queries[0]["intersects"]).covers(lakes)
    assert len(json.dumps(queries[0])) < 10_000
    assert 8 <= len(sent) <= 22


def test_a_server_that_only_takes_get(lake, web):
    many_items(lake, every(7, 3))

    def intercept(request):
        if request.path == "/":
            links = [{"rel": "search", "href": "find"}]
            return 200, {"stac_version": "1.0.0", "conformsTo": ["item-search"], "links": links}
        query = parse_qs(urlsplit(request.path).query)
        if "page" in query:
            return 200, {"features": lake.items[2:]}
        is_right = request.command == "GET" and len(query.get("bbox", [""])[0].split(",")) == 4
        return is_right and (200, {"features": lake.items[:2], "links": [{"rel": "next", "href": "?page=2"}]})

    web.intercept = intercept
    assert len(cc.search(lake.job(catalog=f"{web.url}/", dates=[2020, 2020]))) == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"features": ' + "[" * 200_000, "nested more deeply"),
        ('{"features": [3]}', "not valid STAC"),
        ('{"stac_version": "1.0.0", "links": 3}', "not valid STAC"),
        (None, "larger than the limit"),
    ],
    ids=["deep", "number", "links", "huge"],
)
def test_a_catalog_that_is_too_deep_or_large_is_refused(lake, content, cause):
    with (lake.folder / "odd.json").open("w") as file:
        file.write(content) if content else file.truncate(2**30)
    with pytest.raises(cc.InputError, match=cause):
        cc.search(lake.job(catalog="odd.json"))


@pytest.mark.parametrize("ring", [[179.5, -179.6], [-180, 180]], ids=["unsplit", "globe"])
def test_a_footprint_that_wraps_the_globe_is_put_where_its_pixels_are(lake, ring):
    lake.add("2021-06-01")
    far = lake.add("2021-06-02", grid=replace(lake.grid, crs="EPSG:32601", west=243_000))
    far["geometry"] = shapely.geometry.mapping(shapely.box(ring[0], 39, ring[1], 41))
    listing = cc.search(lake.job())
    assert (len(listing), listing.left_out[far["id"]].reason) == (1, Reason.outside_area)
    (found,) = cc.search(lake.job(area=[-179.999, 39.6, -179.9, 39.8]))
    assert found.item_ids == [far["id"]]
    assert found.scenes[0].footprint.area < 2


def test_baseline_99_99_ranks_below_the_real_ones(lake):
    for name, baseline in (("real", "03.01"), ("trial", "99.99")):
        lake.add("2021-06-01", name=name, **{"s2:processing_baseline": baseline})
    assert cc.search(lake.job())[0].baseline == "03.01"
    alone = lake.job(scenes={"exclude": ["SIMULATED_20210601_real"]})
    np.testing.assert_allclose(
        cc.open_reflectance(alone).green[0, 5, 40], lake.scene()["green"][5, 40], atol=1e-4
    )


@pytest.mark.parametrize("lacks", ["file", "asset", "file on a server"])
@pytest.mark.parametrize("key", ["SCL", "B05"])
def test_a_newer_product_with_a_missing_file_is_read_from_its_twin(lake, web, quick_retries, lacks, key):
    older = lake.add("2021-06-01", name="older")
    expected = lake.mapped(output="expected")
    newer = lake.add("2022-06-01", lake.scene(30.0), name="newer", datetime=older["properties"]["datetime"])
    lake.add("2021-07-01")
    lake.file(newer, key).unlink()
    if lacks == "asset":
        del newer["assets"][key]
    elif lacks == "file on a server":
        lake.link_to(web.url)
    cube = lake.mapped().isel(time=[0])
    np.testing.assert_array_equal(cube.chla, expected.chla)
    assert older["id"] in json.loads(cube.scaling.item())


def test_a_scene_is_recorded_without_its_token(lake):
    for name in ("a", "b"):
        lake.add("2021-06-01", name=name)
    lake.link_to("https://127.0.0.1")
    (clean,) = cc.search(lake.job()).scenes
    for item in lake.items:
        item["assets"]["B03"]["href"] += "?sig=SECRET"
    text = json.dumps(scene_to_json(cc.search(lake.job()).scenes[0]))
    again = scene_from_json(json.loads(text), Provider(url="any"))
    assert "SECRET" not in text
    assert (again, again.twins, again.simulated) == (clean, clean.twins, True)


def test_a_static_catalog_tree_in_stac_1_1(lake, web):
    catalog, child = pystac.Catalog("root", "Simulated"), pystac.Catalog("year", "Simulated")
    catalog.add_child(child)
    for day in ("2021-06-01", "2022-06-01"):
        item = pystac.Item.from_dict(
            json.loads(json.dumps(lake.add(day))), href=str(lake.folder / "item.json")
        )
        item.make_asset_hrefs_absolute()
        child.add_item(item)
    catalog.normalize_hrefs(str(lake.folder / "tree"))
    catalog.make_all_asset_hrefs_relative()
    catalog.save(pystac.CatalogType.SELF_CONTAINED)
    assert "proj:code" in next((lake.folder / "tree").rglob("SIM*.json")).read_text()
    for number, address in enumerate(("tree/catalog.json", f"{web.url}/tree/catalog.json")):
        assert lake.mapped(catalog=address, output=f"out{number}").chla[:, 30, 40].notnull().sum() == 2


def test_reprocessed_items_count_once_but_split_datastrips_stay(lake):
    for name, baseline, strip in (("old", "03.01", 1), ("north", "05.00", 1), ("south", "05.00", 2)):
        properties = {"s2:processing_baseline": baseline, "s2:datastrip_id": f"DS_S20210601T10300{strip}_N"}
        lake.add("2021-06-01", name=name, **properties, **{"s2:mgrs_tile": "31SED"})
    listing = cc.search(lake.job())
    assert [p.item_ids for p in listing] == [["SIMULATED_20210601_north", "SIMULATED_20210601_south"]]
    assert listing.left_out == {
        "SIMULATED_20210601_old": (Reason.superseded, "a duplicate of a newer product")
    }


def test_scenes_are_chosen_by_id_day_and_cloud(lake):
    many_items(lake, every(1, 5))
    lake.items[4]["properties"]["eo:cloud_cover"] = 96

    def ids(**scenes):
        return [scene.id for scene in cc.search(lake.job(scenes=scenes)).scenes]

    assert ids(exclude=["item0", "2020-01-03"]) == ["item1", "item3"]
    assert ids(include=["item0", "2020-01-05"], max_cloud=100) == ["item0", "item4"]


def test_a_gap_in_the_archive_is_a_warning(lake):
    many_items(lake, [day for day in every(10, 146) if not date(2022, 1, 1) <= day < date(2022, 10, 1)])
    result = chla("search", lake.job_file(dates=[2020, 2023]), "--json")
    assert "No passes from 2022-01-01 to 2022-10-06" in result.stderr
    summary = json.loads(result.stdout)
    assert summary["gaps"] == [["2022-01-01", "2022-10-06"]]
    assert summary["per_year"]["2022"] == {"DJF": 3, "MAM": 0, "JJA": 0, "SON": 6}
    assert not (lake.folder / "out").exists()
