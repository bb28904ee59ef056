"""What holds for all the commands: one-line errors, and lazy imports."""

import pytest

from motionvae.character.io.manifest import BUNDLED_DIRECTORY

LIGHT_COMMANDS_SCRIPT = """
import contextlib, sys
from scripts.main import main
for command in ("--help", "--version", "inspect {0}", "inspect {1}", "inspect {2}",
                "convert {0} {3}", "build -h", "zoo gan -h"):
    with contextlib.suppress(SystemExit):
        main(command.format(*sys.argv[1:]).split())
print("torch" in sys.modules)
"""
NO_PYBULLET_SCRIPT = """
import contextlib, sys
sys.modules["pybullet"] = None
sys.stderr = sys.stdout
from scripts.main import main
main(["generate", "--task", "maze", "--seconds", "1", "-o", sys.argv[1]])
with contextlib.suppress(SystemExit):
    main(["play", "--record", sys.argv[1] + ".gif"])
"""


@pytest.mark.parametrize("content", [None, b"", b"\x00\x01garbage"])
@pytest.mark.parametrize(
    "command",
    [
        "inspect x.bvh",
        "inspect x.glb",
        "inspect x.npz",
        "import x.amc -o o.h5",
        "import x.zip -o o.h5",
        "train x.h5 -o o",
        "play x.bvh --record o.gif",
        "generate x.bvh -o o.bvh",
        "generate --commands x.csv -o o.bvh",
        "zoo vae x.png -o o",
    ],
)
def test_bad_file_is_named_in_one_error_line(run_cli, tmp_path, monkeypatch, command, content):
    monkeypatch.chdir(tmp_path)
    file_name = next(word for word in command.split() if word.startswith("x."))
    if content is not None:
        (tmp_path / file_name).write_bytes(content)
    assert file_name in run_cli(*command.split(), fails=True)
    assert not list(tmp_path.glob("o*"))


def test_light_commands_do_not_import_torch(run_python, walk_file, dataset, tmp_path):
    paths = [walk_file, dataset.path, BUNDLED_DIRECTORY, tmp_path / "out.glb"]
    assert run_python("-c", LIGHT_COMMANDS_SCRIPT, *paths).endswith("False\n")
    assert (tmp_path / "out.glb").exists()


def test_pybullet_is_needed_only_by_viewer(run_python, tmp_path):
    assert "viewer extra" in run_python("-c", NO_PYBULLET_SCRIPT, tmp_path / "out.bvh")
    assert (tmp_path / "out.bvh").exists()
