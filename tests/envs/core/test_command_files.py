import numpy as np
import pytest

from envs.core.command_files import read_commands, read_waypoints
from mocap.errors import InputError

COMMANDS = "time,heading,speed,facing\n0,0,1.5,\n0.5,-90,0.25,45\n"


@pytest.mark.parametrize(
    "text",
    [
        COMMANDS,
        COMMANDS.replace(",", ";").replace(".", ","),
        COMMANDS.replace("facing\n", "facing\ns,deg,m/s,\n").replace("-", "\N{MINUS SIGN}"),
        COMMANDS.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffMy route\n\n" + COMMANDS.replace("time", " Time (s) ") + ",,,\n# the end",
        'note,Speed [m/s],Facing,Heading,Time\n"a, b",1.5,,360,0\nc,"0,25",45,270,0.5',
    ],
)
def test_commands_are_read_from_common_csv_dialects(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, newline="")
    commands = read_commands(tmp_path / "a.csv").commands
    np.testing.assert_allclose(commands, [[0, 1.5, 0]] * 15 + [[1.5 * np.pi, 0.25, np.pi / 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,1", "no header"),
        ("time,heading,speed\n", "no rows"),
        (COMMANDS.replace("1.5", "fast"), "line 2: speed is 'fast'"),
        (COMMANDS.replace("0.5", "#DIV/0!"), "line 3: time is '#DIV/0!'"),
        (COMMANDS.replace("0.5", "0"), "line 3: time 0 is not after"),
        (COMMANDS.replace("0.25", "0,25"), "line 3: more values"),
        (COMMANDS.replace("speed", "speed (km/h)"), "must be in m/s"),
        (COMMANDS.replace("0.5", '"1,500"'), "ambiguous"),
    ],
)
def test_invalid_commands_are_refused_with_location(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv: .*{message}"):
        read_commands(tmp_path / "a.csv")


COMMANDS_WITH_NOTES = "time,heading,speed,note\n0,0,1,{}\n3,90,1,{}\n6,180,1,{}\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (COMMANDS_WITH_NOTES.format('"go', "turn", "back"), 2),
        (
            COMMANDS_WITH_NOTES.format('"go', "turn", '"back"'),
            2,
        ),  # the next note's quote seems to close it
        (COMMANDS_WITH_NOTES.format("go", '"turn', 'by 5"'), 3),
        (COMMANDS_WITH_NOTES.format("go", "turn", '"back').strip(), 4),
        (COMMANDS_WITH_NOTES.format('go\n# then, "turn', "turn", "back"), 3),
        (COMMANDS_WITH_NOTES.replace("note", '"note'), 1),
        (COMMANDS_WITH_NOTES.format('"go', "turn", "back") + "9,0,1,\n" * 30_000, 2),
    ],
    ids=range(7),
)
@pytest.mark.parametrize(
    ("read_file", "columns"), [(read_commands, "time,heading"), (read_waypoints, "x,z")]
)
def test_unclosed_quote_is_refused_with_its_line(tmp_path, read_file, columns, text, line):
    (tmp_path / "a.csv").write_text(text.replace("time,heading", columns))
    with pytest.raises(InputError, match=f"line {line}: a quote is.* not closed"):
        read_file(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "note", ['"go,\nand 2, 3 more\n\n"', 'a 5" step', '"go" now', '"say ""go"""', "a\u2028b\x0cc"]
)
def test_note_may_contain_line_breaks_and_quotes(tmp_path, note):
    (tmp_path / "a.csv").write_text(COMMANDS_WITH_NOTES.format(note, note, note), encoding="utf-8")
    headings = read_commands(tmp_path / "a.csv").commands[::90, 0]
    np.testing.assert_allclose(np.degrees(headings), [0, 90, 180])


def test_degree_sign_is_decoded_from_cp1252(tmp_path):
    (tmp_path / "a.csv").write_text("time;heading (°);speed;note\n0;90;1;café\n", encoding="cp1252")
    np.testing.assert_allclose(
        read_commands(tmp_path / "a.csv").commands, [[np.pi / 2, 1, np.pi / 2]]
    )
