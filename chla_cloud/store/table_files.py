"""Arrays and tables as we keep them for ourselves: exact, typed, and checked when they are read."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np
import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.store.places import Place

TEXTS = ":texts"  # ends the name of a text column's distinct values


class DamagedResultError(InputError):
    """Something that was derived from the cube is missing or cut."""

    def __init__(self, file: object) -> None:
        super().__init__(f"{file} is missing or damaged. `chla analyse` makes it again.")


def array_bytes(arrays: Mapping[str, np.ndarray]) -> bytes:
    """NumPy's .npz, but without the time of writing, so that equal arrays give equal bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, values, allow_pickle=False)
    return content.getvalue()


def read_arrays(file: Place) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(file.read() or b"")) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, EOFError, ValueError):
        raise DamagedResultError(file) from None


def table_bytes(table: pd.DataFrame) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    for name, column in table.items():
        if pd.api.types.is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype):
            codes, texts = pd.factorize(column)
            arrays |= {str(name): codes.astype("int32"), f"{name}{TEXTS}": np.array(list(texts), str)}
        else:
            arrays[str(name)] = column.to_numpy()
    return array_bytes(arrays)


def read_stored_table(file: Place) -> pd.DataFrame:
    columns = read_arrays(file)
    for name in [name.removesuffix(TEXTS) for name in columns if name.endswith(TEXTS)]:
        texts = np.array([*columns.pop(f"{name}{TEXTS}").tolist(), None], object)
        columns[name] = texts[columns[name]]
    return pd.DataFrame(columns, copy=False)
