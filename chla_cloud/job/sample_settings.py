"""The job's `samples` and `matchup` keys."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from chla_cloud.job.paths import LocalPath
from chla_cloud.job.settings import Settings


def _zone_text(zone: Any) -> str:
    """YAML reads +8, 5.5 and -1000 as numbers."""
    return f"{zone:+g}" if type(zone) in (int, float) else zone


class SampleSettings(Settings):
    """The arguments of `read_samples`."""

    path: Annotated[
        tuple[LocalPath, ...], BeforeValidator(lambda one: one if isinstance(one, list | tuple) else [one])
    ]
    stations: LocalPath | None = None
    columns: dict[str, int | str] | None = None
    unit: str | None = None
    timezone: Annotated[str, BeforeValidator(_zone_text)] | None = None
    dayfirst: bool | None = None
    max_depth: float = Field(2, ge=0)


class MatchupSettings(Settings):
    hours: float = Field(3, ge=0, le=720)
    days: int = Field(1, ge=0, le=30)
    box: Literal[1, 3, 5, 7, 9] = 3
    min_valid: int | None = Field(None, ge=1)
    max_cv: float = Field(0.15, gt=0)
    reading: Literal["nearest", "night"] = "nearest"

    @property
    def least_valid(self) -> int:
        return self.min_valid or self.box**2 // 2 + 1

    @pydantic.model_validator(mode="after")
    def _fits_the_box(self) -> Self:
        if self.least_valid > self.box**2:
            raise ValueError(f"a box of {self.box} holds only {self.box**2} pixels. Lower min_valid.")
        return self
