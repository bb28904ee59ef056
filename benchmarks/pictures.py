"""The manual's images of the bundled character. `make bundle` writes the data set they need."""

import io
import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageDraw

from envs.core.command_files import read_commands
from envs.evaluation.evaluate import create_evaluator
from envs.evaluation.skills import create_skill_jobs
from envs.evaluation.stick_figures import render_strip
from envs.task import Task
from envs.tasks import make_task
from envs.viewer.playback import TaskPlayback
from envs.viewer.scene import ViewerScene
from mocap.dataset import Dataset
from mocap.motion import FPS
from motionvae import Character

ROOT = Path(__file__).parent.parent
IMAGE_DIRECTORY = ROOT / "docs" / "images"
DATASET_PATH = ROOT / "build" / "hero.h5"
JPEG_QUALITY = 85

# Each task's name, its number of characters, and its settings.
TASKS: list[tuple[str, int, dict[str, Any]]] = [
    ("target", 1, {"within": 8}),
    ("path", 1, {}),
    ("maze", 1, {}),
    ("crowd", 14, {}),
]
TASK_TIME = 4.2  # s, at which each task is shown
TASK_IMAGE_SIZE = (640, 368)  # pixels
COURSE_TIMES = (5.4, 7.6, 8.5, 10.2)  # s, at which the course is shown
COURSE_IMAGE_SIZE = (304, 272)  # pixels
MAX_SKILL_STRIPS = 12
TITLE_FONT_SIZE = 26  # pixels, before the strip is halved


def tile_images(images: Sequence[Image.Image], column_count: int) -> Image.Image:
    """Arrange `images`, which have one size, in a grid."""
    width, height = images[0].size
    row_count = math.ceil(len(images) / column_count)
    grid = Image.new(images[0].mode, (width * column_count, height * row_count))
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        grid.paste(image, (column * width, row * height))
    return grid


def render_stills(
    task: Task, character_count: int, times: Sequence[float], size: tuple[int, int]
) -> list[Image.Image]:
    """Play `task` in the viewer, and render it at each of `times`, in seconds."""
    playback = TaskPlayback(task, character_count, 0, None)
    frames = [round(time * FPS) for time in times]
    images = []
    with closing(ViewerScene(playback.rig, character_count)) as scene:
        for frame in range(max(frames) + 1):
            playback.draw(scene)
            if frame in frames:
                images.append(Image.fromarray(scene.render_image(*size)))
            playback.advance(None)
    return images


@torch.no_grad()
def render_skill_strips(character: Character) -> list[Image.Image]:
    """Render each style, and each take of an action, above its mocap."""
    jobs = create_skill_jobs(create_evaluator(character), Dataset(DATASET_PATH), [])
    scenes = [scene for job in jobs.values() for scene in job().scenes]
    images = []
    for scene in scenes[:MAX_SKILL_STRIPS]:
        strips = [
            Image.open(io.BytesIO(render_strip(character.rig, motion, from_front=False)))
            for motion in (scene.character, scene.mocap)
            if motion
        ]
        image = tile_images(strips, 1)
        ImageDraw.Draw(image).text((4, 0), scene.title, 0, font_size=TITLE_FONT_SIZE)
        images.append(image.reduce(2))
    return images


def main(scratch_directory: Path) -> None:
    """Write tasks.jpg, course.jpg and styles.png into IMAGE_DIRECTORY."""
    character = Character.load()
    task_images = []
    for name, character_count, settings in TASKS:
        task = make_task(name, character, **settings)
        task_images += render_stills(task, character_count, [TASK_TIME], TASK_IMAGE_SIZE)
    tile_images(task_images, 2).save(IMAGE_DIRECTORY / "tasks.jpg", quality=JPEG_QUALITY)

    script = read_commands(IMAGE_DIRECTORY / "hero.csv")
    course_task = make_task(
        "joystick", character, scene="course", style=script.styles[0], **script._asdict()
    )
    course_images = render_stills(course_task, 1, COURSE_TIMES, COURSE_IMAGE_SIZE)
    tile_images(course_images, 4).save(IMAGE_DIRECTORY / "course.jpg", quality=JPEG_QUALITY)

    skill_images = render_skill_strips(character)
    tile_images(skill_images, 3).save(IMAGE_DIRECTORY / "styles.png", optimize=True)
