"""Embedding the images of a glTF document that is copied into one GLB."""

from pathlib import Path
from urllib.parse import unquote

from mocap.formats import images
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.file import GltfFile, Json, decode_data_uri, is_external
from mocap.formats.images import EncodedImage, UnusableImageError
from mocap.formats.linked_files import describe_lost_texture, quote_path, read_texture

WHITE = (255, 255, 255)
# By material slot, the 8-bit RGB that has no visible effect there. In other slots it is white.
_NEUTRAL_COLOURS = {
    "normalTexture": (128, 128, 255),
    "emissiveTexture": (0, 0, 0),
    "metallicRoughnessTexture": (255, 255, 0),
}


def embed_images(gltf: GltfFile, builder: GltfBuilder) -> list[str]:
    """Store the images of `gltf` in `builder`, its copy. Return a warning for each one lost.

    Data from another file must decode as an image. A lost image becomes one neutral pixel, so
    that every index stays valid, also in extensions that are not understood.
    """
    losses = []
    for index, image in enumerate(gltf.get_items("images")):
        try:
            encoded = _read_image(gltf, image)
        except UnusableImageError as error:
            name = quote_path(unquote(image["uri"])) if "uri" in image else image.get("name", index)
            losses.append(describe_lost_texture(name, error))
            encoded = images.create_solid_image(_choose_neutral_colour(gltf, index))
            _remove_extension_sources(builder, index)
        if encoded is not None:
            _store_image(builder, index, encoded, gltf)
    return losses


def _read_image(gltf: GltfFile, image: Json) -> EncodedImage | None:
    """Read an image. Return None if it lies in one of the document's own buffers."""
    if is_external(image):
        assert isinstance(gltf.file, Path)  # an avatar is never read from an archive
        return read_texture(gltf.file, unquote(image["uri"]))
    if "uri" in image:
        data = decode_data_uri(image["uri"])
        stated_type = image.get("mimeType") or image["uri"].removeprefix("data:").partition(";")[0]
        return EncodedImage(data, images.detect_mime_type(data) or stated_type)
    if "bufferView" not in image:
        return None
    view = gltf.json["bufferViews"][image["bufferView"]]
    if is_external(gltf.json["buffers"][view["buffer"]]):
        return images.validate_image(bytes(gltf.get_view_data(view)))
    return None


def _store_image(builder: GltfBuilder, index: int, encoded: EncodedImage, gltf: GltfFile) -> None:
    """Fill the image's own buffer view again if the data is unchanged, or else add a view."""
    image = builder.json["images"][index]
    image["mimeType"] = encoded.mime_type
    if image.pop("uri", None) is None:
        view_index = image["bufferView"]
        if gltf.get_view_data(gltf.json["bufferViews"][view_index]) == encoded.data:
            offset = builder.json["bufferViews"][view_index]["byteOffset"]
            builder.binary[offset : offset + len(encoded.data)] = encoded.data
            return
    image["bufferView"] = builder.add_view(encoded.data)


def _choose_neutral_colour(gltf: GltfFile, image_index: int) -> tuple[int, int, int]:
    """Choose the replacement of a lost image from the material slots that use it."""
    texture_indices = {
        texture_index
        for texture_index, texture in enumerate(gltf.get_items("textures"))
        for source in (texture, *texture.get("extensions", {}).values())
        if source.get("source") == image_index
    }
    for material in gltf.get_items("materials"):
        slots = material | material.get("pbrMetallicRoughness", {})
        if slots.get("baseColorTexture", {}).get("index") in texture_indices:
            return WHITE
        for slot, colour in _NEUTRAL_COLOURS.items():
            if slots.get(slot, {}).get("index") in texture_indices:
                return colour
    return WHITE


def _remove_extension_sources(builder: GltfBuilder, image_index: int) -> None:
    """Remove the WebP, AVIF or KTX2 extensions that name an image which has become a PNG."""
    for texture in builder.json.get("textures", []):
        for name, extension in list(texture.get("extensions", {}).items()):
            if extension.get("source") == image_index:
                del texture["extensions"][name]
                texture.setdefault("source", image_index)
