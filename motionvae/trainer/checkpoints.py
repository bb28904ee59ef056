"""Checkpoints: a training module's state, its optimisers' state and its log, in one file.

Tensors are stored as `job/<name>` and `<optimiser index>/<parameter index>/<name>`.
"""

from collections import defaultdict
from pathlib import Path

from torch import Tensor, nn
from torch.optim import Optimizer

from mocap.errors import InputError, format_run_option, wrap_read_errors
from mocap.versioning import Header, describe_first_difference
from motionvae.storage.migrations import CHECKPOINT
from motionvae.storage.tensor_files import read_tensors, write_tensors

MODULE_PREFIX = "job"  # of the training module's tensors; part of the stored format

type StateDict = dict[str, Tensor]


def save_checkpoint(
    path: Path, module: nn.Module, optimizers: list[Optimizer], header: Header
) -> None:
    """Write the state of `module` and `optimizers` to `path`, with `header`."""
    tensors = {f"{MODULE_PREFIX}/{name}": tensor for name, tensor in module.state_dict().items()}
    for optimizer_index, optimizer in enumerate(optimizers):
        for parameter_index, state in optimizer.state_dict()["state"].items():
            for name, tensor in state.items():
                tensors[f"{optimizer_index}/{parameter_index}/{name}"] = tensor
    write_tensors(path, CHECKPOINT, tensors, header)


def restore_checkpoint(
    path: Path, module: nn.Module, optimizers: list[Optimizer], settings: Header
) -> Header:
    """Load the state of `module` and `optimizers` from `path`, and return its header.

    Raises InputError if `settings` differ from the stored ones.
    """
    tensors, header = read_tensors(path, CHECKPOINT)
    with wrap_read_errors(path, "checkpoint"):
        if difference := describe_first_difference(header["settings"], settings):
            raise InputError(
                f"{difference}; resume with the same settings, or start again with "
                f"{format_run_option('overwrite')}"
            )
        states = _group_by_prefix(tensors)
        module.load_state_dict(states.pop(MODULE_PREFIX))
        _load_optimizer_states(optimizers, states)
    return header


def mark_finished(path: Path) -> None:
    """Record that the run's result is written, so that resuming never writes it again."""
    tensors, header = read_tensors(path, CHECKPOINT)
    write_tensors(path, CHECKPOINT, tensors, header | {"finished": True})


def _group_by_prefix(tensors: StateDict) -> dict[str, StateDict]:
    states: dict[str, StateDict] = defaultdict(dict)
    for key, tensor in tensors.items():
        prefix, name = key.rsplit("/", 1)
        states[prefix][name] = tensor
    return states


def _load_optimizer_states(optimizers: list[Optimizer], states: dict[str, StateDict]) -> None:
    """Load `states`, whose keys are `<optimiser index>/<parameter index>`."""
    optimizer_states: list[dict[int, StateDict]] = [{} for _ in optimizers]
    for prefix, state in states.items():
        optimizer_index, parameter_index = map(int, prefix.split("/"))
        optimizer_states[optimizer_index][parameter_index] = state
    for optimizer, optimizer_state in zip(optimizers, optimizer_states, strict=True):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
