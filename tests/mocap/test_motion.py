from dataclasses import replace

import numpy as np


def test_resampling_does_not_alias(walk):
    upsampled = walk.resample(120)
    noise_29_hz = 0.01 * np.cos(np.arange(len(upsampled)) * 2 * np.pi * 29 / 120)[:, None]
    downsampled = replace(upsampled, root=upsampled.root + noise_29_hz).resample(30)
    assert np.abs(downsampled.root - walk.root)[10:-10].max() < 0.002
