"""Running trained styles and actions, as a host drives them."""

import json

import numpy as np
import onnxruntime
import pytest
import torch

from motionvae import Driver
from motionvae.character.state import State


def create_forward_command(speed):
    return torch.tensor([[0, speed, 0]], dtype=torch.float32)


def drive_forward(character, state, frame_count, speed=1.0):
    """Return the `frame_count` states that follow `state`, as one batch."""
    command = create_forward_command(speed)
    states = []
    for _ in range(frame_count):
        state = character.drive(state, command)
        states.append(state)
    return State.join(states)


def get_last_frame(frames):
    return frames.select_rows(slice(-1, None))


def measure_hand_reach(character, frames):
    """Return the mean metres by which the hands are ahead of the hips in the last two seconds."""
    motion = character.to_motion(frames.select_rows(slice(-60, None)))
    hands = motion.positions[:, [arm.end for arm in character.rig.anatomy.arms], 2]
    return (hands.mean(1) - character.rig.get_hip_centre(motion)[:, 2]).mean()


@pytest.fixture(scope="module")
def walks_by_zombie_weight(bundled_character):
    walks = {}
    for weight in (0, 0.5, 1):
        start = bundled_character.request_skills(bundled_character.start(), {"zombie": weight})
        walks[weight] = drive_forward(bundled_character, start, 120)
    return walks


@pytest.fixture(scope="module")
def walk_after_zombie(bundled_character, walks_by_zombie_weight):
    start = bundled_character.request_skills(get_last_frame(walks_by_zombie_weight[1]), "plain")
    return drive_forward(bundled_character, start, 90)


def test_blend_lies_between_its_styles(bundled_character, walks_by_zombie_weight):
    plain, blend, zombie = (
        measure_hand_reach(bundled_character, walk) for walk in walks_by_zombie_weight.values()
    )
    assert plain + 0.08 < blend < zombie - 0.08


def test_plain_request_restores_plain_posture(
    bundled_character, walks_by_zombie_weight, walk_after_zombie
):
    actual = measure_hand_reach(bundled_character, walk_after_zombie)
    expected = measure_hand_reach(bundled_character, walks_by_zombie_weight[0])
    assert actual == pytest.approx(expected, abs=0.04)


def test_plain_request_zeroes_style_weights(walk_after_zombie):
    assert not get_last_frame(walk_after_zombie).style.any()  # so that the faster graph runs again


@pytest.fixture(scope="module")
def zombie(bundled_character):
    return bundled_character.with_style("zombie")


@pytest.fixture(scope="module")
def zombie_at_top_speed(zombie):
    return drive_forward(zombie, zombie.start(), 240, speed=4)


def test_style_limits_speed_to_its_coverage(zombie, zombie_at_top_speed):
    top_speed = zombie.initial_coverage.top_speed
    assert top_speed < 1.5
    assert zombie_at_top_speed.velocity[90:, 2].mean() == pytest.approx(top_speed, rel=0.15)


def test_style_without_idle_clips_stands_still(zombie, zombie_at_top_speed):
    frames = drive_forward(zombie, get_last_frame(zombie_at_top_speed), 150, speed=0)
    assert (frames.position[-1] - frames.position[-60]).norm() < 0.1


@pytest.fixture(scope="module", params=[0, 1.2, 3.2])
def jump_speed(request):
    return request.param


@pytest.fixture(scope="module")
def jump_frames(bundled_character, jump_speed):
    approach = drive_forward(bundled_character, bundled_character.start(), 90, jump_speed)
    start = bundled_character.request_skills(get_last_frame(approach), action="jump")
    return drive_forward(bundled_character, start, 150, jump_speed)


def test_jump_leaves_ground(jump_frames):
    assert jump_frames.toes[..., 1].amin(1).max() > 0.15


def test_jump_is_reported_until_it_ends(bundled_character, jump_frames):
    actions = bundled_character.get_active_actions(jump_frames)
    assert actions[0] == "jump"
    assert actions[-45:] == [None] * 45


def test_gait_resumes_after_jump(jump_frames, jump_speed):
    assert jump_frames.velocity[-30:, 2].mean() == pytest.approx(jump_speed, abs=0.2)


def test_request_during_action_waits_for_its_end(bundled_character):
    state = bundled_character.request_skills(bundled_character.start(), action="kick")
    state = get_last_frame(drive_forward(bundled_character, state, 10))
    state = bundled_character.request_skills(state, action="punch")
    actions = bundled_character.get_active_actions(drive_forward(bundled_character, state, 150))
    assert list(dict.fromkeys(actions)) == ["kick", "punch", None]


# A script that each interface runs, walking forward at 1 m/s.
SCRIPT_FRAME_COUNT = 100
SNEAK_FRAME = 10
PUNCH_FRAME = 40


@pytest.fixture(scope="module")
def scripted_frames(bundled_character):
    state = bundled_character.start()
    states = []
    for frame in range(SCRIPT_FRAME_COUNT):
        if frame == SNEAK_FRAME:
            state = bundled_character.request_skills(state, "sneak")
        if frame == PUNCH_FRAME:
            state = bundled_character.request_skills(state, action="punch")
        state = bundled_character.drive(state, create_forward_command(1))
        states.append(state)
    return State.join(states)


def test_driver_runs_skills_like_torch(bundled_character, scripted_frames):
    driver = Driver(bundled_character)
    positions = []
    actions = []
    for frame in range(SCRIPT_FRAME_COUNT):
        if frame == SNEAK_FRAME:
            driver.style = "sneak"
        if frame == PUNCH_FRAME:
            driver.act("punch")
        positions.append(driver.step(0, 1).position.copy())
        actions.append(driver.action)
    expected_positions = bundled_character.pose(scripted_frames).positions[:, 0]
    np.testing.assert_allclose(positions, expected_positions, atol=0.02)
    assert actions == bundled_character.get_active_actions(scripted_frames)
    assert driver.style == "sneak"


def test_onnx_export_runs_skills_like_torch(bundled_character, scripted_frames, run_cli, tmp_path):
    run_cli("export", "-o", tmp_path / "step.onnx")
    metadata = json.loads((tmp_path / "step.json").read_text())
    style_names = [style["name"] for style in metadata["styles"]]
    punch_number = 1 + metadata["actions"].index("punch")
    session = onnxruntime.InferenceSession(tmp_path / "step.onnx")
    state = np.array([metadata["start_state"]], np.float32)
    root = np.zeros((1, 3), np.float32)
    positions = []
    running_numbers = []
    for frame in range(SCRIPT_FRAME_COUNT):
        if frame == SNEAK_FRAME:
            state[0, metadata["style_index"] + style_names.index("sneak")] = 1
        if frame == PUNCH_FRAME:
            state[0, metadata["action_index"]] = punch_number
        inputs = {"state": state, "root": root, "command": create_forward_command(1).numpy()}
        state, root, _, position, _ = session.run(None, inputs)
        positions.append(position[0])
        running_numbers.append(state[0, metadata["running_index"]])
    expected_positions = bundled_character.pose(scripted_frames).positions[:, 0]
    np.testing.assert_allclose(positions, expected_positions, atol=0.02)
    assert running_numbers[PUNCH_FRAME + 10] == punch_number
