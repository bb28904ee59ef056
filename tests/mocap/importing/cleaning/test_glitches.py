from dataclasses import replace

import numpy as np

from mocap.importing.cleaning.glitches import find_usable_segments
from mocap.importing.cleaning.lazy_motion import LazyMotion


def test_teleport_splits_take(clean_motion, walk):
    root = walk.root.copy()
    root[70:, 0] += 0.5
    clips, changes = clean_motion(replace(walk, root=root))
    assert [len(clip) for clip in clips] == [70, 50]
    assert "split at glitches in frames 70" in changes


def test_single_frame_spike_is_removed_from_run(clean_motion, locomotion):
    root = locomotion.root.copy()
    root[220, 1] += 0.4
    clips, changes = clean_motion(replace(locomotion, root=root))
    assert [len(clip) for clip in clips] == [220, len(locomotion) - 221]
    assert "dropped 1 frames that were frozen or between glitches" in changes


def test_abrupt_reversals_of_keyed_sprint_are_not_glitches(rig, locomotion):
    run = locomotion[203:243]
    sprint = replace(run, root=run.root * [0, 1, 0])[np.r_[0:40:2, 38:0:-2]]
    segments, held_frames, changes = find_usable_segments(rig, LazyMotion.from_motion(sprint))
    assert segments == [slice(0, len(sprint))]
    assert held_frames is None
    assert changes == []
