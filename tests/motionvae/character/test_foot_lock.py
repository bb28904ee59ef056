"""Each step of the foot lock against explicit expected values, and then the steps together."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from motionvae.character.foot_lock import FootLock, move_root, rotate_into_new_root
from motionvae.character.state import State
from motionvae.geometry import rotate_2d
from motionvae.options import FootOptions

OPTIONS = FootOptions(clearance=0.032)
LOCK = FootLock(OPTIONS, size=1.0)
HALF_SIZE_LOCK = FootLock(OPTIONS, size=0.5)
STANCE = [[0.1, 0.0, 0.0], [-0.1, 0.0, 0.0]]


def create_standing_state(**fields):
    state = State(
        position=torch.zeros(1, 2),
        heading=torch.zeros(1),
        history=torch.zeros(1, 1),
        height=tensor([0.9]),
        velocity=torch.zeros(1, 3),
        acceleration=torch.zeros(1, 3),
        toes=tensor([STANCE]),
        toe_steps=torch.zeros(1, 2, 3),
        lock=torch.zeros(1, 2, 3),
        contacts=torch.ones(1, 2),
        clock=torch.zeros(1),
        style=torch.zeros(1),
        action=torch.zeros(1),
        footing=torch.zeros(1),
    )
    return state._replace(**{name: tensor([value]) for name, value in fields.items()})


def create_features(travel=(0, 0, 0), yaw=0.0, height=0.9, toes=STANCE, contacts=(1, 1)):
    return tensor([[*travel, yaw, height, *toes[0], *toes[1], *contacts]])


def test_left_turn_rotates_forward_vectors_to_right():
    state = create_standing_state(
        toes=[[0, 0.1, 1.0], [1, 0, 0]], lock=[[0, 0, 0.02], [0, 0, 0]], velocity=[0, 0, 2.0]
    )
    toes, lock, velocity = rotate_into_new_root(state, tensor([math.pi / 2]))
    assert_close(toes, tensor([[[-1, 0.1, 0], [0, 0, 1]]]))
    assert_close(lock, tensor([[[-0.02, 0, 0], [0, 0, 0]]]))
    assert_close(velocity, tensor([[-2.0, 0, 0]]))


def test_root_turns_before_it_travels():
    state = create_standing_state(position=[10.0, 20.0], heading=math.pi)
    position, heading = move_root(state, tensor([[1.0, 0, 2]]), tensor([math.pi / 2]))
    assert_close(heading, tensor([-math.pi / 2]))  # facing -X, with +Z to the left
    assert_close(position, tensor([[8.0, 21.0]]))


def test_anchoring_adds_quarter_of_locks_and_blends_velocity():
    lock = tensor([[[0, 0.05, -0.03], [0.02, 0, -0.01]]])
    travel = LOCK.anchor_root(tensor([[0, 0.01, 0.05]]), lock, tensor([[0, 1, 3.0]]))
    assert_close(travel, tensor([[0.7 * 0.005, 0, 0.7 * (0.05 - 0.01) + 0.3 * 3 / 30]]))


@pytest.mark.parametrize(
    ("lock", "speed", "contacts", "expected"),
    [
        (LOCK, 1.0, [0.9, 0.5], [1, 0.5]),
        (LOCK, 2.2, [0.3, 0.0], [1, 0.25]),  # both are raised by 0.4
        (LOCK, 2.325, [0.3, 0.0], [0.5, 0]),  # by half of that
        (LOCK, 2.45, [0.3, 0.0], [0, 0]),
        (HALF_SIZE_LOCK, 1.225, [0.3, 0.0], [0, 0]),
        (FootLock(FootOptions(flight_speed=3), 1.0), 3.0, [0.3, 0.0], [1, 0.25]),
    ],
)
def test_contact_is_forced_below_flight_speed(lock, speed, contacts, expected):
    actual = lock.update_contacts(tensor([contacts]), tensor([[0.6, 0, 0.8]]) * speed / 30)
    assert actual[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_contact_blends_free_and_planted_toe():
    decoded_toes = tensor([[[0, 0.1, 1]] * 3])
    old_toes = tensor([[[0, 0.05, 0.5]] * 3])
    old_lock = tensor([[[0.1, 0, 0]] * 3])
    held = LOCK.hold_toes(decoded_toes, old_toes, old_lock, tensor([[0, 1, 0.5]]))
    assert_close(held, tensor([[[0.07, 0.1, 1], [0, 0.03, 0.5], [0.035, 0.065, 0.75]]]))


def test_toe_lift_grows_with_distance_up_to_clearance():
    toes = tensor([[[0, -0.02, 0], [0, 0.004, 0.02], [0.3, 0.002, 0], [0.3, 0.1, 0]]])
    old_toes = torch.zeros_like(toes)
    assert_close(LOCK.compute_toe_lift(toes, old_toes), tensor([[0.02, 0.01, 0.03, 0]]))
    assert_close(HALF_SIZE_LOCK.compute_toe_lift(toes, old_toes), tensor([[0.02, 0.01, 0.014, 0]]))


def test_long_lock_is_shortened_along_its_line():
    lock = tensor([[[0.3, 0, 0.4], [0.03, 0.04, 0]]])
    assert_close(LOCK.clamp_lock(lock), tensor([[[0.072, 0, 0.096], [0.03, 0.04, 0]]]))
    assert_close(HALF_SIZE_LOCK.clamp_lock(lock), tensor([[[0.036, 0, 0.048], [0.03, 0.04, 0]]]))


def test_forward_updates_root_toes_and_lock():
    swing = [STANCE[0], [-0.1, 0.01, 0.2]]
    state = create_standing_state(velocity=[0, 0, 0.6])
    pose = create_features((0, 0, 0.02), height=0.91, toes=swing, contacts=(1, 0))
    state = LOCK(state, state.history, pose)
    assert_close(state.position, tensor([[0, 0.02]]))
    assert_close(state.velocity, tensor([[0, 0.3, 0.6]]))
    assert_close(state.acceleration, tensor([[0, 9.0, 0]]), atol=1e-3, rtol=0)
    assert_close(state.toes, tensor([[[0.1, 0, -0.02], [-0.1, 0.032, 0.2]]]))
    assert_close(state.toe_steps, tensor([[[0, 0, 0], [0, 0.032, 0.22]]]))
    assert_close(state.lock, tensor([[[0, 0, -0.02], [0, 0.022, 0]]]))


def test_planted_toes_cancel_gliding_and_twisting():
    state = create_standing_state()
    for frame in range(90):  # 1.8 m of glide, with both contacts at 1
        yaw = 0.02 if frame < 10 else 0.0
        state = LOCK(state, state.history, create_features((0, 0, 0.02), yaw=yaw))
        world_toes = state.position + rotate_2d(state.toes[..., ::2], state.heading)
        assert_close(world_toes, tensor([STANCE])[..., ::2], atol=1e-4, rtol=0)
    assert state.position.norm() == pytest.approx(0.04, abs=1e-3)  # 2 x 0.25 x lock = glide


def test_gradient_agrees_with_finite_differences():
    state = create_standing_state(velocity=[0.1, 0, 2.2], lock=[[0.01, 0, -0.03], [0, 0.01, 0.02]])
    toes = [[0.12, -0.01, 0.2], [-0.1, 0.02, -0.07]]
    pose = create_features((0.01, 0, 0.08), 0.1, toes=toes, contacts=(0.5, 0.3))
    lock = FootLock(OPTIONS, size=1.0).double()
    inputs = [field.double().requires_grad_() for field in (pose, *state)]
    assert torch.autograd.gradcheck(
        lambda pose, *fields: lock(State(*fields), fields[2], pose), inputs
    )
