"""Per-frame rigid transforms of a whole body, in which most repairs are expressed."""

from dataclasses import dataclass, replace

import numpy as np

from mocap.geometry import ik
from mocap.geometry.rotations import UP, Array, rotate, yaw_to_matrix
from mocap.motion import Motion


@dataclass(frozen=True, eq=False)
class RootTransform:
    """A rotation about the origin followed by a translation, for each frame."""

    rotations: Array  # (T, 3, 3)
    translations: Array  # (T, 3) m

    @staticmethod
    def from_constant(rotation: Array, translation: Array, frame_count: int) -> RootTransform:
        """Repeat one (3, 3) `rotation` and (3,) `translation` for every frame."""
        return RootTransform(
            np.broadcast_to(rotation, (frame_count, 3, 3)),
            np.broadcast_to(translation, (frame_count, 3)),
        )

    @staticmethod
    def from_translations(translations: Array) -> RootTransform:
        """Create a transform from (T, 3) `translations`, with no rotation."""
        return RootTransform(np.broadcast_to(np.eye(3), (len(translations), 3, 3)), translations)

    @staticmethod
    def from_ground_path(path: Array, yaws: Array | None = None) -> RootTransform:
        """Create a transform from (T, 2) translations in x and z, and (T,) `yaws` in radians."""
        if yaws is None:
            yaws = np.zeros(len(path))
        return RootTransform(yaw_to_matrix(yaws), np.insert(path, 1, 0, axis=1))

    def __getitem__(self, frames: slice) -> RootTransform:
        return RootTransform(self.rotations[frames], self.translations[frames])

    def compose(self, second: RootTransform) -> RootTransform:
        """Return the transform that applies this one and then `second`."""
        return RootTransform(
            second.rotations @ self.rotations, second.apply_to_points(self.translations)
        )

    def apply_to_points(self, points: Array) -> Array:
        """Transform (T, 3) or (T, N, 3) `points`."""
        if points.ndim == 2:
            return rotate(self.rotations, points) + self.translations
        return rotate(self.rotations[:, None], points) + self.translations[:, None]

    def apply_to_motion(self, motion: Motion) -> Motion:
        """Transform the root joint of `motion`, which must have T frames."""
        rotations = motion.rotations.astype(float)
        rotations[:, 0] = self.rotations @ rotations[:, 0]
        return replace(motion, rotations=rotations, root=self.apply_to_points(motion.root))


def compute_upright_rotation(up: Array) -> Array:
    """Return the shortest (3, 3) rotation that takes the (3,) direction `up` to the Y axis."""
    return ik.rotate_by_swing(np.eye(3), up, UP).T
