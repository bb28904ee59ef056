from dataclasses import replace

import numpy as np
import pytest

from mocap.importing.cleaning import lazy_motion


def hold_poses(motion, intervals):
    """Repeat each kept pose until the next, cycling through `intervals` in frames."""
    keys = np.cumsum([0, *np.resize(intervals, len(motion))])
    return motion[keys[np.searchsorted(keys, np.arange(len(motion)), "right") - 1]]


@pytest.mark.parametrize("intervals", [[2], [3], [4], [1, 3, 2, 4, 1, 1, 2]])
def test_held_poses_become_one_smooth_clip(
    clean_motion, locomotion, cleaned_locomotion, measure_pose_error, intervals
):
    (clip,), _ = clean_motion(hold_poses(locomotion, intervals))
    assert len(clip) > len(locomotion) - max(intervals)
    assert measure_pose_error(clip, cleaned_locomotion) < 0.01


def test_interpolation_is_recorded(clean_motion, locomotion):
    _, changes = clean_motion(hold_poses(locomotion, [3]))
    assert changes[0] == "interpolated 200 held frames; the pose changed at 10 fps"


@pytest.mark.parametrize("fps", [12, 24, 25])
def test_rate_conversion_by_repeats_leaves_no_judder(clean_motion, straight_walk, fps):
    source = straight_walk.resample(fps)
    repeated = replace(source[np.arange(200) * fps // 30], fps=30)
    (clip,), _ = clean_motion(repeated)
    assert np.abs(np.diff(clip.root[:, 2], 2)).mean() < 0.003


def test_teleport_in_held_take_is_split_not_interpolated(clean_motion, straight_walk):
    offsets = np.outer(np.arange(len(straight_walk)) >= 120, [2, 0, 0])
    clips, _ = clean_motion(
        hold_poses(replace(straight_walk, root=straight_walk.root + offsets), [3])
    )
    assert [len(clip) for clip in clips] == [118, 118]


def test_long_pause_in_held_take_stays_still(clean_motion, locomotion):
    frames = np.r_[np.zeros(45, int), np.arange(len(locomotion))]
    (clip,), _ = clean_motion(hold_poses(locomotion, [3])[frames])
    assert np.ptp(clip.root[:40], axis=0).max() < 0.002


def test_pause_in_smooth_take_is_not_interpolated(clean_motion, locomotion):
    _, changes = clean_motion(locomotion[np.r_[np.zeros(45, int), np.arange(len(locomotion))]])
    assert not any("held frames" in change for change in changes)


def test_slow_motion_is_not_interpolated(clean_motion, locomotion):
    _, changes = clean_motion(replace(locomotion.resample(120), fps=30), check_tempo=False)
    assert not any("held frames" in change for change in changes)


def test_rounded_idle_is_not_interpolated(clean_motion, idle):
    _, changes = clean_motion(replace(idle, root=idle.root.round(3)))
    assert not any("held frames" in change for change in changes)


def test_held_take_is_interpolated_equally_in_chunks(clean_motion, locomotion, monkeypatch):
    held = hold_poses(locomotion, [2, 3])
    (whole,), _ = clean_motion(held)
    monkeypatch.setattr(lazy_motion, "MAX_CHUNK_POSES", 1)
    (chunked,), _ = clean_motion(held)
    np.testing.assert_allclose(chunked.positions, whole.positions, atol=1e-3)
