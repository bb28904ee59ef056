from copy import copy
from dataclasses import replace

import pytest
import torch

from envs.core.rollouts import Evaluator
from motionvae import Character
from motionvae.character.state import State
from motionvae.options import FootOptions


@pytest.fixture
def body(bundled_character):
    """A function that returns one character's state at rest at the origin, with `fields` set."""

    def create_state(**fields):
        at_rest = bundled_character.start()._replace(
            velocity=torch.zeros(1, 3), toes=torch.zeros(1, 2, 3)
        )
        rows = {name: torch.tensor([value], dtype=torch.float32) for name, value in fields.items()}
        return at_rest._replace(**rows)

    return create_state


@pytest.fixture
def sized(bundled_character):
    """A function that returns a character of a given `size`, for closed-form expected values.

    Its cruising speed is 1 m/s, and its top speed 4 m/s in every direction.
    """

    def create_character(size=1.0, **foot_options):
        rig = copy(bundled_character.rig)
        object.__setattr__(rig, "__class__", type("SizedRig", (type(rig),), {"size": size}))
        coverage = replace(
            bundled_character.coverage,
            top_speed=4.0,
            cruising_speed=1.0,
            fastest_by_direction=[4.0] * 5,
        )
        character = Character(rig, bundled_character.recipe, coverage, FootOptions(**foot_options))
        character.load_state_dict(
            bundled_character.state_dict() | {"starts": bundled_character.starts[:1]}
        )
        character.starts = bundled_character.starts
        character.controllers = bundled_character.controllers
        return character.requires_grad_(False)

    return create_character


@pytest.fixture
def brief(monkeypatch):
    """Reduce every sample size of an evaluation to 1."""
    monkeypatch.setattr(Evaluator, "choose_sample_size", lambda *_, **__: 1)


@pytest.fixture
def differentiable():
    """A function that checks the gradient of `function(state, goal)` by finite differences."""

    def check_gradient(function, state, goal, *field_names):
        state = State(*(field.double() for field in state))
        goal = {
            key: value.double() if value.is_floating_point() else value
            for key, value in goal.items()
        }

        def call_with_fields(*fields):
            return function(state._replace(**dict(zip(field_names, fields, strict=True))), goal)

        inputs = [getattr(state, name).clone().requires_grad_() for name in field_names]
        assert call_with_fields(*inputs).requires_grad
        assert torch.autograd.gradcheck(call_with_fields, inputs)

    return check_gradient
