from dataclasses import replace

import numpy as np
import pytest


def test_unrepaired_sliding_is_recorded(import_takes, straight_walk):
    drift = np.outer(np.arange(len(straight_walk)) / 30, [1, 0, 0])
    dataset = import_takes({"take": replace(straight_walk, root=straight_walk.root + drift)})
    assert dataset.provenance["changes"]["take"][-1].startswith("planted feet still slide for")
    assert dataset.provenance["change_counts"]["left with sliding feet"] == 1


@pytest.mark.parametrize("scales", [(1, 1, 1), (2, 2, 2), (1, 1, 0.5), (0, 1, 0)])
def test_clean_or_repaired_take_is_not_recorded_as_sliding(clean_motion, locomotion, scales):
    _, changes = clean_motion(replace(locomotion, root=locomotion.root * scales))
    assert not any("slide" in change for change in changes)


def test_filtered_take_is_not_recorded_as_sliding(clean_motion, locomotion, add_noise):
    _, changes = clean_motion(add_noise(locomotion, 3, 0.02))
    assert not any("slide" in change for change in changes)
