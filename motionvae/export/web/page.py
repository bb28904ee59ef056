"""Writing the page's directory."""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np

from mocap.errors import InputError
from mocap.export import get_sole_depth
from mocap.formats.gltf.builder import ARRAY_BUFFER, GltfBuilder
from mocap.formats.gltf.embedding import embed_document
from mocap.formats.gltf.writer import build_skinned_mesh
from mocap.io.files import write_files
from mocap.rig_file import RigFile
from mocap.rigging.mannequin import build_mannequin
from motionvae.export.exported_step import ExportedStep
from motionvae.export.paths import PAGE_DESCRIPTION, PAGE_SOURCES
from motionvae.ground.scenes import SceneChoice, load_ground
from motionvae.ground.surface import Ground


def export_page(
    step: ExportedStep, directory: Path, scene: SceneChoice | None = None, overwrite: bool = False
) -> None:
    """Write the page's files into `directory`. If one fails, none is replaced."""
    ground = load_ground("course" if scene is None else scene)
    rig = step.step.rig
    description = step.describe() | {
        "size": rig.size,
        "start_height": ground.get_start_height(),
        "lift": 0,  # m by which the page raises the model
    }
    if step.step.avatar:
        model = _embed_avatar(step.step.avatar)
    else:
        model = build_skinned_mesh(rig.reference_pose, build_mannequin(rig))
        description["nodes"] = list(range(len(rig.skeleton)))
        description["lift"] = get_sole_depth(rig, False)
    contents = {
        # This is written first, since it marks the directory as a page that may be overwritten.
        PAGE_DESCRIPTION: json.dumps(description).encode(),
        "step.onnx": step.trace_graph(),
        "avatar.glb": model.to_glb(),
        "level.glb": _build_level_glb(ground),
        **{name: files(__package__).joinpath(name).read_bytes() for name in PAGE_SOURCES},
    }
    write_files({directory / name: data for name, data in contents.items()}, overwrite)


def _embed_avatar(avatar: RigFile) -> GltfBuilder:
    if not avatar.document:
        raise InputError(f"{avatar.path}: has no mesh for the page to show; name an avatar")
    return embed_document(avatar.document.gltf)


def _build_level_glb(ground: Ground) -> bytes:
    """Return the triangles of `ground` as a GLB with no materials."""
    vertices = ground.get_triangles().reshape(-1, 3)
    if not len(vertices):  # a flat floor has no triangle, and a mesh needs one
        vertices = np.zeros((3, 3))
    builder = GltfBuilder.create_empty()
    accessor = builder.add_accessor(vertices, target=ARRAY_BUFFER)
    mesh = builder.add("meshes", {"primitives": [{"attributes": {"POSITION": accessor}}]})
    node = builder.add("nodes", {"mesh": mesh})
    builder.add("scenes", {"nodes": [node]})
    return builder.to_glb()
