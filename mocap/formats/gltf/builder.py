"""Adding data and animations to a glTF document, and packing it as one GLB."""

import numpy as np

from mocap.errors import require
from mocap.formats.gltf.file import ALIGNMENT, COMPONENT_COUNTS, COMPONENT_DTYPES, Json, pack_glb
from mocap.formats.gltf.nodes import Tracks
from mocap.geometry.rotations import Array

CLIP_NAME = "motion"
ARRAY_BUFFER = 34962  # the target of a buffer view of vertex attributes
ELEMENT_ARRAY_BUFFER = 34963  # the target of a buffer view of triangle indices
_COMPONENT_TYPES = {np.dtype(dtype): code for code, dtype in COMPONENT_DTYPES.items()}
_ACCESSOR_TYPES = {count: name for name, count in COMPONENT_COUNTS.items()}


def _describe_rows(rows: Array) -> Json:
    """Describe (count, width) values as an accessor, without their location."""
    require(np.isfinite(rows).all(), "holds a value that is not a finite number")
    return {
        "componentType": _COMPONENT_TYPES[rows.dtype],
        "count": len(rows),
        "type": _ACCESSOR_TYPES[rows.shape[1]],
        "min": rows.min(0).tolist(),
        "max": rows.max(0).tolist(),
    }


class GltfBuilder:
    """A glTF document under construction. All data goes into buffer 0, the binary chunk."""

    def __init__(self, document: Json) -> None:
        self.json = document
        self.binary = bytearray()

    @staticmethod
    def create_empty() -> GltfBuilder:
        """Create a builder whose document has only its asset header."""
        return GltfBuilder({"asset": {"version": "2.0", "generator": "motionvae"}, "scene": 0})

    def add(self, collection: str, item: Json) -> int:
        """Append `item` to a top-level array, such as "nodes", and return its index."""
        self.json.setdefault(collection, []).append(item)
        return len(self.json[collection]) - 1

    def append_data(self, data: bytes) -> int:
        """Append `data` to buffer 0, with padding, and return its byte offset."""
        start = len(self.binary)
        self.binary += data + bytes(-len(data) % ALIGNMENT)
        return start

    def add_view(self, data: bytes, target: int | None = None) -> int:
        """Add `data` as a buffer view, and return its index."""
        view = {"buffer": 0, "byteOffset": self.append_data(data), "byteLength": len(data)}
        return self.add("bufferViews", view | ({"target": target} if target else {}))

    def add_accessor(self, values: Array, dtype: str = "<f4", target: int | None = None) -> int:
        """Add (count, ...) `values` as an accessor of `dtype`, and return its index."""
        rows = np.ascontiguousarray(values, dtype).reshape(len(values), -1)
        accessor = {"bufferView": self.add_view(rows.tobytes(), target), **_describe_rows(rows)}
        return self.add("accessors", accessor)

    def add_sparse_accessor(self, values: Array) -> int:
        """Add (count, width) floats, storing only the rows that are not zero."""
        rows = np.ascontiguousarray(values, "<f4")
        accessor = _describe_rows(rows)
        indices = np.flatnonzero(rows.any(1)).astype("<u4")
        if len(indices):
            index_view = self.add_view(indices.tobytes())
            accessor["sparse"] = {
                "count": len(indices),
                "indices": {
                    "bufferView": index_view,
                    "componentType": _COMPONENT_TYPES[indices.dtype],
                },
                "values": {"bufferView": self.add_view(rows[indices].tobytes())},
            }
        return self.add("accessors", accessor)

    def add_inverse_bind_matrices(self, matrices: Array) -> int:
        """Add (J, 4, 4) affine `matrices` as an accessor, and return its index."""
        matrices = matrices.copy()
        matrices[:, 3] = [0, 0, 0, 1]  # glTF allows no rounding error in this row
        return self.add_accessor(matrices.mT)  # column-major

    def add_animation(
        self, tracks: Tracks, frame_count: int, fps: float, name: str = CLIP_NAME
    ) -> None:
        """Append a clip. If `name` is in use, it gets a numeric suffix."""
        used_names = {animation.get("name") for animation in self.json.get("animations", [])}
        unique_name = name
        suffix = 2
        while unique_name in used_names:
            unique_name = f"{name}.{suffix}"
            suffix += 1
        clip = {"name": unique_name, "samplers": [], "channels": []}
        self.add_keyframes(clip, tracks, self.add_accessor(np.arange(frame_count) / fps))
        self.add("animations", clip)

    def add_keyframes(self, clip: Json, tracks: Tracks, time_accessor: int | None = None) -> None:
        """Add `tracks` to `clip`, at the times in `time_accessor`, or else of its first track."""
        samplers = clip["samplers"]
        if time_accessor is None:
            time_accessor = samplers[0]["input"]
        for (node, path), rows in tracks.items():
            target = {"node": node, "path": path}
            clip["channels"].append({"sampler": len(samplers), "target": target})
            samplers.append({"input": time_accessor, "output": self.add_accessor(rows)})

    def to_glb(self) -> bytes:
        """Pack the document as a GLB file."""
        buffers = [{"byteLength": len(self.binary)}, *self.json.get("buffers", [])[1:]]
        return pack_glb(self.json | {"buffers": buffers}, bytes(self.binary))
