"""Writing a `Program` as C.

Every stored value has a slot in one array, `v`. Equal operations on consecutive slots become loops,
and a value that is used once is inlined. The statements are split into short functions, because
compilers take minutes over one long function.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, takewhile

import numpy as np

from mocap.geometry.rotations import Array
from motionvae.export.c.program import C_EXPRESSIONS, Operation, Program

BLOCK_SIZE = 32  # outputs of a product that are summed together: four AVX registers, or eight SSE
VECTOR_WIDTH = 8  # floats in an AVX register
MIN_LOOP_LENGTH = 16  # iterations; a shorter run is written as separate statements
MAX_LOOP_LENGTH = 1024  # iterations; bounds the look-ahead for a run
MAX_INLINED_LENGTH = 400  # characters; a longer expression gets a slot
MAX_FUNCTION_LENGTH = 9000  # characters
MAX_LITERAL = 3e38  # stands for infinity, which has no literal
VALUES_PER_LINE = 8  # of a table


def format_float(value: float) -> str:
    """Return `value` as a C float literal, in parentheses if it is negative."""
    text = str(np.float32(np.clip(value, -MAX_LITERAL, MAX_LITERAL)))
    return f"({text}f)" if value < 0 else f"{text}f"


class ConstantTables:
    """The constant arrays of all the functions in a file. Equal arrays are written once."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}

    def add_table(self, values: Array) -> str:
        """Register `values`, and return the name of their C array."""
        data = np.asarray(values, "f4").tobytes()
        return self._names.setdefault(data, f"table{len(self._names)}")

    def generate_source(self) -> Iterator[str]:
        """Yield the definition of each array."""
        for data, name in self._names.items():
            values = np.frombuffer(data, "f4").clip(-MAX_LITERAL, MAX_LITERAL).tolist()
            rows = batched(map(_format_table_value, values), VALUES_PER_LINE, strict=False)
            yield f"static const float {name}[] = {{\n" + ",\n".join(map(",".join, rows)) + "};\n"


def _format_table_value(value: float) -> str:
    text = f"{value:.9g}"  # nine digits identify a float32
    is_integer_literal = text.removeprefix("-").isdigit()
    return text if is_integer_literal else f"{text}f"


class FunctionWriter:
    """Writes a program as `static void NAME(inputs, outputs)`. An output may alias an input."""

    def __init__(self, name: str, program: Program, tables: ConstantTables) -> None:
        self.name = name
        self.slot_count = 0  # the length of `v`
        self._program = program
        self._operations = program.operations
        self._tables = tables
        self._use_counts = _count_uses(program)
        self._slots: dict[int, int] = {}  # by operation index
        self._inlined: dict[int, str] = {}  # the expressions of operations that have no slot
        self._statements: list[str] = []
        self._input_slots = self._allocate_inputs()
        self._write_operations()

    def _allocate_inputs(self) -> dict[str, range]:
        """Allocate consecutive slots for each input, and return them by the input's name."""
        indices_by_name: dict[str, list[int]] = {}
        for index, operation in enumerate(self._operations):
            if operation.opcode == "Input":
                indices_by_name.setdefault(operation.attribute[0], []).append(index)
        input_slots = {}
        for name, indices in indices_by_name.items():
            first_slot = self._assign_slots(indices)
            input_slots[name] = range(first_slot, first_slot + len(indices))
        return input_slots

    def _reserve_slots(self, count: int) -> int:
        """Reserve `count` consecutive slots, and return the first."""
        first_slot = self.slot_count
        self.slot_count += count
        return first_slot

    def _assign_slots(self, indices: Sequence[int]) -> int:
        """Store the operations at `indices` in consecutive new slots, and return the first."""
        first_slot = self._reserve_slots(len(indices))
        self._slots.update(zip(indices, range(first_slot, self.slot_count), strict=True))
        return first_slot

    def _write_operations(self) -> None:
        live = [
            index
            for index, operation in enumerate(self._operations)
            if self._use_counts[index] and operation.opcode not in ("Input", "Constant")
        ]
        position = 0
        while position < len(live):
            if length := self._find_loop_length(live, position):
                self._write_loop(live[position : position + length])
                position += length
            else:
                self._write_operation(live[position])
                position += 1

    def _write_operation(self, index: int) -> None:
        opcode, operands, attribute = self._operations[index]
        if opcode == "Element":
            self._slots[index] = self._slots[operands[0]] + attribute
            return
        if opcode == "Product":
            self._write_product(index, operands, self._program.matrices[attribute])
            return
        arguments = [self._format_operand(operand) for operand in operands]
        if opcode == "Lookup":
            expression = self._format_lookup(arguments[0], *attribute)
        else:
            expression = C_EXPRESSIONS[opcode].format(*arguments)
        if self._use_counts[index] == 1 and len(expression) < MAX_INLINED_LENGTH:
            self._inlined[index] = expression
        else:
            self._statements.append(f"v[{self._assign_slots([index])}] = {expression};")

    def _write_product(self, index: int, operands: Sequence[int], matrix: Array) -> None:
        padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % BLOCK_SIZE)])
        blocks = padded.reshape(len(matrix), -1, BLOCK_SIZE).swapaxes(0, 1)
        input_slot = self._reserve_slots(len(operands))
        self._statements += self._format_copies(operands, "v", input_slot)
        table = self._tables.add_table(blocks)
        output_slot = self._reserve_slots(padded.shape[1])
        self._slots[index] = output_slot
        arguments = f"v + {input_slot}, {table}, v + {output_slot}, {len(matrix)}, {len(blocks)}"
        self._statements.append(f"multiply_matrix({arguments});")

    def _find_loop_length(self, live: list[int], position: int) -> int:
        """Return how many operations from `live[position]` on make one loop, or 0 if too few."""
        opcode = self._operations[live[position]].opcode
        if opcode not in C_EXPRESSIONS and opcode != "Lookup":
            return 0
        # Most operations start no loop, so a short look-ahead comes first.
        if self._count_loopable(live[position : position + MIN_LOOP_LENGTH]) < MIN_LOOP_LENGTH:
            return 0
        return self._count_loopable(live[position : position + MAX_LOOP_LENGTH])

    def _count_loopable(self, indices: Sequence[int]) -> int:
        """Count the leading operations at `indices` that differ only by a loop counter."""
        operations = [self._operations[index] for index in indices]
        first = operations[0]
        if first.opcode == "Lookup":  # consecutive columns of one row
            matrix_index, column = first.attribute
            return _count_leading(
                operation == first._replace(attribute=(matrix_index, column + offset))
                for offset, operation in enumerate(operations)
            )
        count = _count_leading(operation.opcode == first.opcode for operation in operations)
        return min(map(self._count_indexable, _transpose_operands(operations[:count])))

    def _count_indexable(self, indices: Sequence[int]) -> int:
        """Count the leading values that are all constants, one slot, or consecutive slots."""
        if indices[0] not in self._slots:
            return _count_leading(self._operations[index].opcode == "Constant" for index in indices)
        first_slot = self._slots[indices[0]]
        is_consecutive = len(indices) > 1 and self._slots.get(indices[1]) == first_slot + 1
        stride = 1 if is_consecutive else 0
        return _count_leading(
            self._slots.get(index) == first_slot + stride * offset
            for offset, index in enumerate(indices)
        )

    def _write_loop(self, indices: Sequence[int]) -> None:
        operations = [self._operations[index] for index in indices]
        first = operations[0]
        arguments = [*map(self._format_loop_operand, _transpose_operands(operations))]
        if first.opcode == "Lookup":
            matrix_index, column = first.attribute
            expression = self._format_lookup(arguments[0], matrix_index, f"{column} + i")
        else:
            expression = C_EXPRESSIONS[first.opcode].format(*arguments)
        target = f"v[{self._assign_slots(indices)} + i]"
        self._statements.append(_format_loop(len(indices), target, expression))

    def _format_operand(self, index: int) -> str:
        operation = self._operations[index]
        if operation.opcode == "Constant":
            return format_float(operation.attribute)
        return f"v[{self._slots[index]}]" if index in self._slots else self._inlined[index]

    def _format_loop_operand(self, indices: Sequence[int]) -> str:
        """Return the expression that gives the value at `indices[i]` in iteration `i`."""
        if len(set(indices)) == 1:
            return self._format_operand(indices[0])
        if indices[0] in self._slots:
            return f"v[{self._slots[indices[0]]} + i]"
        constants = np.array([self._operations[index].attribute for index in indices])
        return f"{self._tables.add_table(constants)}[i]"

    def _format_lookup(self, row: str, matrix_index: int, column: int | str) -> str:
        matrix = self._program.matrices[matrix_index]
        row_count, column_count = matrix.shape
        table = self._tables.add_table(matrix)
        return f"{table}[clamp_row({row}, {row_count}) * {column_count} + {column}]"

    def _format_copies(self, indices: Sequence[int], array: str, offset: int) -> Iterator[str]:
        """Yield statements that copy the values at `indices` into `array`, from `offset` on."""
        position = 0
        while position < len(indices):
            count = self._count_indexable(indices[position:])
            if count >= MIN_LOOP_LENGTH:
                expression = self._format_loop_operand(indices[position : position + count])
                yield _format_loop(count, f"{array}[{offset + position} + i]", expression)
                position += count
            else:
                yield f"{array}[{offset + position}] = {self._format_operand(indices[position])};"
                position += 1

    def generate_source(self) -> Iterator[str]:
        """Yield the definition of each part, and then of the function that calls them."""
        parts = _split_statements(self._statements)
        for number, statements in enumerate(parts):
            yield _format_function(f"{self.name}_part{number}", ["float *v"], statements)

        body = [f"float v[{self.slot_count}];"]
        for name, slots in self._input_slots.items():
            target = f"v[{slots.start} + i]"
            body.append(_format_loop(len(slots), target, f"load_finite({name} + i)"))
        body += [f"{self.name}_part{number}(v);" for number in range(len(parts))]
        for name, indices in self._program.outputs.items():
            body += self._format_copies(indices.tolist(), name, 0)
        parameters = [f"const float *{name}" for name in self._input_slots]
        parameters += [f"float *{name}" for name in self._program.outputs]
        yield _format_function(self.name, parameters, body)


def _count_uses(program: Program) -> Counter[int]:
    """Return how often each operation is used. One that no output depends on has a count of 0."""
    use_counts = Counter[int]()
    for indices in program.outputs.values():
        use_counts.update(2 * indices.tolist())  # twice, so that no output is inlined
    for index in reversed(range(len(program.operations))):
        if use_counts[index]:
            use_counts.update(program.operations[index].operands)
    return use_counts


def _count_leading(conditions: Iterable[bool]) -> int:
    return sum(takewhile(bool, conditions))


def _transpose_operands(operations: Sequence[Operation]) -> Iterator[tuple[int, ...]]:
    """Return the first operand of every operation, then the second of every one, and so on."""
    return zip(*(operation.operands for operation in operations), strict=True)


def _split_statements(statements: Sequence[str]) -> list[list[str]]:
    """Split `statements` into parts of about `MAX_FUNCTION_LENGTH` characters."""
    parts: list[list[str]] = [[]]
    length = 0
    for statement in statements:
        length += len(statement)
        if length > MAX_FUNCTION_LENGTH:
            parts.append([])
            length = 0
        parts[-1].append(statement)
    return parts


def _format_loop(count: int, target: str, expression: str) -> str:
    """Return a loop, and a second for the remainder: at -O2, GCC vectorises none that has one."""
    vectorized_count = count - count % VECTOR_WIDTH
    return "\n  ".join(
        f"for (int i = {start}; i < {stop}; i++) {target} = {expression};"
        for start, stop in ((0, vectorized_count), (vectorized_count, count))
        if start < stop
    )


def _format_function(name: str, parameters: Sequence[str], statements: Sequence[str]) -> str:
    signature = f"NOINLINE static void {name}({', '.join(parameters)})"
    return "\n  ".join([f"{signature} {{", *statements]) + "\n}\n"
