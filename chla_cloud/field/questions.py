"""All that the reader needs from the user, gathered so that it is asked once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from chla_cloud.errors import InputError

MOST_SHOWN = 20


class Questions:
    def __init__(self) -> None:
        self.tables: dict[str, list[str]] = defaultdict(list)  # for each question, the tables that raise it
        self.codes: dict[str, Counter[str]] = defaultdict(Counter)  # for each column, its unknown codes

    def ask(self, table: str, question: str) -> None:
        if table not in self.tables[question]:
            self.tables[question].append(table)

    def ask_about_codes(self, codes: pd.Series) -> None:
        if len(codes):
            self.codes[str(codes.name)].update(codes.str.normalize("NFC"))

    @contextmanager
    def about(self, table: str) -> Iterator[None]:
        """Keep an InputError for later, so that the reading can go on to find the others."""
        try:
            yield
        except InputError as error:
            self.ask(table, str(error))

    def stop_if_any(self) -> None:
        lines = []
        previous = ""
        for question, (name, *others) in list(self.tables.items())[:MOST_SHOWN]:
            where = f"{name} and {len(others)} more" if others else name
            lines.append(question if where in ("", previous) else f"{where}: {question}")
            previous = where
        for column, counts in self.codes.items():
            listed = ", ".join(f"'{code}' ({_rows(count)})" for code, count in counts.most_common(MOST_SHOWN))
            more = f", and {len(counts) - MOST_SHOWN} more" if len(counts) > MOST_SHOWN else ""
            lines.append(f"Column '{column}' holds codes whose meaning is not known: {listed}{more}.")
        if self.codes:
            column, counts = next(iter(self.codes.items()))
            lines.append(
                "Under `samples`, list each code as good, bad, below (the detection limit) or above (the range), "
                f"like `flags: {{bad: ['{next(iter(counts))}']}}`. If a column says nothing about the result, "
                f"add `ignore: ['{column}']`."
            )
        if lines:
            raise InputError("\n".join(lines))


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"
