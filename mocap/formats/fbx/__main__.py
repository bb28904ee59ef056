"""The child process: FBX on standard input, GLB on standard output.

An argument, if given, is the file's path, and asks for the avatar's appearance too.
"""

import ctypes
import gc
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import ufbx

from mocap.errors import InputError, wrap_read_errors
from mocap.formats.fbx import INPUT_ERROR_STATUS
from mocap.formats.fbx.scene import convert_scene
from mocap.io.files import encode_text
from mocap.motion import MAX_DEPTH

_SPARE_REFERENCES = 1 << 29  # more uses than the timeout allows, and within 32 bits
_scenes: list[Any] = []  # never freed: the process ends without running any finaliser


def load_scene(data: bytes, with_textures: bool) -> Any:
    """Load the scene in metres with Y up, and with only the kinds of transform that glTF has."""
    scene = ufbx.load_memory(
        data,
        file_format=ufbx.FileFormat.FBX,
        target_axes=ufbx.axes_right_handed_y_up,
        target_unit_meters=1.0,
        space_conversion=_choose_space_conversion(data),
        handedness_conversion_axis=ufbx.MirrorAxis.X,
        # ufbx would apply these to a mesh but not to its blend shapes, so `add_mesh` does both.
        geometry_transform_handling=ufbx.GeometryTransformHandling.PRESERVE,
        inherit_mode_handling=ufbx.InheritModeHandling.COMPENSATE,
        pivot_handling=ufbx.PivotHandling.ADJUST_TO_PIVOT,
        ignore_embedded=not with_textures,
        node_depth_limit=MAX_DEPTH,
        generate_missing_normals=True,
        clean_skin_weights=True,
        use_blender_pbr_material=True,
    )
    _scenes.append(scene)
    for element in scene.elements:
        _keep_alive(element)
    return scene


def _choose_space_conversion(data: bytes) -> Any:
    """Choose the unit conversion that leaves the joints with a scale of one.

    Blender converts to centimetres by scaling its top nodes; other exporters scale the geometry.
    """
    scene = ufbx.load_memory(data, file_format=ufbx.FileFormat.FBX, ignore_all_content=True)
    _scenes.append(scene)
    if scene.metadata.exporter in (ufbx.Exporter.BLENDER_BINARY, ufbx.Exporter.BLENDER_ASCII):
        return ufbx.SpaceConversion.ADJUST_TRANSFORMS
    return ufbx.SpaceConversion.MODIFY_GEOMETRY


def _keep_alive(element: Any) -> None:
    """Raise the reference count of `element`, which is the first field of a Python object.

    ufbx 0.0.5 returns an element again without incrementing its count, so each use decrements it,
    and Python would soon free the element.
    """
    ctypes.c_ssize_t.from_address(id(element)).value += _SPARE_REFERENCES


def write_and_exit(status: int, stream: Any, data: bytes) -> NoReturn:
    """Write `data` to `stream`, and exit with `status` without running any finaliser."""
    stream.buffer.write(data)
    stream.buffer.flush()
    os._exit(status)


def main() -> NoReturn:
    """Convert standard input, or report on standard error why it cannot be converted."""
    gc.disable()
    path = Path(sys.argv[1]) if sys.argv[1:] else None
    try:
        with wrap_read_errors("FBX", "FBX file"):
            scene = load_scene(sys.stdin.buffer.read(), with_textures=path is not None)
            glb = convert_scene(scene, path)
    except InputError as error:
        message = str(error).removeprefix("FBX: ")
        write_and_exit(INPUT_ERROR_STATUS, sys.stderr, encode_text(f"\n{message}"))
    write_and_exit(0, sys.stdout, glb)


if __name__ == "__main__":
    main()
