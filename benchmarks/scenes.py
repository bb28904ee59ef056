"""Feet on uneven ground and at walls, in three styles and on two rigs; and crowds."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.common import AVATAR_PATH, Row, measure_median_time, print_table
from benchmarks.scene_trials import build_terrain, build_wall, run_crossings
from benchmarks.terrain_measures import compute_ground_metrics, compute_wall_metrics
from envs.core.rollouts import Evaluator
from envs.core.world import World
from envs.policies.agents import make_agent
from envs.tasks.crowd import Crowd
from mocap.analysis.motion_metrics import Metrics
from mocap.motion import Motion
from mocap.retargeting.terrain_ik import retarget_on_ground
from mocap.rig_file import read_rig
from mocap.rigging.rig import Rig
from motionvae import Character
from motionvae.draws import Draws
from motionvae.ground.mesh import MeshGround

STYLES = ("plain", "angry", "zombie")
SEED = 5200  # nothing was tuned on it
CHARACTER_COUNT = 12
SPEED_RANGE = (0.7, 1.3)  # times the cruising speed
CROWD_TRIAL_COUNT = 2
CROWD_SIZES = (100, 1000, 10_000)


def generate_crossings(character: Character, rig: Rig, ground: MeshGround) -> list[Motion]:
    """Return the motions, on `rig`, of characters that cross `ground`."""
    avatar_rig = None if rig is character.rig else rig
    grounded = character.with_terrain(ground, avatar_rig)
    rollout = run_crossings(grounded, SEED, CHARACTER_COUNT, SPEED_RANGE)
    motions = [rollout.get_motion(index) for index in range(CHARACTER_COUNT)]
    if avatar_rig is None:
        return motions
    return [retarget_on_ground(motion, character.rig, avatar_rig) for motion in motions]


def _measure_terrain(character: Character, rig: Rig, kind: str) -> Metrics:
    ground = MeshGround(build_terrain(kind, SEED))
    return compute_ground_metrics(rig, generate_crossings(character, rig, ground), ground)


def measure_feet(character: Character, rig: Rig) -> Iterator[Row]:
    """Yield a row for each kind of ground, and one for a wall."""
    flat_knee_pop = _measure_terrain(character, rig, "flat")["knee_pop"]
    for kind in ("slope", "stairs", "bumps"):
        metrics = _measure_terrain(character, rig, kind)
        knee_pop = metrics["knee_pop"]
        knee_pop_ratio = knee_pop / flat_knee_pop if knee_pop and flat_knee_pop else None
        values = [metrics[key] for key in ("inside", "planted_foot_speed", "floating")]
        yield [kind, *values, knee_pop_ratio, None]
    wall, plane = build_wall(SEED)
    metrics = compute_wall_metrics(rig, generate_crossings(character, rig, MeshGround(wall)), plane)
    yield ["wall", None, metrics["planted_foot_speed"], None, None, metrics["through"]]


def measure_rigs_and_styles(character: Character) -> Iterator[Row]:
    """Yield the rows of `measure_feet` for each rig in each style."""
    for rig_name, rig in (("source", character.rig), ("avatar", read_rig(AVATAR_PATH))):
        for style in STYLES:
            for row in measure_feet(character.with_style(style), rig):
                yield [rig_name, style, *row]


def measure_crowd_quality(character: Character, seed: int) -> Row:
    """Return the percent of a crowd that arrives, and the percent that comes too close."""
    metrics = Crowd.measure(Evaluator(character, make_agent, seed))
    return metrics["arrived"], metrics["touching"]


def measure_crowd_cost(character: Character, count: int) -> Row:
    """Return `count`, and the µs a frame for each character in a crowd of that size."""
    task = Crowd(character)
    frames = World(task, count, Draws(SEED), True).iterate_frames(make_agent(task))
    seconds = measure_median_time(lambda: [next(frames) for _ in range(task.frames_per_action)])
    return count, seconds / task.frames_per_action / count * 1e6


def main(scratch_directory: Path) -> None:
    """Print the tables of feet, of crowd quality and of crowd cost."""
    torch.set_num_threads(1)
    character = Character.load()
    header = ["Rig", "Style", "Ground", "Inside, %", "Planted foot, cm/s", "Floating, %"]
    header += ["Knee pop, times flat", "Toe in the wall, cm"]
    print_table(header, measure_rigs_and_styles(character))
    print_table(
        ["Arrived, %", "Too close, %"],
        (measure_crowd_quality(character, SEED + trial) for trial in range(CROWD_TRIAL_COUNT)),
    )
    print_table(
        ["Crowd", "A frame of each, µs"],
        (measure_crowd_cost(character, count) for count in CROWD_SIZES),
    )
