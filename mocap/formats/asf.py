"""Reading Acclaim skeleton (ASF) files."""

import re
from typing import NamedTuple

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array, from_euler
from mocap.io.archives import File, get_directory
from mocap.motion import MAX_JOINTS, Skeleton, order_depth_first

_AMC_HEADER_LENGTH = 999  # characters that are searched for the name of an ASF file
Fields = dict[str, list[str]]  # the words of each line, by its first word in lower case


class AsfSkeleton(NamedTuple):
    """The content of an ASF file."""

    skeleton: Skeleton
    bones: list[Fields]  # in the skeleton's order, so the root is first
    units: Fields


def find_asf_file(amc_file: File, amc_text: str) -> File:
    """Find the ASF file beside an AMC file.

    It is the one whose stem is the longest prefix of the AMC file's name, or else the one that the
    AMC header names, or else the only one.
    """
    files_by_stem = {
        file.name.lower().removesuffix(".asf"): file
        for file in get_directory(amc_file).iterdir()
        if file.name.lower().endswith(".asf")
    }
    stems = [stem for stem in files_by_stem if not stem.startswith(".")]
    name = amc_file.name.lower()
    header = amc_text[:_AMC_HEADER_LENGTH].lower()
    prefixes = [stem for stem in stems if re.match(re.escape(stem) + r"(?!\d)", name)]
    stated = [stem for stem in stems if re.search(rf"[\\/ ]{re.escape(stem)}\.asf", header)]
    candidates = sorted(prefixes, key=len)[-1:] or stated or stems
    require(candidates, "has no ASF skeleton beside it")
    require(
        len(candidates) == 1,
        "several ASF files lie beside it; start its name with the name of its ASF file",
    )
    return files_by_stem[candidates[0]]


def parse_asf(text: str) -> AsfSkeleton:
    """Parse an ASF file. Each bone becomes a joint at the bone's start."""
    sections = _split_sections(text)
    bones = _parse_bones(sections)
    children = _parse_children(sections["hierarchy"], bones)
    order, parents = order_depth_first(children, 0)
    bones = [bones[index] for index in order]
    bone_vectors = np.zeros((len(bones), 3))
    for index, bone in enumerate(bones[1:], 1):
        bone_vectors[index] = np.array(bone["direction"][:3], float) * float(bone["length"][0])
    is_leaf = np.array([not children.get(index) for index in order])
    skeleton = Skeleton(
        names=tuple(bone["name"][0] for bone in bones),
        parents=parents,
        offsets=bone_vectors[[0, *parents[1:]]],
        tips=bone_vectors * is_leaf[:, None],
        orders=("ZYX",) * len(bones),
    )
    return AsfSkeleton(skeleton, bones, _parse_fields(sections.get("units", "")))


def from_extrinsic_euler(order: str, radians: Array) -> Array:
    """Convert Acclaim's angles about fixed axes, which are intrinsic angles in reverse order."""
    return from_euler(order.upper()[::-1], radians[..., ::-1])


def parse_vector(words: list[str], label: str) -> Array:
    """Parse the first three `words`. `label` names them in the error message."""
    vector = np.array(words[:3], float)
    is_valid = len(vector) == 3 and np.isfinite(vector).all()
    require(is_valid, f"{label} is not three finite numbers")
    return vector


def parse_bone_axes(bone: Fields, in_radians: bool) -> Array:
    """Return the (3, 3) frame in which `bone` rotates. The root's orients the whole skeleton."""
    order = (bone["axis"][3:] or ["XYZ"])[0].upper()
    angles = parse_vector(bone["axis"], f"the axis of {bone['name'][0]}")
    angles = angles[["XYZ".index(axis) for axis in order]]
    return from_extrinsic_euler(order, angles if in_radians else np.radians(angles))


def _split_sections(text: str) -> dict[str, str]:
    """Return the text of each section without comments, by its name in lower case."""
    text = re.sub("#.*", "", "\n".join(text.splitlines()))
    parts = re.split(r"(?m)^[ \t]*:(\w+)", text)
    sections = {name.lower(): body for name, body in zip(parts[1::2], parts[2::2], strict=True)}
    for name in ("root", "bonedata", "hierarchy"):
        require(name in sections, f"its ASF has no :{name} section")
    return sections


def _parse_fields(text: str) -> Fields:
    rows = [line.split() for line in text.splitlines() if line.strip()]
    return {row[0].lower(): row[1:] for row in rows}


def _parse_bones(sections: dict[str, str]) -> list[Fields]:
    """Parse the bones in file order, after the root, which is given the fields of a bone."""
    root = _parse_fields(sections["root"])
    require("order" in root, "its ASF's :root section has no order")
    root_axis = [*root.get("orientation", ["0"] * 3), *root.get("axis", ["XYZ"])]
    bones = [root | {"name": ["root"], "axis": root_axis, "dof": root["order"]}]
    bones += map(_parse_fields, re.split(r"(?im)^[ \t]*begin\b", sections["bonedata"])[1:])
    require(len(bones) <= MAX_JOINTS, f"more joints than the limit of {MAX_JOINTS}")
    return bones


def _parse_children(hierarchy: str, bones: list[Fields]) -> dict[int, list[int]]:
    """Map each parent's index in `bones` to the indices of its children."""
    indices = {bone["name"][0]: index for index, bone in enumerate(bones)}
    children: dict[int, list[int]] = {}
    for names in map(str.split, hierarchy.splitlines()):
        if len(names) > 1:
            children.setdefault(indices[names[0]], []).extend(indices[name] for name in names[1:])
    return children
