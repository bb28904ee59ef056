from contextlib import closing

import numpy as np
import pytest

from envs.tasks import make_task
from envs.viewer.playback import TaskPlayback
from envs.viewer.scene import ViewerScene

IMAGE_HEIGHT = 184


@pytest.mark.parametrize("count", [1, 3])
def test_cropped_rendering_matches_full_rendering(bundled_character, count):
    task = make_task("joystick", bundled_character, actions={0.5: "victory"})
    playback = TaskPlayback(task, count, 0, None)
    with closing(ViewerScene(bundled_character.rig, count)) as scene:
        for _ in range(5):
            for _ in range(12):
                playback.advance(None)
                playback.draw(scene)
            assert scene.bounding_points is not None
            cropped = scene.render_image(320, IMAGE_HEIGHT).astype(int)
            scene.bounding_points = None
            full = scene.render_image(320, IMAGE_HEIGHT)
            is_different = np.abs(cropped - full).max(2) > 8
            assert is_different.sum() <= 3  # pixels whose centre an edge runs through


@pytest.mark.parametrize("width", [320, 96])
def test_jumping_character_stays_in_image(bundled_character, width):
    task = make_task("joystick", bundled_character, commands=[[0, 0, 0]], actions={0: "jump"})
    playback = TaskPlayback(task, 1, 0, None)
    upper_sides = np.s_[: IMAGE_HEIGHT // 2, [0, -1]]
    with closing(ViewerScene(bundled_character.rig)) as scene:
        for frame in range(45):
            playback.advance(None)
            playback.draw(scene)
            if frame % 3 == 0:
                image = scene.render_image(width, IMAGE_HEIGHT)
                background = scene.backdrop.paint_floor(scene.origin, scene.bones)
                np.testing.assert_array_equal(image[0], background[0])
                np.testing.assert_array_equal(image[upper_sides], background[upper_sides])
