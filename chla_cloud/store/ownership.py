"""Which names in an output folder are ours. Nothing else there is ever replaced or deleted."""

import json
import zlib
from collections.abc import Iterable, Mapping

from chla_cloud.errors import InputError
from chla_cloud.store.places import Place, for_each
from chla_cloud.store.recognition import is_zarr, recognised_files, store_is_ours

STATE = ".state"
MANIFEST = f"{STATE}/written.json"
CHECKSUM_LIMIT = 2**22  # bytes; a larger file is known by its size alone


def fingerprint(content: bytes) -> str:
    return f"{len(content)}:{zlib.crc32(content):x}" if len(content) <= CHECKSUM_LIMIT else str(len(content))


def fingerprints(place: Place, name: str) -> dict[str, str]:
    """Of each file in a tree, by the path that it has in the output when the tree is called `name`."""
    found = {}

    def measure(entry: tuple[str, int]) -> None:
        file, size = entry
        mark = str(size) if size > CHECKSUM_LIMIT else fingerprint((place / file).read() or b"")
        found[f"{name}/{file}".rstrip("/")] = mark

    for_each(measure, place.sizes().items())
    return found


def top_name(path: str) -> str:
    return path.partition("/")[0]


def is_internal(path: str) -> bool:
    """The names that serve the running of a job begin with a dot."""
    return path.startswith(".")


class Manifest:
    """The files that we wrote, each with the contents that it may have, and the Zarr stores that we made.

    An output without a manifest, from an earlier release or copied without its hidden files, is known by its content.
    """

    def __init__(self, folder: Place) -> None:
        self.folder = folder
        self._claimed: set[str] = set()
        try:
            self._stored: dict[str, list[str]] = json.loads((folder / MANIFEST).read() or b"")["files"]
        except (ValueError, KeyError):
            self._stored = {}
        self.files = dict(self._stored)

    def claim(self, names: Iterable[str]) -> None:
        """Refuse the names that something else has taken."""
        tops = {top_name(name) for name in names if not is_internal(name)} - self._claimed
        if taken := sorted(name for name in tops if not self._is_free_or_ours(name)):
            raise InputError(
                f"{self.folder} already holds {', '.join(taken)}, which chla-cloud did not write and will not "
                "replace. Move that elsewhere, or choose another folder for the output."
            )
        self._claimed |= tops

    def record(self, marks: Mapping[str, list[str]]) -> None:
        """Note what is about to be written. It is noted first, so that a run that dies leaves no stranger."""
        self.files |= marks
        if self.files != self._stored:
            content = json.dumps({"format_version": 1, "files": self.files}, sort_keys=True)
            (self.folder / MANIFEST).write(content.encode(), durable=True)
            self._stored = dict(self.files)

    def _is_free_or_ours(self, name: str) -> bool:
        place = self.folder / name
        if not place.exists():
            return True
        if is_zarr(name):
            verdict = store_is_ours(place)
            return (name in self.files or not place.sizes()) if verdict is None else verdict
        if any(top_name(path) == name for path in self.files):
            return True
        present = fingerprints(place, name)
        recognised = recognised_files(self.folder, name) & present.keys()
        self.files |= {path: [present[path]] for path in recognised}
        return bool(recognised) or not present
