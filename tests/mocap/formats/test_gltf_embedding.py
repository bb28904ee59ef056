"""Only images and used byte ranges of other files reach an output. Every secret here is fake."""

import base64
import io
import json
import struct
import warnings

import numpy as np
import pytest
from PIL import Image

from benchmarks.avatars.player import HAS_NODE_PACKAGES, validate_gltf_files
from mocap.errors import InputError
from mocap.formats import read_document
from mocap.formats.gltf.embedding import embed_document
from mocap.formats.gltf.file import GltfFile

SECRET = b"TOKEN=fake-value-for-this-test!\n"  # 32 bytes
COLOUR = (9, 8, 7)
needs_validator = pytest.mark.skipif(not HAS_NODE_PACKAGES, reason="needs `npm ci` in tests/")


def encode_image(image_format="PNG"):
    stream = io.BytesIO()
    Image.new("RGB", (4, 4), COLOUR).save(stream, image_format)
    return stream.getvalue()


def encode_ktx2():
    """Encode one uncompressed RGBA pixel, with an empty data format descriptor."""
    header = struct.pack("<9I", 37, 1, 1, 1, 0, 0, 1, 1, 0)
    index = struct.pack("<4I2Q", 104, 4, 0, 0, 0, 0)
    level = struct.pack("<3Q", 108, 4, 4)
    return b"\xabKTX 20\xbb\r\n\x1a\n" + header + index + level + struct.pack("<I", 4) + bytes(4)


class Avatar:
    """A figure as pack/models/avatar.gltf with avatar.bin, which a test edits and then embeds."""

    def __init__(self, figure, root):
        self.directory = root / "pack" / "models"
        self.directory.mkdir(parents=True)
        self.path = figure.write(self.directory / "avatar.gltf")
        self.json = json.loads(self.path.read_text())
        self.binary = bytearray(base64.b64decode(self.json["buffers"][0]["uri"].partition(",")[2]))
        self.json["buffers"][0]["uri"] = "avatar.bin"
        self.primitive = self.json["meshes"][0]["primitives"][0]

    def add(self, collection, item):
        self.json.setdefault(collection, []).append(item)
        return len(self.json[collection]) - 1

    def add_view(self, data, **fields):
        view = {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data), **fields}
        self.binary += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view)

    def add_file(self, relative_path, data):
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def add_attribute(self, view_index, **fields):
        """Add a custom vertex attribute of four bytes a vertex."""
        accessor = {"bufferView": view_index, "componentType": 5121, "type": "VEC4", **fields}
        index = self.add("accessors", {"count": self.vertex_count} | accessor)
        self.primitive["attributes"]["_DATA"] = index
        return index

    def add_buffer_on_mesh(self, uri, byte_length=None):
        buffer = {"uri": uri, "byteLength": byte_length or len(SECRET)}
        view = {"buffer": self.add("buffers", buffer), "byteLength": buffer["byteLength"]}
        self.add_attribute(self.add("bufferViews", view), count=buffer["byteLength"] // 4)

    @property
    def vertex_count(self):
        return self.json["accessors"][self.primitive["attributes"]["POSITION"]]["count"]

    def save(self):
        self.json["buffers"][0]["byteLength"] = len(self.binary)
        self.add_file("avatar.bin", self.binary)
        self.path.write_text(json.dumps(self.json))
        return self.path

    def embed(self):
        """Return the GLB. Its warnings are kept, joined, in `self.warnings`."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            glb = embed_document(read_document(self.save()).gltf).to_glb()
        self.warnings = "\n".join(str(warning.message) for warning in caught)
        return glb

    def embed_and_read(self):
        return GltfFile(self.path, self.embed())

    def embed_first_image(self):
        gltf = self.embed_and_read()
        view = gltf.json["bufferViews"][gltf.json["images"][0]["bufferView"]]
        return bytes(gltf.get_view_data(view))

    def embed_and_count_errors(self):
        ((error_count, _),) = validate_gltf_files(self.add_file("output.glb", self.embed()))
        return error_count


@pytest.fixture
def avatar(figure, tmp_path):
    return Avatar(figure, tmp_path)


def read_first_pixel(data):
    return Image.open(io.BytesIO(data), formats=["PNG"]).getpixel((0, 0))[:3]


HIDDEN_PATHS = [
    (".env", ".env"),
    ("%2Eenv", ".env"),
    (".git/index.bin", ".git/index.bin"),
    ("sub\\.keys\\a.bin", "sub/.keys/a.bin"),
    ("sub%5C%2ekeys%2Fa.bin", "sub/.keys/a.bin"),
    ("link.bin", ".keys.bin"),
    ("linked_directory/a.bin", ".keys/a.bin"),
]


@pytest.mark.parametrize("resource_type", ["image", "buffer"])
@pytest.mark.parametrize(("uri", "target"), HIDDEN_PATHS)
def test_hidden_path_is_refused(avatar, resource_type, uri, target):
    data = encode_image()
    avatar.add_file(target, data)
    (avatar.directory / "link.bin").symlink_to(".keys.bin")
    (avatar.directory / "linked_directory").symlink_to(".keys")
    if resource_type == "image":
        avatar.add("images", {"uri": uri})
    else:
        avatar.add_buffer_on_mesh(uri, len(data))
    with pytest.raises(InputError, match=r"avatar\.gltf: refers to .* hidden"):
        avatar.embed()


def test_avatar_inside_hidden_directory_is_embedded(figure, tmp_path):
    avatar = Avatar(figure, tmp_path / ".cache")
    avatar.add_file("skin.png", encode_image())
    avatar.add("images", {"uri": "./skin.png"})
    assert avatar.embed_first_image() == encode_image()


@pytest.mark.parametrize("command", ["generate", "bake", "export"])
def test_command_refuses_hidden_file(avatar, run_cli, tmp_path, command):
    avatar.add_file(".env", SECRET)
    avatar.add("images", {"uri": ".env"})
    options = {
        "generate": ["--seconds", 1, "-o", tmp_path / "output.glb"],
        "bake": ["-o", tmp_path / "output.glb"],
        "export": ["--web", "-o", tmp_path / "output"],
    }
    assert "'.env'" in run_cli(command, "--rig", avatar.save(), *options[command], fails=True)


@pytest.mark.parametrize("uri", ["secrets.txt", "link.bin"])
def test_buffer_without_buffer_suffix_is_refused(avatar, uri):
    avatar.add_file("secrets.txt", SECRET)
    (avatar.directory / "link.bin").symlink_to("secrets.txt")
    avatar.add_buffer_on_mesh(uri)
    with pytest.raises(InputError, match=r"must be a \.bin file"):
        avatar.embed()


@pytest.mark.parametrize("byte_length", [16, 64])
def test_buffer_of_undeclared_size_is_refused(avatar, byte_length):
    avatar.add_file("keys.bin", SECRET)
    avatar.add_buffer_on_mesh("keys.bin", byte_length)
    with pytest.raises(InputError, match=f"byteLength of {byte_length} .* has 32 bytes"):
        avatar.embed()


def add_unused_buffer(avatar):
    avatar.add_file("keys.bin", SECRET)
    avatar.add("buffers", {"uri": "keys.bin", "byteLength": len(SECRET)})


def add_bytes_outside_views(avatar):
    avatar.binary += SECRET


def add_unused_view(avatar):
    avatar.add_view(SECRET)


def add_unused_accessor(avatar):
    rows = np.frombuffer(SECRET, "u1")
    accessor = {"bufferView": avatar.add_view(SECRET), "componentType": 5121, "type": "SCALAR"}
    bounds = {"min": [int(rows.min())], "max": [int(rows.max())]}
    avatar.add("accessors", accessor | bounds | {"count": len(rows)})


def add_padding_around_accessor(avatar):
    view_index = avatar.add_view(SECRET + bytes(4 * avatar.vertex_count) + SECRET)
    avatar.add_attribute(view_index, byteOffset=len(SECRET))


def add_padding_between_rows(avatar):
    row = b"\1\2\3\4" + SECRET
    avatar.add_attribute(avatar.add_view(row * avatar.vertex_count, byteStride=len(row)))


def add_view_of_unknown_extension(avatar):
    avatar.json["extensionsUsed"] = ["ACME_data"]
    avatar.json["extensions"] = {"ACME_data": {"bufferView": avatar.add_view(SECRET)}}


def add_text_as_image_view(avatar):
    avatar.add("images", {"bufferView": avatar.add_view(SECRET), "mimeType": "image/png"})


def add_text_as_image_file(avatar):
    avatar.add_file("secrets.txt", SECRET)
    avatar.add("images", {"uri": "secrets.txt", "mimeType": "image/png"})


def add_text_behind_png_header(avatar):
    data = encode_image()
    avatar.add_file("skin.png", data[: data.index(b"IDAT") + 4] + SECRET)
    avatar.add("images", {"uri": "skin.png"})


def add_text_behind_ktx2_signature(avatar):
    avatar.add_file("skin.ktx2", encode_ktx2()[:12] + SECRET * 8)
    avatar.add("images", {"uri": "skin.ktx2"})


LEAKS = [
    add_unused_buffer,
    add_bytes_outside_views,
    add_unused_view,
    add_unused_accessor,
    add_padding_around_accessor,
    add_padding_between_rows,
    add_view_of_unknown_extension,
    add_text_as_image_view,
    add_text_as_image_file,
    add_text_behind_png_header,
    add_text_behind_ktx2_signature,
]


@pytest.mark.parametrize("add_leak", LEAKS)
def test_unused_external_bytes_are_not_embedded(avatar, add_leak):
    add_leak(avatar)
    assert SECRET[:8] not in avatar.embed()


@needs_validator
def test_output_without_unused_bytes_is_valid(avatar):
    for add_leak in LEAKS:
        add_leak(avatar)
    assert avatar.embed_and_count_errors() == 0


@pytest.mark.parametrize(
    ("add_leak", "expected"),
    [
        (add_unused_accessor, "data of accessor 5 is left out"),
        (add_view_of_unknown_extension, "data of buffer view 5 is left out"),
        (add_text_as_image_view, "texture 0 is left out"),
        (add_text_as_image_file, "texture 'secrets.txt' is left out"),
    ],
)
def test_warning_names_what_is_left_out(avatar, add_leak, expected):
    add_leak(avatar)
    avatar.embed()
    assert expected in avatar.warnings


@pytest.mark.parametrize("extension", ["KHR_draco_mesh_compression", "EXT_meshopt_compression"])
def test_text_declared_as_compressed_stream_is_refused(avatar, extension):
    view_index = avatar.add_view(SECRET)
    view = avatar.json["bufferViews"][view_index]
    if "draco" in extension:
        avatar.primitive["extensions"] = {extension: {"bufferView": view_index, "attributes": {}}}
    else:
        view["extensions"] = {extension: dict(view)}
        avatar.add_attribute(view_index, count=1)
    with pytest.raises(InputError, match="no compressed stream"):
        avatar.embed()


def test_accessor_beyond_its_view_is_refused(avatar):
    avatar.add_attribute(avatar.add_view(bytes(4)), count=9)
    avatar.binary += SECRET
    with pytest.raises(InputError, match="accessor 5 does not fit"):
        avatar.embed()


def test_used_accessors_keep_their_values(figure, tmp_path):
    figure.clips = ["nod"]
    avatar = Avatar(figure, tmp_path)
    add_padding_between_rows(avatar)
    sparse = {
        "count": 2,
        "indices": {"bufferView": avatar.add_view(bytes([3, 5])), "componentType": 5121},
        "values": {"bufferView": avatar.add_view(np.arange(1, 7, dtype="<f4").tobytes())},
    }
    offsets = {"componentType": 5126, "type": "VEC3", "count": avatar.vertex_count}
    avatar.primitive["targets"] = [
        {"POSITION": avatar.add("accessors", offsets | {"sparse": sparse})}
    ]
    scales = {"bufferView": avatar.add_view(np.ones(3, "<f4").tobytes()), "count": 1}
    instancing = {"attributes": {"SCALE": avatar.add("accessors", offsets | scales)}}
    avatar.json["nodes"][-1]["extensions"] = {"EXT_mesh_gpu_instancing": instancing}
    actual = avatar.embed_and_read()
    expected = read_document(avatar.path).gltf
    for index in range(len(avatar.json["accessors"])):
        np.testing.assert_array_equal(actual.read_accessor(index), expected.read_accessor(index))


def test_own_buffer_keeps_data_of_unknown_extension(avatar):
    uri = "data:application/octet-stream;base64," + base64.b64encode(b"hat size").decode()
    buffer_index = avatar.add("buffers", {"uri": uri, "byteLength": 8})
    view_index = avatar.add("bufferViews", {"buffer": buffer_index, "byteLength": 8})
    gltf = avatar.embed_and_read()
    assert gltf.get_view_data(gltf.json["bufferViews"][view_index]) == b"hat size"


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "WEBP", "AVIF", "KTX2"])
@pytest.mark.parametrize("location", ["file", "view", "data"])
def test_image_is_embedded_once_with_its_true_type(avatar, image_format, location):
    data = encode_ktx2() if image_format == "KTX2" else encode_image(image_format)
    avatar.add_file("my skin.img", data)
    if location == "view":
        avatar.add("images", {"bufferView": avatar.add_view(data), "mimeType": "image/png"})
    else:
        data_uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
        avatar.add("images", {"uri": "my%20skin.img" if location == "file" else data_uri})
    gltf = avatar.embed_and_read()
    (image,) = gltf.json["images"]
    assert gltf.get_view_data(gltf.json["bufferViews"][image["bufferView"]]) == data
    assert image["mimeType"] == f"image/{image_format.lower()}"
    added_bytes = 0 if location == "view" else len(data)
    assert len(gltf.buffers[0]) < len(avatar.binary) + added_bytes + 4


@pytest.mark.parametrize("image_format", ["TGA", "BMP", "TIFF"])
def test_other_image_format_becomes_png(avatar, image_format):
    avatar.add_file("skin.img", encode_image(image_format))
    avatar.add("images", {"uri": "skin.img"})
    assert read_first_pixel(avatar.embed_first_image()) == COLOUR


def test_sixteen_bit_grey_is_scaled(avatar):
    Image.fromarray(np.full((2, 2), 100 * 257, "u2")).save(avatar.directory / "skin.tif")
    avatar.add("images", {"uri": "skin.tif"})
    assert read_first_pixel(avatar.embed_first_image()) == (100, 100, 100)


@pytest.mark.parametrize(
    ("uri", "location"),
    [
        ("../textures/skin.png", "../textures/skin.png"),
        ("../../Textures/body/skin.png", "../../Textures/body/skin.png"),
        ("skin.png", "Textures/skin.png"),
        ("skin.png", "../textures/skin.png"),
        ("C:\\art\\Body\\SKIN.PNG", "textures/body/skin.png"),
        ("/home/artist/.cache/skin.png", "skin.png"),
        ("skin.tga", "avatar.fbm/skin.png"),
    ],
)
def test_texture_is_found_nearby(avatar, uri, location):
    avatar.add_file(location, encode_image())
    avatar.add("images", {"uri": uri})
    assert avatar.embed_first_image() == encode_image()


def test_stated_path_takes_precedence_over_search_by_name(avatar):
    avatar.add_file("skin.png", encode_image("JPEG"))
    avatar.add_file("../textures/skin.png", encode_image())
    avatar.add("images", {"uri": "../textures/skin.png"})
    assert avatar.embed_first_image() == encode_image()


@pytest.mark.parametrize(
    "uri",
    ["../Pictures/me.png", "{root}/pack/Pictures/me.png", "link.png", "../textures/me.png"],
)
def test_image_out_of_bounds_is_not_embedded(avatar, tmp_path, uri):
    private = avatar.add_file("../Pictures/me.png", encode_image())
    (avatar.directory / "link.png").symlink_to(private)
    (avatar.directory / "../textures").symlink_to(private.parent)
    avatar.add("images", {"uri": uri.format(root=tmp_path)})
    assert encode_image() not in avatar.embed()


def test_texture_directory_three_levels_up_is_not_searched(figure, tmp_path):
    avatar = Avatar(figure, tmp_path / "project")
    avatar.add_file("../../../textures/skin.png", encode_image())
    avatar.add("images", {"uri": "../../../textures/skin.png"})
    assert encode_image() not in avatar.embed()


@pytest.mark.parametrize(
    ("slot", "expected"), [("normalTexture", (128, 128, 255)), ("emissiveTexture", (0, 0, 0))]
)
def test_missing_texture_becomes_neutral_pixel(avatar, slot, expected):
    texture_index = avatar.add("textures", {"source": avatar.add("images", {"uri": "gone.png"})})
    avatar.add("materials", {slot: {"index": texture_index}})
    assert read_first_pixel(avatar.embed_first_image()) == expected


@needs_validator
def test_output_with_missing_webp_texture_is_valid(avatar):
    avatar.json["extensionsUsed"] = ["EXT_texture_webp"]
    source = {"source": avatar.add("images", {"uri": "gone.webp"})}
    avatar.add("textures", {"extensions": {"EXT_texture_webp": source}})
    assert avatar.embed_and_count_errors() == 0


def test_vrm_thumbnail_is_kept_without_warning(avatar):
    avatar.add_file("face.png", encode_image())
    meta = {"thumbnailImage": avatar.add("images", {"uri": "face.png"})}
    avatar.json["extensions"] = {"VRMC_vrm": {"meta": meta}}
    assert avatar.embed_first_image() == encode_image()
    assert avatar.warnings == ""
