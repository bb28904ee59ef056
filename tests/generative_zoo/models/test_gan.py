from dataclasses import replace

import pytest

import generative_zoo as zoo
from motionvae import RunOptions
from motionvae.draws import Draws

CLASSES = ("solid-circle", "hollow-triangle")


@pytest.fixture(
    scope="module",
    params=[zoo.GANRecipe(steps=400), zoo.DCGANRecipe(width=8, steps=150)],
    ids=["gan", "dcgan"],
)
def samples_by_class(request, shapes, tmp_path_factory):
    """Samples of a conditional GAN that was trained with every option, and then reloaded."""
    recipe = replace(
        request.param, batch=32, epochs=1, conditional=True, gradient_penalty=0.1, generator_steps=2
    )
    directory = tmp_path_factory.mktemp("gan")
    zoo.train(recipe, shapes.select_classes(*CLASSES), directory, RunOptions(quiet=True))
    model = zoo.load(directory)
    return {label: model.sample(50, Draws(0), label) for label in CLASSES}


def test_conditional_samples_follow_requested_class(samples_by_class):
    assert samples_by_class["solid-circle"].mean() > 2 * samples_by_class["hollow-triangle"].mean()


def test_samples_are_in_unit_range(samples_by_class):
    assert samples_by_class["solid-circle"].min() >= 0
    assert samples_by_class["solid-circle"].max() <= 1
