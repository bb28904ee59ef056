"""Translate the constraints on an avatar's nodes into constraints on its rig's joints."""

from graphlib import CycleError, TopologicalSorter

from mocap.errors import InputError
from mocap.formats.gltf.animation import get_bind_scale, get_scale_signs
from mocap.formats.gltf.constraints import NodeConstraint
from mocap.formats.gltf.nodes import Nodes
from mocap.formats.gltf.reader import Document
from mocap.geometry.rotations import Array, invert_rotation, to_unit_vectors
from mocap.retargeting.accessories import find_body_nodes
from mocap.rigging.constraints import Constraint, ConstraintSet
from mocap.rigging.rig import Rig


def build_constraint_set(document: Document, rig: Rig) -> ConstraintSet | None:
    """Return the constraints to evaluate, or None if there are none.

    Their rest pose is the one that the nodes are saved in. Retargeting alone poses the body, so a
    constraint on one of its nodes is ignored.
    """
    nodes = document.nodes
    constrained = nodes.constraints.keys() - find_body_nodes(nodes, rig)
    if not constrained:
        return None
    order = list(rig.file_order)
    node_joints = {nodes.joints[index]: joint for joint, index in enumerate(order)}
    saved_pose = nodes.to_motion(nodes.compute_world_matrices())
    rest_rotations = saved_pose.rotations[0, order]

    def convert_constraint(node: int) -> Constraint:
        kind, source, axis, weight = nodes.constraints[node]
        joint = node_joints[node]
        source_joint = node_joints[source]
        node_axes = _get_node_axes(document, node)
        if kind == "roll":  # the axis is transformed through the parents' frames
            source_rest = _get_node_rest_rotation(document, source, rest_rotations[source_joint])
            node_rest = _get_node_rest_rotation(document, node, rest_rotations[joint])
            from_source = invert_rotation(node_rest) @ source_rest
        else:
            from_source = node_axes @ invert_rotation(_get_node_axes(document, source))
        return Constraint(joint, source_joint, kind, weight, node_axes @ axis, from_source)

    ordered = _sort_by_dependency(nodes, {node: nodes.constraints[node] for node in constrained})
    rest_offsets = saved_pose.bone_offsets[0, order] * rig.metres_per_unit
    return ConstraintSet(tuple(map(convert_constraint, ordered)), rest_rotations, rest_offsets)


def _get_node_axes(document: Document, node: int) -> Array:
    """Return a node's (3, 3) axes in its joint's frame. The two differ under a negative scale."""
    return _normalize_columns(get_bind_scale(document, node) * get_scale_signs(document, node))


def _get_node_rest_rotation(document: Document, node: int, rest_rotation: Array) -> Array:
    """Express a joint's (3, 3) `rest_rotation` in the axes of its parent node."""
    parent_axes = _normalize_columns(get_bind_scale(document, document.nodes.parent_nodes[node]))
    return invert_rotation(parent_axes) @ rest_rotation


def _normalize_columns(matrix: Array) -> Array:
    return to_unit_vectors(matrix.T).T


def _sort_by_dependency(nodes: Nodes, constraints: dict[int, NodeConstraint]) -> list[int]:
    """Return the constrained nodes, each after those that move it or its source."""
    dependencies = {}
    for node, constraint in sorted(constraints.items()):
        # An aim reads its source's position, and the others read its local rotation.
        is_aim = constraint.kind == "aim" and constraint.source != node
        inputs = nodes.get_ancestors(constraint.source)[:-1] if is_aim else [constraint.source]
        inputs += nodes.get_ancestors(node)[:-1]
        dependencies[node] = [other for other in inputs if other in constraints]
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as error:
        cycle = " -> ".join(repr(nodes.get_name(node)) for node in error.args[1])
        raise InputError(f"its node constraints form a cycle, {cycle}; remove one") from None
