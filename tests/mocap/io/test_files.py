import subprocess
import sys
from pathlib import Path

import pytest

from mocap.errors import InputError
from mocap.io.files import (
    check_output,
    lock_directory,
    write_atomically,
    write_bytes,
    write_directory_atomically,
    write_files,
)

STALLED_WRITER = """
import pathlib, sys
from mocap.io.files import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as staged:
    staged.write_text("complete")
    print("staged", flush=True)
    sys.stdin.readline()
"""


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture
def stalled_writer(tmp_path):
    """A process that has staged `stalled.txt`, and finishes when it reads a line."""
    command = [sys.executable, "-c", STALLED_WRITER, tmp_path / "stalled.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_locked_directory_refuses_second_process(tmp_path):
    code = (
        "import pathlib, sys\n"
        "from mocap.io.files import lock_directory\n"
        "with lock_directory(pathlib.Path(sys.argv[1])): pass"
    )
    with lock_directory(tmp_path):
        second_process = subprocess.run(
            [sys.executable, "-c", code, tmp_path], capture_output=True, text=True
        )
    assert "another run is writing here" in second_process.stderr


def test_failed_write_keeps_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="disk full"), write_atomically(tmp_path / "a") as staged:
        staged.write_text("half")
        raise OSError("disk full")
    assert read_directory(tmp_path) == {"a": "old"}


def test_file_created_during_write_is_not_replaced(tmp_path):
    path = tmp_path / "a"
    refusal = pytest.raises(InputError, match="already exists")
    with refusal, write_atomically(path, overwrite=False) as staged:
        staged.write_text("second")
        path.write_text("first")
    assert read_directory(tmp_path) == {"a": "first"}


def test_next_write_removes_staging_of_killed_process(tmp_path, stalled_writer):
    stalled_writer.kill()
    stalled_writer.wait()
    assert len(list(tmp_path.iterdir())) == 1
    write_bytes(tmp_path / "other.txt", b"new")
    assert read_directory(tmp_path) == {"other.txt": "new"}


def test_write_keeps_staging_of_running_process(tmp_path, stalled_writer):
    write_bytes(tmp_path / "other.txt", b"new")
    stalled_writer.communicate(b"\n")
    assert read_directory(tmp_path) == {"other.txt": "new", "stalled.txt": "complete"}


def test_failed_rename_restores_every_file(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("old a")
    (tmp_path / "c").write_text("old c")
    replace = Path.replace

    def replace_unless_open(source, destination):
        if source == tmp_path / "c":
            raise PermissionError("open in another program")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    with pytest.raises(PermissionError):
        write_files({tmp_path / name: b"new" for name in "abc"})
    assert read_directory(tmp_path) == {"a": "old a", "c": "old c"}


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_output_linked_to_input_is_refused(tmp_path, link):
    (tmp_path / "output").write_text("source")
    link(tmp_path / "input", tmp_path / "output")
    with pytest.raises(InputError, match="is also an input"):
        check_output(tmp_path / "output", overwrite=True, inputs=[None, tmp_path / "input"])


def test_empty_directory_is_filled_without_being_replaced(tmp_path):
    inode = tmp_path.stat().st_ino
    with write_directory_atomically(tmp_path) as staging:
        (staging / "a").write_text("new")
    assert read_directory(tmp_path) == {"a": "new"}
    assert tmp_path.stat().st_ino == inode


def test_directory_filled_during_write_is_not_replaced(tmp_path):
    refusal = pytest.raises(InputError, match="already exists")
    with refusal, write_directory_atomically(tmp_path) as staging:
        (staging / "a").write_text("second")
        (tmp_path / "a").write_text("first")
    assert read_directory(tmp_path) == {"a": "first"}
