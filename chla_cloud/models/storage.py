"""Reading model files: arrays and JSON in one safetensors file."""

import json
import os
from pathlib import Path

import safetensors.numpy

from chla_cloud.errors import InputError, suggest
from chla_cloud.models.estimators import ESTIMATORS
from chla_cloud.models.model import FORMAT_VERSION, METADATA_KEY, Model
from chla_cloud.sensors import sensor_named

GENERAL_MODELS = Path(__file__).parent / "general"


def load_model(source: str | os.PathLike[str], *, sensor: str | None = None) -> Model:
    """A model file, or with `sensor` the shipped "general" model.

    >>> load_model("general", sensor="landsat").calibrated
    False
    """
    family = sensor_named(sensor).name if sensor else None
    path = Path(source)
    if source == "general":
        if not family:
            raise InputError("Say which general model: sensor='sentinel-2' or sensor='landsat'.")
        path = GENERAL_MODELS / f"{family}.safetensors"
    try:
        model = model_from_bytes(path.read_bytes(), str(path))
    except OSError as error:
        named = "" if path.suffix else f" {suggest(str(source), ['general'])}"
        raise InputError(
            f"Cannot read the model '{source}': {error.strerror}. Give the path of a model file.{named}"
        ) from None
    if family:
        model.require_sensor(family, "the job's sensor")
    return model


def model_from_bytes(content: bytes, name: str) -> Model:
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        described = json.loads(header["__metadata__"][METADATA_KEY])
        if described.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{name} was saved by a newer chla-cloud. Upgrade to read it.")
        settings = described.pop("estimator")
        return Model(
            estimator=ESTIMATORS[settings.pop("name")].from_parts(settings, arrays),
            bands=tuple(described.pop("bands")),
            band_ranges=tuple(map(tuple, described.pop("band_ranges"))),
            chla_range=tuple(described.pop("chla_range")),
            **described,
        )
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is damaged or is not a chla-cloud model ({error}). Save it again with model.save()."
        ) from None
