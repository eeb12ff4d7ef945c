"""The list of steps that a change takes, written before the first of them so that any run can finish it."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from chla_cloud.store.places import Place

JOURNAL = ".journal.json"


class Step(NamedTuple):
    """Each may be taken again without harm. Names are relative to the output folder."""

    verb: Literal["move", "copy"]  # a copy leaves its source readable, and of nothing it makes nothing
    source: str
    target: str


def pending_steps(journal: bytes | None) -> list[Step]:
    return [Step(*step) for step in json.loads(journal)["steps"]] if journal else []


def carry_out(folder: Place, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
    _note(folder, steps, confirm)
    for verb, source, target in steps:
        staged: Any = folder / source
        (staged.move_to if verb == "move" else staged.copy_to)(folder / target, confirm)
    _note(folder, [], confirm)


def _note(folder: Place, steps: Sequence[Step], confirm: Callable[[], None]) -> None:
    confirm()
    # The token tells a reader that something changed while it read.
    content = {"format_version": 1, "token": os.urandom(8).hex(), "steps": steps}
    (folder / JOURNAL).write(json.dumps(content).encode())
