"""Keep an avatar's accessories in the pose that its file saves them in.

A rig rests in its bind pose, because nodes are often saved in some frame of a clip. But an artist
also binds a hat or a sword once and poses it afterwards, and that pose is part of the avatar.
"""

from copy import copy
from itertools import pairwise

import numpy as np

from mocap.formats.gltf.nodes import SCENE_NODE, Nodes, extract_rotation
from mocap.formats.gltf.reader import Document
from mocap.motion import Skeleton
from mocap.rigging.bone_matching import find_twist_joints
from mocap.rigging.bone_names import FINGER_WORDS, parse_names
from mocap.rigging.rig import Rig

# Both are well above the rounding of inverse bind matrices, and too small to see.
ROTATION_TOLERANCE = 2e-3  # radians, as the largest difference of two rotation matrices' entries
TRANSLATION_TOLERANCE = 1e-3  # leg lengths
KEY_TOLERANCE = 1e-3  # in a curve's own unit; one that varies less only holds its node still
HAND_WORDS = (*FINGER_WORDS, "thumb", "palm", "carpal")
MIN_FINGER_COUNT = 3  # chains on a hand, from which they are fingers whatever their names


def find_body_nodes(nodes: Nodes, rig: Rig) -> set[int]:
    """Return the nodes of the head, the limbs and their ancestors, in the file or in the rig."""
    ends = [rig.anatomy.head, *(limb.toe for limb in rig.anatomy.limbs)]
    joints = {joint for end in ends for joint in rig.skeleton.get_ancestors(end)}
    return {
        node
        for joint in joints
        for node in nodes.get_ancestors(nodes.joints[rig.file_order[joint]])
    }


def find_posed_accessories(document: Document, rig: Rig) -> set[int]:
    """Return the nodes outside the body that are saved off their bind pose on purpose."""
    nodes = document.nodes
    posed_nodes = _find_posed_nodes(document, rig.leg_length / rig.metres_per_unit)
    if not posed_nodes:
        return set()
    joint_nodes = [nodes.joints[index] for index in rig.file_order]
    body_nodes = find_body_nodes(nodes, rig)
    copy_and_finger_nodes = {joint_nodes[joint] for joint in (*rig.twins, *_find_fingers(rig))}
    accessories = posed_nodes - body_nodes - copy_and_finger_nodes
    if not accessories or posed_nodes.isdisjoint(body_nodes):
        return accessories

    # The file is saved in a frame of a clip, which also poses helper joints and may swing a cape.
    accessories -= {joint_nodes[joint] for joint in _find_limb_twist_joints(rig)}
    hips = joint_nodes[rig.anatomy.hips]
    accessories = {node for node in accessories if hips in nodes.get_ancestors(node)}
    return accessories - _find_animated_nodes(document, accessories)


def apply_saved_transforms(document: Document, accessories: set[int]) -> Document:
    """Return a copy of `document` whose bind pose has these nodes' saved local transforms."""
    nodes = document.nodes
    new_pose = dict(document.bind_pose)
    for node in nodes.joints:
        if not accessories.isdisjoint(nodes.get_ancestors(node)):
            new_pose[node] = new_pose[nodes.parent_nodes[node]] @ nodes.get_local_matrix(node)
    result = copy(document)
    result.bind_pose = new_pose
    del result.binding  # it was cached for the old pose
    return result


def _find_posed_nodes(document: Document, leg_length: float) -> set[int]:
    """Return the nodes whose saved local transform is not the bind pose's.

    `leg_length` is in the file's unit.
    """
    nodes = document.nodes
    joints = [node for node in nodes.joints if node != SCENE_NODE]
    parent_matrices = np.array([document.bind_pose[nodes.parent_nodes[node]] for node in joints])
    bind_matrices = np.array([document.bind_pose[node] for node in joints])
    saved_matrices = parent_matrices @ np.array([nodes.get_local_matrix(node) for node in joints])
    rotation_differences = extract_rotation(saved_matrices) - extract_rotation(bind_matrices)
    distances = np.linalg.norm(saved_matrices[:, :3, 3] - bind_matrices[:, :3, 3], axis=1)
    is_posed = np.abs(rotation_differences).max((1, 2)) > ROTATION_TOLERANCE
    is_posed |= distances > TRANSLATION_TOLERANCE * leg_length
    return {joints[index] for index in np.flatnonzero(is_posed)}


def _find_limb_twist_joints(rig: Rig) -> set[int]:
    """Return the joints inside the two long bones of each limb."""
    bones = [bone for limb in rig.anatomy.limbs for bone in pairwise(limb.joints[:3])]
    return {joint for bone in bones for joint in find_twist_joints(rig, *bone)}


def _find_fingers(rig: Rig) -> set[int]:
    """Return the joints of the fingers: by name, or else as the chains on a hand."""
    skeleton = rig.skeleton
    names = parse_names(skeleton.names)
    fingers: set[int] = set()
    for arm in rig.anatomy.arms:
        hand = skeleton.get_subtree(arm.end)[1:]
        named = {joint for joint in hand if any(word in names[joint].word for word in HAND_WORDS)}
        fingers |= named or _find_unnamed_fingers(skeleton, arm.end)
    return fingers


def _find_unnamed_fingers(skeleton: Skeleton, wrist: int) -> set[int]:
    """Return the chains on any joint from `wrist` down that has `MIN_FINGER_COUNT` or more."""
    fingers: set[int] = set()
    for joint in skeleton.get_subtree(wrist):
        chain_roots = [child for child in skeleton.children[joint] if skeleton.children[child]]
        if len(chain_roots) >= MIN_FINGER_COUNT:
            fingers.update(*map(skeleton.get_subtree, chain_roots))
    return fingers


def _find_animated_nodes(document: Document, candidates: set[int]) -> set[int]:
    """Return those of `candidates` that one of the file's clips rotates or translates."""
    animated = set()
    for animation in document.gltf.get_items("animations"):
        for channel in animation["channels"]:
            node = channel["target"].get("node")
            is_rigid = channel["target"]["path"] in ("rotation", "translation")
            if is_rigid and node in candidates and node not in animated:
                sampler = animation["samplers"][channel["sampler"]]
                keys = document.gltf.read_accessor(sampler["output"])
                if sampler.get("interpolation") == "CUBICSPLINE":
                    keys = keys[1::3]  # the other rows are tangents
                if np.ptp(keys, axis=0).max() > KEY_TOLERANCE:
                    animated.add(node)
    return animated
