"""Interpolating between a character's 30 Hz steps, for a host that runs at another frame rate."""

import numpy as np

from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.character.terrain.adapter import TELEPORT_ANGLE, TELEPORT_DISTANCE


class FrameInterpolator:
    """A quadratic B-spline whose control points are the last three steps.

    Its velocity is continuous and it never overshoots, so a toe that is planted in all three steps
    stays planted. It blends states, not poses, so the leg IK then reaches the blended toes.
    """

    def __init__(self, state: Array, root: Array, contacts: Array, rig_size: float) -> None:
        self.rig_size = rig_size
        # (3, B, N) each, the oldest step first
        self.histories = [np.stack([array] * 3) for array in (state, root, contacts)]
        self.phase = 1.0  # frames since the newest step became a control point

    def advance_time(self, seconds: float) -> int:
        """Advance the phase by `seconds`, and return how many steps must now be appended."""
        step_count, self.phase = divmod(self.phase + seconds * FPS, 1)
        return int(step_count)

    def append_step(self, state: Array, root: Array, contacts: Array) -> None:
        """Append the outputs of a step, and drop the oldest."""
        for history, newest in zip(self.histories, (state, root, contacts), strict=True):
            history[:2] = history[1:]
            history[2] = newest
        roots = self.histories[1]
        # Unwrap the older headings to within half a turn of the newest.
        roots[:2, :, 2] += np.round((roots[2, :, 2] - roots[:2, :, 2]) / (2 * np.pi)) * 2 * np.pi
        root_change = np.abs(roots[2] - roots[1])
        is_teleported = root_change[:, :2].max(1) > TELEPORT_DISTANCE * self.rig_size
        is_teleported |= root_change[:, 2] > TELEPORT_ANGLE
        if is_teleported.any():  # cut to the new root, with no frames on the way
            for history in self.histories:
                history[:2, is_teleported] = history[2, is_teleported]

    def interpolate(self) -> list[Array]:
        """Return the state, the root and the contacts at the current phase."""
        phase = self.phase
        weights = np.array([(1 - phase) ** 2 / 2, 0.5 + phase * (1 - phase)], "f4")
        # Blend differences from the newest step, so that an unchanged value stays exact far from 0.
        return [
            steps[2] + weights[0] * (steps[0] - steps[2]) + weights[1] * (steps[1] - steps[2])
            for steps in self.histories
        ]
