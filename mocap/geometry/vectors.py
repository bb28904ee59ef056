"""Arithmetic that runs on NumPy arrays and on torch tensors alike, and traces to ONNX.

Trigonometry aside, it uses only operators and the methods that both have. Frames are (..., 3, 3)
with their axes as rows, so `vector @ frame` rotates a vector.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np

Batch = Any  # an array or a tensor
_YZX = [1, 2, 0]
_ZXY = [2, 0, 1]
_TRANSPOSED_ENTRIES = [0, 3, 6, 1, 4, 7, 2, 5, 8]  # of a flattened (3, 3) matrix


class ArrayModule:
    """A function of batches whose constants are the arrays among its attributes."""

    def convert_arrays(self, convert: Callable[[Any], Batch]) -> Self:
        """Return a copy for another array library, with `convert` applied to every array."""
        converted = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(converted, name, convert(value))
            elif isinstance(value, ArrayModule):
                setattr(converted, name, value.convert_arrays(convert))
        return converted


def dot(a: Batch, b: Batch) -> Batch:
    """Return the (..., 1) dot products of (..., N) vectors."""
    return (a * b).sum(-1)[..., None]


def compute_safe_norm(vectors: Batch, softness: float = 1e-6) -> Batch:
    """Return the (...) norms of (..., N) tensors: at least `softness`, with a finite gradient."""
    return (vectors.square().sum(-1) + softness**2).sqrt()


def compute_length(vectors: Batch) -> Batch:
    """Return the (..., 1) lengths of (..., N) vectors, which are never quite zero."""
    return (dot(vectors, vectors) + 1e-14) ** 0.5


def lerp(start: Batch, end: Batch, weight: Batch) -> Batch:
    """Interpolate linearly: `start` at a `weight` of 0, and `end` at 1."""
    return start + (end - start) * weight


def normalize(vectors: Batch) -> Batch:
    """Scale (..., N) `vectors` to unit length."""
    return vectors / compute_length(vectors)


def cross(a: Batch, b: Batch) -> Batch:
    """Return the cross products of (..., 3) vectors."""
    return a[..., _YZX] * b[..., _ZXY] - a[..., _ZXY] * b[..., _YZX]


def sin(radians: Batch) -> Batch:
    """Return the sine of an array or a tensor."""
    return np.sin(radians) if isinstance(radians, np.ndarray) else radians.sin()


def cos(radians: Batch) -> Batch:
    """Return the cosine of an array or a tensor."""
    return np.cos(radians) if isinstance(radians, np.ndarray) else radians.cos()


def arctan(values: Batch) -> Batch:
    """Return the arctangent of an array or a tensor, in radians."""
    return np.arctan(values) if isinstance(values, np.ndarray) else values.atan()


def transpose_frames(frames: Batch) -> Batch:
    """Transpose each matrix of (B, N, 3, 3) `frames`."""
    frame_count = frames.shape[1]
    entries = frames.reshape(-1, frame_count, 9)
    return entries[..., _TRANSPOSED_ENTRIES].reshape(-1, frame_count, 3, 3)
