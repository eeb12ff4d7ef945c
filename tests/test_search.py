import json
import time
from datetime import date, timedelta

import pystac
import pytest
from support.lake import chla
from support.web import hurry, stac_api

import chla_cloud as cc
from chla_cloud.sources.listing import Reason


@pytest.fixture
def quick_retries(monkeypatch):
    hurry(monkeypatch)


def many_items(lake, days):
    first = lake.add("2020-01-01")
    lake.items = [
        first | {"id": f"item{i}", "properties": first["properties"] | {"datetime": f"{day}T10:30:00Z"}}
        for i, day in enumerate(days)
    ]


def every(step, count):
    return [date(2020, 1, 1) + timedelta(days=step * i) for i in range(count)]


def paging_api(web, items, fault=lambda limit, start: None, matched=None):
    def intercept(request):
        search = {
            "rel": "search",
            "href": f"{web.url}/search",
            "method": "POST",
            "type": "application/geo+json",
        }
        if request.path == "/":
            conforms = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
            root = {"type": "Catalog", "id": "mock", "description": "", "stac_version": "1.0.0"}
            return 200, root | {"conformsTo": conforms, "links": [search]}
        if request.path == "/collections":
            return 404, b""
        limit, start = request.body.get("limit", 100), request.body.get("start", 0)
        following = search | {"rel": "next", "body": request.body | {"start": start + limit}}
        page = {
            "type": "FeatureCollection",
            "features": items[max(start - 1, 0) : start + limit],
        }  # with a repeat
        page |= {"numberMatched": matched or len(items), "links": [following] * (start + limit < len(items))}
        return fault(limit, start) or (200, page)

    web.intercept = intercept
    return f"{web.url}/"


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

    def fault(limit, start):
        return (500, b"") if limit > 50 else busy.pop() if start and busy else None

    assert len(cc.search(lake.job(catalog=paging_api(web, lake.items, fault)))) == 120
    assert not busy


@pytest.mark.parametrize(
    "answer", [(503, b""), (500, b""), (404, b""), (200, b'{"features": ['), (200, {"features": []})]
)
def test_a_search_that_breaks_off_is_an_error(lake, web, quick_retries, answer):
    many_items(lake, every(2, 120))
    url = paging_api(web, lake.items, lambda limit, start: answer if start + limit > 110 and start else None)
    with pytest.raises(cc.UnfinishedError, match="did not finish"):
        cc.search(lake.job(catalog=url))


def test_a_stalled_server_times_out(lake, web, quick_retries):
    many_items(lake, every(2, 3))
    url = paging_api(web, lake.items, lambda limit, start: time.sleep(1))
    (lake.folder / "slow.yaml").write_text(f"url: {url}\ntimeout: 0.2\ncollections: {{sentinel-2: any}}")
    with pytest.raises(cc.UnfinishedError, match="timed out"):
        cc.search(lake.job(catalog="slow.yaml"))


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
