from dataclasses import replace

import torch

import generative_zoo as zoo
from generative_zoo.style.vgg import STYLE_LAYERS, PerceptualLoss


def test_styles_mix_by_weighted_gram_matrices(vgg_file, image_files):
    recipe = zoo.StyleRecipe(size=32, weights=vgg_file)
    first, second = (PerceptualLoss([path], recipe) for path in image_files[:2])
    mixed = PerceptualLoss(image_files[:2], replace(recipe, mix=(1, 3)))
    for layer in STYLE_LAYERS:
        expected = first.get_buffer(layer).lerp(second.get_buffer(layer), 0.75)
        torch.testing.assert_close(mixed.get_buffer(layer), expected)


def test_weights_of_other_network_are_rejected(run_cli, vgg_file, image_files, tmp_path):
    flags = ["-o", tmp_path / "a.png", "--weights", vgg_file, "--network", "vgg19"]
    assert "not a readable vgg19" in run_cli("zoo", "style", *image_files, *flags, fails=True)
