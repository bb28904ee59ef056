"""The path task: follow a path at a commanded speed.

A path is a sequence of evenly spaced points, called stations. The goal holds each character's (B,)
`path` index, its nearest `station`, and its `speed` in m/s.
"""

from copy import copy
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from mocap.analysis import motion_metrics
from mocap.analysis.motion_metrics import Metrics
from mocap.errors import format_parameter, require
from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm
from mocap.motion import FPS
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws
from motionvae.geometry import vector_to_yaw, yaw_to_vector

from ...core import keywords
from ...core.command_files import read_waypoints
from ...core.measured_task import Label, Labels, MeasuredTask
from ...core.rollouts import Evaluator, Rollout
from ...task import Goal, Marker
from ..joystick.rewards import MAX_REWARD, compute_steering_error
from .curves import (
    STATION_SPACING,
    create_figure_of_eight,
    generate_random_paths,
    interpolate_waypoints,
)

LOOK_AHEAD_STATIONS = (3, 8, 14, 22)  # observed: from the next step to a second or two ahead
SEARCH_STATION_COUNT = 5  # searched for the nearest, from the current one; allows up to 12 m/s
OFF_PATH_WEIGHT = 2.5  # per m of lateral offset
OFF_PATH_SMOOTHING = 0.05  # m below which that offset is smoothed, so that the hips may sway
MAX_PATH_DISTANCE = 2.0  # m from the path at which an episode terminates

MIN_SPEED_FACTOR = 0.8  # random speeds, times the cruising speed
MAX_SPEED_FACTOR = 2.5
MAX_TOP_SPEED_FRACTION = 0.85  # their limit, which leaves a margin for bends
TIME_LIMIT_FACTOR = 2.0  # times the duration of the path at the lowest speed
MIN_TIMING_SPEED = 0.05  # m/s; lower bound of the speed in that duration

RANDOM_PATH_SEED = 1
TRAINING_PATH_SEED = 0
TRAINING_CORNER_PROBABILITY = 0.008  # per station: about two per path, as users' waypoints have

MEASURED_TIME_FACTOR = 1.3  # replaces TIME_LIMIT_FACTOR in evaluation
MAX_MEASURED_SECONDS = 120
SEGMENT_FRACTIONS = (0, 0.25, 0.5, 0.75)  # where each segment is sampled to measure distances


class PathFollow(MeasuredTask):
    """Follow `path` at `speed` in m/s.

    `path` is "random", "eight", a waypoint CSV file, or (N, 2) waypoints in metres.
    """

    name = "path"
    seconds = 60.0
    endings = ("strayed", "finished")
    signs = (1, *(-1, 1) * len(LOOK_AHEAD_STATIONS))
    scenery = ("path",)
    figure_labels: ClassVar[Labels] = {
        "path_distance": Label("Distance from path", "m"),
        "finished": Label("Paths finished", "%"),
        "pace_error": Label("Worst pace error", "%"),
    }

    def __init__(
        self, character: Character, path: str | Path | Array = "random", speed: float | None = None
    ) -> None:
        super().__init__(character)
        require(
            speed is None or speed > 0, f"{format_parameter('speed')} must be positive, not {speed}"
        )
        self.path = path
        self.speed = speed
        self.set_paths(self._create_paths(path))
        self.min_speed, self.max_speed = self._choose_speed_range()
        length = (self.last_station + 1) * STATION_SPACING * self.size
        time_limit = TIME_LIMIT_FACTOR * length / max(self.min_speed, MIN_TIMING_SPEED)
        self.seconds = max(self.seconds, time_limit)
        self.look_ahead_offsets = torch.tensor(LOOK_AHEAD_STATIONS, device=character.device)
        self.search_offsets = torch.arange(SEARCH_STATION_COUNT, device=character.device)

    def _choose_speed_range(self) -> tuple[float, float]:
        """Return the lowest and highest m/s. They differ only for random paths with no `speed`."""
        cruising_speed = self.coverage.cruising_speed
        top_speed = self.coverage.top_speed
        if self.speed is not None or len(self.paths) == 1:
            speed = min(self.speed or cruising_speed, top_speed)
            return speed, speed
        max_speed = min(MAX_SPEED_FACTOR * cruising_speed, MAX_TOP_SPEED_FRACTION * top_speed)
        return MIN_SPEED_FACTOR * cruising_speed, max_speed

    def _create_paths(self, path: str | Path | Array, scale: float = 1.0) -> Array:
        """Return (paths, stations, 2). Waypoints are in metres on a rig `scale` times as big."""
        if not isinstance(path, str | Path):
            waypoints = keywords.parse_table("waypoints", path, 2).numpy(force=True)
        elif path == "random":
            return generate_random_paths(RANDOM_PATH_SEED)
        elif path == "eight":
            return interpolate_waypoints(create_figure_of_eight())[None]
        else:
            waypoints = read_waypoints(path)
        return interpolate_waypoints(waypoints / (self.size * scale))[None]

    def set_paths(self, paths: Array) -> None:
        """Use (paths, stations, 2) `paths`, in an adult's metres.

        Each is extended in a straight line, so that its last station has points ahead.
        """
        self.last_station = paths.shape[1] - 1
        end = paths[:, -1:]
        last_step = end - paths[:, -2:-1]
        step_counts = np.arange(1, max(LOOK_AHEAD_STATIONS) + SEARCH_STATION_COUNT)
        extension = end + last_step * step_counts[:, None]
        paths = np.concatenate([paths, extension], axis=1) * self.size
        self.paths = torch.tensor(paths, dtype=torch.float32, device=self.character.device)
        self.headings = vector_to_yaw(self.paths.diff(dim=1))

    @classmethod
    def for_training(cls, character: Character) -> Self:
        task = cls(character)
        task.set_paths(generate_random_paths(TRAINING_PATH_SEED, TRAINING_CORNER_PROBABILITY))
        return task

    def get_points_ahead(self, goal: Goal, offsets: Tensor) -> Tensor:
        """Return (B, N, 2) positions of the stations at (N,) `offsets` from each current one."""
        return self.paths[goal["path"][:, None], goal["station"][:, None] + offsets]

    def compute_lateral_offset(self, body: State, goal: Goal) -> Tensor:
        """Return (B,) signed distances in metres to the left of the path."""
        index = (goal["path"], goal["station"])
        normal = yaw_to_vector(self.headings[index] + torch.pi / 2)
        return ((body.position - self.paths[index]) * normal).sum(1)

    def reset(self, body: State, draws: Draws) -> Goal:
        count = len(body.heading)
        path = draws.below(len(self.paths), count)
        speed = self.min_speed + (self.max_speed - self.min_speed) * draws.uniform(count)
        return {"path": path, "station": torch.zeros_like(path), "speed": speed}

    def advance(self, body: State, goal: Goal, draws: Draws) -> Goal:
        """Move to the nearest station. Only the next few are searched, as paths can self-cross."""
        offsets = self.get_points_ahead(goal, self.search_offsets) - body.position.detach()[:, None]
        nearest = offsets.square().sum(2).argmin(1)
        return goal | {"station": (goal["station"] + nearest).clamp(max=self.last_station)}

    def observe(self, body: State, goal: Goal) -> Tensor:
        """Return the speed, and the local offsets of the points ahead.

        Each offset is divided by the square root of its distance, or the far ones would dominate.
        """
        points = self.get_points_ahead(goal, self.look_ahead_offsets)
        offsets = body.to_local(points - body.position[:, None]) * (2 / self.size)
        offsets = offsets / (self.look_ahead_offsets[:, None] * STATION_SPACING).sqrt()
        return torch.cat([goal["speed"][:, None] / self.size, offsets.flatten(1)], 1)

    def terms(self, body: State, goal: Goal) -> dict[str, Tensor]:
        heading = self.headings[goal["path"], goal["station"] + 1]
        velocity = yaw_to_vector(heading) * goal["speed"][:, None]
        lateral_offset = self.compute_lateral_offset(body, goal)[:, None] / self.size
        distance = compute_safe_norm(lateral_offset, OFF_PATH_SMOOTHING)
        error = compute_steering_error(body, velocity, heading, self.size)
        return {"steering": MAX_REWARD - error, "off_path": -OFF_PATH_WEIGHT * distance}

    def ended(self, body: State, goal: Goal) -> Tensor:
        distance = compute_safe_norm(self.paths[goal["path"], goal["station"]] - body.position)
        return (goal["station"] >= self.last_station) | (distance > MAX_PATH_DISTANCE * self.size)

    def succeeded(self, body: State, goal: Goal, earned: dict[str, Tensor]) -> Tensor:
        return goal["station"] >= self.last_station

    def pace(self, body: State, goal: Goal) -> Tensor:
        return torch.stack([torch.zeros_like(goal["speed"]), goal["speed"]], 1)

    def turn(self, body: State, goal: Goal) -> Tensor:
        """Turn toward a point a step or two along the path, which also corrects any offset."""
        point = self.get_points_ahead(goal, self.look_ahead_offsets[1:2])[:, 0]
        return vector_to_yaw(body.to_local(point - body.position))

    def asked_speeds(self, frames: int) -> Array:
        return np.full(frames, self.speed or 0.0)

    def for_size(self, scale: float, clock: Array) -> Self:
        rescaled = copy(self)
        rescaled.set_paths(self._create_paths(self.path, scale))
        if self.speed is not None:
            rescaled.min_speed = self.min_speed / (scale * float(clock[1]))
            rescaled.max_speed = rescaled.min_speed
        return rescaled

    def markers(self, body: State, goal: Goal) -> list[Marker]:
        """Return the first character's path, and the points on it that it observes."""
        polyline = self.paths[goal["path"][0], : self.last_station + 1 : 2]
        segments = torch.stack([polyline[:-1], polyline[1:]], 1)
        observed_points = self.get_points_ahead(goal, self.look_ahead_offsets)[0]
        return [Marker("path", segments), Marker("dot", observed_points)]

    @classmethod
    def measure(cls, evaluator: Evaluator) -> Metrics:
        task = cls(evaluator.character)
        length = task.last_station * STATION_SPACING * task.size
        duration = length / max(task.min_speed, MIN_TIMING_SPEED)
        seconds = min(MAX_MEASURED_SECONDS, round(MEASURED_TIME_FACTOR * duration))
        rollout = evaluator.collect_rollout(task, evaluator.episode_count, seconds * FPS)
        return task.compute_tracking_metrics(rollout) | rollout.compute_foot_metrics()

    def compute_tracking_metrics(self, rollout: Rollout) -> Metrics:
        """Return the metrics in `figure_labels`."""
        positions = rollout.to_time_series(rollout.body.position)
        goals = {key: rollout.to_time_series(value) for key, value in rollout.goal.items()}
        distances = []
        speed_errors = []
        finished = []
        for index, frame_count in enumerate(rollout.episode_lengths):
            final_goal = {key: values[index, frame_count - 1] for key, values in goals.items()}
            path = self.paths[final_goal["path"]].cpu()
            distances.append(_compute_path_distances(path, positions[index, :frame_count]))
            finished.append(final_goal["station"] >= self.last_station)
            mean_speed = final_goal["station"] * STATION_SPACING * self.size * FPS / frame_count
            speed_errors.append(abs(mean_speed / final_goal["speed"] - 1))
        return {
            "path_distance": motion_metrics.compute_mean(distances),
            "finished": motion_metrics.compute_mean([np.array(finished)], 100),
            "pace_error": 100 * float(max(speed_errors)),
        }


def _compute_path_distances(path: Tensor, positions: Array) -> Array:
    """Return the distance from each of (T, 2) `positions` to the (stations, 2) `path`."""
    points = torch.cat([path[:-1].lerp(path[1:], fraction) for fraction in SEGMENT_FRACTIONS])
    return torch.cdist(torch.from_numpy(positions), points).amin(1).numpy()
