"""Running tasks on a Dask cluster, a bounded number at a time."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import dask.config
from dask.system import CPU_COUNT

from chla_cloud.errors import InputError, ReadError, redact

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

TASKS_PER_THREAD = 3
LOG_EVERY = 30  # seconds
# The samplers would take the GIL from the tasks a hundred times a second.
QUIET_LOCAL_CLUSTER = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


class Workers(ExitStack):
    """The job's cluster: its address, else the user's current client, else threads on this machine.

    Nothing starts until there is work, and only what was started here is closed on exit.
    """

    def __init__(self, cluster: str) -> None:
        super().__init__()
        self.cluster = cluster

    @cached_property
    def client(self) -> "Client":
        from distributed import Client, LocalCluster, default_client

        if self.cluster.lower() != "local":
            try:
                return self.enter_context(Client(self.cluster, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach a Dask scheduler at {redact(self.cluster)}: {redact(error)}. "
                    "Give `cluster` an address like tcp://host:8786, or leave it out to run here."
                ) from None
        try:
            return default_client()
        except ValueError:
            self.enter_context(dask.config.set(QUIET_LOCAL_CLUSTER))
        # Failures come back to us, and the rest is of no interest for a cluster of our own.
        chatter = logging.getLogger("distributed")
        self.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.CRITICAL)
        cluster = LocalCluster(
            n_workers=1,
            threads_per_worker=CPU_COUNT,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
        )
        return self.enter_context(Client(self.enter_context(cluster), set_as_default=False))

    def run(
        self, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | ReadError]]:
        """Each task with its result, as they finish. `shared` travels to each worker once."""
        from distributed import as_completed

        waiting = iter(tasks)
        # A task's result, not scattered data, so that it outlives the loss of a worker.
        common = self.client.submit(_unpack, _Parcel(shared), pure=False)
        finished = as_completed(loop=self.client.loop)
        running: dict[Any, Task] = {}
        try:
            while True:
                threads = sum(self.client.nthreads().values())
                for task in islice(waiting, max(TASKS_PER_THREAD * max(threads, 1) - len(running), 0)):
                    future = self.client.submit(
                        _attempt, function, common, _Parcel(task), pure=False, priority=-time.time()
                    )
                    running[future] = task
                    finished.add(future)
                if not running:
                    return
                for future in finished.next_batch():
                    yield running.pop(future), future.result()
        finally:
            self.client.cancel([common, *running])


class _Parcel:
    """Keeps Dask from searching a task's argument for futures and keys."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __dask_tokenize__(self) -> int:
        return id(self)


def _unpack(parcel: _Parcel) -> Any:
    return parcel.content


def _attempt(function: Callable[[Any, Any], Any], shared: Any, task: _Parcel) -> Any:
    try:
        return function(shared, task.content)
    except ReadError as error:
        return error


def with_progress(items: Iterable[Result], total: int, label: str) -> Iterator[Result]:
    """A bar on a terminal, and elsewhere a log line now and then."""
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import track

        yield from track(items, label, total, console=Console(stderr=True), transient=True)
        return
    last = time.monotonic()
    for done, item in enumerate(items, start=1):
        if time.monotonic() - last > LOG_EVERY:
            last = time.monotonic()
            log.info("%s: %d of %d", label, done, total)
        yield item
