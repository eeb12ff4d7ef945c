"""Reaching imagery on a server: signing, GDAL's settings, connection limits, and ranges of bytes."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from dask.system import CPU_COUNT
from obstore.exceptions import BaseError
from obstore.store import HTTPStore

from chla_cloud.cpu_slots import waiting
from chla_cloud.imagery.blocks import Ranges
from chla_cloud.sources.providers import Storage

STALL_SECONDS = 30
JOINED_GAP = 2**14  # bytes between two blocks that cost less than a request
PREFIXES = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}

_READERS = ThreadPoolExecutor(12 * CPU_COUNT)  # kept, because GDAL takes 20 ms to get used to a thread
_SIGNING, _CONNECTING = threading.Lock(), threading.Lock()
_CONNECTIONS: dict[tuple[object, ...], threading.Semaphore] = {}


def side_by_side(read: Callable[[Any], None], files: Iterable[Any]) -> None:
    """Have files wait for their servers together. None is still being read when this raises."""
    reads = [_READERS.submit(read, file) for file in files]
    with waiting():
        wait(reads)
    for done in reads:
        done.result()


def gdal_options(storage: Storage, *, again: bool) -> dict[str, str]:
    options = {
        "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
        "GDAL_HTTP_CONNECTTIMEOUT": "20",
        "GDAL_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS),
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1000",
        "GDAL_HTTP_TIMEOUT": str(10 * STALL_SECONDS),
    }
    if again:  # GDAL remembers a failed request unless it is told not to
        options["CPL_VSIL_CURL_NON_CACHED"] = "/vsi"
    if storage.connections:
        options["GDAL_HTTP_MULTIRANGE"] = "SERIAL"
    # Expanded here, on the worker, so that keys never travel.
    return options | {name: os.path.expandvars(value) for name, value in storage.gdal.items()}


def connection(storage: Storage) -> AbstractContextManager[Any]:
    """One of the provider's connections, if it limits them."""
    if not storage.connections:
        return nullcontext()
    return _CONNECTIONS.setdefault(
        (storage.prefixes, storage.connections), threading.Semaphore(storage.connections)
    )


def gdal_address(href: str, storage: Storage, *, renew: bool) -> str:
    scheme, _, rest = href.partition("://")
    if scheme in PREFIXES:
        return PREFIXES[scheme] + rest
    return "/vsicurl/" + (_signed(href, renew) if storage.sign else href)


def _signed(href: str, renew: bool) -> str:
    """Signed at the moment of reading, because tokens expire long before a job ends."""
    from planetary_computer import sas

    url = urlsplit(href)
    with _SIGNING:  # one thread asks, and the others use its token
        if renew:
            sas.TOKEN_CACHE.clear()
        token = sas.get_token(url.netloc.split(".")[0], url.path.split("/")[1])
    return url._replace(query=token.token).geturl()


def fetch_ranges(url: str, ranges: Ranges) -> Sequence[Any]:
    """All at once, and outside the GIL."""
    parts = urlsplit(url)
    starts, lengths = zip(*ranges, strict=True)
    try:
        with _CONNECTING:
            server = _server(parts._replace(path="/").geturl(), STALL_SECONDS)
        return server.get_ranges(unquote(parts.path[1:]), starts=starts, lengths=lengths, coalesce=JOINED_GAP)
    except (BaseError, ValueError) as error:
        raise OSError(str(error).partition("\n")[0]) from None


@lru_cache(maxsize=16)
def _server(root: str, seconds: float) -> Any:
    options: Any = {"allow_http": True, "timeout": timedelta(seconds=seconds)}
    return HTTPStore(root, client_options=options, retry_config={"max_retries": 0})
