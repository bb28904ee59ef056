"""Rig inference for several skeletons, with each hint applied only to those that it describes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mocap.errors import InputError, format_parameter, wrap_read_errors
from mocap.motion import Motion
from mocap.rig_inference.inference import infer_rig
from mocap.rigging.hints import RigHints
from mocap.rigging.rig import Rig

type Samples = Sequence[Motion]  # of the takes of one skeleton, in their file's axes and unit

MAX_UNIT_RATIO = 2.0  # a child's legs are over half an adult's; the common units differ by more
MIN_FLOOR_RANGE_GAIN = 0.3  # leg lengths by which the lowest joint varies less on the true up axis


def infer_rigs(skeleton_samples: Sequence[Samples], hints: RigHints) -> list[Rig | InputError]:
    """Return each skeleton's rig, or the error that prevented its inference.

    Raises InputError if a hint names joints that no skeleton has.
    """
    if len(skeleton_samples) < 2:
        return [_try_infer_rig(samples, hints) for samples in skeleton_samples]
    joint_names = [set(samples[0].skeleton.names) for samples in skeleton_samples]
    hints_by_skeleton = _distribute_joint_hints(hints, joint_names)
    estimates = [
        _try_infer_rig(samples, replace(skeleton_hints, up=None, metres_per_unit=None))
        for samples, skeleton_hints in zip(skeleton_samples, hints_by_skeleton, strict=True)
    ]
    if hints.up is None and hints.metres_per_unit is None:
        return estimates
    units = _distribute_unit_hint(hints.metres_per_unit, estimates)
    rigs = []
    for samples, skeleton_hints, estimate, unit in zip(
        skeleton_samples, hints_by_skeleton, estimates, units, strict=True
    ):
        up = hints.up
        if up and isinstance(estimate, Rig) and _contradicts_up_hint(estimate, samples, up):
            up = None
        rigs.append(_try_infer_rig(samples, replace(skeleton_hints, up=up, metres_per_unit=unit)))
    return rigs


def _try_infer_rig(samples: Samples, hints: RigHints) -> Rig | InputError:
    """Return the rig, or an error without a source prefix, which the caller adds for each take."""
    try:
        with wrap_read_errors("", "skeleton"):
            return infer_rig(samples, hints)
    except InputError as error:
        return InputError(str(error).removeprefix(": "))


def _distribute_joint_hints(hints: RigHints, joint_names: list[set[str]]) -> list[RigHints]:
    """Return `hints` for each set of `joint_names`, without the fields that name other joints."""
    hints_by_skeleton = [hints] * len(joint_names)
    joint_fields = (  # the name, the joints that it lists, and its unset value
        ("hips", () if hints.hips is None else (hints.hips,), None),
        ("toes", hints.toes, ()),
        ("mirror_pairs", hints.mirror_pairs, ()),
    )
    for field_name, joints, unset_value in joint_fields:
        if not any(names.issuperset(joints) for names in joint_names):
            raise InputError(
                f"{format_parameter(field_name)}: no skeleton has {' and '.join(joints)}"
            )
        unset_field: dict[str, Any] = {field_name: unset_value}
        for index, names in enumerate(joint_names):
            if not names.issuperset(joints):
                hints_by_skeleton[index] = replace(hints_by_skeleton[index], **unset_field)
    return hints_by_skeleton


def _distribute_unit_hint(
    metres_per_unit: float | None, estimates: list[Rig | InputError]
) -> list[float | None]:
    """Return `metres_per_unit` for each skeleton that it makes a plausible size, and else None.

    If it suits no skeleton, it applies to all.
    """
    if metres_per_unit is None or metres_per_unit <= 0:
        return [metres_per_unit] * len(estimates)
    plausible_flags = [
        not isinstance(estimate, Rig)
        or 1 / MAX_UNIT_RATIO < metres_per_unit / estimate.metres_per_unit < MAX_UNIT_RATIO
        for estimate in estimates
    ]
    if not any(plausible_flags):
        return [metres_per_unit] * len(estimates)
    return [metres_per_unit if is_plausible else None for is_plausible in plausible_flags]


def _contradicts_up_hint(estimate: Rig, samples: Samples, hinted_up: str) -> bool:
    """Return whether `samples` stay on a floor along the estimated up axis but not `hinted_up`."""
    axis = "XYZ".index(hinted_up[-1])
    sign = -1 if hinted_up.startswith("-") else 1
    range_gains = []
    for sample in samples:
        estimated_heights = estimate.from_source(sample).positions[:, estimate.body, 1]
        coordinates = estimate.to_rig_hierarchy(sample).positions[:, estimate.body, axis]
        hinted_heights = coordinates * sign * estimate.metres_per_unit
        range_gains.append(np.ptp(hinted_heights.min(1)) - np.ptp(estimated_heights.min(1)))
    return bool(np.mean(range_gains) > MIN_FLOOR_RANGE_GAIN * estimate.leg_length)
