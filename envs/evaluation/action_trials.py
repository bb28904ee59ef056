"""Trials of an action: its latency, its amplitude against the mocap, and its return to control."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import action_metrics
from mocap.analysis.motion_metrics import (
    SETTLING_FRAMES,
    VELOCITY_TOLERANCE,
    Metrics,
    compute_root_relative_poses,
)
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS, Motion
from motionvae.character.actions import TIMEOUT_FRAMES, Action, ActionState
from motionvae.character.character import Character
from motionvae.character.skills import request_style
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import wrap_angle, yaw_to_vector

from ..task import select_by_mask
from ..tasks.joystick import Joystick

WARM_UP_FRAMES = 3 * FPS  # before the request; each command changes in the second half of them
BASELINE_FRAMES = FPS + TIMEOUT_FRAMES  # simulated without the request, for comparison
STOP_FRACTION = 0.3  # of the commands
STRAFE_FRACTION = 0.1  # of the commands
POSED_TRIAL_COUNT = 24  # trials whose whole skeleton is measured
VISIBLE_DISTANCE = 0.1  # m; an action shows once some joint is this far from the baseline
FACING_TOLERANCE = np.radians(20)  # of the mean facing; it must allow for a style's turned hips
MIN_PEAKS = np.array([0.1, 0.3, 0.3])  # m, by PEAK_NAMES; a lower peak is not part of the action


class Performance(NamedTuple):
    """The take that one trial played, and its motion from the request to the action's end."""

    take_index: int
    motion: Motion


class ActionTrials:
    """Requests of one action at random moments: standing, at any speed, and turning.

    Every second trial is in a style. `triggered` holds the states after the request and `baseline`
    those without it, both as T * `trial_count` rows, frame by frame.
    """

    def __init__(self, character: Character, action: Action, trial_count: int, seed: int) -> None:
        self.character = character
        self.rig = character.rig
        self.action = action
        self.trial_count = trial_count

        draws = Draws(seed, device=character.device)
        task = Joystick(character, None, 1, STRAFE_FRACTION, STOP_FRACTION)
        body = self._assign_styles(character.start(trial_count, seed=seed))
        first_command = task.sample_commands(trial_count, draws)
        self.command = task.sample_commands(trial_count, draws)
        change_frames = WARM_UP_FRAMES - draws.below(WARM_UP_FRAMES // 2, trial_count)
        for frame in range(WARM_UP_FRAMES):
            command = select_by_mask(frame < change_frames, first_command, self.command)
            body = character.drive(body, command)

        self.baseline = self._simulate(body, BASELINE_FRAMES)
        frame_count = TIMEOUT_FRAMES + max(action.lengths) + 2 * SETTLING_FRAMES + FPS
        self.triggered = self._simulate(
            character.request_skills(body, action=action.name), frame_count
        )

    @cached_property
    def action_frames(self) -> Array:
        """The (trials, T) frame of the action's tables; 0 where the action is not running."""
        frames = ActionState.from_state(self.triggered).frame
        return frames.view(-1, self.trial_count).T.long().numpy(force=True)

    @cached_property
    def performances(self) -> dict[int, Performance]:
        """The performance of each posed trial in which the action ran, by the trial's index."""
        take_indices = self.character.skills.action_bank.take_indices
        performances = {}
        for trial, frames in enumerate(self.action_frames[:POSED_TRIAL_COUNT]):
            if frames.any():
                motion = self._extract_motion(self.triggered, trial)
                last_frame = np.flatnonzero(frames)[-1]
                performances[trial] = Performance(
                    take_indices[frames.max()], motion[: last_frame + 1]
                )
        return performances

    def select_examples(self) -> dict[int, Motion]:
        """Return the shortest performance of each take, preferring those in the plain style."""
        is_styled = self.triggered.style[: self.trial_count].flatten(1).any(1).tolist()
        ranking = sorted(
            self.performances,
            key=lambda trial: (is_styled[trial], len(self.performances[trial].motion)),
        )
        examples: dict[int, Motion] = {}
        for trial in ranking:
            take_index, motion = self.performances[trial]
            examples.setdefault(take_index, motion)
        return examples

    def compute_metrics(self) -> tuple[Metrics, Metrics]:
        """Return the character's metrics, and the mocap's."""
        delay_frames = (self.action_frames > 0).argmax(1) - 1
        immediate_trials = np.flatnonzero(delay_frames[:POSED_TRIAL_COUNT] == 0).tolist()
        mocap_gravities = self.action.metadata["gravity"]
        gravities = [
            action_metrics.estimate_gravity(self.rig, motion)
            for take_index, motion in self.performances.values()
            if mocap_gravities[take_index]
        ]
        generated: Metrics = {
            "tries": self.trial_count,
            "at_once": float(100 * np.mean(delay_frames == 0)),
            "begins": max(map(self._measure_onset_time, immediate_trials), default=None),
            "longest_wait": float(delay_frames.max() / FPS),
            **self._measure_peaks(),
            "gravity": _select_worst_gravity(gravities),
            "returned": int(self._detect_return_to_command().sum()),
            "unasked": int(self.baseline.action.any(1).sum()),
        }
        return generated, {"gravity": _select_worst_gravity(mocap_gravities)}

    def _assign_styles(self, body: State) -> State:
        """Give the odd rows of `body` each style in turn, and leave the even rows plain."""
        style_count = len(self.character.styles)
        if not style_count:
            return body
        rows = torch.arange(self.trial_count, device=self.character.device)
        odd_rows = 2 * rows.new_tensor(range(style_count)) + 1
        return request_style(body, (rows[:, None] % (2 * style_count) == odd_rows).float())

    def _simulate(self, body: State, frame_count: int) -> State:
        states = [body]
        for _ in range(frame_count):
            states.append(self.character.drive(states[-1], self.command))
        return State.join(states)

    def _extract_motion(self, states: State, trial: int) -> Motion:
        return self.character.to_motion(states.select_rows(slice(trial, None, self.trial_count)))

    def _measure_onset_time(self, trial: int) -> float:
        """Return the seconds until some joint is visibly away from the baseline."""
        triggered, baseline = (
            compute_root_relative_poses(
                self.rig, self._extract_motion(states, trial)[:BASELINE_FRAMES]
            )
            for states in (self.triggered, self.baseline)
        )
        distances = np.linalg.norm(triggered - baseline, axis=-1).max(1)
        is_near = distances < VISIBLE_DISTANCE * self.rig.size
        return float(is_near.cumprod().sum() / FPS)

    def _measure_peaks(self) -> Metrics:
        """Return the lowest value of each peak in any trial, in percent of its take's."""
        if not self.performances:
            return dict.fromkeys(action_metrics.PEAK_NAMES)
        standing_height = float(self.character.start().height)
        percentages = []
        for take_index, motion in self.performances.values():
            mocap_peaks = np.array(self.action.metadata["peaks"][take_index])
            mocap_peaks = np.where(mocap_peaks > MIN_PEAKS * self.rig.size, mocap_peaks, np.nan)
            peaks = action_metrics.compute_peaks(self.rig, motion, standing_height)
            percentages.append(100 * peaks / mocap_peaks)
        minima = np.fmin.reduce(percentages, initial=np.nan)
        return {
            name: None if np.isnan(minimum) else float(minimum)
            for name, minimum in zip(action_metrics.PEAK_NAMES, minima, strict=True)
        }

    def _detect_return_to_command(self) -> Tensor:
        """Return a mask of the trials that end the action, then obey for the last two seconds."""
        final = self.triggered.select_rows(slice(-SETTLING_FRAMES * self.trial_count, None))
        commands = self.command.repeat(SETTLING_FRAMES, 1)
        heading, speed, facing = self.character.joystick.clamp_command(final, commands).unbind(1)
        velocity_errors = final.ground_velocity - yaw_to_vector(heading) * speed[:, None]
        velocity_error = compute_safe_norm(velocity_errors.view(SETTLING_FRAMES, -1, 2).mean(0))
        facing_error = wrap_angle(final.heading - facing).view(SETTLING_FRAMES, -1).mean(0).abs()
        has_started = self.action_frames.any(1)
        is_running = self.action_frames[:, -SETTLING_FRAMES:].any(1)
        is_complete = torch.from_numpy(has_started & ~is_running).to(facing_error.device)
        return (
            is_complete
            & (velocity_error < VELOCITY_TOLERANCE * self.rig.size)
            & (facing_error < FACING_TOLERANCE)
        )


def _select_worst_gravity(gravities: list[float | None]) -> float | None:
    """Return the estimate that is furthest from Earth's gravity, in m/s^2."""
    return max(
        filter(None, gravities),
        key=lambda gravity: abs(gravity - action_metrics.GRAVITY),
        default=None,
    )
