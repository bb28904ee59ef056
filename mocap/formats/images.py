"""Recognising image data, and converting it to a format that glTF allows."""

import io
import struct
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # Pillow takes 20 ms to import, which reading a take does not need
    from PIL import Image

PNG = "image/png"
JPEG = "image/jpeg"
KTX2 = "image/ktx2"
CORE_MIME_TYPES = (PNG, JPEG)  # the others need a glTF extension

# By Pillow's name of the format. MPO is a JPEG with further frames, as cameras write.
_MIME_TYPES = {"PNG": PNG, "JPEG": JPEG, "MPO": JPEG, "WEBP": "image/webp", "AVIF": "image/avif"}
# TGA is last because it has no signature.
_READABLE_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "TIFF", "TGA")
_KTX2_SIGNATURE = b"\xabKTX 20\xbb\r\n\x1a\n"
# Width, face count, level count, and the offset and length of the data format descriptor.
_KTX2_HEADER = struct.Struct("<20xI8x4xII4xII24x")
_KTX2_LEVEL = struct.Struct("<QQ8x")  # offset and length of one mip level
_NOT_AN_IMAGE = "it is not a readable PNG, JPEG, WebP, AVIF, KTX2, TGA, BMP or TIFF image"


class UnusableImageError(Exception):
    """An image is missing or cannot be decoded. The message is the reason, for a warning."""


class EncodedImage(NamedTuple):
    """The content of an image file."""

    data: bytes
    mime_type: str


def detect_mime_type(data: bytes) -> str | None:
    """Return the MIME type that the header of `data` shows, if it is one that glTF allows."""
    if data.startswith(_KTX2_SIGNATURE):
        return KTX2
    try:
        return _MIME_TYPES.get(_open_image(data).format or "")
    except Exception:  # Pillow's decoders fail on damaged data with many exception types
        return None


def validate_image(data: bytes) -> EncodedImage:
    """Decode `data` in full, or raise UnusableImageError. Convert TGA, BMP and TIFF to PNG."""
    mime_type = detect_mime_type(data)
    if mime_type is None:
        return convert_to_png(data)
    if mime_type != KTX2:
        _decode_pixels(data)
    elif not _has_ktx2_structure(data):
        raise UnusableImageError(_NOT_AN_IMAGE)
    return EncodedImage(data, mime_type)


def convert_to_png(data: bytes) -> EncodedImage:
    """Re-encode an image as an 8-bit RGBA PNG, or raise UnusableImageError."""
    image = _decode_pixels(data)
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip 16-bit grey to white
        image = image.convert("I").point(lambda value: value / 257)
    return _encode_png(image.convert("RGBA"))


def create_solid_image(colour: tuple[int, int, int]) -> EncodedImage:
    """Create a PNG of one pixel. `colour` is 8-bit RGB."""
    from PIL import Image

    return _encode_png(Image.new("RGB", (1, 1), colour))


def _encode_png(image: Image.Image) -> EncodedImage:
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return EncodedImage(stream.getvalue(), PNG)


def _open_image(data: bytes) -> Image.Image:
    from PIL import Image

    return Image.open(io.BytesIO(data), formats=_READABLE_FORMATS)


def _decode_pixels(data: bytes) -> Image.Image:
    try:
        image = _open_image(data)
        image.load()
    except Exception:  # Pillow's decoders fail on damaged data with many exception types
        raise UnusableImageError(_NOT_AN_IMAGE) from None
    return image


def _has_ktx2_structure(data: bytes) -> bool:
    """Check that the header is consistent and that the mip levels end where the data does."""
    try:
        width, face_count, level_count, descriptor_offset, descriptor_length = (
            _KTX2_HEADER.unpack_from(data)
        )
        index_end = _KTX2_HEADER.size + max(level_count, 1) * _KTX2_LEVEL.size
        levels = list(_KTX2_LEVEL.iter_unpack(data[_KTX2_HEADER.size : index_end]))
        (stated_descriptor_length,) = struct.unpack_from("<I", data, descriptor_offset)
    except struct.error:
        return False
    return (
        width > 0
        and face_count in (1, 6)
        and descriptor_offset == index_end
        and descriptor_length == stated_descriptor_length
        and all(offset >= index_end + descriptor_length for offset, _ in levels)
        and max(offset + length for offset, length in levels) == len(data)
    )
