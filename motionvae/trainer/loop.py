"""The training loop. A `TrainingModule` supplies the step, so the loop suits any model."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from mocap.errors import InputError
from mocap.versioning import Header
from motionvae.draws import Draws
from motionvae.trainer.checkpoints import restore_checkpoint, save_checkpoint
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.logs import (
    LOG_FILE,
    PLOT_FILE,
    VALIDATION_PREFIX,
    LogRow,
    plot_log,
    write_log,
    write_tensorboard_events,
)
from motionvae.trainer.precision import use_reduced_matmul_precision
from motionvae.trainer.progress import ProgressBar, print_notice
from motionvae.trainer.run_directory import CHECKPOINT_FILE


@dataclass(frozen=True)
class Schedule:
    """The length of a run, and its learning rate: a linear decay with an optional warm-up."""

    steps: int
    epochs: int
    last_rate: float = 0.0  # final learning rate, as a fraction of each optimiser's initial one
    warm_up: int = 0  # steps over which the learning rate rises, to preserve pretrained weights

    def split_into_epochs(self) -> list[range]:
        """Return the step indices of each epoch, divided as evenly as possible."""
        epoch_count = min(self.epochs, self.steps)
        boundaries = [self.steps * epoch // epoch_count for epoch in range(epoch_count + 1)]
        return [range(start, stop) for start, stop in pairwise(boundaries)]

    def compute_learning_rate_factor(self, progress: float) -> float:
        """Return the factor on the initial learning rate at `progress`, from 0 to 1."""
        warm_up_factor = min(1, (progress * self.steps + 1) / max(1, self.warm_up))
        return warm_up_factor * (1 + (self.last_rate - 1) * progress)


class TrainingModule(nn.Module):
    """A model with its training step.

    Its `state_dict` is stored in checkpoints, so the names of attributes that hold modules,
    parameters or buffers are part of the stored format.
    """

    single_threaded = False  # set where a second thread's overhead exceeds its gain

    def configure_optimizers(self) -> list[Optimizer]:
        """Create the optimisers, each at its initial learning rate."""
        raise NotImplementedError

    def on_epoch_start(self, context: TrainingContext) -> None:
        """Initialise any state that steps share and that is not in the checkpoint."""

    def training_step(self, context: TrainingContext, *optimizers: Optimizer) -> dict[str, Tensor]:
        """Update the parameters through `context.update`, and return the metrics to log."""
        raise NotImplementedError

    def validate(self, draws: Draws) -> dict[str, Tensor]:
        """Return the validation metrics to log after an epoch."""
        return {}


def fit(
    module: TrainingModule,
    schedule: Schedule,
    context: TrainingContext,
    directory: Path | None = None,
    settings: Header | None = None,
    *,
    title: str = "",
) -> list[LogRow]:
    """Train `module`, leave it in evaluation mode, and return the log.

    With `directory`, keep a checkpoint, the log and its plot there. `settings` then holds whatever
    determines the result, and a run resumes only if it is unchanged. The caller first calls
    `RunDirectory.check`, and calls `mark_finished` once it has saved the result.

    Without `directory`, keep no files, which suits a run that is too short to be worth resuming.
    `title` labels the progress bar and the TensorBoard run; it defaults to the directory's name.
    """
    module.to(context.device)
    runner = _EpochRunner(module, schedule, context)
    quiet = context.options.quiet or context.rank > 0
    log: list[LogRow] = []
    checkpointer = None
    if directory is not None:
        title = title or directory.name
        checkpointer = _Checkpointer(directory, runner, settings or {})
        log = checkpointer.header["log"]
        if checkpointer.header["finished"]:
            print_notice(f"{directory}: its training is already done", quiet)
            module.eval()
            return log

    epochs = schedule.split_into_epochs()
    completed_steps = int(log[-1]["step"]) if log else 0
    start_time = time.perf_counter() - (log[-1]["seconds"] if log else 0.0)
    with (
        ProgressBar(title, completed_steps, schedule.steps, quiet) as progress_bar,
        use_reduced_matmul_precision(),
    ):
        for epoch, steps in enumerate(epochs[len(log) :], len(log) + 1):
            metrics = runner.train_epoch(epoch, steps, progress_bar)
            row = {"epoch": epoch, "step": steps.stop, "seconds": time.perf_counter() - start_time}
            row |= metrics | _validate(module, context)
            _check_finite(module, row, title, directory)
            log.append(row)
            if checkpointer is not None:
                row["learning_rate"] = runner.learning_rate
                checkpointer.save_epoch(is_last=epoch == len(epochs))
            _log_to_tensorboard(context, title, row)
            progress_bar.show_epoch(row)
    if checkpointer is not None:
        checkpointer.write_final_logs()
    module.eval()
    return log


class _EpochRunner:
    """Owns a module's optimisers, and runs its steps at their scheduled learning rates."""

    def __init__(
        self, module: TrainingModule, schedule: Schedule, context: TrainingContext
    ) -> None:
        self.module = module
        self.schedule = schedule
        self.context = context
        self.optimizers = module.configure_optimizers()
        self._initial_learning_rates = [group["lr"] for group in self._list_parameter_groups()]

    @property
    def learning_rate(self) -> float:
        """The first optimiser's current learning rate."""
        return float(self.optimizers[0].param_groups[0]["lr"])

    def train_epoch(self, epoch: int, steps: range, progress_bar: ProgressBar) -> LogRow:
        """Run `steps`, and return each metric's mean over the steps and the processes."""
        module = self.module
        context = self.context
        context.reseed(epoch)
        module.train()
        module.on_epoch_start(context)
        totals: dict[str, Any] = defaultdict(float)
        with _use_thread_count(1 if module.single_threaded else torch.get_num_threads()):
            for step in steps:
                context.progress = step / self.schedule.steps
                self._set_learning_rates(context.progress)
                for name, value in module.training_step(context, *self.optimizers).items():
                    totals[name] = totals[name] + value.detach()
                progress_bar.advance_step()
        return {
            name: context.all_reduce_mean(total).item() / len(steps)
            for name, total in totals.items()
        }

    def _list_parameter_groups(self) -> list[dict[str, Any]]:
        # Not cached: restoring a checkpoint replaces each optimiser's groups.
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def _set_learning_rates(self, progress: float) -> None:
        factor = self.schedule.compute_learning_rate_factor(progress)
        groups = self._list_parameter_groups()
        for group, initial_rate in zip(groups, self._initial_learning_rates, strict=True):
            group["lr"] = initial_rate * factor


class _Checkpointer:
    """Keeps a run's checkpoint, log and plot in its directory. Only rank 0 writes."""

    def __init__(self, directory: Path, runner: _EpochRunner, settings: Header) -> None:
        """Restore the checkpoint, or write an initial one, so that a run can resume from step 0."""
        self._directory = directory
        self._path = directory / CHECKPOINT_FILE
        self._module = runner.module
        self._optimizers = runner.optimizers
        context = runner.context
        self._is_writer = context.rank == 0

        settings = settings | {"seed": context.options.seed, "steps": runner.schedule.steps}
        is_resuming = context.options.resume and self._path.exists()
        self.header: Header
        if is_resuming:
            self.header = restore_checkpoint(self._path, self._module, self._optimizers, settings)
        else:
            self.header = {
                "settings": settings,
                "log": [],
                "overwrite": context.options.overwrite,
                "trained": False,
                "finished": False,
            }
        context.barrier()  # every process reads the checkpoint before rank 0 writes it
        if self._is_writer and not is_resuming:
            save_checkpoint(self._path, self._module, self._optimizers, self.header)
        if context.world_size > 1:
            for tensor in self._module.state_dict().values():
                distributed.broadcast(tensor, 0)

    def save_epoch(self, is_last: bool) -> None:
        """Write the checkpoint and the log, once the epoch's row is in `header["log"]`."""
        self.header["trained"] = is_last
        if self._is_writer:
            save_checkpoint(self._path, self._module, self._optimizers, self.header)
            write_log(self._directory / LOG_FILE, self.header["log"])

    def write_final_logs(self) -> None:
        """Write the plot, and the log again: a resumed run may have had no epoch left."""
        if self._is_writer:
            write_log(self._directory / LOG_FILE, self.header["log"])
            plot_log(self._directory / PLOT_FILE, self.header["log"])


@contextmanager
def _use_thread_count(count: int) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@torch.no_grad()
def _validate(module: TrainingModule, context: TrainingContext) -> LogRow:
    """Validate with the same seed in every epoch, so that only the weights change the metrics."""
    module.eval()
    metrics = module.validate(Draws(0, device=context.device))
    return {VALIDATION_PREFIX + name: value.item() for name, value in metrics.items()}


def _check_finite(module: TrainingModule, row: LogRow, title: str, directory: Path | None) -> None:
    """Raise InputError if a value in `row` or a parameter of `module` is NaN or infinite."""
    names = [name for name, value in row.items() if not math.isfinite(value)]
    names += [name for name, tensor in module.named_parameters() if not tensor.isfinite().all()]
    if not names:
        return
    epoch = row["epoch"]
    cause = f"{names[0]} is not finite in epoch {epoch}"
    if directory is None:
        raise InputError(f"{title}: its training diverged: {cause}")
    kept = f"epoch {epoch - 1} is kept in {directory}" if epoch > 1 else "none is kept"
    raise InputError(
        f"training stopped: {cause}, most likely from too high a learning rate; "
        f"of the checkpoints, {kept}"
    )


def _log_to_tensorboard(context: TrainingContext, title: str, row: LogRow) -> None:
    """Write `row`, if requested. The title "NAME: STAGE" becomes the run NAME/STAGE."""
    if context.options.tensorboard and context.rank == 0:
        write_tensorboard_events(Path(context.options.tensorboard, title.replace(": ", "/")), row)
