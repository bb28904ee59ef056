"""Unrolling an ONNX graph of fixed shapes into a `Program` of scalar operations.

The graph is evaluated on arrays that hold operation indices in place of values. Reshaping, slicing
and concatenating then cost nothing, products with 0 and 1 are folded, and common subexpressions are
computed once. Only products with large matrices stay whole.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from mocap.errors import require
from mocap.geometry.rotations import Array
from motionvae.export.c.program import C_EXPRESSIONS, Program

MIN_LOOPED_WEIGHTS = 1024  # nonzero weights; a product with a smaller matrix is unrolled
# These only rearrange the elements of their first input, as their other inputs specify.
_LAYOUT_OPERATORS = (
    *("Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)


class SymbolicTensor(NamedTuple):
    """A tensor that depends on the inputs. Any other is a plain array of its values."""

    indices: Array  # of the operation that computes each element


def unroll_graph(serialized_model: bytes) -> Program:
    """Return the program that computes the outputs of an ONNX model with no dynamic axis."""
    return _Unroller(onnx.load_from_string(serialized_model)).unroll()


class _Unroller:
    """Evaluates a model symbolically. Each `_lower_` method takes its operator's ONNX arguments."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = model.graph
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._program = Program()
        self._lowerings: dict[str, Callable[..., SymbolicTensor]] = {
            "ArgMax": self._lower_argmax,
            "ArgMin": self._lower_argmin,
            "Cast": self._lower_cast,
            "Clip": self._lower_clip,
            "Concat": self._lower_concat,
            "Gather": self._lower_gather,
            "Gemm": self._lower_gemm,
            "LogSoftmax": self._lower_log_softmax,
            "MatMul": self._lower_matmul,
            "Pad": self._lower_pad,
            "ReduceL2": self._lower_reduce_l2,
            "ReduceMax": partial(self._reduce_axes, "Max"),
            "ReduceMean": self._lower_reduce_mean,
            "ReduceMin": partial(self._reduce_axes, "Min"),
            "ReduceSum": partial(self._reduce_axes, "Add"),
            "Relu": self._lower_relu,
            "Softmax": self._lower_softmax,
        }

    def unroll(self) -> Program:
        """Evaluate every node in order, and return the resulting program."""
        values: dict[str, Any] = {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in self._graph.initializer
        }
        for graph_input in self._graph.input:
            values[graph_input.name] = self._add_input(graph_input)
        for node in self._graph.node:
            results = self._run_node(node, [values.get(name) for name in node.input])
            values.update(zip(node.output, results, strict=True))
        for output in self._graph.output:
            self._program.outputs[output.name] = self._to_indices(values[output.name]).ravel()
        return self._program

    def _add_input(self, graph_input: onnx.ValueInfoProto) -> SymbolicTensor:
        shape = [axis.dim_value for axis in graph_input.type.tensor_type.shape.dim]
        indices = [
            self._program.add_operation("Input", (), (graph_input.name, offset))
            for offset in range(math.prod(shape))
        ]
        return SymbolicTensor(np.reshape(indices, shape))

    def _run_node(self, node: onnx.NodeProto, inputs: list[Any]) -> Sequence[Any]:
        """Return the outputs of `node`, each a `SymbolicTensor` or a constant array."""
        operator = node.op_type
        is_symbolic = [isinstance(value, SymbolicTensor) for value in inputs]
        attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if operator == "Constant" and "value" in attributes:
            return [onnx.numpy_helper.to_array(attributes["value"])]
        if operator == "Shape" or not any(is_symbolic):
            return self._evaluate_node(node, inputs)
        if operator in _LAYOUT_OPERATORS and not any(is_symbolic[1:]):
            outputs = self._evaluate_node(node, inputs)
            return [SymbolicTensor(np.asarray(indices)) for indices in outputs]
        if operator in C_EXPRESSIONS:
            return [self._apply_elementwise(operator, *inputs)]
        require(operator in self._lowerings, f"C has no {operator} operator; export ONNX instead")
        return [self._lowerings[operator](*inputs, **attributes)]

    def _evaluate_node(self, node: onnx.NodeProto, inputs: list[Any]) -> Sequence[Array]:
        """Run `node` in ONNX's reference evaluator, on the indices of any symbolic input."""
        arrays = (value.indices if isinstance(value, SymbolicTensor) else value for value in inputs)
        feed = dict(zip(node.input, arrays, strict=True))
        outputs: Any = ReferenceEvaluator(node, opsets=self._opsets).run(None, feed)
        return outputs

    def _to_indices(self, value: Any) -> Array:
        """Return the operation index of each element, adding operations for a constant `value`."""
        if isinstance(value, SymbolicTensor):
            return value.indices
        indices = [self._program.add_constant(number) for number in np.ravel(value).tolist()]
        return np.reshape(indices, np.shape(value)).astype(int)

    def _apply_elementwise(self, opcode: str, *values: Any) -> SymbolicTensor:
        operands = np.broadcast_arrays(*map(self._to_indices, values))
        indices = map(
            partial(self._program.add_elementwise, opcode),
            *(operand.ravel().tolist() for operand in operands),
            strict=True,
        )
        return SymbolicTensor(np.reshape(list(indices), operands[0].shape).astype(int))

    def _reduce_axes(
        self, opcode: str, value: SymbolicTensor, axes: Any, keepdims: int = 1, **_: Any
    ) -> SymbolicTensor:
        """Fold the binary `opcode` over `axes`, from the first element to the last."""
        axes = tuple(np.ravel(axes).tolist())
        axes_first = np.moveaxis(value.indices, axes, range(len(axes)))
        terms = map(SymbolicTensor, axes_first.reshape(-1, *axes_first.shape[len(axes) :]))
        indices = reduce(partial(self._apply_elementwise, opcode), terms).indices
        return SymbolicTensor(np.expand_dims(indices, axes) if keepdims else indices)

    def _lower_concat(self, *values: Any, axis: int) -> SymbolicTensor:
        return SymbolicTensor(np.concatenate([self._to_indices(value) for value in values], axis))

    def _lower_pad(
        self, value: SymbolicTensor, pads: Array, fill: Any = None, *_: Any, **__: Any
    ) -> SymbolicTensor:
        fill_index = self._to_indices(0 if fill is None else fill).item()
        widths = pads.reshape(2, -1).T
        return SymbolicTensor(np.pad(value.indices, widths, constant_values=fill_index))

    def _lower_cast(self, value: SymbolicTensor, to: int, **_: Any) -> SymbolicTensor:
        if to == onnx.TensorProto.BOOL:
            return self._apply_elementwise("Greater", self._apply_elementwise("Abs", value), 0)
        if to == onnx.TensorProto.INT64:
            return self._apply_elementwise("Truncate", value)
        return value

    def _lower_relu(self, value: SymbolicTensor) -> SymbolicTensor:
        return self._apply_elementwise("Max", value, 0)

    def _lower_clip(
        self, value: SymbolicTensor, minimum: Any = None, maximum: Any = None
    ) -> SymbolicTensor:
        if minimum is not None:
            value = self._apply_elementwise("Max", value, minimum)
        if maximum is not None:
            value = self._apply_elementwise("Min", value, maximum)
        return value

    def _lower_reduce_mean(
        self, value: SymbolicTensor, axes: Array, **attributes: Any
    ) -> SymbolicTensor:
        total = self._reduce_axes("Add", value, axes, **attributes)
        return self._apply_elementwise("Mul", total, total.indices.size / value.indices.size)

    def _lower_reduce_l2(
        self, value: SymbolicTensor, axes: Array, **attributes: Any
    ) -> SymbolicTensor:
        squares = self._apply_elementwise("Mul", value, value)
        total = self._reduce_axes("Add", squares, axes, **attributes)
        return self._apply_elementwise("Sqrt", total)

    def _lower_softmax(self, value: SymbolicTensor, axis: int = -1) -> SymbolicTensor:
        shifted = self._apply_elementwise("Sub", value, self._reduce_axes("Max", value, axis))
        exponentials = self._apply_elementwise("Exp", shifted)
        total = self._reduce_axes("Add", exponentials, axis)
        return self._apply_elementwise("Div", exponentials, total)

    def _lower_log_softmax(self, value: SymbolicTensor, axis: int = -1) -> SymbolicTensor:
        return self._apply_elementwise("Log", self._lower_softmax(value, axis))

    def _lower_argmax(
        self, value: SymbolicTensor, axis: int, keepdims: int = 1, **_: Any
    ) -> SymbolicTensor:
        maximum, *candidates = map(SymbolicTensor, np.moveaxis(value.indices, axis, 0))
        argmax = SymbolicTensor(self._to_indices(np.zeros(np.shape(maximum.indices))))
        for position, candidate in enumerate(candidates, 1):
            is_greater = self._apply_elementwise("Greater", candidate, maximum)
            argmax = self._apply_elementwise("Where", is_greater, position, argmax)
            maximum = self._apply_elementwise("Max", candidate, maximum)
        return SymbolicTensor(np.expand_dims(argmax.indices, axis)) if keepdims else argmax

    def _lower_argmin(self, value: SymbolicTensor, **attributes: Any) -> SymbolicTensor:
        return self._lower_argmax(self._apply_elementwise("Neg", value), **attributes)

    def _lower_gather(self, table: Array, rows: SymbolicTensor, axis: int = 0) -> SymbolicTensor:
        """Look up `rows`, which are not known until run time, in a constant `table`."""
        assert axis == 0
        assert not isinstance(table, SymbolicTensor)
        matrix_index = self._program.add_matrix(table.reshape(len(table), -1))
        indices = [
            self._program.add_operation("Lookup", [row], (matrix_index, column))
            for row in rows.indices.ravel().tolist()
            for column in range(table[0].size)
        ]
        return SymbolicTensor(np.reshape(indices, rows.indices.shape + table.shape[1:]))

    def _lower_gemm(
        self, left: Any, right: Any, bias: Any = 0, transB: int = 0, **scales: float
    ) -> SymbolicTensor:
        assert all(scale == 1 for scale in scales.values())
        product = self._lower_matmul(left, right.T if transB else right)
        return self._apply_elementwise("Add", product, bias)

    def _lower_matmul(self, left: Any, right: Any) -> SymbolicTensor:
        if _is_large_constant(right):
            return self._add_matrix_product(left.indices, right)
        left_indices = self._to_indices(left)
        right_indices = self._to_indices(right)
        terms = (
            self._apply_elementwise(
                "Mul",
                SymbolicTensor(left_indices[..., inner, None]),
                SymbolicTensor(right_indices[..., inner, None, :]),
            )
            for inner in range(left_indices.shape[-1])
        )
        return reduce(partial(self._apply_elementwise, "Add"), terms)

    def _add_matrix_product(self, rows: Array, matrix: Array) -> SymbolicTensor:
        """Add a Product for each row of operation indices, with a matrix or a stack of them."""
        if matrix.ndim > 2:
            stacked_rows = np.broadcast_to(rows, (len(matrix), *rows.shape[-2:]))
            products = map(self._add_matrix_product, stacked_rows, matrix, strict=True)
            return SymbolicTensor(np.stack([product.indices for product in products]))
        matrix_index = self._program.add_matrix(matrix)
        indices = []
        for row in rows.reshape(-1, rows.shape[-1]).tolist():
            product_index = self._program.add_operation("Product", row, matrix_index)
            indices += [
                self._program.add_operation("Element", [product_index], column)
                for column in range(matrix.shape[1])
            ]
        return SymbolicTensor(np.reshape(indices, (*rows.shape[:-1], -1)))


def _is_large_constant(matrices: Any) -> bool:
    if isinstance(matrices, SymbolicTensor):
        return False
    matrix_count = math.prod(matrices.shape[:-2])
    return bool(np.count_nonzero(matrices) >= MIN_LOOPED_WEIGHTS * matrix_count)
