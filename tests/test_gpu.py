"""Everything that trains or steps, on a CUDA GPU where gpu_character is one."""

import shutil
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

import envs
import generative_zoo as zoo
from motionvae import Character, Driver, RunOptions, train
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.export.exported_step import ExportedStep
from motionvae.options import ControllerRecipe, StyleRecipe
from motionvae.runtime.step import Step
from motionvae.trainer import loop

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
ON_GPU = RunOptions(device="cuda", quiet=True, overwrite=True)


@pytest.mark.parametrize("model", ["experts", "plain", "specialists", "vq"])
def test_model_learns(dataset, tiny_recipe, tmp_path, model):
    recipe = replace(tiny_recipe, model=model, steps=40, epochs=2, phases=(1, 0, 0))
    first, last = train(dataset.path, tmp_path / "a", recipe, ON_GPU).metadata["log"]
    assert last["reconstruction"] < first["reconstruction"]


@pytest.mark.parametrize("task", ["joystick", "target", "path"])
def test_controller_trains(tmp_path, task):
    directory = shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "a")
    recipe = ControllerRecipe(steps=4, epochs=2, horizon=8)
    assert envs.train_controller(directory, task, recipe, ON_GPU).metadata["steps"] == 4


def test_run_resumes_across_devices(dataset, tiny_recipe, tmp_path, monkeypatch):
    save, directory = loop.write_log, tmp_path / "a"

    def stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "write_log", stop)
    for device, resume in (("cuda", False), ("cpu", True)):
        with pytest.raises(KeyboardInterrupt):
            train(dataset.path, directory, tiny_recipe, RunOptions(device=device, resume=resume))
    monkeypatch.undo()
    log = train(
        dataset.path, directory, tiny_recipe, RunOptions(device="cuda", resume=True)
    ).metadata["log"]
    assert [row["epoch"] for row in log] == [1, 2, 3]


def test_actions_and_ppo_train(walk_file, tmp_path):
    (tags := tmp_path / "clips").mkdir()
    shutil.copy(walk_file, tags)
    rows = "walk,0,2.1,styles/a\nwalk,3,3.9,actions/c"
    (tags / "tags.csv").write_text(f"clip,start,end,tag\n{rows}\n")
    learnt = envs.learn(None, tags, tmp_path / "a", recipe=StyleRecipe(3), options=ON_GPU)
    assert "a" in learnt.styles
    assert "c" in learnt.actions
    recipe = ControllerRecipe(steps=2, characters=8, horizon=4)
    assert envs.train_controller(tmp_path / "a", "maze", recipe, ON_GPU).metadata["steps"] == 2


@pytest.mark.parametrize("env_id", envs.IDS)
def test_environments_step_as_on_the_cpu(bundled_character, env_id):
    cpu, gpu = (
        gymnasium.make_vec(
            env_id, 4, character=bundled_character, device=device, tensors=True, scene="course"
        )
        for device in ("cpu", "cuda")
    )
    gpu.reset(seed=0)
    gpu.ask("zombie", "jump")
    cpu.reset(seed=0)
    cpu.world.body = gpu.world.body.to("cpu")
    cpu.world.goal = {key: value.cpu() for key, value in gpu.world.goal.items()}
    actual, expected = (env.step(np.zeros(env.action_space.shape)) for env in (gpu, cpu))
    assert actual[0].is_cuda
    assert actual[1].is_cuda
    torch.testing.assert_close(actual[1].cpu(), expected[1], atol=0.02, rtol=0.01)


def test_character_is_driven_measured_and_exported(bundled_character, monkeypatch):
    gpu_character = Character.load(device="cuda")
    np.testing.assert_allclose(
        Driver(gpu_character).step(0, 1).position, Driver(bundled_character).step(0, 1).position
    )
    assert ExportedStep(Step(gpu_character)).trace_graph()
    assert gpu_character.device.type == "cuda"
    commands = [[0, 1.2, 0]] * 60 + [[1.2, 1.2, 1.2]]
    motion = envs.generate("joystick", gpu_character, seconds=4, commands=commands)
    on_cpu = envs.generate("joystick", bundled_character, seconds=4, commands=commands)
    np.testing.assert_allclose(motion.root, on_cpu.root, atol=0.02)
    monkeypatch.setattr("envs.core.rollouts.Evaluator.choose_sample_size", lambda *_, **__: 1)
    gpu_character.set_skills(gpu_character.skills.styles[:1], gpu_character.skills.actions[:1])
    gpu_character.controllers = {"joystick": gpu_character.joystick.controller}
    assert envs.evaluate(gpu_character)["joystick"]["velocity_error"] < 0.2


@pytest.mark.parametrize("kind", ["VAERecipe", "GANRecipe", "DCGANRecipe"])
def test_zoo_trains_and_meta_trains(tmp_path, kind):
    images = zoo.load_images("shapes", zoo.DataOptions(size=16))
    model = zoo.train(getattr(zoo, kind)(steps=4), images, tmp_path / "a", ON_GPU)
    recipe = replace(zoo.META_RECIPES[model.kind], steps=2, tasks=1)
    zoo.meta_train(model, images, tmp_path / "b", recipe, ON_GPU)
    assert zoo.load(tmp_path / "b").kind == model.kind


@pytest.mark.parametrize(
    "command", ["style {0} {0} -o {1}.png", "fast-style shapes {0} -o {1} --crop 16"]
)
def test_style_transfer_runs(run_cli, vgg_file, tmp_path, command):
    zoo.write_grid(picture := tmp_path / "a.png", torch.rand(4, 3, 24, 24), 2)
    words = command.format(picture, tmp_path / "b").split()
    assert "Wrote" in run_cli(
        "zoo", *words, "--steps", 2, "--size", 32, "--weights", vgg_file, "--device", "cuda"
    )
