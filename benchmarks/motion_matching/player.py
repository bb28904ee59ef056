"""One character's loop: set the target, search, advance a frame, and correct the root."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array, from_quaternions, rotate, yaw_to_matrix
from mocap.motion import FPS, Motion

from .database import TICKS_PER_FRAME, Database
from .features import TICK_RATE
from .foot_lock import lock_feet
from .geometry import apply_rotation_vectors, wrap_angle, yaw_to_direction, yaw_to_ground_axes
from .inertializer import HIP_ROW, JOINT_ROWS, Inertializer
from .simulation import Simulation
from .springs import compute_damping_fraction

DEFAULT_HALF_LIFE = 0.27  # s, of the springs between the command and the simulation
SEARCH_INTERVAL = 6  # frames, or 0.1 s
FORCED_SEARCH_CHANGE = 50 / TICK_RATE  # m/s or radians; a command that jumps more starts a search
# The frames at which this many searches started are excluded. Otherwise playback can alternate for
# ever between the moment before a first step and its mirror image, and glide with both feet down.
RECENT_SEARCH_COUNT = 5

# Playback is sped up or slowed down to make the speeds that lie between the clips' own.
MAX_PLAYBACK_RATE = 1.2  # the minimum is its inverse; more looks wrong
PLAYBACK_RATE_HALF_LIFE = 0.1  # s
RATE_FEATURE_COUNT = 4  # trajectory features that it is fitted to: the positions at 1/3 and 2/3 s
RATE_REGULARIZATION = 0.1  # m; a trajectory much shorter than this leaves the rate at 1


class Player:
    """A motion-matched character, which starts standing at the origin and facing +Z."""

    def __init__(self, database: Database, half_life: float = DEFAULT_HALF_LIFE) -> None:
        require(half_life > 0, f"`half_life` must be above 0 s, got {half_life}")
        self.database = database
        self.simulation = Simulation(half_life, database.rig.size)
        self.inertializer = Inertializer(database)
        self.fractional_frame = float(database.standing_frame)
        self.playback_rate = 1.0
        self.target_playback_rate = 1.0
        self.root: Array = np.zeros(3)  # x, z and facing
        self.search_seconds = 0.0  # of CPU time, in total
        self._frames_until_search = 0
        self._recent_frames: deque[int] = deque(maxlen=RECENT_SEARCH_COUNT)
        self._history = [(self.fractional_frame, self.root, self.inertializer.offset)]

    @property
    def frame(self) -> int:
        """The database frame that is playing."""
        return int(self.fractional_frame)

    def follow_commands(self, commands: Array) -> None:
        """Play 1/30 s for each of the (T, 3) headings, speeds and facings."""
        commands = np.asarray(commands, float)
        require(
            commands.shape[1:] == (3,) and np.isfinite(commands).all(),
            "`commands` must be rows of three finite numbers: heading, speed and facing",
        )
        for heading, speed, facing in commands.tolist():
            self._set_target(speed * yaw_to_direction(heading), facing)
            for _ in range(TICKS_PER_FRAME):
                self._advance_frame()

    def build_motion(self, locked: bool = True) -> Motion:
        """Return all that has been played, at 30 Hz, with its feet `locked` or not.

        Posing does not affect playback, so every frame is posed in one batch.
        """
        database = self.database
        fractional_frames, roots, offsets = map(np.array, zip(*self._history, strict=True))
        root_rotations = yaw_to_matrix(roots[:, 2])
        root_positions = np.insert(roots[:, :2], 1, 0, axis=1)
        quaternions, local_hips = database.interpolate_poses(fractional_frames)
        rotations = from_quaternions(apply_rotation_vectors(quaternions, offsets[:, JOINT_ROWS]))
        rotations[:, 0] = root_rotations @ rotations[:, 0]
        hips = root_positions + rotate(root_rotations, local_hips + offsets[:, HIP_ROW])
        motion = Motion(database.rig.skeleton, rotations, hips, TICK_RATE)
        if not locked:
            return replace(motion[::TICKS_PER_FRAME], fps=FPS)
        contacts = database.contacts[fractional_frames.round().astype(int)]
        return lock_feet(database.rig, motion, contacts, database.swing_clearance)

    def _set_target(self, velocity: Array, facing: float) -> None:
        velocity_change = math.dist(velocity, self.simulation.target_velocity)
        facing_change = abs(wrap_angle(facing - self.simulation.target_facing))
        if max(velocity_change, facing_change) > FORCED_SEARCH_CHANGE:
            self._frames_until_search = 0
        self.simulation.set_target(velocity, facing)

    def _advance_frame(self) -> None:
        root_axes = yaw_to_ground_axes(self.root[2])
        if self._frames_until_search == 0 or self.database.is_clip_end(self.frame):
            self._search_database(root_axes)
        self._frames_until_search -= 1

        damping = compute_damping_fraction(PLAYBACK_RATE_HALF_LIFE, 1 / TICK_RATE)
        self.playback_rate += (self.target_playback_rate - self.playback_rate) * damping
        root_step = self.database.root_velocities[self.frame] * (self.playback_rate / TICK_RATE)
        root_step[:2] = root_step[:2] @ root_axes
        root_step = root_step + self.inertializer.step()
        self.fractional_frame += self.playback_rate

        self.simulation.step()
        self.root = self.simulation.correct_root(self.root + root_step, root_step)
        self._history.append((self.fractional_frame, self.root, self.inertializer.offset))

    def _search_database(self, root_axes: Array) -> None:
        trajectory = self.simulation.predict_trajectory(self.root)
        start_time = time.process_time()
        best_frame = self.database.find_best_frame(self.frame, trajectory, self._recent_frames)
        self.search_seconds += time.process_time() - start_time
        self._recent_frames.append(self.frame)
        self._frames_until_search = SEARCH_INTERVAL
        if best_frame != self.frame:
            self.inertializer.start_transition(
                self.fractional_frame, best_frame, self.playback_rate, root_axes
            )
            self.fractional_frame = float(best_frame)
        self.target_playback_rate = _fit_playback_rate(
            self.database.get_trajectory(best_frame), trajectory
        )


def _fit_playback_rate(recorded_trajectory: Array, target_trajectory: Array) -> float:
    """Return the rate at which the recorded trajectory is nearest the target, by least squares."""
    recorded = recorded_trajectory[:RATE_FEATURE_COUNT]
    target = target_trajectory[:RATE_FEATURE_COUNT]
    prior = RATE_REGULARIZATION**2
    rate = (recorded @ target + prior) / (recorded @ recorded + prior)
    return min(max(rate, 1 / MAX_PLAYBACK_RATE), MAX_PLAYBACK_RATE)


def generate_motion(
    database: Database, commands: Array, half_life: float = DEFAULT_HALF_LIFE
) -> Motion:
    """Return T + 1 frames at 30 Hz, for (T, 3) headings, speeds and facings in radians and m/s."""
    player = Player(database, half_life)
    player.follow_commands(commands)
    return player.build_motion()


@dataclass(frozen=True)
class FrameCost:
    """The CPU time for each 1/30 s of one character."""

    search_seconds: float
    other_seconds: float  # springs, transitions, posing and foot locking; mostly Python's overhead


def measure_frame_cost(
    database: Database, commands: Array, half_life: float = DEFAULT_HALF_LIFE
) -> FrameCost:
    """Time the work of `generate_motion`."""
    start_time = time.process_time()
    player = Player(database, half_life)
    player.follow_commands(commands)
    player.build_motion()
    other_seconds = time.process_time() - start_time - player.search_seconds
    return FrameCost(player.search_seconds / len(commands), other_seconds / len(commands))
