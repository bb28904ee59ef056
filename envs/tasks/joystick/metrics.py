"""The joystick task's metrics: turns, straight travel, stops and strafing."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.coverage import SECTOR_ANGLE
from mocap.analysis.motion_metrics import COMMAND_HOLD_FRAMES, SETTLING_FRAMES, Metrics, Trajectory
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae.draws import Draws

from ...core.measured_task import FOOT_LABELS, Label, derive_labels
from ...core.rollouts import POSED_CHARACTER_COUNT, Evaluator
from ...task import Task

TaskFactory = Callable[[Tensor | Array], Task]  # from (frames, characters, 3) commands
CommandSampler = Callable[[int, Draws], Tensor]  # returns (count, 3) commands

CENTIMETRES_PER_METRE = 100
GAIT_SPEED_COUNT = 8  # characters in the gait trial, each at its own speed
MIN_GAIT_SPEED_FACTOR = 0.8  # times the cruising speed: a slow walk
MAX_GAIT_SPEED_FACTOR = 0.9  # times the top speed
FIRST_STRAFE_SECTOR = 2  # sideways; sectors 0 and 1 are forward and diagonally forward

STEERING_LABELS = {
    "turn_time": Label("Turn time", "s", "To face a new way, picked at random"),
    "turn_time_left": Label("Turn time, left", "s"),
    "turn_time_right": Label("Turn time, right", "s"),
    "settle_time": Label("Settle time", "s", "To come within 0.3 m/s of a new velocity"),
    "velocity_error": Label("Velocity error", "m/s", "What is left of the difference"),
    "facing_error": Label("Facing error", "deg"),
}
LABELS = {
    **STEERING_LABELS,
    **derive_labels(FOOT_LABELS, "unlocked", "before locking"),
    **derive_labels(STEERING_LABELS | FOOT_LABELS, "strafe", "strafing"),
    "lock_correction": Label("Lock correction", "cm", "How far the foot lock moves a toe"),
    "limp": Label("Limp", "%", "Difference between left and right steps"),
    "stop_speed": Label("Stopped: hip speed", "m/s"),
    "stop_foot_speed": Label("Stopped: toe speed", "cm/s"),
    "stop_foot_height": Label("Stopped: higher toe", "cm"),
}


def measure_turns(
    evaluator: Evaluator, create_task: TaskFactory, sample_commands: CommandSampler
) -> Metrics:
    """Measure steering and feet under random commands.

    Half of the characters get the others' commands mirrored, so left and right are equally hard.
    """
    command_count = evaluator.choose_sample_size(12, thorough=36)  # per character
    draws = Draws(evaluator.seed, 1, device=evaluator.character.device)
    sampled = sample_commands(POSED_CHARACTER_COUNT // 2 * command_count, draws)
    mirrored = sampled * sampled.new_tensor([-1, 1, -1])
    commands = torch.cat([sampled, mirrored]).view(POSED_CHARACTER_COUNT, command_count, 3)
    script = commands.repeat_interleave(COMMAND_HOLD_FRAMES, 1).transpose(0, 1)
    rollout = evaluator.collect_rollout(create_task(script), POSED_CHARACTER_COUNT, len(script))

    locked = rollout.trajectories
    unlocked = [
        Trajectory.from_motion(evaluator.character.rig, rollout.get_motion(index, locked=False))
        for index in range(POSED_CHARACTER_COUNT)
    ]
    return (
        motion_metrics.compute_steering_metrics(locked, commands.cpu().numpy())
        | rollout.compute_foot_metrics()
        | _prefix_keys("unlocked", motion_metrics.compute_foot_metrics(unlocked))
        | {"lock_correction": motion_metrics.compute_lock_correction(locked, unlocked)}
    )


def measure_gait(evaluator: Evaluator, create_task: TaskFactory) -> Metrics:
    """Measure straight travel from a slow walk to nearly the top speed, followed by a stop."""
    rig = evaluator.character.rig
    coverage = evaluator.character.coverage
    speeds = np.linspace(
        MIN_GAIT_SPEED_FACTOR * coverage.cruising_speed,
        MAX_GAIT_SPEED_FACTOR * coverage.top_speed,
        GAIT_SPEED_COUNT,
    )
    stop_frame = 2 * COMMAND_HOLD_FRAMES
    script = torch.zeros(stop_frame + COMMAND_HOLD_FRAMES, GAIT_SPEED_COUNT, 3)
    script[:stop_frame, :, 1] = torch.from_numpy(speeds)
    motions = evaluator.collect_rollout(create_task(script), GAIT_SPEED_COUNT, len(script)).motions

    steady = [Trajectory.from_motion(rig, motion[SETTLING_FRAMES:stop_frame]) for motion in motions]
    stopped = [Trajectory.from_motion(rig, motion[-SETTLING_FRAMES:]) for motion in motions]
    hip_speeds = [trajectory.speed for trajectory in stopped]
    toe_slides = [trajectory.toe_displacements for trajectory in stopped]
    max_toe_heights = [np.abs(trajectory.toes[..., 1]).max(1) for trajectory in stopped]
    return {
        "limp": motion_metrics.compute_gait_asymmetry(steady),
        "stop_speed": motion_metrics.compute_mean(hip_speeds),
        "stop_foot_speed": motion_metrics.compute_mean(toe_slides, CENTIMETRES_PER_METRE * FPS),
        "stop_foot_height": motion_metrics.compute_mean(max_toe_heights, CENTIMETRES_PER_METRE),
    }


def measure_strafing(evaluator: Evaluator, create_task: TaskFactory) -> Metrics:
    """Measure each direction from sideways to backwards in which the data travels."""
    rows = [
        [side * sector * SECTOR_ANGLE, speed, 0]
        for sector, speed in enumerate(evaluator.character.coverage.speeds_by_direction)
        for side in (1, -1)
        if sector >= FIRST_STRAFE_SECTOR and speed
    ]
    if not rows:
        return {}
    commands = np.array(rows, np.float32)
    task = create_task(commands[None])
    rollout = evaluator.collect_rollout(task, len(commands), COMMAND_HOLD_FRAMES)
    steering = motion_metrics.compute_steering_metrics(rollout.trajectories, commands[:, None])
    errors = {key: steering[key] for key in ("facing_error", "velocity_error")}
    return _prefix_keys("strafe", errors | rollout.compute_foot_metrics())


def _prefix_keys(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}_{key}": value for key, value in metrics.items()}
