from copy import copy

import numpy as np
import pytest
import torch

from envs import Task
from envs.core.world import World
from envs.policies.controller_validation import describe_task
from envs.policies.export_policy import TaskExportPolicy
from mocap.errors import InputError
from motionvae.character.controller import Controller
from motionvae.draws import Draws
from motionvae.export.exported_step import ExportedStep
from motionvae.models.symmetry import MirrorMap
from motionvae.runtime.step import Step
from motionvae.runtime.tracing import create_session


def create_task(character, observe):
    """Return a task with this `observe`, on a copy of the character with a random controller."""
    members = {
        "name": "probe",
        "sees_body": False,
        "observe": observe,
        "reward": lambda self, body, goal: body.height,
    }
    character = copy(character)
    task = type("Probe", (Task,), members)(character)
    input_size = task.observe(character.start(2), {}).shape[1]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        controller = Controller(
            MirrorMap.from_pairs(input_size), 16, MirrorMap.from_pairs(task.action_size)
        )
        for parameter in controller.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    controller.metadata = {
        "character": {},
        "steers": {},
        "task": describe_task(task),
        "probe": None,
    }
    character.controllers = {"probe": controller.requires_grad_(False)}
    return task


def export_task(task):
    step = ExportedStep(Step(task.character, export_policy=TaskExportPolicy(task)))
    return step, create_session(step.trace_graph())


def observe_contacts_and_acceleration(self, body, goal):
    return torch.cat([body.contacts, body.acceleration / 10, body.height[:, None]], 1)


def test_exported_task_observes_contacts_and_acceleration(bundled_character):
    task = create_task(bundled_character, observe_contacts_and_acceleration)
    step, graph = export_task(task)
    world = World(task, 1, Draws(0), standing=True)
    state = step.initial_state.numpy()
    root = np.zeros((1, 3), "f4")
    for _ in range(30):
        inputs = {"state": state, "root": root, "command": np.zeros((1, 1), "f4")}
        state, root, *_ = graph.run(None, inputs)
        world.advance_frame(task.character.controllers["probe"](world.observe(), world.body.clock))
    np.testing.assert_allclose(state[:, step.layout["history"]], world.body.history, atol=1e-3)


def observe_with_unreached_branch(self, body, goal):
    if body.position.abs().max() > 1000:
        return -body.position
    return body.position


def observe_with_branch_on_assigned_tensor(self, body, goal):
    distances = torch.zeros(body.position.shape)
    distances[:] = body.position
    return body.position if distances.max() < 1000 else -body.position


@pytest.mark.parametrize(
    "observe",
    [
        observe_with_unreached_branch,
        observe_with_branch_on_assigned_tensor,
        lambda self, body, goal: body.position / max(1000, body.position.max().item()),
        lambda self, body, goal: body.position * min(1, 1000 / body.position.norm()),
        lambda self, body, goal: torch.from_numpy(np.sign(body.position.numpy() + 1000)),
        lambda self, body, goal: body.position * torch.tensor([body.height[0] > 0, True]),
    ],
)
def test_python_use_of_tensor_value_is_refused_with_its_line(bundled_character, observe):
    with pytest.raises(
        InputError, match=r"line \d+ of test_export_policy.py reads a tensor's value"
    ):
        TaskExportPolicy(create_task(bundled_character, observe))


def test_branch_on_constant_tensor_is_exported(bundled_character):
    def observe(self, body, goal):
        gain = body.position.new_tensor(2.0) if torch.ones(1) > 0 else 1
        return body.position * gain

    _, graph = export_task(create_task(bundled_character, observe))
    assert [value.name for value in graph.get_inputs()] == ["state", "root", "command"]


def test_observation_of_changing_attribute_is_refused(bundled_character):
    def observe(self, body, goal):
        self.call_count = getattr(self, "call_count", 0) + 1
        return body.position + self.call_count

    with pytest.raises(InputError, match="its graph differs from the task"):
        export_task(create_task(bundled_character, observe))


def test_frozen_batch_size_is_refused(bundled_character):
    def observe(self, body, goal):
        return torch.cat([body.position, torch.ones(len(body.position), 2)], 1)

    with pytest.raises(InputError, match=r"\.shape\[0\] in place of len\(\)"):
        export_task(create_task(bundled_character, observe))
