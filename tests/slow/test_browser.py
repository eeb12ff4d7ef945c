import json
from dataclasses import replace

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from support.browser import accessibility_faults, opened
from support.lake import chla, paint

import chla_cloud as cc
from chla_cloud.imagery.grid import Window

NAMES = ["<img src=x onerror=alert(1)>", "吐露港", "=1+1", "</script><b>$x^$", "'=2", "NA"]
on_demo = pytest.mark.xdist_group("demo")


def with_zones(lake):
    outlines = [
        shapely.geometry.mapping(lake.grid.outline(Window(10 * i, 20, 10 * i + 10, 80))) for i in range(6)
    ]
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": outline}
        for name, outline in zip(NAMES, outlines, strict=True)
    ]
    (lake.folder / "zones.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    return lake.job(zones="zones.geojson")


def screen_place(page, row, column, metres=20):
    box = page.locator("#map").bounding_box()
    at = page.evaluate(f"map.latLngToContainerPoint([{-(row + 0.5) * metres}, {(column + 0.5) * metres}])")
    return box["x"] + 1 + at["x"], box["y"] + 1 + at["y"]


@on_demo
def test_the_controls_work_and_readings_are_the_stored_values(demo):
    with opened(demo / "report.html", viewport={"width": 1100, "height": 800}) as page:
        assert page.locator("#verdicts li").last.bounding_box()["y"] < 750

        def point_at(row, column):
            page.locator("#map").scroll_into_view_if_needed()
            page.mouse.move(*screen_place(page, row, column))
            return page.inner_text("#reading")

        summary, trend = (xr.open_zarr(demo / f"{name}.zarr") for name in ("summary", "trend"))
        autumn, last = xr.open_zarr(demo / "seasons.zarr")["mean"][3], cc.open_cube(demo).chla[-1]
        rising = np.argwhere((last.notnull() & (trend.trend_class == 6)).values)
        row, column = rising[len(rising) // 2]
        for buttons, title, stored in (
            (["Seasons", "SON"], "SON", autumn),
            (["Trend"], "Trend of chlorophyll-a", trend.percent_per_year),
            (["Blooms"], "Bloom frequency", 100 * summary.bloom_frequency),
            (["Observations"], "Clear observations", summary["count"]),
            (["Recent passes"], str(last.time.values)[:10], last),
            (["Mean"], "Mean chlorophyll-a", summary["mean"]),
        ):
            for label in buttons:
                page.get_by_role("button", name=label, exact=True).click()
            page.wait_for_selector(f'#map[data-layer="{title}"]')
            near = stored[row - 1 : row + 2, column - 1 : column + 2].values
            assert np.isclose(float(point_at(row, column).split()[0]), near, rtol=0.05, atol=0.3).any()
        assert point_at(120, 5) == "no water is mapped here"

        point_at(190, 100)
        page.mouse.down()
        page.mouse.up()
        assert page.inner_text("#zone-name") == "South Bay"
        days = pd.read_csv(demo / "zones.csv").query("zone == 'South Bay'")["mean"].count()
        assert page.locator("#series .day").count() == days and page.locator("#series .sample").count() > 50
        page.emulate_media(media="print")
        assert page.locator("#printed-series .fit:visible").count() == 3
        assert page.pdf().startswith(b"%PDF")
        page.emulate_media(media="screen")
        assert not accessibility_faults(page)


def test_the_map_and_the_series_are_read_by_keyboard_and_by_touch(lake):
    for day in ("2021-01-01", "2021-02-01"):
        lake.add(day, lake.scene(np.where(np.arange(80) < 44, 3.0, 30.0)))
    cc.run(job := lake.job())
    mean = xr.open_zarr(job.output / "summary.zarr")["mean"].load()
    series = pd.read_csv(job.output / "zones.csv")

    def reading():
        return float(page.inner_text("#reading").split()[0])

    with opened(job.output / "report.html", has_touch=True) as page:
        page.locator("#map").press("Shift")
        assert reading() == pytest.approx(mean[30, 40].item(), rel=0.05)
        page.keyboard.press("Shift+ArrowRight")
        page.wait_for_function(f"() => parseFloat(byId('reading').textContent) > {2 * mean[30, 40].item()}")
        assert reading() == pytest.approx(mean[30, 60].item(), rel=0.05)
        page.wait_for_timeout(500)
        page.touchscreen.tap(*screen_place(page, 30, 25))
        page.wait_for_function(f"() => parseFloat(byId('reading').textContent) < {mean[30, 60].item() / 2}")
        assert page.locator("#cursor").is_visible()

        page.locator("#series").press("Home")
        day, value = page.inner_text("#point").removesuffix(" mg/m³").split(": ")
        assert (day, float(value)) == ("2021-01-01", pytest.approx(series["mean"][0], rel=0.05))
        page.locator("#series .day").last.tap(force=True)
        assert page.inner_text("#point").startswith("2021-02-01")


def test_one_of_2000_lakes_is_found_and_shown_with_its_series(lake):
    lake.grid = replace(lake.grid, height=200, width=270)
    for year in range(2018, 2024):
        for month in (3, 9):
            lake.add(f"{year}-{month:02}-01", lake.scene(np.linspace(3, 12, 270) * 1.1 ** (year - 2018)))
    ponds = [
        lake.grid.outline(Window(0, 20, 3, 23).shifted(5 * (n // 50), 5 * (n % 50))) for n in range(2000)
    ]
    names = [f"Étang {number}" for number in range(2000)]
    names[7] = "Llyn" * 40
    geopandas.GeoDataFrame({"name": names}, geometry=ponds, crs=4326).to_file(lake.folder / "ponds.gpkg")
    cc.run(job := lake.job(zones="ponds.gpkg"))
    table = pd.read_csv(job.output / "zone_trends.csv")
    assert (job.output / "report.html").stat().st_size < 5e6
    with opened(job.output / "report.html", viewport={"width": 1100, "height": 800}) as page:
        page.select_option("#sorting", "least")
        first = page.locator("#matches b").first.inner_text()
        assert table.set_index("zone")["mean"][first] == pytest.approx(table["mean"].min(), rel=0.01)
        page.fill("#search", "etang 1234")
        page.press("#search", "Enter")
        assert (page.inner_text("#found"), page.inner_text("#zone-name")) == ("1 of 2000 zones", "Étang 1234")
        for part in ("#map", "#series"):
            box = page.locator(part).bounding_box()
            assert 0 <= box["y"] <= 800 - box["height"]
        assert page.locator("#series .day").count() == 12
        page.locator("#map").press("Shift")
        assert page.inner_text("#reading").endswith("(Étang 1234)")
        page.fill("#search", "llyn")
        page.press("#search", "Enter")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100
        assert not accessibility_faults(page)


def test_names_stay_text_on_a_phone_and_in_the_tables(lake):
    lake.add("2021-01-01")
    lake.add("2021-02-01", paint(lake.scene(), np.s_[:20], "cloud"))
    job = with_zones(lake)
    cc.run(job)
    with opened(job.output / "report.html", viewport={"width": 360, "height": 700}, is_mobile=True) as page:
        for place in ("#verdicts .name", "#matches b", "#bays tbody th"):
            assert sorted(text.strip() for text in page.locator(place).all_text_contents()) == sorted(NAMES)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("button", name="Recent passes").click()
        page.wait_for_selector('#map[data-layer="2021-02-01"]')
        assert "cloud or shadow" in page.inner_text("#legend")
    for name in ("zones.csv", "zone_trends.csv"):
        stored = pd.read_csv(job.output / name, keep_default_na=False).zone.unique().tolist()
        assert stored == [NAMES[0], NAMES[1], "'=1+1", NAMES[3], "''=2", "NA"]


def test_from_a_folder_of_real_imagery_to_the_report(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert chla("catalog", real_data / "imagery/s2_parana_8dates/sen2cor", "--offset", "-0.1").exit_code == 0
    assert chla("init", "--area=-58.872,-27.478,-58.85,-27.459", "--catalog", "items.json").exit_code == 0
    assert chla("run", "job.yaml").exit_code == 0
    with opened(tmp_path / "out/report.html") as page:
        assert "Uncalibrated" in page.inner_text("#trust")
        assert "Copernicus" in page.inner_text("#methods")
        assert page.locator("#map .backdrop").evaluate("image => image.naturalWidth") > 100


def test_a_100_km_coast_stays_small_enough_to_mail(lake):
    """As many pixels as the map ever shows, nearly all water, and each unlike its neighbours."""
    lake.grid, random = replace(lake.grid, pixel_size=62.5, height=1600, width=1600), np.random.default_rng(0)
    for step in range(8):
        lake.add(
            f"{2019 + step // 2}-{1 + step % 4 * 3:02}-01",
            lake.scene(random.lognormal(2, 0.6, lake.grid.shape)),
        )
    cc.run(job := lake.job(resolution=62.5, trend={"method": "original"}))
    assert (job.output / "report.html").stat().st_size < 15e6
    with opened(job.output / "report.html") as page:
        assert "One pixel in every" in page.inner_text("#thinning")
