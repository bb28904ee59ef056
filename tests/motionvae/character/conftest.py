import pytest

from mocap.analysis.coverage import Coverage, compute_velocity_table
from motionvae import Character


@pytest.fixture(scope="session")
def untrained_character(rig, tiny_recipe, read_recording):
    """A character with random weights, for tests of geometry and bookkeeping."""
    coverage = Coverage.from_velocity_table(compute_velocity_table(rig, [read_recording("take0")]))
    return Character(rig, tiny_recipe, coverage).requires_grad_(False)
