"""`generate`: one character's episode of a task, as a `Motion`."""

import math
from collections.abc import Iterator
from copy import copy
from itertools import batched, islice
from pathlib import Path
from typing import Any

import torch

from mocap.errors import format_parameter, require
from mocap.motion import FPS, Motion
from mocap.retargeting.terrain_ik import PlacedSequence, get_placed_sequence, retime_on_ground
from mocap.rig_file import RigFile
from motionvae.character.character import Character
from motionvae.character.state import State
from motionvae.draws import Draws

from ..core.command_files import MAX_DURATION_SECONDS
from ..core.traced_world import create_single_world
from ..core.world import World
from ..policies.agents import Policy, make_agent
from ..task import Task
from ..tasks import make_task
from .rescaling import compute_character_clock

SCALE_TOLERANCE = 1e-3  # relative difference in leg length below which nothing is rescaled
EAGER_FRAMES = 15 * FPS  # torch steps this many frames in about the time that tracing takes
CHUNK_FRAMES = 2048  # posed at once, so that hours of states need not stay in memory
MIN_FRAME_COUNT = 2


def seconds_to_frame_count(seconds: float) -> int:
    """Validate a duration in `seconds`, and convert it to frames."""
    require(
        0 < seconds <= MAX_DURATION_SECONDS,
        f"{format_parameter('seconds')} must be above 0 and at most {MAX_DURATION_SECONDS}, "
        f"not {seconds:g}",
    )
    return max(MIN_FRAME_COUNT, round(seconds * FPS))


def generate(
    task: str | type[Task] | Task = "random",
    character: Character | str | Path | None = None,
    *,
    seconds: float = 10.0,
    seed: int = 0,
    policy: Policy = None,
    onto: str | Path | RigFile | None = None,
    **settings: Any,
) -> Motion:
    """Generate motion on the character's rig, in metres with Y up, starting at the origin.

    The motion is shorter than `seconds` if the episode terminates. `onto` is the rig that
    `export_motion` will retarget it to: commands and waypoints then come out in true metres on
    that rig, whatever its size. `settings` are keywords of the task.
    """
    task = make_task(task, character, **settings)
    frame_count = seconds_to_frame_count(seconds)
    if onto is None:
        return _generate_episode(task, frame_count, seed, policy)
    target = onto if isinstance(onto, RigFile) else RigFile.read(onto)
    return _generate_for_rig(task, target, frame_count, seed, policy)


def _generate_for_rig(
    task: Task, target: RigFile, frame_count: int, seed: int, policy: Policy
) -> Motion:
    """Generate motion whose distances and times are correct after retargeting to `target`."""
    rig = task.character.rig
    scale = target.rig.leg_length / rig.leg_length
    task = copy(task)
    task.character = task.character.with_terrain(task.character.ground, shown=target.rig)
    if abs(scale - 1) < SCALE_TOLERANCE:
        return _generate_episode(task, frame_count, seed, policy)
    clock = compute_character_clock(task, scale, frame_count)
    motion = _generate_episode(task.for_size(scale, clock), math.ceil(clock[-1]) + 1, seed, policy)
    return retime_on_ground(rig, motion, clock[clock <= len(motion) - 1], FPS)


def _generate_episode(task: Task, frame_count: int, seed: int, policy: Policy) -> Motion:
    character = task.character
    draws = Draws(seed, device=character.device)
    world = create_single_world(task, draws, task.starts_standing, EAGER_FRAMES)
    states = islice(_iterate_episode(world, policy), frame_count)
    with torch.inference_mode():
        chunks = [
            character.to_motion(State.join(chunk))
            for chunk in batched(states, CHUNK_FRAMES, strict=False)
        ]
    # Motion on terrain carries its placement, which retargeting needs.
    placed_sequences = [sequence for chunk in chunks if (sequence := get_placed_sequence(chunk))]
    if placed_sequences:
        return PlacedSequence.join(placed_sequences).to_motion(character.rig)
    return Motion.join(chunks)


def _iterate_episode(world: World, policy: Policy) -> Iterator[State]:
    """Yield each frame up to the one that terminates the episode. The time limit is ignored."""
    for body in world.iterate_frames(make_agent(world.task, policy)):
        yield body
        if world.task.ended(body, world.goal):
            return
