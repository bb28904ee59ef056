"""The speeds, directions and turns that a set of clips covers.

A bearing is the direction of travel relative to the facing direction, in radians.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d, uniform_filter1d

from mocap.analysis.contacts import compute_velocities
from mocap.geometry.rotations import Array, wrap_radians
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

MAX_STANDING_SPEED = 0.2  # m/s
MIN_RUNNING_SPEED = 2.0  # m/s
MIN_TURNING_RATE = np.radians(45)  # rad/s
DIRECTION_COUNT = 5  # sectors of absolute bearing: 0, 45, 90, 135 and 180 degrees
SECTOR_ANGLE = np.pi / (DIRECTION_COUNT - 1)  # rad
TOP_SPEED_PERCENTILE = 95  # faster frames are too rare to learn from
SLOWEST_SPEED_PERCENTILE = 2  # slower frames are too rare to learn from
MIN_COVERED_FRACTION = 0.005  # of the frames; with fewer, standing or a direction is not covered
MAX_STEADY_TURN_RATE = np.radians(30)  # rad/s
MAX_STEADY_ACCELERATION = 1.2  # m/s^2
STRIDE_SMOOTHING_FRAMES = 8  # standard deviation of a Gaussian about as wide as a stride
MIN_SUSTAINED_FRAMES = 4 * FPS // 3  # for a speed to count; a sideways lunge outruns any gait
MIN_TURNING_FRACTION = 0.01  # of the frames; with fewer, users are warned


def compute_root_velocity(centre: Array, heading: Array) -> Array:
    """Return (T, 3) columns of speed in m/s, bearing, and yaw rate in rad/s over one second.

    `centre` is the (T, 3) hip positions, and `heading` the (T,) facing angles.
    """
    velocity = compute_velocities(centre[:, ::2])
    bearing = np.arctan2(velocity[:, 0], velocity[:, 1]) - heading
    yaw_rate = uniform_filter1d(compute_velocities(np.unwrap(heading)), FPS, mode="nearest")
    return np.stack([np.linalg.norm(velocity, axis=1), wrap_radians(bearing), yaw_rate], 1)


def compute_steady_velocity(centre: Array, heading: Array) -> tuple[Array, Array, Array]:
    """Return the (T,) speed in m/s, the (T,) bearing, and (T,) flags of steady travel.

    All are averaged over a stride, within which a walk accelerates, decelerates and sways.
    """
    velocity = _smooth_over_stride(compute_velocities(centre[:, ::2]))
    facing = _smooth_over_stride(heading)
    speed = np.linalg.norm(velocity, axis=1)
    course = np.arctan2(*velocity.T)
    facing_change = np.abs(np.gradient(np.unwrap(facing)))
    course_change = np.abs(np.gradient(np.unwrap(course)))
    turn_rate = np.maximum(facing_change, course_change) * FPS
    acceleration = np.abs(np.gradient(speed)) * FPS
    is_steady = (turn_rate < MAX_STEADY_TURN_RATE) & (acceleration < MAX_STEADY_ACCELERATION)
    # Smoothing flattens both ends of a clip, so they copy the flag of the nearest interior frame.
    margin = min(STRIDE_SMOOTHING_FRAMES, (len(speed) - 1) // 2)
    interior_indices = np.arange(len(speed)).clip(margin, len(speed) - 1 - margin)
    return speed, wrap_radians(course - facing), is_steady[interior_indices]


def _smooth_over_stride(values: Array) -> Array:
    return gaussian_filter1d(values, STRIDE_SMOOTHING_FRAMES, axis=0, mode="nearest")


def compute_velocity_table(rig: Rig, motions: Iterable[Motion]) -> Array:
    """Return (frames, 5): `compute_root_velocity`, then the speed and bearing over a stride."""
    tables = []
    for motion in motions:
        centre = rig.get_hip_centre(motion)
        heading = rig.compute_heading(motion)
        root_velocity = compute_root_velocity(centre, heading)
        stride_speed, stride_bearing, _ = compute_steady_velocity(centre, heading)
        tables.append(np.column_stack([root_velocity, stride_speed, stride_bearing]))
    return np.concatenate(tables)


def compute_gait_fractions(velocity_table: Array) -> dict[str, float]:
    """Return the fractions of the frames that are standing, walking, running and turning.

    Only the columns of `compute_root_velocity` are read.
    """
    speed, _, yaw_rate = velocity_table.T[:3]
    return {
        "standing": float(np.mean(speed < MAX_STANDING_SPEED)),
        "walking": float(np.mean((speed >= MAX_STANDING_SPEED) & (speed <= MIN_RUNNING_SPEED))),
        "running": float(np.mean(speed > MIN_RUNNING_SPEED)),
        "turning": float(np.mean(np.abs(yaw_rate) > MIN_TURNING_RATE)),
    }


@dataclass(frozen=True)
class Coverage:
    """The speeds of a data set in m/s, from which commands are sampled. Field names are stored."""

    top_speed: float  # 95th percentile
    cruising_speed: float  # median of the moving frames
    slowest_speed: float  # 0 if the data includes standing, or else the 2nd percentile
    speeds_by_direction: list[float]  # typical of each sector; 0 for one that is not covered
    shares: dict[str, float]  # from `compute_gait_fractions`
    fastest_by_direction: list[float]  # commands are clamped to these

    @staticmethod
    def from_velocity_table(velocity_table: Array) -> Coverage:
        """Summarize the (frames, 5) result of `compute_velocity_table`."""
        speed, bearing = velocity_table.T[:2]
        top_speed = float(np.percentile(speed, TOP_SPEED_PERCENTILE))
        is_moving = speed > _get_min_moving_speed(top_speed)
        cruising_speed = float(np.median(speed[is_moving])) if is_moving.any() else 0.0
        gait_fractions = compute_gait_fractions(velocity_table)
        slowest_speed = 0.0
        if gait_fractions["standing"] <= MIN_COVERED_FRACTION:
            slowest_speed = float(np.percentile(speed, SLOWEST_SPEED_PERCENTILE))
        typical_speeds = _compute_typical_speeds(speed, bearing, is_moving, top_speed)
        max_speeds = _compute_max_speeds(velocity_table, typical_speeds, cruising_speed)
        return Coverage(
            top_speed, cruising_speed, slowest_speed, typical_speeds, gait_fractions, max_speeds
        )

    def scale_speeds(self, scale: float) -> Coverage:
        """Return the coverage of a body that is `scale` times as large, at the same cadence."""
        scaled_speeds = {
            name: np.multiply(speeds, scale).tolist()
            for name, speeds in vars(self).items()
            if name != "shares"
        }
        return replace(self, **scaled_speeds)

    def get_speed_toward(self, bearing: float, requested_speed: float) -> float:
        """Clamp `requested_speed` to the data's typical speed at `bearing`."""
        sector = round(abs(float(wrap_radians(bearing))) / SECTOR_ANGLE)
        return min(requested_speed, self.speeds_by_direction[sector])

    def describe_gaps(self) -> list[str]:
        """Return a warning for each ability that a character trained on this data will lack."""
        warnings = []
        if self.top_speed < MAX_STANDING_SPEED:
            warnings.append("the data does not travel, so its character cannot be steered")
        elif self.slowest_speed:
            warnings.append(
                f"the data never stands, so commands start at {self.slowest_speed:.2f} m/s"
            )
        if self.shares["turning"] < MIN_TURNING_FRACTION:
            warnings.append("the data has no turns, so its character will turn slowly")
        return warnings


def _get_min_moving_speed(top_speed: float) -> float:
    return min(MAX_STANDING_SPEED, top_speed / 2)


def _get_sector_indices(bearing: Array) -> Array:
    return np.rint(np.abs(bearing) / SECTOR_ANGLE)


def _compute_typical_speeds(
    speed: Array, bearing: Array, is_moving: Array, top_speed: float
) -> list[float]:
    """Return `top_speed` for the forward sector, and the median moving speed for each other."""
    sectors = _get_sector_indices(bearing)
    min_frame_count = max(FPS, MIN_COVERED_FRACTION * len(speed))
    typical_speeds = [top_speed]
    for sector in range(1, DIRECTION_COUNT):
        sector_speeds = speed[is_moving & (sectors == sector)]
        if len(sector_speeds) >= min_frame_count:
            typical_speeds.append(min(top_speed, float(np.median(sector_speeds))))
        else:
            typical_speeds.append(0.0)
    return typical_speeds


def _compute_max_speeds(
    velocity_table: Array, typical_speeds: list[float], cruising_speed: float
) -> list[float]:
    """Return the highest speed in each sector that lasts for `MIN_SUSTAINED_FRAMES`."""
    stride_speed, stride_bearing = velocity_table.T[3:]
    sectors = _get_sector_indices(stride_bearing)
    top_speed = typical_speeds[0]
    max_speeds = list(typical_speeds)
    for sector in range(1, DIRECTION_COUNT):
        sector_speed = np.where(sectors == sector, stride_speed, 0)
        window_minima = minimum_filter1d(sector_speed, MIN_SUSTAINED_FRAMES, mode="constant")
        sustained_speed = float(window_minima.max())
        if sustained_speed > _get_min_moving_speed(top_speed):
            max_speeds[sector] = max(typical_speeds[sector], min(top_speed, sustained_speed))
    # Diagonal travel can be blended from the two adjacent sectors.
    for sector in range(1, DIRECTION_COUNT, 2):
        slower, faster = sorted([max_speeds[sector - 1], max_speeds[sector + 1]])
        max_speeds[sector] = max(max_speeds[sector], slower, min(faster, cruising_speed))
    return max_speeds
