"""Each term of the motion penalty, against closed-form changes from standing still."""

import math

import pytest
import torch

from envs.core.motion_penalty import (
    compute_motion_penalties,
    compute_skate_penalty,
    compute_walking_weight,
)

ZERO_ACTION = torch.zeros(1, 16)
WALK_VELOCITY = [0, 0, 1]
RUN_VELOCITY = [0, 0, 3]
STEP_SMOOTHING = 0.001  # m per frame: the smoothed norm of a stationary toe's step


def compute_total_penalty(character, state, action):
    return compute_motion_penalties(character, state, action).sum(1)


def test_standing_still_costs_only_norm_smoothing(sized, body):
    expected = 2 * 0.3 * 30 * STEP_SMOOTHING + 30 * STEP_SMOOTHING + 0.01
    assert compute_total_penalty(sized(), body(), ZERO_ACTION).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("fields", "walking", "running"),
    [
        ({"lock": [[0, 0, 0.048], [0, 0, 0]]}, 3 * 0.032, 3 * 0.032),  # 48, 20 and 52 mm
        ({"acceleration": [2, 2, 0]}, 0.01 * 2, 0.003 * 2),
        (
            {"toes": [[0, 0.115, 0], [0, 0.2, 0]]},
            2 * 0.1 - 18 * STEP_SMOOTHING,
            -18 * STEP_SMOOTHING,
        ),
        ({"toes": [[0, 1 / 60, 0], [0, 0, 0]]}, -4.5 * STEP_SMOOTHING, -4.5 * STEP_SMOOTHING),
        ({"toe_steps": [[0, 0, 0.1], [0, 0.5, 0]]}, 9 * 0.099, 9 * 0.099),  # one skates
        ({"toe_steps": [[0, 0, 0.1], [0.1, 0, 0]]}, 48 * 0.099, 18 * 0.099),  # and none is still
    ],
)
def test_artifact_adds_its_weighted_penalty(sized, body, fields, walking, running):
    character = sized()
    for velocity, expected in ((WALK_VELOCITY, walking), (RUN_VELOCITY, running)):
        faulty = body(velocity=velocity, **fields)
        clean = body(velocity=velocity)
        difference = compute_total_penalty(character, faulty, ZERO_ACTION) - compute_total_penalty(
            character, clean, ZERO_ACTION
        )
        assert difference.item() == pytest.approx(expected, rel=1e-3)


def test_effort_is_squared_norm_of_latent(sized, body):
    penalties = [
        compute_total_penalty(sized(), body(), ZERO_ACTION + action) for action in (0, 0.25)
    ]
    assert (penalties[1] - penalties[0]).item() == pytest.approx(0.002 * 16, rel=1e-4)


def test_lock_penalty_scales_inversely_with_size(sized, body):
    small = sized(0.5)
    locked = body(lock=[[0, 0, 0.048], [0, 0, 0]])
    difference = compute_total_penalty(small, locked, ZERO_ACTION) - compute_total_penalty(
        small, body(), ZERO_ACTION
    )
    assert difference.item() == pytest.approx(2 * 3 * 0.032, rel=1e-4)


@pytest.mark.parametrize(("size", "flight_speed"), [(1, 2.2), (1, 3.0), (0.5, 2.2)])
def test_walking_weight_fades_out_at_flight_speed(sized, body, size, flight_speed):
    character = sized(size, flight_speed=flight_speed)
    speeds = [size * (flight_speed - margin) for margin in (1 / 3, 1 / 6, 0)]
    weights = [
        compute_walking_weight(character, body(velocity=[speed, 9, 0])).item() for speed in speeds
    ]
    assert weights == pytest.approx([1, 0.5, 0], abs=1e-5)


def test_gradient_matches_finite_differences(sized, body):
    character = sized()
    base = body(velocity=[0, 0, 2])
    names = ("toes", "toe_steps", "lock", "acceleration")
    ramps = [torch.linspace(0.02, 0.03, math.prod(getattr(base, name).shape)) for name in names]
    inputs = [ramp.view_as(getattr(base, name)) for ramp, name in zip(ramps, names, strict=True)]

    def compute_penalty(action, *fields):
        state = base._replace(**dict(zip(names, fields, strict=True)))
        return compute_total_penalty(character, state, action)

    doubles = [values.double().requires_grad_() for values in (ZERO_ACTION + 0.1, *inputs)]
    assert torch.autograd.gradcheck(compute_penalty, doubles)


def test_penalty_has_no_gradient_to_velocity(sized, body):
    state = body(velocity=[0, 0, 2])
    state.velocity.requires_grad_()
    assert not compute_total_penalty(sized(), state, ZERO_ACTION).requires_grad


def test_skate_height_scales_with_size():
    penalties = compute_skate_penalty(
        torch.full((3,), 0.1), torch.tensor([0, 1 / 120, 1 / 60]), size=0.5
    )
    assert penalties.tolist() == pytest.approx([0.9, 0.45, 0], abs=1e-6)
