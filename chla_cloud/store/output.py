"""An output folder in the hands of its one writer.

Workers write only to a stage of their own run, and the client alone moves things into place. So the workers
of a dead run can harm nothing.
"""

import errno
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from chla_cloud.errors import InputError, UnfinishedError, redact
from chla_cloud.store.journal import JOURNAL, Step, carry_out, pending_steps
from chla_cloud.store.lease import exclusive
from chla_cloud.store.ownership import STATE, Manifest, fingerprint, fingerprints, is_internal, top_name
from chla_cloud.store.places import OnDisk, Place
from chla_cloud.store.recognition import is_zarr

log = logging.getLogger(__name__)

STAGES = ".stages"
EDITED = f"{STATE}/edited"
RUN_RECORD = "run.json"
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
    manifest: Manifest | None = None  # a folder within the output has none: all in it is ours

    def claim(self, names: Iterable[str]) -> None:
        """Refuse, before any work, the names that are taken by something that we did not write."""
        if self.manifest:
            self.manifest.claim(names)

    def write(self, name: str, content: bytes) -> None:
        """Write a small file, unless it is the same already."""
        if (self.folder / name).read() != content:
            self._make_way(name, {name: fingerprint(content)})
            self.confirm()
            (self.folder / name).write(content, durable=True)

    def delete(self, name: str) -> None:
        """Delete a file or tree of ours. What others have put into the tree stays."""
        own = self._make_way(name, {}) if self._is_listed(name) else None
        self.claim([name])
        self.confirm()
        for path in [name] if own is None else own:
            (self.folder / path).delete()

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
        """Put files or trees of the stage in the place of ours with the same names."""
        steps = []
        for name in names:
            new = fingerprints(stage / name, name) if self._is_listed(name) else {}
            own = self._make_way(name, new)
            if own is None:
                steps.append(Step("move", self.name_of(stage / name), name))
            else:
                steps += [Step("move", self.name_of(stage / path), path) for path in sorted(new)]
                steps += [Step("delete", "", path) for path in sorted(own - new.keys())]
        self.commit(steps)

    def _is_listed(self, name: str) -> bool:
        """Whether the manifest lists its files one by one. A store is ours as a whole."""
        return self.manifest is not None and not is_internal(name) and not is_zarr(top_name(name))

    def _make_way(self, name: str, new: Mapping[str, str]) -> set[str] | None:
        """Prepare to replace a name by files with these fingerprints.

        Returns our own files below it if others have put theirs among them, and else None.
        """
        if self.manifest is None or is_internal(name):
            return None
        self.claim([name])
        self.confirm()
        # The record of the run differs each time, and holds no result that a user would edit.
        if not self._is_listed(name) or name == RUN_RECORD:
            self.manifest.record({top_name(name): []})
            return None
        present = fingerprints(self.folder / name, name)
        own = present.keys() & self.manifest.files.keys()
        if taken := (present.keys() - own) & new.keys():
            raise InputError(
                f"{self.folder / min(taken)} was not written by chla-cloud, and a result has the same name. "
                "Move it elsewhere, then run again."
            )
        for path in sorted(own):
            if present[path] not in self.manifest.files[path] and present[path] != new.get(path):
                self._set_aside(path, present[path])
        # Either content is ours, since the run may die before the new one is in place.
        self.manifest.record({path: sorted({mark, present.get(path, mark)}) for path, mark in new.items()})
        return None if own == present.keys() else own

    def _set_aside(self, path: str, mark: str) -> None:
        copy = self.folder / f"{EDITED}/{mark.replace(':', '-')}/{path}"
        (self.folder / path).copy_to(copy, self.confirm)
        log.warning(
            "%s has changed since it was written, and is made again. The changed one is %s.", path, copy
        )

    def name_of(self, place: Place) -> str:
        return str(place).removeprefix(str(self.folder)).replace(os.sep, "/").strip("/")

    def within(self, name: str) -> "Output":
        self.claim([name])
        return Output(self.folder / name, self.confirm).recovered()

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
            yield Output(folder, confirm, Manifest(folder)).recovered()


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
