"""Asking a server for JSON, and asking again while it is busy."""

import json
import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum
from functools import cache
from typing import TYPE_CHECKING, Any

from chla_cloud.errors import redact
from chla_cloud.http_settings import CONNECT_SECONDS, certificate_bundle

if TYPE_CHECKING:
    import requests

# Seconds. Together they outlast the two minutes for which Copernicus Data Space turns a client away.
RETRY_WAITS = (0.5, 1, 2, 4, 8, 15, 30, 30, 30, 30, 30)
MAX_RETRY_AFTER = 300  # seconds, for one request in all
THROTTLED = (429, 503)
OVERLOADED = (408, 500, 502, 504)
MAX_BYTES = 2**29  # of one file or answer: 25,000 items as a provider writes them


class Patience(Enum):
    """How often to ask again after a fault. A server that throttles gets all the tries, unless there are none."""

    none = 0
    short = 3
    long = len(RETRY_WAITS)


class RequestFailed(Exception):
    """`status` is None if no whole answer came."""

    def __init__(
        self, cause: str, status: int | None = None, *, may_pass: bool = True, wait: float = 0
    ) -> None:
        super().__init__(cause)
        self.status, self.may_pass, self.wait = status, may_pass, wait


class NotJson(Exception):
    """The message says what is wrong with the content, as the end of a sentence."""


def parse_json(content: bytes | bytearray) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise NotJson("is nested more deeply than any catalog") from None
    except MemoryError:
        raise NotJson("does not fit in memory") from None
    except ValueError:
        raise NotJson("is not whole STAC JSON") from None


def require_size(size: int) -> None:
    if size > MAX_BYTES:
        raise NotJson(f"is larger than the limit of {MAX_BYTES // 2**20} MB for one file of a catalog")


def request_json(
    url: str,
    *,
    body: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float,
    patience: Patience,
) -> Any:
    """A GET, or with a `body` a POST. `timeout` is the longest silence, in seconds."""
    tries, asked_to_wait, began = 0, 0.0, time.time()
    while True:
        try:
            return parse_json(_request(url, body, headers, timeout))
        except RequestFailed as failure:
            is_throttled = failure.status in THROTTLED and patience is not Patience.none
            allowed = Patience.long if is_throttled else patience
            asked_to_wait += failure.wait
            # A server that fails slowly gets fewer tries.
            is_overdue = time.time() - began > sum(RETRY_WAITS[: allowed.value]) + asked_to_wait + 2 * timeout
            if (
                not failure.may_pass
                or tries >= allowed.value
                or is_overdue
                or asked_to_wait > MAX_RETRY_AFTER
            ):
                raise
            # At random, so that workers who were turned away together do not come back together.
            time.sleep(max(failure.wait, RETRY_WAITS[tries] * random.uniform(0.8, 1.2)))
            tries += 1


def _request(
    url: str, body: Mapping[str, Any] | None, headers: Mapping[str, str] | None, timeout: float
) -> bytearray:
    import requests  # it loads slowly, and imagery on disk does not need it

    bundle = certificate_bundle()
    try:
        with _session().request(
            "GET" if body is None else "POST",
            url,
            json=body,
            headers=headers,
            timeout=(min(CONNECT_SECONDS, timeout), timeout),
            verify=str(bundle) if bundle else True,
            stream=True,
        ) as answer:
            if (status := answer.status_code) != 200:
                wait = _seconds_until(answer.headers.get("Retry-After", ""))
                cause = f"it answers with status {status}" + (
                    f" and asks to wait {wait:.0f} s" if wait else ""
                )
                raise RequestFailed(cause, status, may_pass=status in THROTTLED + OVERLOADED, wait=wait)
            require_size(int(answer.headers.get("Content-Length", 0)))
            content = bytearray()
            for chunk in answer.iter_content(2**20):
                content += chunk
                require_size(len(content))
            return content
    except requests.RequestException as error:
        if isinstance(error, requests.exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
            cause = "its certificate is not trusted; on a company's network, set SSL_CERT_FILE to the company's file"
            raise RequestFailed(cause, may_pass=False) from None
        raise RequestFailed(redact(error)[:300]) from None


@cache
def _session() -> "requests.Session":
    import requests

    return requests.Session()


def _seconds_until(retry_after: str) -> float:
    """The header gives seconds or a date."""
    try:
        if retry_after.isdigit():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except ValueError:
        return 0
