"""Being the only writer of an output, in a way that the death of the writer ends."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import filelock
from obstore.exceptions import AlreadyExistsError

from chla_cloud.errors import UnfinishedError
from chla_cloud.store.places import InBucket, OnDisk, Place

BEATS = 12  # in the life of a lease
FREE = b"free"


@contextmanager
def exclusive(folder: Place) -> Iterator[Callable[[], None]]:
    """Yields a function to call before each change. It raises once the output is no longer ours."""
    if isinstance(folder, OnDisk):
        folder.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(folder.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise _busy(folder) from None
        with held:  # the system frees it when its process dies
            yield lambda: None
        return
    lease = Lease(folder)
    try:
        yield lease.confirm
    finally:
        lease.release()


def _busy(folder: Place) -> UnfinishedError:
    return UnfinishedError(f"Another run is writing to {folder}. Run again when it has ended.")


class Lease:
    """Numbered objects, each created only if it is absent. The highest holds the output while it keeps changing.

    No clocks are compared: a newcomer watches it for as long as its holder said that it would last.
    """

    def __init__(self, folder: InBucket) -> None:
        self.folder, self.seconds = folder, float(os.environ.get("CHLA_LEASE_SECONDS", 60))
        earlier = self._numbers()
        last = max(earlier, default=0)
        seen = self._outwait(last)
        self.number, self._renewed = last + 1, time.monotonic()
        try:
            folder.client.put(self._object(self.number).key, self._beat(), mode="create")
        except AlreadyExistsError:
            raise _busy(folder) from None
        if (self._object(last).read() or FREE) != seen or max(self._numbers()) != self.number:
            self._object(self.number).delete()
            raise _busy(folder)
        for number in earlier:
            self._object(number).delete()
        self._ended, self._renewing = threading.Event(), threading.Lock()
        self._heart = threading.Thread(target=self._keep, daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        if time.monotonic() - self._renewed > self.seconds / 2:
            self._renew()

    def release(self) -> None:
        self._ended.set()
        self._heart.join()
        with suppress(Exception):  # it lapses anyway
            self._object(self.number).write(FREE)

    def _outwait(self, number: int) -> bytes:
        seen = self._object(number).read() or FREE
        if seen != FREE:
            seconds = float(seen.split()[0])
            for _ in range(BEATS):
                time.sleep(seconds / BEATS)
                if (now := self._object(number).read()) == FREE:
                    return FREE
                if now != seen:
                    raise _busy(self.folder)
        return seen

    def _keep(self) -> None:
        while not self._ended.wait(self.seconds / BEATS):
            with suppress(Exception):  # `confirm` meets the same fault, and reports it
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            started = time.monotonic()
            self._object(self.number).write(self._beat())
            if max(self._numbers()) != self.number:
                raise UnfinishedError(
                    f"This run stalled for over {self.seconds:g} s, and another has taken over {self.folder}."
                )
            self._renewed = started

    def _beat(self) -> bytes:
        return f"{self.seconds} {os.urandom(8).hex()}".encode()

    def _object(self, number: int) -> InBucket:
        return self.folder / f".lease/{number}"

    def _numbers(self) -> list[int]:
        return [int(name) for name in (self.folder / ".lease").sizes() if name.isdecimal()]
