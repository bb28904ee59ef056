"""Invariants of the body under random commands, styles, actions and pushes on generated ground."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mocap.export import export_motion
from mocap.geometry.rotations import from_quaternions
from mocap.motion import FPS, Motion
from motionvae import Driver

CHARACTER_COUNT = 16
FRAME_COUNT = 10 * FPS
SETTLING_FRAMES = 5  # the first heights arrive one frame after the start
# Metres of the hips over the ground. The deepest action crouches to 0.46 and the highest jump
# reaches 1.59; the ground under the hips may be two stairs from the ground under a foot.
HIP_HEIGHT_RANGE = (0.1, 2.0)
WALKING_HIP_HEIGHT_RANGE = (0.5, 1.5)  # standing is 1.04
MAX_HIP_STEP = 0.2  # m in a frame, vertically; a jump takes off at 0.1
MAX_TOE_DEPTH = 0.02  # m under the lowest ground within a foot's length
FOOT_LENGTH = 0.25  # m; a swinging toe may cut the corner of a stair or a ripple


class Terrain(NamedTuple):
    """Sine waves, optionally rounded down to stairs."""

    waves: list[tuple[float, float, float]]  # slope, wavelength in m, direction in rad
    stair_height: float
    elevation: float

    def __call__(self, points):
        heights = np.zeros(len(points))
        for slope, wavelength, angle in self.waves:
            distance = points[:, 0] * np.sin(angle) + points[:, 2] * np.cos(angle)
            wavenumber = 2 * np.pi / wavelength
            heights += slope / len(self.waves) / wavenumber * np.sin(wavenumber * distance)
        if self.stair_height:
            heights = np.floor(heights / self.stair_height) * self.stair_height
        return heights + self.elevation


waves = st.tuples(st.floats(0.2, 0.6), st.floats(1, 12), st.floats(0, np.pi))
terrains = st.builds(
    Terrain,
    st.lists(waves, min_size=1, max_size=3),
    st.sampled_from([0.0, 0.17]),
    st.sampled_from([0.0, -40.0, 300.0]),
)


def drive_randomly(driver, seed, frame_count=FRAME_COUNT, use_skills=False, max_push=0.0, dt=None):
    """Return (frames, characters, joints, 3) world positions, with a new command each second."""
    rng = np.random.default_rng(seed)
    count = driver.count
    frames = []
    for index in range(frame_count):
        if index % FPS == 0:
            heading = rng.uniform(-np.pi, np.pi, count)
            speed = rng.uniform(0, 4, count) * (rng.random(count) > 0.25)
            facing = np.where(rng.random(count) < 0.3, rng.uniform(-np.pi, np.pi, count), heading)
            driver.root[:, :2] += rng.uniform(-max_push, max_push, (count, 2))
            if use_skills:
                driver.set_style(rng.choice(driver.styles), who=rng.integers(count, size=4))
                driver.act(rng.choice(driver.actions), who=rng.integers(count, size=2))
        frames.append(driver.step(heading, speed, facing, dt=dt))
    _, roots, rotations, *translations = map(np.concatenate, zip(*frames, strict=True))
    motion = Motion(driver.skeleton, from_quaternions(rotations), roots, FPS, *translations)
    return motion.positions.reshape(frame_count, count, -1, 3)[SETTLING_FRAMES:]


def assert_body_invariants(positions, terrain, rig, hip_height_range):
    ground = terrain(positions.reshape(-1, 3)).reshape(positions.shape[:-1])
    heights = positions[..., 1] - ground
    hips = rig.anatomy.hips
    assert np.isfinite(positions).all()
    assert heights[..., hips].min() > hip_height_range[0]
    assert heights[..., hips].max() < hip_height_range[1]
    assert np.abs(np.diff(positions[..., hips, 1], axis=0)).max() < MAX_HIP_STEP
    toes = positions[:, :, [leg.toe for leg in rig.legs]].reshape(-1, 3)
    offsets = FOOT_LENGTH * np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]])
    lowest_ground = np.min([terrain(toes + offset) for offset in offsets], axis=0)
    assert (lowest_ground - toes[:, 1]).max() < MAX_TOE_DEPTH


def test_hips_stay_above_sine_ground_for_one_minute(bundled_character):
    terrain = Terrain([(0.3, 2 * np.pi, 0.0)], 0.0, 0.0)  # 0.3 * sin(z), as in the manual
    driver = Driver(bundled_character, scene=terrain, count=CHARACTER_COUNT)
    positions = drive_randomly(driver, seed=0, frame_count=60 * FPS)
    assert_body_invariants(positions, terrain, bundled_character.rig, WALKING_HIP_HEIGHT_RANGE)


@settings(max_examples=3, phases=[Phase.generate])
@given(terrain=terrains, seed=st.integers(0, 2**16))
@pytest.mark.parametrize("dt", [None, 1 / 50])
def test_random_commands_keep_body_invariants(bundled_character, dt, terrain, seed):
    driver = Driver(bundled_character, scene=terrain, count=CHARACTER_COUNT, seed=seed)
    positions = drive_randomly(driver, seed, dt=dt)
    assert_body_invariants(positions, terrain, bundled_character.rig, WALKING_HIP_HEIGHT_RANGE)


@settings(max_examples=3, phases=[Phase.generate])
@given(terrain=terrains, seed=st.integers(0, 2**16))
def test_random_skills_and_pushes_keep_body_invariants(bundled_character, terrain, seed):
    driver = Driver(bundled_character, scene=terrain, count=CHARACTER_COUNT, seed=seed)
    positions = drive_randomly(driver, seed, use_skills=True, max_push=0.1)
    assert_body_invariants(positions, terrain, bundled_character.rig, HIP_HEIGHT_RANGE)


@pytest.fixture(scope="module")
def mannequin_file(rig, walk, tmp_path_factory):
    path = tmp_path_factory.mktemp("avatar") / "mannequin.glb"
    export_motion(path, walk[:2], rig)
    return path


@settings(max_examples=3, phases=[Phase.generate])
@given(terrain=terrains, seed=st.integers(0, 2**16))
def test_random_commands_keep_avatar_invariants(bundled_character, mannequin_file, terrain, seed):
    driver = Driver(
        bundled_character, rig=mannequin_file, scene=terrain, count=CHARACTER_COUNT, seed=seed
    )
    assert driver.skeleton.names == bundled_character.rig.skeleton.names
    positions = drive_randomly(driver, seed)
    assert_body_invariants(positions, terrain, bundled_character.rig, WALKING_HIP_HEIGHT_RANGE)
