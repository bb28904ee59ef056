from datetime import timedelta

import pytest
import torch

from mocap.errors import InputError
from motionvae import RunOptions
from motionvae.trainer.context import TrainingContext, pick_device


@pytest.fixture
def unusable_gpu(monkeypatch):
    def create_ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might be")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", create_ones)


def test_missing_device_is_named_in_error():
    with pytest.raises(InputError, match="`device` cuda:99"):
        pick_device("cuda:99")


def test_auto_falls_back_to_cpu_if_gpu_cannot_run(unusable_gpu):
    with pytest.warns(UserWarning, match="no kernel image is available.*using the CPU"):
        assert pick_device("auto") == torch.device("cpu")


def test_named_gpu_that_cannot_run_is_rejected(unusable_gpu):
    with pytest.raises(InputError, match=r"cuda:0 cannot be used \(CUDA error: .* available\)"):
        pick_device("cuda")


def test_process_group_timeout_allows_long_import(monkeypatch):
    timeouts = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(
        torch.distributed, "init_process_group", lambda _, timeout: timeouts.append(timeout)
    )
    TrainingContext(RunOptions(device="cpu"))
    assert timeouts[0] >= timedelta(days=1)
