"""The motion-matching baseline must be correct, or the comparison with it would mean nothing."""

import numpy as np
import pytest

from benchmarks.motion_matching import Database, Player, generate_motion, measure_frame_cost
from benchmarks.motion_matching.database import CLIP_END_FRAMES, NEIGHBOUR_FRAMES
from benchmarks.motion_matching.features import TICK_RATE
from benchmarks.motion_matching.foot_lock import lock_toe
from benchmarks.motion_matching.geometry import apply_rotation_vectors, compute_rotation_vectors
from benchmarks.motion_matching.inertializer import HIP_ROW, JOINT_ROWS, Inertializer
from benchmarks.motion_matching.search import FeatureIndex
from benchmarks.motion_matching.springs import decay_spring, integrate_velocity_spring
from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import COMMAND_HOLD_FRAMES, Trajectory
from mocap.errors import InputError
from mocap.geometry.rotations import from_quaternions
from mocap.motion import FPS

UNIT_HALF_LIFE = 2 * np.log(2)  # s, of the spring whose offset is (1 + t) exp(-t)
QUARTER_TURN_ABOUT_X = np.array([1, 0, 0, 1]) / np.sqrt(2)  # a quaternion
QUARTER_TURN_ABOUT_Y = np.array([0, np.pi / 2, 0])  # a rotation vector
SOURCE_FRAME = 200
TARGET_FRAME = 215
COMMANDS = np.array([[1.5, 1.2, 1.5], [-2.0, 2.0, -2.0]])


@pytest.fixture(scope="module")
def database(dataset):
    return Database(dataset, dataset.spans)


def test_spring_decay_matches_closed_form():
    state = decay_spring(np.ones(1), np.zeros(1), UNIT_HALF_LIFE, 1.0)
    assert np.ravel(state) == pytest.approx([2 / np.e, -1 / np.e])


def test_velocity_spring_matches_closed_form():
    # From rest toward 1 m/s, the velocity is 1 - (1 + t) exp(-t). Displacement is its integral.
    state = integrate_velocity_spring(np.zeros(1), np.zeros(1), np.ones(1), UNIT_HALF_LIFE, 1.0)
    assert np.ravel(state) == pytest.approx([3 / np.e - 1, 1 - 2 / np.e, 1 / np.e])


def test_rotation_vector_is_applied_after_quaternion():
    combined = apply_rotation_vectors(QUARTER_TURN_ABOUT_X, QUARTER_TURN_ABOUT_Y)
    assert from_quaternions(combined) @ [0, 1, 0] == pytest.approx([1, 0, 0])


def test_rotation_vector_between_quaternions_is_shortest():
    combined = apply_rotation_vectors(QUARTER_TURN_ABOUT_X, QUARTER_TURN_ABOUT_Y)
    rotation_vector = compute_rotation_vectors(QUARTER_TURN_ABOUT_X, -combined)
    assert rotation_vector == pytest.approx(QUARTER_TURN_ABOUT_Y)


def test_index_matches_brute_force_search():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 27)).cumsum(0).astype(np.float32) / 10
    is_searchable = np.arange(1000) % 100 < 80
    index = FeatureIndex(features, is_searchable)
    for frame in range(20, 1000, 37):
        query = features[frame] + rng.normal(size=27).astype(np.float32) / 4
        costs = np.where(is_searchable, ((features - query) ** 2).sum(1), np.inf)
        costs[frame - 5 : frame + 5] = np.inf
        excluded_spans = [(frame - 5, frame + 5)]
        assert index.find_nearest(query, costs.min() * 1.1, excluded_spans) == costs.argmin()
        assert index.find_nearest(query, costs.min() * 0.9, excluded_spans) is None


@pytest.fixture
def inertializer(database):
    """An inertializer just after a transition from SOURCE_FRAME to TARGET_FRAME."""
    inertializer = Inertializer(database)
    inertializer.start_transition(SOURCE_FRAME, TARGET_FRAME, 1.0, np.eye(2))
    return inertializer


def measure_pose_error(inertializer, frame, expected_frame):
    rotations = inertializer.database.rotations
    inertialized = apply_rotation_vectors(rotations[frame], inertializer.offset[JOINT_ROWS])
    return np.abs(compute_rotation_vectors(inertialized, rotations[expected_frame])).max()


def test_transition_preserves_pose(database, inertializer):
    assert np.abs(inertializer.offset[JOINT_ROWS]).max() > 0.3
    assert measure_pose_error(inertializer, TARGET_FRAME, SOURCE_FRAME) < 1e-5
    hips = database.hip_positions[TARGET_FRAME] + inertializer.offset[HIP_ROW]
    assert hips == pytest.approx(database.hip_positions[SOURCE_FRAME])


def test_transition_preserves_velocity(inertializer):
    inertializer.step()
    error = measure_pose_error(inertializer, TARGET_FRAME + 1, SOURCE_FRAME + 1)
    assert error < measure_pose_error(inertializer, SOURCE_FRAME, SOURCE_FRAME + 1) / 2


def test_transition_offset_decays_within_one_second(inertializer):
    for _ in range(TICK_RATE):
        inertializer.step()
    assert np.abs(inertializer.offset).max() < 1e-3


def test_sliding_toe_is_locked_then_dragged_then_released():
    animated = np.outer(np.arange(120) / TICK_RATE, [0.5, 0, 0])
    path = lock_toe(animated, np.arange(120) < 60, max_distance=0.3)[:, 0]
    assert path[:36] == pytest.approx(0)
    assert path[59] == pytest.approx(animated[59, 0] - 0.3)
    assert path[-1] == pytest.approx(animated[-1, 0], abs=1e-3)


@pytest.fixture(scope="module")
def motion(database):
    return generate_motion(database, COMMANDS.repeat(COMMAND_HOLD_FRAMES, 0))


@pytest.fixture(scope="module")
def trajectory(database, motion):
    return Trajectory.from_motion(database.rig, motion)


def test_motion_has_initial_frame_and_one_for_each_command(motion):
    assert len(motion) == 2 * COMMAND_HOLD_FRAMES + 1
    assert motion.fps == FPS


def test_motion_starts_at_origin(trajectory):
    assert np.abs([*trajectory.centre[0, ::2], trajectory.heading[0]]).max() < 0.15


def test_motion_follows_commands(trajectory):
    metrics = motion_metrics.compute_steering_metrics([trajectory], COMMANDS[None])
    assert metrics["velocity_error"] < 0.1
    assert metrics["facing_error"] < 10
    assert metrics["turn_time"] < 1.5


def test_toes_stay_above_floor(trajectory):
    assert trajectory.toes[..., 1].min() > -0.005


def test_foot_lock_reduces_planted_foot_speed(database):
    player = Player(database)
    player.follow_commands(np.tile(COMMANDS[0], (COMMAND_HOLD_FRAMES, 1)))

    def measure_foot_speed(locked):
        trajectory = Trajectory.from_motion(database.rig, player.build_motion(locked))
        return motion_metrics.compute_foot_metrics([trajectory])["planted_foot_speed"]

    assert measure_foot_speed(locked=True) < measure_foot_speed(locked=False) / 3


def test_search_keeps_frame_that_matches(database):
    assert database.find_best_frame(200, database.get_trajectory(200)) == 200


def test_search_excludes_neighbours_of_current_and_recent_frames(database):
    end_frame = int(np.flatnonzero(database.remaining_frames == 1)[0])
    trajectory = database.get_trajectory(end_frame)
    best_frame = database.find_best_frame(end_frame, trajectory)
    second_frame = database.find_best_frame(end_frame, trajectory, recent_frames=[best_frame])
    assert abs(best_frame - end_frame) >= NEIGHBOUR_FRAMES
    assert abs(second_frame - best_frame) >= NEIGHBOUR_FRAMES


def test_trajectory_is_extrapolated_beyond_clip_end(database):
    for frame in np.flatnonzero(database.remaining_frames == 0):
        velocity = database.root_velocities[frame - CLIP_END_FRAMES : frame, :2].mean(0)
        position_after_one_second = database.get_trajectory(frame)[4:6]
        distance = np.linalg.norm(position_after_one_second)
        assert distance == pytest.approx(np.linalg.norm(velocity), abs=0.1)


@pytest.mark.parametrize("frame_count", [12, 30])
def test_single_short_clip_plays_indefinitely(dataset, frame_count):
    database = Database(dataset, [(0, 5), (100, 100 + frame_count)])
    assert len(database) == 2 * (2 * frame_count - 1)
    player = Player(database)
    for _ in range(COMMAND_HOLD_FRAMES):
        player.follow_commands([[0, 1.2, 0]])
        assert database.remaining_frames[player.frame] > 0
    assert np.isfinite(player.build_motion().positions).all()


def test_frame_cost_separates_search_from_other_work(database):
    cost = measure_frame_cost(database, np.tile([0, 1.2, 0], (COMMAND_HOLD_FRAMES, 1)))
    assert cost.search_seconds > 0
    assert cost.other_seconds > 0


def test_database_without_long_enough_clip_is_refused(dataset):
    with pytest.raises(InputError, match="needs a clip longer"):
        Database(dataset, [(0, 5)])


def test_non_finite_commands_are_refused(database):
    with pytest.raises(InputError, match="three finite numbers"):
        generate_motion(database, np.full((3, 3), np.nan))
