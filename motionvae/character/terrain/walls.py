"""Walls: braking before one, walking along it, and inferring one from a host's collision response.

A wall is a vertical plane. A scene reports the nearest ones. A host that only corrects the root
reports none, so a push that cancels a step's travel in one direction is taken for a wall. The root
then penetrates that wall by `CONTACT_EPSILON` in each frame, and the wall expires once the host no
longer pushes back.

Lengths and speeds that are multiplied by the character's `size` are for an adult.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from mocap.geometry.vectors import dot
from motionvae.geometry import (
    compute_planar_length,
    rotate_quarter_turn,
    vector_to_yaw,
    wrap_angle,
    yaw_to_vector,
)

BODY_RADIUS = 0.36  # m between the hips and a scene's wall
TOE_MARGIN = 0.25  # m of that radius which the toes may use
CORNER_RADIUS = 0.24  # m between the hips and an outer corner, at least
CORNER_CLEARANCE = 0.33  # m between them that steering aims for
WEDGED_GAP = 0.03  # m; this close to two corners at once, the body does not fit between them
HIP_CLEARANCE = 0.2  # m between the hips and the toes' limit, kept by offsetting the hips

CONTACT_EPSILON = 0.002  # m by which the root penetrates a wall, to test that it still exists
CONTACT_SNAP_DISTANCE = 3 * CONTACT_EPSILON  # m; a root that would stop nearer keeps contact
MAX_DEPENETRATION = 0.03  # m per frame by which a root that starts too near a wall is moved out
MAX_INFERRED_WALL_GAP = 0.4  # m; a more distant inferred wall is dropped
SCENE_WALL_GAP_FACTOR = 1e3  # times `toe_margin`, added to that limit to exempt a scene's walls
WALL_TIMEOUT_FRAMES = 3.0  # of penetration without a push, after which a wall expires
MAX_RESIDUAL_TRAVEL = 0.15  # fraction of the travel that may remain after a push from a wall
SAME_WALL_COSINE = 0.7  # two pushes whose directions are closer come from one wall

BRAKING_SECONDS = 0.75  # of approach that the gap to a wall must allow
CONTACT_SPEED = 0.08  # m/s into a wall while walking along it, which maintains contact
MIN_SLIDING_SPEED = 0.25  # m/s; a character that a wall slows to less stands instead
HEAD_ON_COSINE = 0.93  # within 21 degrees of a wall's normal it stops, rather than slide
SPEED_EPSILON = 1e-4  # m/s; a smaller loss of speed is rounding


class _Plane(NamedTuple):
    """One wall of each character. An absent wall has a zero normal, and so no effect."""

    normal: Tensor  # (B, 2)
    gap: Tensor  # (B, 1), not negative
    toe_margin: Tensor  # (B, 1)


class Walls(NamedTuple):
    """The walls near each character. `normal` is (B, WALL_COUNT, 2); the rest end in 1."""

    normal: Tensor  # x and z, pointing into the wall
    gap: Tensor  # m that the root may travel along the normal
    toe_margin: Tensor  # m that the toes may travel beyond that; 0 for an inferred wall
    lifetime: Tensor  # frames until the wall expires; 0 where there is none
    is_corner: Tensor  # 1 for an outer corner, such as a jamb or a post, which is walked around

    @staticmethod
    def unpack(packed: Tensor) -> Walls:
        """Split a (B, WALL_COUNT, 6) tensor into fields."""
        return Walls(*packed.split([2, 1, 1, 1, 1], 2))

    @staticmethod
    def from_scene(scene_walls: Tensor, size: float) -> Walls:
        """Convert the (B, WALL_COUNT, 3) result of `Ground.find_walls`."""
        is_present = scene_walls[..., :1].isfinite().float()
        offsets, is_corner = scene_walls.nan_to_num().split(2, 2)
        corner_allowance = (BODY_RADIUS - CORNER_RADIUS) * size * is_corner
        distance = compute_planar_length(offsets)
        return Walls(
            normal=offsets / distance,
            gap=distance - BODY_RADIUS * size + corner_allowance,
            toe_margin=is_present * TOE_MARGIN * size - corner_allowance,
            lifetime=is_present * WALL_TIMEOUT_FRAMES,
            is_corner=is_corner,
        )

    def pack(self) -> Tensor:
        """Concatenate the fields into a (B, WALL_COUNT, 6) tensor."""
        return torch.cat(self, 2)

    def _get_planes(self) -> list[_Plane]:
        fields = (self.normal * (self.lifetime > 0), self.gap.relu(), self.toe_margin)
        by_wall = zip(*(field.unbind(1) for field in fields), strict=True)
        return [_Plane(*values) for values in by_wall]

    def infer_from_push(self, push: Tensor, travel: Tensor) -> Walls:
        """Update the gaps by the host's (B, 2) `push`, and add a wall if it cancelled `travel`."""
        normal = -push / compute_planar_length(push, 1e-9)
        approach = dot(travel, normal)
        residual = approach - compute_planar_length(push)
        is_hit = (approach > CONTACT_EPSILON / 2) & (residual < MAX_RESIDUAL_TRAVEL * approach)
        pushed = self._replace(gap=self.gap - dot(self.normal, push[:, None]))
        newest, older = pushed.pack().unbind(1)
        is_new_wall = is_hit & (dot(newest[:, :2], normal) < SAME_WALL_COSINE)
        older = torch.where(is_new_wall, newest, older)
        zero = 0 * approach  # a traced graph takes the batch size from `approach`
        inferred = torch.cat([normal, zero, zero, zero + WALL_TIMEOUT_FRAMES, zero], 1)
        newest = torch.where(is_hit, inferred, newest)
        return Walls.unpack(torch.stack([newest, older], 1))

    def limit_travel(self, travel: Tensor, size: float) -> tuple[Tensor, Walls]:
        """Return the part of the root's (B, 2) `travel` that is allowed, and the walls after it."""
        limits = (self.gap + CONTACT_EPSILON).clamp(min=-MAX_DEPENETRATION * size).unbind(1)
        for plane, limit in zip(self._get_planes(), limits, strict=True):
            excess = dot(travel, plane.normal) - limit
            keeps_contact = (plane.gap < CONTACT_EPSILON) & (excess > -CONTACT_SNAP_DISTANCE)
            travel = travel - plane.normal * excess * ((excess > 0) | keeps_contact)
        gap = self.gap - dot(self.normal, travel[:, None])
        max_gap = MAX_INFERRED_WALL_GAP * size + SCENE_WALL_GAP_FACTOR * self.toe_margin
        lifetime = (self.lifetime - (gap < 0).float()).relu() * (gap < max_gap)
        gap = torch.where(self.toe_margin > 0, gap, gap.relu())
        return travel, self._replace(gap=gap, lifetime=lifetime)

    def project_toes(self, toes: Tensor) -> Tensor:
        """Move (B, legs, 2) `toes` to the nearest positions in front of the walls."""
        for plane in self._get_planes():
            excess = dot(toes, plane.normal[:, None]) - (plane.gap + plane.toe_margin)[:, None]
            toes = toes - plane.normal[:, None] * excess.relu()
        return toes

    def compute_hip_offset(self, size: float) -> Tensor:
        """Return the (B, 2) offset that keeps the hips clear, if a host's root touches a wall."""
        shortfall = (HIP_CLEARANCE * size - self.gap - self.toe_margin).relu() * (self.lifetime > 0)
        return -(self.normal * shortfall).sum(1)

    def limit_command(self, command: Tensor, size: float) -> Tensor:
        """Steer (B, 3) commands around corners and along walls, and slow them in time to stop."""
        direction = yaw_to_vector(command[:, 0])
        speed = command[:, 1:2]
        is_touching = ((self.gap < WEDGED_GAP * size) & (self.lifetime > 0)).float()
        is_avoidable = self.is_corner * (1 - is_touching.amin(1, keepdim=True))
        direction = self._steer_around_corners(direction, is_avoidable, size)
        blocking_walls = self._replace(lifetime=self.lifetime * (1 - is_avoidable))
        velocity = blocking_walls._limit_velocity(direction, speed, size)

        limited_speed = compute_planar_length(velocity)
        is_slowed = limited_speed < speed - SPEED_EPSILON
        is_moving = limited_speed > MIN_SLIDING_SPEED * size
        is_deflected = is_slowed | (is_avoidable.amax(1) > 0)
        deflection = wrap_angle(vector_to_yaw(velocity)[:, None] - command[:, :1])
        deflection = deflection * (is_deflected & is_moving)
        speed = torch.where(is_slowed, limited_speed * is_moving, speed)
        return torch.cat([command[:, :1] + deflection, speed, command[:, 2:] + deflection], 1)

    def _steer_around_corners(self, direction: Tensor, is_avoidable: Tensor, size: float) -> Tensor:
        """Turn the (B, 2) `direction` just enough to pass each corner at `CORNER_CLEARANCE`."""
        offsets = self.normal * (self.gap + CORNER_RADIUS * size)
        leftward = rotate_quarter_turn(direction)
        forward_distance = dot(offsets, direction[:, None])
        lateral_distance = dot(offsets, leftward[:, None])
        shortfall = (CORNER_CLEARANCE * size - lateral_distance.abs()).relu()
        shortfall = shortfall * is_avoidable * (forward_distance > 0)
        away_sign = 1 - 2 * (lateral_distance > 0).float()
        turns = shortfall * away_sign / forward_distance.clamp(min=CORNER_CLEARANCE * size)
        direction = direction + leftward * turns.sum(1)
        return direction / compute_planar_length(direction)

    def _limit_velocity(self, direction: Tensor, speed: Tensor, size: float) -> Tensor:
        """Return the (B, 2) velocity, with no more speed toward a wall than can be lost in time."""
        velocity = direction * speed
        planes = self._get_planes()
        max_speeds = [plane.gap / BRAKING_SECONDS + CONTACT_SPEED * size for plane in planes]
        # Slide along a wall that is approached obliquely.
        for plane, max_speed in zip(planes, max_speeds, strict=True):
            excess = (dot(velocity, plane.normal) - max_speed).relu()
            is_oblique = dot(direction, plane.normal) < HEAD_ON_COSINE
            velocity = velocity - plane.normal * excess * is_oblique
        # Brake before one that is approached head on, or in an inner corner.
        for plane, max_speed in zip(planes, max_speeds, strict=True):
            velocity = velocity / (dot(velocity, plane.normal) / max_speed).clamp(min=1)
        return velocity
