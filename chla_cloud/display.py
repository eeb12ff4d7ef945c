"""The summaries that a notebook shows."""

from collections.abc import Mapping
from html import escape

from chla_cloud.errors import redact

LEFT = 'style="text-align: left"'


def html_summary(title: str, facts: Mapping[str, object]) -> str:
    """A small table, without the facts that are empty. Users' text stays text, and tokens are dropped."""
    rows = "".join(
        f"<tr><th {LEFT}>{escape(name)}</th><td {LEFT}>{escape(redact(fact))}</td></tr>"
        for name, fact in facts.items()
        if fact not in (None, "")
    )
    return f"<b>{escape(title)}</b><table>{rows}</table>"
