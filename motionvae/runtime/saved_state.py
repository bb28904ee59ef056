"""A driver's saved state: converting it to JSON values, and validating it on the way back."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from mocap.errors import require, wrap_read_errors
from mocap.geometry.rotations import Array
from motionvae.runtime.interpolation import FrameInterpolator
from motionvae.runtime.step_graphs import StepGraphs
from motionvae.storage.migrations import DRIVER

BONE_LENGTH_TOLERANCE = 1e-4  # m; one file may be read with different rounding on two machines


class DriverSnapshot(NamedTuple):
    """All that changes as a driver runs."""

    state: Array  # (B, S)
    last_root: Array  # (B, 3) as the last step left it
    contacts: Array  # (B, legs)
    root: Array  # `Driver.root`, which the host may have changed since; (3,) without a `count`
    interpolator: FrameInterpolator | None  # None unless the last step had a `dt`

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The arrays, in their stored order."""
        return self.state, self.last_root, self.contacts, self.root


def serialize_snapshot(snapshot: DriverSnapshot, graphs: StepGraphs) -> dict[str, Any]:
    """Return `snapshot`, of a driver that runs `graphs`, as values that `json` can write."""
    interpolation = None
    if interpolator := snapshot.interpolator:
        interpolation = [interpolator.phase, *(array.tolist() for array in interpolator.histories)]
    return DRIVER.create_header() | {
        "styles": graphs.step.character.styles,
        "actions": graphs.step.character.actions,
        "identity": _get_identity(graphs),
        "arrays": [array.tolist() for array in snapshot.arrays],
        "between": interpolation,
    }


def parse_snapshot(
    saved: dict[str, Any], graphs: StepGraphs, template: DriverSnapshot
) -> DriverSnapshot:
    """Return the snapshot in `saved`, which must be of `graphs` and have `template`'s shapes."""
    with wrap_read_errors("the saved state", "driver's state"):
        saved = deepcopy(saved)
        DRIVER.upgrade(saved)
        _check_skills(saved, graphs)
        _check_identity(saved["identity"], _get_identity(graphs))
        shapes = [array.shape for array in template.arrays]
        state, last_root, contacts, root = _convert_arrays(saved["arrays"], shapes)
        interpolator = None
        if saved["between"]:
            phase, *histories = saved["between"]
            interpolator = FrameInterpolator(state, last_root, contacts, graphs.step.rig.size)
            interpolator.phase = float(phase)
            shapes = [history.shape for history in interpolator.histories]
            interpolator.histories = _convert_arrays(histories, shapes)
    return DriverSnapshot(state, last_root, contacts, root, interpolator)


def _get_identity(graphs: StepGraphs) -> dict[str, Any]:
    """Return the decoder's digest, and the name and bone length in metres of each joint."""
    skeleton = graphs.step.rig.skeleton
    return {
        "decoder": graphs.decoder_digest,
        "joints": list(skeleton.names),
        "bone_lengths": np.linalg.norm(skeleton.offsets, axis=1).tolist(),
    }


def _check_skills(saved: dict[str, Any], graphs: StepGraphs) -> None:
    character = graphs.step.character
    for key, expected in (("styles", character.styles), ("actions", character.actions)):
        require(saved[key] == expected, f"has the {key} {saved[key]}, expected {expected}")


def _check_identity(actual: dict[str, Any] | None, expected: dict[str, Any]) -> None:
    if actual is None:  # version 1 did not record it
        return
    require(actual["decoder"] == expected["decoder"], "is of another character")
    is_same_rig = actual["joints"] == expected["joints"] and np.allclose(
        actual["bone_lengths"], expected["bone_lengths"], rtol=0, atol=BONE_LENGTH_TOLERANCE
    )
    require(is_same_rig, "is of another rig")


def _convert_arrays(values: list[Any], shapes: list[tuple[int, ...]]) -> list[Array]:
    """Return saved nested lists as float32 arrays, which must be finite and have `shapes`."""
    arrays = [np.array(nested_list, "f4") for nested_list in values]
    for array, shape in zip(arrays, shapes, strict=True):
        require(array.shape == shape, f"has an array of shape {array.shape}, expected {shape}")
        require(np.isfinite(array).all(), "has a number that is not finite")
    return arrays
