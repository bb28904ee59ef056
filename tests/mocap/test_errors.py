import pytest

from mocap.errors import InputError, format_parameter, format_run_option, use_flag_names
from mocap.formats import read_motion


def test_parameter_is_spelled_as_keyword_in_python():
    assert format_parameter("half_life") == "`half_life`"
    assert format_run_option("resume") == "`RunOptions(resume=True)`"


def test_parameter_is_spelled_as_flag_on_command_line():
    with use_flag_names():
        assert format_parameter("half_life") == "--half-life"
        assert format_parameter("start", flag="from") == "--from"
        assert format_run_option("resume") == "--resume"


@pytest.mark.parametrize("name", ["takes --old (2)/walk.bvh", "walk --fps 30.bvh"])
def test_path_containing_flag_is_reported_unchanged(tmp_path, name):
    with pytest.raises(InputError) as error:
        read_motion(tmp_path / name)
    assert str(error.value) == f"{tmp_path / name}: no such file"
