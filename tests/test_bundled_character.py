"""The quality of the bundled character, at the product's own targets.

A known miss is a strict xfail.
"""

import math
from functools import cache

import numpy as np
import pytest
import torch

from envs import generate
from envs.evaluation.action_trials import ActionTrials
from envs.evaluation.evaluate import create_evaluator
from envs.evaluation.labels import COMMON_LABELS
from envs.evaluation.locomotion_trials import LocomotionBenchmark
from envs.evaluation.quality_summary import TARGETS
from envs.evaluation.style_trials import StyleTrials
from envs.tasks import resolve_task_class
from mocap.motion import FPS
from motionvae.character.io.manifest import BUNDLED_DIRECTORY

SAMPLE_SIZES = {"joystick": 4, "target": 8, "path": 8, "maze": 8}
STYLES = ("aeroplane", "angry", "chicken", "karate", "sneak", "zombie")
QUALITY_TARGETS = {target.key: target for target in TARGETS}
# The other targets are measured by each task, or need the mocap itself.
GAIT_METRICS = (
    "running_cadence",
    "least_balance",
    "most_balance",
    "acceleration",
    "yaw_rate",
    "speed_error",
    "strafe_speed_error",
    "start_time",
    "braking_steps",
    "stop_stance",
    "idle",
    "t_pose",
    "idle_foot_speed",
)


def mark_known_miss(*values, reason):
    return pytest.param(
        *values, marks=pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    )


@pytest.fixture(scope="module")
def measure_task(bundled_character):
    @cache
    def measure(task):
        evaluator = create_evaluator(bundled_character, seed=7)
        evaluator.choose_sample_size = lambda *_, **__: SAMPLE_SIZES[task]
        return resolve_task_class(task).measure(evaluator)

    return measure


@pytest.fixture(scope="module")
def gait_metrics(bundled_character):
    evaluator = create_evaluator(bundled_character)
    task = resolve_task_class("joystick")(bundled_character)
    rollout = evaluator.collect_rollout(task, 8, 20 * FPS)
    return LocomotionBenchmark(evaluator).compute_metrics(rollout)


@pytest.fixture(scope="module")
def measure_transition(bundled_character):
    @cache
    @torch.no_grad()
    def measure(name):
        style = bundled_character.skills.styles[bundled_character.styles.index(name)]
        return StyleTrials(create_evaluator(bundled_character), style).measure_transition()

    return measure


@pytest.mark.parametrize("task", SAMPLE_SIZES)
def test_task_metrics_have_labels(measure_task, task):
    labels = COMMON_LABELS | resolve_task_class(task).figure_labels
    assert measure_task(task).keys() <= labels.keys()


@pytest.mark.parametrize("metric", ["planted_foot_speed", "off_floor"])
@pytest.mark.parametrize("task", SAMPLE_SIZES)
def test_feet_meet_target(measure_task, task, metric):
    assert measure_task(task)[metric] <= QUALITY_TARGETS[metric].high


@pytest.mark.parametrize("task", SAMPLE_SIZES)
def test_foot_skate_is_at_most_accads(measure_task, task):
    assert measure_task(task)["foot_skate"] <= 0.29  # cm a frame


@pytest.mark.parametrize("metric", ["turn_time", "settle_time", "velocity_error"])
def test_steering_meets_target(measure_task, metric):
    assert measure_task("joystick")[metric] <= QUALITY_TARGETS[metric].high


@pytest.mark.parametrize(
    ("task", "metric", "maximum"),
    [
        ("joystick", "lock_correction", 4),
        ("joystick", "limp", 10),
        ("joystick", "strafe_facing_error", 15),
        ("joystick", "stop_speed", 0.05),
        ("joystick", "stop_foot_height", 3),
        ("target", "route_ratio", 1.15),
        ("path", "path_distance", 0.15),
        ("path", "pace_error", 15),
    ],
)
def test_task_error_is_within_limit(measure_task, task, metric, maximum):
    assert measure_task(task)[metric] <= maximum


@pytest.mark.parametrize(("task", "metric"), [("target", "reached"), ("path", "finished")])
def test_task_is_always_completed(measure_task, task, metric):
    assert measure_task(task)[metric] == 100


@pytest.mark.parametrize(("metric", "minimum"), [("no_collision", 85), ("new_ground", 70)])
def test_maze_is_explored(measure_task, metric, minimum):
    assert measure_task("maze")[metric] > minimum


def test_hips_shake_little_more_than_actors(bundled_character, measure_task):
    reference = bundled_character.metadata["source"]["hip_shake"]
    assert measure_task("joystick")["hip_shake"] <= 1.25 * reference


@pytest.mark.parametrize(
    "metric",
    [
        mark_known_miss("cadence_error", reason="18%: its four actors step differently"),
        *GAIT_METRICS,
    ],
)
def test_gait_meets_target(bundled_character, gait_metrics, metric):
    gait = bundled_character.metadata["gait"]
    reference = gait | {"yaw_rate": math.degrees(gait["yaw_rate"])}
    target = QUALITY_TARGETS[metric]
    value = gait_metrics[metric] / (reference[metric] if target.is_relative else 1)
    assert target.low <= value <= target.high


def test_cadence_error_does_not_grow(gait_metrics):
    assert gait_metrics["cadence_error"] < 20


def test_path_passes_near_each_waypoint(bundled_character):
    waypoints = np.array([[0, 4], [4, 4], [4, -2]])
    positions = generate("path", bundled_character, seconds=40, path=waypoints).root[:, ::2]
    distances = np.linalg.norm(positions - waypoints[:, None], axis=-1).min(1)
    assert distances.max() < 0.4


def test_every_style_is_tested(bundled_character):
    assert sorted(bundled_character.styles) == list(STYLES)


@pytest.mark.parametrize("style", STYLES)
def test_style_is_entered_within_one_second(measure_transition, style):
    assert measure_transition(style)["change_time"] <= 1


@pytest.mark.parametrize("style", STYLES)
def test_style_is_entered_without_pop(measure_transition, style):
    assert measure_transition(style)["change_jolt"] < 1.3


@pytest.fixture(scope="module")
def action_metrics(bundled_character):
    """The metrics of 8 trials of each action, by its name."""
    assert len(bundled_character.actions) >= 5
    with torch.no_grad():
        return {
            action.name: ActionTrials(bundled_character, action, 8, seed=1).compute_metrics()[0]
            for action in bundled_character.skills.actions
        }


def test_actions_start_promptly_and_only_on_request(action_metrics):
    for name, metrics in action_metrics.items():
        assert metrics["begins"] <= 0.3, name
        assert metrics["unasked"] == 0, name


def test_actions_return_to_locomotion(action_metrics):
    for name, metrics in action_metrics.items():
        assert metrics["returned"] == 8, name


def test_actions_keep_hand_reach_and_gravity(action_metrics):
    for name, metrics in action_metrics.items():
        assert metrics["hand_reach"] >= 85, name
        assert (metrics["gravity"] or 9.81) < 1.15 * 9.81, name


def test_bundle_is_small():
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.rglob("*")) < 12e6


def test_bundle_has_built_in_controllers(bundled_character):
    assert set(bundled_character.controllers) == {"joystick", "target", "path", "maze"}


def test_bundle_credits_its_mocap(bundled_character):
    assert "ACCAD" in bundled_character.metadata["credit"]
