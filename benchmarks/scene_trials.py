"""Seeded slopes, stairs, bumps and walls, and rollouts that cross them along +Z."""

import numpy as np

from envs.core.rollouts import Evaluator, Rollout
from envs.policies.agents import make_agent
from envs.tasks.joystick import Joystick
from mocap.geometry.rotations import Array
from mocap.motion import FPS
from motionvae import Character
from motionvae.ground.course import build_block, build_hills, build_stairs, transform_triangles

TERRAIN_WIDTH = 60.0  # m along X
APPROACH_DISTANCE = 1.5  # m before the first edge, at least
MOUND_COUNT = 4
DECK_LENGTH_RANGE = (0.8, 1.2)  # m of level ground on each mound, and between two

STAIR_COUNT = 9
STAIR_RISE = 0.18  # m
STAIR_TREAD = 0.28  # m
SLOPE_ANGLE = np.radians(25)
SLOPE_LENGTH_RANGE = (3, 4)  # m along Z
BUMP_HEIGHT = 0.15  # m
BUMP_WAVELENGTH = 1.2  # m
BUMP_FIELD_WIDTH = 40  # m along X and Z
BUMP_FIELD_OFFSET = 15  # m along Z, to its centre
BUMP_GRID_SPACING = 0.2  # m

WALL_DISTANCE_RANGE = (2, 3)  # m from the origin
MAX_WALL_YAW = 0.2  # radians
WALL_THICKNESS = 0.3  # m
WALL_HEIGHT = 2  # m

CROSSING_SECONDS = 18  # of each crossing
MAX_HEADING = np.radians(50)  # from +Z


def build_terrain(kind: str, seed: int) -> Array:
    """Build the (N, 3, 3) triangles of "stairs", "slope", "bumps" or "flat" ground."""
    rng = np.random.default_rng(seed)
    if kind == "stairs":
        stairs = build_stairs(TERRAIN_WIDTH, STAIR_COUNT, STAIR_RISE, STAIR_TREAD)
        return _build_mounds(stairs, STAIR_COUNT * STAIR_TREAD, STAIR_COUNT * STAIR_RISE, rng)
    if kind == "slope":
        length = rng.uniform(*SLOPE_LENGTH_RANGE)
        height = length * np.tan(SLOPE_ANGLE)
        ramp = build_block((-TERRAIN_WIDTH / 2, TERRAIN_WIDTH / 2), (0, length), 0, height)
        return _build_mounds(ramp, length, height, rng)
    bump_height = BUMP_HEIGHT if kind == "bumps" else 0.0
    hills = build_hills(seed, BUMP_FIELD_WIDTH, bump_height, BUMP_WAVELENGTH, BUMP_GRID_SPACING)
    return transform_triangles(hills, z=BUMP_FIELD_OFFSET)


def _build_mounds(ascent: Array, length: float, height: float, rng: np.random.Generator) -> Array:
    """Build a row of mounds, each a deck with the triangles of `ascent` on both sides.

    `length` and `height` are those of the ascent, in metres.
    """
    start = APPROACH_DISTANCE + rng.uniform(0, STAIR_TREAD)
    deck_length = rng.uniform(*DECK_LENGTH_RANGE)
    x_range = (-TERRAIN_WIDTH / 2, TERRAIN_WIDTH / 2)
    deck = build_block(x_range, (length, length + deck_length), height, height)
    descent = transform_triangles(ascent, z=2 * length + deck_length, turn=np.pi)
    mound = np.concatenate([ascent, deck, descent])
    period = 2 * length + 2 * deck_length
    return np.concatenate(
        [transform_triangles(mound, z=start + index * period) for index in range(MOUND_COUNT)]
    )


def build_wall(seed: int) -> tuple[Array, Array]:
    """Build a slightly slanted wall across +Z, and return its triangles and its near face's plane.

    The plane is (4,): the unit normal that points into the wall, and the distance from the origin.
    """
    rng = np.random.default_rng(seed)
    distance = rng.uniform(*WALL_DISTANCE_RANGE)
    yaw = rng.uniform(-MAX_WALL_YAW, MAX_WALL_YAW)
    x_range = (-2 * TERRAIN_WIDTH, 2 * TERRAIN_WIDTH)
    wall = build_block(x_range, (distance, distance + WALL_THICKNESS), WALL_HEIGHT, WALL_HEIGHT)
    plane = np.array([np.sin(yaw), 0, np.cos(yaw), distance])
    return transform_triangles(wall, turn=yaw), plane


def run_crossings(
    character: Character, seed: int, count: int, speed_range: tuple[float, float]
) -> Rollout:
    """Run `count` characters from standing: every third straight ahead, and the rest at an angle.

    `speed_range` is in multiples of the cruising speed.
    """
    rng = np.random.default_rng(seed)
    headings = rng.uniform(-MAX_HEADING, MAX_HEADING, count)
    headings[::3] = 0
    speeds = rng.uniform(*speed_range, count) * character.initial_coverage.cruising_speed
    task = Joystick(character, np.stack([headings, speeds, headings], 1)[None])
    evaluator = Evaluator(character, make_agent, seed)
    return evaluator.collect_rollout(task, count, CROSSING_SECONDS * FPS, standing=True)
