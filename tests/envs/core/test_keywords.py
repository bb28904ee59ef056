"""A keyword that would corrupt every later frame is refused when the task is constructed."""

import gymnasium
import numpy as np
import pytest
import torch

from envs import generate
from envs.tasks import make_task
from mocap.errors import InputError

NAN = float("nan")
INF = float("inf")


@pytest.mark.parametrize(
    ("task", "keywords", "message"),
    [
        ("joystick", {"commands": torch.tensor([[0, 1, 0], [0, NAN, 0]])}, "row 1 has nan"),
        ("joystick", {"commands": np.full((2, 1, 3), -INF)}, "row 0 has -inf"),
        ("joystick", {"commands": [[1e30, 1, 0]]}, "commands must be finite"),
        ("joystick", {"commands": torch.zeros(0, 3)}, r"shaped \(N, 3\) or \(N, B, 3\)"),
        ("joystick", {"commands": torch.zeros(3)}, "must be shaped"),
        ("joystick", {"commands": "go.csv"}, "must be numbers"),
        *(("joystick", {"hold": value}, "hold must be") for value in (0, NAN, INF, None)),
        ("joystick", {"strafing": NAN}, "strafing must be .*0 to 1"),
        ("joystick", {"stopping": 12}, "stopping must be .*0 to 1"),
        *(("target", {"within": value}, "within must be") for value in (0.1, NAN, INF)),
        ("path", {"path": np.array([[0, 4], [NAN, 4], [4, 0]])}, "waypoints .* row 1 has nan"),
        ("path", {"path": [[0, 4, 1]]}, r"waypoints must be shaped \(N, 2\)"),
        ("path", {"speed": NAN}, "`speed` must be positive"),
        *(("maze", {"mazes": value}, "mazes must be") for value in (0, 1.5, NAN)),
        *(("maze", {"maze_seed": value}, "maze_seed must be") for value in (-1, NAN)),
    ],
)
def test_invalid_keyword_is_named(bundled_character, task, keywords, message):
    with pytest.raises(InputError, match=message):
        make_task(task, bundled_character, **keywords)


def test_script_for_too_few_characters_is_refused(bundled_character):
    with pytest.raises(InputError, match="commands are for 2 characters, not 3"):
        gymnasium.make_vec(
            "MotionVAE/Joystick-v0", 3, character=bundled_character, commands=np.ones((1, 2, 3))
        )


def test_invalid_step_limit_is_refused(bundled_character):
    with pytest.raises(InputError, match="max_episode_steps must be"):
        gymnasium.make_vec(
            "MotionVAE/Target-v0", 3, character=bundled_character, max_episode_steps=NAN
        )


def test_keywords_for_task_instance_are_refused(bundled_character):
    with pytest.raises(InputError, match="cannot take hold"):
        generate(make_task("joystick", bundled_character), hold=1)


def test_commands_may_be_lists_arrays_or_tensors_of_any_precision(bundled_character):
    rows = [[0, 1, 0], [1, 2, 1]]
    for commands in (rows, np.array(rows), torch.tensor(rows), torch.tensor(rows).double()):
        script = make_task("joystick", bundled_character, commands=commands).commands
        torch.testing.assert_close(script, torch.tensor(rows).float())
