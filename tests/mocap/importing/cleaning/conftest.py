from dataclasses import replace

import numpy as np
import pytest

from mocap.geometry.rotations import from_euler
from mocap.importing.cleaning.lazy_motion import LazyMotion
from mocap.importing.cleaning.pipeline import clean_take


@pytest.fixture(scope="session")
def clean_motion(rig):
    """A function that cleans a motion, and returns its clips and the changes' descriptions."""

    def run_cleaning(motion, **options):
        clips, changes = clean_take(rig, LazyMotion.from_motion(motion), **options)
        motions = [clip.read_frames(0, len(clip)) for clip in clips.values()]
        return motions, [change.description for change in changes]

    return run_cleaning


@pytest.fixture(scope="session")
def cleaned_locomotion(clean_motion, locomotion):
    """The expected result of repairing a damaged `locomotion`."""
    (clip,), _ = clean_motion(locomotion)
    return clip


@pytest.fixture(scope="session")
def add_noise():
    """A function that adds white noise of `degrees` to each joint and of `metres` to the root."""

    def add_white_noise(motion, degrees, metres, seed=0):
        generator = np.random.default_rng(seed)
        angles = generator.normal(0, np.radians(degrees), (*motion.rotations.shape[:2], 3))
        root = motion.root + generator.normal(0, metres, motion.root.shape)
        return replace(motion, rotations=motion.rotations @ from_euler("XYZ", angles), root=root)

    return add_white_noise


@pytest.fixture(scope="session")
def measure_pose_error(rig):
    """A function for the mean joint distance in metres between two motions, ignoring travel."""

    def measure_error(actual, expected):
        frame_count = min(len(actual), len(expected))
        difference = actual.positions[:frame_count] - expected.positions[:frame_count]
        difference -= difference[:, :1] * [1, 0, 1]
        return np.linalg.norm(difference[:, rig.body], axis=-1).mean()

    return measure_error
