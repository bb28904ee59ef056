"""A controller runs only with the character, task and steered controllers it was trained with."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from envs import Task, train_controller
from envs.core.world import World
from envs.policies.agents import make_agent
from envs.policies.task_probe import record_probe
from envs.tasks import make_task
from envs.tasks.target import Target
from mocap.errors import InputError
from motionvae import Character, RunOptions, train
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.draws import Draws
from motionvae.options import ControllerRecipe, FootOptions

QUIET = RunOptions(quiet=True)
RETRAIN = RunOptions(seed=1, overwrite=True, quiet=True)
SHORT_RECIPE = ControllerRecipe(steps=1, characters=2, horizon=2, hidden=4)
INPUT_WEIGHT_KEY = "network.0.weight"  # version 1 stored only its columns for the observation
DIRECTORY_FIXTURES = ["character_directory", "version_1_directory"]


def compute_actions(task, character):
    task = make_task(task, character)
    return make_agent(task)(World(task, 2, Draws(0)))


def define_user_task(task_name, observation_size, class_name="Orbit", module="__main__"):
    methods = {
        "observe": lambda self, body, goal: body.heading[:, None].expand(-1, observation_size),
        "reward": lambda self, body, goal: body.velocity[:, 2],
    }
    return type(class_name, (Task,), {"name": task_name, "__module__": module, **methods})


def edit_manifest(directory, section, **changes):
    manifest = json.loads((directory / "character.json").read_text())
    manifest[section] |= changes
    (directory / "character.json").write_text(json.dumps(manifest))


@pytest.fixture
def character_directory(tmp_path):
    return shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "hero")


@pytest.fixture
def version_1_directory(character_directory, bundled_character):
    """The bundled character, with its controllers as version 1 stored them."""
    about = {"decoder": bundled_character.compute_fingerprint()["decoder"], "log": []}
    header = {"format": "motionvae controller", "version": 1, "about": about}
    for name, controller in bundled_character.controllers.items():
        metadata = {"header": json.dumps(header | {"sizes": controller.sizes})}
        weights = controller.state_dict()
        weights[INPUT_WEIGHT_KEY] = weights[INPUT_WEIGHT_KEY][:, : controller.sizes[0]].contiguous()
        save_file(weights, character_directory / f"controllers/{name}.safetensors", metadata)
    return character_directory


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [("feet", "anchoring", 0.5), ("feet", "locking", False), ("coverage", "top_speed", 9.0)],
)
def test_controllers_are_skipped_after_manifest_changes(character_directory, section, name, value):
    edit_manifest(character_directory, section, **{name: value})
    with pytest.warns(UserWarning, match=f"another character .*{name} .*, not {value}"):
        assert not Character.load(character_directory).controllers


def test_controller_is_refused_after_character_changes_in_memory(version_1_directory):
    character = Character.load(version_1_directory)
    character.foot_lock.options = replace(character.foot_lock.options, lift=0.1)
    with pytest.raises(InputError, match=r"another character .*lift 0\.7, not 0\.1"):
        compute_actions("target", character)


def test_retraining_archives_controllers_only_if_foot_options_change(
    dataset, tiny_recipe, trained_directory, tmp_path
):
    directory = shutil.copytree(trained_directory, tmp_path / "character")
    train_controller(directory, "joystick", SHORT_RECIPE, QUIET)
    overwrite = replace(QUIET, overwrite=True)
    train(dataset.path, directory, tiny_recipe, overwrite)
    assert list(Character.load(directory).controllers) == ["joystick"]

    train(dataset.path, directory, tiny_recipe, overwrite, feet=FootOptions(anchoring=0.5))
    original_weights = next(trained_directory.glob("weights-*"))
    assert [path.name for path in directory.glob("weights-*")] == [original_weights.name]
    archived_path = directory / "replaced/1/controllers/joystick.safetensors"
    assert list(directory.rglob("joystick*")) == [archived_path]


@pytest.mark.parametrize("fixture_name", DIRECTORY_FIXTURES)
def test_retraining_joystick_invalidates_maze_controller(request, fixture_name, tmp_path):
    directory = request.getfixturevalue(fixture_name)
    backup_path = shutil.copy(directory / "controllers/maze.safetensors", tmp_path)
    with pytest.warns(UserWarning, match="maze controller .* is removed"):
        train_controller(directory, "joystick", SHORT_RECIPE, RETRAIN)
    remaining = {path.stem for path in directory.glob("controllers/*")}
    assert remaining == {"joystick", "target", "path"}

    shutil.copy(backup_path, directory / "controllers")
    with pytest.warns(UserWarning, match="steers a joystick controller that is no longer there"):
        assert set(Character.load(directory).controllers) == remaining


def test_version_1_controllers_give_same_actions(version_1_directory):
    character = Character.load(version_1_directory)
    reference = Character.load()
    for name, controller in reference.controllers.items():
        controller.metadata["steers"] = {}  # the next line changes the joystick's digest
        controller.state_dict()[INPUT_WEIGHT_KEY][:, controller.sizes[0] :] = 0
        expected = compute_actions(name, reference)
        torch.testing.assert_close(compute_actions(name, character), expected)


@pytest.mark.filterwarnings("error")
def test_unrelated_files_among_controllers_are_ignored(character_directory, bundled_character):
    directory = character_directory / "controllers"
    (directory / "notes.safetensors").write_text("not tensors at all")
    (directory / "directory.safetensors").mkdir()
    (directory / "broken link.safetensors").symlink_to("nowhere")
    save_file({"weight": torch.ones(1)}, directory / "policy.safetensors")
    controllers = Character.load(character_directory).controllers
    assert set(controllers) == set(bundled_character.controllers)


def test_unusable_controllers_are_skipped_with_warnings(character_directory):
    directory = character_directory / "controllers"
    shutil.copy(directory / "path.safetensors", directory / "path copy.safetensors")
    truncated_path = directory / "target.safetensors"
    truncated_path.write_bytes(truncated_path.read_bytes()[:-9])
    foreign_path = Path(__file__).parents[2] / "stored/v1/hero/controllers/joystick.safetensors"
    shutil.copy(foreign_path, directory / "old.safetensors")
    with pytest.warns(UserWarning, match="is left out") as records:
        controllers = Character.load(character_directory).controllers
    assert set(controllers) == {"joystick", "path", "maze"}
    messages = " ".join(str(record.message) for record in records)
    for expected in ("path task", "not a readable", "decoder has changed"):
        assert expected in messages


@pytest.mark.parametrize("fixture_name", DIRECTORY_FIXTURES)
def test_user_task_with_built_in_name_is_refused_its_controller(request, fixture_name):
    character = Character.load(request.getfixturevalue(fixture_name))
    matching_size = character.controllers["target"].sizes[0] - len(character.body_mirror)
    for size, message in ((matching_size, "class built-in target, not Orbit"), (1, "observations")):
        with pytest.raises(InputError, match=f"another task of that name .*{message}"):
            compute_actions(define_user_task("target", size), character)


def test_subclass_with_other_reward_keeps_controller(bundled_character):
    class Penalised(Target):
        seconds = 5.0

        def reward(self, body, goal):
            return super().reward(body, goal) - 1

    expected = compute_actions("target", bundled_character)
    assert torch.equal(compute_actions(Penalised, bundled_character), expected)


def test_subclass_with_other_observation_is_refused_controller(bundled_character):
    class Reversed(Target):
        def observe(self, body, goal):
            return -super().observe(body, goal)

    with pytest.raises(InputError, match="not Reversed"):
        compute_actions(Reversed, bundled_character)


@pytest.fixture(scope="module")
def orbit_directory(tmp_path_factory):
    directory = shutil.copytree(BUNDLED_DIRECTORY, tmp_path_factory.mktemp("orbit") / "hero")
    train_controller(directory, define_user_task("orbit", 2), SHORT_RECIPE, QUIET)
    return directory


def test_user_task_keeps_controller_in_another_module(orbit_directory):
    character = Character.load(orbit_directory)
    moved_class = define_user_task("orbit", 2, module="my_package.tasks")
    expected = compute_actions(define_user_task("orbit", 2), character)
    assert torch.equal(compute_actions(moved_class, character), expected)


@pytest.mark.parametrize(("size", "class_name"), [(3, "Orbit"), (2, "Spiral")])
def test_user_task_with_other_size_or_class_is_refused(orbit_directory, size, class_name):
    with pytest.raises(InputError, match="another task of that name"):
        compute_actions(define_user_task("orbit", size, class_name), orbit_directory)


def test_checkpoint_refuses_task_of_other_class(orbit_directory):
    task_class = define_user_task("orbit", 2, "Spiral")
    with pytest.raises(InputError, match="class Orbit, not Spiral"):
        train_controller(orbit_directory, task_class, SHORT_RECIPE, replace(QUIET, resume=True))


@pytest.mark.filterwarnings("ignore:the maze controller")
def test_user_task_named_joystick_cannot_steer(character_directory):
    train_controller(character_directory, define_user_task("joystick", 6), SHORT_RECIPE, RETRAIN)
    character = Character.load(character_directory)
    with pytest.raises(InputError, match="another task of that name"):
        character.steer(character.start(), torch.zeros(1, 3))
    with pytest.raises(InputError, match="another task of that name"):
        compute_actions("joystick", character)


def define_scaled_task(scale=1.0, gain=1.0):
    class Scaled(Task):
        name = "scaled"
        radius = 3.0

        def reset(self, body, draws):
            return {"centre": draws.uniform(len(body.heading), 2, low=-4.0, high=4.0)}

        def observe(self, body, goal):
            return body.to_local(goal["centre"] - body.position) * scale / self.radius

        def motor(self, body, action):
            return action * gain

        def reward(self, body, goal):
            return body.velocity[:, 2]

    return Scaled


@pytest.fixture(scope="module")
def scaled_directory(tmp_path_factory):
    directory = shutil.copytree(BUNDLED_DIRECTORY, tmp_path_factory.mktemp("scaled") / "hero")
    train_controller(directory, define_scaled_task(), replace(SHORT_RECIPE, algorithm="ppo"), QUIET)
    return directory


@pytest.mark.parametrize(("edit", "method"), [({"scale": -1}, "observe"), ({"gain": 0.9}, "motor")])
def test_edited_task_is_refused_by_stored_controller(scaled_directory, edit, method):
    with pytest.raises(InputError, match=f"trained before Scaled.{method} changed"):
        compute_actions(define_scaled_task(**edit), scaled_directory)


def test_edited_task_is_refused_by_checkpoint(scaled_directory):
    recipe = replace(SHORT_RECIPE, algorithm="ppo")
    resume = replace(QUIET, resume=True)
    with pytest.raises(InputError, match=r"made before Scaled\.observe changed"):
        train_controller(scaled_directory, define_scaled_task(scale=2), recipe, resume)


def test_unedited_task_keeps_controller_in_any_style_and_scene(scaled_directory):
    character = Character.load(scaled_directory).with_style("zombie").with_terrain("flat")
    assert compute_actions(define_scaled_task(), character).isfinite().all()


def test_subclass_with_other_goals_keeps_controller_of_user_task(scaled_directory):
    class Near(define_scaled_task()):
        radius = 1.0

        def reset(self, body, draws):
            return {"centre": body.position + 1}

    assert compute_actions(Near, scaled_directory).isfinite().all()


def test_task_with_random_observation_has_no_probe(bundled_character):
    class Noisy(define_scaled_task()):
        def observe(self, body, goal):
            return torch.randn_like(body.position)

    assert record_probe(Noisy, bundled_character) is None
