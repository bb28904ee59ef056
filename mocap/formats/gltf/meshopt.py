"""Decoding the attribute streams of glTF's meshopt extensions, which gltfpack writes.

Only attributes are decoded: rigs and clips need no triangles. The library that defines the format
has no wheels, and installing must need no compiler.
"""

from typing import Any

import numpy as np

from mocap.errors import require
from mocap.geometry.rotations import Array

EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
# The first byte of a stream: attributes, triangles and other indices, each in versions 0 and 1.
SIGNATURES = (b"\xa0", b"\xa1", b"\xe0", b"\xe1", b"\xd0", b"\xd1")
GROUP_SIZE = 16  # elements whose deltas share one bit width
MAX_COMPRESSION_RATIO = 1024  # no valid stream decodes to a larger multiple of its size
_ATTRIBUTE_HEADER = 0xA0  # the first byte of an attribute stream, minus its version
_MAX_STRIDE = 256  # bytes
_MAX_BLOCK_BYTES = 8192
_MAX_BLOCK_ELEMENTS = 256

# The bit width for each two-bit group code, by the column's control value. Version 0 has none.
_BIT_WIDTHS = {None: (0, 2, 4, 8), 0: (0, 1, 2, 4), 1: (1, 2, 4, 8)}
_CONTROL_ZEROS = 2  # every delta of the column is zero
_CONTROL_LITERAL = 3  # every delta is stored as a whole byte

# By channel mode: deltas of bytes, deltas of 16-bit integers, and XOR of rotated 32-bit words.
_MODE_DTYPES = ("u1", "<u2", "<u4")
_MODE_XOR = 2


def _build_field_table(bit_width: int, lowest_first: bool) -> list[bytes]:
    """Build a lookup table from a byte to its fields of `bit_width` bits."""
    shifts = range(0, 8, bit_width) if lowest_first else range(8 - bit_width, -1, -bit_width)
    mask = (1 << bit_width) - 1
    return [bytes(byte >> shift & mask for shift in shifts) for byte in range(256)]


_CODE_TABLE = _build_field_table(2, lowest_first=True)
_DELTA_TABLES = {width: _build_field_table(width, lowest_first=width == 1) for width in (1, 2, 4)}


class _StreamReader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def read_bytes(self, count: int) -> bytes:
        self.offset += count
        require(self.offset <= len(self.data), "a compressed buffer is cut short")
        return self.data[self.offset - count : self.offset]

    def read_codes(self, count: int) -> bytes:
        """Read `count` two-bit codes, which are packed four to a byte."""
        return b"".join(_CODE_TABLE[byte] for byte in self.read_bytes((count + 3) // 4))[:count]

    def read_group(self, bit_width: int) -> bytes:
        """Read `GROUP_SIZE` deltas. A field of all ones means that a whole byte follows instead."""
        if bit_width == 0:
            return bytes(GROUP_SIZE)
        if bit_width == 8:
            return self.read_bytes(GROUP_SIZE)
        packed = self.read_bytes(GROUP_SIZE * bit_width // 8)
        fields = b"".join(_DELTA_TABLES[bit_width][byte] for byte in packed)
        first_run, *later_runs = fields.split(bytes([(1 << bit_width) - 1]))
        return first_run + b"".join(self.read_bytes(1) + run for run in later_runs)

    def read_column(self, count: int, control: int | None) -> bytes:
        """Read the deltas of one byte position in `count` elements."""
        if control == _CONTROL_ZEROS:
            return bytes(count)
        if control == _CONTROL_LITERAL:
            return self.read_bytes(count)
        codes = self.read_codes((count + GROUP_SIZE - 1) // GROUP_SIZE)
        return b"".join(self.read_group(_BIT_WIDTHS[control][code]) for code in codes)[:count]

    def read_deltas(self, count: int, stride: int, version: int) -> Array:
        """Read every block, as (count, stride) bytes."""
        block_size = min(_MAX_BLOCK_BYTES // stride // GROUP_SIZE * GROUP_SIZE, _MAX_BLOCK_ELEMENTS)
        blocks = []
        for start in range(0, count, block_size):
            element_count = min(block_size, count - start)
            controls = self.read_codes(stride) if version else [None] * stride
            columns = b"".join(self.read_column(element_count, control) for control in controls)
            blocks.append(np.frombuffer(columns, np.uint8).reshape(stride, -1).T)
        return np.concatenate(blocks)


def decode_view(data: bytes, extension: dict[str, Any]) -> bytes:
    """Decode a buffer view from its compressed `data` and the JSON of its meshopt `extension`."""
    count = extension["count"]
    stride = extension["byteStride"]
    reader = _StreamReader(data)
    version = reader.read_bytes(1)[0] - _ATTRIBUTE_HEADER
    require(
        extension["mode"] == "ATTRIBUTES" and version in (0, 1),
        f"has an unknown meshopt stream: mode {extension['mode']!r}, version {version}",
    )
    require(
        stride % 4 == 0
        and 0 < stride <= _MAX_STRIDE
        and 0 < count * stride <= MAX_COMPRESSION_RATIO * len(data),
        f"a compressed buffer's sizes are damaged: count {count}, byteStride {stride}",
    )
    word_count = stride // 4
    deltas = reader.read_deltas(count, stride, version).reshape(count, word_count, 4)
    # The stream ends with the baseline element and, in version 1, one channel byte per word.
    tail = np.frombuffer(data[-(stride + version * word_count) :], np.uint8)
    channels = tail[stride:] if version else np.zeros(word_count, np.uint8)
    words = [
        _accumulate_deltas(deltas[:, index].copy(), tail[4 * index : 4 * index + 4], int(channel))
        for index, channel in enumerate(channels)
    ]
    return _decode_filter(np.concatenate(words, axis=1), extension.get("filter", "NONE")).tobytes()


def _accumulate_deltas(deltas: Array, baseline: Array, channel: int) -> Array:
    """Reconstruct (count, 4) bytes from their `deltas` and the (4,) bytes of the `baseline`."""
    mode = channel & 3
    dtype = _MODE_DTYPES[mode]
    deltas = deltas.view(dtype)
    baseline = baseline.view(dtype)
    if mode == _MODE_XOR:
        bit_rotation = channel >> 4
        deltas = deltas >> bit_rotation | deltas << (32 - bit_rotation) % 32
        return (np.bitwise_xor.accumulate(deltas) ^ baseline).view(np.uint8)
    signed = deltas >> 1 ^ -(deltas & 1)  # zigzag decoding
    return (signed.cumsum(0, dtype=dtype) + baseline).view(np.uint8)


def _decode_filter(rows: Array, filter_name: str) -> Array:
    if filter_name == "EXPONENTIAL":  # a 24-bit signed mantissa below an 8-bit signed exponent
        words = rows.view("<i4")
        return np.ldexp((words << 8 >> 8).astype("<f4"), words >> 24)
    if filter_name == "QUATERNION":
        return _decode_quaternions(rows.view("<i2"))
    require(
        filter_name == "NONE", f"has the meshopt filter {filter_name} where no rig or clip needs it"
    )
    return rows


def _decode_quaternions(encoded: Array) -> Array:
    """Decode (count, 4) int16 rows to normalised int16 quaternions.

    A row has the three smallest components, then their scale with the index of the largest
    component in its two low bits.
    """
    smallest = encoded[:, :3] / (encoded[:, 3:] | 3) / np.sqrt(2)
    largest = np.sqrt((1 - np.square(smallest).sum(1, keepdims=True)).clip(min=0))
    order = (np.arange(4) - (encoded[:, 3:] & 3)) % 4
    quaternions = np.take_along_axis(np.hstack([largest, smallest]), order, 1)
    return np.rint(quaternions * np.iinfo(np.int16).max).astype("<i2")
