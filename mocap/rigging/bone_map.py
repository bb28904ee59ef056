"""A humanoid bone map: which joint has each role. Users can edit one as a small JSON file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mocap.errors import InputError, require, wrap_read_errors
from mocap.io.archives import read_file
from mocap.io.files import write_bytes
from mocap.rigging.anatomy import Body, Limb
from mocap.versioning import BONE_MAP

# The roles have the names that VRM and Unity give them. A Shoulder is a collarbone.
SIDES = ("left", "right")
LEG_PARTS = ("UpperLeg", "LowerLeg", "Foot")
ARM_PARTS = ("UpperArm", "LowerArm", "Hand")
SIDED_PARTS = (*LEG_PARTS, "Toes", "Shoulder", *ARM_PARTS)
ROLES = ("hips", "head", *(side + part for side in SIDES for part in SIDED_PARTS))

BoneMap = dict[str, int]  # role to joint index


def extract_limbs(bone_map: BoneMap, parts: tuple[str, ...]) -> tuple[Limb, ...]:
    """Return the left and right limb for `LEG_PARTS` or `ARM_PARTS`; none if a role is missing."""
    if any(side + part not in bone_map for side in SIDES for part in parts):
        return ()
    limbs = []
    for side in SIDES:
        upper, middle, end = (bone_map[side + part] for part in parts)
        toe = bone_map.get(side + "Toes", end) if parts == LEG_PARTS else end
        limbs.append(Limb(upper, middle, end, toe))
    return tuple(limbs)


def create_bone_map(body: Body) -> BoneMap:
    """Return the joint of each role in `body`. A quadruped's forelegs have no roles."""
    joints: dict[str, int | None] = {"hips": body.hips, "head": body.head}
    for side, leg in zip(SIDES, body.legs, strict=False):
        joints |= {side + part: joint for part, joint in zip(LEG_PARTS, leg.joints, strict=False)}
        joints[side + "Toes"] = None if leg.toe == leg.end else leg.toe
    for side, arm, collar in zip(SIDES, body.arms, body.collars, strict=False):
        joints |= {side + part: joint for part, joint in zip(ARM_PARTS, arm.joints, strict=False)}
        joints[side + "Shoulder"] = collar
    return {role: joint for role in ROLES if (joint := joints.get(role)) is not None}


def format_bone_map(bones: BoneMap, names: Sequence[str]) -> dict[str, str | int | None]:
    """Return every role with its joint's name, or its index where several joints share the name."""

    def format_joint(joint: int) -> str | int:
        return names[joint] if names.count(names[joint]) == 1 else joint

    return {role: format_joint(bones[role]) if role in bones else None for role in ROLES}


def write_bone_map(
    path: Path, bones: dict[str, str | int | None], names: Sequence[str], overwrite: bool = False
) -> None:
    """Write `bones`, from `format_bone_map`, and the skeleton's joint `names` as JSON."""
    stored = BONE_MAP.create_header() | {"bones": bones, "joints": list(names)}
    text = json.dumps(stored, indent=2, ensure_ascii=False) + "\n"
    write_bytes(path, text.encode(errors="backslashreplace"), overwrite)


@dataclass(frozen=True)
class BoneMapFile:
    """A bone map as read from its file, before it is resolved against a skeleton."""

    path: str
    bones: dict[str, str | int]  # role to joint name or index
    joint_names: list[str]  # of the skeleton that it was written for; empty if omitted

    @staticmethod
    def read(path: str) -> BoneMapFile:
        """Read and validate a file. Roles that are null or empty are dropped."""
        with wrap_read_errors(path, "bone map"):
            stored = _read_json_object(Path(path))
            BONE_MAP.upgrade(stored)
            bones = {
                role: joint for role, joint in stored["bones"].items() if joint not in (None, "")
            }
            _validate_roles(bones)
            _validate_limbs(bones)
            return BoneMapFile(path, bones, list(stored.get("joints", [])))

    def matches_skeleton(self, names: Sequence[str]) -> bool:
        """Return whether it was written for these joint `names`, or uses no other names."""
        if self.joint_names == list(names):
            return True
        used_names = [joint for joint in self.bones.values() if isinstance(joint, str)]
        has_foreign_indices = len(used_names) < len(self.bones) and bool(self.joint_names)
        return not has_foreign_indices and set(used_names) <= set(names)

    def resolve_joints(self, names: Sequence[str]) -> BoneMap:
        """Return each role's index in `names`, or raise `InputError` for the first invalid one."""
        bone_map: BoneMap = {}
        for role, joint in self.bones.items():
            context = f"{self.path}: {role} is {joint!r}"
            index = _find_joint_index(joint, names, context) if isinstance(joint, str) else joint
            require(
                0 <= index < len(names),
                f"{context}, expected a joint index from 0 to {len(names) - 1}",
            )
            require(index not in bone_map.values(), f"{context}, which already has another role")
            bone_map[role] = index
        return bone_map


def check_bone_maps(paths: Sequence[str], skeletons: Sequence[Sequence[str]]) -> None:
    """Raise `InputError` for a bone map that matches none of `skeletons`, given as joint names."""
    for map_file in map(BoneMapFile.read, paths):
        if any(map(map_file.matches_skeleton, skeletons)):
            continue
        used_joints = set(map_file.bones.values())
        nearest_skeleton = max(skeletons, key=lambda names: len(used_joints.intersection(names)))
        map_file.resolve_joints(nearest_skeleton)  # raises a more specific error, if there is one
        raise InputError(f"{map_file.path}: was written for another skeleton")


def _read_json_object(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(read_file(path), object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError:
        raise InputError("is not in UTF-8; save it with that encoding") from None
    require(isinstance(stored, dict), f"not a {BONE_MAP.name}")
    return stored


def _reject_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    keys = [key for key, _ in pairs]
    for key in keys:
        require(keys.count(key) == 1, f"{key!r} is given twice")
    return dict(pairs)


def _validate_roles(bones: dict[str, object]) -> None:
    for role, joint in bones.items():
        if role not in ROLES:
            advice = _suggest_name(role, ROLES) or "; the spine, neck and other joints need none"
            raise InputError(f"{role!r} is not a role{advice}")
        require(type(joint) in (str, int), f"{role} must be a joint's name or index, got {joint!r}")


def _validate_limbs(bones: dict[str, object]) -> None:
    """Require two complete legs, and two complete arms or none."""
    for parts in (LEG_PARTS, ARM_PARTS):
        roles = [side + part for side in SIDES for part in parts]
        missing = [role for role in roles if role not in bones]
        is_armless = parts == ARM_PARTS and missing == roles
        require(is_armless or not missing, f"names no joint for {', '.join(missing)}")


def _find_joint_index(name: str, names: Sequence[str], context: str) -> int:
    """Return the only index of `name` in `names`. `context` starts an error's message."""
    require(name in names, f"{context}, which the rig lacks{_suggest_name(name, names)}")
    count = names.count(name)
    require(count == 1, f"{context}, which is the name of {count} joints; give its index")
    return names.index(name)


def _suggest_name(name: str, valid_names: Sequence[str]) -> str:
    """Return a message suffix with the closest of `valid_names`, or "" if none is close."""
    matches = get_close_matches(name, valid_names, 1)
    return f"; did you mean {matches[0]!r}?" if matches else ""
