import re
from dataclasses import replace

import numpy as np
import pytest


@pytest.mark.parametrize("scale", [0.01, 0.5, 0.67, 1.3, 2, 100])
def test_scaled_root_recovers_its_travel(import_takes, locomotion, scale):
    dataset = import_takes({"take": replace(locomotion, root=locomotion.root * scale)})
    path = dataset.clip("take").motion.root[:, ::2]
    np.testing.assert_allclose(
        np.ptp(path, axis=0), np.ptp(locomotion.root[:, ::2], axis=0), rtol=0.04
    )


@pytest.mark.parametrize("scales", [(1.5, 1.5, 1.5), (1.5, 1, 1.5)])
def test_height_is_rescaled_only_if_it_was_scaled(clean_motion, locomotion, scales):
    (clip,), _ = clean_motion(replace(locomotion, root=locomotion.root * scales))
    assert np.ptp(clip.root[:, 1]) == pytest.approx(np.ptp(locomotion.root[:, 1]), rel=0.1)


def test_rescaling_is_recorded(clean_motion, locomotion):
    _, changes = clean_motion(replace(locomotion, root=locomotion.root * 1.5))
    assert changes[0].startswith("rescaled a root translation that was 1.")


def test_gliding_figure_is_not_rescaled(clean_motion, idle):
    glide = np.outer(np.arange(len(idle)) / 30, [0, 0, 2])
    (clip,), _ = clean_motion(replace(idle, root=idle.root + glide))
    assert np.ptp(clip.root[:, 2]) == pytest.approx(glide[-1, 2], rel=0.01)


def test_walk_that_slides_sideways_is_not_rescaled(clean_motion, straight_walk):
    slide = np.outer(np.arange(len(straight_walk)) / 30, [1, 0, 0])
    _, changes = clean_motion(replace(straight_walk, root=straight_walk.root + slide))
    assert not any(change.startswith("rescaled") for change in changes)


@pytest.mark.parametrize("scale", [0.6, 1.5])
@pytest.mark.parametrize("seed", [0, 1])
def test_scaled_root_recovers_its_travel_under_heavy_jitter(
    clean_motion, walk, add_noise, scale, seed
):
    (clip,), _ = clean_motion(add_noise(replace(walk, root=walk.root * scale), 3, 0.02, seed))
    assert np.ptp(clip.root[:, 2]) == pytest.approx(np.ptp(walk.root[:, 2]), rel=0.1)


@pytest.mark.parametrize("seed", [0, 1])
def test_heavy_jitter_alone_is_not_rescaled(clean_motion, walk, add_noise, seed):
    _, changes = clean_motion(add_noise(walk, 3, 0.02, seed))
    assert not any(change.startswith("rescaled") for change in changes)


@pytest.mark.parametrize("scales", [(1, 1, 0.5), (1.5, 1, 1), (0.6, 0.6, 0.3)])
def test_horizontal_axes_are_rescaled_separately(clean_motion, locomotion, scales):
    (clip,), _ = clean_motion(replace(locomotion, root=locomotion.root * scales))
    expected = np.ptp(locomotion.root[:, ::2], axis=0)
    np.testing.assert_allclose(np.ptp(clip.root[:, ::2], axis=0), expected, rtol=0.04)
    assert np.ptp(clip.root[:, 1]) == pytest.approx(np.ptp(locomotion.root[:, 1]), rel=0.1)


def test_per_axis_rescaling_is_recorded(clean_motion, locomotion):
    _, changes = clean_motion(replace(locomotion, root=locomotion.root * [1, 1, 0.5]))
    assert re.fullmatch(r"rescaled .* was 1 times .* along x and 0\.[45]\d* along z", changes[0])
