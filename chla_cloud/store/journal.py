"""The list of steps that a change takes, written before the first of them so that any run can finish it."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from chla_cloud.store.places import Place

JOURNAL = ".journal.json"


class Step(NamedTuple):
    """Each may be taken again without harm. Names are relative to the output folder."""

    # A copy leaves its source readable, and of nothing it makes nothing. A deletion has no source.
    verb: Literal["move", "copy", "delete"]
    source: str
    target: str


def pending_steps(journal: bytes | None) -> list[Step]:
    """A journal is written whole, so one that cannot be read was damaged later. Each product checks its own parts."""
    try:
        return [Step(*step) for step in json.loads(journal or b"")["steps"]]
    except ValueError:
        return []


def carry_out(folder: Place, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
    for step in steps:
        if step.source:
            (folder / step.source).sync()
    _note(folder, steps, confirm)
    for verb, source, target in steps:
        staged = folder / source
        if verb == "move":
            staged.move_to(folder / target, confirm)
        elif verb == "copy":
            staged.copy_to(folder / target, confirm)
        else:
            confirm()
            (folder / target).delete()
    for parent in {(folder / step.target).parent for step in steps}:
        parent.sync_names()
    _note(folder, [], confirm)


def _note(folder: Place, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
    confirm()
    # The token tells a reader that something changed while it read.
    content = {"format_version": 1, "token": os.urandom(8).hex(), "steps": steps}
    (folder / JOURNAL).write(json.dumps(content).encode(), durable=True)
