import numpy as np

from mocap.retargeting.retiming import retime_motion


def test_interpolated_frames_keep_planted_toe_still(rig, walk):
    retimed = retime_motion(rig, walk, np.arange(0, len(walk) - 1, 0.25), 120)
    toes_xz = rig.get_toe_positions(retimed)[..., ::2]
    starts = toes_xz[:-4:4]  # the original frames
    midpoints = toes_xz[2:-4:4]
    ends = toes_xz[4::4]
    is_planted = np.linalg.norm(ends - starts, axis=-1) < 1e-5
    assert is_planted.mean() > 0.3
    assert np.linalg.norm(midpoints - starts, axis=-1)[is_planted].max() < 1e-4
