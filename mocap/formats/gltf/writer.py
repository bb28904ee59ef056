"""Writing motion as a GLB, on a skinned mannequin."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mocap.errors import InputError
from mocap.formats.gltf.builder import ARRAY_BUFFER, CLIP_NAME, ELEMENT_ARRAY_BUFFER, GltfBuilder
from mocap.formats.gltf.file import Json
from mocap.formats.gltf.nodes import Tracks, compose_matrix
from mocap.geometry.rotations import UP, rotate, to_quaternions
from mocap.io.files import escape_invalid_unicode
from mocap.motion import Motion
from mocap.rig_inference.inference import infer_rig
from mocap.rigging.mannequin import SOLE_DEPTH, Part, build_mannequin, build_stick_figure
from mocap.rigging.rig import Rig

GAMMA = 2.2  # converts the parts' display colours to glTF's linear ones
ROUGHNESS = 0.7  # of the mannequin's materials
TRANSLATION_TOLERANCE = 1e-7  # m; a joint that stays this close to rest gets no translation track


def serialize_glb(motion: Motion, rig: Rig | None = None) -> bytes:
    """Encode `motion`, in its source's units and axes, as a GLB. A missing `rig` is inferred."""
    try:
        rig = rig or infer_rig([motion])
    except InputError:  # not a recognised body, but it can still be converted
        motion = motion.transform(np.eye(3), motion.metres_per_unit or 1.0)
        parts = build_stick_figure(motion.skeleton)
        return _build_animated_mesh({CLIP_NAME: motion}, motion[:1], parts).to_glb()
    return build_animated_mannequin({CLIP_NAME: motion}, rig).to_glb()


def build_animated_mannequin(clips: Mapping[str, Motion], rig: Rig) -> GltfBuilder:
    """Build a mannequin with `clips`, in source units and axes. Node n is the source's joint n."""
    clips = {name: clip.transform(rig.to_y_up, rig.metres_per_unit) for name, clip in clips.items()}
    parts = [replace(part, joint=rig.file_order[part.joint]) for part in build_mannequin(rig)]
    return _build_animated_mesh(clips, _compute_t_pose(rig), parts)


def _compute_t_pose(rig: Rig) -> Motion:
    """Stand the reference pose on the floor, which is how engines expect a humanoid to be bound."""
    pose = rig.reference_pose
    floor_height = rig.get_toe_positions(pose)[..., 1].mean() - SOLE_DEPTH * rig.size
    return rig.to_file_hierarchy(replace(pose, root=pose.root - UP * floor_height))


def build_skinned_mesh(rest: Motion, parts: list[Part]) -> GltfBuilder:
    """Build a mesh of `parts`, bound in the one frame of `rest`. Node n is joint n."""
    builder = GltfBuilder.create_empty()
    _add_joint_nodes(builder, rest)
    inverse_binds = np.linalg.inv(compose_matrix(rest.world[0][0], rest.positions[0]))
    skin = {
        "joints": list(range(len(rest.skeleton))),
        "inverseBindMatrices": builder.add_inverse_bind_matrices(inverse_binds),
    }
    primitives = [
        _add_primitive(builder, [part for part in parts if part.colour == colour], rest)
        for colour in dict.fromkeys(part.colour for part in parts)
    ]
    mesh = builder.add("meshes", {"name": "mannequin", "primitives": primitives})
    mesh_node = {"name": "mannequin", "mesh": mesh, "skin": builder.add("skins", skin)}
    builder.add("scenes", {"nodes": [0, builder.add("nodes", mesh_node)]})
    return builder


def _add_joint_nodes(builder: GltfBuilder, rest: Motion) -> None:
    translations = np.vstack([rest.root, rest.bone_offsets[0, 1:]])
    for joint, quaternion in enumerate(to_quaternions(rest.rotations)[0]):
        node: Json = {
            "name": escape_invalid_unicode(rest.skeleton.names[joint]),
            "rotation": quaternion.tolist(),
            "translation": translations[joint].tolist(),
        }
        if children := rest.skeleton.children[joint]:
            node["children"] = children
        builder.add("nodes", node)


def _build_animated_mesh(
    clips: Mapping[str, Motion], rest: Motion, parts: list[Part]
) -> GltfBuilder:
    builder = build_skinned_mesh(rest, parts)
    for name, motion in clips.items():
        builder.add_animation(_compute_tracks(motion, rest), len(motion), motion.fps, name)
    return builder


def _compute_tracks(motion: Motion, rest: Motion) -> Tracks:
    """Compute every rotation track, and the translations of the root and of joints that move."""
    joints = range(len(rest.skeleton))
    quaternions = to_quaternions(motion.rotations)
    tracks: Tracks = {(joint, "rotation"): quaternions[:, joint] for joint in joints}
    tracks[0, "translation"] = motion.root
    offsets = motion.bone_offsets
    is_translated = np.abs(offsets - rest.bone_offsets).max((0, 2)) > TRANSLATION_TOLERANCE
    for joint in joints[1:]:
        if is_translated[joint]:
            tracks[joint, "translation"] = offsets[:, joint]
    return tracks


def _add_primitive(builder: GltfBuilder, parts: list[Part], rest: Motion) -> Json:
    """Add the data of `parts`, which share a colour. Each is bound rigidly to its joint."""
    joints = np.concatenate([np.full(len(part.vertices), part.joint) for part in parts])
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)])
    orientations, positions = (values[0, joints] for values in rest.world)
    vertices = rotate(orientations, np.concatenate([part.vertices for part in parts])) + positions
    normals = rotate(orientations, np.concatenate([part.normals for part in parts]))
    weights = np.tile([1, 0, 0, 0], (len(joints), 1))
    influences = np.zeros_like(weights)
    influences[:, 0] = joints
    attributes = {
        "POSITION": builder.add_accessor(vertices, target=ARRAY_BUFFER),
        "NORMAL": builder.add_accessor(normals, target=ARRAY_BUFFER),
        "JOINTS_0": builder.add_accessor(influences, "<u2", ARRAY_BUFFER),
        "WEIGHTS_0": builder.add_accessor(weights, target=ARRAY_BUFFER),
    }
    colour = [*(channel**GAMMA for channel in parts[0].colour), 1]
    surface = {"baseColorFactor": colour, "metallicFactor": 0, "roughnessFactor": ROUGHNESS}
    return {
        "attributes": attributes,
        "indices": builder.add_accessor(faces.ravel(), "<u4", ELEMENT_ARRAY_BUFFER),
        "material": builder.add("materials", {"pbrMetallicRoughness": surface}),
    }
