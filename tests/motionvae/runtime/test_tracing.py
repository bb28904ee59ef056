"""Tracing with a torch that has lost its deprecated ONNX exporter, or both exporters."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import envs  # noqa: F401
from motionvae.export.exported_step import ExportedStep
from motionvae.runtime import session_cache
from motionvae.runtime.graph_variant import GraphVariant
from motionvae.runtime.step import INPUT_NAMES, Step
from motionvae.runtime.step_graphs import StepGraphs
from motionvae.runtime.tracing import create_session, trace_to_onnx

REPOSITORY = Path(__file__).parents[3]


def remove_exporters(monkeypatch, *exporters):
    original_export = torch.onnx.export

    def export(*arguments, dynamo, **options):
        if ("torch.export" if dynamo else "TorchScript") in exporters:
            raise NotImplementedError("removed")
        return original_export(*arguments, dynamo=dynamo, **options)

    monkeypatch.setattr(torch.onnx, "export", export)


def run_environment(character):
    env = gymnasium.make("MotionVAE/Joystick-v0", character=character)
    env.reset(seed=0)
    return [env.step(np.full(env.action_space.shape, 0.1, "f4"))[0] for _ in range(5)]


def run_driver_graph(character):
    """Run a driver's unbatched basic step. The export has the skills and the terrain."""
    graphs = StepGraphs(Step(character))
    session = graphs.get_step_session(GraphVariant())
    state = graphs.step.create_state().numpy()
    root = np.zeros((1, 3), "f4")
    command = np.array([[0.5, 1.2, 0.5]], "f4")
    positions = []
    for _ in range(10):
        inputs = {"state": state, "root": root, "command": command}
        state, root, _, position, _ = session.run(None, inputs)
        positions.append(position)
    return positions


def run_exported_graph(character):
    step = ExportedStep(Step(character))
    model = step.trace_graph()
    assert bytes(REPOSITORY) + b"/" not in model
    root = np.eye(3, dtype="f4")
    inputs = (step.initial_state.repeat(3, 1).numpy(), root, root + 1)
    outputs = create_session(model).run(None, dict(zip(INPUT_NAMES, inputs, strict=True)))
    return np.concatenate([output.reshape(3, -1) for output in outputs], 1)


@pytest.mark.filterwarnings("error:.*stepping in torch")
@pytest.mark.parametrize("run_graph", [run_environment, run_driver_graph, run_exported_graph])
def test_torch_export_matches_torchscript(bundled_character, monkeypatch, run_graph):
    expected = run_graph(bundled_character)
    remove_exporters(monkeypatch, "TorchScript")
    monkeypatch.setattr(session_cache, "load_or_trace", lambda _, trace: trace())
    np.testing.assert_allclose(run_graph(bundled_character), expected, atol=1e-3)


def test_environment_steps_in_torch_without_exporter(bundled_character, monkeypatch):
    expected = run_environment(bundled_character)
    remove_exporters(monkeypatch, "TorchScript", "torch.export")
    with pytest.warns(UserWarning, match="stepping in torch"):
        np.testing.assert_allclose(run_environment(bundled_character), expected, atol=1e-3)


def test_export_reports_missing_exporter(monkeypatch, run_cli, tmp_path):
    remove_exporters(monkeypatch, "TorchScript", "torch.export")
    assert "cannot export to ONNX" in run_cli("export", "-o", tmp_path / "a.onnx", fails=True)


def test_error_in_traced_function_is_not_wrapped():
    with pytest.raises(ZeroDivisionError):
        trace_to_onnx(lambda tensor: (tensor * (1 // 0),), [torch.ones(1)], ["input"])
