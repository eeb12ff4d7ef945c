"""Reading the YAML files that users type, with errors that name the key."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pydantic
import yaml

from chla_cloud.errors import InputError, redact, suggest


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
            sentences.append(f"{key}: {finding['msg'].replace('Input ', '')}, not {finding['input']!r}.")
    return redact(" ".join(sentences))


class _Loader(yaml.SafeLoader):
    """Leaves dates as text for the field to parse, and refuses repeated keys, of which YAML keeps one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is given twice", key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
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
