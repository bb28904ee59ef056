"""A training run's files, and the rules of --resume and --overwrite. This imports no torch."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mocap.errors import format_run_option, require, wrap_read_errors
from mocap.versioning import Header
from motionvae.options import RunOptions
from motionvae.storage.migrations import CHECKPOINT
from motionvae.storage.ownership import (
    FilePredicate,
    check_replaceable,
    matches_format,
    read_header,
    remove_if_owned,
)
from motionvae.trainer.logs import LOG_FILE, PLOT_FILE, is_log, is_plot, skip_if_locked

CHECKPOINT_FILE = "checkpoint.safetensors"
# For each file name: a test of whether a run wrote the file, and its description in messages.
_RUN_FILES: dict[str, tuple[FilePredicate, str]] = {
    CHECKPOINT_FILE: (matches_format(CHECKPOINT), "checkpoint"),
    LOG_FILE: (is_log, "log"),
    PLOT_FILE: (is_plot, "plot"),
}


def check_output_directory(directory: Path, is_owned: bool, description: str) -> None:
    """Raise InputError unless `directory` is absent, empty or `is_owned`.

    `is_owned` means that it holds a complete or partial output, which `description` names.
    """
    require(not directory.is_file(), f"{directory}: is a file, and a folder is needed")
    require(
        is_owned or not _has_visible_files(directory),
        f"{directory}: already exists, and holds no motionvae {description}; name a new or empty "
        "folder",
    )


def _has_visible_files(directory: Path) -> bool:
    entries = directory.glob("[!.]*")
    return any(not entry.is_dir() or _has_visible_files(entry) for entry in entries)


def _format_exists_error(path: Path) -> str:
    return (
        f"{path}: already exists; {format_run_option('resume')} continues it, "
        f"{format_run_option('overwrite')} replaces it"
    )


@dataclass(frozen=True)
class RunDirectory:
    """The files of one training run."""

    path: Path  # the directory of its checkpoint, log and plot
    result_path: Path  # the file that it writes after training

    @property
    def checkpoint_path(self) -> Path:
        """The checkpoint file, which may not exist."""
        return self.path / CHECKPOINT_FILE

    def has_checkpoint(self) -> bool:
        """Return whether the checkpoint file exists and has the checkpoint format."""
        return matches_format(CHECKPOINT)(self.checkpoint_path)

    def is_done(self, options: RunOptions) -> bool:
        """Return whether `options` resume a run that has already written its result."""
        return (
            options.resume
            and self.result_path.exists()
            and bool(self._read_header().get("finished"))
        )

    def check(self, options: RunOptions) -> None:
        """Raise InputError if the run would replace a file that `options` do not allow it to."""
        if self.is_done(options):
            return
        for name, (is_owned, description) in _RUN_FILES.items():
            check_replaceable(self.path / name, is_owned, description)
        if options.resume:
            self._check_resumable()
        elif not options.overwrite:
            require(not self.result_path.exists(), _format_exists_error(self.result_path))
            has_trained_epochs = bool(read_header(self.checkpoint_path).get("log"))
            require(not has_trained_epochs, _format_exists_error(self.checkpoint_path))

    def _check_resumable(self) -> None:
        header = self._read_header()
        if not self.result_path.exists():
            require(
                header,
                f"{self.checkpoint_path}: no checkpoint to resume; leave out "
                f"{format_run_option('resume')}",
            )
            return
        prefix = f"{self.result_path}: is finished work"
        require(
            header,
            f"{prefix}, with no checkpoint to resume; {format_run_option('overwrite')} starts "
            "again",
        )
        # After its last epoch, a run may have been stopped just as it had written its result.
        require(
            header["overwrite"] or header["trained"],
            f"{prefix}, of another run than the checkpoint's; move it away to resume",
        )

    def read_settings(self) -> Header:
        """Return the settings in the checkpoint, or an empty dict if there is no checkpoint."""
        return dict(self._read_header().get("settings", {}))

    def _read_header(self) -> Header:
        if not self.has_checkpoint():
            return {}
        header = read_header(self.checkpoint_path)
        with wrap_read_errors(self.checkpoint_path, "checkpoint"):
            CHECKPOINT.upgrade(header)
        return header

    def get_stage_options(self, options: RunOptions, earlier_done: bool) -> RunOptions:
        """Return the options for this run as a later stage of a command that owns the directory.

        It resumes only if `earlier_done`: files from before the earlier stage finished belong to
        the run that is being replaced.
        """
        resume = earlier_done and (self.has_checkpoint() or self.result_path.exists())
        return replace(options, resume=resume, overwrite=not resume)

    def remove(self, within: Path) -> None:
        """Delete the checkpoint, the log and the plot, and their directory if that empties it.

        Nothing outside the directory `within` is deleted.
        """
        for name, (is_owned, _) in reversed(_RUN_FILES.items()):
            path = self.path / name
            with nullcontext() if name == CHECKPOINT_FILE else skip_if_locked(path):
                remove_if_owned(path, is_owned, within)
        with suppress(OSError):
            self.path.rmdir()
