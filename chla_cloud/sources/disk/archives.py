"""Files in folders, zips and tars alike. A file in an archive has the path of a file in a folder of that name."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from chla_cloud.errors import InputError

ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz)$", re.IGNORECASE)


def walk(top: Path) -> Iterator[Path]:
    """Without hidden files, such as those that macOS adds to an archive."""
    files = [top] if top.is_file() else []
    for folder, _, names in os.walk(top, followlinks=True):
        files += (Path(folder, name) for name in names)
    for file in sorted(files):
        if not any(part.startswith(".") for part in file.relative_to(top).parts):
            members = (file / name for name in _members(file)) if ARCHIVE.search(file.name) else [file]
            yield from (path for path in members if not path.name.startswith("."))


def read_text(path: Path) -> str:
    archive = _archive_of(path)
    if archive is None:
        content = path.read_bytes()
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            content = zipped.read(path.relative_to(archive).as_posix())
    else:
        with tarfile.open(archive) as tarred:
            member = tarred.extractfile(next(entry for entry in tarred if archive / entry.name == path))
            content = member.read() if member else b""
    return content.decode(errors="replace")


def gdal_path(path: Path) -> str | Path:
    archive = _archive_of(path)
    if archive is None:
        return path
    kind = "zip" if archive.suffix.lower() == ".zip" else "tar"
    return f"/vsi{kind}/{{{archive}}}/{path.relative_to(archive).as_posix()}"


def _archive_of(path: Path) -> Path | None:
    return next((parent for parent in path.parents if ARCHIVE.search(parent.name) and parent.is_file()), None)


def _members(archive: Path) -> list[str]:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                names = zipped.namelist()
        else:
            with tarfile.open(archive) as tarred:
                names = tarred.getnames()
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise InputError(f"Cannot read {archive} ({error}). Download it again, or move it away.") from None
    return [name for name in names if not name.startswith("/") and ".." not in name.split("/")]
