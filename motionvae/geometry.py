"""Headings and vectors on the ground plane, in torch. A planar vector is (x, z).

`mocap.geometry.vectors` has the helpers that run on arrays and tensors alike.
"""

import torch
from torch import Tensor

from mocap.geometry.rotations import Array
from mocap.geometry.vectors import compute_safe_norm

# Each entry of a yaw matrix is the sine of a multiple of the angle plus a phase.
with torch.inference_mode(False):
    _YAW_MULTIPLES = torch.tensor([[1.0, 0, 1], [0, 0, 0], [-1, 0, 1]])
    _YAW_PHASES = torch.eye(3) * (torch.pi / 2)
_ATAN2_EPSILON = 1e-9  # gives a zero vector the heading 0 and a finite gradient


def as_tensor(array: Array, device: torch.device | str = "cpu") -> Tensor:
    """Copy `array` to a tensor on `device`, converting floats to single precision."""
    tensor = torch.tensor(array, device=device)
    return tensor.float() if tensor.is_floating_point() else tensor


def yaw_to_vector(angle: Tensor) -> Tensor:
    """Return the (..., 2) unit vectors of (...) headings in radians."""
    return torch.stack([angle.sin(), angle.cos()], -1)


def vector_to_yaw(vectors: Tensor) -> Tensor:
    """Return the (...) headings in radians of (..., 2) vectors."""
    return torch.atan2(vectors[..., 0], vectors[..., 1] + _ATAN2_EPSILON)


def wrap_angle(angle: Tensor) -> Tensor:
    """Wrap angles in radians to [-pi, pi]."""
    return angle - (angle / (2 * torch.pi)).round() * (2 * torch.pi)


def rotate_2d(vectors: Tensor, angle: Tensor) -> Tensor:
    """Rotate (B, ..., 2) planar vectors to the left by (B,) angles in radians."""
    angle = angle.view(-1, *[1] * (vectors.ndim - 2))
    x, z = vectors.unbind(-1)
    cos = angle.cos()
    sin = angle.sin()
    return torch.stack([x * cos + z * sin, z * cos - x * sin], -1)


def yaw_to_matrix(angle: Tensor) -> Tensor:
    """Return the (B, 3, 3) rotations about the vertical axis by (B,) angles in radians."""
    multiples = _YAW_MULTIPLES.to(angle.device, non_blocking=True)
    phases = _YAW_PHASES.to(angle.device, non_blocking=True)
    return torch.addcmul(phases, angle.view(-1, 1, 1), multiples).sin()


def rotate_quarter_turn(vectors: Tensor) -> Tensor:
    """Return the (..., 2) planar vectors that point to the left of `vectors`."""
    return torch.cat([vectors[..., 1:], -vectors[..., :1]], -1)


def compute_planar_length(vectors: Tensor, softness: float = 1e-6) -> Tensor:
    """Return the (..., 1) lengths of (..., 2) vectors, with a softness that suits float32."""
    return compute_safe_norm(vectors, softness).unsqueeze(-1)
