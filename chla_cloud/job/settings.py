"""Reading the YAML files that users type, with errors that name the key."""

import re
import textwrap
from pathlib import Path
from typing import Any

import pydantic
import yaml

from chla_cloud.errors import InputError, redact, suggest

MAX_BYTES = 1_000_000
MAX_VALUES = 30_000
MAX_DEPTH = 20


def key_name(key: object) -> str:
    return re.sub(r"[ -]", "_", str(key).strip().lower())


class Settings(pydantic.BaseModel):
    """Frozen settings that refuse unknown keys. A key left empty takes its default."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {}
        for key, value in given.items():
            name = key_name(key)
            if name not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(name, cls.model_fields)}")
            if name in values:
                raise ValueError(f"'{name}' is given twice. Keep one.")
            values[name] = value
        return {name: value for name, value in values.items() if value is not None}


def explain(error: pydantic.ValidationError) -> str:
    """Pydantic's findings as plain sentences."""
    sentences = []
    for finding in error.errors():
        key = ".".join(part for part in finding["loc"] if isinstance(part, str))
        if finding["type"] == "missing":
            sentences.append(f"'{key}' is missing. Add it.")
        elif finding["type"] == "value_error":
            sentences.append((f"{key}: " if key else "") + str(finding["ctx"]["error"]))
        else:
            given = textwrap.shorten(redact(repr(finding["input"])), 200)
            sentences.append(f"{key}: {finding['msg'].replace('Input ', '')}, not {given}.")
    return redact(" ".join(list(dict.fromkeys(sentences))[:20]))


class _TooLargeError(Exception):
    """Says how a file passes a limit."""


class _Loader(yaml.SafeLoader):
    """Keeps as text what YAML would misread, and refuses repeated keys and files that swell without end."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.depth = 0
        self.values = 0
        self.sizes: dict[int, int] = {}  # the values in each finished node, with aliases written out

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias, before = self.check_event(yaml.AliasEvent), self.values
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _TooLargeError(f"is nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias:
            self.values += self.sizes.get(id(node), MAX_VALUES)  # an unfinished node holds itself
        else:
            self.values += 1
            self.sizes[id(node)] = self.values - before
        if self.values > MAX_VALUES:
            raise _TooLargeError(
                f"holds more than {MAX_VALUES:,} values, with its aliases (*name) written out"
            )
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key is a list or a mapping", key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is given twice", key.start_mark)
            seen.add(key.value)
        return node

    def construct_if_plain(self, node: yaml.ScalarNode) -> object:
        """YAML reads -0500 as octal, +8:00 as 480 and NO as false. As text, each field reads them its own way."""
        text = self.construct_scalar(node)
        if re.fullmatch(r"[-+]?(0|[1-9][\d_]{0,30})", text):
            return int(text.replace("_", ""))
        if re.fullmatch(r"[-+]?(\d[\d_]*\.\d*|\.\d+)([eE][-+]\d+)?", text):
            return float(text.replace("_", ""))
        return {"true": True, "false": False}.get(text.lower(), text)


for _kind in ("bool", "float", "int", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_if_plain)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _TooLargeError(f"is larger than {MAX_BYTES // 10**6} MB")
        content = yaml.load(path.read_bytes(), _Loader)
    except _TooLargeError as error:
        raise InputError(f"{path} {error}. Check that it is the file of settings that you meant.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Write one 'key: value' a line, "
            "with plain spaces: no tabs, and none of the no-break spaces that pasted text may hold."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. Write one 'key: value' a line.")
    return content
