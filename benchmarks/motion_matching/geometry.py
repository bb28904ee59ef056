"""Quaternions as (..., 4) x, y, z, w; and vectors on the ground as (..., 2) x, z."""

import math

import numpy as np

from mocap.geometry.rotations import Array

EPSILON = 1e-12  # the least norm that is divided by
CONJUGATE_SIGNS = np.array([-1.0, -1, -1, 1])
# `q[_PRODUCT_INDICES] * _PRODUCT_SIGNS` is the matrix that multiplies by `q` from the left.
_PRODUCT_INDICES = np.array([[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 2, 3]])
_PRODUCT_SIGNS = np.array([[1.0, -1, 1, 1], [1, 1, -1, 1], [-1, 1, 1, 1], [-1, -1, -1, 1]])


def multiply_quaternions(left: Array, right: Array) -> Array:
    """Return the Hamilton product: the rotation `right`, followed by `left`."""
    return np.einsum("...ij,...j->...i", left[..., _PRODUCT_INDICES] * _PRODUCT_SIGNS, right)


def apply_rotation_vectors(quaternions: Array, rotation_vectors: Array) -> Array:
    """Return `quaternions` followed by the (..., 3) `rotation_vectors`."""
    angles = np.linalg.norm(rotation_vectors, axis=-1, keepdims=True).clip(min=EPSILON)
    components = [rotation_vectors * np.sin(angles / 2) / angles, np.cos(angles / 2)]
    return multiply_quaternions(np.concatenate(components, -1), quaternions)


def compute_rotation_vectors(start: Array, end: Array) -> Array:
    """Return the shortest (..., 3) rotation vectors from the quaternions `start` to `end`."""
    difference = multiply_quaternions(end, start * CONJUGATE_SIGNS)
    axes = difference[..., :3]
    cosines = difference[..., 3:]
    sines = np.linalg.norm(axes, axis=-1, keepdims=True).clip(min=EPSILON)
    return axes * np.copysign(2 * np.arctan2(sines, np.abs(cosines)) / sines, cosines)


def yaw_to_direction(yaws: Array | float) -> Array:
    """Return the unit vector of one yaw, or of each of (N,). Yaw 0 is +Z, and grows toward +X."""
    return np.array([np.sin(yaws), np.cos(yaws)]).T


def yaw_to_ground_axes(yaw: float) -> Array:
    """Return (2, 2) axes: `local @ axes` is in the world, and `world @ axes.T` is local."""
    sin = math.sin(yaw)
    cos = math.cos(yaw)
    return np.array([[cos, -sin], [sin, cos]])


def wrap_angle(angle: float) -> float:
    """Return the equivalent of `angle` from -pi to pi."""
    return math.remainder(angle, math.tau)
