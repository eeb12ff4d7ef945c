"""Getting every item of a search, from a STAC API or from static files. All of them, or an error."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import shapely
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.job.limits import MAX_ITEMS, require_count
from chla_cloud.sources.items import Json, absolute_href
from chla_cloud.sources.json_requests import (
    NotJson,
    Patience,
    RequestFailed,
    parse_json,
    request_json,
    require_size,
)
from chla_cloud.sources.providers import Provider
from chla_cloud.sources.stac_api import ApiSearch, is_api
from chla_cloud.store.places import BUCKET_SCHEMES, place_of

REMEDY = "Give `catalog` a provider's name, the address of a STAC API, or a STAC JSON file."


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
    try:
        root = _read(provider.url, provider, is_root=True)
        if is_api(root) and provider.url.startswith("http"):
            yield from (
                (item, provider.url) for item in ApiSearch(provider, root, sensor, area).items(first, last)
            )
        else:
            yield from _walk(root, provider)
    except RequestFailed as failure:
        raise UnfinishedError(
            f"The search of {redact(provider.url)} did not finish, so nothing was changed: {failure}. "
            "Check the network and the address, then run again."
        ) from None
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{redact(provider.url)} is not valid STAC ({type(error).__name__}: {redact(error)}). {REMEDY}"
        ) from None


def _index(folder: Path) -> list[Json]:
    from chla_cloud.sources.disk.index import index_folder  # it loads GDAL
    from chla_cloud.sources.disk.options import OptionNeeded

    try:
        return index_folder(folder).items
    except OptionNeeded as error:
        raise InputError(
            f"{error} Those options are of `chla catalog {folder}`; give the job the file that it writes."
        ) from None


def _read(href: str, provider: Provider, *, is_root: bool = False) -> Json:
    try:
        if href.startswith(BUCKET_SCHEMES):
            content = parse_json(_from_bucket(href))
        elif "://" in href:
            # A mistyped address should not take minutes to show.
            patience = Patience.short if is_root else Patience.long
            content = request_json(href, timeout=provider.timeout, patience=patience)
        else:
            require_size(Path(href).stat().st_size)
            content = parse_json(Path(href).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the catalog file {href}: {error.strerror}. {REMEDY}") from None
    except NotJson as problem:
        raise InputError(f"{redact(href)} {problem}. {REMEDY}") from None
    except RequestFailed as failure:
        if is_root and failure.status in (401, 403, 404):
            raise InputError(f"{redact(href)} answers with status {failure.status}. {REMEDY}") from None
        raise
    if not isinstance(content, dict) or not ("stac_version" in content or "features" in content):
        raise InputError(f"{redact(href)} is not whole STAC JSON. {REMEDY}")
    return content


def _from_bucket(href: str) -> bytes:
    try:
        content = place_of(href).read()
    except (PermissionDeniedError, UnauthenticatedError):
        raise InputError(f"The bucket refuses to let {href} be read. Check the credentials.") from None
    except BaseError as error:
        raise RequestFailed(redact(error).partition("\n")[0]) from None
    if content is None:
        raise InputError(f"There is no file {href}. {REMEDY}")
    require_size(len(content))
    return content


def _walk(root: Json, provider: Provider) -> Iterator[tuple[Json, str]]:
    seen, due = {provider.url}, [provider.url]
    while due:
        href = due.pop()
        node = root if href == provider.url else _read(href, provider)
        if node.get("type") == "Feature":
            yield node, href
            continue
        for item in node.get("features", ()):
            if not isinstance(item, dict):
                raise TypeError("a feature is not an object")
            yield item, href
        for link in reversed(node.get("links", ())):
            if link["rel"] in ("child", "item") and (target := absolute_href(link["href"], href)) not in seen:
                seen.add(target)
                due.append(target)
        require_count(len(seen), 2 * MAX_ITEMS, "files in the catalog")
