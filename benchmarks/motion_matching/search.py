"""Exact nearest-neighbour search in float32, which skips runs of frames by their bounding boxes."""

from collections.abc import Sequence

import numpy as np

from mocap.dataset import Span
from mocap.geometry.rotations import Array

SMALL_BOX_FRAMES = 16
SMALL_BOXES_PER_LARGE = 4


class FeatureIndex:
    """Two levels of bounding boxes over (N, features) rows. All its distances are squared.

    Only the frames that the (N,) mask `is_searchable` selects can be found.
    """

    def __init__(self, features: Array, is_searchable: Array) -> None:
        padding = -len(features) % (SMALL_BOX_FRAMES * SMALL_BOXES_PER_LARGE)
        self.features = np.pad(features, [(0, padding), (0, 0)], "edge")
        self._box_features = self.features.reshape(-1, SMALL_BOX_FRAMES, features.shape[1])
        squared_norms = np.where(
            np.pad(is_searchable, (0, padding)), _compute_squared_norm(self.features), np.inf
        )
        self._box_squared_norms = squared_norms.reshape(-1, SMALL_BOX_FRAMES)
        nested = self._box_features.reshape(
            -1, SMALL_BOXES_PER_LARGE, *self._box_features.shape[1:]
        )
        self._small_minima = nested.min(2)
        self._small_maxima = nested.max(2)
        self._large_minima = self._small_minima.min(1)
        self._large_maxima = self._small_maxima.max(1)

    @property
    def nbytes(self) -> int:
        """The size of the features, their norms and the bounding boxes."""
        arrays = (
            self.features,
            self._box_squared_norms,
            self._small_minima,
            self._small_maxima,
            self._large_minima,
            self._large_maxima,
        )
        return sum(array.nbytes for array in arrays)

    def compute_distance(self, query: Array, frame: int) -> float:
        """Return the squared distance from `query` to the features of `frame`."""
        return float(_compute_squared_norm(self.features[frame] - query))

    def find_nearest(
        self, query: Array, max_distance: float = np.inf, excluded_spans: Sequence[Span] = ()
    ) -> int | None:
        """Return the nearest frame outside `excluded_spans`, if it is within `max_distance`."""
        boxes = self._find_candidate_boxes(query, max_distance)
        if not len(boxes):
            return None
        frames = (boxes[:, None] * SMALL_BOX_FRAMES + np.arange(SMALL_BOX_FRAMES)).ravel()
        rows = self._box_features[boxes].reshape(len(frames), -1)
        # Each cost is the squared distance minus the query's squared norm.
        costs = self._box_squared_norms[boxes].ravel() - rows @ (2 * query)
        for start, stop in frames.searchsorted(excluded_spans).tolist():
            costs[start:stop] = np.inf
        best = costs.argmin()
        return int(frames[best]) if costs[best] + query @ query < max_distance else None

    def _find_candidate_boxes(self, query: Array, max_distance: float) -> Array:
        """Return the indices of the small boxes that are within `max_distance` of `query`."""
        distances = _compute_box_distances(query, self._large_minima, self._large_maxima)
        large_boxes = np.flatnonzero(distances < max_distance)
        distances = _compute_box_distances(
            query, self._small_minima[large_boxes], self._small_maxima[large_boxes]
        )
        boxes = large_boxes[:, None] * SMALL_BOXES_PER_LARGE + np.arange(SMALL_BOXES_PER_LARGE)
        return boxes[distances < max_distance]


def _compute_squared_norm(vectors: Array) -> Array:
    return np.einsum("...i,...i->...", vectors, vectors)


def _compute_box_distances(query: Array, minima: Array, maxima: Array) -> Array:
    offsets = np.maximum(minima, query)
    np.minimum(offsets, maxima, out=offsets)
    offsets -= query
    return _compute_squared_norm(offsets)
