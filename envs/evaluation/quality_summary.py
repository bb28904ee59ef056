"""The summary of an evaluation: missed targets, gaps in the data, and what to record."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf
from typing import NamedTuple

from mocap.analysis.coverage import MIN_RUNNING_SPEED, MIN_TURNING_FRACTION
from mocap.analysis.motion_metrics import MIN_WALKING_SPEED, Metrics
from motionvae.character.character import Character

MAX_SPEED_GAP = 0.5  # m/s between two steady speeds of the mocap; a wider gap needs another take
MAX_SLOW_WALK_SPEED = 0.7  # m/s; a data set with no steady speed below it has no slow walk
MIN_STRAFE_FRACTION = 0.5  # of the cruising speed; a slower direction needs another take
# In cm. Held-out clips that are nearer to the training clips only repeat the same loops.
MIN_REFERENCE_WINDOW_DISTANCE = 1.0


class QualityTarget(NamedTuple):
    """The acceptable range of one of the joystick's metrics."""

    key: str
    low: float
    high: float
    message: str  # describes a miss; it has one format field, for the value
    is_relative: bool = False  # whether the value is first divided by the mocap's

    def is_met_by(self, value: float) -> bool:
        """Return whether `value` is in the range."""
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == inf:
            bounds = f"at least {self.low:g}"
        elif self.low <= 0:
            bounds = f"at most {self.high:g}"
        else:
            bounds = f"{self.low:g} to {self.high:g}"
        return f"{bounds} x mocap" if self.is_relative else bounds


TARGETS = (
    QualityTarget("cadence_error", 0, 12, "At some speed its cadence is {:.0f}% off the actor's."),
    QualityTarget(
        "running_cadence", 0, 190, "It runs at up to {:.0f} steps a minute, which is a patter."
    ),
    QualityTarget(
        "least_balance", 0, inf, "At some running speed it leans back: balance is {:.1f} cm."
    ),
    QualityTarget(
        "most_balance", -inf, 20, "At some running speed it pitches ahead, by {:.0f} cm."
    ),
    QualityTarget(
        "acceleration",
        0,
        1.2,
        "It changes speed {:.1f} times as hard as the actor.",
        is_relative=True,
    ),
    QualityTarget(
        "yaw_rate", 0, 1.2, "It turns {:.1f} times as fast as the actor.", is_relative=True
    ),
    QualityTarget("speed_error", 0, 10, "Going forward, it misses some speeds by {:.0f}%."),
    QualityTarget("strafe_speed_error", 0, 10, "Strafing, it misses some speeds by {:.0f}%."),
    QualityTarget("start_time", 0, 0.6, "It takes {:.1f} s to get going from standing."),
    QualityTarget(
        "braking_steps", 2, inf, "It stops too abruptly from its top speed. Braking steps: {:.0f}."
    ),
    QualityTarget(
        "stop_stance", 0, 12, "Some stops leave a foot {:.0f} cm from where the actor stands."
    ),
    QualityTarget(
        "idle", 0.3, 2, "Standing, it moves {:.1f} times as much as the actor.", is_relative=True
    ),
    QualityTarget("t_pose", 0, 1, "Standing, it holds its arms straight out {:.0f}% of the time."),
    QualityTarget("idle_foot_speed", 0, 0.5, "Standing, its feet shift by {:.1f} cm a second."),
    QualityTarget(
        "window_distance",
        0,
        1,
        "Its steady gait is {:.2f} times as far from your clips as the actor's own other strides.",
        is_relative=True,
    ),
    QualityTarget("turn_time", 0, 0.8, "A turn takes it {:.1f} s."),
    QualityTarget("settle_time", 0, 1, "It takes {:.1f} s to take up a new velocity."),
    QualityTarget("velocity_error", 0, 0.1, "It misses the velocity that is asked by {:.2f} m/s."),
    QualityTarget("planted_foot_speed", 0, 2.5, "Its planted foot slides at {:.1f} cm a second."),
    QualityTarget(
        "foot_skate",
        0,
        1,
        "Its toes scrape the floor {:.1f} times as much as the mocap's.",
        is_relative=True,
    ),
    QualityTarget("off_floor", 0, 2, "It floats or sinks in {:.0f}% of its walking frames."),
)


def summarize_quality(character: Character, results: dict[str, Metrics]) -> list[str]:
    """Return a headline, then a line for each missed target, then what to record."""
    suggestions = suggest_recordings(character)
    if "joystick" not in results:
        return ["It has no joystick controller yet, so its gait is not judged.", *suggestions]
    misses, target_count = find_missed_targets(results["joystick"], results["mocap"])
    met_count = target_count - len(misses)
    headline = f"It meets {met_count} of {target_count} targets for moving like its actor."
    if "window_distance" not in results["joystick"]:
        headline += " Window distance is judged only with --data."
    return [headline, *misses, *suggestions]


def iterate_applicable_targets(
    metrics: Metrics, mocap_metrics: Metrics
) -> Iterator[tuple[QualityTarget, float]]:
    """Yield each target that the joystick's `metrics` can be checked against, with its value."""
    for target in TARGETS:
        value = metrics.get(target.key)
        scale = mocap_metrics.get(target.key) if target.is_relative else 1
        if value is None or not scale:
            continue
        if target.key == "window_distance" and scale < MIN_REFERENCE_WINDOW_DISTANCE:
            continue
        yield target, value / scale


def find_missed_targets(metrics: Metrics, mocap_metrics: Metrics) -> tuple[list[str], int]:
    """Return a sentence for each target that `metrics` miss, and the number of targets checked."""
    applicable = list(iterate_applicable_targets(metrics, mocap_metrics))
    misses = []
    for target, value in applicable:
        if not target.is_met_by(value):
            bound = f"at least {target.low:g}" if value < target.low else f"at most {target.high:g}"
            misses.append(f"{target.message.format(value)} The target is {bound}.")
    return misses, len(applicable)


def suggest_recordings(character: Character) -> list[str]:
    """Return a line for each gap in the character's data, with the take that would fill it."""
    coverage = character.coverage
    if coverage.top_speed < MIN_WALKING_SPEED * character.rig.size:
        return ["The actor hardly travels. Record walks and runs, with starts, stops and turns."]
    suggestions = list(_suggest_speeds(character))
    gait_statistics = character.metadata.get("gait")
    if gait_statistics and not gait_statistics["stances"]:
        suggestions.append(
            "The actor never stands still. Record 20 seconds of standing, and some stops."
        )
    if coverage.shares["turning"] < MIN_TURNING_FRACTION:
        suggestions.append("The actor hardly turns. Record turns both ways, walking and running.")
    return [*suggestions, *_suggest_directions(character)]


def _suggest_speeds(character: Character) -> Iterator[str]:
    top_speed = character.coverage.top_speed
    if top_speed < MIN_RUNNING_SPEED * character.rig.size:
        yield f"It goes no faster than {top_speed:.1f} m/s. Record a jog and a run."
    gait_statistics = character.metadata.get("gait")
    speeds = [row[0] for row in gait_statistics["ahead"]] if gait_statistics else []
    if speeds and speeds[0] > MAX_SLOW_WALK_SPEED:
        yield f"Its walk below {speeds[0]:.1f} m/s is made up. Record a slow stroll."
    for slow, fast in pairwise(speeds):
        if fast - slow > MAX_SPEED_GAP and slow < top_speed:
            yield (
                f"Its gait between {slow:.1f} and {fast:.1f} m/s is made up from slower and faster "
                f"clips. Record ten steady seconds at about {(slow + fast) / 2:.1f} m/s."
            )


def _suggest_directions(character: Character) -> Iterator[str]:
    coverage = character.coverage
    _, _, sideways_limit, _, backward_limit = coverage.fastest_by_direction
    for direction, limit in (("sideways", sideways_limit), ("backwards", backward_limit)):
        if limit < MIN_STRAFE_FRACTION * coverage.cruising_speed:
            problem = f"cannot go {direction}"
            if limit:
                problem = f"goes {direction} at only {limit:.1f} m/s"
            yield f"It {problem}. Record ten steps {direction} without a pause."
