"""Providers: where to search, and how their files are reached. One YAML file each."""

from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Literal

import pydantic
from pydantic import BeforeValidator, Field

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.job import PROVIDER_FILES
from chla_cloud.job.sensors import sensor_named
from chla_cloud.job.settings import Settings, explain, read_yaml

Names = Annotated[tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
SensorName = Annotated[str, BeforeValidator(lambda name: sensor_named(name).name)]
GdalValue = Annotated[str, BeforeValidator(lambda v: ("NO", "YES")[v] if isinstance(v, bool) else str(v))]


class Storage(Settings):
    """How to open the files whose links start with one of `prefixes`."""

    prefixes: Names = ()
    sign: Literal["planetary-computer"] | None = None
    alternate: str | None = None
    connections: int | None = Field(None, ge=1)  # at a time, from all the workers together
    gdal: dict[str, GdalValue] = Field({}, repr=False)


OPEN_STORAGE = Storage()


class Provider(Settings):
    url: str
    collections: dict[SensorName, Names] = Field({})
    page_size: int = Field(100, ge=1)
    timeout: float = Field(60, gt=0)
    assets: dict[str, str] = Field({})  # band name: asset key, where the key is not a usual one
    band_assets: dict[SensorName, Names] = Field({})  # if given, a search asks for these assets alone
    storage: tuple[Storage, ...] = ()

    def storage_for(self, href: str) -> Storage:
        """Every shipped provider's rules apply, so that a saved search reads like a live one."""
        prefixes, storages = self._storages
        return (
            next(one for one in storages if href.startswith(one.prefixes))
            if href.startswith(prefixes)
            else OPEN_STORAGE
        )

    @cached_property
    def _storages(self) -> tuple[tuple[str, ...], list[Storage]]:
        storages = [
            storage for provider in (self, *shipped_providers().values()) for storage in provider.storage
        ]
        return tuple(prefix for storage in storages for prefix in storage.prefixes), storages


def read_provider(path: Path) -> Provider:
    try:
        provider = Provider.model_validate(read_yaml(path))
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    if "://" in provider.url:
        return provider
    return provider.model_copy(update={"url": str((path.parent / provider.url).resolve())})


@cache
def shipped_providers() -> dict[str, Provider]:
    return {path.stem: read_provider(path) for path in sorted(PROVIDER_FILES.glob("*.yaml"))}


def find_provider(catalog: str) -> Provider:
    """The provider that a job's `catalog` stands for: a name, a provider file, a URL or a static file."""
    shipped = shipped_providers()
    if "://" in catalog:
        known = (provider for provider in shipped.values() if provider.url == catalog.rstrip("/"))
        return next(known, Provider(url=catalog))
    path = Path(catalog)
    if path.is_absolute():
        return read_provider(path) if path.suffix.lower() in (".yaml", ".yml") else Provider(url=catalog)
    name = catalog.replace(" ", "-").replace("_", "-")
    if name not in shipped:
        raise InputError(f"There is no catalog named '{catalog}'. {suggest(name, shipped)}")
    return shipped[name]
