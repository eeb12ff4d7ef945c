"""The job: what to map, validated once."""

import os
import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator

from chla_cloud.display import html_summary
from chla_cloud.errors import InputError
from chla_cloud.job.dates import SEASONS, parse_day
from chla_cloud.job.paths import LocalPath, beside_job
from chla_cloud.job.sample_settings import MatchupSettings, SampleSettings
from chla_cloud.job.sensors import SENSORS, sensor_named
from chla_cloud.job.settings import Settings, explain, key_name, read_yaml
from chla_cloud.job.zones import ZoneSettings
from chla_cloud.store.places import Place, place_of

PROVIDER_FILES = Path(__file__).parents[1] / "catalogs"
LOOSE_DAY = r"\d{1,4}([-/.]\d\d?[-/.]\d{1,4})|\d{8}|\d\d? \w+ \d{4}|\w+ \d\d?,? \d{4}"


def _name_or_path(value: Any, info: ValidationInfo) -> str:
    """Names and URLs stay as they are; what has a suffix or a folder is a file beside the job."""
    text = str(value).strip()
    if "://" in text:
        return text
    return str(beside_job(text, info)) if re.search(r"[./\\]", text) else text.lower()


def _catalog(value: Any, info: ValidationInfo) -> str:
    """A bare word is a folder, if there is one and no provider has its name."""
    named = _name_or_path(value, info)
    is_provider = "://" in named or (PROVIDER_FILES / f"{named}.yaml").exists()
    return str(folder) if not is_provider and (folder := beside_job(str(value), info)).is_dir() else named


def _folder_or_bucket(output: Any, info: ValidationInfo) -> str | Path:
    return str(place_of(output.strip())) if "://" in str(output) else beside_job(output, info)


def _ids_and_days(entries: Any) -> tuple[str, ...]:
    listed = entries if isinstance(entries, list | tuple) else [entries]
    return tuple(
        str(parse_day(entry) if isinstance(entry, date) or re.fullmatch(LOOSE_DAY, str(entry)) else entry)
        for entry in listed
    )


NameOrPath = Annotated[str, BeforeValidator(_name_or_path)]
IdsAndDays = Annotated[tuple[str, ...], BeforeValidator(_ids_and_days)]
Month = Annotated[int, Field(ge=1, le=12)]


class SceneSettings(Settings):
    include: IdsAndDays | None = None
    exclude: IdsAndDays = ()
    max_cloud: float = Field(95, ge=0, le=100)

    def allow(self, day: date, item_id: str) -> bool:
        included = self.include is None or not {str(day), item_id}.isdisjoint(self.include)
        return included and not self.forbid(day, item_id)

    def forbid(self, day: date, item_id: str) -> bool:
        return not {str(day), item_id}.isdisjoint(self.exclude)


class MaskSettings(Settings):
    water: LocalPath | None = None
    exclude: LocalPath | None = None
    shore_m: float = Field(60, ge=0, le=2000)
    max_swir: float = Field(0.05, gt=0, le=1)


class TrainingSettings(Settings):
    seed: int = Field(0, ge=0, lt=2**32)
    remove_outliers: bool = False
    screen_features: bool = False
    grid_search: bool = False
    patch_size: Literal[3, 5, 7, 9, 11, 13, 15] = 7
    epochs: int = Field(300, ge=1)


class TrendSettings(Settings):
    method: Annotated[
        Literal["seasonal", "seasonal-independent", "original"], BeforeValidator(lambda m: str(m).lower())
    ] = "seasonal"
    step: Literal["auto", "passes", "monthly", "quarterly", "yearly"] = "auto"
    alpha: float = Field(0.05, gt=0, le=0.5)
    classes: tuple[float, float] = (1, 5)
    stable: float = Field(2, gt=0)

    @field_validator("classes")
    @classmethod
    def _rising(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if not 0 <= limits[0] < limits[1]:
            raise ValueError("give two rising limits in % a year, like [1, 5].")
        return limits


class AnalysisSettings(Settings):
    trend: TrendSettings = TrendSettings()
    seasons: dict[str, Annotated[tuple[Month, ...], Field(min_length=1)]] = Field(SEASONS, min_length=1)
    bloom: float = Field(10, gt=0)
    fill: bool = False


class Job(AnalysisSettings):
    """One sensor family, one grid and one model. `Job.load` reads it from a file.

    >>> job = Job(area=[113.8, 22.1, 114.5, 22.6], dates=[2017, 2026], sensor="Landsat 8", output="out")
    >>> job.sensor, job.pixel_size, str(job.last_day)
    ('landsat', 30, '2026-12-31')
    """

    area: Path | tuple[float, float, float, float]
    dates: tuple[date, date | None]
    sensor: Annotated[str, BeforeValidator(lambda name: sensor_named(name).name)]
    output: Annotated[str | Path, PlainValidator(_folder_or_bucket)]
    catalog: Annotated[str, BeforeValidator(_catalog)] = "planetary-computer"
    resolution: float | None = Field(None, ge=5)
    samples: Annotated[
        SampleSettings | None,
        BeforeValidator(lambda given: given if isinstance(given, dict | None) else {"path": given}),
    ] = None
    model: NameOrPath = "auto"
    zones: ZoneSettings | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    cluster: str = "local"
    workers: int = Field(8, ge=1)
    scenes: SceneSettings = SceneSettings()
    mask: MaskSettings = MaskSettings()
    matchup: MatchupSettings = MatchupSettings()
    training: TrainingSettings = TrainingSettings()

    def __init__(self, /, **settings: Any) -> None:
        self._validate(settings, Path.cwd(), "The job")

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def load(cls, path: str | os.PathLike[str], /, **changes: Any) -> Self:
        """Read a job file. `changes` take the place of its keys. Paths in both are relative to the file."""
        job = cls.__new__(cls)
        written = {key: value for key, value in read_yaml(Path(path)).items() if key_name(key) not in changes}
        job._validate(written | changes, Path(path).resolve().parent, str(path))
        return job

    def _validate(self, settings: dict[str, Any], folder: Path, source: str) -> None:
        try:
            self.__pydantic_validator__.validate_python(
                settings, self_instance=self, context={"folder": folder}
            )
        except pydantic.ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from None

    def _repr_html_(self) -> str:
        changed = self.model_dump(mode="json", exclude_defaults=True)
        usual = {
            "area": self.area,
            "dates": f"{self.first_day} to {self.dates[1] or 'today'}",
            "resolution": f"{self.pixel_size:g} m",
            "catalog": self.catalog,
            "model": self.model,
            "samples": ", ".join(map(str, self.samples.path)) if self.samples else "none",
        }
        return html_summary(
            f"A {self.sensor} job",
            usual | {key: changed[key] for key in changed if key not in (*usual, "sensor")},
        )

    @property
    def folder(self) -> Place:
        return place_of(self.output)

    @property
    def pixel_size(self) -> float:
        return self.resolution or SENSORS[self.sensor].resolution

    @property
    def first_day(self) -> date:
        return self.dates[0]

    @property
    def last_day(self) -> date:
        return self.dates[1] or datetime.now(UTC).date()

    @field_validator("area", mode="before")
    @classmethod
    def _file_or_box(cls, area: Any, info: ValidationInfo) -> Any:
        if isinstance(area, str) and re.fullmatch(r"[-+\d.,;\s()]+", area):
            area = re.findall(r"[-+\d.]+", area)
        if isinstance(area, str | os.PathLike):
            return beside_job(area, info)
        order = "[west, south, east, north] in degrees, longitude first"
        try:
            west, south, east, north = (float(str(edge).replace("\N{MINUS SIGN}", "-")) for edge in area)
        except (TypeError, ValueError):
            raise ValueError(f"give a vector file or four numbers with decimal points, {order}.") from None
        if not (abs(west) <= 180 and abs(east) <= 180 and abs(south) <= 90 and abs(north) <= 90):
            if max(abs(west), abs(east)) <= 90 and max(abs(south), abs(north)) <= 180:
                raise ValueError(
                    f"latitude and longitude look swapped. Give {order}: {[south, west, north, east]}."
                )
            raise ValueError(f"{[west, south, east, north]} is not on the globe. Give {order}.")
        if west >= east or south >= north:
            raise ValueError(
                f"west must be less than east, and south less than north: some are swapped. Give {order}; "
                "split an area that crosses 180° into two jobs."
            )
        return west, south, east, north

    @field_validator("dates", mode="before")
    @classmethod
    def _first_and_last(cls, dates: Any) -> tuple[date, date | None]:
        given = list(dates) if isinstance(dates, list | tuple) else [dates]
        if len(given) not in (1, 2):
            raise ValueError("give [first, last], or the first day alone to map until today.")
        first = parse_day(given[0])
        open_ended = len(given) == 1 or str(given[1]).lower() in ("none", "today", "now")
        last = None if open_ended else parse_day(given[1], end=True)
        if last and last < first:
            raise ValueError(f"the last day, {last}, is before the first, {first}. Swap them.")
        if first.year < 1970:
            raise ValueError(f"{first} is long before the first scenes (2013). Start later.")
        return first, last
