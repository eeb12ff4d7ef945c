"""Searching a STAC API a year at a time, so that a busy server costs a part of the search and not the whole."""

import math
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import urlencode, urljoin

import numpy as np
import shapely

from chla_cloud.job.limits import MAX_ITEMS, require_count
from chla_cloud.sources.items import Json
from chla_cloud.sources.json_requests import OVERLOADED, NotJson, Patience, RequestFailed, request_json
from chla_cloud.sources.providers import Provider, shipped_providers

FIRST_YEAR = 2013  # of Landsat 8
SHORTEST_SPAN = timedelta(days=32)
PAGE_TOO_LARGE = (413, 500)
SMALL_PAGE = 10  # items; a server that fails on these has another fault
SMALLEST_CELL = 0.1  # degrees
MAX_CELLS_ACROSS, MAX_CORNERS = 128, 400
ITEM_FIELDS = ("id", "type", "stac_version", "collection", "geometry", "bbox", "properties")


class Request(NamedTuple):
    url: str
    body: Json | None  # None for a GET
    headers: dict[str, str]


def is_api(root: Json) -> bool:
    return any("item-search" in str(conformance) for conformance in root.get("conformsTo") or ())


def search_outline(area: shapely.Geometry) -> shapely.Geometry:
    """A simple shape that covers the area: its box, or the cells that hold water if they are far less."""
    box, (west, south, east, north) = shapely.box(*area.bounds), area.bounds
    size = max(SMALLEST_CELL, (east - west) / MAX_CELLS_ACROSS, (north - south) / MAX_CELLS_ACROSS)
    while True:
        columns, rows = (np.arange(math.ceil(span / size)) for span in (east - west, north - south))
        x, y = (corners.ravel() for corners in np.meshgrid(west + columns * size, south + rows * size))
        # They overlap a little: some servers refuse polygons that touch at a corner.
        cells = shapely.box(x - 1e-3, y - 1e-3, x + size + 1e-3, y + size + 1e-3).astype(object)
        wet = np.unique(shapely.STRtree(cells).query(shapely.get_parts(area), "intersects")[1])
        if len(wet) > 0.7 * len(cells):
            return box
        outline = shapely.set_precision(shapely.union_all(cells[wet]), 1e-4).simplify(1e-4)
        if shapely.get_num_coordinates(outline) <= MAX_CORNERS:
            return shapely.orient_polygons(outline & shapely.box(-180, -90, 180, 90))
        size *= 1.5


class ApiSearch:
    """One search. Where the server fails, it asks for less: smaller pages, shorter spans, no extensions."""

    def __init__(self, provider: Provider, root: Json, sensor: str, area: shapely.Geometry) -> None:
        self._provider, self._page_size = provider, provider.page_size
        links = [link for link in root.get("links", ()) if link.get("rel") == "search"]
        link = max(links, key=lambda link: link.get("method") == "POST", default={"method": "POST"})
        self._url = urljoin(provider.url.rstrip("/") + "/", link.get("href", "search"))
        self._can_post = link.get("method") == "POST"
        collections = list(provider.collections.get(sensor, ())) or self._usual_collections(sensor)
        self._query: Json = {"collections": collections} if collections else {}
        self._box = list(area.bounds)
        self._refinements = self._refine(root, sensor, area) if self._can_post else {}

    def items(self, first: date, last: date) -> Iterator[Json]:
        """They may repeat."""
        start, end = (
            first - timedelta(days=1),
            last + timedelta(days=2),
        )  # a local day reaches into two of UTC
        new_years = (date(year, 1, 1) for year in range(FIRST_YEAR + 1, date.today().year + 1))
        for span in pairwise([start, *(day for day in new_years if first < day <= last), end]):
            yield from self._span(*span)

    def _refine(self, root: Json, sensor: str, area: shapely.Geometry) -> Json:
        refinements: Json = {}
        if not (outline := search_outline(area)).equals(outline.envelope):
            refinements["intersects"] = shapely.geometry.mapping(outline)
        if any(conformance.endswith("item-search#fields") for conformance in root["conformsTo"]):
            assets = [f"assets.{key}" for key in self._provider.band_assets.get(sensor, ())] or ["assets"]
            refinements["fields"] = {"include": [*ITEM_FIELDS, *assets]}
        return refinements

    def _span(self, start: date, end: date) -> Iterator[Json]:
        is_long = end - start > SHORTEST_SPAN
        while True:
            try:
                yield from self._pages(start, end, Patience.short if is_long else Patience.long)
                return
            except RequestFailed as failure:
                if failure.status in (400, 422, 501) and self._refinements:
                    self._refinements.popitem()
                elif failure.status in PAGE_TOO_LARGE and self._page_size > SMALL_PAGE:
                    self._page_size //= 2
                elif is_long and failure.may_pass and failure.status in (None, *OVERLOADED):
                    break
                else:
                    raise
        middle = start + (end - start) // 2
        yield from self._span(start, middle)
        yield from self._span(middle, end)

    def _pages(self, start: date, end: date, patience: Patience) -> Iterator[Json]:
        request: Request | None = self._first_request(start, end)
        seen: set[tuple[str, str]] = set()
        promised = idle_pages = 0
        while request and idle_pages < 3:  # some servers link on from the last page, or round in a circle
            page = self._page(request, patience)
            promised = (
                promised or page.get("numberMatched") or (page.get("context") or {}).get("matched") or 0
            )
            require_count(max(promised, len(seen)), MAX_ITEMS, "items")
            count = len(seen)
            seen.update((item.get("collection"), item.get("id")) for item in page["features"])
            idle_pages = 0 if len(seen) > count else idle_pages + 1
            yield from page["features"]
            request = _next_request(request, page)
        if len(seen) < promised:
            raise RequestFailed(f"it matched {promised} items but sent {len(seen)}")
        if request and page["features"]:
            raise RequestFailed("it sends the same page again and again")

    def _page(self, request: Request, patience: Patience) -> Json:
        try:
            page = request_json(
                request.url,
                body=request.body,
                headers=request.headers,
                timeout=self._provider.timeout,
                patience=patience,
            )
        except NotJson as problem:
            raise RequestFailed(f"a page {problem}") from None
        items = page.get("features") if isinstance(page, dict) else None
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise RequestFailed("a page holds no list of items")
        if "fields" in self._refinements and not all(
            item.get("assets") and item.get("properties") for item in items
        ):
            raise RequestFailed("it leaves out fields that were asked for", 501)
        return page

    def _first_request(self, start: date, end: date) -> Request:
        query = self._query | self._refinements
        query |= {"datetime": f"{start}T00:00:00Z/{end}T00:00:00Z", "limit": self._page_size}
        if "intersects" not in query:
            query["bbox"] = self._box
        if self._can_post:
            return Request(self._url, query, {})
        texts = {
            name: ",".join(map(str, value)) if isinstance(value, list) else value
            for name, value in query.items()
        }
        return Request(f"{self._url}{'&' if '?' in self._url else '?'}{urlencode(texts)}", None, {})

    def _usual_collections(self, sensor: str) -> list[str]:
        """On an unknown API, the collections that bear a known name. With none, all are searched."""
        usual = {name for known in shipped_providers().values() for name in known.collections.get(sensor, ())}
        request: Request | None = Request(urljoin(self._url, "collections"), None, {})
        listed: set[str] = set()
        while request:
            try:
                page = request_json(request.url, timeout=self._provider.timeout, patience=Patience.short)
                names = {collection["id"] for collection in page["collections"]}
            except (RequestFailed, NotJson, KeyError, TypeError):
                return []
            request = _next_request(request, page) if names - listed else None
            listed |= names
        return sorted(listed & usual)


def _next_request(last: Request, page: Json) -> Request | None:
    link = next((link for link in page.get("links") or () if link.get("rel") == "next"), None)
    if link is None:
        return None
    url, headers = urljoin(last.url, link["href"]), link.get("headers") or {}
    if link.get("method") != "POST":
        return Request(url, None, headers)
    body = (last.body or {}) | link.get("body", {}) if link.get("merge") else link.get("body", last.body)
    return Request(url, body, headers)
