"""Styles and actions, as requested by commands files, task keywords and the viewer's keys."""

from types import SimpleNamespace

import numpy as np
import pytest

from envs.core.command_files import read_commands
from envs.core.rollouts import Evaluator
from envs.policies.agents import make_agent
from envs.tasks import make_task
from envs.viewer.playback import TaskPlayback

SCRIPT = "time,heading,speed,style,action\n0,0,1,sneak,\n1,,,sneak,jump\n4,90,1,,\n"


@pytest.fixture(scope="module")
def scripted_states(bundled_character, tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "commands.csv"
    path.write_text(SCRIPT)
    task = make_task("joystick", bundled_character, **read_commands(path)._asdict())
    evaluator = Evaluator(bundled_character, make_agent)
    return evaluator.collect_rollout(task, 1, 180, standing=True).body


def test_scripted_style_holds_until_empty_cell(bundled_character, scripted_states):
    weights = scripted_states.style[:, 0, bundled_character.styles.index("sneak")]
    assert weights[1:121].all()
    assert not weights[121:].any()


def test_scripted_action_runs_once(bundled_character, scripted_states):
    is_jumping = np.array(bundled_character.get_active_actions(scripted_states)) == "jump"
    assert is_jumping.argmax() == 31
    assert np.diff(is_jumping).sum() == 2


def test_unknown_action_is_refused_with_valid_names(tmp_path, run_cli):
    path = tmp_path / "a.csv"
    path.write_text(SCRIPT.replace("jump", "fly"))
    message = run_cli("generate", "--commands", path, "-o", tmp_path / "a.bvh", fails=True)
    for expected in ("a.csv", "no action 'fly'", "kick"):
        assert expected in message


@pytest.mark.parametrize(("name", "metric"), [("target", "reached"), ("path", "finished")])
def test_task_is_completed_in_style(bundled_character, name, metric):
    task = make_task(name, bundled_character, style="angry")
    evaluator = Evaluator(task.character, make_agent)
    evaluator.choose_sample_size = lambda *_, **__: 4
    assert task.measure(evaluator)[metric] == 100
    assert evaluator.first_rollout.body.style[:, 2, bundled_character.styles.index("angry")].all()


@pytest.fixture
def press_key(bundled_character):
    """A function that advances a playback with one key pressed, and returns the state."""
    playback = TaskPlayback(make_task("joystick", bundled_character), 1, 0, None)

    def advance_with_key(key):
        playback.advance(SimpleNamespace(was_tapped=key.__eq__, command=lambda _: (0, 0, 0)))
        return playback.world.body

    return advance_with_key


def test_viewer_keys_select_styles(press_key):
    assert press_key("2").style[0, 0].argmax() == 1
    assert press_key(".").style[0, 0].argmax() == 2
    assert not press_key("0").style[0, 0].any()


def test_viewer_key_starts_action(bundled_character, press_key):
    assert bundled_character.get_active_actions(press_key("x")) == [bundled_character.actions[1]]
