"""Getting every item of a search, from a STAC API or from static files. All of them, or an error."""

import json
import time
import warnings
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pystac_client
import shapely
from pystac.utils import make_absolute_href
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.job.limits import MAX_ITEMS, require_count
from chla_cloud.sources.disk.index import index_folder
from chla_cloud.sources.items import Json
from chla_cloud.sources.providers import Provider, shipped_providers
from chla_cloud.store.output import explaining
from chla_cloud.store.places import BUCKET_SCHEMES, place_of

# 500 is left out: it is how servers refuse a large page, and is met by asking for less.
RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(429, 502, 503, 504), allowed_methods=None)
MAX_RESTARTS = 7


class _PatientIO(StacApiIO):
    """Also asks again after what urllib3 does not: a body that breaks off or stalls, and a passing 500."""

    def request(self, href: str, *arguments: Any, **options: Any) -> str:
        for _ in range(2):
            try:
                return super().request(href, *arguments, **options)
            except APIError as error:
                if getattr(error, "status_code", None) not in (None, 500) or "Max retries" in str(error):
                    raise
                time.sleep(RETRY.backoff_factor)
        return super().request(href, *arguments, **options)


def fetch_items(
    provider: Provider, sensor: str, area: shapely.Geometry, first: date, last: date
) -> Iterator[tuple[Json, str]]:
    """Items, each with the address that its links start from. They may repeat, or lie outside the search."""
    if provider.collections and sensor not in provider.collections:
        raise InputError(
            f"{redact(provider.url)} has no {sensor} collection. Choose another catalog, or the sensor "
            f"{' or '.join(provider.collections)}."
        )
    if "://" not in provider.url and Path(provider.url).is_dir():
        yield from ((item, "") for item in _index(Path(provider.url)))
        return
    stac_io = _PatientIO(timeout=provider.timeout, max_retries=RETRY)
    try:
        root = _read(stac_io, provider.url, is_root=True)
        if any("item-search" in conformance for conformance in root.get("conformsTo", ())):
            yield from _search_api(provider, stac_io, sensor, area, first, last)
        else:
            yield from _walk(stac_io, root, provider.url, {provider.url})
    except (APIError, json.JSONDecodeError) as error:
        raise UnfinishedError(
            f"The search of {redact(provider.url)} did not finish, so nothing was changed: "
            f"{redact(error)[:300]}. Check the network and the address, then run again."
        ) from None


def _index(folder: Path) -> list[Json]:
    try:
        return index_folder(folder).items
    except InputError as error:
        remedy = f" Those options are of `chla catalog {folder}`; give the job the file that it writes."
        raise InputError(str(error) + remedy * (" --" in str(error))) from None


def _read(stac_io: StacApiIO, href: str, *, is_root: bool = False) -> Json:
    remedy = "Give `catalog` a provider's name, the address of a STAC API, or a STAC JSON file."
    try:
        if href.startswith(BUCKET_SCHEMES):
            with explaining(place_of(href), InputError, remedy, "read"):
                content = json.loads(place_of(href).read() or "")
        else:
            content = stac_io.read_json(href) if "://" in href else json.loads(Path(href).read_bytes())
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the catalog file {href}: {error.strerror}. {remedy}") from None
    except ValueError:
        content = None
    except APIError as error:
        if is_root and getattr(error, "status_code", None) in (401, 403, 404):
            raise InputError(f"{redact(href)} answers with status {error.status_code}. {remedy}") from None
        raise
    if not isinstance(content, dict) or not ("stac_version" in content or "features" in content):
        raise InputError(f"{redact(href)} is not whole STAC JSON. {remedy}")
    return content


def _walk(stac_io: StacApiIO, node: Json, href: str, seen: set[str]) -> Iterator[tuple[Json, str]]:
    if node.get("type") == "Feature":
        yield node, href
        return
    for item in node.get("features", ()):
        yield item, href
    for link in node.get("links", ()):
        if link["rel"] in ("child", "item"):
            target = make_absolute_href(link["href"], href)
            if target not in seen:
                seen.add(target)
                yield from _walk(stac_io, _read(stac_io, target), target, seen)


def _search_api(
    provider: Provider, stac_io: StacApiIO, sensor: str, area: shapely.Geometry, first: date, last: date
) -> Iterator[tuple[Json, str]]:
    client = pystac_client.Client.open(provider.url, stac_io=stac_io, timeout=provider.timeout)
    collections = list(provider.collections.get(sensor, ())) or _usual_collections(client, sensor)
    page_size = provider.page_size
    for restarts_left in reversed(range(MAX_RESTARTS + 1)):
        search = client.search(
            collections=collections,
            bbox=area.bounds,
            # A local day reaches into the UTC days beside it.
            datetime=f"{first - timedelta(days=1)}T00:00:00Z/{last + timedelta(days=1)}T23:59:59Z",
            limit=page_size,
        )
        try:
            yield from ((item, provider.url) for item in _every_item(search))
            return
        except APIError as error:
            if getattr(error, "status_code", None) not in (413, 500) or not restarts_left:
                raise
            page_size = max(page_size // 2, 1)


def _every_item(search: pystac_client.ItemSearch) -> Iterator[Json]:
    seen: set[tuple[str, str]] = set()
    promised = None
    for page in search.pages_as_dicts():
        if promised is None:
            promised = page.get("numberMatched") or page.get("context", {}).get("matched") or 0
            require_count(promised, MAX_ITEMS, "items")
        seen.update((item.get("collection"), item.get("id")) for item in page["features"])
        yield from page["features"]
    if len(seen) < (promised or 0):
        raise APIError(f"it matched {promised} items but sent {len(seen)}")


def _usual_collections(client: pystac_client.Client, sensor: str) -> list[str] | None:
    """On an unknown API, the collections that bear a known name; failing that, all of them."""
    usual = {name for known in shipped_providers().values() for name in known.collections.get(sensor, ())}
    with warnings.catch_warnings(action="ignore"):
        return [collection.id for collection in client.get_collections() if collection.id in usual] or None
