"""Reading model files: arrays and JSON in one safetensors file."""

import json
import os
from pathlib import Path

import safetensors.numpy

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.cnn.convolutional import Convolutional
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import BoostedTrees, Estimator, Forest, Network, SupportVectors
from chla_cloud.models.model import FORMAT_VERSION, METADATA_KEY, Model
from chla_cloud.models.studies.published import ALGORITHMS, CHLA_RANGE, Published
from chla_cloud.store.places import place_of

GENERAL_MODELS = Path(__file__).parent / "general"
ESTIMATORS: dict[str, type[Estimator]] = {
    kind.name: kind for kind in (BoostedTrees, Forest, SupportVectors, Network, Published, Convolutional)
}


def load_model(source: str | os.PathLike[str], *, sensor: str | None = None) -> Model:
    """A model file, or with `sensor` the shipped "general" model or a published algorithm.

    >>> load_model("general", sensor="landsat").calibrated
    False
    """
    family = sensor_named(sensor).name if sensor else None
    path = source
    if source in ("general", *ALGORITHMS):
        if not family:
            raise InputError(f"Say which sensor '{source}' is for: sensor='sentinel-2' or sensor='landsat'.")
        if source != "general":
            return Model(str(source), Published.named(str(source), family), CHLA_RANGE, calibrated=False)
        path = GENERAL_MODELS / f"{family}.safetensors"
    try:
        content = place_of(path).read()
    except OSError as error:
        raise InputError(
            f"Cannot read the model '{source}': {error.strerror}. Give the path of a model file."
        ) from None
    if content is None:
        named = "" if Path(path).suffix else f" {suggest(str(source), ['general', *ALGORITHMS])}"
        raise InputError(
            f"Cannot read the model '{source}': no such file. Give the path of a model file.{named}"
        )
    model = model_from_bytes(content, str(path))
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
        domain = [arrays.pop(key) for name in Domain._fields if (key := f"domain.{name}") in arrays]
        estimator = ESTIMATORS[settings.pop("name")].from_parts(settings, arrays)
        if domain and domain[1].shape != (len(estimator.bands),) * 2:
            raise ValueError("its training range does not fit its bands")
        pairs = {name: tuple(value) for name, value in described.items() if isinstance(value, list)}
        return Model(estimator=estimator, domain=Domain(*domain) if domain else None, **described | pairs)
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is damaged or is not a chla-cloud model ({error}). Save it again with model.save()."
        ) from None
