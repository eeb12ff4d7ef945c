"""A file or a tree of files, on disk or on an object store."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

import obstore
from obstore.store import AzureStore, from_url

from chla_cloud.errors import InputError, UnfinishedError
from chla_cloud.http_settings import BUNDLE_VARIABLES, certificate_bundle, client_options

Item = TypeVar("Item")

BUCKET_SCHEMES = ("s3://", "gs://", "az://")
ZARR_ROOT = "zarr.json"
REQUESTS_AT_A_TIME = 32
COPY_WAITS = (0.05, 0.2, 0.5, 1, 2, *[5] * 60)  # seconds


@dataclass(frozen=True)
class OnDisk:
    path: Path

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> Self:
        return type(self)(self.path.parent)

    @property
    def address(self) -> Path:
        """As users name it."""
        return self.path

    @property
    def zarr_store(self) -> Path:
        return self.path

    @property
    def suits_zarrs(self) -> bool:
        return True

    def exists(self) -> bool:
        return os.access(self.path, os.F_OK)

    def read(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def write(self, content: bytes, *, durable: bool = False) -> None:
        """An earlier file is replaced only once this one is whole; if `durable`, even across a power cut."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f".{self.name}.{os.urandom(4).hex()}.partial")
        try:
            partial.write_bytes(content)
            if durable:
                _flush(partial)
            partial.replace(self.path)
            if durable:
                _flush(self.path.parent)
        finally:
            partial.unlink(missing_ok=True)

    def write_all(self, files: Mapping[str, bytes], *, durable: bool = False) -> None:
        """For a stage, which nothing reads until this has ended. The disk is waited for once all are written."""
        for name, content in files.items():
            (self / name).write(content)
        if durable:
            paths = [self.path / name for name in files]
            for path in (*paths, *{path.parent for path in paths}):
                _flush(path)

    def sync(self) -> None:
        """Wait until this file or tree, and its name, would survive a power cut."""
        if self.exists():
            for_each(_flush, [self.path, *self.path.rglob("*")])
            _flush(self.path.parent)

    def sync_names(self) -> None:
        """The same for what was just moved into this folder, or deleted from it."""
        if self.exists():
            _flush(self.path)

    def sizes(self) -> dict[str, int]:
        """The bytes of each file in the tree; "" is the name of the place itself, if it is a file."""
        if self.path.is_file():
            return {"": self.path.stat().st_size}
        files = (path for path in self.path.rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.stat().st_size for path in files}

    @contextmanager
    def as_folder(self) -> Iterator[Path]:
        """For libraries that write only to disk."""
        self.path.mkdir(parents=True)
        yield self.path

    def delete(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def copy_to(self, target: "Place", confirm: Callable[[], None]) -> None:
        """Make the target tree equal to this one, a whole file at a time."""
        confirm()
        names = self.sizes().keys()
        for name in names:
            (target / name).write((self.path / name).read_bytes(), durable=True)
        for name in target.sizes().keys() - names:
            (target / name).delete()

    def move_to(self, target: "Place", confirm: Callable[[], None]) -> None:
        """Take the target's place. Nothing happens if that is done already."""
        assert isinstance(target, OnDisk)
        confirm()
        if self.exists():
            old = self.parent / f"{self.name}.old"
            if target.path.is_dir():
                old.delete()
                target.path.rename(old.path)
            target.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.replace(target.path)


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class InBucket:
    """Credentials come from the environment of each process, so they never travel."""

    bucket: str  # with its scheme
    key: str

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, f"{self.key}/{name}".strip("/"))

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, self.key.rpartition("/")[0])

    @property
    def address(self) -> str:
        return str(self)

    @property
    def client(self) -> Any:
        return _client(self.bucket, "", _endpoints())

    @property
    def zarr_store(self) -> Any:
        from zarr.storage import ObjectStore

        # Rooted here, or Zarr would make a group of every folder above it.
        return ObjectStore(_client(self.bucket, self.key, _endpoints()))

    @property
    def suits_zarrs(self) -> bool:
        """zarrs builds its own client from ours, and cannot take certificates that way."""
        return not _needs_certificates()

    def exists(self) -> bool:
        try:
            return bool(self.client.head(self.key))
        except FileNotFoundError:
            return any(self.client.list(self.key, chunk_size=1))

    def read(self) -> bytes | None:
        try:
            return bytes(self.client.get(self.key).bytes())
        except FileNotFoundError:
            return None

    def write(self, content: bytes, *, durable: bool = True) -> None:
        self.client.put(self.key, content)

    def sync(self) -> None:
        """An object is durable once it is written."""

    def sync_names(self) -> None:
        """So is its name."""

    def sizes(self) -> dict[str, int]:
        return {name: entry["size"] for name, entry in self._entries().items()}

    def write_all(self, files: Mapping[str, bytes], *, durable: bool = True) -> None:
        for_each(lambda name: (self / name).write(files[name]), files)

    @contextmanager
    def as_folder(self) -> Iterator[Path]:
        with TemporaryDirectory() as temporary:
            yield (folder := Path(temporary))
            for_each(lambda name: self.client.put((self / name).key, folder / name), OnDisk(folder).sizes())

    def delete(self) -> None:
        self._delete(self._entries())

    def copy_to(self, target: "Place", confirm: Callable[[], None]) -> None:
        """Make the target tree equal to this one. What an earlier attempt copied is left as it is."""
        assert isinstance(target, InBucket)
        self._copy(self._entries(), target, confirm)

    def move_to(self, target: "Place", confirm: Callable[[], None]) -> None:
        """Objects cannot be renamed. A store is copied without its root, which comes last, so none opens half."""
        assert isinstance(target, InBucket)
        entries = self._entries()
        if ZARR_ROOT in entries:
            confirm()
            target._delete({ZARR_ROOT} & target._entries().keys())
        if entries:
            self._copy(entries, target, confirm)

    def _entries(self) -> dict[str, Any]:
        """What the store says of each file in the tree; "" is the name of the place itself, if it is a file."""
        listed = (entry for page in self.client.list(self.key or None, chunk_size=1000) for entry in page)
        if entries := {entry["path"][len(self.key) :].lstrip("/"): entry for entry in listed}:
            return entries
        try:
            return {"": self.client.head(self.key)}
        except FileNotFoundError:
            return {}

    def _copy(self, entries: dict[str, Any], target: "InBucket", confirm: Callable[[], None]) -> None:
        def copy(name: str) -> None:
            confirm()
            self.client.copy((self / name).key, (target / name).key)
            if self.bucket.startswith("az://"):
                (target / name)._await_copy(entries[name]["size"])

        there = {name: entry["e_tag"] for name, entry in target._entries().items()}
        due = {
            name for name, entry in entries.items() if not entry["e_tag"] or there.get(name) != entry["e_tag"]
        }
        for_each(copy, due - {ZARR_ROOT})
        confirm()
        target._delete(there.keys() - entries.keys())
        for_each(copy, due & {ZARR_ROOT})

    def _await_copy(self, size: int) -> None:
        """Azure may copy in the background. Until it has, the blob is empty, and its source must stay."""
        for seconds in COPY_WAITS:
            if self.client.head(self.key)["size"] == size:
                return
            time.sleep(seconds)
        raise UnfinishedError(f"Azure did not finish copying {self}. Nothing stored is lost. Run again.")

    def _delete(self, names: Iterable[str]) -> None:
        if keys := [(self / name).key for name in names]:
            obstore.delete(self.client, keys)


Place = OnDisk | InBucket


def place_of(address: "str | os.PathLike[str]") -> Place:
    """
    >>> place_of("s3://coast/runs/2026/") / "chla.zarr"
    InBucket(bucket='s3://coast', key='runs/2026/chla.zarr')
    """
    scheme, separator, rest = str(address).partition("://")
    if not separator:
        return OnDisk(Path(address).expanduser().resolve())
    bucket, _, key = rest.partition("/")
    parts = [part for part in key.split("/") if part]
    if (
        scheme.lower() + separator not in BUCKET_SCHEMES
        or not bucket
        or {"?", "@"} & set(rest)
        or ".." in parts
    ):
        raise InputError(
            "expected a folder, or s3://, gs:// or az:// with a bucket and a prefix. "
            "Credentials belong in the environment."
        )
    return InBucket(f"{scheme.lower()}://{bucket}", "/".join(parts))


def for_each(action: Callable[[Item], Any], items: Iterable[Item]) -> None:
    """Side by side, because each request to an object store is mostly waiting."""
    pool = ThreadPoolExecutor(REQUESTS_AT_A_TIME)
    try:
        list(pool.map(action, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _endpoints() -> tuple[str | None, ...]:
    """What a client was built for."""
    return tuple(map(os.environ.get, ("AWS_ENDPOINT_URL", "AZURE_STORAGE_ENDPOINT", *BUNDLE_VARIABLES)))


def _needs_certificates() -> bool:
    """obstore and zarrs read SSL_CERT_FILE for themselves."""
    return certificate_bundle() not in (None, Path(os.environ.get("SSL_CERT_FILE", "")))


@lru_cache(maxsize=128)
def _client(bucket: str, prefix: str, endpoints: tuple[str | None, ...]) -> Any:
    options: dict[str, Any] = {
        "client_options": client_options(stall_seconds=None),
        "retry_config": {"max_retries": 8, "retry_timeout": timedelta(seconds=60)},
    }
    if not _needs_certificates():
        options["client_options"].pop("root_certificate", None)
    if not bucket.startswith("az://"):
        return from_url(f"{bucket}/{prefix}", **options)
    # obstore panics when it compares or pickles a store whose account it took from the environment itself.
    if not (account := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")):
        raise InputError(f"Set AZURE_STORAGE_ACCOUNT_NAME to the storage account of {bucket}.")
    return AzureStore(bucket.removeprefix("az://"), prefix=prefix or None, account_name=account, **options)
