import json
from math import pi

import numpy as np
import onnxruntime
import pytest
import torch

from envs import generate
from mocap.errors import InputError
from motionvae import Driver
from motionvae.character.command_smoothing import smooth_command

COMMAND = [1.5, 3.0, 1.5]
HALF_LIFE = 0.3  # s
SEED = 4
INVALID_HALF_LIVES = [-0.1, 200, float("nan"), "slow"]


def smooth_repeatedly(start, target, half_life=0.2, frame_count=6):
    """Return the command after `frame_count` frames, which by default is one half-life."""
    command = torch.tensor([start], dtype=torch.float32)
    target = torch.tensor([target], dtype=torch.float32)
    for _ in range(frame_count):
        command = smooth_command(command, target, torch.tensor([[half_life]]))
    return command[0].tolist()


def test_speed_change_is_half_complete_after_half_life():
    assert smooth_repeatedly([1, 1, 1], [1, 3, 1]) == pytest.approx([1, 2, 1], abs=1e-4)


def test_reversal_reaches_standstill_after_half_life():
    _, speed, _ = smooth_repeatedly([0, 2, 0], [pi, 2, 0])
    assert speed == pytest.approx(0, abs=1e-3)


def test_zero_half_life_disables_smoothing():
    assert smooth_repeatedly([0, 2, 0], [1, 3, 2], half_life=0.0, frame_count=1) == [1, 3, 2]


def test_turn_keeps_heading_along_facing():
    heading, _, facing = smooth_repeatedly([3, 2, 3], [-2, 2, -2])
    assert heading == pytest.approx(facing)


def test_turn_reduces_speed():
    _, speed, _ = smooth_repeatedly([3, 2, 3], [-2, 2, -2])
    assert 1.7 < speed < 1.95


def test_turn_takes_shorter_arc():
    _, _, facing = smooth_repeatedly([3, 2, 3], [-2, 2, -2])
    assert facing % (2 * pi) == pytest.approx((3 + 2 * pi - 2) / 2)


def generate_root_path(character, half_life):
    motion = generate(
        "joystick", character, seconds=2, commands=[COMMAND], half_life=half_life, seed=SEED
    )
    return motion.root[1:]


@pytest.fixture(scope="module")
def smoothed_path(bundled_character):
    return generate_root_path(bundled_character, HALF_LIFE)


def test_half_life_delays_generated_motion(bundled_character, smoothed_path):
    immediate_path = generate_root_path(bundled_character, half_life=0)
    assert np.linalg.norm(immediate_path[-1, ::2]) > np.linalg.norm(smoothed_path[-1, ::2]) + 0.5


def test_driver_smooths_like_generate(bundled_character, smoothed_path):
    driver = Driver(bundled_character, seed=SEED)
    driver.half_life = HALF_LIFE
    actual = [driver.step(*COMMAND).position for _ in smoothed_path]
    np.testing.assert_allclose(actual, smoothed_path, atol=0.02)


def test_onnx_export_smooths_like_generate(smoothed_path, run_cli, tmp_path):
    run_cli("export", "-o", tmp_path / "step.onnx", "--half-life", HALF_LIFE, "--seed", SEED)
    metadata = json.loads((tmp_path / "step.json").read_text())
    assert metadata["start_state"][metadata["half_life_index"]] == pytest.approx(HALF_LIFE)
    session = onnxruntime.InferenceSession(tmp_path / "step.onnx")
    inputs = {"state": [metadata["start_state"]], "root": [[0.0, 0, 0]], "command": [COMMAND]}
    for _ in smoothed_path:
        inputs["state"], inputs["root"], _, position, _ = session.run(None, inputs)
    np.testing.assert_allclose(position[0], smoothed_path[-1], atol=0.02)


def test_rotating_root_rotates_smoothed_command(bundled_character):
    driver = Driver(bundled_character, posed=False, half_life=1)
    driver.root[2] = 2
    for _ in range(30):
        driver.step(2, 0)
    assert driver.root[2] == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize("half_life", INVALID_HALF_LIVES)
def test_driver_refuses_invalid_half_life(bundled_character, half_life):
    with pytest.raises(InputError, match="half-life must be 0 to 5 seconds"):
        Driver(bundled_character, half_life=half_life)


@pytest.mark.parametrize("half_life", INVALID_HALF_LIVES)
def test_generate_refuses_invalid_half_life(bundled_character, half_life):
    with pytest.raises(InputError, match=r"half_life`? must be"):
        generate("joystick", bundled_character, half_life=half_life)
