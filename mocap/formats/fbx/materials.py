"""FBX's materials and textures as glTF's."""

from pathlib import Path
from typing import Any

import numpy as np

from mocap.formats import images
from mocap.formats.gltf.builder import GltfBuilder
from mocap.formats.gltf.file import Json
from mocap.formats.linked_files import describe_lost_texture, quote_path, read_texture

_DEFAULT_ROUGHNESS = 0.7  # as of cloth or skin, for a material that states none


class Materials:
    """Adds each material and image to the GLB when a mesh first uses it.

    `losses` collects a warning for each texture that is left out.
    """

    def __init__(self, builder: GltfBuilder, path: Path) -> None:
        self.builder = builder
        self.path = path
        self.material_indices: dict[tuple[int, bool], int] = {}
        # By `_get_source`. None marks a texture that is unusable.
        self.texture_indices: dict[bytes | str, int | None] = {}
        self.losses: list[str] = []

    def get_or_add(self, material: Any, has_uv: bool) -> int:
        """Return the GLB's index of `material`, for a mesh with or without UV coordinates."""
        key = (material.typed_id, has_uv)
        if key not in self.material_indices:
            self.material_indices[key] = self.builder.add(
                "materials", self._convert_material(material, has_uv)
            )
        return self.material_indices[key]

    def _convert_material(self, material: Any, has_uv: bool) -> Json:
        """Convert `material`. A texture that is missing or unreadable leaves the plain colour."""
        converted: Json = {"name": material.name} | self._convert_surface(material, has_uv)
        if has_uv and (texture := self._convert_texture(material.pbr.normal_map)):
            converted["normalTexture"] = texture
        converted |= self._convert_emission(material.pbr, has_uv)
        self._report_unconverted_textures(material, has_uv)
        return converted

    def _convert_surface(self, material: Any, has_uv: bool) -> Json:
        """Convert the base colour, metalness, roughness and transparency."""
        pbr = material.pbr
        colour = np.multiply(pbr.base_color.value_vec4[:3], _read_factor(pbr.base_factor, 1))
        opacity = _read_factor(pbr.opacity, 1)
        surface: Json = {
            "baseColorFactor": [*colour.clip(0, 1).tolist(), opacity],
            "metallicFactor": _read_factor(pbr.metalness, 0),
            "roughnessFactor": _read_factor(pbr.roughness, _DEFAULT_ROUGHNESS),
        }
        fields: Json = {"pbrMetallicRoughness": surface}
        if opacity < 1:
            fields["alphaMode"] = "BLEND"
        if has_uv and (texture := self._convert_texture(pbr.base_color)):
            surface |= {"baseColorTexture": texture, "baseColorFactor": [1, 1, 1, opacity]}
            if pbr.opacity.texture or material.fbx.transparency_color.texture:
                fields |= {"alphaMode": "MASK", "doubleSided": True}  # hair and lashes
        return fields

    def _convert_emission(self, pbr: Any, has_uv: bool) -> Json:
        factor = _read_factor(pbr.emission_factor, 1)
        if has_uv and (texture := self._convert_texture(pbr.emission_color)):
            return {"emissiveTexture": texture, "emissiveFactor": [factor] * 3}
        colour = np.multiply(pbr.emission_color.value_vec4[:3], factor)
        if colour.any() and not pbr.emission_color.texture:
            return {"emissiveFactor": colour.clip(0, 1).tolist()}
        return {}

    def _convert_texture(self, channel: Any) -> Json | None:
        """Add the texture of a material's channel. Of a layered one, add the first layer."""
        layer = next(iter(channel.texture.file_textures), None) if channel.texture else None
        if layer is None:
            return None
        source = _get_source(layer)
        if source not in self.texture_indices:
            self.texture_indices[source] = self._add_texture(layer)
        if self.texture_indices[source] is None:
            return None
        if layer.has_uv_transform:
            self._report_loss(f"the UV transform of texture {_get_name(layer)} is left out")
        return {"index": self.texture_indices[source]}

    def _add_texture(self, layer: Any) -> int | None:
        """Add an embedded or linked image as PNG or JPEG, the formats that every program reads."""
        source = _get_source(layer)
        try:
            data = source if isinstance(source, bytes) else read_texture(self.path, source).data
            mime_type = images.detect_mime_type(data)
            if mime_type not in images.CORE_MIME_TYPES:
                data, mime_type = images.convert_to_png(data)
        except images.UnusableImageError as error:
            self._report_loss(describe_lost_texture(_get_name(layer), error))
            return None
        image = self.builder.add(
            "images", {"bufferView": self.builder.add_view(data), "mimeType": mime_type}
        )
        return self.builder.add("textures", {"source": image})

    def _report_unconverted_textures(self, material: Any, has_uv: bool) -> None:
        for slot in material.textures:
            for layer in slot.texture.file_textures:
                if not has_uv:
                    reason = f"a mesh with material {material.name!r} has no UV coordinates"
                elif _get_source(layer) not in self.texture_indices:
                    reason = f"the {slot.material_prop} map of {material.name!r} is not converted"
                else:
                    continue
                self._report_loss(describe_lost_texture(_get_name(layer), reason))

    def _report_loss(self, loss: str) -> None:
        if loss not in self.losses:
            self.losses.append(loss)


def _get_stated_path(texture: Any) -> str:
    return str(texture.relative_filename or texture.absolute_filename)


def _get_source(texture: Any) -> bytes | str:
    """Return a texture's embedded data, or else the path that it states."""
    return bytes(texture.content) or _get_stated_path(texture)


def _get_name(texture: Any) -> str:
    return quote_path(_get_stated_path(texture) or texture.name)


def _read_factor(channel: Any, default: float) -> float:
    """Read a scalar material channel, clamped to the range from 0 to 1."""
    return float(np.clip(channel.value_vec4.x, 0, 1)) if channel.has_value else default
