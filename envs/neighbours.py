"""Nearest-neighbour queries, for tasks whose characters observe one another."""

from typing import NamedTuple

import torch
from scipy.spatial import KDTree
from torch import Tensor

from motionvae.character.state import State


class Neighbours(NamedTuple):
    """Each character's neighbours in world axes, nearest first, padded with zeros."""

    offsets: Tensor  # (B, count, 2) m
    velocities: Tensor  # (B, count, 2) m/s
    present: Tensor  # (B, count) 1 for a neighbour, 0 for padding


def neighbours(body: State, count: int, within: float) -> Neighbours:
    """Find each character's `count` nearest others that are at most `within` metres away.

    A k-d tree keeps the cost per character nearly independent of the size of the crowd.
    """
    positions = body.position.numpy(force=True)
    ranks = range(2, count + 2)  # rank 1 is the character itself
    _, tree_indices = KDTree(positions).query(positions, ranks, distance_upper_bound=within)
    indices = torch.as_tensor(tree_indices, device=body.position.device)
    present = (indices < len(positions)).float()  # a missing neighbour has the index B
    indices = indices.clamp(max=len(positions) - 1)
    mask = present[..., None]
    offsets = body.position[indices] - body.position[:, None]
    return Neighbours(offsets * mask, body.ground_velocity[indices] * mask, present)
