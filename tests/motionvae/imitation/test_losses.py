import pytest
import torch

from mocap.motion import FPS
from motionvae.imitation.losses import (
    DISTANCE_SMOOTHING,
    MATCHING_WEIGHT,
    SEARCH_INTERVAL_FRAMES,
    TRACKING_WEIGHT,
    ImitationLoss,
)
from motionvae.imitation.motion_database import CONTINUATION_FRAMES

START_FRAMES = torch.arange(310, 332, 2)  # one stride of the running clip
SEARCH_COUNT = 4


@pytest.fixture(scope="module")
def imitation(database):
    return ImitationLoss(database)


@pytest.fixture(scope="module")
def true_poses(database):
    poses, _ = database.get_next_poses(START_FRAMES, SEARCH_COUNT * SEARCH_INTERVAL_FRAMES)
    return poses


@pytest.fixture(scope="module")
def matching_targets(database):
    search_frames = START_FRAMES + SEARCH_INTERVAL_FRAMES * torch.arange(SEARCH_COUNT)[:, None]
    targets, _ = database.get_next_poses(search_frames.flatten(), CONTINUATION_FRAMES)
    return targets


def test_true_continuation_has_minimal_matching_loss(imitation, true_poses, matching_targets):
    loss = imitation.compute_matching_loss(true_poses, matching_targets)
    assert loss.numpy() == pytest.approx(MATCHING_WEIGHT * DISTANCE_SMOOTHING)


def test_true_continuation_has_minimal_tracking_loss(imitation, true_poses):
    loss = imitation.compute_tracking_loss(true_poses, START_FRAMES)
    assert loss.numpy() == pytest.approx(TRACKING_WEIGHT * DISTANCE_SMOOTHING)


def test_held_pose_has_large_matching_loss(imitation, true_poses, matching_targets):
    held_poses = true_poses[:1].expand_as(true_poses)
    loss = imitation.compute_matching_loss(held_poses, matching_targets)
    assert loss.mean() > 0.5 * MATCHING_WEIGHT


# Both are multiples of the data's maximum acceleration. The threshold is at 0.6.
@pytest.mark.parametrize(("acceleration", "excess"), [(0.5, 0), (1.6, 1), (1.7, 1.1)])
def test_acceleration_penalty_is_linear_above_threshold(
    character, database, imitation, acceleration, excess
):
    speeds = acceleration * database.max_acceleration * torch.arange(20) / FPS
    states = character.start(20)._replace(velocity=torch.outer(speeds, torch.tensor([0.0, 0, 1])))
    expected = 4 * excess * database.max_acceleration / character.rig.size
    assert imitation.compute_acceleration_penalty(states, 1) == pytest.approx(expected, rel=1e-3)
