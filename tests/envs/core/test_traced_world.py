import pytest
import torch

from envs.core.traced_world import TracedWorld, create_single_world
from envs.core.world import World
from envs.tasks import TASKS, make_task
from envs.tasks.joystick import Joystick
from motionvae.draws import Draws

COMPARED_STEP_COUNT = 160  # includes a change of joystick command


@pytest.mark.parametrize("name", TASKS)
def test_traced_world_matches_torch(bundled_character, name):
    task = make_task(name, bundled_character)
    traced = create_single_world(task, Draws(0))
    eager = World(task, 1, Draws(0))
    assert isinstance(traced, TracedWorld)
    draws = Draws(1)
    for _ in range(COMPARED_STEP_COUNT):
        action = draws.normal(1, task.action_size) / 6
        traced.body = eager.body
        torch.testing.assert_close(traced.step(action), eager.step(action), atol=2e-3, rtol=0)
        traced.body = eager.body
        torch.testing.assert_close(traced.observe(), eager.observe(), atol=1e-4, rtol=0)


def test_user_subclass_of_built_in_task_is_not_traced(bundled_character):
    task = type("UserTask", (Joystick,), {})(bundled_character)
    assert type(create_single_world(task, Draws(0))) is World
