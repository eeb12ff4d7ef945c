"""The model files in an output. None is ever lost: what `model.safetensors` held stays in `trained_models`."""

from contextlib import suppress

from chla_cloud.errors import InputError
from chla_cloud.models.model import Model
from chla_cloud.models.model_files import model_from_bytes
from chla_cloud.store.output import Output
from chla_cloud.store.places import Place
from chla_cloud.store.zarr_layout import CUBE

MODEL_FILE, TRAINED_MODELS = "model.safetensors", "trained_models"


def save_trained_model(output: Output, model: Model) -> Place:
    """Save a model under a name of its own. It is also `model.safetensors` while no other model is."""
    name = _shelve(output, model)
    if not (output.folder / MODEL_FILE).exists() and not (output.folder / CUBE).exists():
        output.write(MODEL_FILE, model.to_bytes())
    return output.folder / name


def save_cube_model(output: Output, model: Model) -> None:
    """Make `model.safetensors` the model that the cube was mapped with."""
    earlier = _read(output.folder / MODEL_FILE)
    if earlier and earlier.digest != model.digest:
        _shelve(output, earlier)
    output.write(MODEL_FILE, model.to_bytes())


def find_trained_model(folder: Place, trained_as: str) -> Model | None:
    """A saved model that was trained on the same matchups in the same way."""
    shelf = folder / TRAINED_MODELS
    for name in sorted(shelf.sizes()):
        model = _read(shelf / name) if name.endswith(".safetensors") else None
        if model and model.trained_as == trained_as:
            return model
    return None


def _shelve(output: Output, model: Model) -> str:
    name = f"{TRAINED_MODELS}/{model.kind}-{model.digest[:8]}.safetensors"
    output.write(name, model.to_bytes())
    return name


def _read(file: Place) -> Model | None:
    with suppress(InputError):
        return model_from_bytes(file.read() or b"", str(file))
    return None
