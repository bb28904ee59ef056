"""Decoding the mesh primitives of glTF's Draco extension."""

from typing import Any, NamedTuple

from mocap.errors import InputError
from mocap.geometry.rotations import Array

EXTENSION = "KHR_draco_mesh_compression"
MAGIC = b"DRACO"
INDICES_ID = -1  # stands for the triangle indices; Draco's own attribute IDs are not negative


class DracoSource(NamedTuple):
    """The location of an accessor's data in a Draco stream."""

    view_index: int
    attribute_id: int


def find_sources(meshes: list[dict[str, Any]]) -> dict[int, DracoSource]:
    """Map the index of each accessor that a Draco stream holds to its location."""
    sources = {}
    for mesh in meshes:
        for primitive in mesh["primitives"]:
            extension = primitive.get("extensions", {}).get(EXTENSION)
            if extension is None:
                continue
            view_index = extension["bufferView"]
            for name, accessor_index in primitive["attributes"].items():
                if name in extension["attributes"]:
                    sources[accessor_index] = DracoSource(view_index, extension["attributes"][name])
            if "indices" in primitive:
                sources[primitive["indices"]] = DracoSource(view_index, INDICES_ID)
    return sources


def decode_stream(data: bytes) -> dict[int, Array]:
    """Decode one primitive into a (count, width) array for each attribute ID and `INDICES_ID`.

    Integer attributes are returned as stored, without normalisation.
    """
    import DracoPy

    try:
        geometry = DracoPy.decode(data)
    except Exception as error:  # DracoPy's exceptions share no narrower base class
        raise InputError(f"has a damaged Draco mesh ({error})") from None
    arrays = {attribute["unique_id"]: attribute["data"] for attribute in geometry.attributes}
    if isinstance(geometry, DracoPy.DracoMesh):
        arrays[INDICES_ID] = geometry.faces.reshape(-1, 1)
    return arrays
