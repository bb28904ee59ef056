"""A straight-line program of scalar operations. Booleans and indices are floats too."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mocap.geometry.rotations import Array

# The C expression of each elementwise operator. character.c.in defines what libm does not.
C_EXPRESSIONS = {
    "Abs": "fabsf({0})",
    "Add": "({0} + {1})",
    "And": "({0} * {1})",
    "Atan": "atanf({0})",
    "Cos": "cosf({0})",
    "Div": "({0} / {1})",
    "Elu": "elu({0})",
    "Equal": "(float)({0} == {1})",
    "Exp": "expf({0})",
    "Log": "logf({0})",
    "Greater": "(float)({0} > {1})",
    "GreaterOrEqual": "(float)({0} >= {1})",
    "Less": "(float)({0} < {1})",
    "LessOrEqual": "(float)({0} <= {1})",
    "Max": "maximum({0}, {1})",
    "Min": "minimum({0}, {1})",
    "Mul": "({0} * {1})",
    "Neg": "(-{0})",
    "Not": "(1.0f - {0})",
    "Or": "maximum({0}, {1})",
    "Pow": "powf({0}, {1})",
    "Reciprocal": "(1.0f / {0})",
    "Round": "rintf({0})",
    "Sin": "sinf({0})",
    "Sqrt": "sqrtf({0})",
    "Sub": "({0} - {1})",
    "Tanh": "tanhf({0})",
    "Truncate": "truncf({0})",
    "Where": "where({0}, {1}, {2})",
}
# The constant first, or second, operand with which an operator returns its other operand.
_LEFT_IDENTITIES = {"Add": 0, "Mul": 1}
_RIGHT_IDENTITIES = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


class Operation(NamedTuple):
    """One instruction. `opcode` is a key of `C_EXPRESSIONS`, or one of these.

    | opcode   | operands            | attribute                                   |
    | Input    |                     | the input's name, and the index within it   |
    | Constant |                     | the value                                   |
    | Product  | a row vector        | the index of the matrix that it multiplies  |
    | Element  | a Product           | the column of its result                    |
    | Lookup   | the row of a matrix | the index of that matrix, and the column    |
    """

    opcode: str
    operands: tuple[int, ...] = ()  # indices of earlier operations
    attribute: Any = None


class Program:
    """Operations in the order of execution. Methods that add one return its index."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.matrices: list[Array] = []
        self.outputs: dict[str, Array] = {}  # the operation index of each element, by output name
        self._indices: dict[Operation, int] = {}

    def add_operation(
        self, opcode: str, operands: Sequence[int] = (), attribute: Any = None
    ) -> int:
        """Add an operation, unless an equal one exists, so that no subexpression is repeated."""
        operation = Operation(opcode, tuple(operands), attribute)
        if operation not in self._indices:
            self._indices[operation] = len(self.operations)
            self.operations.append(operation)
        return self._indices[operation]

    def add_constant(self, value: float) -> int:
        """Add `value`, rounded to float32."""
        return self.add_operation("Constant", (), float(np.float32(value)))

    def add_matrix(self, matrix: Array) -> int:
        """Store `matrix` for a Product or a Lookup, and return its index in `matrices`."""
        self.matrices.append(matrix.astype("f4"))
        return len(self.matrices) - 1

    def add_elementwise(self, opcode: str, *operands: int) -> int:
        """Add an operator of `C_EXPRESSIONS`, simplified where an operand is constant."""
        folded = self._fold_constants(opcode, operands)
        return self.add_operation(opcode, operands) if folded is None else folded

    def _fold_constants(self, opcode: str, operands: Sequence[int]) -> int | None:
        """Return the index of a cheaper equivalent operation, or None if there is none."""
        constants = [self._get_constant(index) for index in operands]
        if opcode == "Mul" and 0 in constants:
            return self.add_constant(0)
        if opcode in _LEFT_IDENTITIES and constants[0] == _LEFT_IDENTITIES[opcode]:
            return operands[1]
        if opcode in _RIGHT_IDENTITIES and constants[1] == _RIGHT_IDENTITIES[opcode]:
            return operands[0]
        if opcode == "Where" and constants[0] is not None:
            return operands[1] if constants[0] else operands[2]
        if opcode == "Pow" and constants[1] == 0.5:
            return self.add_operation("Sqrt", [operands[0]])
        if opcode == "Pow" and constants[1] == 2:
            return self.add_operation("Mul", [operands[0], operands[0]])
        return None

    def _get_constant(self, index: int) -> float | None:
        operation = self.operations[index]
        return operation.attribute if operation.opcode == "Constant" else None
