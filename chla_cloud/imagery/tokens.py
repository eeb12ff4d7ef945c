"""The Planetary Computer's tokens: one for each container of files, shared by all of a process's readers."""

import os
import threading
import time
from datetime import datetime
from typing import NamedTuple

from chla_cloud.cpu_slots import waiting
from chla_cloud.errors import ReadError
from chla_cloud.sources.json_requests import NotJson, Patience, RequestFailed, request_json

SERVICE = "https://planetarycomputer.microsoft.com/api/sas/v1/token"
TIMEOUT = 15  # seconds, as are the next
RENEW_BEFORE_END = 300
PAUSE_AFTER_FAILURE = 30  # so that the readers who waited do not all ask in turn
PAUSE_AFTER_SUCCESS = 1  # a file that refuses every token must not flood the service


class _Issued(NamedTuple):
    text: str
    renew_at: float
    ends_at: float


class Token:
    """It is renewed only near its end or when it is refused, and is kept until a new one has come."""

    def __init__(self, address: str) -> None:
        self._address, self._asking = address, threading.Lock()
        self._issued = _Issued("", 0, 0)
        self._paused_until, self._failure = 0.0, ""

    def get(self, refused: str | None = None) -> str:
        """`refused` is the token that a server has just turned down. Only those with no other wait for a new one."""
        issued, now = self._issued, time.time()
        if issued.text == refused or now >= issued.ends_at:
            with waiting(), self._asking:
                self._renew(issued, Patience.long)
        elif now >= issued.renew_at and self._asking.acquire(blocking=False):
            with waiting():
                try:
                    self._renew(issued, Patience.none)
                finally:
                    self._asking.release()
        if self._failure and time.time() >= self._issued.ends_at:
            raise ReadError(f"the Planetary Computer gave no token ({self._failure})")
        return self._issued.text

    def _renew(self, old: _Issued, patience: Patience) -> None:
        if self._issued is not old or time.time() < self._paused_until:
            return
        key = os.environ.get("PC_SDK_SUBSCRIPTION_KEY")
        headers = {"Ocp-Apim-Subscription-Key": key} if key else {}
        try:
            answer = request_json(self._address, headers=headers, timeout=TIMEOUT, patience=patience)
            text, ends_at = answer["token"], datetime.fromisoformat(answer["msft:expiry"]).timestamp()
        except (RequestFailed, NotJson, KeyError, TypeError, ValueError) as error:
            self._failure = str(error) if isinstance(error, RequestFailed) else "its answer holds none"
            # A try ahead of time must not hold back the patient one that follows the token's end.
            pause_ends = time.time() + PAUSE_AFTER_FAILURE
            self._paused_until = min(pause_ends, old.ends_at) if patience is Patience.none else pause_ends
            return
        now = time.time()
        renew_at = ends_at - min(RENEW_BEFORE_END, (ends_at - now) / 2)
        self._issued, self._failure = _Issued(text, renew_at, ends_at), ""
        self._paused_until = now + PAUSE_AFTER_SUCCESS


_TOKENS: dict[str, Token] = {}


def container_token(account: str, container: str) -> Token:
    address = f"{os.environ.get('PC_SDK_SAS_URL') or SERVICE}/{account}/{container}"
    return _TOKENS.setdefault(address, Token(address))
