"""Adapting a gait that assumes a level floor to uneven ground and to walls.

The gait runs unchanged, and its heights are relative to the ground under each foot. The root may
travel less than the gait does, or be moved by the host. A planted toe keeps its world position
whatever the root does; a swinging one makes up the difference, and is steered to a foothold and
lifted over the ground between. The height of the hips follows the feet through a low-pass filter.

`TerrainAdapter.forward` lists the stages. Pairs are x and z along the world's axes, relative to the
root. Lengths are in metres for an adult, and are multiplied by the character's `size`.
"""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from mocap.geometry.rotations import Array
from mocap.motion import FPS
from mocap.retargeting.retargeter import Retargeter
from mocap.retargeting.terrain_ik import TerrainIK, TerrainPlacement, compute_heel_offsets
from mocap.rigging.rig import Rig
from motionvae.character.state import State
from motionvae.character.terrain.body import (
    estimate_slope,
    limit_slope_speed,
    move_root,
    update_pelvis,
)
from motionvae.character.terrain.feet import lift_feet, steer_feet
from motionvae.character.terrain.footholds import FootholdPlanner
from motionvae.character.terrain.probes import (
    HEEL_PROBE_SCALE,
    PATH_PROBE_FRAMES,
    PATH_PROBE_LEADS,
    compute_body_probes,
    compute_foothold_probes,
    compute_path_probes,
    compute_sole_probes,
)
from motionvae.character.terrain.state import (
    BODY_PROBE_COUNT,
    SETTLING_FRAMES,
    TerrainState,
    broadcast_like,
)
from motionvae.character.terrain.swing import FootMotion, track_swings
from motionvae.character.terrain.walls import Walls
from motionvae.geometry import as_tensor, compute_planar_length, rotate_2d, wrap_angle
from motionvae.ground.surface import RAY_ORIGIN_HEIGHT, Ground

TELEPORT_DISTANCE = 0.5  # m per frame; a larger root change resets the foot anchors
TELEPORT_ANGLE = 0.7  # rad per frame; likewise
NEGLIGIBLE_OFFSET = 2e-4  # m; a smaller adaptation counts as none


class TerrainAdapter(nn.Module):
    """Updates `State.footing` after each step of the gait, and derives the targets for leg IK."""

    wider: Tensor  # (1, legs, 2) leftward and forward, from the gait's toes to the avatar's
    heels: Tensor  # (legs, 1, 3) from each toe to its heel's probe, in the foot bone's frame
    path: Tensor  # (2, path probes) PATH_PROBE_FRAMES, and PATH_PROBE_LEADS at this size
    looks: Tensor  # (body probes, 1) the index of each

    def __init__(self, rig: Rig, avatar_rig: Rig | None = None) -> None:
        """Plan steps for `rig`, or for the feet of the `avatar_rig` that displays its motion."""
        super().__init__()
        self.rig = rig
        self.leg_count = len(rig.legs)
        self.size = rig.size
        self.columns = TerrainState.get_columns(self.leg_count)
        self.treads = FootholdPlanner(rig.size)
        ankles = [leg.end for leg in rig.legs]
        self.foot_bones = [rig.body.index(ankle) for ankle in ankles]
        toe_offsets, heel_offsets = _measure_feet(rig, avatar_rig)
        buffers = {
            "wider": toe_offsets[None, :, ::2].tolist(),
            "heels": (HEEL_PROBE_SCALE * heel_offsets[:, None] @ rig.bone_frames[ankles]).tolist(),
            "path": [PATH_PROBE_FRAMES, [rig.size * lead for lead in PATH_PROBE_LEADS]],
            "looks": [[float(index)] for index in range(BODY_PROBE_COUNT)],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    @cached_property
    def ik(self) -> TerrainIK:
        """Return the solver that applies `compute_placement`'s result to a pose, in torch."""
        return TerrainIK(self.rig).convert_arrays(partial(as_tensor, device=self.wider.device))

    def unpack_state(self, state: State) -> TerrainState:
        """Split `state.footing` into its fields."""
        return TerrainState.unpack(state.footing, self.leg_count)

    def create_state(self, count: int, floor_height: float) -> Tensor:
        """Return the packed states of `count` characters that stand at `floor_height`."""
        packed = self.wider.new_zeros(count, TerrainState.get_size(self.leg_count))
        for name in ("heights", "pelvis", "toe_floors", "heel_floors"):
            packed[:, self.columns[name]] = floor_height
        return packed

    def get_floor_height(self, packed: Tensor) -> Tensor:
        """Return the (B,) height of the ground that the body stands on."""
        return packed[:, self.columns["pelvis"].stop - 1]

    def query_ground(self, packed: Tensor, position: Tensor, ground: Ground) -> Tensor:
        """Return `packed` with the heights and walls of `ground` around the (B, 2) `position`.

        This is the only stage that is not traced: an engine replaces it with ray casts.
        """
        probes = packed[:, self.columns["probes"]].unflatten(1, (-1, 2))
        x, z = (probes + position[:, None]).unbind(2)
        ray_height = self.get_floor_height(packed)[:, None] + RAY_ORIGIN_HEIGHT * self.size
        heights = ground.query_heights(torch.stack([x, ray_height.expand_as(x), z], 2))
        packed = packed.clone()
        packed[:, self.columns["heights"]] = heights

        ground_position = torch.stack([position[:, 0], heights[:, 0], position[:, 1]], 1)
        scene_walls = ground.find_walls(ground_position.numpy(force=True), self.size)
        if scene_walls is not None:
            walls = Walls.from_scene(x.new_tensor(scene_walls), self.size)
            packed[:, self.columns["walls"]] = walls.pack().flatten(1)
        return packed

    def track_root(self, state: State) -> State:
        """Record the root after a step that skipped `forward`, so that the next step may use it."""
        velocity = state.ground_velocity
        unchanged = state.footing[:, : self.columns["root"].start]
        heading = state.heading[:, None]
        settled_frames = broadcast_like(SETTLING_FRAMES, heading)
        travel = velocity * (1 / FPS)
        fields = [unchanged, state.position, heading, settled_frames, travel, velocity]
        return state._replace(footing=torch.cat(fields, 1))

    def is_active(self, state: State) -> Tensor:
        """Return (B, 1) ones where adaptation affects the pose, and zeros elsewhere."""
        terrain = self.unpack_state(state)
        effects = (
            terrain.toe_offsets,
            terrain.hip_offset,
            terrain.pelvis,
            terrain.toe_floors,
            terrain.lean,
            Walls.unpack(terrain.walls).lifetime,
        )
        magnitudes = torch.cat([effect.flatten(1) for effect in effects], 1).abs()
        return (magnitudes.amax(1, keepdim=True) > NEGLIGIBLE_OFFSET).float()

    def limit_command(self, state: State, command: Tensor) -> Tensor:
        """Return the (B, 3) commands that the slope and the walls allow."""
        terrain = self.unpack_state(state)
        heading, speed, facing = command.split(1, 1)
        command = torch.cat([heading, limit_slope_speed(terrain, speed, self.size), facing], 1)
        return Walls.unpack(terrain.walls).limit_command(command, self.size)

    def forward(self, before: State, after: State, bones: Tensor) -> State:
        """Adapt the gait's step from `before` to `after`, whose `Kinematics` frames are `bones`."""
        size = self.size
        terrain = self.unpack_state(before)
        push, is_continuous = self._detect_push(terrain, before)
        terrain = move_root(terrain, before, after, push, is_continuous, self.wider, size)
        terrain = estimate_slope(terrain, after.heading, size)
        terrain, feet = track_swings(terrain, after, self.wider, size)
        terrain, plan = steer_feet(
            terrain, feet, push + terrain.travel, after.contacts, self.treads
        )
        terrain = lift_feet(terrain, feet, plan, after, size)
        terrain = update_pelvis(terrain, feet, plan.heights, after, size)

        position = before.position + terrain.travel
        terrain = terrain._replace(
            probes=self._compute_probes(terrain, feet, plan.footholds, bones, after.heading),
            root=torch.cat([position, after.heading[:, None]], 1),
        )
        contacts = after.contacts * (plan.depenetration[..., 0] < NEGLIGIBLE_OFFSET)
        return after._replace(position=position, contacts=contacts, footing=terrain.pack())

    def _detect_push(self, terrain: TerrainState, state: State) -> tuple[Tensor, Tensor]:
        """Return the host's (B, 2) displacement of the root, and a (B, 1) continuity flag.

        At the start and after a teleport, the flag is false and the displacement is zero.
        """
        push = state.position - terrain.root[:, :2]
        rotation = wrap_angle(state.heading - terrain.root[:, 2])
        is_continuous = (
            (compute_planar_length(push) < TELEPORT_DISTANCE * self.size)
            & (rotation.abs()[:, None] < TELEPORT_ANGLE)
            & (terrain.settled_frames > 0)
        )
        return push * is_continuous, is_continuous

    def _compute_probes(
        self,
        terrain: TerrainState,
        feet: FootMotion,
        footholds: Tensor,
        bones: Tensor,
        heading: Tensor,
    ) -> Tensor:
        """Return the (B, probes, 2) positions whose heights the next frame needs."""
        toes = feet.toes + terrain.toe_offsets
        to_footholds = footholds - toes
        next_toes = toes + to_footholds * feet.step_fraction
        heels = (self.heels @ bones[:, self.foot_bones])[:, :, 0]
        line, side = compute_foothold_probes(footholds, heading, self.treads.offsets, self.size)
        path = compute_path_probes(toes, to_footholds, feet, self.path, self.size)
        sole = compute_sole_probes(next_toes, heels, terrain.slopes, heading)
        body = compute_body_probes(terrain, heading, self.looks, self.size)
        return torch.cat([body, torch.cat([line, path, side, sole], 2).flatten(1, 2)], 1)

    def compute_placement(self, state: State) -> TerrainPlacement:
        """Return the world-space targets that move the pose of `state` onto the ground."""
        terrain = self.unpack_state(state)
        gait_toes = rotate_2d(state.toes[..., ::2], state.heading)
        planar_toes = gait_toes + terrain.toe_offsets + state.position[:, None]
        toe_floors = terrain.toe_floors[..., 2:]
        toes = _insert_height(planar_toes, state.toes[..., 1:2] + toe_floors)
        normals = _insert_height(-terrain.slopes, broadcast_like(1, toe_floors))
        hip_offset = _insert_height(terrain.hip_offset, terrain.pelvis[:, 2:])
        torso_up = _insert_height(terrain.lean, broadcast_like(1, terrain.settled_frames))
        return TerrainPlacement(
            toes, terrain.heel_floors[..., 1:], normals, hip_offset[:, None], torso_up[:, None]
        )


def _measure_feet(rig: Rig, avatar_rig: Rig | None) -> tuple[Array, Array]:
    """Return (legs, 3) offsets from the gait's toes to the avatar's, and from those to its heels.

    Both are at the scale of `rig`, which stands in for a missing `avatar_rig`.
    """
    heel_offsets = compute_heel_offsets(rig)
    if avatar_rig is None:
        return np.zeros((len(rig.legs), 3)), heel_offsets
    retargeter = Retargeter(rig, avatar_rig)
    length_ratio = np.linalg.norm(compute_heel_offsets(avatar_rig)) / np.linalg.norm(heel_offsets)
    toe_offsets = retargeter.toe_offsets / retargeter.scale
    return toe_offsets, heel_offsets * (length_ratio / retargeter.scale)


def _insert_height(pairs: Tensor, heights: Tensor) -> Tensor:
    """Combine (..., 2) `pairs` of x and z with (..., 1) `heights` into (..., 3) vectors."""
    return torch.cat([pairs[..., :1], heights, pairs[..., 1:]], -1)
