"""Reaching imagery on a server: ranges of bytes, GDAL's settings, and limits on connections."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from dask.system import CPU_COUNT
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import HTTPStore, S3Store

from chla_cloud import http_settings
from chla_cloud.cpu_slots import waiting
from chla_cloud.imagery.blocks import Ranges
from chla_cloud.imagery.s3_access import S3Access, s3_access
from chla_cloud.imagery.tokens import container_token
from chla_cloud.sources.providers import Storage

JOINED_GAP = 2**14  # bytes between two blocks that cost less than a request
PREFIXES = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}

_READERS = ThreadPoolExecutor(24 * CPU_COUNT)  # kept, because GDAL takes 20 ms to get used to a thread
_CONNECTING = threading.Lock()
_CONNECTIONS: dict[tuple[object, ...], threading.Semaphore] = {}


def side_by_side(read: Callable[[Any], None], files: Iterable[Any]) -> None:
    """Have files wait for their servers together. None is still being read when this raises."""
    reads = [_READERS.submit(read, file) for file in files]
    with waiting():
        wait(reads)
    for done in reads:
        done.result()


def connection(storage: Storage) -> AbstractContextManager[Any]:
    """One of the provider's connections, if it limits them."""
    if not storage.connections:
        return nullcontext()
    return _CONNECTIONS.setdefault(
        (storage.prefixes, storage.connections), threading.Semaphore(storage.connections)
    )


class RemoteFile:
    """A file on a server. It is signed at each request, because tokens expire long before a job ends."""

    def __init__(self, href: str, storage: Storage) -> None:
        self._url, self._storage = urlsplit(href), storage
        # Expanded here, on the worker, so that keys never travel.
        self._settings = {name: os.path.expandvars(value) for name, value in storage.gdal.items()}
        self._s3 = s3_access(self._url.netloc, self._settings) if self._url.scheme == "s3" else None
        self._key = href.split("/", 3)[-1] if self._s3 else unquote(self._url.path[1:])
        self._refused_token: str | None = None
        self.is_fetchable = bool(self._s3) or (self._url.scheme in ("http", "https") and not self._settings)

    def fetch(self, ranges: Ranges) -> Sequence[Any]:
        """All at once, and outside the GIL. Only the last of a file may be shorter than was asked."""
        query = self._query()
        with waiting(), connection(self._storage):
            try:
                with _CONNECTING:
                    origin = self._s3 or self._url._replace(path="/", query=query).geturl()
                    client = _client(origin, http_settings.STALL_SECONDS, http_settings.certificate_bundle())
                if len(ranges) == 1 or self._storage.connections:
                    return [client.get_range(self._key, start=start, length=size) for start, size in ranges]
                starts, sizes = zip(*ranges, strict=True)
                return client.get_ranges(self._key, starts=starts, lengths=sizes, coalesce=JOINED_GAP)
            except (PermissionDeniedError, UnauthenticatedError):
                self._refused_token = query
                raise PermissionError("the server refuses access") from None
            except FileNotFoundError:
                raise FileNotFoundError("there is no such file") from None
            except (BaseError, ValueError) as error:
                raise OSError(str(error).partition("\n")[0]) from None

    def is_missing(self) -> bool:
        try:
            if self.is_fetchable:
                self.fetch([(0, 1)])
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return False

    def check_token(self) -> None:
        """GDAL does not say why it failed. A request of our own shows whether the token is refused."""
        if self._storage.sign:
            with suppress(OSError):
                self.fetch([(0, 1)])

    def gdal_address(self) -> str:
        if prefix := PREFIXES.get(self._url.scheme):
            return prefix + self._url.geturl().partition("://")[2]
        return "/vsicurl/" + self._url._replace(query=self._query()).geturl()

    def gdal_options(self, *, after_failure: bool) -> dict[str, str]:
        options = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
            "GDAL_HTTP_CONNECTTIMEOUT": str(http_settings.CONNECT_SECONDS),
            "GDAL_HTTP_LOW_SPEED_TIME": str(http_settings.STALL_SECONDS),
            "GDAL_HTTP_LOW_SPEED_LIMIT": "100",
            "GDAL_HTTP_TIMEOUT": str(http_settings.TRANSFER_SECONDS),
        }
        if bundle := http_settings.certificate_bundle():
            options["GDAL_CURL_CA_BUNDLE"] = str(bundle)
        if after_failure:  # GDAL remembers a failed request unless it is told not to
            options["CPL_VSIL_CURL_NON_CACHED"] = "/vsi"
        if self._storage.connections:
            options["GDAL_HTTP_MULTIRANGE"] = "SERIAL"
        return options | self._settings

    def _query(self) -> str:
        if not self._storage.sign:
            return self._url.query
        refused, self._refused_token = self._refused_token, None
        return container_token(self._url.netloc.split(".")[0], self._key.partition("/")[0]).get(refused)


@lru_cache(maxsize=16)
def _client(origin: str | S3Access, stall_seconds: float, certificates: object) -> Any:
    """Kept with its connections, for as long as its settings hold. Retries are the caller's."""
    options = http_settings.client_options(stall_seconds)
    if isinstance(origin, str):
        return HTTPStore(origin, client_options=options, retry_config={"max_retries": 0})
    return S3Store(
        origin.bucket,
        config=origin.config(),
        credential_provider=origin.keys.credential if origin.keys else None,
        client_options=options,
        retry_config={"max_retries": 0},
    )
