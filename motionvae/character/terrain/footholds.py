"""Choosing a foothold near a foot's predicted landing, clear of the edges of steps.

Lengths are in metres for an adult, and are multiplied by the character's `size`.
"""

import torch
from torch import Tensor, nn

from mocap.geometry.vectors import dot
from motionvae.character.terrain.state import LINE_PROBE_COUNT

PROBE_SPACING = 0.06  # m between the probes of a line
EDGE_SLOPE = 0.6  # rise over run between two probes, above which there is an edge between them
GAPS_UNDER_FOOT = 3  # gaps between probes that a foot covers behind its toe

# The cost of an edge in each gap between probes, from the toe outward.
RISE_AHEAD_COSTS = (4.0, 4.0, 0.5)  # the tip of the foot would be inside the step, or trip on it
DROP_AHEAD_COSTS = (0.2,)
RISE_BEHIND_COSTS = (3.0, 3.0, 3.0, 1.5)  # the heel would rest on the step
DROP_BEHIND_COSTS = (3.0, 0.5)  # the ball of the foot would be on the edge
LINE_END_COST = 1.0  # of the first and last probe, beyond which the ground is unknown

# The distances at which each quadratic cost is 1.
DETOUR_SCALE = 0.22  # m from the gait's landing position
REPLANNING_SCALE = 0.1  # m from the last frame's foothold, at the end of a swing
HEIGHT_DIFFERENCE_SCALE = 0.3  # m above or below the other foot


class FootholdPlanner(nn.Module):
    """Selects the probe of least cost, on a line from behind a foot's landing to ahead of it."""

    offsets: Tensor  # (probes,) metres from the middle of the line
    costs: Tensor  # (2 * gaps, probes) of a rise and of a drop in each gap, for a toe at each probe
    under_foot: Tensor  # (probes, gaps) whether a foot with its toe at each probe covers each gap
    ends: Tensor  # (probes,) LINE_END_COST at both ends, and 0 between

    def __init__(self, size: float) -> None:
        super().__init__()
        self.size = size
        self.spacing = PROBE_SPACING * size
        # (gaps, probes) each gap's index relative to a toe at each probe; 0 is just ahead of it.
        gaps = torch.arange(LINE_PROBE_COUNT - 1)[:, None] - torch.arange(LINE_PROBE_COUNT)
        # In the direction of the line, a step that rises behind the toe is a drop.
        rise_costs = _build_cost_table(gaps, RISE_AHEAD_COSTS, DROP_BEHIND_COSTS)
        drop_costs = _build_cost_table(gaps, DROP_AHEAD_COSTS, RISE_BEHIND_COSTS)
        offsets = (torch.arange(LINE_PROBE_COUNT) - LINE_PROBE_COUNT // 2) * self.spacing
        buffers = {
            "offsets": offsets,
            "costs": torch.cat([rise_costs, drop_costs]),
            "under_foot": ((gaps >= -GAPS_UNDER_FOOT) & (gaps <= 0)).float().T,
            "ends": (offsets.abs() == offsets[-1]) * LINE_END_COST,
        }
        for name, values in buffers.items():
            self.register_buffer(name, values, persistent=False)

    def forward(
        self, heights: Tensor, target: Tensor, progress: Tensor, other_foot_height: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return how far beyond `target` to land, and the ground's height and slope there.

        `heights` are (B, legs, probes); the other arguments and the results are (B, legs, 1).
        `target` is the gait's landing, in metres along the line from its middle. `progress` is the
        completed fraction of the swing, with which a change of plan becomes more costly.
        """
        size = self.size
        slopes = (heights[..., 1:] - heights[..., :-1]) * (1 / self.spacing)
        edges = (slopes.abs() * (2 / EDGE_SLOPE) - 2).clamp(0, 1)
        detours = self.offsets - target

        costs = torch.cat([edges * (slopes > 0), edges * (slopes < 0)], 2) @ self.costs + self.ends
        costs = costs + (detours * (1 / DETOUR_SCALE / size)).square()
        costs = costs + progress * (self.offsets * (1 / REPLANNING_SCALE / size)).square()
        height_differences = heights - other_foot_height
        costs = costs + (height_differences * (1 / HEIGHT_DIFFERENCE_SCALE / size)).square()
        probe_indices = torch.arange(LINE_PROBE_COUNT, device=costs.device)
        best_one_hot = (costs.argmin(2, keepdim=True) == probe_indices).float()

        support = (best_one_hot @ self.under_foot) * (1 - edges)
        slope = dot(support, slopes) / support.sum(2, keepdim=True).clamp(min=1)
        # On a line without an edge, the foot lands at `target`.
        detour = dot(best_one_hot, detours)
        has_edge = edges.amax(2, keepdim=True)
        height = dot(best_one_hot, heights) - slope * detour * (1 - has_edge)
        return detour * has_edge, height, slope


def _build_cost_table(
    gaps: Tensor, costs_ahead: tuple[float, ...], costs_behind: tuple[float, ...]
) -> Tensor:
    """Map the relative indices `gaps` to costs, which are listed from the toe outward."""
    costs = enumerate((*costs_behind[::-1], *costs_ahead), -len(costs_behind))
    return torch.stack([(gaps == gap) * cost for gap, cost in costs]).sum(0)
