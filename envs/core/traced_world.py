"""A world of one character, whose task runs in ONNX Runtime at a third of torch's cost."""

import math
import warnings
from collections.abc import Hashable
from functools import partial

import torch
from torch import Tensor

from motionvae.character.graph_mode import enter_graph_mode
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.runtime.session_cache import SessionCache
from motionvae.runtime.tracing import ExporterError, Function, trace_to_onnx

from ..task import Goal, Task, is_built_in
from .world import World

_STATE_FIELD_COUNT = len(State._fields)
_INPUT_PREFIX = "in"  # a graph input is named by this and its index


class TracedWorld(World):
    """Runs the step and the observation as graphs, each traced on first use.

    Nothing is traced during the first `eager_frames` frames of an episode.
    """

    def __init__(self, task: Task, draws: Draws, standing: bool, eager_frames: float) -> None:
        super().__init__(task, 1, draws, standing)
        self.goal_keys = list(self.goal)
        self.eager_frames = eager_frames
        self.sessions = SessionCache()
        self.graph_inputs: dict[Hashable, list[tuple[str, int]]] = {}  # names and tensor indices

    def apply_action(self, body: State, goal: Goal, action: Tensor) -> State:
        """Run the step graph, which also computes the frame's reward terms."""
        body = self.character.terrain.query_ground(body)  # a graph cannot query the ground
        self.frame_reward_terms, *fields = self._run_graph(self._step_flat, body, goal, action)
        return State(*fields)

    def compute_reward_terms(self, body: State, goal: Goal, action: Tensor) -> Tensor:
        """Return the terms that the last `apply_action` computed."""
        return self.frame_reward_terms

    def compute_observation(self, body: State, goal: Goal) -> Tensor:
        return self._run_graph(self._observe_flat, body, goal)[0]

    def _step_flat(self, action: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        body, goal = self._unflatten_inputs(tensors)
        body = super().apply_action(body, goal, action)
        return super().compute_reward_terms(body, goal, action), *body

    def _observe_flat(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return (super().compute_observation(*self._unflatten_inputs(tensors)),)

    def _unflatten_inputs(self, tensors: tuple[Tensor, ...]) -> tuple[State, Goal]:
        body = State(*tensors[:_STATE_FIELD_COUNT])
        return body, dict(zip(self.goal_keys, tensors[_STATE_FIELD_COUNT:], strict=True))

    def _run_graph(
        self, function: Function, body: State, goal: Goal, *arguments: Tensor
    ) -> list[Tensor]:
        """Call `function` on `arguments`, the fields of `body` and the values of `goal`.

        A step with styles or actions has a separate graph, so that it does not slow the plain one.
        """
        use_skills = self.character.skills.is_active(body)
        variant = (function.__name__, use_skills, *(tensor.shape for tensor in arguments))
        tensors = (*arguments, *body, *map(goal.__getitem__, self.goal_keys))
        if variant not in self.sessions and int(self.episode_frames) < self.eager_frames:
            return _run_eagerly(function, use_skills, tensors)
        try:
            session = self.sessions.get_session(
                variant, partial(_trace_variant, function, use_skills, tensors)
            )
        except ExporterError as error:
            warnings.warn(f"{error}; stepping in torch, which is slower", stacklevel=2)
            self.eager_frames = math.inf
            return _run_eagerly(function, use_skills, tensors)
        if variant not in self.graph_inputs:  # the exporter omits unused inputs
            self.graph_inputs[variant] = [
                (value.name, int(value.name.removeprefix(_INPUT_PREFIX)))
                for value in session.get_inputs()
            ]
        inputs = {name: tensors[index].numpy() for name, index in self.graph_inputs[variant]}
        return [torch.from_numpy(array) for array in session.run(None, inputs)]


def _run_eagerly(function: Function, use_skills: bool, tensors: tuple[Tensor, ...]) -> list[Tensor]:
    with enter_graph_mode(use_skills):
        return list(function(*tensors))


def _trace_variant(function: Function, use_skills: bool, example: tuple[Tensor, ...]) -> bytes:
    input_names = [f"{_INPUT_PREFIX}{index}" for index in range(len(example))]
    with enter_graph_mode(use_skills):
        return trace_to_onnx(function, example, input_names)


def create_single_world(
    task: Task, draws: Draws, standing: bool = False, eager_frames: int = 0
) -> World:
    """Create a world of one character, which is traced after `eager_frames` frames if possible.

    A user's task always runs in torch: it may branch in Python, which a trace would freeze.
    """
    has_frozen_cpu_weights = all(
        weight.is_cpu and not weight.requires_grad for weight in task.character.parameters()
    )
    if has_frozen_cpu_weights and is_built_in(type(task)):
        return TracedWorld(task, draws, standing, eager_frames)
    return World(task, 1, draws, standing)
