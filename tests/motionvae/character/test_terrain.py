import numpy as np
import pytest

from benchmarks import scene_trials
from benchmarks.scene_trials import build_terrain, build_wall, run_crossings
from benchmarks.terrain_measures import compute_ground_metrics, compute_wall_metrics
from envs import generate
from mocap.analysis.motion_metrics import Trajectory
from mocap.export import export_motion
from mocap.formats import read_document, read_motion
from mocap.retargeting.terrain_ik import retarget_on_ground
from mocap.rig_file import read_rig
from motionvae import Driver
from motionvae.ground.course import build_block
from motionvae.ground.mesh import MeshGround

SEED = 7
CHARACTER_COUNT = 6
SPEED_RANGE = (0.7, 1.3)  # m/s
CROSSING_SECONDS = 12
DECK_HEIGHT = 0.9  # m


def generate_crossings(character, ground, avatar_rig=None):
    """Return the motions of several characters that walk across `ground`."""
    character_on_ground = character.with_terrain(ground, avatar_rig)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene_trials, "CROSSING_SECONDS", CROSSING_SECONDS)
        rollout = run_crossings(character_on_ground, SEED, CHARACTER_COUNT, SPEED_RANGE)
    motions = [rollout.get_motion(index) for index in range(CHARACTER_COUNT)]
    if avatar_rig is None:
        return motions
    return [retarget_on_ground(motion, character.rig, avatar_rig) for motion in motions]


def assert_feet_on_ground(rig, motions, ground):
    metrics = compute_ground_metrics(rig, motions, ground)
    assert metrics["inside"] < 1
    assert metrics["planted_foot_speed"] < 2.5
    assert metrics["floating"] < 3


@pytest.mark.parametrize(
    ("kind", "style"), [("stairs", None), ("slope", "zombie"), ("bumps", "angry")]
)
def test_character_crosses_terrain_with_feet_on_ground(bundled_character, kind, style):
    ground = MeshGround(build_terrain(kind, SEED))
    motions = generate_crossings(bundled_character.with_style(style), ground)
    assert_feet_on_ground(bundled_character.rig, motions, ground)
    assert min(motion.root[-1, 2] for motion in motions) > 2


def test_avatar_feet_stand_on_stairs(bundled_character, avatar_file):
    avatar_rig = read_rig(avatar_file)
    ground = MeshGround(build_terrain("stairs", SEED))
    motions = generate_crossings(bundled_character, ground, avatar_rig)
    assert_feet_on_ground(avatar_rig, motions, ground)


def test_knees_bend_and_straighten_on_stairs(bundled_character):
    motion = generate(
        "joystick", bundled_character, seconds=6, scene="course", commands=[[0, 1.2, 0]]
    )
    knee_angles = np.degrees(
        Trajectory.from_motion(bundled_character.rig, motion).knee_angles[-60:]
    )
    assert (knee_angles.min(0) < 35).all()
    assert (knee_angles.max(0) > 70).all()


def test_flat_scene_matches_no_scene(bundled_character):
    commands = [[0, 1.2, 0]] * 60 + [[1.2, 1.2, 1.2]]
    actual = generate("joystick", bundled_character, seconds=4, commands=commands, scene="flat")
    expected = generate("joystick", bundled_character, seconds=4, commands=commands)
    np.testing.assert_allclose(actual.positions, expected.positions, atol=0.02)


@pytest.fixture(scope="module")
def wall_approaches(bundled_character):
    """Motions toward a wall. The first is head on, and the others are oblique."""
    triangles, _ = build_wall(SEED)
    return generate_crossings(bundled_character, MeshGround(triangles))


@pytest.fixture(scope="module")
def wall_metrics(bundled_character, wall_approaches):
    _, plane = build_wall(SEED)
    return compute_wall_metrics(bundled_character.rig, wall_approaches, plane)


def measure_last_second_travel(motion):
    return np.linalg.norm(motion.root[-1] - motion.root[-30])


def test_body_does_not_pass_through_wall(wall_metrics):
    assert wall_metrics["through"] == 0


def test_feet_do_not_slide_at_wall(wall_metrics):
    assert wall_metrics["planted_foot_speed"] < 4


def test_character_stops_at_wall_ahead(wall_approaches):
    assert measure_last_second_travel(wall_approaches[0]) < 0.05


def test_character_walks_along_oblique_wall(wall_approaches):
    assert max(map(measure_last_second_travel, wall_approaches)) > 0.4


@pytest.mark.parametrize("speed", [1.2, 3.4])
def test_character_steers_through_door(bundled_character, speed):
    walls = [build_block(x_range, (4, 4.15), 2.5, 2.5) for x_range in ((-3, -0.4), (0.4, 3))]
    ground = MeshGround(np.concatenate(walls))
    driver = Driver(bundled_character, posed=False, scene=ground, count=5)
    driver.root[:, 0] = np.linspace(-0.25, 0.25, 5)
    for _ in range(180):
        driver.step(0, speed)
    assert (driver.root[:, 1] > 5).all()


def get_deck_heights(points):
    return np.full(len(points), DECK_HEIGHT)


@pytest.fixture(scope="module")
def root_bone_avatar_file(external_data_directory):
    return external_data_directory / "avatars" / "human-male.glb"


def test_driver_raises_root_bone_to_ground(bundled_character, root_bone_avatar_file):
    driver = Driver(bundled_character, rig=root_bone_avatar_file, scene=get_deck_heights)
    assert driver.step(0, 1).position[1] == pytest.approx(DECK_HEIGHT, abs=0.03)


def test_export_raises_root_bone_to_ground(bundled_character, root_bone_avatar_file, tmp_path):
    motion = generate(
        "joystick",
        bundled_character,
        seconds=0.2,
        scene=get_deck_heights,
        onto=root_bone_avatar_file,
    )
    path = tmp_path / "motion.glb"
    export_motion(path, motion, bundled_character.rig, onto=root_bone_avatar_file)
    _, clip = list(read_document(path).iterate_clips())[-1]
    root_height = clip.positions[-1, clip.skeleton.find_joint("root"), 1]
    assert root_height == pytest.approx(DECK_HEIGHT, abs=0.03)


def write_obj(path, triangles):
    vertices = triangles.reshape(-1, 3)
    lines = [f"v {x} {y} {z}" for x, y, z in vertices]
    lines += [f"f {first} {first + 1} {first + 2}" for first in range(1, len(vertices), 3)]
    path.write_text("\n".join(lines))


def test_jump_lands_on_raised_ground(bundled_character, run_cli, tmp_path):
    commands_path = tmp_path / "commands.csv"
    commands_path.write_text("time,heading,speed,action\n0,0,1.2,\n2,0,1.2,jump\n")
    write_obj(tmp_path / "platform.obj", build_block((-9, 9), (3, 30), 0.3, 0.3))
    inputs = ["--commands", commands_path, "--scene", tmp_path / "platform.obj"]
    run_cli("generate", *inputs, "--seconds", 5, "--fps", 60, "-o", tmp_path / "jump.bvh")

    rig = bundled_character.rig
    toes = rig.get_toe_positions(rig.from_source(read_motion(tmp_path / "jump.bvh")))
    lower_toe_heights = toes[..., 1].min(1)
    assert lower_toe_heights[120:].max() > 0.31
    assert np.median(lower_toe_heights[-40:]) == pytest.approx(0.3, abs=0.01)
    toes_over_platform = toes[toes[..., 2] > 3.15]
    assert (toes_over_platform[:, 1] > 0.28).all()
