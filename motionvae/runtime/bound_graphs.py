"""ONNX Runtime sessions bound to a driver's arrays, so that a step allocates no tensors."""

from dataclasses import replace
from typing import NamedTuple, cast

from onnxruntime import InferenceSession, OrtValue

from mocap.geometry.rotations import Array
from motionvae.runtime.graph_variant import GraphVariant
from motionvae.runtime.step import INPUT_NAMES
from motionvae.runtime.step_graphs import StepGraphs


class BoundSession:
    """A session that reads the same input arrays and writes the same output arrays in each run."""

    def __init__(self, session: InferenceSession, inputs: tuple[Array, ...]) -> None:
        feed = dict(zip(INPUT_NAMES, inputs, strict=True))
        self._session = session
        self._outputs = cast(list[Array], session.run(None, feed))
        self._binding = session.io_binding()
        for name, array in feed.items():
            self._binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for output, array in zip(session.get_outputs(), self._outputs, strict=True):
            self._binding.bind_ortvalue_output(output.name, OrtValue.ortvalue_from_numpy(array))

    def run(self) -> list[Array]:
        """Run the graph and return its outputs, which the next run overwrites."""
        self._session.run_with_iobinding(self._binding)
        return self._outputs


class BoundSteps(NamedTuple):
    """The variants that a driver chooses among in each frame, the cheapest first."""

    basic: BoundSession
    with_skills: BoundSession
    with_skills_and_terrain: BoundSession


class BoundGraphs:
    """The sessions of one driver, which are created on first use."""

    def __init__(
        self, graphs: StepGraphs, inputs: tuple[Array, ...], base_variant: GraphVariant
    ) -> None:
        """Bind to `inputs`, the state, root and command. `base_variant` is the cheapest needed."""
        self._graphs = graphs
        self._inputs = inputs
        self._base_variant = base_variant
        self._steps: dict[bool, BoundSteps] = {}
        self._pose_sessions: dict[bool, InferenceSession] = {}

    def get_steps(self, include_pose: bool) -> BoundSteps:
        """Return the steps. All are traced at once, so that no action or collision stalls one."""
        if include_pose not in self._steps:
            basic = replace(self._base_variant, include_pose=include_pose)
            self._steps[include_pose] = BoundSteps(
                basic=self._bind_step(basic),
                with_skills=self._bind_step(replace(basic, use_skills=True)),
                with_skills_and_terrain=self._bind_step(
                    replace(basic, use_skills=True, use_terrain=True)
                ),
            )
        return self._steps[include_pose]

    def _bind_step(self, variant: GraphVariant) -> BoundSession:
        return BoundSession(self._graphs.get_step_session(variant), self._inputs)

    def get_pose_session(self, use_terrain: bool) -> InferenceSession:
        """Return the session that poses an interpolated state. It is bound to no arrays."""
        if use_terrain not in self._pose_sessions:
            variant = replace(self._base_variant, use_terrain=use_terrain)
            self._pose_sessions[use_terrain] = self._graphs.get_pose_session(variant)
        return self._pose_sessions[use_terrain]
