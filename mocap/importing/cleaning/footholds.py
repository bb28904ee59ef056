"""The points at which a clip's feet supported the body: the only samples of its ground."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mocap.analysis.contacts import compute_velocities
from mocap.analysis.runs import find_runs
from mocap.geometry.rotations import Array
from mocap.importing.cleaning.robust_fitting import fit_plane
from mocap.importing.cleaning.tracks import Tracks

# Lengths and speeds are for an adult, and scale with the rig's size.
MIN_FOOTHOLD_FRAMES = 2  # one slow frame may be the turning point of a swing
CONTACT_SPEED_MULTIPLE = 1.5  # in a badly solved run, no toe falls below the contact speed itself
MAX_VERTICAL_SPEED = 0.2  # m/s; the toe must be slower in at least one frame of a foothold
FREE_FALL_ACCELERATION = -5.0  # m/s^2 of the hips; toes are also still at the apex of a jump
NEIGHBOUR_RADIUS = 0.15  # m; less than a stair tread, so the ground has one height within it
MAX_HOVER_HEIGHT = 0.6  # m; a toe further above another foothold is on a ladder or an upper floor
MAX_TOE_BIAS = 0.04  # m by which a badly solved foot is consistently too high or too low
RAMP_SLOPE_RIDGE = 0.02  # m^2; enough to ignore one foot that is higher than the one beside it


@dataclass(frozen=True, eq=False)
class Footholds:
    """The intervals in which a toe supported the body, in chronological order."""

    positions: Array  # (N, 3) m, the toe's lowest position in each
    spans: Array  # (N, 2) start frame and exclusive stop frame
    leg_indices: Array  # (N,)

    @staticmethod
    def from_tracks(tracks: Tracks) -> Footholds:
        """Detect the footholds of a clip."""
        intervals = _find_support_intervals(tracks)
        positions = [
            tracks.toes[start + tracks.toes[start:stop, leg_index, 1].argmin(), leg_index]
            for start, stop, leg_index in intervals
        ]
        table = np.array(intervals, int).reshape(-1, 3)
        return Footholds(np.reshape(positions, (-1, 3)), table[:, :2], table[:, 2])

    def __len__(self) -> int:
        return len(self.positions)

    def estimate_ground_points(self, rig_size: float) -> Array:
        """Return the (N, 3) ground under the footholds, corrected for toe bias and hovering."""
        points = self._remove_toe_bias(rig_size)
        heights = points[:, 1].copy()
        tree = KDTree(points[:, ::2])
        # A toe above a lower foothold at the same location is on tiptoe or hovering.
        for index, point in enumerate(points):
            neighbours = heights[tree.query_ball_point(point[::2], NEIGHBOUR_RADIUS * rig_size)]
            point[1] = neighbours[neighbours > heights[index] - MAX_HOVER_HEIGHT * rig_size].min()
        return points

    def _remove_toe_bias(self, rig_size: float) -> Array:
        """Return the positions minus each leg's median height above their common plane."""
        points = self.positions.copy()
        residuals = fit_plane(points, RAMP_SLOPE_RIDGE * rig_size**2).compute_heights(points)
        max_bias = MAX_TOE_BIAS * rig_size
        for leg_index in set(self.leg_indices):
            leg_mask = self.leg_indices == leg_index
            bias = np.median(residuals[leg_mask]) if leg_mask.sum() > 1 else 0
            points[leg_mask, 1] -= np.clip(bias, -max_bias, max_bias)
        return points


def _find_support_intervals(tracks: Tracks) -> list[tuple[int, int, int]]:
    """Return the sorted start frame, stop frame and leg index of each foothold."""
    heights = tracks.toes[..., 1]
    is_slow = tracks.toe_speeds < CONTACT_SPEED_MULTIPLE * tracks.contact_speed
    is_lowest = heights == heights.min(1, keepdims=True)
    is_supporting = is_slow & is_lowest & tracks.is_on_feet[:, None]
    is_settled = np.abs(compute_velocities(heights)) < MAX_VERTICAL_SPEED * tracks.rig.size**0.5
    hip_acceleration = compute_velocities(compute_velocities(tracks.centre[:, 1]))
    return sorted(
        (start, stop, leg_index)
        for leg_index, mask in enumerate(is_supporting.T)
        for start, stop in find_runs(mask)
        if stop - start >= MIN_FOOTHOLD_FRAMES
        and is_settled[start:stop, leg_index].any()
        and hip_acceleration[start:stop].mean() > FREE_FALL_ACCELERATION
    )
