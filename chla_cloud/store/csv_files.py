"""CSV files for spreadsheets."""

import codecs
import io
from typing import BinaryIO

import numpy as np
import pandas as pd

FORMULA_START = r"[=+\-@\t\r]"
ROWS_AT_A_TIME = 100_000


def csv_bytes(table: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    write_csv(table, content)
    return content.getvalue()


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """A spreadsheet shows its names in any script, and runs none of them as a formula."""
    file.write(codecs.BOM_UTF8)
    for first in range(0, max(len(table), 1), ROWS_AT_A_TIME):
        rows = table.iloc[first : first + ROWS_AT_A_TIME]
        texts = pd.DataFrame({number: _as_text(column) for number, (_, column) in enumerate(rows.items())})
        texts.to_csv(file, index=False, header=False if first else list(table.columns), encoding="utf-8")


def _as_text(column: pd.Series) -> np.ndarray:
    """Floats are formatted all at once, and other values once each, which is far quicker than pandas' own way."""
    if column.dtype.kind == "f":
        numbers = column.to_numpy(float, na_value=np.nan).tolist()
        return np.array(("%.7g " * len(numbers) % tuple(numbers)).replace("nan", "").split(" ")[:-1], object)
    codes, distinct = pd.factorize(column)
    texts = distinct.astype(str)
    if not pd.api.types.is_numeric_dtype(column):
        texts = texts.str.replace(rf"^(?='*{FORMULA_START})", "'", regex=True)
    return np.array([*texts, ""], object)[codes]
