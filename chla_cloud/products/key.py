"""What a product was made from, and whether the stored one is still what the job asks for."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from chla_cloud.store.output import Output
from chla_cloud.store.places import Place

KEYS = ".state/keys"
LONGEST_VALUES = 62  # characters, of an old and a new value together; longer ones are digests


class State(NamedTuple):
    """How a stored product stands. The reasons are phrases for the user, like "bloom (from 10 to 5)"."""

    condition: Literal["missing", "stale", "done", "unknown"]
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Key:
    """All that a product depends on. The names are shown to users, and the values are JSON's.

    >>> old = Key(method=1, settings={"bloom": 10}, inputs={"the zones": digest_of("Erie")})
    >>> Key(method=1, settings={"bloom": 5}, inputs={"the zones": digest_of("Huron")}).differences(old)
    ['bloom (from 10 to 5)', 'the zones']
    """

    method: int  # raised whenever the same inputs would give another result
    settings: Mapping[str, object] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)  # a digest or a version of each

    def __post_init__(self) -> None:
        # As they will be read back: tuples become lists, and dates text.
        object.__setattr__(self, "settings", json.loads(json.dumps(dict(self.settings), default=str)))

    @property
    def digest(self) -> str:
        """For the `inputs` of the products that are made from this one."""
        return digest_of(self.method, self.settings, dict(self.inputs))

    def differences(self, stored: "Key") -> list[str]:
        changed = []
        if self.method != stored.method:
            changed.append(f"the method (from version {stored.method} to {self.method})")
        for name in {**self.settings, **stored.settings}:
            old, new = stored.settings.get(name), self.settings.get(name)
            if old == new:
                continue
            if len(f"{old}{new}") <= LONGEST_VALUES:
                changed.append(f"{name} (from {old} to {new})")
            else:
                changed.append(name)
        names = {**self.inputs, **stored.inputs}
        return changed + [name for name in names if self.inputs.get(name) != stored.inputs.get(name)]


def digest_of(*values: object) -> str:
    """A short name for JSON values, dates and text."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


def stored_key(folder: Place, product: str) -> Key | None:
    """None if the product was never finished, or its key is damaged."""
    try:
        stored = json.loads((folder / f"{KEYS}/{product}.json").read() or b"")
        return Key(stored["method"], stored["settings"], stored["inputs"])
    except (ValueError, KeyError, TypeError):
        return None


def state_by_key(folder: Place, product: str, key: Key, names: Iterable[str]) -> State:
    """The state of a product that is made whole, and consists of these files and folders."""
    present = {name: (folder / name).exists() for name in names}
    if present and not any(present.values()):
        return State("missing")
    stored = stored_key(folder, product)
    reasons = key.differences(stored) if stored else ["it is unfinished, or from an earlier version"]
    reasons += [f"{name} is missing" for name, exists in present.items() if not exists]
    return State("stale", tuple(reasons)) if reasons else State("done")


@contextmanager
def making(output: Output, product: str, key: Key) -> Iterator[None]:
    """Replace a product's files within this. It has no key meanwhile, so a run that dies leaves it stale."""
    name = f"{KEYS}/{product}.json"
    output.delete(name)
    yield
    stored = {"format_version": 1, "method": key.method, "settings": key.settings, "inputs": dict(key.inputs)}
    output.write(name, json.dumps(stored).encode())
