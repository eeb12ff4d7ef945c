"""What the user says of exported imagery, where its files do not."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from chla_cloud.errors import InputError
from chla_cloud.job.sensors import Sensor, sensor_named


class OptionNeeded(InputError):
    """An option of `chla catalog` is missing, or the files contradict it."""


@dataclass(frozen=True)
class ExportOptions:
    sensor: Sensor | None = None
    bands: tuple[str, ...] = ()
    scale: float | None = None
    offset: float | Literal["auto"] | None = None
    day_first: bool | None = None

    @classmethod
    def parse(
        cls,
        sensor: str | None,
        bands: str,
        scale: float | None,
        offset: str | None,
        day_first: bool | None = None,
    ) -> Self:
        """From the command's options, as they were typed."""
        if scale is not None and not 0 < scale < 4:
            raise InputError(
                f"The stored values are multiplied by --scale, like 0.0001; {scale:g} cannot be right."
            )
        labels = tuple(re.findall(r"[^,;\s]+", bands))
        return cls(sensor_named(sensor) if sensor else None, labels, scale, _offset(offset), day_first)


def _offset(text: str | None) -> float | Literal["auto"] | None:
    word = (text or "").strip().lower().replace("\N{MINUS SIGN}", "-").replace(",", ".")
    if word == "auto":
        return "auto"
    if word and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", word):
        raise InputError(f"--offset is a number, like -0.1, or auto; not '{text}'.")
    return float(word) if word else None
