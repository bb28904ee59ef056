from dataclasses import replace

import numpy as np
import pytest
import torch

from mocap.analysis.contacts import label_contacts
from mocap.analysis.motion_metrics import compute_root_relative_poses
from mocap.errors import InputError
from motionvae.character.features import FeatureLayout


def test_features_round_trip_to_poses(untrained_character, rig, walk):
    state = untrained_character.create_state(untrained_character.extract_normalized_features(walk))
    np.testing.assert_allclose(
        compute_root_relative_poses(rig, untrained_character.to_motion(state)),
        compute_root_relative_poses(rig, walk),
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("group", "tolerance"), [("travel", 2e-3), ("turn", 2e-3), ("height", 2e-3), ("bones", 5e-3)]
)
def test_mirrored_features_match_mirrored_motion(rig, walk, group, tolerance):
    layout = FeatureLayout(rig, "limbs")
    mirrored_walk = rig.mirror_motion(walk)
    actual = layout.mirror(layout.extract_features(walk, label_contacts(rig, walk)))
    expected = layout.extract_features(mirrored_walk, label_contacts(rig, mirrored_walk))
    columns = layout.slices[group]
    torch.testing.assert_close(actual[:, columns], expected[:, columns], atol=tolerance, rtol=0)


def test_motion_at_other_frame_rate_is_refused(untrained_character, walk):
    with pytest.raises(InputError, match="fps must be 30, got 60"):
        untrained_character.extract_normalized_features(replace(walk, fps=60))


def test_motion_of_one_frame_is_refused(untrained_character, walk):
    with pytest.raises(InputError, match="two or more frames, got 1"):
        untrained_character.extract_normalized_features(walk[:1])
