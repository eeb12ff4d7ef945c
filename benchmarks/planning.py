"""Searching and planning ten years of a 1,000 km coast: 35,000 simulated items from a paged STAC API."""

import json
import multiprocessing
import resource
import sys
import time
from collections import defaultdict
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import shapely
from harness import check, record, time_process

ITEMS, TILES = 35_000, 24
KEYS = (
    "B01",
    "B02",
    "B03",
    "B04",
    "B05",
    "B06",
    "B07",
    "B08",
    "B8A",
    "B09",
    "B11",
    "B12",
    "SCL",
    "AOT",
    "WVP",
    "visual",
)
COAST = shapely.LineString([(0.3, 36.2), (5.7, 44.0)])


def item(number):
    """Each tile twice in five days, as where swaths overlap."""
    turn, tile = divmod(number, TILES)
    when = datetime(2016, 1, 2, 10, 40) + timedelta(days=turn * 5 // 2)
    centre = COAST.interpolate((tile // 2 + 0.5) / (TILES / 2), normalized=True)
    box = shapely.box(centre.x - 1.1 + tile % 2, centre.y - 0.5, centre.x + 0.1 + tile % 2, centre.y + 0.5)
    name = f"S2A_MSIL2A_{when:%Y%m%dT%H%M%S}_R008_T31TA{chr(65 + tile)}_{when:%Y%m%d}T180000"
    asset = {"type": "image/tiff; application=geotiff", "roles": ["data"], "proj:shape": [5490, 5490]}
    asset["proj:transform"] = [20, 0, 300000, 0, -20, 4100040]
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": "sentinel-2-l2a",
        "bbox": box.bounds,
        "geometry": shapely.geometry.mapping(box),
        "properties": {
            "datetime": f"{when.isoformat()}Z",
            "platform": "Sentinel-2A",
            "proj:epsg": 32631,
            "s2:processing_baseline": "05.00",
            "eo:cloud_cover": number * 37 % 90,
        },
        "assets": {
            key: asset
            | {
                "href": f"http://127.0.0.1/sentinel2-l2/{name}.SAFE/GRANULE/IMG_DATA/{name}_{key}.tif",
                "eo:bands": [{"name": key}],
            }
            for key in KEYS
        },
        "links": [],
    }


class Api(BaseHTTPRequestHandler):
    """The pages are made beforehand, so that the server's own time is small."""

    def respond(self):
        query = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.partition("?")[0]
        if path == "/search":  # for one year, or for all
            first, last = (int(end[:4]) for end in query["datetime"].split("/"))
            path = f"/{max(first, 2016) if last - first <= 2 else 'all'}/0"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.pages[path])

    do_GET = do_POST = respond

    def log_message(self, *arguments):
        pass


def serve(ready):
    server = HTTPServer(("127.0.0.1", 0), Api)
    url = f"http://127.0.0.1:{server.server_port}"
    classes = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search", "collections")]
    root = {
        "type": "Catalog",
        "stac_version": "1.0.0",
        "id": "simulated",
        "description": "",
        "conformsTo": classes,
    }
    pages = {
        "/": root
        | {
            "links": [
                {"rel": "search", "href": f"{url}/search", "type": "application/geo+json", "method": "POST"}
            ]
        }
    }
    pages["/collections"] = {"collections": [], "links": []}
    server.pages = {path: json.dumps(page).encode() for path, page in pages.items()}
    searches = defaultdict(list)
    for one in map(item, range(ITEMS)):
        for name in ("all", one["properties"]["datetime"][:4]):
            searches[name].append(one)
    for name, items in searches.items():
        for start in range(0, len(items), 250):
            links = (
                [{"rel": "next", "href": f"{url}/{name}/{start + 250}"}] if start + 250 < len(items) else []
            )
            page = {"type": "FeatureCollection", "features": items[start : start + 250], "links": links}
            server.pages[f"/{name}/{start}"] = json.dumps(page).encode()
    ready.put(url)
    server.serve_forever()


def plan(url):
    """All that `chla map` does before pixels: the search, the grid, the passes for the mask, and the tasks."""
    import tempfile

    import chla_cloud as cc
    from chla_cloud.imagery.grid import plan_grid
    from chla_cloud.imagery.reader import Masking
    from chla_cloud.imagery.water.survey import plan_surveys
    from chla_cloud.products.mapping import share_out

    with tempfile.NamedTemporaryFile("w", suffix=".geojson") as area:
        print(shapely.to_geojson(COAST.buffer(0.25)), file=area, flush=True)
        job, start = (
            cc.Job(area=area.name, dates=[2016, 2025], sensor="sentinel-2", output="unused", catalog=url),
            time.time(),
        )
        listing = cc.search(job)
    searched, grid = time.time() - start, plan_grid(listing.area, listing.scenes, 20)
    surveyed = [survey.tile for survey in plan_surveys(listing, Masking.of(job, grid))]
    tiles = [tile for part in surveyed for tile in part.split(1024)]
    tasks = len(list(share_out(grid, tiles, listing)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{listing}, {len(tiles)} tiles, {tasks} tasks; the search took {searched:.1f} s; {peak:.2f} GB",
        file=sys.stderr,
    )


def search(url):
    import chla_cloud as cc

    cc.search(
        cc.Job(area=COAST.bounds, dates=[2016, 2025], sensor="sentinel-2", output="unused", catalog=url)
    )


def pystac_search(url):
    import pystac_client

    pystac_client.Client.open(url).search(bbox=COAST.bounds, datetime="2016/2025").item_collection()


if __name__ == "__main__" and sys.argv[1:]:
    globals()[sys.argv[1]](sys.argv[2])
elif __name__ == "__main__":
    ready = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ready,), daemon=True).start()
    url = ready.get()
    planned, searched, peer = (
        time_process(__file__, step, url) for step in ("plan", "search", "pystac_search")
    )
    record("search", "Python", "35,000 items", searched.seconds, "pystac-client", peer.seconds)
    check("planning, seconds", planned.seconds, at_most=30)
    check("planning, GB", planned.peak_gb, at_most=1)
