"""What the reader made of the sample files: the columns that it used, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Account:
    """Filled in while the files are read."""

    columns: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # table, role, headers
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by the first reason that applied
    skipped: dict[str, str] = field(default_factory=dict)  # sheets and layers, with the reason

    def describe_left_out(self) -> str:
        return ", ".join(f"{count} ({reason})" for reason, count in (+self.left_out).most_common()) or "none"

    def describe(self) -> str:
        """Lines for the user. Tables of one layout share a line."""
        tables: dict[str, list[str]] = {}
        for name, roles in self.columns.items():
            used = "; ".join(f"{role}: {', '.join(headers)}" for role, headers in roles.items())
            tables.setdefault(used, []).append(name)
        lines = [f"Rows left out: {self.describe_left_out()}."]
        for used, (name, *others) in tables.items():
            more = f" and {len(others)} more" if others else ""
            lines.append(f"Columns used in {name}{more}: {used}.")
        lines += [f"Skipped {name}. {reason}" for name, reason in self.skipped.items()]
        return "\n".join(lines)
