import numpy as np

from motionvae.training.motion_categories import SATURATION_FRAMES, compute_repeat_counts


def test_category_weight_grows_as_square_root_beyond_saturation():
    categories = np.repeat([0, 3, 7], [16 * SATURATION_FRAMES, 4 * SATURATION_FRAMES, 10])
    total_weights = np.bincount(categories, compute_repeat_counts(categories))
    assert total_weights[[0, 3, 7]].tolist() == [16 * SATURATION_FRAMES, 8 * SATURATION_FRAMES, 40]
