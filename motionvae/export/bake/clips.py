"""Extracting a clip from a recording: a seamless loop, or a move that plays once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mocap.geometry.rotations import UP, Array, from_axes, rotate, yaw_to_matrix
from mocap.motion import FPS, Motion
from mocap.retargeting.retiming import place_toes, retime_motion
from mocap.rigging.rig import Rig
from motionvae.export.bake.spans import (
    CYCLE_MARGIN_FRAMES,
    MAX_STANDING_SPEED,
    SMOOTHING_SIGMA_FRAMES,
    Cycle,
    Span,
    find_action_span,
    find_best_cycle,
    find_transition_span,
    smooth_over_time,
)
from motionvae.export.bake.takes import PLANTED_CONTACT, BakeTake, Recording

MAX_GROUNDED_TOE_HEIGHT = 0.015  # m
SMOOTHING_MARGIN_FRAMES = 3 * SMOOTHING_SIGMA_FRAMES  # read on each side of a span, to smooth it
MotionReader = Callable[[int, int], Motion]  # poses a recording's frames from `start` to `stop`


class BakedClip(NamedTuple):
    """A clip that starts over the origin, facing +Z. A loop's last frame repeats its first."""

    take: BakeTake
    motion: Motion  # with its root motion
    path: Array  # (T, 3) of the root, on the floor
    heading: Array  # (T,) radians
    contacts: Array  # (T, legs)

    def remove_root_motion(self) -> Motion:
        """Return the motion relative to `path` and `heading`, so that it plays in place."""
        inverse_turn = yaw_to_matrix(-self.heading)
        return _transform_root(self.motion, inverse_turn, -rotate(inverse_turn, self.path))

    def describe(self, toe_names: list[str]) -> dict[str, Any]:
        """Return this clip's entry in the JSON description, whose keys docs/bake.md lists."""
        seconds = (len(self.path) - 1) / FPS
        distance = np.linalg.norm(np.diff(self.path, axis=0), axis=1).sum()
        return {
            "kind": self.take.kind,
            "style": self.take.style,
            "action": self.take.action,
            "loops": self.take.is_looping,
            "seconds": seconds,
            "speed": float(distance / seconds),
            "travel": self.path[-1, ::2].tolist(),
            "turn": float(np.degrees(self.heading[-1])),
            "contacts": {
                name: _find_contact_intervals(contacts).tolist()
                for name, contacts in zip(toe_names, self.contacts.T, strict=True)
            },
        }


def _find_contact_intervals(contacts: Array) -> Array:
    """Return the (N, 2) times in seconds of the first and last frame of each planted interval."""
    edges = np.diff(contacts > PLANTED_CONTACT, prepend=False, append=False)
    return (np.flatnonzero(edges).reshape(-1, 2) - [0, 1]) / FPS


def extract_clip(recording: Recording, rig: Rig, read_motion: MotionReader) -> BakedClip | None:
    """Return the clip of `recording` on `rig`, or None if the character did not do its take."""
    if recording.take.is_looping:
        cycle = find_best_cycle(recording)
        return _extract_loop(recording, rig, read_motion, cycle) if cycle else None
    span = find_action_span(recording) if recording.take.action else find_transition_span(recording)
    return _extract_one_shot(recording, rig, read_motion, span) if span else None


def _extract_loop(
    recording: Recording, rig: Rig, read_motion: MotionReader, cycle: Cycle
) -> BakedClip:
    """Cross-fade `cycle` into the cycle before it, whose last pose is the first of `cycle`."""
    first_frame, duration = cycle
    frame_count = round(duration)
    times = first_frame + duration * np.arange(-frame_count, frame_count + 1) / frame_count
    start = int(first_frame - duration) - CYCLE_MARGIN_FRAMES
    stop = int(first_frame + duration) + CYCLE_MARGIN_FRAMES + 1
    two_cycles = retime_motion(rig, read_motion(start, stop), times - start, FPS)
    centres = rig.get_hip_centre(two_cycles) * (1 - UP)
    stride = (centres[frame_count:] - centres[: frame_count + 1]).mean(0)

    axes = _cross_fade_cycles(two_cycles.rotations)
    rotations = from_axes(axes[..., 0], axes[..., 1])
    motion = Motion(rig.skeleton, rotations, _cross_fade_cycles(two_cycles.root, stride), FPS)
    motion = place_toes(rig, motion, _cross_fade_cycles(rig.get_toe_positions(two_cycles), stride))
    motion, path = _align_loop(motion, _cross_fade_cycles(centres, stride), stride, recording.take)
    contacts = _cross_fade_cycles(_compute_contacts(recording)[np.rint(times).astype(int)])
    return BakedClip(recording.take, motion, path, np.zeros(len(path)), contacts)


def _cross_fade_cycles(values: Array, stride: Array | float = 0) -> Array:
    """Blend the (2N + 1, ...) `values` of two cycles into (N + 1, ...) of one.

    The result starts as the second cycle and ends as the first, moved forward by `stride`.
    """
    frame_count = len(values) // 2
    ramp = np.linspace(0, 1, frame_count + 1)
    weight = (ramp * ramp * (3 - 2 * ramp)).reshape(-1, *[1] * (values.ndim - 1))  # smoothstep
    return values[frame_count:] * (1 - weight) + (values[: frame_count + 1] + stride) * weight


def _align_loop(
    motion: Motion, centres: Array, stride: Array, take: BakeTake
) -> tuple[Motion, Array]:
    """Make a loop travel from the origin exactly along its commanded heading; an idle not at all.

    `centres` is the (T, 3) track of the hips on the floor, and `stride` the (3,) travel of one
    cycle. Return the moved motion and its (T, 3) root path.
    """
    command = take.after
    yaw = command.heading - np.arctan2(stride[0], stride[2]) if command.speed else 0
    rotation = yaw_to_matrix(np.array(yaw))
    travel = np.linspace(0, 1, len(centres))[:, None] * (rotation @ stride)
    origin = (centres @ rotation.T - travel)[:-1].mean(0)
    if command.speed:
        return _transform_root(motion, rotation, -origin), travel
    still_path = np.copysign(0, travel)  # the sign of zero reaches the files
    return _transform_root(motion, rotation, -origin - travel), still_path


def _extract_one_shot(
    recording: Recording, rig: Rig, read_motion: MotionReader, span: Span
) -> BakedClip:
    first_frame, last_frame = span
    margin = SMOOTHING_MARGIN_FRAMES
    padded = read_motion(first_frame - margin, last_frame + margin)
    clip_frames = slice(margin, margin + last_frame - first_frame + 1)
    path = smooth_over_time(rig.get_hip_centre(padded) * (1 - UP))[clip_frames]
    heading = smooth_over_time(rig.compute_heading(padded))[clip_frames]
    return BakedClip(
        recording.take,
        _transform_root(padded[clip_frames], np.eye(3), -path[0]),
        path - path[0],
        _rescale_turn(heading, recording.take.after.facing),
        _compute_contacts(recording)[first_frame : last_frame + 1],
    )


def _rescale_turn(heading: Array, angle: float) -> Array:
    """Return (T,) headings that go monotonically from 0 to `angle`, with the turn's own sign.

    The next clip can then continue from the commanded facing.
    """
    if not angle:
        return np.copysign(0, heading)  # the sign of zero reaches the files
    turn = heading - heading[0]
    progress = np.maximum.accumulate((turn / turn[-1]).clip(0, 1))
    return progress * np.copysign(angle, turn[-1])


def _compute_contacts(recording: Recording) -> Array:
    """Return (T, legs) contacts, which are 1 for a toe at rest on the floor.

    A style may predict only half a contact for a standing foot, though it never moves.
    """
    frames = recording.frames
    is_at_rest = np.abs(frames.toe_steps.numpy()).max(2) * FPS < MAX_STANDING_SPEED
    is_grounded = frames.toes.numpy()[..., 1] < MAX_GROUNDED_TOE_HEIGHT
    return np.maximum(frames.contacts.numpy(), is_at_rest & is_grounded)


def _transform_root(motion: Motion, rotation: Array, translation: Array) -> Motion:
    """Return `motion` rotated about the origin and then translated, once or frame by frame."""
    rotations = motion.rotations.copy()
    rotations[:, 0] = rotation @ rotations[:, 0]
    return replace(motion, rotations=rotations, root=rotate(rotation, motion.root) + translation)
