"""Reading the VRMC_node_constraint extension, by which one node's rotation follows another node."""

from typing import NamedTuple

from mocap.errors import require
from mocap.formats.gltf.file import Json

EXTENSION = "VRMC_node_constraint"
Axis = tuple[int, int, int]
# The values of `rollAxis` and `aimAxis`, by the kind of constraint.
AXES: dict[str, dict[str, Axis]] = {
    "roll": {"X": (1, 0, 0), "Y": (0, 1, 0), "Z": (0, 0, 1)},
    "aim": {
        "PositiveX": (1, 0, 0),
        "NegativeX": (-1, 0, 0),
        "PositiveY": (0, 1, 0),
        "NegativeY": (0, -1, 0),
        "PositiveZ": (0, 0, 1),
        "NegativeZ": (0, 0, -1),
    },
}
KINDS = ("roll", "aim", "rotation")


class NodeConstraint(NamedTuple):
    """A validated constraint on one node."""

    kind: str  # one of KINDS
    source: int  # a node index
    axis: Axis  # in the constrained node's frame; zero for a rotation constraint
    weight: float  # from 0 to 1


def read_constraints(nodes: list[Json]) -> dict[int, NodeConstraint]:
    """Return the constraint of each node that has one, by node index."""
    constraints = {}
    for index, node in enumerate(nodes):
        stored = node.get("extensions", {}).get(EXTENSION, {}).get("constraint", {})
        if kind := next((kind for kind in KINDS if kind in stored), None):
            label = f"the {kind} constraint of node {node.get('name', index)!r}"
            constraints[index] = _parse_constraint(kind, stored[kind], len(nodes), label)
    return constraints


def _parse_constraint(kind: str, stored: Json, node_count: int, label: str) -> NodeConstraint:
    """Validate one constraint's JSON. `label` names it in error messages."""
    source = stored.get("source")
    require(
        type(source) is int and 0 <= source < node_count,
        f"{label} has source {source!r}, expected a node index from 0 to {node_count - 1}",
    )
    weight = stored.get("weight", 1.0)
    require(
        type(weight) in (int, float) and 0 <= weight <= 1,
        f"{label} has weight {weight!r}, expected a number from 0 to 1",
    )
    axis = (0, 0, 0)
    if kind in AXES:
        name = stored.get(f"{kind}Axis")
        require(
            isinstance(name, str) and name in AXES[kind],
            f"{label} has {kind}Axis {name!r}, expected one of {', '.join(AXES[kind])}",
        )
        axis = AXES[kind][str(name)]
    return NodeConstraint(kind, stored["source"], axis, float(weight))
