"""Metrics of an action: its peak displacements, and the acceleration of the body in flight."""

import numpy as np

from mocap.analysis.gait import compute_centre_of_mass
from mocap.analysis.runs import find_interior_runs
from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

GRAVITY = 9.81  # m/s^2
PEAK_NAMES = ("hip_rise", "toe_height", "hand_reach")  # the elements of `compute_peaks`
MIN_FLIGHT_TOE_HEIGHT = 0.08  # m of the lower toe, for an adult
MIN_FLIGHT_WRIST_HEIGHT = 0.25  # m for an adult; a lower wrist may support the body in a cartwheel
MIN_FLIGHT_FRAMES = 7  # a shorter interval in the air does not count as a flight


def compute_peaks(rig: Rig, motion: Motion, base_height: float) -> Array:
    """Return the (3,) maxima over `motion` that `PEAK_NAMES` lists, in metres.

    They are the height of the hips above `base_height`, the height of the higher toe, and the
    distance from the hips to a hand.
    """
    centre = rig.get_hip_centre(motion)
    hand_offsets = _get_wrist_positions(rig, motion) - centre[:, None]
    hip_rise = centre[:, 1].max() - base_height
    toe_height = rig.get_toe_positions(motion)[..., 1].max()
    hand_reach = np.linalg.norm(hand_offsets, axis=2).max(initial=0)
    return np.array([hip_rise, toe_height, hand_reach])


def estimate_gravity(rig: Rig, motion: Motion) -> float | None:
    """Fit a parabola to the height of the centre of mass during the longest flight.

    Returns its downward acceleration in m/s^2, or None if `motion` has no flight.
    """
    wrist_heights = _get_wrist_positions(rig, motion)[..., 1].min(1, initial=np.inf)
    toe_heights = rig.get_toe_positions(motion)[..., 1].min(1)
    is_airborne = toe_heights > MIN_FLIGHT_TOE_HEIGHT * rig.size
    is_airborne &= wrist_heights > MIN_FLIGHT_WRIST_HEIGHT * rig.size
    flights = find_interior_runs(is_airborne)
    start, stop = max(flights, key=lambda span: span[1] - span[0], default=(0, 0))
    if stop - start < MIN_FLIGHT_FRAMES:
        return None
    heights = compute_centre_of_mass(rig, motion)[start:stop, 1]
    times = np.arange(stop - start) / FPS
    return float(-2 * np.polyfit(times, heights, 2)[0])


def _get_wrist_positions(rig: Rig, motion: Motion) -> Array:
    return motion.positions[:, [arm.end for arm in rig.anatomy.arms]]
