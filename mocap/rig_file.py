"""The rig of a file that the user names with --rig."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from mocap.errors import require, wrap_read_errors
from mocap.formats import read_document, read_motion
from mocap.formats.gltf.reader import Document
from mocap.motion import Motion
from mocap.retargeting.accessories import apply_saved_transforms, find_posed_accessories
from mocap.retargeting.node_constraints import build_constraint_set
from mocap.rig_inference.inference import MAX_FRAMES_PER_TAKE, infer_rig
from mocap.rig_inference.rest_pose import has_standing_rest_pose
from mocap.rigging.bone_map import check_bone_maps
from mocap.rigging.hints import RigHints
from mocap.rigging.reference_pose import is_always_crawling
from mocap.rigging.rig import Rig

MAX_CLIPS = 8  # that are evaluated to fit a reference pose, where the bind pose does not stand


@dataclass(frozen=True, eq=False)
class RigFile:
    """A retargeting target: an avatar, or the skeleton of a motion file."""

    path: Path
    rig: Rig
    document: Document | None  # where the file has a mesh, which is exported with the motion

    @staticmethod
    def read(path: str | Path, bone_map: str | Path | None = None) -> RigFile:
        """Read the file at `path` and infer its rig. `bone_map` is the path of a bone map."""
        hints = RigHints(bone_map=(str(bone_map),) if bone_map else ())
        takes, document = _read_takes(Path(path), hints)
        check_bone_maps(hints.bone_map, [takes[0].skeleton.names])
        with wrap_read_errors(path, "rig"):
            rig = infer_rig(takes, hints)
            _check_shows_standing(rig, takes, hints)
            if document:
                document, rig = _fit_avatar(document, rig, hints)
        has_mesh = document and document.gltf.get_items("meshes")
        return RigFile(Path(path), rig, document if has_mesh else None)

    def list_warnings(self) -> list[str]:
        """List what was guessed about the rig, for the user to check."""
        rig = self.rig
        messages = []
        if rig.found_by == "geometry":
            messages.append(
                "its names are unknown, so geometry chose the limbs; `inspect` shows them"
            )
        if len(rig.legs) == 2 and not rig.anatomy.arms:
            messages.append("it has no arms in its bone map, so any that it has will not move")
        if self.document and rig.metres_per_unit != 1:
            messages.append(
                f"is an unlikely size, so its unit is taken as {rig.metres_per_unit:.3g} m"
            )
        return [f"{self.path}: {message}" for message in messages]


def read_rig(path: str | Path, hints: RigHints | None = None) -> Rig:
    """Infer the rig of the file at `path`, without an avatar's accessories and constraints."""
    hints = hints or RigHints()
    with wrap_read_errors(path, "rig"):
        takes, _ = _read_takes(Path(path), hints)
        return infer_rig(takes, hints)


def _read_takes(path: Path, hints: RigHints) -> tuple[list[Motion], Document | None]:
    """Read as few takes as rig inference needs, and the file's document if it has one."""
    with wrap_read_errors(path, "rig"):
        document = read_document(path)
        if document is None:
            return [read_motion(path)], None
        return _select_takes(document, hints), document


def _select_takes(document: Document, hints: RigHints) -> list[Motion]:
    """Return the bind pose if it shows how the rig stands, or else the first clips."""
    rest_pose = document.get_rest_pose()
    if document.binding.is_bound and has_standing_rest_pose(rest_pose, hints):
        return [rest_pose]
    return [clip for _, clip in islice(document.iterate_clips(), MAX_CLIPS)] or [rest_pose]


def _check_shows_standing(rig: Rig, takes: list[Motion], hints: RigHints) -> None:
    """Raise `InputError` if all `takes` crawl, and their rest pose does not stand either."""
    samples = (rig.from_source(take.sample(MAX_FRAMES_PER_TAKE)) for take in takes)
    is_crawling = all(is_always_crawling(rig, poses) for poses in samples)
    require(
        not is_crawling or has_standing_rest_pose(takes[0], hints),
        "does not show how the body stands; name a take of standing or walking",
    )


def _fit_avatar(document: Document, rig: Rig, hints: RigHints) -> tuple[Document, Rig]:
    """Add what only a retargeting target needs: its posed accessories and its constraints."""
    if accessory_nodes := find_posed_accessories(document, rig):
        document = apply_saved_transforms(document, accessory_nodes)
        rig = infer_rig(_select_takes(document, hints), hints)
    joint_nodes = [document.nodes.joints[index] for index in rig.file_order]
    accessories = frozenset(map(joint_nodes.index, accessory_nodes))
    constraints = build_constraint_set(document, rig)
    return document, replace(rig, accessories=accessories, constraints=constraints)
