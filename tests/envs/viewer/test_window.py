"""The real window under Xvfb, with real key presses and clicks."""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import islice

import numpy as np
import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
TIMEOUT_FRAMES = 400
EXIT_TIMEOUT_SECONDS = 60
# Runs `motionvae play`, and prints the first character's goal and motion after each frame.
INSTRUMENTED_VIEWER = """
import json, sys
from envs.viewer.playback import TaskPlayback
from scripts.main import main

original_advance = TaskPlayback.advance

def advance_and_print(playback, controls):
    original_advance(playback, controls)
    world = playback.world
    values = world.goal | {
        "velocity": world.body.ground_velocity,
        "position": world.body.position,
        "episode_frames": world.episode_frames,
    }
    print("FRAME", json.dumps({key: rows[0].tolist() for key, rows in values.items()}), flush=True)

TaskPlayback.advance = advance_and_print
main(["play", "--seconds", "200", *sys.argv[1:]])
"""
# Prints VISIBLE once the screen shows the mannequin's orange shirt.
HUMAN_RENDERING_SCRIPT = """
import os, gymnasium, numpy, envs
from PIL import ImageGrab

with gymnasium.make("MotionVAE/Maze-v0", render_mode="human") as env:
    env.reset(seed=0)
    for _ in range(50):
        env.step(numpy.zeros(2))
        screen = numpy.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]), int)
        if (screen[..., 0] - screen[..., 1] > 80).sum() > 100:
            print("VISIBLE")
            break
"""


@pytest.fixture
def display(monkeypatch):
    """Start an X server of the test's own."""
    reader, writer = os.pipe()
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", str(writer), "-screen", "0", "1024x768x24", "-nolisten", "tcp"],
        pass_fds=[writer],
    )
    monkeypatch.setenv("DISPLAY", ":" + os.read(reader, 16).decode().strip())
    yield
    server.terminate()


def run_xdotool(*arguments):
    subprocess.run(["xdotool", *map(str, arguments)], check=True)


def wait_until(process, condition):
    """Return the next frame that `process` prints for which `condition` holds."""
    for line in islice(process.stdout, TIMEOUT_FRAMES):
        if line.startswith("FRAME"):
            frame = json.loads(line.removeprefix("FRAME"))
            if condition(frame):
                return frame
    pytest.fail(f"the condition did not hold within {TIMEOUT_FRAMES} frames")


def wait_for_velocity(process, velocity, tolerance):
    wait_until(
        process, lambda frame: np.linalg.norm(np.subtract(frame["velocity"], velocity)) < tolerance
    )


@pytest.fixture
def start_viewer(display):
    """A function that starts the instrumented viewer under the mouse, and returns its process."""
    processes = []

    def start_process(*arguments):
        command = [sys.executable, "-c", INSTRUMENTED_VIEWER, *arguments]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        processes.append(process)
        wait_until(process, lambda frame: frame["episode_frames"] > 3)
        run_xdotool("mousemove", 512, 300)
        return process

    yield start_process
    for process in processes:
        process.kill()


def test_window_prints_only_key_help(display):
    command = [sys.executable, "-m", "scripts", "play", "--seconds", "200"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    try:
        assert process.stdout.readline().startswith("WASD")
        run_xdotool("mousemove", 512, 300, "key", "q")
        assert process.stdout.read().splitlines()[-1].startswith("Space")
    finally:
        process.kill()


def test_keys_move_reset_and_quit(start_viewer):
    """These share one window, since opening it takes longer than the rest."""
    process = start_viewer()
    velocities = {"w": (0, 1.1), "a": (1.1, 0), "Down": (0, -1.1), "shift+d": (-3.4, 0)}
    for keys, velocity in velocities.items():
        run_xdotool("keydown", keys)
        wait_for_velocity(process, velocity, tolerance=0.3)
        run_xdotool("keyup", keys)
        wait_for_velocity(process, (0, 0), tolerance=0.1)

    run_xdotool("key", "r")
    first_frame = wait_until(process, lambda frame: frame["episode_frames"] < 3)
    assert np.linalg.norm(first_frame["position"]) < 0.1

    run_xdotool("key", "q")
    process.communicate(timeout=EXIT_TIMEOUT_SECONDS)
    assert process.returncode == 0


def test_click_places_target(start_viewer):
    process = start_viewer("--task", "target")
    initial_target = wait_until(process, lambda _: True)["target"]
    run_xdotool("mousemove", 300, 300)
    time.sleep(0.3)
    run_xdotool("click", 1)
    frame = wait_until(process, lambda frame: frame["target"] != initial_target)
    leftward, forward = np.subtract(frame["target"], frame["position"])
    assert 1 < leftward < 12
    assert 1 < forward < 12


def test_human_render_mode_shows_mannequin(display, run_python):
    assert "VISIBLE" in run_python("-c", HUMAN_RENDERING_SCRIPT)
