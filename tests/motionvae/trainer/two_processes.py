"""Train a small VAE, controller and zoo model, and save the weights as this process has them.

Usage: two_processes.py DATA DIRECTORY stop|resume|finish
"""

import contextlib
import os
import sys
from dataclasses import replace
from pathlib import Path

from safetensors.torch import save_file

import generative_zoo as zoo
from envs import train_controller
from generative_zoo.data.image_sets import generate_shapes
from motionvae import Recipe, RunOptions, train
from motionvae.options import ControllerRecipe
from motionvae.trainer import checkpoints, loop
from motionvae.trainer.context import TrainingContext

RANK = os.environ.get("RANK", "0")
OPTIONS = RunOptions(quiet=True, device="cpu")
MODEL_RECIPE = Recipe(steps=2, epochs=2, batch=8, hidden=8, encoder_hidden=8, latent=4, rollout=2)
CONTROLLER_RECIPE = ControllerRecipe(steps=1, characters=4, horizon=4, hidden=8)
ZOO_RECIPE = zoo.VAERecipe(steps=2, batch=8, hidden=8)


def record_checkpoint_writers(directory):
    """Create the file `writer<rank>` in `directory` whenever this process writes a checkpoint."""
    write_tensors = checkpoints.write_tensors

    def record_and_write(*arguments):
        (directory / f"writer{RANK}").touch()
        write_tensors(*arguments)

    checkpoints.write_tensors = record_and_write


def exit_before_second_epoch():
    reseed = TrainingContext.reseed

    def exit_or_reseed(context, epoch):
        if epoch == 2:
            context.barrier()
            os._exit(0)
        reseed(context, epoch)

    TrainingContext.reseed = exit_or_reseed


def main(data, directory, mode):
    # At full precision, only the order of sums differs between one process and two.
    loop.use_reduced_matmul_precision = contextlib.nullcontext
    record_checkpoint_writers(directory)
    if mode == "stop":
        exit_before_second_epoch()
    character_directory = directory / "character"
    model_options = replace(OPTIONS, resume=mode == "resume")
    models = {
        "model": train(data, character_directory, MODEL_RECIPE, model_options).model,
        "controller": train_controller(character_directory, "joystick", CONTROLLER_RECIPE, OPTIONS),
        "zoo": zoo.train(ZOO_RECIPE, generate_shapes(64), directory / "vae", OPTIONS),
    }
    weights = {
        f"{model_name}.{name}": parameter.detach()
        for model_name, model in models.items()
        for name, parameter in model.named_parameters()
    }
    save_file(weights, directory / f"rank{RANK}.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
