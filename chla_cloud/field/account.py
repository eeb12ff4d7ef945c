"""What the reader made of the sample files: the columns that it used, and the rows that it left out."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Account:
    """Filled in while the files are read."""

    columns: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # table, role, headers
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by the first reason that applied

    def describe_left_out(self) -> str:
        return ", ".join(f"{count} ({reason})" for reason, count in (+self.left_out).most_common()) or "none"
