"""The context of a training run: its device, its random numbers and its process group."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from mocap.errors import InputError, format_parameter, require
from mocap.io.files import lock_directory
from motionvae.draws import Draws, derive_seed
from motionvae.options import RunOptions

# The other ranks wait while rank 0 imports a data set or writes a report, which may take hours.
# NCCL's default is ten minutes. If a process dies, torchrun stops the rest at once.
PROCESS_GROUP_TIMEOUT = timedelta(days=7)
FOREACH_DEVICE_TYPES = ("cpu", "cuda")  # torch's default omits the CPU; MPS has no foreach kernels
MAX_CAUSE_LENGTH = 160  # characters of a driver's error that a message quotes


class TrainingContext:
    """The device, random numbers and collective operations that a training module may use."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self.device = pick_device(options.device)
        self.rank, self.world_size = _join_process_group(self.device)
        self.progress = 0.0  # fraction of the steps completed
        self.reseed(0)

    def reseed(self, epoch: int) -> None:
        """Seed `draws` and torch from the run's seed and `epoch`.

        A checkpoint therefore needs no generator state.
        """
        seed = self.options.seed
        self.epoch = epoch
        self.draws = Draws(
            seed, epoch, device=self.device, rank=self.rank, world_size=self.world_size
        )
        torch.manual_seed(derive_seed(seed, epoch, self.rank))

    def get_local_batch_size(self, batch_size: int) -> int:
        """Return this process's part of the global `batch_size`."""
        require(
            batch_size % self.world_size == 0,
            f"the batch size must be a multiple of the {self.world_size} processes, "
            f"not {batch_size}",
        )
        return batch_size // self.world_size

    def all_reduce_mean(self, value: Tensor) -> Tensor:
        """Return the detached mean of `value` over all processes."""
        if self.world_size == 1:
            return value.detach()
        total = value.detach().clone()
        distributed.all_reduce(total)
        return total / self.world_size

    def update(self, loss: Tensor | None, *optimizers: Optimizer, clip_norm: float = 0.0) -> None:
        """Take one optimiser step on `loss`, or on the existing gradients if it is None.

        Gradients are averaged over processes, clipped to `clip_norm` unless it is 0, and cleared.
        """
        parameters = [
            parameter
            for optimizer in optimizers
            for group in optimizer.param_groups
            for parameter in group["params"]
        ]
        if loss is not None:
            loss.backward(inputs=parameters)
        if self.world_size > 1:
            self._average_gradients(parameters)
        if clip_norm:
            foreach = True if self.device.type in FOREACH_DEVICE_TYPES else None
            nn.utils.clip_grad_norm_(parameters, clip_norm, foreach=foreach)
        for optimizer in optimizers:
            optimizer.step()
        for parameter in parameters:
            parameter.grad = None

    def _average_gradients(self, parameters: list[Tensor]) -> None:
        """Replace each gradient with its mean over all processes, in one all-reduce."""
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        flat_mean = self.all_reduce_mean(torch.cat([gradient.flatten() for gradient in gradients]))
        means = flat_mean.split([gradient.numel() for gradient in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            gradient.copy_(mean.view(gradient.shape))

    @contextmanager
    def lock_output(self, directory: Path, check: Callable[[], object]) -> Iterator[None]:
        """Lock `directory` against other runs. Under torchrun only rank 0 writes, and locks.

        `check` raises if the run would lose work. It is called once the lock is held, because
        another run may have finished since the caller's own check.
        """
        self.barrier()  # every process inspects the directory before rank 0 changes it
        if self.rank == 0:
            with lock_directory(directory):
                check()
                yield
        else:
            yield
        self.barrier()

    def barrier(self) -> None:
        """Block until every process has called this."""
        if self.world_size > 1:
            distributed.barrier()


def pick_device(name: str) -> torch.device:
    """Return the device called `name`. "auto" is a CUDA GPU that works, or else the CPU."""
    if name != "auto":
        return _open_device(name)
    # Under torchrun, there must be a GPU for each process.
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        try:
            return _open_device("cuda")
        except InputError as error:
            warnings.warn(f"{error}; using the CPU", stacklevel=2)
    return torch.device("cpu")


def _open_device(name: str) -> torch.device:
    """Run a kernel on the device: an old driver or GPU is listed, but fails at the first one."""
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        result = torch.ones(1, device=name) + 1
        result.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:MAX_CAUSE_LENGTH]
        raise InputError(f"{format_parameter('device')} {name} cannot be used ({cause})") from None
    return result.device


def _join_process_group(device: torch.device) -> tuple[int, int]:
    """Join torchrun's process group, if there is one, and return the rank and the world size."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
