import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from envs import generate
from mocap.errors import InputError
from mocap.export import export_motion
from mocap.formats import read_document
from mocap.geometry.rotations import from_quaternions
from mocap.motion import FPS, Motion
from mocap.node_pose import NodePose
from mocap.rig_file import RigFile
from motionvae import Driver
from motionvae.ground.surface import Ground

WALK_SPEED = 1.3  # m/s
INVALID_VALUES = [np.nan, np.inf, -np.inf, 1e39, 1e20, "left"]
AVATARS = [
    "avatars/mannequiny-0.3.0.glb",
    "avatars/kaykit_knight.glb",
    "mocap/formats/CesiumMan.glb",
]


def walk_forward(driver, frame_count, dts=(None,)):
    """Return the frames of a walk along +Z, cycling through `dts`."""
    return [driver.step(0, WALK_SPEED, dt=dts[i % len(dts)]) for i in range(frame_count)]


def compute_toe_positions(character, frames):
    """Return (T, legs, 3) by forward kinematics, as a game would."""
    rotations = from_quaternions(np.array([frame.rotations for frame in frames]))
    roots = np.array([frame.position for frame in frames])
    motion = Motion(character.rig.skeleton, rotations, roots, FPS)
    return motion.positions[:, [leg.toe for leg in character.rig.legs]]


def compute_slower_toe_steps(toes):
    """Return the (T - 1,) horizontal distance that the slower toe moves in each frame."""
    return np.linalg.norm(np.diff(toes[..., ::2], axis=0), axis=2).min(1)


def test_driver_matches_generate(bundled_character):
    commands = [[0, 1.2, 0]] * 60 + [[1.2, 1.2, 1.2]] * 60
    expected = generate("joystick", bundled_character, seconds=4, commands=commands)
    driver = Driver(bundled_character)
    positions = [driver.step(heading, speed).position for heading, speed, _ in commands[:-1]]
    np.testing.assert_allclose(positions, expected.root[1:], atol=5e-3)


def iterate_invalid_triples():
    for value in INVALID_VALUES:
        for index in range(3):
            triple = [1.0, 1.0, 1.0]
            triple[index] = value
            yield triple


def test_invalid_command_is_refused_and_changes_nothing(bundled_character):
    driver = Driver(bundled_character)
    undisturbed = copy.copy(driver)
    for command in iterate_invalid_triples():
        with pytest.raises(InputError, match=r"and facing must be finite .* within 1,000,"):
            driver.step(*command)
        np.testing.assert_equal(driver.step(1, 1), undisturbed.step(1, 1))


def test_invalid_root_is_refused_and_changes_nothing(bundled_character):
    driver = Driver(bundled_character)
    undisturbed = copy.copy(driver)
    for invalid_root in iterate_invalid_triples():
        root = driver.root
        driver.root = invalid_root
        with pytest.raises(InputError, match=f"root must be .* assign .* last {root[0]:g}, "):
            driver.step(1, 1)
        driver.root = root
        np.testing.assert_equal(driver.step(1, 1), undisturbed.step(1, 1))


def test_root_can_be_overwritten(bundled_character):
    driver = Driver(bundled_character, posed=False)
    driver.root[:] = 5, -3, 1
    driver.step(1, 0)
    np.testing.assert_allclose(driver.root, [5, -3, 1], atol=0.02)


@pytest.fixture(scope="module", params=[(1 / 60,), (1 / 144,), (0.004, 0.021, 0.011, 0.04)])
def interpolated_walk(request, bundled_character):
    """The frames of a four-second walk at another frame rate, and the seconds between them."""
    dts = request.param
    frame_count = round(4 / np.mean(dts))
    frames = walk_forward(Driver(bundled_character), frame_count, dts)
    return frames, np.resize(dts, frame_count)[1:]


def test_interpolation_keeps_feet_planted(bundled_character, interpolated_walk):
    frames, intervals = interpolated_walk
    toe_steps = compute_slower_toe_steps(compute_toe_positions(bundled_character, frames))
    assert np.median(toe_steps / intervals) < 0.005


def test_interpolation_is_smooth(interpolated_walk):
    frames, intervals = interpolated_walk
    velocities = np.diff([frame.position for frame in frames], axis=0) / intervals[:, None]
    mean_intervals = (intervals[1:] + intervals[:-1]) / 2
    assert np.abs(np.diff(velocities, axis=0) / mean_intervals[:, None]).max() < 12


def test_frame_rate_does_not_change_distance(bundled_character, interpolated_walk):
    frames, _ = interpolated_walk
    expected = walk_forward(Driver(bundled_character), 4 * FPS)[-1].position[2]
    assert frames[-1].position[2] == pytest.approx(expected, abs=0.1)


def test_character_stands_when_host_holds_root_at_wall(bundled_character):
    wall_z = 2
    driver = Driver(bundled_character)
    frames = []
    for _ in range(180):
        frames.append(driver.step(0, WALK_SPEED))
        driver.root[1] = min(driver.root[1], wall_z)
    toes = compute_toe_positions(bundled_character, frames)
    assert compute_slower_toe_steps(toes[50:]).mean() * FPS < 0.04
    assert np.ptp(toes[-20:], axis=0).max() < 0.01
    assert toes[-60:, :, 2].max() < wall_z + 0.03


def test_character_climbs_ground_given_as_function(bundled_character):
    def compute_ramp_height(points):
        return 0.3 * points[..., 2].clip(min=1)

    frames = walk_forward(Driver(bundled_character, scene=compute_ramp_height), 150)
    toes = compute_toe_positions(bundled_character, frames)
    clearance = toes[..., 1] - compute_ramp_height(toes)
    assert toes[-1, :, 1].min() > 1
    assert clearance.min() > -0.01
    assert np.median(clearance.min(1)) < 0.005


def duplicate_by_json(driver, character):
    restored = Driver(character)
    restored.restore(json.loads(json.dumps(driver.save())))
    return restored


def duplicate_by_deepcopy(driver, character):
    return copy.deepcopy(driver)


def duplicate_by_pickle(driver, character):
    return pickle.loads(pickle.dumps(driver))


@pytest.mark.parametrize("dt", [None, 0.01])
@pytest.mark.parametrize(
    "duplicate", [duplicate_by_json, duplicate_by_deepcopy, duplicate_by_pickle]
)
def test_duplicate_continues_identically(bundled_character, duplicate, dt):
    driver = Driver(bundled_character, style="angry")
    driver.act("kick")
    walk_forward(driver, 20, [dt])
    other = duplicate(driver, bundled_character)
    expected = walk_forward(driver, 20, [dt])
    assert other.action == driver.action == "kick"
    assert other.style == "angry"
    np.testing.assert_equal(walk_forward(other, 20, [dt]), expected)


@pytest.fixture
def crowd(bundled_character):
    """Three characters: a plain one, one in a style, and one with an action."""
    driver = Driver(bundled_character, count=3)
    driver.set_style("zombie", who=1)
    driver.act("jump", who=[2])
    return driver


def test_batch_row_matches_single_driver(bundled_character, crowd):
    single = Driver(bundled_character)
    for _ in range(30):
        actual = crowd.step([0, 1, 2], 1.0)
        expected = single.step(0, 1.0)
    np.testing.assert_allclose(actual.position[0], expected.position, atol=2e-3)


def test_who_selects_rows(crowd):
    for _ in range(30):
        crowd.step([0, 1, 2], 1.0)
    assert crowd.style == ["plain", "zombie", "plain"]
    assert crowd.action == [None, None, "jump"]


def test_command_of_wrong_length_is_refused(crowd):
    with pytest.raises(InputError, match="for each of 3"):
        crowd.step([0, 1], 1.0)


@pytest.fixture(scope="module", params=AVATARS)
def driven_avatar(request, bundled_character, external_data_directory):
    """An avatar, its size relative to the character, and its joints' positions under a driver."""
    path = external_data_directory / request.param
    avatar = RigFile.read(path)
    scale = avatar.rig.leg_length / bundled_character.rig.leg_length
    driver = Driver(bundled_character, rig=path)
    frames = [driver.step(0.5, 1.2 * scale) for _ in range(59)]

    nodes = copy.deepcopy(avatar.document.nodes)
    tracks = {}
    for joint, node in enumerate(NodePose(avatar).nodes):
        nodes.items[node].pop("matrix", None)
        tracks[node, "rotation"] = np.array([frame.rotations[joint] for frame in frames])
        tracks[node, "translation"] = np.array([frame.translations[joint] for frame in frames])
    motion = nodes.to_motion(nodes.compute_world_matrices(tracks), len(frames))
    return avatar, scale, motion.positions


def measure_error_against_clip(positions, character, avatar, path):
    """Return the mean distance of `positions` from the clip that `character` gives `avatar`."""
    motion = generate("joystick", character, seconds=2, commands=[[0.5, 1.2, 0.5]])
    export_motion(path, motion, character.rig, onto=avatar)
    *_, (_, clip) = read_document(path).iterate_clips()
    return np.linalg.norm(positions - clip.positions[1:], axis=2)[10:].mean()


def test_avatar_pose_matches_clip_generated_on_terrain(bundled_character, driven_avatar, tmp_path):
    """Both hold the toes with the terrain adapter, so the bound holds for any trained weights."""
    avatar, scale, positions = driven_avatar
    character = bundled_character.with_terrain(Ground(), avatar.rig)
    error = measure_error_against_clip(positions, character, avatar, tmp_path / "clip.glb")
    assert error < 0.01 * scale


def test_avatar_pose_is_near_clip_generated_on_floor(bundled_character, driven_avatar, tmp_path):
    """With no scene the retargeter holds the toes, and it plants wide feet a little differently."""
    avatar, _, positions = driven_avatar
    error = measure_error_against_clip(positions, bundled_character, avatar, tmp_path / "clip.glb")
    assert error < 0.01


def test_state_saved_after_float32_dt_is_json(bundled_character):
    driver = Driver(bundled_character)
    driver.step(0, 1, dt=np.float32(0.01))
    assert json.loads(json.dumps(driver.save())) == driver.save()


def test_restore_refuses_another_format(bundled_character):
    with pytest.raises(InputError, match="saved state"):
        Driver(bundled_character).restore({"format": "something else"})


def test_restore_refuses_state_of_another_rig(bundled_character, rig, walk, tmp_path):
    skeleton = replace(walk.skeleton, offsets=walk.skeleton.offsets * 1.1)
    export_motion(
        tmp_path / "tall.bvh", replace(walk, skeleton=skeleton, root=walk.root * 1.1), rig
    )
    saved = Driver(bundled_character, posed=False, rig=tmp_path / "tall.bvh").save()
    with pytest.raises(InputError, match="another rig"):
        Driver(bundled_character).restore(saved)


def test_restore_refuses_state_of_another_character(bundled_character):
    saved = Driver(bundled_character).save()
    saved["identity"]["decoder"] = "0123456789abcdef"
    with pytest.raises(InputError, match="another character"):
        Driver(bundled_character).restore(saved)


def test_restore_refuses_state_of_another_count(bundled_character):
    with pytest.raises(InputError, match=r"shape \(2, \d+\), expected \(1, \d+\)"):
        Driver(bundled_character).restore(Driver(bundled_character, count=2).save())
