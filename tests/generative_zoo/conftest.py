import numpy as np
import pytest
from PIL import Image

import generative_zoo as zoo


@pytest.fixture(scope="session")
def shapes():
    return zoo.load_images()


@pytest.fixture(scope="session")
def image_files(tmp_path_factory):
    """Three noise images of different sizes and brightness, alone in a directory."""
    directory = tmp_path_factory.mktemp("images")
    for index, (width, height) in enumerate([(60, 40), (40, 50), (33, 33)]):
        rng = np.random.default_rng(index)
        pixels = rng.integers(0, 100 + 70 * index, (height, width, 3), np.uint8)
        Image.fromarray(pixels).save(directory / f"{index}.png")
    return sorted(directory.iterdir())
