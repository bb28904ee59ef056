"""Summary statistics of an actor's gait, which a character stores instead of the mocap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mocap.analysis import gait
from mocap.analysis.coverage import SECTOR_ANGLE
from mocap.analysis.gait import Gait
from mocap.motion import FPS, Motion
from mocap.rigging.rig import Rig

SPEED_TOLERANCE = 0.1  # fraction of a speed within which another counts as equal
MIN_SPEED_TOLERANCE = 0.08  # m/s; the lower bound of that tolerance
MIN_STEADY_FRAMES = FPS  # of steady travel near a speed, for the mocap to cover that speed
TABLE_SPEED_STEP = 0.1  # m/s between the rows of `GaitStatistics.ahead`
MIN_SWING_SPEED = 1.5  # m/s of an adult's toe in mid-swing
CLEARANCE_PERCENTILE = 10  # of the toe heights in mid-swing; lower ones are capture errors
MIN_CLEARANCE = 0.012  # m for an adult; real toes clear over 1 cm, so less is a capture error
MAX_CLEARANCE = 0.032  # m for an adult; a high-stepping gait still has to land its feet


@dataclass(frozen=True)
class GaitStatistics:
    """The reference values for the gait metrics of generated motion. Field names are stored."""

    acceleration: float  # m/s^2, 99.9th percentile
    yaw_rate: float  # rad/s, 99.9th percentile
    clearance: float  # m between a low swinging toe and the floor, for an adult
    idle: float | None  # cm of movement in the median standing segment, if there is one
    stances: list[list[float]]  # per standing segment: lateral and forward cm between the toes
    ahead: list[list[float]]  # rows of speed, cadence and balance in steady forward travel

    @staticmethod
    def from_motions(rig: Rig, motions: Sequence[Motion]) -> GaitStatistics:
        """Compute the statistics over all frames of `motions`."""
        paths = [(rig.get_hip_centre(motion), rig.compute_heading(motion)) for motion in motions]
        acceleration, yaw_rate = gait.compute_acceleration_envelope(paths)
        standing_segments = gait.find_standing_segments(rig, motions)
        stances = [gait.compute_stance(rig, segment).mean(0) for segment in standing_segments]
        return GaitStatistics(
            acceleration=acceleration,
            yaw_rate=yaw_rate,
            clearance=compute_swing_clearance(rig, motions),
            idle=_compute_median_idle_movement(rig, standing_segments),
            stances=[stance.round(1).tolist() for stance in stances],
            ahead=_tabulate_forward_gait(Gait.from_motions(rig, motions)),
        )


def compute_swing_clearance(rig: Rig, motions: Sequence[Motion]) -> float:
    """Return the height in metres at which low swinging toes clear the floor, for an adult."""
    heights_by_motion = [np.zeros(0)]
    for motion in motions:
        toes = rig.get_toe_positions(motion) / rig.size
        speeds = np.linalg.norm(np.diff(toes[..., ::2], axis=0), axis=-1) * FPS
        heights_by_motion.append(toes[1:, :, 1][speeds > MIN_SWING_SPEED])
    heights = np.concatenate(heights_by_motion)
    clearance = np.percentile(heights, CLEARANCE_PERCENTILE) if len(heights) else 0.0
    return round(float(np.clip(clearance, MIN_CLEARANCE, MAX_CLEARANCE)), 3)


def _compute_median_idle_movement(rig: Rig, segments: Sequence[Motion]) -> float | None:
    """Return the median idle movement in cm, with each standing segment weighted by its length."""
    if not segments:
        return None
    movements = [gait.compute_idle_movement(rig, segment) for segment in segments]
    return float(np.median(np.repeat(movements, [len(segment) for segment in segments])))


def _tabulate_forward_gait(steady: Gait) -> list[list[float]]:
    """Return a row of speed, median cadence and mean balance for each covered forward speed."""
    is_valid = (steady.bearing < SECTOR_ANGLE / 2) & np.isfinite(steady.cadence + steady.balance)
    top_speed = steady.speed.max(initial=0)
    rows = []
    for speed in np.arange(TABLE_SPEED_STEP, top_speed + TABLE_SPEED_STEP, TABLE_SPEED_STEP):
        tolerance = max(MIN_SPEED_TOLERANCE, SPEED_TOLERANCE * speed)
        is_near = is_valid & (np.abs(steady.speed - speed) < tolerance)
        if is_near.sum() >= MIN_STEADY_FRAMES:
            row = [speed, np.median(steady.cadence[is_near]), steady.balance[is_near].mean()]
            rows.append(np.round(row, 1).tolist())
    return rows
