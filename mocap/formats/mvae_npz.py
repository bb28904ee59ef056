"""The `mocap.npz` of the Motion VAE paper's code.

It names no skeleton, so one is inferred from its position channels: joints that keep their
distance are joined by a bone.
"""

import io
import zipfile
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from mocap.errors import require
from mocap.geometry import ik
from mocap.geometry.rotations import (
    Array,
    find_nearest_rotation,
    invert_rotation,
    rotate,
    yaw_to_matrix,
)
from mocap.motion import (
    DEFAULT_EULER_ORDER,
    FPS,
    MAX_POSES,
    Motion,
    Skeleton,
    check_pose_count,
    order_depth_first,
)

METRES_PER_FOOT = 0.3048
JOINT_COUNT = 22
# A frame starts with the root's x, z and yaw velocities, and then the joints' positions.
COLUMN_COUNT = 267
_ROOT_VELOCITY_COLUMNS = slice(0, 3)
_POSITION_COLUMNS = slice(3, 3 + 3 * JOINT_COUNT)
_MAX_MAGNITUDE = 1e9  # of any number in a frame
_MAX_SAMPLED_FRAMES = 2000  # from which the hierarchy is inferred
_HIPS_CANDIDATES = [11, 0]  # the index in the paper's joint order, and in a root-first order
_SMPL_ARRAYS = {"poses", "pose_body", "body_pose", "smpl_poses"}
_SMPL_ADVICE = (
    "is SMPL motion, as in AMASS, whose bones come from a body model that is not in the file; "
    "load it in Blender with the SMPL-X add-on, and export FBX, GLB or BVH"
)


def parse_npz(data: bytes) -> dict[str, Motion]:
    """Parse each clip, in feet. The keys count from "0", or are "" for a single clip."""
    frames, end_indices = _load_arrays(data)
    local_positions = frames[:, _POSITION_COLUMNS].reshape(-1, JOINT_COUNT, 3).astype(float)
    motion = _fit_motion(local_positions)
    boundaries = np.unique([0, *np.minimum(end_indices + 1, len(frames)), len(frames)])
    takes = {}
    for index, (start, stop) in enumerate(pairwise(boundaries)):
        clip = motion[start:stop]
        _apply_root_motion(clip, frames[start:stop, _ROOT_VELOCITY_COLUMNS])
        takes[str(index) if len(boundaries) > 2 else ""] = clip
    return takes


def _load_arrays(data: bytes) -> tuple[Array, Array]:
    """Load and validate the (T, COLUMN_COUNT) frames and the index of each clip's last frame."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked_bytes = sum(entry.file_size for entry in archive.infolist())
    float64_frame_bytes = 8 * COLUMN_COUNT
    check_pose_count(min(unpacked_bytes // float64_frame_bytes, 2 * MAX_POSES), JOINT_COUNT)
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        require(not _SMPL_ARRAYS & set(arrays), _SMPL_ADVICE)
        require({"data", "end_indices"} <= set(arrays), "needs the arrays 'data' and 'end_indices'")
        frames = arrays["data"]
        end_indices = arrays["end_indices"].astype(int).ravel()
    require(
        frames.ndim == 2 and frames.shape[1] == COLUMN_COUNT,
        f"'data' has shape {frames.shape}, expected (frames, {COLUMN_COUNT})",
    )
    require(len(frames), "holds no frames")
    is_finite = (np.abs(frames) < _MAX_MAGNITUDE).all(1)
    require(is_finite.all(), f"frame {is_finite.argmin()} is not all finite numbers")
    require(
        ((end_indices >= 0) & (end_indices <= len(frames))).all(),
        f"'end_indices' points outside 'data', which has {len(frames)} frames",
    )
    return frames, end_indices


def _apply_root_motion(clip: Motion, root_velocities: Array) -> None:
    """Integrate (T, 3) local x, z and yaw displacements per frame into `clip`, in place."""
    delta_x, delta_z, delta_yaw = root_velocities.T.astype(float)
    yaw = np.cumsum(delta_yaw)
    local_displacements = np.stack([delta_x, np.zeros_like(delta_x), delta_z], 1)
    displacements = rotate(yaw_to_matrix(yaw - delta_yaw), local_displacements)
    heading = yaw_to_matrix(yaw)
    clip.rotations[:, 0] = heading @ clip.rotations[:, 0]
    clip.root[:] = rotate(heading, clip.root) + np.cumsum(displacements, axis=0)


def _fit_motion(positions: Array) -> Motion:
    """Infer a skeleton and its rotations from (T, J, 3) joint positions."""
    order, parents = _infer_hierarchy(positions[:: 1 + len(positions) // _MAX_SAMPLED_FRAMES])
    positions = positions[:, order]
    distances_to_median = np.linalg.norm(positions - np.median(positions, axis=0), axis=-1).sum(1)
    rest_positions = positions[distances_to_median.argmin()]
    orientations = _fit_orientations(positions, rest_positions, parents)
    parent_indices = [0, *parents[1:]]
    translations = rotate(
        invert_rotation(orientations[:, parent_indices]), positions - positions[:, parent_indices]
    )
    skeleton = Skeleton(
        names=tuple(f"joint{index}" for index in order),
        parents=parents,
        offsets=rest_positions - rest_positions[parent_indices],
        tips=np.zeros((JOINT_COUNT, 3)),
        orders=(DEFAULT_EULER_ORDER,) * JOINT_COUNT,
    )
    rotations = skeleton.to_local_rotations(orientations)
    return Motion(skeleton, rotations, positions[:, 0].copy(), FPS, translations, METRES_PER_FOOT)


def _infer_hierarchy(positions: Array) -> tuple[list[int], tuple[int, ...]]:
    """Return the joints in depth-first order and their parents, from (T, J, 3) positions.

    The tree is the minimum spanning tree of how much the distance between two joints varies.
    """
    distances = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1)
    # Positions are relative to the floor under the hips, so the hips' x and z are nearest to zero.
    horizontal_offsets = np.abs(positions[:, _HIPS_CANDIDATES][..., ::2]).sum((0, 2))
    hips = _HIPS_CANDIDATES[horizontal_offsets.argmin()]
    deviations = distances.std(0)
    # The length breaks ties, and its offset keeps every cost above zero, which means no edge.
    costs = deviations + 1e-3 * (distances.mean(0) + 1e-3)
    np.fill_diagonal(costs, 0)
    visit_order, parents = breadth_first_order(minimum_spanning_tree(costs), hips, directed=False)
    # Siblings keep their distance too, so attach a joint to its grandparent if that is as rigid.
    for joint in visit_order[1:]:
        parent = parents[joint]
        rigidity_limit = 2 * deviations[joint, parent] + 1e-4
        if parent != hips and deviations[joint, parents[parent]] < rigidity_limit:
            parents[joint] = parents[parent]
    children = {joint: np.flatnonzero(parents == joint).tolist() for joint in range(JOINT_COUNT)}
    return order_depth_first(children, hips)


def _fit_orientations(positions: Array, rest_positions: Array, parents: tuple[int, ...]) -> Array:
    """Fit the (T, J, 3, 3) world orientations that take the rest pose's bones to `positions`."""
    orientations = np.tile(np.eye(3), (len(positions), JOINT_COUNT, 1, 1))
    for joint, parent in enumerate(parents):
        children = [child for child in range(JOINT_COUNT) if parents[child] == joint]
        bones = positions[:, children] - positions[:, [joint]]
        rest_bones = rest_positions[children] - rest_positions[joint]
        inherited = orientations[:, max(parent, 0)]
        if len(children) == 1:  # one bone leaves the twist undetermined, so it is inherited
            inherited_bone = rotate(inherited, rest_bones[0])[:, None]
            axes = ik.rotate_by_swing(invert_rotation(inherited), inherited_bone, bones)
            orientations[:, joint] = invert_rotation(axes)
        else:  # Kabsch's method; the small inherited term decides for a leaf
            covariance = invert_rotation(bones) @ rest_bones
            orientations[:, joint] = find_nearest_rotation(covariance + 1e-6 * inherited)
    return orientations
