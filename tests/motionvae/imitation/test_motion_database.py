import pytest
import torch

from motionvae.imitation.motion_database import MotionDatabase

CLIP_FRAMES = 150
CLIP_SPEEDS = (0, 1.2, 3.4)  # m/s, of the `clips` fixture
STANDING_FRAMES = torch.arange(20, 40)
WALKING_FRAMES = torch.arange(CLIP_FRAMES + 20, CLIP_FRAMES + 60)


def find_forward_matches(database, query_frames, speed):
    count = len(query_frames)
    velocity = torch.tensor([[0.0, speed]]).expand(count, 2)
    return database.find_matches(database.create_state(query_frames), velocity, torch.zeros(count))


def create_symmetric_gait(layout, clip):
    """Alternate one step of `clip` with its mirror image."""
    mirrored = layout.mirror(clip)
    step_frames = min(range(6, 25), key=lambda lag: (clip[lag:] - mirrored[:-lag]).square().mean())
    step = slice(60, 60 + step_frames)
    return torch.cat([clip[step], mirrored[step]]).repeat(CLIP_FRAMES, 1)[:CLIP_FRAMES]


@pytest.fixture(scope="module")
def turning_clip(character, walk):
    """Without a turn, a key's facings would be scaled up from the sway of straight travel."""
    return character.extract_normalized_features(walk)


@pytest.fixture(scope="module")
def database_with_stop(character, clips):
    """In place of standing, a walk that cross-fades to it, so that a walker has a stop to match."""
    standing, walking, running = clips
    fade = ((torch.arange(CLIP_FRAMES) - 40) / 20).clamp(0, 1)
    return MotionDatabase(character, [walking.lerp(standing, fade[:, None]), walking, running])


@pytest.mark.parametrize("clip_index", range(3))
def test_match_is_in_clip_of_requested_speed(database_with_stop, clip_index):
    frames, _ = find_forward_matches(database_with_stop, WALKING_FRAMES, CLIP_SPEEDS[clip_index])
    expected_clips = torch.tensor([clip_index, clip_index + 3])  # recorded and mirrored
    assert (frames // CLIP_FRAMES == expected_clips).float().mean() > 0.7


@pytest.mark.parametrize("speed", CLIP_SPEEDS[1:])
def test_symmetric_gait_weights_both_sides_evenly(character, clips, turning_clip, speed):
    gaits = [create_symmetric_gait(character.layout, clip) for clip in clips]
    database = MotionDatabase(character, [*gaits, turning_clip])
    _, weights = find_forward_matches(database, WALKING_FRAMES, speed)
    assert 0.3 < weights.min() <= weights.max() < 0.7


@pytest.mark.parametrize("speed", CLIP_SPEEDS[1:])
def test_recorded_gait_blends_both_sides(character, clips, turning_clip, speed):
    database = MotionDatabase(character, [*clips, turning_clip])
    _, weights = find_forward_matches(database, WALKING_FRAMES, speed)
    assert weights.min(1).values.mean() > 0.35


@pytest.mark.parametrize(("speed", "expects_idle"), [(0, True), (0.25, False)])
def test_idle_frames_match_only_command_to_stand(
    character, clips, read_recording, speed, expects_idle
):
    slow_walk = character.extract_normalized_features(read_recording("forward_0.3")[:CLIP_FRAMES])
    database = MotionDatabase(character, [*clips, slow_walk])
    frames, _ = find_forward_matches(database, STANDING_FRAMES, speed)
    assert (database.is_idle[frames] == expects_idle).all()
