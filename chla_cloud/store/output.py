"""An output folder in the hands of its one writer.

Workers write only to a stage of their own run, and the client alone moves things into place. So the workers
of a dead run can harm nothing.
"""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.store.journal import JOURNAL, Step, carry_out, pending_steps
from chla_cloud.store.lease import exclusive
from chla_cloud.store.places import OnDisk, Place

STAGES = ".stages"
OPEN = "open"  # a file in a stage, for as long as workers may write to it
DISK_FAULTS = (
    errno.EACCES,
    errno.EROFS,
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.ENOTDIR,
    errno.EEXIST,
)


@dataclass(frozen=True)
class Output:
    folder: Place
    confirm: Callable[[], None]

    def write(self, name: str, content: bytes) -> None:
        """Write a small file, unless it is the same already."""
        if (self.folder / name).read() != content:
            self.confirm()
            (self.folder / name).write(content)

    def delete(self, name: str) -> None:
        self.confirm()
        (self.folder / name).delete()

    @contextmanager
    def stage(self) -> Iterator[Place]:
        """An empty place beside the results, in which to build what will replace them."""
        stage = self.folder / f"{STAGES}/{os.urandom(8).hex()}"
        try:
            (stage / OPEN).write(b"")
            yield stage
        finally:
            if not self._pending():
                stage.delete()
                if isinstance(stage, OnDisk):
                    with suppress(OSError):  # other stages may be in use
                        stage.parent.path.rmdir()

    def commit(self, steps: Sequence[Step]) -> None:
        """Once this has begun, the next run finishes it if this one cannot."""
        carry_out(self.folder, steps, self.confirm)

    def replace(self, stage: Place, names: Iterable[str]) -> None:
        """Put files or trees of the stage in the place of those with the same names."""
        self.commit([Step("move", self.name_of(stage / name), name) for name in names])

    def name_of(self, place: Place) -> str:
        return str(place).removeprefix(str(self.folder)).replace(os.sep, "/").strip("/")

    def within(self, name: str) -> "Output":
        return replace(self, folder=self.folder / name).recovered()

    def recovered(self) -> "Output":
        """With the change that an earlier run began finished, and the rest of its work cleared away."""
        if steps := self._pending():
            self.commit(steps)
        self.delete(STAGES)
        return self

    def _pending(self) -> list[Step]:
        return pending_steps((self.folder / JOURNAL).read())


def is_open(stage: Place) -> bool:
    """Whether this process can write to a stage: its run is alive, and the disk or the bucket is within reach."""
    try:
        return (stage / OPEN).read() is not None
    except Exception as error:
        if storage_fault(error):
            return False
        raise


@contextmanager
def holding(folder: Place) -> Iterator[Output]:
    with ExitStack() as held:
        with explaining(folder, InputError, "Choose an `output` that you may write to."):
            confirm = held.enter_context(exclusive(folder))
        with explaining(folder, UnfinishedError, "Nothing stored is lost. Mend that, then run again."):
            yield Output(folder, confirm).recovered()


@contextmanager
def explaining(folder: Place, kind: type[Exception], remedy: str, verb: str = "write to") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (cause := storage_fault(error)):
            raise
        passing = re.search(r"No space|quota|sending request|timed out|status code: (429|5)", cause)
        message = f"Cannot {verb} {folder}: {cause}. "
        if passing:
            raise UnfinishedError(message + "Nothing stored is lost. Mend that, then run again.") from None
        raise kind(message + remedy) from None


def storage_fault(error: BaseException) -> str | None:
    """The cause, if the error comes from a disk or an object store and not from the program."""
    if isinstance(error, InputError | UnfinishedError):
        return None
    if isinstance(error, OSError) and error.errno in DISK_FAULTS:
        return error.strerror
    text = str(error)
    if type(error).__module__.endswith(("object_store", "obstore.exceptions")) or "Error performing" in text:
        return redact(" ".join(text.partition("Debug source")[0].split()))[:400]
    # zarrs, GDAL and netCDF keep only the words.
    causes = [*map(os.strerror, DISK_FAULTS), "NetCDF: HDF error", "Write failed"]
    return next((cause for cause in causes if cause in text), None)
