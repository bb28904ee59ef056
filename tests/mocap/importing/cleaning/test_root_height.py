"""Takes with no root translation."""

from dataclasses import replace

import numpy as np
import pytest


def remove_root_translation(motion):
    return replace(motion, root=np.zeros_like(motion.root))


@pytest.mark.parametrize("stop", [30, 120, 300], ids=["stand", "walk", "turn and run"])
def test_take_with_root_at_origin_stands_upright(
    locomotion, import_takes, measure_pose_error, stop
):
    motion = locomotion[:stop]
    clip = import_takes({"take": remove_root_translation(motion)}).clip("take")
    assert measure_pose_error(clip.motion, motion) < 0.025


def test_take_with_root_at_origin_recovers_its_travel(clean_motion, locomotion):
    (clip,), _ = clean_motion(remove_root_translation(locomotion))
    expected = np.ptp(locomotion.root[:, ::2], axis=0)
    np.testing.assert_allclose(np.ptp(clip.root[:, ::2], axis=0), expected, rtol=0.1)


@pytest.mark.parametrize("frames", [slice(60, 120), slice(205, 240)], ids=["walk", "run"])
def test_hips_rise_and_fall_in_step(clean_motion, locomotion, frames):
    (clip,), _ = clean_motion(remove_root_translation(locomotion))
    assert np.corrcoef(clip.root[frames, 1], locomotion.root[frames, 1])[0, 1] > 0.8


def test_lying_at_origin_is_not_stood_up(import_takes, lying):
    centred = replace(lying, root=lying.root - lying.root[0] * [1, 0, 1])
    clip = import_takes({"take": centred}).clip("take")
    assert clip.motion.positions[..., 1].max() < 0.7
