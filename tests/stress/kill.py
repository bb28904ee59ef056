"""python tests/stress/kill.py [TIMES]: interrupt commands at random moments, and fill their disk.

Afterwards, what was there before must still open, and the user's own files must be untouched.
Resuming must give the files of an unbroken run, or else refuse and change nothing, as it does for a
run that had no checkpoint yet; then the first command must give them. The full disk is a small
tmpfs, which takes root on Linux.
"""

import hashlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import torch

import generative_zoo as zoo
from generative_zoo.models.stylist import Stylist
from mocap.dataset import Dataset
from motionvae import Character
from motionvae.storage.tensor_files import hash_weights
from scripts.main import main

SMALL = "--steps 60 --epochs 10 --batch 32 --hidden 16 --quiet"
COMMANDS = {
    "import": "import {clips} -o {out}/data.h5",
    "train": "train {out}/data.h5 -o {out}/hero " + SMALL,
    "train-controller": "train-controller {out}/hero --steps 40 --epochs 10 --horizon 8 --quiet",
    "build": "build {clips} -o {out}/hero --controller-steps 10 " + SMALL,
    "learn": "learn {out}/hero {clips}/1.bvh --style stroll -o {out}/hero --style-steps 9 --quiet",
    "zoo": "zoo gan -o {out}/zoo --steps 300 --epochs 10 --batch 16 --quiet",
}
# Commands that write one file, which is named last.
WRITERS = [
    "play --seconds 1 --record {out}/a.mp4",
    "play --seconds 1 --record {out}/a.gif",
    "zoo restyle {scratch}/stylist {scratch}/a.gif -o {out}/b.mp4",
    "zoo sample {scratch}/before/zoo -o {out}/a.jpg",
    "generate -o {out}/a.glb",
    "convert {clips}/0.bvh {out}/a.bvh",
    "import {clips} -o {out}/a.h5",
    "inspect {scratch}/before/data.h5 --plot {out}/a.png",
    "export -o {out}/a.onnx",
    "export -o {out}/a.c",
    "bake -o {out}/clips.glb",
]
USERS_FILES = [
    "hero/weights-best.safetensors",
    "hero/controllers/mine.safetensors",
    "hero/training/controllers/joystick/notes.txt",
    "zoo/training/notes.txt",
]


def start_command(words):
    """Forked, so that the moment of the kill falls in the work and not in importing torch."""
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        try:
            main(words)
        except SystemExit as stop:
            os._exit(stop.code)
        os._exit(0)
    return child


def wait_for_exit(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def run_command(words):
    return wait_for_exit(start_command(words))


def hash_models(directory):
    """What the folder's data set and models are. All must open."""
    assert all((directory / name).read_text() == "mine" for name in USERS_FILES)
    hero = Character.load(directory / "hero")
    models = {"hero": hero, "zoo": zoo.load(directory / "zoo"), **hero.controllers}
    models |= {style.name: style for style in hero.skills.styles}
    weights = {name: hash_weights(model) for name, model in models.items()}
    return weights | {"data": Dataset(directory / "data.h5").compute_checksum()}


def hash_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


@contextmanager
def mount_small_disk(directory):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", directory], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", directory], check=True)


def fill_disk(directory, free_bytes):
    (directory / "filler").write_bytes(bytes(shutil.disk_usage(directory).free - free_bytes))


class Stress:
    def __init__(self, scratch):
        self.scratch, self.before, self.out = scratch, scratch / "before", scratch / "out"
        for seed in range(6):
            command = f"generate --seconds 30 --seed {seed} -o {{clips}}/{seed}.bvh"
            assert run_command(self.format_command(command)) == 0
        for name in ("import", "build", "zoo"):
            assert run_command(self.format_command(COMMANDS[name], self.before)) == 0
        for name in USERS_FILES:
            (self.before / name).write_text("mine")
        self.seconds, self.expected = {}, {}
        for name in COMMANDS:
            first, started = self.prepare_overwrite(name, checkpoints=True), time.perf_counter()
            assert run_command(first) == 0
            self.seconds[name], self.expected[name] = (
                time.perf_counter() - started,
                hash_models(self.out),
            )
            shutil.rmtree(self.out)

    def format_command(self, command, out=None):
        paths = {"scratch": self.scratch, "clips": self.scratch / "clips", "out": out or self.out}
        return [word.format(**paths) for word in command.split()]

    def prepare_overwrite(self, name, checkpoints):
        """Lay out finished work, and return the command that replaces part of it."""
        left_out = (
            shutil.ignore_patterns() if checkpoints else shutil.ignore_patterns("checkpoint.*")
        )
        shutil.copytree(self.before, self.out, ignore=left_out, dirs_exist_ok=True)
        seed = [] if name == "import" else ["--seed", "1"]
        return [*self.format_command(COMMANDS[name]), *seed, "--overwrite"]

    def check_recovery(self, name, first):
        """Resume, or start again if that is refused. Returns which."""
        hash_models(self.out)
        stopped = hash_files(self.out)
        status = 1 if name in ("import", "learn") else run_command([*first[:-1], "--resume"])
        if status:
            assert status == 1, name
            assert hash_files(self.out) == stopped, name
            assert run_command(first) == 0
        assert hash_models(self.out) == self.expected[name], name
        assert not [*self.out.glob("hero/**/*.h5"), *self.out.glob("**/*.partial")], name
        return "started again" if status else "resumed"

    def interrupt_commands(self, times):
        rng = random.Random(0)
        for index in range(times):
            turn, which = divmod(index, len(COMMANDS))
            name, sign = list(COMMANDS)[which], (signal.SIGINT, signal.SIGKILL)[turn % 2]
            first = self.prepare_overwrite(name, checkpoints=rng.random() < 0.5)
            # Squared, for enough kills before the first checkpoint.
            child, delay = start_command(first), 0.95 * self.seconds[name] * rng.random() ** 2
            time.sleep(delay)
            os.kill(child, sign)
            how = f"{sign.name} at {delay:.2f} s, exit {wait_for_exit(child)}"
            print(f"{name}: {how}, {self.check_recovery(name, first)} alike", flush=True)
            shutil.rmtree(self.out)

    def fill_disk_in_training(self):
        for name in COMMANDS:
            with mount_small_disk(self.out):
                first = self.prepare_overwrite(name, checkpoints=False)
                fill_disk(self.out, free_bytes=100_000)
                assert run_command(first) == 1
                (self.out / "filler").unlink()
                print(f"{name}: a full disk, {self.check_recovery(name, first)} alike", flush=True)

    def fill_disk_in_writers(self):
        zoo.save(Stylist(zoo.FastStyleRecipe(width=2)), self.scratch / "stylist")
        assert run_command(self.format_command("play --seconds 0.5 --record {scratch}/a.gif")) == 0
        for command in WRITERS:
            with mount_small_disk(self.out):
                words = self.format_command(command)
                Path(words[-1]).write_text("old")
                fill_disk(self.out, free_bytes=4096)
                before = hash_files(self.out)
                assert run_command([*words, "--overwrite"]) == 1, command
                assert hash_files(self.out) == before, command
                print(f"{words[0]} to {words[-1][-3:]}: a full disk, the old file kept", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # loads much of torch, once for all the forks
    with tempfile.TemporaryDirectory() as directory:
        stress = Stress(Path(directory))
        stress.interrupt_commands(int(sys.argv[1]) if sys.argv[1:] else 48)
        stress.out.mkdir()
        stress.fill_disk_in_training()
        stress.fill_disk_in_writers()
