"""How a cube's model compares with others on the job's samples, as it is kept for the report."""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

import pandas as pd

from chla_cloud.store.ownership import STATE
from chla_cloud.store.places import Place

ASSESSMENT = f"{STATE}/model_assessment.json"


@dataclass(frozen=True, eq=False)
class ModelAssessment:
    """Its tables are empty where `problem` says why there are none.

    Attributes
    ----------
    points
        `measured`, `held_out`, and a column of predictions for each model. The job's comes first.
    models, statistics
        The models' errors, and a summary of the measurements.
    spectra
        The matchups' bands and `chla`.
    shares, explained
        SHAP values, and the reflectance of their rows.
    split
        The rows that were held out together, in words.
    held_out
        Whether the job's model was scored on rows that it was not fitted to.
    matching
        What became of the samples, unless they came with their reflectance.
    """

    points: pd.DataFrame = field(default_factory=pd.DataFrame)
    models: pd.DataFrame = field(default_factory=pd.DataFrame)
    statistics: pd.DataFrame = field(default_factory=pd.DataFrame)
    spectra: pd.DataFrame = field(default_factory=pd.DataFrame)
    shares: pd.DataFrame = field(default_factory=pd.DataFrame)
    explained: pd.DataFrame = field(default_factory=pd.DataFrame)
    split: str = ""
    held_out: bool = False
    matching: dict[str, Any] | None = None
    note: str = ""
    problem: str = ""

    def to_bytes(self) -> bytes:
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        tables = {
            name: part.to_dict("list") for name, part in parts.items() if isinstance(part, pd.DataFrame)
        }
        facts = {name: part for name, part in parts.items() if name not in tables}
        return json.dumps({"tables": tables, "facts": facts}).encode()

    @classmethod
    def read(cls, folder: Place) -> Self | None:
        """None for a job without samples, and where the file is missing or damaged."""
        try:
            stored = json.loads((folder / ASSESSMENT).read() or b"")
        except ValueError:
            return None
        tables = {name: pd.DataFrame(columns) for name, columns in stored["tables"].items()}
        return cls(**tables, **stored["facts"])
