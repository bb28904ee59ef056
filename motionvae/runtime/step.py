"""One frame of joystick control as a function of flat tensors. Every runtime is traced from it."""

from collections.abc import Callable
from copy import copy, deepcopy
from numbers import Integral
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mocap.errors import format_parameter, require
from mocap.geometry.rotations import ROTATION_TO_QUATERNION_PRODUCTS
from mocap.geometry.vectors import compute_safe_norm
from mocap.node_pose import NodePose
from mocap.retargeting.retargeter import Retargeter
from mocap.retargeting.terrain_ik import TerrainIK
from mocap.rig_file import RigFile
from motionvae.character.character import Character, Policy
from motionvae.character.command_smoothing import check_half_life, smooth_command
from motionvae.character.graph_mode import enter_graph_mode
from motionvae.character.kinematics import Pose
from motionvae.character.state import State
from motionvae.character.terrain.strategies import UnevenTerrain
from motionvae.geometry import as_tensor, yaw_to_matrix
from motionvae.ground.surface import Ground
from motionvae.runtime.graph_variant import GraphVariant
from motionvae.runtime.state_layout import StateLayout, assemble_body, extract_root

INPUT_NAMES = ("state", "root", "command")
ADVANCE_OUTPUT_NAMES = ("next_state", "next_root", "contacts")
BodyStep = Callable[[State, Tensor], State]  # from a body and a command to the next body


class ExportPolicy(Protocol):
    """A task's policy, which replaces the joystick controller in an exported step."""

    example_command: Tensor  # (1, N) an example command

    def __call__(self, body: State, command: Tensor, /) -> tuple[State, Policy]:
        """Return `body` with any style or action requested, and the policy that moves it."""

    def describe(self) -> dict[str, object]:
        """Return the entries that this policy adds to the export's JSON."""

    def check_export(self, step: BodyStep, batched: bool, /) -> None:
        """Raise InputError unless the exported `step` matches this policy in torch."""


class Step:
    """A character's frame on a (B, S) state, a (B, 3) root and a (B, N) command.

    Inputs are not validated. With an avatar, the root and the speed are in metres at its size.
    """

    def __init__(
        self,
        character: Character,
        avatar: RigFile | None = None,
        export_policy: ExportPolicy | None = None,
    ) -> None:
        require(
            export_policy or "joystick" in character.controllers,
            "the character has no joystick controller; run train-controller",
        )
        self.export_policy = export_policy
        self.avatar = avatar
        self.flat_character = copy_to_cpu(character.with_flat_terrain())
        self.character = self.flat_character.with_terrain(Ground(), avatar.rig if avatar else None)
        assert isinstance(self.character.terrain, UnevenTerrain)
        self.terrain_adapter = self.character.terrain.adapter
        self.layout = StateLayout(self.flat_character)
        self.angle_mask = torch.tensor([1.0, 0, 1])  # the heading and the facing of a command
        self._quaternion_products = as_tensor(ROTATION_TO_QUATERNION_PRODUCTS)

        # These describe the output, so an avatar replaces them.
        self.rig = self.flat_character.rig
        self.skeleton = self.rig.skeleton
        self.scale = 1.0  # the avatar's size over the character's
        self.pose_output_names = ["position", "rotations"]
        if avatar:
            self._attach_avatar(avatar)
        self.root_scale = torch.tensor([self.scale, self.scale, 1])

    def _attach_avatar(self, avatar: RigFile) -> None:
        retargeter = Retargeter(self.rig, avatar.rig)
        node_pose = NodePose(avatar)
        self.node_pose = node_pose.convert_arrays(as_tensor)
        self._retargeter = retargeter.convert_arrays(as_tensor)
        self._terrain_ik = TerrainIK(avatar.rig).convert_arrays(as_tensor)
        self.rig = avatar.rig
        self.skeleton = node_pose.skeleton
        self.scale = retargeter.scale
        self.pose_output_names.append("translations")

        # Nodes that never move, such as fingers, become constants, which cost nothing in C.
        carriers = retargeter.joint_bones
        is_retargeted = carriers[node_pose.joints] != carriers[node_pose.parents]
        is_solved_by_ik = np.isin(node_pose.joints, self._terrain_ik.leg_joints)
        self._is_rotating = as_tensor(is_retargeted | node_pose.is_translated | is_solved_by_ik)[
            :, None
        ]
        self._is_translating = as_tensor(node_pose.is_translated)[:, None]
        rest_rotations = node_pose(*avatar.rig.reference_pose.world)[0]
        self._rest_quaternions = self._convert_to_quaternions(as_tensor(rest_rotations))
        self._rest_translations = as_tensor(node_pose.skeleton.offsets)

    def create_state(self, count: int = 1, half_life: float = 0.0, seed: int = 0) -> Tensor:
        """Return the (count, S) state of standing characters."""
        require(
            isinstance(seed, Integral),
            f"{format_parameter('seed')} must be a whole number, not {seed!r}",
        )
        fields = self.layout.split(torch.zeros(count, self.layout.size))
        fields["half_life"] += check_half_life(half_life)
        body = self.character.start(count, seed=seed)
        if self.avatar:
            fields["stance"] = self._compute_target_stance(body)
        return self.layout.join(fields | body._asdict())

    def __call__(
        self, state: Tensor, root: Tensor, command: Tensor, variant: GraphVariant
    ) -> tuple[Tensor, ...]:
        """Advance one frame, and return the next state, the next root and the contacts.

        With `variant.include_pose`, the outputs of `compute_pose` follow.
        """
        state, root, contacts = self._advance(state, root, command, variant)
        pose = self.compute_pose(state, root, variant) if variant.include_pose else ()
        return state, root, contacts, *pose

    def uses_terrain(self, variant: GraphVariant) -> bool:
        """Return whether to adapt to terrain. An avatar always does, to keep its toes planted."""
        return variant.use_terrain or self.avatar is not None

    def _select_character(self, variant: GraphVariant) -> Character:
        return self.character if self.uses_terrain(variant) else self.flat_character

    def _advance(
        self, state: Tensor, root: Tensor, command: Tensor, variant: GraphVariant
    ) -> tuple[Tensor, Tensor, Tensor]:
        character = self._select_character(variant)
        fields = self.layout.split(state)
        body = assemble_body(fields, root / self.root_scale if self.avatar else root)
        # The smoothed command is stored relative to the root's heading, which the host may change.
        smoothed = fields["smoothed_command"] + root[:, 2:] * self.angle_mask
        with enter_graph_mode(variant.use_skills):
            if self.export_policy:
                body = character.advance(*self.export_policy(body, command))
            else:
                if self.avatar:
                    command = command / torch.tensor([1, self.scale, 1])
                command = character.joystick.clamp_command(body, command)
                smoothed = smooth_command(smoothed, command, fields["half_life"])
                body = character.drive(body, smoothed)

        if self.uses_terrain(variant):
            fields["terrain_active"] = self.terrain_adapter.is_active(body)
        else:
            body = self.terrain_adapter.track_root(body)
        if self.avatar:
            fields["stance"] = self._advance_stance(fields["stance"], body)
        fields["smoothed_command"] = smoothed - body.heading[:, None] * self.angle_mask

        root = extract_root(body)
        if self.avatar:
            root = root * self.root_scale
        return self.layout.join(fields | body._asdict()), root, body.contacts

    def _advance_stance(self, stance: Tensor, body: State) -> Tensor:
        target_stance = self._compute_target_stance(body)
        toe_steps = _compute_world_toe_steps(body)
        no_grip = torch.zeros_like(body.contacts[..., None])
        return self._retargeter.advance_stance(stance, target_stance, toe_steps, no_grip)

    def _compute_target_stance(self, body: State) -> Tensor:
        return self._retargeter.compute_target_stance(self._compute_flat_pose(body).orientations)

    def _compute_flat_pose(self, body: State) -> Pose:
        return self.flat_character.compute_flat_pose(body, locked=False)

    def compute_pose(
        self, state: Tensor, root: Tensor, variant: GraphVariant
    ) -> tuple[Tensor, ...]:
        """Return the tensors of `pose_output_names`.

        They are the (B, 3) position of joint 0, the (B, J, 4) local quaternions and, for an avatar,
        the (B, J, 3) local translations.
        """
        fields = self.layout.split(state)
        if self.avatar:
            body = assemble_body(fields, root / self.root_scale)
            return self._compute_avatar_pose(body, fields["stance"])
        pose = self._select_character(variant).pose(assemble_body(fields, root))
        return pose.positions[:, 0], self._convert_to_quaternions(pose.rotations)

    def _compute_avatar_pose(self, body: State, stance: Tensor) -> tuple[Tensor, ...]:
        flat_pose = self._compute_flat_pose(body)
        retargeted = self._retargeter(
            flat_pose.orientations, flat_pose.positions, stance, _compute_world_toe_steps(body)
        )
        placement = self.terrain_adapter.compute_placement(body).scale_lengths(self.scale)
        rotations, translations = self.node_pose(
            *self._terrain_ik(*retargeted, placement), placement.shift * self._terrain_ik.up
        )
        quaternions = torch.where(
            self._is_rotating, self._convert_to_quaternions(rotations), self._rest_quaternions
        )
        translations = torch.where(self._is_translating, translations, self._rest_translations)
        return translations[:, 0], quaternions, translations

    def _convert_to_quaternions(self, rotations: Tensor) -> Tensor:
        """Convert (B, J, 3, 3) matrices to (B, J, 4) quaternions, with no branch.

        Every row of 4 q q^T is parallel to q. The row with the largest diagonal entry is used,
        since it has the least rounding error.
        """
        rows = rotations.flatten(2) @ self._quaternion_products
        rows = rows.reshape(-1, len(self.skeleton), 4, 4) + torch.eye(4)
        diagonal = rows.flatten(2)[..., ::5]
        is_largest = diagonal.argmax(2, keepdim=True) == torch.arange(4)
        row = (rows * is_largest.float()[..., None]).sum(2)
        return row / compute_safe_norm(row)[..., None]


def _compute_world_toe_steps(body: State) -> Tensor:
    """Return the (B, legs, 3) toe displacements of the last frame, in the world's axes."""
    return body.toe_steps @ yaw_to_matrix(body.heading).transpose(1, 2)


def copy_to_cpu(character: Character) -> Character:
    """Return a copy of `character` on the CPU. It shares the weights if they are there already."""
    return copy(character) if character.centre.is_cpu else deepcopy(character).move_to_device("cpu")
