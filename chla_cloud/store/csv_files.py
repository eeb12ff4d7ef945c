"""CSV files for spreadsheets."""

import io

import pandas as pd

from chla_cloud.errors import InputError
from chla_cloud.store.places import Place

FORMULA_START = r"[=+\-@\t\r]"


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A spreadsheet shows its names in any script, and runs none of them as a formula."""
    texts = [name for name in table if pd.api.types.is_string_dtype(table[name].dtype)]
    escape = rf"^(?='*{FORMULA_START})"
    safe = table.assign(
        **{name: table[name].astype("string").str.replace(escape, "'", regex=True) for name in texts}
    )
    return safe.to_csv(index=False, float_format="%.7g").encode("utf-8-sig")


def read_table(file: Place) -> pd.DataFrame:
    """One of our own tables, with the zones' names as they were."""
    content = file.read()
    if content is None:
        raise InputError(f"{file} is missing. `chla analyse` writes it.")
    table = pd.read_csv(io.BytesIO(content), converters={"zone": str}, encoding="utf-8-sig")
    if "zone" in table:
        table["zone"] = table.zone.str.replace(rf"^'(?='*{FORMULA_START})", "", regex=True)
    return table
