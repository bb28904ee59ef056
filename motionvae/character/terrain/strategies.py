"""The strategies for flat and for uneven ground. `Character.terrain` is one of them."""

from collections.abc import Callable

import torch
from torch import Tensor

from mocap.motion import FPS, Motion
from mocap.retargeting.terrain_ik import PlacedSequence, TerrainPlacement
from mocap.rigging.rig import Rig
from motionvae.character.kinematics import Pose
from motionvae.character.state import State
from motionvae.character.terrain.adapter import TerrainAdapter
from motionvae.ground.surface import Ground


class FlatTerrain:
    """An endless floor at height 0. The gait needs no adaptation there, so this costs nothing."""

    ground: Ground | None = None
    solves_leg_ik = False  # whether `place_pose` and `place_motion` move the toes to their locks

    def create_state(self, history: Tensor) -> Tensor:
        """Return the initial `State.footing` for a (B, N) pose history."""
        return history.new_zeros(len(history), 1)

    def get_floor_height(self, state: State) -> Tensor:
        """Return the (B,) height in metres of the ground that each character stands on."""
        return torch.zeros_like(state.height)

    def get_travel_velocity(self, state: State) -> Tensor:
        """Return (B, 2) m/s over the ground: the gait's, less any loss to a slope or a wall."""
        return state.ground_velocity

    def query_ground(self, state: State) -> State:
        """Return `state` with the heights and walls that its next step needs."""
        return state

    def limit_command(self, state: State, command: Tensor) -> Tensor:
        """Return the (B, 3) joystick commands that the slope and the walls allow."""
        return command

    def adapt_step(
        self, before: State, after: State, compute_bones: Callable[[State], Tensor]
    ) -> State:
        """Adapt the gait's step from `before` to `after`, which assumed a level floor."""
        return after

    def place_pose(self, pose: Pose, state: State, parents: Tensor) -> Pose:
        """Move a `pose` from the level floor onto the ground."""
        return pose

    def place_motion(self, motion: Motion, frames: State, rig: Rig) -> Motion:
        """Move a `motion`, whose states are `frames`, from the level floor onto the ground."""
        return motion


class UnevenTerrain(FlatTerrain):
    """A ground with heights and walls, to which `adapter` fits the gait."""

    ground: Ground
    solves_leg_ik = True

    def __init__(self, ground: Ground, adapter: TerrainAdapter) -> None:
        self.ground = ground
        self.adapter = adapter

    def create_state(self, history: Tensor) -> Tensor:
        return self.adapter.create_state(len(history), self.ground.get_start_height())

    def get_floor_height(self, state: State) -> Tensor:
        return self.adapter.get_floor_height(state.footing)

    def get_travel_velocity(self, state: State) -> Tensor:
        return self.adapter.unpack_state(state).travel * FPS

    def query_ground(self, state: State) -> State:
        footing = self.adapter.query_ground(state.footing, state.position, self.ground)
        return state._replace(footing=footing)

    def limit_command(self, state: State, command: Tensor) -> Tensor:
        return self.adapter.limit_command(state, command)

    def adapt_step(
        self, before: State, after: State, compute_bones: Callable[[State], Tensor]
    ) -> State:
        return self.adapter(before, after, compute_bones(after))

    def place_pose(self, pose: Pose, state: State, parents: Tensor) -> Pose:
        placement = self.adapter.compute_placement(state)
        orientations, positions = self.adapter.ik(pose.orientations, pose.positions, placement)
        return Pose.from_world(orientations, positions, parents)

    def place_motion(self, motion: Motion, frames: State, rig: Rig) -> Motion:
        arrays = (tensor.numpy(force=True) for tensor in self.adapter.compute_placement(frames))
        return PlacedSequence(motion, TerrainPlacement(*arrays)).to_motion(rig)
