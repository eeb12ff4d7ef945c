"""The output folder: holding it, and writing small files into it whole."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import pandas as pd

from chla_cloud.errors import InputError, UnfinishedError

FORMULA_START = r"^(?=[=+\-@\t\r])"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock when its process dies."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UnfinishedError(f"Another run is writing to {folder}. Run again when it has ended.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose an `output` folder that you may write to."
        ) from None
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UnfinishedError(
            f"Cannot write to {folder}: {error.strerror}. Make room or allow writing, then run again."
        ) from None
    finally:
        lock.release()


def write_whole(path: Path, content: bytes) -> None:
    """An earlier file is replaced only once this one is whole, and not at all if they are the same."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(content)
        partial.replace(path)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV file in which a spreadsheet shows names in any script, and runs none of them as a formula."""
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name].dtype)]
    safe = table.assign(
        **{name: table[name].astype("string").str.replace(FORMULA_START, "'", regex=True) for name in texts}
    )
    write_whole(path, safe.to_csv(index=False, float_format="%.7g").encode("utf-8-sig"))
