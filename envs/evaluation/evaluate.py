"""The entry points of evaluation: every metric of a character, beside its source mocap's."""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mocap.analysis.motion_metrics import Metrics
from mocap.analysis.t_poses import remove_t_poses
from mocap.dataset import Dataset
from mocap.errors import format_parameter, require
from mocap.io.files import check_output
from mocap.motion import FPS
from mocap.rigging.bone_matching import is_same_rig
from motionvae.character.character import Character
from motionvae.character.io.directory import list_character_files
from motionvae.character.io.manifest import read_manifest

from ..core.measured_task import compute_default_metrics
from ..core.rollouts import Evaluator, Rollout
from ..policies.agents import Policy, make_agent
from ..task import Task
from ..tasks import KNOWN_TASKS, TASKS, make_task, resolve_task_class
from .animations import AnimationScene
from .locomotion_trials import LocomotionBenchmark
from .reference_metrics import ReferenceMocap
from .skills import SkillResult, create_skill_jobs
from .workers import JobScheduler, open_job_scheduler

Results = dict[str, Metrics]  # by section

# The report's plots and the pose distance use this task's first rollout, if it is evaluated.
JOYSTICK_TASK = "joystick"
# This task needs no controller, so it is the fallback. Its section has the prior's metrics.
RANDOM_TASK = "random"
FALLBACK_WALK_COUNT = 8  # random walks that replace the joystick's rollout
FALLBACK_WALK_SECONDS = 30


@torch.no_grad()
def evaluate(
    character: Character | str | Path | None = None,
    data: str | Path | None = None,
    *,
    seed: int = 0,
    thorough: bool = False,
    tasks: Sequence[str | type[Task]] = (),
    policies: dict[Any, Policy] | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
) -> Results:
    """Evaluate `character`, and return its metrics by section.

    The sections are "mocap", "random", each known task that has a controller, each task in `tasks`
    or `policies`, and "styles/NAME" and "actions/NAME".

    `data` is a data set, and adds the metrics that need the clips. `thorough` runs 1,000 ten-minute
    random walks rather than 256 of one minute, and four times the episodes. `report` is an HTML
    file to write; an existing one is replaced only with `overwrite`.
    """
    if report is not None:
        check_output(Path(report), overwrite, [data, *_get_source_files(character, tasks)])
    if not isinstance(character, Character):
        character = Character.load(character)
    policies = policies or {}
    task_classes = _select_task_classes(character, [*tasks, *policies])
    policies = {resolve_task_class(task).name: policy for task, policy in policies.items()}
    dataset = None if data is None else _open_dataset(data, character)

    results: Results = {"mocap": _get_stored_mocap_metrics(character)}
    reference = None if dataset is None else ReferenceMocap(character, dataset)
    plain_motions = reference.motions if reference else []
    evaluators = {
        name: create_evaluator(character, seed, policies.get(name), thorough)
        for name in task_classes
    }
    skill_evaluator = create_evaluator(character, seed, None, thorough)
    skill_jobs = create_skill_jobs(skill_evaluator, dataset, plain_motions)

    with open_job_scheduler(character.device) as scheduler:
        pending_tasks = {
            name: _submit_task(scheduler, name, task_class, evaluators[name], policies.get(name))
            for name, task_class in task_classes.items()
        }
        pending_skills = {}
        if character.joystick.is_trained:
            pending_skills = {name: scheduler.submit(job) for name, job in skill_jobs.items()}
        results |= {name: get_metrics() for name, get_metrics in pending_tasks.items()}
        sample, benchmark = _prepare_locomotion(character, evaluators.get(JOYSTICK_TASK), seed)
        if benchmark:
            results[JOYSTICK_TASK] |= benchmark.compute_metrics(sample)
        if reference:
            _add_reference_metrics(results, reference, benchmark, sample, seed)
        skill_scenes = _add_skill_results(results, pending_skills)

    if report is not None:
        from .report import write_report

        mocap = remove_t_poses(character.rig, plain_motions) if reference else []
        write_report(
            Path(report), character, results, sample, benchmark, mocap, skill_scenes, overwrite
        )
    return results


def score(
    task: str | type[Task] | Task,
    character: Character | str | Path | None = None,
    *,
    policy: Policy = None,
    episodes: int = 64,
    seed: int = 0,
    **settings: Any,
) -> float:
    """Return the mean return of `policy` over `episodes` episodes. `settings` go to the task."""
    task = make_task(task, character, **settings)
    return create_evaluator(task.character, seed, policy).compute_mean_return(task, episodes)


def create_evaluator(
    character: Character, seed: int = 0, policy: Policy = None, thorough: bool = False
) -> Evaluator:
    """Create an evaluator whose agents follow `policy`, or by default each task's controller."""
    agent_factory = partial(make_agent, policy=policy)
    return Evaluator(character, agent_factory, seed, thorough, uses_planner=policy == "planner")


def _get_source_files(
    character: Character | str | Path | None, tasks: Sequence[str | type[Task]]
) -> list[str | Path]:
    """Return the files from which the character and the user's tasks are read."""
    files: list[str | Path] = [
        getattr(inspect.getmodule(resolve_task_class(task)), "__file__", "") for task in tasks
    ]
    if isinstance(character, str | Path):
        directory = Path(character)
        read_manifest(directory)
        files += [directory / name for name in list_character_files(directory)]
    return files


def _select_task_classes(
    character: Character, requested: Sequence[str | type[Task]]
) -> dict[str, type[Task]]:
    """Return, by name, the tasks that are `requested`, have a controller, or need none."""
    requested_classes = [resolve_task_class(task) for task in requested]
    known_classes = {**TASKS, **KNOWN_TASKS}
    known_classes |= {task_class.name: task_class for task_class in requested_classes}
    for name in sorted(character.controllers.keys() - known_classes.keys()):
        warnings.warn(
            f"the {name} controller is left out, as its task is not known; "
            f"name it in {format_parameter('tasks')}, as module:Class",
            stacklevel=4,  # the caller of `evaluate`, beyond its decorator
        )
    return {
        name: task_class
        for name, task_class in known_classes.items()
        if task_class in requested_classes
        or name in character.controllers
        or task_class.follows_prior
    }


def _open_dataset(path: str | Path, character: Character) -> Dataset:
    dataset = Dataset(path)
    require(
        is_same_rig(character.rig, dataset.rig), f"{path}: is on another rig than the character"
    )
    return dataset


def _get_stored_mocap_metrics(character: Character) -> Metrics:
    """Return the metrics of the source mocap that training stored in the character."""
    metrics = dict(character.metadata["source"])
    if gait_statistics := character.metadata.get("gait"):
        metrics["acceleration"] = gait_statistics["acceleration"]
        metrics["idle"] = gait_statistics["idle"]
        metrics["yaw_rate"] = math.degrees(gait_statistics["yaw_rate"])
    return metrics | {name: 100 * fraction for name, fraction in character.coverage.shares.items()}


def _submit_task(
    scheduler: JobScheduler, name: str, task_class: type[Task], evaluator: Evaluator, policy: Policy
) -> Callable[[], Metrics]:
    """Schedule the measurement of one task, and return a function that waits for its metrics.

    A user's task or policy may not survive pickling, so it runs in this process. So does the
    joystick task, whose first rollout is used afterwards.
    """
    measure = getattr(task_class, "measure", partial(compute_default_metrics, task_class))
    is_built_in = task_class is TASKS.get(name) and not callable(policy)
    portable = is_built_in and name != JOYSTICK_TASK
    return scheduler.submit(partial(measure, evaluator), portable)


def _prepare_locomotion(
    character: Character, joystick_evaluator: Evaluator | None, seed: int
) -> tuple[Rollout, LocomotionBenchmark | None]:
    """Return a sample rollout, and the locomotion benchmark if a joystick policy can run it."""
    if joystick_evaluator is None or joystick_evaluator.first_rollout is None:
        return _collect_random_walks(character, seed), None
    if joystick_evaluator.uses_planner:
        return joystick_evaluator.first_rollout, None
    return joystick_evaluator.first_rollout, LocomotionBenchmark(joystick_evaluator)


def _collect_random_walks(character: Character, seed: int) -> Rollout:
    task = make_task(RANDOM_TASK, character)
    evaluator = create_evaluator(character, seed)
    return evaluator.collect_rollout(task, FALLBACK_WALK_COUNT, FALLBACK_WALK_SECONDS * FPS)


def _add_reference_metrics(
    results: Results,
    reference: ReferenceMocap,
    benchmark: LocomotionBenchmark | None,
    sample: Rollout,
    seed: int,
) -> None:
    """Add the metrics that need the clips to `results`."""
    if benchmark:
        generated, held_out = reference.compute_window_metrics(benchmark, sample.motions)
        results[JOYSTICK_TASK] |= generated
        results["mocap"] |= held_out
    results[sample.task.name]["pose_distance"] = reference.compute_pose_distance(sample.motions)
    results["mocap"]["pose_distance"] = reference.compute_leave_one_out_pose_distance()
    results["mocap"]["limp"] = reference.compute_gait_asymmetry()
    results[RANDOM_TASK] |= reference.compute_prediction_metrics(seed)


def _add_skill_results(
    results: Results, pending_skills: dict[str, Callable[[], SkillResult]]
) -> list[AnimationScene]:
    """Wait for each skill, add its metrics to `results`, and return all the skills' scenes."""
    scenes = []
    for section, get_result in pending_skills.items():
        skill = get_result()
        results[section] = skill.generated
        results["mocap"] |= {f"{section} {key}": value for key, value in skill.reference.items()}
        scenes += skill.scenes
    return scenes
