"""Scripted joystick trials that measure whether a character moves like its actor.

docs/quality.md defines the metrics. A character from an early release stores no gait statistics of
its actor, and then the metrics that compare with them are None.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from mocap.analysis import gait, motion_metrics
from mocap.analysis.contacts import label_contacts
from mocap.analysis.coverage import DIRECTION_COUNT, SECTOR_ANGLE
from mocap.analysis.gait import Gait
from mocap.analysis.gait_statistics import MIN_SPEED_TOLERANCE, SPEED_TOLERANCE, GaitStatistics
from mocap.analysis.motion_metrics import Metrics, Trajectory
from mocap.analysis.runs import find_runs
from mocap.analysis.t_poses import detect_spread_arms
from mocap.geometry.rotations import Array
from mocap.motion import FPS, Motion
from motionvae.character.controller import clamp_command

from ..core.rollouts import Evaluator, Rollout
from ..tasks.joystick import Joystick

# The three parts of a trial at a constant command.
LEAD_IN_FRAMES = 3 * FPS  # standing or running, before the command
SETTLE_FRAMES = 3 * FPS  # under the command, not measured
STEADY_FRAMES = 5 * FPS  # under the command, measured

MIN_TRIAL_SPEED = 0.25  # m/s
TRIAL_SPEED_COUNT = 12  # from MIN_TRIAL_SPEED to the top speed
START_DISTANCE = 0.1  # m of travel that counts as a start; it is more than a sway
STOP_PHASE_COUNT = 8  # stops from each speed, which together cover a walk's stride
PHASE_STEP_FRAMES = 4  # between consecutive phases
STOP_FRAMES = 3 * FPS  # after which a stop should be over
IDLE_FRAMES = 20 * FPS
IDLE_TRIAL_COUNT = 4


class SpeedTrial(NamedTuple):
    """Steady forward travel at one commanded speed."""

    speed: float  # m/s
    cadence: float  # steps/min
    balance: float  # cm of the weight ahead of the feet
    motion: Motion


class LocomotionBenchmark:
    """The trials of one character. Each rollout is simulated once, when it is first needed.

    A command is a heading, a speed and a facing, in radians and m/s.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.character = evaluator.character
        self.rig = self.character.rig
        self.coverage = self.character.initial_coverage
        stored_statistics = self.character.metadata.get("gait")
        self.gait_statistics = GaitStatistics(**stored_statistics) if stored_statistics else None

    @cached_property
    def speeds(self) -> Array:
        """The forward speeds that are commanded, in m/s."""
        top_speed = self.coverage.top_speed
        return np.linspace(min(MIN_TRIAL_SPEED, top_speed), top_speed, TRIAL_SPEED_COUNT)

    @cached_property
    def forward_rollout(self) -> Rollout:
        """Forward travel at each of `speeds` from standing, and then at each from a run."""
        return self._hold_commands(np.outer(self.speeds, [0, 1, 0]))

    @cached_property
    def speed_trials(self) -> list[SpeedTrial]:
        """One trial for each row of `forward_rollout`. A character that takes no steps has NaN."""
        motions = _extract_steady_motions(self.forward_rollout)
        trials = []
        for speed, motion in zip(np.tile(self.speeds, 2), motions, strict=True):
            toes = self.rig.get_toe_positions(motion)
            cadence = _compute_finite_median(
                gait.compute_cadence(toes, np.full(len(motion), speed))
            )
            balance = _compute_finite_median(
                gait.compute_balance(self.rig, motion)[FPS // 2 : -FPS // 2]
            )
            trials.append(SpeedTrial(speed, cadence, balance, motion))
        return trials

    @cached_property
    def stop_motions(self) -> list[Motion]:
        """Motions from the command to stop: each phase at the top speed, and then at a walk."""
        stop_frames = np.tile(LEAD_IN_FRAMES + PHASE_STEP_FRAMES * np.arange(STOP_PHASE_COUNT), 2)
        speeds = np.repeat(
            [self.coverage.top_speed, self.coverage.cruising_speed], STOP_PHASE_COUNT
        )
        commands = np.zeros((stop_frames.max() + STOP_FRAMES, len(stop_frames), 3))
        is_moving = np.arange(len(commands))[:, None] < stop_frames
        commands[..., 1] = np.where(is_moving, speeds, 0)
        rollout = self._run_commands(commands)
        return [
            rollout.get_written_motion(index, slice(frame, frame + STOP_FRAMES + 1))
            for index, frame in enumerate(stop_frames)
        ]

    @cached_property
    def idle_motions(self) -> list[Motion]:
        """Motions under the command to stand."""
        rollout = self._run_commands(np.zeros((SETTLE_FRAMES + IDLE_FRAMES, IDLE_TRIAL_COUNT, 3)))
        return [
            rollout.get_written_motion(index, slice(-IDLE_FRAMES, None))
            for index in range(IDLE_TRIAL_COUNT)
        ]

    def get_steady_motion(self, speed: float) -> Motion:
        """Return the steady forward travel at the one of `speeds` that is nearest to `speed`."""
        index = int(np.abs(self.speeds - speed).argmin())
        return self.forward_rollout.get_written_motion(index, slice(-STEADY_FRAMES, None))

    def generate_matching_motions(self, mocap: list[Motion]) -> list[Motion]:
        """Generate steady travel at the median velocity of each of `mocap` that has any."""
        gaits = [Gait.from_motions(self.rig, [motion]) for motion in mocap]
        commands = [
            [np.median(clip_gait.bearing), np.median(clip_gait.speed), 0]
            for clip_gait in gaits
            if len(clip_gait.speed)
        ]
        if not commands:
            return []
        return _extract_steady_motions(self._hold_commands(np.array(commands)))

    def compute_metrics(self, random_rollout: Rollout) -> Metrics:
        """Return every trial's metrics. `random_rollout` is a rollout under random commands."""
        return (
            compute_envelope_metrics(random_rollout)
            | self._compute_gait_metrics()
            | self.compute_response_metrics()
            | self._compute_stop_metrics()
            | self._compute_idle_metrics()
        )

    def compute_response_metrics(self) -> Metrics:
        """Return the speed errors, forward and in the other directions, and the start time."""
        strafe_error = None
        if strafe_commands := self._list_strafe_commands():
            strafe_error = self._measure_speed_error(self._hold_commands(np.array(strafe_commands)))
        return {
            "speed_error": self._measure_speed_error(self.forward_rollout),
            "strafe_speed_error": strafe_error,
            "start_time": self._measure_start_time(),
        }

    def _run_commands(self, commands: Array) -> Rollout:
        """Run (frames, characters, 3) `commands` from standing."""
        task = Joystick(self.character, commands)
        return self.evaluator.collect_rollout(task, commands.shape[1], len(commands), standing=True)

    def _hold_commands(self, commands: Array) -> Rollout:
        """Hold each of the (N, 3) `commands` from standing, and then each from a run: 2N rows."""
        schedule = np.tile(commands, (LEAD_IN_FRAMES + SETTLE_FRAMES + STEADY_FRAMES, 2, 1))
        schedule[:LEAD_IN_FRAMES] = 0
        schedule[:LEAD_IN_FRAMES, len(commands) :, 1] = self.coverage.top_speed
        return self._run_commands(schedule)

    def _list_strafe_commands(self) -> list[list[float]]:
        """List four commands for each direction but forward that the data covers.

        Their speeds are a slow walk, half the direction's limit, its limit, and the top speed.
        """
        commands = []
        for sector, limit in enumerate(self.coverage.fastest_by_direction):
            if sector == 0 or not limit:
                continue
            is_backward = sector == DIRECTION_COUNT - 1
            half_limit = max(MIN_TRIAL_SPEED, limit / 2)
            speeds = (MIN_TRIAL_SPEED, half_limit, limit, self.coverage.top_speed)
            for sign in (1,) if is_backward else (1, -1):
                commands += [[sign * sector * SECTOR_ANGLE, speed, 0] for speed in speeds]
        return commands

    def _compute_gait_metrics(self) -> Metrics:
        flight_speed = self.character.foot_lock.options.flight_speed * self.rig.size
        runs = [trial for trial in self.speed_trials if trial.speed > flight_speed]
        cadence_errors = []
        if self.gait_statistics and self.gait_statistics.ahead:
            reference = np.array(self.gait_statistics.ahead)
            cadence_errors = [
                compute_cadence_error(reference, trial) for trial in self.speed_trials
            ]
        return {
            "cadence_error": _reduce_finite(max, cadence_errors),
            "running_cadence": _reduce_finite(max, [trial.cadence for trial in runs]),
            "least_balance": _reduce_finite(min, [trial.balance for trial in runs]),
            "most_balance": _reduce_finite(max, [trial.balance for trial in runs]),
        }

    def _measure_start_time(self) -> float:
        """Return the seconds from standing to START_DISTANCE, averaged over the forward speeds."""
        rollout = self.forward_rollout
        positions = rollout.to_time_series(rollout.body.position)
        positions = positions[:TRIAL_SPEED_COUNT, LEAD_IN_FRAMES:]
        distances = np.linalg.norm(positions - positions[:, :1], axis=-1)
        is_near = distances < START_DISTANCE * self.rig.size
        return float(is_near.cumprod(1).sum(1).mean() / FPS)

    def _measure_speed_error(self, rollout: Rollout) -> float:
        """Return the largest speed error of any row, in percent of its commanded speed.

        A slow command counts as the speed at which the relative and absolute tolerances are equal.
        """
        commands = torch.as_tensor(rollout.to_time_series(rollout.goal["command"])[:, -1])
        heading, speed, _ = clamp_command(commands, self.coverage.fastest_by_direction).numpy().T
        positions = rollout.to_time_series(rollout.body.position)
        velocity = (positions[:, -1] - positions[:, -1 - STEADY_FRAMES]) * FPS / STEADY_FRAMES
        actual_speed = velocity[:, 0] * np.sin(heading) + velocity[:, 1] * np.cos(heading)
        scale = speed.clip(min=MIN_SPEED_TOLERANCE / SPEED_TOLERANCE)
        return float(100 * np.max(np.abs(actual_speed - speed) / scale))

    def _compute_stop_metrics(self) -> Metrics:
        top_speed_stops = self.stop_motions[:STOP_PHASE_COUNT]
        distances = [
            np.linalg.norm(np.ptp(self.rig.get_hip_centre(motion)[:, ::2], axis=0))
            for motion in top_speed_stops
        ]
        return {
            "stop_distance": float(np.mean(distances)),
            "braking_steps": min(self._count_footfalls(motion) for motion in top_speed_stops),
            "stop_stance": self._measure_stance_error(),
        }

    def _measure_stance_error(self) -> float | None:
        """Return the largest distance in cm from a stop's final stance to the actor's nearest."""
        if not (self.gait_statistics and self.gait_statistics.stances):
            return None
        reference = np.array(self.gait_statistics.stances)
        stances = [gait.compute_stance(self.rig, motion[-1:])[0] for motion in self.stop_motions]
        errors = [np.linalg.norm(reference - stance, axis=1).min() for stance in stances]
        return _reduce_finite(max, errors)

    def _count_footfalls(self, motion: Motion) -> int:
        contacts_by_leg = label_contacts(self.rig, motion).T
        return sum(start > 0 for contacts in contacts_by_leg for start, _ in find_runs(contacts))

    def _compute_idle_metrics(self) -> Metrics:
        motions = self.idle_motions
        slides = [Trajectory.from_motion(self.rig, motion).toe_displacements for motion in motions]
        movements = [gait.compute_idle_movement(self.rig, motion) for motion in motions]
        t_pose_masks = [detect_spread_arms(self.rig, motion) for motion in motions]
        return {
            "idle": float(np.mean(movements)),
            "t_pose": motion_metrics.compute_mean(t_pose_masks, 100),
            "idle_foot_speed": motion_metrics.compute_mean(slides, 100 * FPS),
        }


def compute_envelope_metrics(rollout: Rollout) -> Metrics:
    """Return the peak acceleration in m/s^2 and the peak yaw rate in degrees a second."""
    acceleration, yaw_rate = gait.compute_acceleration_envelope(
        [(trajectory.centre, trajectory.heading) for trajectory in rollout.trajectories]
    )
    return {"acceleration": acceleration, "yaw_rate": np.degrees(yaw_rate)}


def compute_cadence_error(reference: Array, trial: SpeedTrial) -> float:
    """Return the percent by which `trial`'s cadence lies outside the mocap's range at its speed.

    `reference` is `GaitStatistics.ahead`: rows of speed, cadence and balance. The range is between
    the cadences at the next slower and faster speeds. Beyond the table, it is open on one side.
    """
    speeds = reference[:, 0]
    cadences = reference[:, 1]
    slower = cadences[speeds <= trial.speed]
    faster = cadences[speeds >= trial.speed]
    low, high = sorted([slower[-1] if len(slower) else 0, faster[0] if len(faster) else np.inf])
    nearest = np.clip(trial.cadence, low, high)
    return float(100 * abs(trial.cadence / nearest - 1))


def _extract_steady_motions(rollout: Rollout) -> list[Motion]:
    frames = slice(-STEADY_FRAMES, None)
    return [rollout.get_written_motion(index, frames) for index in range(rollout.count)]


def _compute_finite_median(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else np.nan


def _reduce_finite(reduce: Callable[[list[float]], float], values: list[float]) -> float | None:
    finite = [float(value) for value in values if np.isfinite(value)]
    return reduce(finite) if finite else None
