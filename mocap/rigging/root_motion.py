"""Motion with an explicit path for its root bones, which otherwise stay under the hips."""

from dataclasses import dataclass, field, replace

from mocap.geometry.rotations import Array, yaw_to_matrix
from mocap.motion import Motion


@dataclass(frozen=True, eq=False)
class RootedMotion(Motion):
    """A motion in metres with Y up, and the path of its rig's root bones."""

    root_positions: Array = field(kw_only=True)  # (T, 3)
    root_headings: Array = field(kw_only=True)  # (T,) radians from +Z toward +X

    @staticmethod
    def from_motion(motion: Motion, positions: Array, headings: Array) -> RootedMotion:
        """Attach (T, 3) root `positions` and (T,) `headings` to a motion with rigid bones."""
        return RootedMotion(
            motion.skeleton,
            motion.rotations,
            motion.root,
            motion.fps,
            root_positions=positions,
            root_headings=headings,
        )

    def __getitem__(self, frames: slice | Array) -> RootedMotion:
        return replace(
            self,
            rotations=self.rotations[frames],
            root=self.root[frames],
            root_positions=self.root_positions[frames],
            root_headings=self.root_headings[frames],
        )


def get_root_placement(motion: Motion) -> tuple[Array, Array] | None:
    """Return the explicit (T, 3) positions and (T, 3) left directions of the root bones, if any."""
    if not isinstance(motion, RootedMotion):
        return None
    return motion.root_positions, yaw_to_matrix(motion.root_headings)[..., 0]
