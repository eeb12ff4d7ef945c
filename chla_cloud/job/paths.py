"""Paths in a job file, which are relative to that file."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo


def beside_job(path: Any, info: ValidationInfo) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"expected a path, not {path!r}. Put it in quotes if it is one.")
    if "://" in str(path):
        raise ValueError("expected a path on this computer, not a URL.")
    folder = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(str(path).strip().replace("\\", "/")).expanduser()).resolve()


LocalPath = Annotated[Path, BeforeValidator(beside_job)]
