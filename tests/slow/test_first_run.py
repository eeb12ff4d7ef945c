"""A first run on real pixels, laid out and served as the default provider's, on a bad day for its servers."""

import json
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import rasterio
import shapely
from support.lake import chla, same_days
from support.web import stac_answer

import chla_cloud as cc
from chla_cloud.demo.archive import write_cog, write_items
from chla_cloud.imagery.gdal_files import GdalFile
from chla_cloud.imagery.grid import Grid, Window
from chla_cloud.sources.providers import shipped_providers

METRES = {"B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20}
METRES |= {"B08": 10, "B8A": 20, "B11": 20, "B12": 20}
LAYOUT = {"nbits": 15, "predictor": "no", "blocksize": 512, "overviews": "auto", "overview_count": 1}


def parana(imagery):
    """Each scene's day, baseline, grid at 10 m, and bands."""
    for path in sorted(imagery.glob("s2_parana_8dates/sen2cor/*.tif")):
        with rasterio.open(path) as file:
            bands = np.nan_to_num(file.read(masked=True).filled(0))[:, :216, :216]
            grid = Grid(file.crs.to_string(), file.bounds.left, file.bounds.top, 10, 216, 216)
        yield path.stem, "05.10", grid, bands


def reservoir(imagery):
    bands = []
    for key in METRES:
        with rasterio.open(
            imagery / f"s2_reservoir_brazil_20181224/{key.replace('B0', 'B')}_20m_20181224.tif"
        ) as file:
            bands.append(file.read(1)[:600, :600].repeat(2, 0).repeat(2, 1))
            grid = Grid(file.crs.to_string(), file.bounds.left, file.bounds.top, 10, 1200, 1200)
    yield "20181224", "02.12", grid, np.array(bands)


def write_item(folder, number, day, baseline, grid, bands):
    """Every other scene has no nodata tag, and every third has overviews that are not means."""
    name, assets = f"S2B_MSIL2A_{day}T140051_R067_T21JUK", {}
    (folder / "sentinel2-l2" / name).mkdir(parents=True)
    options = LAYOUT | {
        "nodata": None if number % 2 else 0,
        "resampling": "cubic" if number % 3 == 2 else "average",
    }
    for (key, metres), values in zip(METRES.items(), bands, strict=True):
        stored = values[:: metres // 10, :: metres // 10].astype("uint16")
        own = Grid(grid.crs, grid.west, grid.north, metres, *stored.shape)
        assets[key] = {"href": f"sentinel2-l2/{name}/{key}.tif", "proj:transform": tuple(own.transform)[:6]}
        write_cog(folder / assets[key]["href"], stored, own, **options)
    properties = {"datetime": f"{day[:4]}-{day[4:6]}-{day[6:]}T14:00:51Z", "platform": "Sentinel-2B"}
    properties |= {"proj:epsg": int(grid.crs[5:]), "s2:processing_baseline": baseline}
    geometry = shapely.geometry.mapping(grid.outline(Window(0, 0, *grid.shape)))
    return {
        "id": name,
        "collection": "sentinel-2-l2a",
        "geometry": geometry,
        "properties": properties,
        "assets": assets,
    }


@pytest.mark.parametrize("scenes", [parana, reservoir])
def test_served_pixels_give_the_same_cube_as_from_disk(
    real_data, tmp_path, web, monkeypatch, quick_retries, scenes
):
    items = [
        write_item(tmp_path, number, *scene) for number, scene in enumerate(scenes(real_data / "imagery"))
    ]
    write_items(tmp_path / "items.json", items)
    job = {
        "area": shapely.geometry.shape(items[0]["geometry"]).bounds,
        "dates": [2018, 2025],
        "sensor": "sentinel-2",
    }
    (tmp_path / "disk.yaml").write_text(json.dumps(job | {"catalog": "items.json", "output": "disk"}))
    (tmp_path / "job.yaml").write_text(json.dumps(job | {"output": "served"}))
    with monkeypatch.context() as through_gdal:
        through_gdal.setattr("chla_cloud.imagery.files.read_header", lambda read: None)
        assert chla("map", tmp_path / "disk.yaml").exit_code == 0

    # The default provider with all its settings, but on loopback.
    default = shipped_providers()["planetary-computer"]
    storage = default.storage[0].model_copy(update={"prefixes": (web.url,)})
    moved = type(default)(**dict(default) | {"url": f"{web.url}/", "storage": (storage,)})
    monkeypatch.setitem(shipped_providers(), "planetary-computer", moved)
    monkeypatch.setenv("PC_SDK_SAS_URL", f"{web.url}/token")
    for asset in (asset for item in items for asset in item["assets"].values()):
        asset["href"] = f"{web.url}/{asset['href']}"
    dice, faults, failed_files = random.Random(0), [], set()

    def intercept(request):
        if request.path.startswith("/token"):
            token = {
                "token": "sig=SECRET",
                "msft:expiry": (datetime.now(UTC) + timedelta(minutes=45)).isoformat(),
            }
            return (200, token) if sum("/token" in path for path in web.requests) == 3 else (429, b"")
        if ".tif" not in request.path:
            if dice.random() < 0.4:
                faults.append(dice.choice([(502, b""), (504, b""), (429, b""), "reset"]))
                return faults[-1]
            return stac_answer(web.url, items, request)
        if "B03" in request.path and request.path not in failed_files:
            failed_files.add(request.path)
            return 503, b""
        return None if request.path.endswith("?sig=SECRET") else (409, b"")

    web.intercept = intercept
    monkeypatch.setattr(GdalFile, "read", None)  # it still draws the report's backdrop
    result = chla("run", tmp_path / "job.yaml")
    assert result.exit_code == 0, result.output
    served = cc.open_cube(tmp_path / "served").load()
    same_days(served, cc.open_cube(tmp_path / "disk").load())
    assert served.sizes["time"] == len(items) and served.chla.count() > 10_000
    assert len(faults) > 2 and sum("/token" in path for path in web.requests) == 3
    assert (tmp_path / "served/report.html").exists()
