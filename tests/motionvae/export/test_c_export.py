import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from mocap.geometry.rotations import from_quaternions
from motionvae.export.c.export import _format_string
from motionvae.runtime.graph_variant import FULL_VARIANT
from motionvae.runtime.step import Step
from scripts.main import main

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs C and C++ compilers")
STRICT_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
GAME_FRAME_COUNT = 260
# Walks plainly, then in a style, acting, pushed and on a ramp, and writes the struct before and
# after each step. It then steps from garbage, and fails unless a second character has walked too.
GAME_SOURCE = """
#include <cmath>
#include <cstdio>
#include <initializer_list>
#include "hero.h"
#include "small-one.h"
static float get_ramp_height(void *, float, float, float z) { return z > 5 ? 0.3f * (z - 5) : 0; }
int main() {
  hero_character hero;
  small_one_character other;
  hero_start(&hero, 7);
  small_one_start(&other, 0);
  for (int frame = 0; frame < FRAME_COUNT; frame++) {
    if (frame == 60) hero_set_style(&hero, HERO_STYLE_ANGRY);
    if (frame == 60) hero_set_half_life(&hero, 0.1f);
    if (frame == 90) hero_act(&hero, HERO_ACTION_JUMP);
    if (frame == 140) hero.root[0] += 0.1f;
    if (frame > 150) hero_sense(&hero, get_ramp_height, 0);
    fwrite(&hero, sizeof hero, 1, stdout);
    hero_step(&hero, 0.2f, 1.3f, 0.2f);
    small_one_step(&other, 0, 1, 0);
    fwrite(&hero, sizeof hero, 1, stdout);
  }
  for (float invalid : {NAN, INFINITY, -3e38f, 1e8f}) {
    for (float &value : hero.state) value = invalid;
    hero.root[0] = invalid;
    hero_act(&hero, 99);
    hero_set_style(&hero, -1);
    hero_step(&hero, invalid, invalid, invalid);
  }
  return !(other.root[1] > 7 && other.root[1] < 9);
}
"""
# Prints the position after each step. With an argument, some inputs are NaN or infinite; without
# one, they hold what the guard replaces those with.
GUARD_SOURCE = """
#include <stdio.h>
#include <stdlib.h>
#include "hero.h"
static float get_height(void *height, float x, float y, float z) { return *(float *)height; }
int main(int argc, char **argv) {
  int is_invalid = argc > 1;
  float number = is_invalid ? strtof(argv[1], 0) : 0;
  hero_character hero;
  hero_start(&hero, 0);
  for (int frame = 0; frame < 60; frame++) {
    if (frame == 10 && is_invalid) hero.root[0] = hero.root[2] = number;
    if (frame == 20) hero_set_half_life(&hero, number);
    if (frame == 20) hero_set_weight(&hero, 1, number);
    if (frame > 40) hero_sense(&hero, get_height, &number);
    float angle = is_invalid ? number : hero.root[2];
    if (frame == 30) hero_step(&hero, angle, number, angle);
    else hero_step(&hero, 0.2f, 1.3f, 0.2f);
    printf("%f %f %f\\n", hero.position[0], hero.position[1], hero.position[2]);
  }
}
"""
QUEUE_SOURCE = """
#include <stdio.h>
#include "hero.h"
int main(void) {
  hero_character hero;
  int accepted_count = 0;
  int last_action = 0;
  hero_start(&hero, 0);
  for (int i = 0; i < 9; i++) accepted_count += hero_act(&hero, i < 8 ? 1 + i % 3 : 4);
  while (hero_action(&hero)) {
    if (hero_action(&hero) != last_action) printf("%d ", last_action = hero_action(&hero));
    hero_step(&hero, 0, 0, 0);
  }
  printf("of %d", accepted_count);
}
"""


class CharacterStruct(NamedTuple):
    """The members of the C struct, with a row for each frame."""

    root: torch.Tensor
    contacts: torch.Tensor
    position: torch.Tensor
    rotations: torch.Tensor
    translations: torch.Tensor
    state: torch.Tensor


def run_compiler(directory, *command):
    subprocess.run(command, cwd=directory, check=True)


def run_program(path, *arguments):
    return subprocess.check_output([path, *arguments], env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.fixture(scope="module")
def build_directory(tmp_path_factory):
    """A directory with the exported hero.c and hero.h, and hero.o with sanitizers."""
    directory = tmp_path_factory.mktemp("c")
    main(["export", "-o", str(directory / "hero.c")])
    run_compiler(directory, "cc", *STRICT_FLAGS, *SANITIZER_FLAGS, "-c", "hero.c")
    return directory


@pytest.fixture(scope="module")
def release_object(build_directory):
    """The hero at -O2 with fast math, and with no symbol that the compiler itself would add."""
    flags = ["-O2", "-ffast-math", "-fno-pic", "-fno-stack-protector"]
    run_compiler(build_directory, "cc", *flags, "-c", "hero.c", "-o", "release.o")
    return build_directory / "release.o"


@pytest.fixture(scope="module")
def game_frames(bundled_character, build_directory, avatar_file):
    """The struct before and after each step, in a C++ game that links two exports."""
    main(["export", "--rig", str(avatar_file), "-o", str(build_directory / "small-one.c")])
    run_compiler(build_directory, "cc", *STRICT_FLAGS, "-c", "small-one.c")
    (build_directory / "game.cpp").write_text(GAME_SOURCE)
    inputs = [f"-DFRAME_COUNT={GAME_FRAME_COUNT}", "game.cpp", "hero.o", "small-one.o"]
    run_compiler(build_directory, "c++", *SANITIZER_FLAGS, *inputs, "-o", "game")

    floats = torch.tensor(np.frombuffer(run_program(build_directory / "game"), "f4"))
    joint_count = len(bundled_character.rig.skeleton)
    sizes = [3, 2, 3, 4 * joint_count, 3 * joint_count, Step(bundled_character).layout.size]
    before, after = floats.view(GAME_FRAME_COUNT, 2, -1).unbind(1)
    return CharacterStruct(*before.split(sizes, 1)), CharacterStruct(*after.split(sizes, 1))


def test_c_step_matches_torch(bundled_character, game_frames):
    before, after = game_frames
    command = torch.tensor([[0.2, 1.3, 0.2]]).repeat(GAME_FRAME_COUNT, 1)
    step = Step(bundled_character)
    _, root, contacts, position, rotations = step(before.state, before.root, command, FULL_VARIANT)
    for actual, expected in [
        (after.root, root),
        (after.contacts, contacts),
        (after.position, position),
    ]:
        np.testing.assert_allclose(actual, expected, atol=0.015)
        assert (actual - expected).abs().mean() < 5e-4
    actual_matrices = from_quaternions(after.rotations.reshape(rotations.shape).numpy())
    assert np.abs(actual_matrices - from_quaternions(rotations.numpy())).mean() < 1e-3


def test_sensing_makes_character_climb_ramp(game_frames):
    _, after = game_frames
    assert after.position[-1, 1] > 1.5


@pytest.fixture(scope="module")
def symbols(release_object):
    """The type letter and the name of each symbol, as `nm` lists them."""
    lines = subprocess.check_output(["nm", release_object], text=True).splitlines()
    return [line.split()[-2:] for line in lines]


def test_object_has_no_writable_data(symbols):
    assert {symbol_type for symbol_type, _ in symbols} <= set("rRtTU")


def test_public_symbols_have_prefix(symbols):
    assert all(name.startswith("hero_") for symbol_type, name in symbols if symbol_type in "RT")


def test_object_needs_only_libm(symbols):
    undefined = {name for symbol_type, name in symbols if symbol_type == "U"} - {"memset", "memcpy"}
    assert undefined
    assert all(name.endswith("f") for name in undefined)


def test_documented_example_climbs_ramp_and_stops_at_wall(build_directory):
    example = Path(__file__).parents[3] / "docs" / "example.c"
    flags = [*STRICT_FLAGS, *SANITIZER_FLAGS, "-I."]
    run_compiler(build_directory, "cc", *flags, example, "hero.o", "-lm", "-o", "example")
    output = run_program(build_directory / "example")
    _, y, z = map(float, output.splitlines()[-1].split())
    assert b"jump" in output
    assert 7.5 < z < 8.1
    assert 1.9 < y < 2.3


def test_string_literal_escapes_special_characters():
    assert _format_string('a"\\n*/??/é1') == r'"a\042\134n\052\057\077\077\057\303\2511"'


def test_foreign_header_is_not_replaced(run_cli, tmp_path):
    (tmp_path / "hero.h").write_text("int mine;")
    assert "move it away" in run_cli("export", "-o", tmp_path / "hero.c", "--overwrite", fails=True)


def test_file_name_must_be_c_identifier(run_cli, tmp_path):
    assert "letters" in run_cli("export", "-o", tmp_path / "3 men.c", fails=True)


@pytest.fixture(scope="module")
def guard_program(build_directory, release_object):
    (build_directory / "guard.c").write_text(GUARD_SOURCE)
    flags = ["-O2", "-ffast-math", "-no-pie"]
    run_compiler(build_directory, "cc", *flags, "guard.c", release_object, "-lm", "-o", "guard")
    return build_directory / "guard"


@pytest.mark.parametrize("number", ["nan", "-nan", "inf", "-inf"])
def test_non_finite_input_is_replaced_under_fast_math(guard_program, number):
    expected = np.loadtxt(run_program(guard_program).splitlines())
    actual = np.loadtxt(run_program(guard_program, number).splitlines())
    np.testing.assert_allclose(actual, expected, atol=1e-3, equal_nan=False)


def test_action_requests_run_in_order_until_queue_is_full(build_directory):
    (build_directory / "queue.c").write_text(QUEUE_SOURCE)
    run_compiler(build_directory, "cc", *SANITIZER_FLAGS, "queue.c", "hero.o", "-lm", "-o", "queue")
    assert run_program(build_directory / "queue") == b"1 2 3 1 2 3 1 2 of 8"
