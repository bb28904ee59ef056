"""An FBX avatar keeps its blend shapes and textures, and whatever is left out is named."""

import io
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.avatars.player import HAS_NODE_PACKAGES, validate_gltf_files
from mocap.errors import InputError
from mocap.formats import read_document, read_takes
from mocap.formats.gltf.embedding import LOSSES_KEY, embed_document
from mocap.formats.gltf.file import GltfFile

pytest.importorskip("ufbx")
LEG_FBX = Path(__file__).with_name("leg.fbx").read_text()
STATED_PATH = r"..\art\weave.tga"  # of the leg's one texture
COLOUR = (9, 8, 7)
GEOMETRIC_TRANSFORM = """"Model::Body", "Mesh" {
    Properties70:  {
        P: "GeometricRotation", "Vector3D", "Vector", "",90,0,0
        P: "GeometricScaling", "Vector3D", "Vector", "",2,2,2
    }"""


def add_objects(text, objects, *connections):
    links = "".join(f"C: {connection}\n" for connection in connections)
    text = text.replace("Objects:  {\n", "Objects:  {\n" + objects + "\n")
    return text.replace("Connections:  {\n", "Connections:  {\n" + links)


def format_array(name, values):
    return f"{name}: *{len(values)} {{\na: {','.join(map(str, values))}\n}}\n"


def add_shape(text, shape_id, channel_id, name, vertex_index, offset, normal=(0, 0, 0)):
    arrays = format_array("Indexes", [vertex_index]) + format_array("Vertices", offset)
    arrays += format_array("Normals", normal)
    shape = f'Geometry: {shape_id}, "Geometry::{name}", "Shape" {{\n{arrays}}}'
    return add_objects(text, shape, f'"OO",{shape_id},{channel_id}')


def add_channel(text, channel_id, name, percent, full_weights=(100,)):
    fields = f"DeformPercent: {percent}\n" + format_array("FullWeights", full_weights)
    channel = f'Deformer: {channel_id}, "SubDeformer::{name}", "BlendShapeChannel" {{\n{fields}}}'
    return add_objects(text, channel, f'"OO",{channel_id},60')


def add_blend_shapes(text=LEG_FBX):
    """Add "bulge", which moves vertex 1 by (10, 20, 30) cm, and "dent.L", which moves vertex 3."""
    text = add_objects(text, 'Deformer: 60, "Deformer::morphs", "BlendShape" {\n}', '"OO",60,20')
    text = add_shape(add_channel(text, 61, "dent.L", 0), 62, 61, "dent.L", 3, (0, 0, -5))
    text = add_channel(text, 63, "morphs.bulge", 25)
    return add_shape(text, 64, 63, "bulge", 1, (10, 20, 30), (0.5, 0, 0))


def write_leg(root, text=LEG_FBX):
    path = root / "pack" / "models" / "leg.fbx"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_image(path, image_format=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (2, 2), COLOUR).save(path, image_format, lossless=True)


def embed_avatar(path):
    """Return the GLB of the avatar at `path`, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        glb = embed_document(read_document(path).gltf).to_glb()
    return glb, [str(warning.message) for warning in caught]


def read_embedded(path):
    return GltfFile(path, embed_avatar(path)[0])


def read_target(gltf, name, attribute="POSITION"):
    """Return the (N, 3) positions of the vertices that a target changes, and their offsets."""
    (mesh,) = gltf.json["meshes"]
    (primitive,) = mesh["primitives"]
    target = primitive["targets"][mesh["extras"]["targetNames"].index(name)]
    offsets = gltf.read_accessor(target[attribute])
    moved = offsets.any(1)
    return gltf.read_accessor(primitive["attributes"]["POSITION"])[moved], offsets[moved]


@pytest.fixture(scope="module")
def complete_output(tmp_path_factory):
    """The GLB file and the warnings of the leg with its blend shapes and its texture."""
    directory = tmp_path_factory.mktemp("complete")
    path = write_leg(directory, add_blend_shapes())
    write_image(path.with_name("weave.tga"))
    glb, messages = embed_avatar(path)
    (directory / "output.glb").write_bytes(glb)
    return directory / "output.glb", messages


@pytest.fixture(scope="module")
def complete_gltf(complete_output):
    path, _ = complete_output
    return GltfFile(path, path.read_bytes())


def test_blend_shapes_keep_names_and_default_weights(complete_gltf):
    (mesh,) = complete_gltf.json["meshes"]
    weights = dict(zip(mesh["extras"]["targetNames"], mesh["weights"], strict=True))
    assert weights == {"bulge": 0.25, "dent.L": 0}


@pytest.mark.parametrize("skinned", [True, False])
@pytest.mark.parametrize("transformed", [True, False])
def test_blend_shape_offsets_are_in_the_space_of_the_mesh(tmp_path, skinned, transformed):
    text = add_blend_shapes()
    expected = [[[0, 0.4, 0]], [[0.1, 0.2, 0.3]]]
    if not skinned:
        text = text.replace('C: "OO",30,20', "")
    if transformed:
        text = text.replace('"Model::Body", "Mesh" {', GEOMETRIC_TRANSFORM)
        expected = [[[0, 0, 0.8]], [[0.2, -0.6, 0.4]]]
    actual = read_target(read_embedded(write_leg(tmp_path, text)), "bulge")
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_blend_shape_keeps_normal_offsets(complete_gltf):
    _, offsets = read_target(complete_gltf, "bulge", "NORMAL")
    np.testing.assert_allclose(offsets, [[0.5, 0, 0]], atol=1e-6)


def test_coincident_vertices_move_apart(tmp_path):
    text = add_blend_shapes().replace('C: "OO",30,20', "")
    text = re.sub(r"Vertices: \*12 \{[^}]*\}\n", format_array("Vertices", [0] * 12), text)
    text = re.sub(r"UV: \*8 \{[^}]*\}\n", format_array("UV", [0] * 8), text)
    gltf = read_embedded(write_leg(tmp_path, text))
    assert [len(read_target(gltf, name)[1]) for name in ("bulge", "dent.L")] == [1, 1]


@pytest.mark.skipif(not HAS_NODE_PACKAGES, reason="needs `npm ci` in tests/")
def test_output_with_blend_shapes_is_valid(tmp_path):
    (tmp_path / "output.glb").write_bytes(embed_avatar(write_leg(tmp_path, add_blend_shapes()))[0])
    assert validate_gltf_files(tmp_path / "output.glb") == [(0, 1)]


@pytest.mark.parametrize(
    ("stated_path", "location"),
    [
        (r"..\textures\weave.png", "../textures/weave.png"),
        (r"D:\work\cloth\Weave.TIF", "Textures/weave.tif"),
        ("/Users/artist/weave.bmp", "../../textures/weave.bmp"),
        ("weave.webp", "leg.fbm/weave.webp"),
    ],
)
def test_texture_is_found_and_embedded_as_png(tmp_path, stated_path, location):
    path = write_leg(tmp_path, LEG_FBX.replace(STATED_PATH, stated_path))
    write_image(path.parent / location)
    gltf = read_embedded(path)
    data = gltf.get_view_data(gltf.json["bufferViews"][gltf.json["images"][0]["bufferView"]])
    assert Image.open(io.BytesIO(data), formats=["PNG"]).getpixel((0, 0))[:3] == COLOUR


def test_complete_avatar_gives_no_warning(complete_output):
    _, messages = complete_output
    assert messages == []


def test_emissive_texture_is_kept(tmp_path):
    path = write_leg(tmp_path, LEG_FBX.replace('22,21, "DiffuseColor"', '22,21, "EmissiveColor"'))
    write_image(path.with_name("weave.tga"))
    assert read_embedded(path).json["materials"][0]["emissiveTexture"] == {"index": 0}


def test_hidden_texture_is_refused(tmp_path):
    path = write_leg(tmp_path, LEG_FBX.replace(STATED_PATH, r".private\weave.png"))
    write_image(path.parent / ".private" / "weave.png")
    with pytest.raises(InputError, match=r"leg\.fbx: refers to '\.private/weave\.png'.* hidden"):
        embed_avatar(path)


def test_text_file_is_not_embedded_as_texture(tmp_path):
    path = write_leg(tmp_path, LEG_FBX.replace(STATED_PATH, "secrets.txt"))
    path.with_name("secrets.txt").write_text("TOKEN=fake-value-for-this-test")
    assert b"TOKEN" not in embed_avatar(path)[0]


def test_output_does_not_hold_the_warnings(tmp_path):
    assert LOSSES_KEY not in read_embedded(write_leg(tmp_path)).json


def add_specular_map(text):
    return text.replace('22,21, "DiffuseColor"', '22,21, "SpecularColor"')


def add_light(text):
    objects = 'NodeAttribute: 70, "NodeAttribute::", "Light" {\n}\n'
    objects += 'Model: 71, "Model::Lamp", "Light" {\n}'
    return add_objects(text, objects, '"OO",71,0', '"OO",70,71')


def add_in_between_shape(text):
    text = add_channel(add_blend_shapes(text), 65, "blink", 0, (50, 100))
    return add_shape(add_shape(text, 66, 65, "shut", 0, (2, 0, 0)), 67, 65, "half", 0, (1, 1, 0))


def add_blend_shape_animation(text):
    curve_node = 'AnimationCurveNode: 68, "AnimCurveNode::DeformPercent", "" {\n}'
    connections = ['"OO",68,43', '"OP",68,61, "DeformPercent"', '"OP",53,68, "d|DeformPercent"']
    return add_objects(add_blend_shapes(text), curve_node, *connections)


def add_five_influences(text):
    for cluster_id in (80, 81, 82):
        arrays = format_array("Indexes", [1]) + format_array("Weights", [0.2])
        objects = f'Deformer: {cluster_id}, "SubDeformer::", "Cluster" {{\n{arrays}}}\n'
        objects += f'Model: {cluster_id + 10}, "Model::extra{cluster_id}", "LimbNode" {{\n}}'
        bone_id = cluster_id + 10
        links = [f'"OO",{cluster_id},30', f'"OO",{bone_id},{cluster_id}', f'"OO",{bone_id},1']
        text = add_objects(text, objects, *links)
    return text


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (str, "texture '../art/weave.tga' is left out: it was not found"),
        (add_specular_map, "weave.tga' is left out: the SpecularColor map of 'Cloth'"),
        (add_light, "lights are left out: 'Lamp'"),
        (add_in_between_shape, "in-between blend shapes are left out: 'blink'"),
        (add_blend_shape_animation, "blend shape animations are left out: 'dent.L'"),
        (add_five_influences, "strongest 4 are left out: 'Body'"),
    ],
)
def test_warning_names_what_is_left_out(tmp_path, edit, expected):
    assert expected in "\n".join(embed_avatar(write_leg(tmp_path, edit(LEG_FBX)))[1])


def test_takes_are_read_without_opening_textures(tmp_path):
    path = write_leg(tmp_path, LEG_FBX.replace(STATED_PATH, ".weave.png"))
    write_image(path.with_name(".weave.png"))  # opening it would be refused
    assert len(read_takes(path)[""]) == 31
