import pytest

from envs import evaluate
from mocap.errors import InputError


def test_policy_for_unknown_task_is_refused(bundled_character):
    with pytest.raises(InputError, match="no task 'joystik'"):
        evaluate(bundled_character, policies={"joystik": "planner"})
