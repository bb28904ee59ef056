"""Runs each page's commands and Python in order, with training and recordings cut short."""

import re
import shlex
import shutil
import webbrowser
from pathlib import Path

import pytest
from PIL import Image

from envs.core import rollouts
from envs.evaluation import evaluate
from envs.tasks import TASKS
from envs.viewer import player
from generative_zoo.data.image_files import write_image
from generative_zoo.data.image_sets import generate_shapes
from generative_zoo.style import vgg as vgg_module
from mocap.export import export_motion
from motionvae.character.io.manifest import BUNDLED_DIRECTORY
from motionvae.trainer.loop import Schedule
from scripts.commands import play

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_TORCH = "import sys; sys.modules['torch'] = sys.modules['motionvae'] = None\n"


def find_code_blocks(page, *languages):
    return re.findall(rf"```({'|'.join(languages)})\n(.*?)```", page.read_text(), re.S)


@pytest.fixture
def working_directory(
    tmp_path, monkeypatch, bundled_character, walk, walk_file, clip_directory, dataset, vgg_file
):
    """The files that the examples speak of."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(BUNDLED_DIRECTORY, "hero")
    shutil.copytree(clip_directory, "my_mocap")
    shutil.copy(walk_file, "walk.bvh")
    shutil.copy(dataset.path, "data.h5")
    export_motion("avatar.glb", walk, bundled_character.rig)
    Path("go.csv").write_text(find_code_blocks(ROOT / "docs/animation.md", "csv")[0][1])
    Path("level.obj").write_text("v -9 0 -9\nv 0 1 9\nv 9 0 -9\nf 1 2 3\n")
    Path("way.csv").write_text("x,z\n0,2\n2,2\n")
    for name, colour in (("photo", "red"), ("starry", "blue"), ("scream", "orange")):
        Image.new("RGB", (48, 32), colour).save(f"{name}.jpg")
    for index, image in enumerate(generate_shapes(40).values):
        write_image(f"pictures/{index % 2}/{index}.png", image)

    def shorten_schedule(schedule, steps, epochs, last_rate=0.0, warm_up=0):
        vars(schedule).update(steps=2, epochs=1, last_rate=last_rate, warm_up=warm_up)

    monkeypatch.setattr(Schedule, "__init__", shorten_schedule)
    monkeypatch.setattr(vgg_module, "resolve_weights_file", lambda _: Path(vgg_file))
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setattr(webbrowser, "open", print)
    monkeypatch.setattr(play, "MAX_SERVING_SECONDS", 0)
    monkeypatch.setattr(player, "DEFAULT_RECORDING_SECONDS", 0.1)
    monkeypatch.setattr(rollouts.Evaluator, "choose_sample_size", lambda *_, **__: 1)
    monkeypatch.setattr(evaluate, "TASKS", {name: TASKS[name] for name in ("joystick", "random")})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if find_code_blocks(page, "sh", "python")],
    ids=lambda page: page.stem,
)
def test_examples_run(page, working_directory, run_cli, run_python, tmp_path):
    outputs = []
    for language, text in find_code_blocks(page, "sh", "python"):
        if language == "sh":
            for words in (shlex.split(line, comments=True) for line in text.splitlines()):
                if words[:1] == ["motionvae"]:
                    run_cli(*words[1:])
                    outputs += words[words.index("-o") + 1 :][:1] if "-o" in words else []
        elif "import onnxruntime" in text:
            x, z = map(float, run_python("-c", NO_TORCH + text, cwd=tmp_path).split())
            assert 4 < x < 6
            assert 2.5 < z <= 3
        else:
            exec(text.replace("1_000_000", "64"), {"__name__": "example"})
    assert all(Path(output).exists() for output in outputs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
