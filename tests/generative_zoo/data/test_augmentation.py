import torch

from generative_zoo.data.augmentation import apply_jitter
from motionvae.draws import Draws


def test_jittered_copies_differ_but_stay_nearest_their_original(shapes):
    originals = shapes[:4]
    copies = apply_jitter(originals, 0.04, Draws(0))
    distances = torch.cdist(copies.values.flatten(1), originals.values.flatten(1))
    assert distances.min() > 0
    assert distances.argmin(1).tolist() == [0, 1, 2, 3] * 4


def test_zero_jitter_changes_no_pixel(shapes):
    originals = shapes[:4]
    assert torch.equal(apply_jitter(originals, 0, Draws(0)).pixels[:4], originals.pixels)
