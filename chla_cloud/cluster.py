"""Running tasks on this machine's threads or on a Dask cluster, a bounded number at a time."""

import logging
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import dask.config
from dask.system import CPU_COUNT

from chla_cloud import __version__
from chla_cloud.cpu_slots import computing
from chla_cloud.errors import InputError, ReadError, UnfinishedError, redact

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

TASKS_PER_THREAD = 3
NETWORK_THREADS = 6  # a core, where tasks wait for a server
DISK_THREADS = 2  # a core, where they wait only for their bytes to reach the disk
RECOUNT_EVERY = 1  # seconds; workers come and go


class Demand(NamedTuple):
    """What the tasks ask of the imagery's server."""

    remote: bool = False
    connections: int | None = None  # at most; a task then uses one at a time


class KilledError(ReadError):
    """Every worker that took a task died. The client would too, so the task is never tried there."""


LOCAL_FILES = Demand()
THIS_MACHINE = "threads"  # as a cluster: whatever client or scheduler there may be


class Workers(ExitStack):
    """The job's cluster. Nothing starts until there is work, and only what was started here is closed on exit."""

    def __init__(self, cluster: str = "local", size: int = 1) -> None:
        super().__init__()
        self.cluster, self.size = cluster, size

    @cached_property
    def client(self) -> "Client | None":
        """For `local`: the user's current client, else the scheduler that the environment names, else none."""
        if self.cluster == THIS_MACHINE:
            return None
        if self.cluster.lower() == "gateway":
            return self._gateway_client()
        address = self.cluster
        if address.lower() == "local":
            with suppress(KeyError, ValueError):  # it loads slowly, and without it there is no client
                return sys.modules["distributed"].default_client()
            if not (address := dask.config.get("scheduler-address", None)):
                return None
        from distributed import Client

        try:
            return self.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {redact(address)}: {redact(error)}. "
                "Give `cluster` an address like tcp://host:8786, or leave it out to run here."
            ) from None

    def _gateway_client(self) -> "Client":
        try:
            from dask_gateway import Gateway
        except ImportError:
            raise InputError(
                "This needs Dask Gateway. Install chla-cloud with its `gateway` extra."
            ) from None
        try:
            cluster = self.enter_context(Gateway().new_cluster())
        except Exception as error:  # it passes on those of its HTTP client, and raises bare ones
            raise InputError(
                f"Dask Gateway gave no cluster: {redact(error)}. Check DASK_GATEWAY__ADDRESS and your login."
            ) from None
        cluster.scale(self.size)
        return self.enter_context(cluster.get_client(set_as_default=False))

    def run(
        self,
        function: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Iterable[Task],
        demand: Demand = LOCAL_FILES,
    ) -> Generator[tuple[Task, Result | ReadError], None, None]:
        """Each task with its result, as they finish. `shared` travels to each worker once."""
        runner = _OnCluster(self.client, shared, demand) if self.client else _OnThreads(shared, demand)
        suspects = []
        try:
            for task, result in _as_they_finish(runner, function, iter(tasks)):
                if isinstance(result, KilledError):
                    suspects.append(task)
                else:
                    yield task, result
            # Dask blames all the tasks that a dead worker held. Only one that kills alone is the cause.
            for task in suspects:
                yield from _as_they_finish(runner, function, iter([task]))
        finally:
            runner.close()


def _as_they_finish(
    runner: "_OnThreads | _OnCluster", function: Callable[[Shared, Task], Result], waiting: Iterator[Task]
) -> Iterator[tuple[Task, Result | ReadError]]:
    running: dict[Future, Task] = {}
    while True:
        for task in islice(waiting, max(runner.capacity() - len(running), 0)):
            running[runner.submit(function, task)] = task
        if not running:
            return
        for future in wait(running, RECOUNT_EVERY, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


class _OnThreads:
    def __init__(self, shared: Any, demand: Demand) -> None:
        self.shared, self.threads = shared, CPU_COUNT * (NETWORK_THREADS if demand.remote else DISK_THREADS)
        self.pool = ThreadPoolExecutor(min(self.threads, demand.connections or self.threads))

    def capacity(self) -> int:
        return TASKS_PER_THREAD * self.threads

    def submit(self, function: Callable[[Any, Any], Any], task: Any) -> Future:
        return self.pool.submit(_attempt, function, self.shared, _Parcel(task))

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)


class _OnCluster:
    def __init__(self, client: "Client", shared: Any, demand: Demand) -> None:
        self.client, self.limit = client, demand.connections or sys.maxsize
        # A task's result, not scattered data, so that it outlives the loss of a worker.
        self.shared = client.submit(_unpack, _Parcel(shared), __version__, pure=False)
        self.running: set[Any] = set()
        self.threads, self.counted = -1, 0.0

    def capacity(self) -> int:
        if time.monotonic() - self.counted > RECOUNT_EVERY:
            try:
                threads = sum(self.client.nthreads().values())
            except (OSError, RuntimeError, AttributeError, CancelledError):
                raise _lost() from None
            if self.threads and not threads:
                log.info("Waiting for a worker to join the cluster.")
            self.threads, self.counted = threads, time.monotonic()
        return min(TASKS_PER_THREAD * max(self.threads, 1), self.limit)

    def submit(self, function: Callable[[Any, Any], Any], task: Any) -> Future:
        from distributed import KilledWorker

        outcome: Future = Future()

        async def fetch() -> None:
            try:
                outcome.set_result(await remote)
            except KilledWorker:
                outcome.set_result(
                    KilledError("every worker that took this task died, perhaps out of memory")
                )
            except ImportError as error:
                outcome.set_exception(InputError(f"The workers lack a package: {error}. Install it on them."))
            except BaseException as error:
                outcome.set_exception(_lost() if remote.cancelled() else error)
            self.running.discard(remote)

        remote = self.client.submit(
            _attempt, function, self.shared, _Parcel(task), pure=False, priority=-time.time()
        )
        self.running.add(remote)
        assert self.client.loop
        self.client.loop.add_callback(fetch)
        return outcome

    def close(self) -> None:
        if self.client.status == "running":
            self.client.cancel([self.shared, *self.running.copy()])


def _lost() -> UnfinishedError:
    return UnfinishedError("The Dask scheduler was lost. What is done is stored: run again to go on.")


class _Parcel:
    """Keeps Dask from searching a task's argument for futures and keys."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __dask_tokenize__(self) -> int:
        return id(self)


def _unpack(parcel: _Parcel, version: str) -> Any:
    if version != __version__:
        raise InputError(
            f"The workers have chla-cloud {__version__}, and this is {version}. Install the same."
        )
    return parcel.content


def _attempt(function: Callable[[Any, Any], Any], shared: Any, task: _Parcel) -> Any:
    try:
        with computing():
            return function(shared, task.content)
    except ReadError as error:
        return error
