import math
import socket
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mocap.errors import InputError
from motionvae import RunOptions
from motionvae.trainer.context import TrainingContext
from motionvae.trainer.loop import Schedule, TrainingModule, fit

SCRIPT = Path(__file__).with_name("two_processes.py")
TORCHRUN_ARGUMENTS = (
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
)


class NoisyRegression(TrainingModule):
    def __init__(self, target=1.0):
        super().__init__()
        self.target = target
        self.weight = torch.nn.Parameter(torch.zeros(4))

    def configure_optimizers(self):
        return [torch.optim.Adam(self.parameters(), 0.1)]

    def training_step(self, context, *optimizers):
        loss = (self.weight - self.target - context.draws.normal(4)).square().mean()
        context.update(loss, *optimizers)
        return {"loss": loss}


def run_fit(module, directory=None):
    context = TrainingContext(RunOptions(quiet=True, device="cpu"))
    return fit(module, Schedule(steps=6, epochs=3), context, directory, title="regression")


def test_weights_are_same_with_and_without_directory(tmp_path):
    with_directory = NoisyRegression()
    without_directory = NoisyRegression()
    run_fit(with_directory, tmp_path)
    run_fit(without_directory)
    assert torch.equal(with_directory.weight, without_directory.weight)


def test_fit_without_directory_writes_no_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [row["step"] for row in run_fit(NoisyRegression())] == [2, 4, 6]
    assert not list(tmp_path.iterdir())


def test_divergence_without_directory_names_title():
    with pytest.raises(InputError, match="regression: its training diverged: loss is not finite"):
        run_fit(NoisyRegression(target=math.nan))


@pytest.mark.parametrize("name", ["log.csv", "loss.png"])
def test_training_continues_while_log_is_locked(tmp_path, monkeypatch, name):
    original_replace = Path.replace

    def replace_unless_locked(source, destination):
        if destination.name == name:
            raise PermissionError("[WinError 5] Access is denied")
        return original_replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.warns(UserWarning, match=f"{name}: is open in another program"):
        log = run_fit(NoisyRegression(), tmp_path)
    assert len(log) == 3


@pytest.fixture(scope="module")
def distributed_directory(dataset, run_python, tmp_path_factory):
    """The output of two processes that were stopped in the second epoch, and then resumed."""
    directory = tmp_path_factory.mktemp("distributed")
    with pytest.MonkeyPatch.context() as patch:
        _, loopback_interface = socket.if_nameindex()[0]
        patch.setenv("GLOO_SOCKET_IFNAME", loopback_interface)
        run_python(*TORCHRUN_ARGUMENTS, SCRIPT, dataset.path, directory, "stop")
        assert not (directory / "character/character.json").exists()
        run_python(*TORCHRUN_ARGUMENTS, SCRIPT, dataset.path, directory, "resume")
    return directory


def test_all_ranks_end_with_same_weights(distributed_directory):
    first, second = (
        load_file(distributed_directory / f"rank{rank}.safetensors") for rank in (0, 1)
    )
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_only_rank_zero_writes_checkpoints(distributed_directory):
    assert [path.name for path in distributed_directory.glob("writer*")] == ["writer0"]


def test_two_processes_match_one(distributed_directory, dataset, run_python, tmp_path):
    run_python(SCRIPT, dataset.path, tmp_path, "finish")
    actual = load_file(distributed_directory / "rank0.safetensors")
    for name, expected in load_file(tmp_path / "rank0.safetensors").items():
        tolerance = 5e-4 if "controller" in name else 1e-6  # Muon amplifies rounding errors
        assert (actual[name] - expected).abs().mean() < tolerance, name
