import pytest
import torch

from mocap.analysis.coverage import Coverage, compute_velocity_table
from motionvae import Character
from motionvae.imitation.motion_database import MotionDatabase


@pytest.fixture(scope="session")
def character(rig, read_recording, tiny_recipe):
    """An untrained character whose feature scales are those of the recorded takes."""
    motions = [read_recording(f"take{index}") for index in range(3)]
    coverage = Coverage.from_velocity_table(compute_velocity_table(rig, motions))
    character = Character(rig, tiny_recipe, coverage)
    poses = torch.cat([character.extract_normalized_features(motion) for motion in motions])
    poses = torch.cat([poses, character.layout.mirror(poses)])
    character.centre, character.scale = character.layout.compute_scales(poses, "group")
    character.starts = character.extract_normalized_features(read_recording("stand"))[:1]
    return character


@pytest.fixture(scope="session")
def clips(character, read_recording):
    """150 frames each of standing, walking at 1.2 m/s and running at 3.4 m/s."""
    return [
        character.extract_normalized_features(read_recording(name)[60:210])
        for name in ("stand", "forward_1.2", "forward_3.4")
    ]


@pytest.fixture(scope="session")
def database(character, clips):
    return MotionDatabase(character, clips)
