"""Files in folders, zips and tars alike.

A file in an archive, or a variable of a NetCDF file, has the path of a file in a folder of that name.
"""

import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from chla_cloud.errors import InputError

ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)
NETCDF = re.compile(r"\.nc4?$", re.IGNORECASE)

MAX_MEMBERS = 100_000  # a product has about a hundred
MAX_PACKING = 200  # unpacked over packed size; imagery stays under 20
SMALL_ARCHIVE = 2**28  # bytes unpacked, below which any packing is allowed
MAX_METADATA = 2**23  # bytes; a product's are under 0.2 MB


class _BoundedEntry(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, at whatever size it claims."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        entry = super().frombuf(buf, encoding, errors)
        if not entry.isreg() and entry.size > MAX_METADATA:
            raise RuntimeError("a header is past the limits for an archive")
        return entry


def walk(top: Path) -> Iterator[Path]:
    """Without hidden files, such as macOS adds to an archive. A folder that links reach twice counts once."""
    files, seen = [top] if top.is_file() else [], set()
    for folder, children, names in os.walk(top, onerror=None if files else _refuse_folder, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(child for child in children if not child.startswith("."))
        files += (Path(folder, name) for name in names if not name.startswith("."))
    for file in sorted(files):
        members = (file / name for name in _members(file)) if ARCHIVE.search(file.name) else [file]
        yield from (path for path in members if not path.name.startswith("."))


def read_metadata(path: Path) -> str:
    archive = container_of(path)
    with _reading(archive or path):
        if archive is None:
            with path.open("rb") as file:
                content = file.read(MAX_METADATA + 1)
        elif archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                name = next(name for name in zipped.namelist() if archive / name == path)
                content = zipped.open(name).read(MAX_METADATA + 1)
        else:
            with tarfile.open(archive, tarinfo=_BoundedEntry) as tarred:
                member = tarred.extractfile(next(entry for entry in tarred if archive / entry.name == path))
                content = member.read(MAX_METADATA + 1) if member else b""
    if len(content) > MAX_METADATA:
        raise InputError(
            f"{path} is over the limit of {MAX_METADATA >> 20} MB for a product's metadata. "
            "Download it again, or move it away."
        )
    return content.decode(errors="replace")


def gdal_path(path: Path) -> str | Path:
    container = container_of(path)
    if container is None:
        return path
    if NETCDF.search(container.name):
        return f'NETCDF:"{container}":{path.name}'
    kind = "zip" if container.suffix.lower() == ".zip" else "tar"
    return f"/vsi{kind}/{{{container}}}/{path.relative_to(container).as_posix()}"


def container_of(path: Path) -> Path | None:
    """The archive or NetCDF file that a path leads into."""
    named = (parent for parent in path.parents if ARCHIVE.search(parent.name) or NETCDF.search(parent.name))
    return next((parent for parent in named if parent.is_file()), None)


def _members(archive: Path) -> list[str]:
    with _reading(archive):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                names = _within_limits(
                    archive, ((entry.filename, entry.file_size) for entry in zipped.infolist())
                )
        else:
            with tarfile.open(archive, tarinfo=_BoundedEntry) as tarred:
                names = _within_limits(archive, ((entry.name, entry.size) for entry in tarred))
    return [name for name in names if not name.startswith("/") and ".." not in name.split("/")]


def _within_limits(archive: Path, members: Iterable[tuple[str, int]]) -> list[str]:
    """A member's size is known before it is unpacked, so the refusal is quick."""
    names, room = [], max(MAX_PACKING * archive.stat().st_size, SMALL_ARCHIVE)
    for name, size in members:
        names.append(name)
        room -= size
        if room < 0 or len(names) > MAX_MEMBERS:
            raise InputError(
                f"{archive} is past the limits for an archive: {MAX_MEMBERS:,} files, and {MAX_PACKING} times its "
                "size when unpacked. Unpack it yourself if it holds imagery, or move it away."
            )
    return names


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        EOFError,
        OSError,
        RuntimeError,
        KeyError,
    ) as error:
        raise InputError(f"Cannot read {path} ({error}). Download it again, or move it away.") from None


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"Cannot look into {error.filename}: {error.strerror}. Allow it, or move it away.")
