"""Reading model files: arrays and JSON in one safetensors file."""

import json
import math
import os
from pathlib import Path
from typing import Any

import safetensors.numpy

from chla_cloud.errors import InputError, suggest
from chla_cloud.job.sensors import sensor_named
from chla_cloud.models.cnn.convolutional import Convolutional
from chla_cloud.models.domain import Domain
from chla_cloud.models.estimators import BoostedTrees, Estimator, Forest, Network, SupportVectors
from chla_cloud.models.guards import Guards
from chla_cloud.models.model import FORMAT_VERSION, METADATA_KEY, Model
from chla_cloud.models.studies.published import ALGORITHMS, CHLA_RANGE, Published
from chla_cloud.models.validation import Validation
from chla_cloud.stats.levels import Levels
from chla_cloud.stats.response import Response
from chla_cloud.store.places import place_of

GENERAL_MODELS = Path(__file__).parent / "general"
FORMAT_1_FACTS = ("samples", "credit", "simulated", "trained_as")
ESTIMATORS: dict[str, type[Estimator]] = {
    kind.name: kind for kind in (BoostedTrees, Forest, SupportVectors, Network, Published, Convolutional)
}


def load_model(source: str | os.PathLike[str], *, sensor: str | None = None) -> Model:
    """Read a model file, the shipped general model, or a published algorithm.

    Parameters
    ----------
    source : str or path
        A file that `Model.save` or a job wrote, on disk or in a bucket; ``"general"``; or one of
        ``"oc2"``, ``"oc3"``, ``"ndci"``, ``"moses"``, ``"gilerson"`` and ``"gons"``. Reading a file
        runs no code from it.
    sensor : str, optional
        ``"sentinel-2"`` or ``"landsat"``. A named model needs it, and a file for the other is refused.

    Examples
    --------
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
        version = described.pop("format_version")
        if version > FORMAT_VERSION:
            raise InputError(f"{name} was saved by a newer chla-cloud. Upgrade to read it.")
        settings = described.pop("estimator")
        domain = [arrays.pop(key) for name in Domain._fields if (key := f"domain.{name}") in arrays]
        estimator = ESTIMATORS[settings.pop("name")].from_parts(settings, arrays)
        if domain and domain[1].shape != (len(estimator.bands),) * 2:
            raise ValueError("its training range does not fit its bands")
        described = _with_tuples(described)
        described = _from_format_1(described) if version == 1 else _typed(described)
        model = Model(estimator=estimator, domain=Domain(*domain) if domain else None, **described)
        vars(model)["content"] = content
        return model
    except InputError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} is damaged or is not a chla-cloud model ({error}). Save it again with model.save()."
        ) from None


def _with_tuples(described: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in described.items()}


def _typed(described: dict[str, Any]) -> dict[str, Any]:
    response, levels = described["response"], described["levels"]
    return described | {
        "validation": Validation(**described["validation"]),
        "guards": Guards(**_with_tuples(described["guards"])),
        "response": response and Response(**_with_tuples(response)),
        "levels": levels and Levels(**_with_tuples(levels)),
    }


def _from_format_1(described: dict[str, Any]) -> dict[str, Any]:
    about = described.pop("about", {})
    typed = {name: about[name] for name in FORMAT_1_FACTS if name in about}
    if described["kind"] == "general":
        typed["guards"] = Guards(least_contrast=0.6)
    validation = Validation(**described.get("validation", {}))
    return (
        described
        | typed
        | {
            "validation": validation,
            "response": _response_of(validation),
            "levels": _levels_of(described.get("interval")),
        }
    )


def _response_of(validation: Validation) -> Response | None:
    """Format 1 holds the slope over all samples and the correlation in time. The response is at most either."""
    if not validation or validation.skill_in_time is None:
        return None
    correlation, dates = validation.skill_in_time, max(validation.n // 3, 1)
    slope, unexplained = min(validation.slope, correlation), math.sqrt(max(1 - correlation**2, 0))
    return Response(
        slope=slope,
        error=abs(slope) * unexplained / max(abs(correlation), 0.01) / math.sqrt(dates),
        spread=abs(slope) * unexplained,
        correlation=correlation,
        dates=dates,
        samples=validation.n,
    )


def _levels_of(interval: tuple[float, float] | None) -> Levels | None:
    """The lognormal scatter that has this 90% interval."""
    if not interval:
        return None
    low, high = interval
    spread = math.log(high / low) / (2 * 1.645)
    return Levels(factor=math.sqrt(low * high) * math.exp(spread**2 / 2), spread=spread)
