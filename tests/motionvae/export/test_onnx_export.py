import json
import subprocess
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from envs import generate
from mocap.geometry.rotations import from_quaternions
from mocap.rig_file import RigFile
from motionvae import Character
from motionvae.character.controller import COMMAND_OBSERVATION_SIGNS, Controller
from motionvae.draws import Draws
from motionvae.export.c.unrolling import unroll_graph
from motionvae.export.exported_step import ExportedStep
from motionvae.export.onnx_export import export_onnx
from motionvae.models.symmetry import MirrorMap
from motionvae.runtime.graph_variant import FULL_VARIANT
from motionvae.runtime.step import INPUT_NAMES, Step

TESTS_DIRECTORY = Path(__file__).parents[2]
# Each is in the manual of Unity's Inference Engine 2, and onnxruntime-web has them all.
PORTABLE_OPERATORS = set(
    """Abs Add And ArgMax ArgMin Atan Cast Clip Concat Constant ConstantOfShape Cos Div Elu Equal
    Exp Expand Flatten Gather Gemm Greater GreaterOrEqual Identity Less LessOrEqual LogSoftmax
    MatMul Max Min Mod Mul Neg Not Or Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin
    ReduceSum Relu Reshape Round Shape Sin Slice Softmax Split Sqrt Squeeze Sub Tanh Transpose
    Unsqueeze Where""".split()  # noqa: SIM905
)
ALL_COLUMNS = slice(None)
RECOVERY_FRAMES = 60
WALK_COMMAND = np.ones((2, 3))  # for two characters: 1 m/s at a heading of 1 radian
# Walks for 59 frames, one of them with an invalid root, and prints the last position.
WEB_SCRIPT = """
const fs = require("fs");
const ort = require("onnxruntime-web");
const [modelPath, descriptionPath] = process.argv.slice(1);
const toRow = values => new ort.Tensor("float32", Float32Array.from(values), [1, values.length]);
ort.env.wasm.numThreads = 1;
ort.InferenceSession.create(fs.readFileSync(modelPath)).then(async session => {
  let outputs = {
    next_state: toRow(require(descriptionPath).start_state),
    next_root: toRow([0, 0, 0]),
  };
  for (let frame = 0; frame < 59; frame++) {
    const root = frame == 30 ? toRow([NaN, Infinity, NaN]) : outputs.next_root;
    outputs = await session.run({state: outputs.next_state, root, command: toRow([0, 1.2, 0])});
  }
  console.log(JSON.stringify(Array.from(outputs.position.data)));
});
"""


@pytest.fixture(scope="module")
def model_path(bundled_character, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "hero.onnx"
    export_onnx(ExportedStep(Step(bundled_character)), path)
    return path


@pytest.fixture(scope="module")
def session(model_path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_path, options)


def run_step(session, state, root, command):
    arrays = (np.asarray(values, np.float32) for values in (state, root, command))
    return session.run(None, dict(zip(INPUT_NAMES, arrays, strict=True)))


def roll_out(session, inputs):
    """Return the outputs of a step on `inputs`, and of `RECOVERY_FRAMES` of walking after it."""
    frames = [run_step(session, **inputs)]
    for _ in range(RECOVERY_FRAMES):
        state, root, *_ = frames[-1]
        frames.append(run_step(session, state, root, WALK_COMMAND))
    return frames


def test_onnx_step_matches_torch_through_collisions(bundled_character, session):
    draws = Draws(0)
    step = Step(bundled_character)
    state = step.create_state(3)
    for frame in range(400):
        if frame % 100 == 0:
            command = draws.uniform(3, 3, high=3.5)
            root = draws.normal(3, 3)
        root[:, 1] = root[:, 1].clamp(-1, 1)
        _, *actual_outputs, actual_rotations = run_step(session, state, root, command)
        state, root, contacts, position, rotations = step(state, root, command, FULL_VARIANT)
        for actual, expected in zip(actual_outputs, (root, contacts, position), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-3)
        np.testing.assert_allclose(
            from_quaternions(actual_rotations), from_quaternions(rotations.numpy()), atol=5e-3
        )


@pytest.fixture(scope="module")
def avatar_graph(bundled_character, avatar_file):
    step = ExportedStep(Step(bundled_character, RigFile.read(avatar_file)))
    return onnx.load_from_string(step.trace_graph()).graph


def test_operators_are_portable(avatar_graph):
    assert {"MatMul"} < {node.op_type for node in avatar_graph.node} <= PORTABLE_OPERATORS


def test_batch_is_only_dynamic_axis(avatar_graph):
    for tensor in [*avatar_graph.input, *avatar_graph.output]:
        batch_axis, *other_axes = tensor.type.tensor_type.shape.dim
        assert batch_axis.dim_param
        assert all(axis.dim_value for axis in other_axes)


@pytest.fixture(scope="module")
def start_state(model_path):
    """The (2, S) state of two standing characters."""
    description = json.loads(model_path.with_suffix(".json").read_text())
    return np.array([description["start_state"]] * 2, np.float32)


@pytest.fixture(scope="module")
def valid_inputs(session, start_state):
    """The inputs for two characters that have walked for two seconds."""
    state = start_state
    root = np.zeros((2, 3))
    for _ in range(60):
        state, root, *_ = run_step(session, state, root, WALK_COMMAND)
    return {"state": state, "root": root, "command": WALK_COMMAND}


@pytest.fixture(scope="module")
def undisturbed_frames(session, valid_inputs):
    return roll_out(session, valid_inputs)


def overwrite_first_row(inputs, name, columns, values):
    array = inputs[name].copy()
    array[0, columns] = values
    return inputs | {name: array}


@pytest.fixture(
    scope="module",
    params=list(product(INPUT_NAMES, [0, 1, 2, ALL_COLUMNS], [np.nan, np.inf, -np.inf, 3e38])),
    ids=lambda case: "-".join(map(str, case)),
)
def invalid_case(request):
    """The name of an input, its columns that are invalid for the first character, and the value."""
    return request.param


@pytest.fixture(scope="module")
def disturbed_frames(session, valid_inputs, invalid_case):
    return roll_out(session, overwrite_first_row(valid_inputs, *invalid_case))


def test_invalid_input_is_replaced_as_documented(
    session, start_state, valid_inputs, invalid_case, disturbed_frames
):
    name, columns, _ = invalid_case
    root = valid_inputs["root"]
    replacements = {"state": start_state, "root": root, "command": root[:, 2:] * [1, 0, 1]}
    inputs = overwrite_first_row(valid_inputs, name, columns, replacements[name][0, columns])
    np.testing.assert_equal(disturbed_frames[0], run_step(session, **inputs))


def test_invalid_input_does_not_affect_other_rows(disturbed_frames, undisturbed_frames):
    for disturbed, undisturbed in zip(disturbed_frames, undisturbed_frames, strict=True):
        for actual, expected in zip(disturbed, undisturbed, strict=True):
            assert np.array_equal(actual[1], expected[1])


def test_character_walks_on_after_invalid_input(
    session, start_state, valid_inputs, invalid_case, disturbed_frames, undisturbed_frames
):
    """One whose whole state is replaced stands, so it is compared with one that starts there."""
    name, columns, _ = invalid_case
    expected_frames = undisturbed_frames
    if name == "state" and columns == ALL_COLUMNS:
        expected_frames = roll_out(session, valid_inputs | {"state": start_state})
    assert all(np.isfinite(output).all() for frame in disturbed_frames for output in frame)
    _, actual_root, *_ = disturbed_frames[-1]
    _, expected_root, *_ = expected_frames[-1]
    np.testing.assert_allclose(actual_root[0], expected_root[0], atol=0.5)


@pytest.mark.skipif(
    not (TESTS_DIRECTORY / "node_modules" / "onnxruntime-web").exists(),
    reason="needs `npm ci` in tests/",
)
def test_graph_runs_in_onnxruntime_web_past_invalid_root(bundled_character, model_path):
    command = ["node", "-e", WEB_SCRIPT, model_path, model_path.with_suffix(".json")]
    actual = json.loads(subprocess.check_output(command, cwd=TESTS_DIRECTORY))
    expected = generate("joystick", bundled_character, seconds=2, commands=[[0, 1.2, 0]])
    np.testing.assert_allclose(actual, expected.root[59], atol=5e-3)


@pytest.fixture(scope="module", params=["experts", "plain", "specialists", "vq"])
def untrained_step(request, bundled_character, rig, tiny_recipe):
    """The step of an untrained character with each kind of model."""
    recipe = replace(tiny_recipe, model=request.param)
    character = Character(rig, recipe, bundled_character.coverage)
    character.requires_grad_(False).eval()
    observation_mirror = MirrorMap.from_signs(COMMAND_OBSERVATION_SIGNS) + character.body_mirror
    controller = Controller(observation_mirror, 4, MirrorMap.from_pairs(recipe.latent))
    character.controllers["joystick"] = controller.requires_grad_(False)
    return ExportedStep(Step(character))


def test_model_exports_portably_for_any_batch_size(untrained_step):
    model = untrained_step.trace_graph()
    assert {node.op_type for node in onnx.load_from_string(model).graph.node} <= PORTABLE_OPERATORS
    session = onnxruntime.InferenceSession(model)
    for count in (1, 5):
        state = untrained_step.initial_state.repeat(count, 1)
        outputs = run_step(session, state, torch.zeros(count, 3), torch.ones(count, 3))
        assert [len(output) for output in outputs] == [count] * 5


def test_model_unrolls_for_c(untrained_step):
    model = untrained_step.trace_graph(replace(FULL_VARIANT, batched=False))
    assert "rotations" in unroll_graph(model).outputs
