"""The joystick task: follow a commanded heading, speed and facing, in radians and m/s.

The goal holds `frame`, (B,) frame counters, and `command`, the (B, 3) commands. It also holds
`script`, the column of `commands` to follow, and `eased`, the smoothed commands, where they apply.
"""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from mocap.analysis.coverage import DIRECTION_COUNT, MAX_STANDING_SPEED
from mocap.analysis.motion_metrics import Metrics
from mocap.errors import require
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.command_smoothing import MAX_HALF_LIFE, get_current_command, smooth_command
from motionvae.character.controller import COMMAND_OBSERVATION_SIGNS, clamp_command
from motionvae.character.skills import StyleChoice
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import wrap_angle, yaw_to_vector

from ...core import keywords
from ...core.measured_task import Labels, MeasuredTask
from ...core.rollouts import Evaluator
from ...task import Goal, Marker, UserInput, find_overriding_class, select_by_mask
from .metrics import LABELS, measure_gait, measure_strafing, measure_turns
from .rewards import MAX_REWARD, compute_fidget_penalty, compute_steering_error
from .schedule import RequestSchedule

STEERING_WEIGHT = 1.5  # of the steering error
STRAFING_WEIGHT = 2.5  # replaces it while strafing, which is slow and so has smaller errors
MIN_STRAFE_ANGLE = 0.3  # radians between heading and facing above which a command strafes
MAX_STOP_SPEED = 0.1  # m/s below which a command means standing, with the feet still and down

MIN_STRAFE_SPEED_FACTOR = 0.5  # random strafes are 0.5 to 1.2 times the data's median speed
STRAFE_SPEED_FACTOR_RANGE = 0.7

TRAINING_VELOCITY_WEIGHT = 0.4  # per m/s; more would suppress the speed variation within a stride
MAX_STOPPED_FOOT_OFFSET = 0.12  # m that one toe may be ahead of the other in a completed stop
KEYBOARD_STRAFE_FRACTION = 0.6  # of the strafes in training are at a multiple of 45 degrees
SPEED_OVERSHOOT = 1.08  # before clamping, so that one training speed in 14 is the maximum
SPEED_EXPONENT = 1.2  # above 1, so that slow training speeds are more frequent

MARKER_DISTANCE = 0.4  # m from the hips to the dot of a standing command, just clear of the feet
MARKER_LEAD_SECONDS = 0.25  # of commanded travel that move the dot further out


class Joystick(MeasuredTask):
    """Follow random or scripted joystick commands.

    Random commands are redrawn every `hold` seconds. `strafing` and `stopping` are the fractions
    of them that face away from their heading, and that stand still.

    `commands` replaces them with a heading, a speed and a facing for each frame, shaped (T, 3) or
    (T, B, 3). Its last row holds.

    With a `half_life` in seconds, the command that is observed and rewarded approaches each new
    one gradually. `styles` and `actions` map times in seconds to what is requested then.
    """

    name = "joystick"
    signs = COMMAND_OBSERVATION_SIGNS
    training_steps = 600
    training_characters = 64  # with 48, strafing speeds had large errors
    key_help = "WASD or arrows: move   Shift: run   F held: keep facing (strafe)"
    figure_labels: ClassVar[Labels] = LABELS

    def __init__(
        self,
        character: Character,
        commands: Tensor | Array | None = None,
        hold: float = 5.0,
        strafing: float = 0.0,
        stopping: float = 0.0,
        half_life: float = 0.0,
        styles: Mapping[float, StyleChoice] | None = None,
        actions: Mapping[float, str] | None = None,
    ) -> None:
        super().__init__(character)
        self.commands: Tensor | None = None
        if commands is not None:
            script = keywords.parse_table("commands", commands, 3, ranks=(2, 3))
            self.commands = script.to(character.device, torch.float32)
            self.key_help = ""
        self.hold = keywords.parse_number("hold", hold, 1 / FPS)
        self.strafing = keywords.parse_number("strafing", strafing, 0, 1)
        self.stopping = keywords.parse_number("stopping", stopping, 0, 1)
        self.half_life = keywords.parse_number("half_life", half_life, 0, MAX_HALF_LIFE)
        self.schedule = RequestSchedule(character, styles or {}, actions or {})
        # In training, commands have a wider distribution and change at different frames.
        self.is_training = False
        self.sector_speeds = torch.tensor(
            self.coverage.speeds_by_direction, device=character.device
        )

    @classmethod
    def for_training(cls, character: Character) -> Self:
        """Create a task with command changes, the hard part, in every training rollout."""
        task = cls(character, hold=2.2, strafing=0.35, stopping=0.18)
        task.is_training = True
        return task

    def sample_commands(self, count: int, draws: Draws) -> Tensor:
        """Sample (count, 3) commands within the data's coverage."""
        samples = draws.uniform(count, 4).unbind(1)
        heading_sample, offset_sample, speed_sample, mode_sample = samples
        heading = (heading_sample * 2 - 1) * torch.pi
        facing_offset = offset_sample * 2 - 1  # in half turns
        if self.is_training:
            return self._build_training_commands(heading, facing_offset, speed_sample, mode_sample)
        return self._build_commands(heading, facing_offset, speed_sample, mode_sample)

    def _build_commands(
        self, heading: Tensor, facing_offset: Tensor, speed_sample: Tensor, mode_sample: Tensor
    ) -> Tensor:
        """Build (B, 3) commands that strafe only in the directions that the data has.

        Both samples are uniform in [0, 1). A low `mode_sample` strafes, and a high one stands.
        """
        min_speed = self.coverage.slowest_speed
        speed = min_speed + (self.coverage.top_speed - min_speed) * speed_sample
        if not (self.strafing or self.stopping):
            return torch.stack([heading, speed, heading], 1)
        sector = (facing_offset.abs() * (DIRECTION_COUNT - 1)).round().long().clamp(min=1)
        sector_speed = self.sector_speeds[sector]
        is_strafing = (mode_sample < self.strafing) & (sector_speed > 0)
        speed_factor = MIN_STRAFE_SPEED_FACTOR + STRAFE_SPEED_FACTOR_RANGE * speed_sample
        speed = torch.where(is_strafing, sector_speed * speed_factor, speed)
        speed = speed.masked_fill(mode_sample > 1 - self.stopping, min_speed)
        return torch.stack([heading, speed, heading + facing_offset * is_strafing * torch.pi], 1)

    def _build_training_commands(
        self, heading: Tensor, facing_offset: Tensor, speed_sample: Tensor, mode_sample: Tensor
    ) -> Tensor:
        """Build (B, 3) commands of any reachable speed and direction, mostly a keyboard's eight."""
        keyboard_offset = (facing_offset * (DIRECTION_COUNT - 1)).round() / (DIRECTION_COUNT - 1)
        facing_offset = torch.where(
            mode_sample < KEYBOARD_STRAFE_FRACTION * self.strafing,
            keyboard_offset,
            facing_offset * (mode_sample < self.strafing),
        )
        top_speed = torch.full_like(heading, self.coverage.top_speed)
        command = torch.stack([heading, top_speed, heading + facing_offset * torch.pi], 1)
        max_speed = clamp_command(command, self.coverage.fastest_by_direction)[:, 1]
        is_moving = mode_sample <= 1 - self.stopping
        speed_fraction = (speed_sample * SPEED_OVERSHOOT).clamp(max=1) ** SPEED_EXPONENT * is_moving
        command[:, 1] = max_speed * speed_fraction
        return command

    def reset(self, body: State, draws: Draws) -> Goal:
        goal = self._create_first_goal(body, draws)
        return self._add_smoothed_command(body, goal, get_current_command(body))

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        next_goal = self._create_next_goal(goal, draws)
        return self._add_smoothed_command(body, next_goal, _get_active_command(goal))

    def _create_first_goal(self, body: State, draws: Draws) -> Goal:
        count = len(body.heading)
        frame = torch.zeros(count, dtype=torch.long, device=body.heading.device)
        if self.commands is not None:
            script_count = count if self.commands.ndim == 2 else self.commands.shape[1]
            require(
                script_count >= count, f"commands are for {script_count} characters, not {count}"
            )
            # The goal stores the script's index, since the planner's copies have other rows.
            script_index = torch.arange(count, device=frame.device)
            return _create_scripted_goal(self.commands, frame, script_index)
        if self.is_training:
            frame = draws.below(round(self.hold * FPS), count)
        return {"frame": frame, "command": self.sample_commands(count, draws)}

    def _create_next_goal(self, goal: Goal, draws: Draws) -> Goal:
        frame = goal["frame"] + 1
        if self.commands is not None:
            return _create_scripted_goal(self.commands, frame, goal["script"])
        command = goal["command"]
        is_due = frame % round(self.hold * FPS) == 0
        # On a GPU, synchronising for `any` costs more than sampling.
        if self.is_training or not is_due.is_cpu or is_due.any():
            command = select_by_mask(is_due, self.sample_commands(len(frame), draws), command)
        return {"frame": frame, "command": command}

    def _add_smoothed_command(self, body: State, goal: Goal, previous_command: Tensor) -> Goal:
        if not self.half_life:
            return goal
        target_command = self.character.joystick.clamp_command(body, goal["command"])
        half_life = previous_command.new_full((1, 1), self.half_life)
        return goal | {"eased": smooth_command(previous_command, target_command, half_life)}

    def observe(self, body: State, goal: Goal) -> Tensor:
        return self.character.joystick.observe_command(body, _get_active_command(goal))

    def cue(self, body: State, goal: Goal, action: Tensor) -> State:
        return self.schedule.apply_requests(body, goal["frame"])

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        heading, speed, facing = _get_active_command(goal).unbind(1)
        velocity = yaw_to_vector(heading) * speed[:, None]
        error = compute_steering_error(body, velocity, facing, self.size)
        is_strafing = wrap_angle(facing - heading).abs() > MIN_STRAFE_ANGLE
        weight = STEERING_WEIGHT + (STRAFING_WEIGHT - STEERING_WEIGHT) * is_strafing
        fidget = (speed < MAX_STOP_SPEED) * compute_fidget_penalty(body) / -self.size
        return {"steering": MAX_REWARD - weight * error, "fidget": fidget}

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor | None:
        return earned["steering"] > 0 if "steering" in earned else None

    def practice_reward(self, body: State, goal: Goal) -> Tensor:
        """Return a reward with less weight on the velocity, and no fidget until a stop is complete.

        The trainer tracks the mean velocity itself, and a stop has to bring the feet together. A
        subclass that changes the reward is trained on that reward instead.
        """
        if self._has_custom_reward():
            return self.reward(body, goal)
        heading, speed, facing = _get_active_command(goal).unbind(1)
        velocity = yaw_to_vector(heading) * speed[:, None]
        error = compute_steering_error(body, velocity, facing, self.size, TRAINING_VELOCITY_WEIGHT)
        foot_offset = body.toes[:, 0, 2] - body.toes[:, 1, 2]
        has_closed_stance = foot_offset.abs() < MAX_STOPPED_FOOT_OFFSET * self.size
        is_stationary = compute_safe_norm(body.velocity) < MAX_STANDING_SPEED
        has_stopped = (speed < MAX_STOP_SPEED) & has_closed_stance & is_stationary
        return -STEERING_WEIGHT * error - has_stopped * compute_fidget_penalty(body) / self.size

    @classmethod
    def _has_custom_reward(cls) -> bool:
        return (
            find_overriding_class(cls, "reward") is not None
            or find_overriding_class(cls, "terms") is not Joystick
        )

    def in_hindsight(self, body: State, command: Tensor) -> Goal:
        return {"frame": torch.zeros_like(body.heading, dtype=torch.long), "command": command}

    def pace(self, body: State, goal: Goal) -> Tensor:
        heading, speed, facing = _get_active_command(goal).unbind(1)
        return yaw_to_vector(heading - facing) * speed[:, None]

    def turn(self, body: State, goal: Goal) -> Tensor:
        return wrap_angle(_get_active_command(goal)[:, 2] - body.heading)

    def command(self, body: State, goal: Goal) -> Tensor:
        return _get_active_command(goal)

    @property
    def top_speed(self) -> float:
        return self.schedule.top_speed

    def asked_speeds(self, frames: int) -> Array:
        if self.commands is None:
            return np.zeros(frames)
        return _extract_first_script(self.commands, frames)[:, 1]

    def for_size(self, scale: float, clock: Array) -> Self:
        rescaled = copy(self)
        rescaled.schedule = self.schedule.retime(clock)
        if self.commands is None:
            return rescaled
        script = _extract_first_script(self.commands, len(clock))
        script[:, 1] = script[:, 1].clip(0, self.top_speed) / (scale * np.gradient(clock))
        rows = np.searchsorted(clock, np.arange(clock[-1] + 1), "right") - 1
        rescaled.half_life = self.half_life * float(clock[1])
        rescaled.commands = self.commands.new_tensor(script[rows])
        return rescaled

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        """Return a dot along the commanded heading, further out at higher speeds."""
        heading, speed, _ = goal["command"].unbind(1)
        distance = MARKER_DISTANCE * self.size + speed[:, None] * MARKER_LEAD_SECONDS
        return [Marker("dot", body.position + yaw_to_vector(heading) * distance)]

    def user_goal(self, body: State, goal: Goal, user: UserInput) -> Goal:
        if self.commands is not None:
            return goal
        coverage = self.character.skills.blend_coverage(body.style[0, 0].tolist())
        command = body.heading.new_tensor(user.command(coverage))
        return goal | {"command": command.expand_as(goal["command"])}

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        create_task = partial(cls, evaluator.character)
        return (
            measure_turns(evaluator, create_task, create_task().sample_commands)
            | measure_gait(evaluator, create_task)
            | measure_strafing(evaluator, create_task)
        )


def _get_active_command(goal: Goal) -> Tensor:
    """Return the (B, 3) commands that are observed and rewarded: the smoothed ones, if any."""
    return goal.get("eased", goal["command"])


def _create_scripted_goal(commands: Tensor, frame: Tensor, script_index: Tensor) -> Goal:
    row = frame.clamp(max=len(commands) - 1)
    command = commands[row] if commands.ndim == 2 else commands[row, script_index]
    return {"frame": frame, "script": script_index, "command": command}


def _extract_first_script(commands: Tensor, frame_count: int) -> Array:
    """Return a (frame_count, 3) copy of the first character's commands. The last row holds."""
    script = commands.view(len(commands), -1, 3)[:, 0].numpy(force=True)
    return script[np.arange(frame_count).clip(max=len(script) - 1)]
