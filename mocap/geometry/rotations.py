"""Rotation matrices, shaped (..., 3, 3) and acting on column vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
UP = np.array([0.0, 1.0, 0.0])
_BLOCK_SIZE = 2048  # rotations converted at a time, so that the data stays in the CPU cache


def to_unit_vectors(vectors: Array) -> Array:
    """Normalise (..., N) `vectors`. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def invert_rotation(rotations: Array) -> Array:
    """Transpose the last two axes, which inverts a rotation."""
    return rotations.swapaxes(-1, -2)


def rotate(rotations: Array, vectors: Array) -> Array:
    """Apply (..., 3, 3) `rotations` to (..., 3) `vectors`, with broadcasting."""
    return np.einsum("...ij,...j->...i", rotations, vectors)


def from_euler(order: str, radians: Array) -> Array:
    """Convert (..., len(order)) angles to intrinsic rotations about the axes in `order`.

    Each axis mixes two columns in place, which is several times faster than SciPy's conversion
    through quaternions. Reading a BVH file spends much of its time here.
    """
    matrix = np.zeros((3, 3, *radians.shape[:-1]))
    matrix[0, 0] = matrix[1, 1] = matrix[2, 2] = 1
    # The half-angle tangent gives both sine and cosine for one transcendental function call.
    tangents = np.tan(np.moveaxis(radians, -1, 0) / 2)
    one_plus_cosines = 2 / (1 + tangents * tangents)
    cosines = one_plus_cosines - 1
    sines = one_plus_cosines * tangents
    for index, (axis, cos, sin) in enumerate(zip(order, cosines, sines, strict=True)):
        # The rotation is in the plane of the axes j and k.
        j = ("XYZ".index(axis) + 1) % 3
        k = (j + 1) % 3
        if index == 0:
            matrix[j, j] = matrix[k, k] = cos
            matrix[k, j] = sin
            matrix[j, k] = -sin
        else:
            column_j = matrix[:, j]
            column_k = matrix[:, k]
            column_j_sin = column_j * sin
            column_j *= cos
            column_j += column_k * sin
            column_k *= cos
            column_k -= column_j_sin
    return np.moveaxis(matrix, (0, 1), (-2, -1))


def wrap_radians(radians: Array | float) -> Array:
    """Wrap angles to the range from -pi to pi."""
    return np.angle(np.exp(1j * np.asarray(radians)))


def yaw_to_matrix(radians: Array) -> Array:
    """Convert (...) angles about the up axis to (..., 3, 3) rotations."""
    return from_euler("Y", np.asarray(radians)[..., None])


def from_axes(first: Array, second: Array) -> Array:
    """Build rotations whose X axis lies along `first` and whose Y axis points toward `second`."""
    x = to_unit_vectors(first)
    z = to_unit_vectors(np.cross(x, second))
    return np.stack([x, np.cross(z, x), z], axis=-1)


def find_nearest_rotation(matrices: Array) -> Array:
    """Project (..., 3, 3) `matrices` onto the rotations, by singular value decomposition."""
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return u @ vt


def _build_quaternion_products() -> Array:
    """Build the (9, 16) linear map from a rotation's entries to those of 4 q q^T - I."""
    basis = np.eye(9).reshape(9, 3, 3)
    trace = np.trace(basis, axis1=1, axis2=2)
    products = np.empty((9, 4, 4))
    products[:, :3, :3] = basis + invert_rotation(basis) - trace[:, None, None] * np.eye(3)
    antisymmetric = basis - invert_rotation(basis)
    products[:, :3, 3] = products[:, 3, :3] = antisymmetric[:, [2, 0, 1], [1, 2, 0]]
    products[:, 3, 3] = trace
    return products.reshape(9, 16)


ROTATION_TO_QUATERNION_PRODUCTS = _build_quaternion_products()


def to_quaternions(rotations: Array) -> Array:
    """Convert (T, ..., 3, 3) rotations to (T, ..., 4) xyzw quaternions with continuous signs.

    Every row of 4 q q^T is parallel to q, and the one with the largest diagonal entry is the most
    accurate. SciPy is about as fast, but takes longer to import than most files take to write.
    """
    entries = rotations.reshape(-1, 9)
    quaternions = np.empty((len(entries), 4))
    for start in range(0, len(entries), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        products = entries[block] @ ROTATION_TO_QUATERNION_PRODUCTS
        products[:, ::5] += 1  # the diagonal
        row_indices = products[:, ::5].argmax(1) + 4 * np.arange(len(products))
        rows = products.reshape(-1, 4).take(row_indices, axis=0)
        quaternions[block] = rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return make_signs_continuous(quaternions.reshape(*rotations.shape[:-2], 4))


def make_signs_continuous(quaternions: Array) -> Array:
    """Negate (T, ..., 4) `quaternions` in place so that each is nearest to its predecessor."""
    flips = np.einsum("...i,...i->...", quaternions[1:], quaternions[:-1]) < 0
    quaternions[1:][np.logical_xor.accumulate(flips, axis=0)] *= -1
    return quaternions


def from_quaternions(quaternions: Array) -> Array:
    """Convert (..., 4) xyzw quaternions to (..., 3, 3) rotations."""
    from scipy.spatial.transform import Rotation

    flat = Rotation.from_quat(np.array(quaternions, float).reshape(-1, 4))
    return flat.as_matrix().reshape(*quaternions.shape[:-1], 3, 3)
