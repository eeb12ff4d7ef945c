"""Many tasks may wait for a server, but only one a core computes: more would push each other out of its cache."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dask.system import CPU_COUNT

_CORES = threading.Semaphore(CPU_COUNT)
_thread = threading.local()


@contextmanager
def computing() -> Iterator[None]:
    with _CORES:
        _thread.has_core = True
        try:
            yield
        finally:
            _thread.has_core = False


@contextmanager
def waiting() -> Iterator[None]:
    """Lend this thread's core, if it has one."""
    had_core, _thread.has_core = getattr(_thread, "has_core", False), False
    if had_core:
        _CORES.release()
    try:
        yield
    finally:
        if had_core:
            _CORES.acquire()
        _thread.has_core = had_core
