"""Saving and loading zoo models."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from generative_zoo.directory import WEIGHTS_FILE, check_weights_file
from generative_zoo.models.base import SerializableModel
from generative_zoo.models.dcgan import DCGAN
from generative_zoo.models.gan import GAN
from generative_zoo.models.stylist import Stylist
from generative_zoo.models.vae import VAE
from mocap.errors import require, wrap_read_errors
from mocap.io.files import check_output
from motionvae.options import restore_tuples
from motionvae.storage.migrations import ZOO_MODEL
from motionvae.storage.tensor_files import read_tensors, write_tensors

MODEL_CLASSES: dict[str, type[SerializableModel]] = {
    model_class.kind: model_class for model_class in (GAN, DCGAN, VAE, Stylist)
}


def save(model: SerializableModel, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write `model` into `folder`. An existing model is replaced only with `overwrite`."""
    path = Path(folder, WEIGHTS_FILE)
    check_weights_file(Path(folder))
    check_output(path, overwrite)
    header = {
        "kind": model.kind,
        "recipe": asdict(model.recipe),
        "sizes": model.sizes,
        "about": model.metadata,
    }
    write_tensors(path, ZOO_MODEL, model.state_dict(), header)


def load(folder: str | Path) -> Any:
    """Load the model in `folder`, in evaluation mode. Its class is one of MODEL_CLASSES."""
    path = Path(folder, WEIGHTS_FILE)
    require(path.exists(), f"{folder}: not a zoo model: it has no {WEIGHTS_FILE}")
    state_dict, header = read_tensors(path, ZOO_MODEL)
    with wrap_read_errors(folder, "zoo model"):
        model_class = MODEL_CLASSES[header["kind"]]
        recipe = model_class.recipe_type(**restore_tuples(header["recipe"]))
        model = model_class(recipe, **header["sizes"])
        model.load_state_dict(state_dict)
        model.metadata = header["about"]
    return model.eval()
