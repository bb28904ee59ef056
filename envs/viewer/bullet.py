"""A connection to PyBullet, and meshes in it. PyBullet has Z up; everything else here has Y up."""

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mocap.errors import InputError
from mocap.geometry.rotations import Array
from mocap.rigging.anatomy import TO_Y_UP
from mocap.rigging.mannequin import Colour, Part

from .display import has_display

TO_Z_UP = TO_Y_UP["Z"].T
TO_Z_UP_QUATERNION = (0.5**0.5, 0, 0, 0.5**0.5)
HIDDEN_POSITION = (0, 0, -50)  # m, with Z up; far under the floor
WARM_UP_FRAMES = 5  # rendered in a new window with its output suppressed
_OUTPUT_DESCRIPTORS = (1, 2)  # standard output and standard error


class WindowCamera(NamedTuple):
    """The start of what `getDebugVisualizerCamera` returns."""

    width: int  # pixels
    height: int
    view: Sequence[float]  # flat 4 by 4 matrices
    projection: Sequence[float]
    up: Sequence[float]
    forward: Sequence[float]
    horizontal: Sequence[float]
    vertical: Sequence[float]
    yaw: float  # degrees


@contextmanager
def _suppress_native_output() -> Iterator[None]:
    """Discard what C code prints, such as PyBullet's build date and its OpenGL setup."""
    with open(os.devnull, "w") as null_device:
        duplicates = {descriptor: os.dup(descriptor) for descriptor in _OUTPUT_DESCRIPTORS}
        for descriptor in _OUTPUT_DESCRIPTORS:
            os.dup2(null_device.fileno(), descriptor)
        try:
            yield
        finally:
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)
            for descriptor, duplicate in duplicates.items():
                os.dup2(duplicate, descriptor)
                os.close(duplicate)


def _import_pybullet() -> ModuleType:
    try:
        with _suppress_native_output():
            import pybullet
    except ImportError:
        raise InputError("drawing needs PyBullet: install motionvae's viewer extra") from None
    return pybullet


class BulletClient:
    """PyBullet's functions and constants, bound to one connection."""

    def __init__(self, window: bool, background: Colour) -> None:
        if window and not has_display():
            raise InputError("there is no display for a window; record to a file instead")
        self._pybullet = _import_pybullet()
        if window:
            self._open_window(background)
        else:
            self._client_id = self._pybullet.connect(self._pybullet.DIRECT)

    def _open_window(self, background: Colour) -> None:
        options = " ".join(
            f"--background_color_{channel}={value}"
            for channel, value in zip(("red", "green", "blue"), background, strict=True)
        )
        with _suppress_native_output():
            self._client_id = self._pybullet.connect(self._pybullet.GUI, options=options)
            # PyBullet prints again as it draws its first shadows.
            for _ in range(WARM_UP_FRAMES):
                self.getCameraImage(1, 1, shadow=1, renderer=self.ER_BULLET_HARDWARE_OPENGL)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._pybullet, name)
        if callable(member) and name != "error":  # that is its exception class
            member = partial(member, physicsClientId=self._client_id)
        setattr(self, name, member)
        return member

    def close(self) -> None:
        """Disconnect, unless the user has closed the window already."""
        with _suppress_native_output():
            if self.isConnected():
                self.disconnect()

    def get_window_camera(self) -> WindowCamera:
        """Return the window's camera, which the user may have moved."""
        return WindowCamera(*self.getDebugVisualizerCamera()[: len(WindowCamera._fields)])

    def create_shape(self, parts: Sequence[Part]) -> int:
        """Create one visual shape of all `parts`, in the first one's colour, and return its id."""
        vertex_offsets = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        vertices = np.concatenate([part.vertices for part in parts])
        faces = [part.faces + offset for part, offset in zip(parts, vertex_offsets, strict=True)]
        return self.createVisualShape(
            self.GEOM_MESH,
            vertices=vertices.tolist(),
            normals=np.concatenate([part.normals for part in parts]).tolist(),
            uvs=np.zeros((len(vertices), 2)).tolist(),
            indices=np.concatenate(faces).ravel().tolist(),
            rgbaColor=[*parts[0].colour, 1],
            specularColor=[0.1, 0.1, 0.1],
        )

    def create_body(self, shape: int) -> int:
        """Create a hidden body of the visual `shape`, and return its id."""
        return self.createMultiBody(baseVisualShapeIndex=shape, basePosition=HIDDEN_POSITION)

    def create_mesh_body(self, part: Part) -> int:
        """Create a hidden body with a shape of its own, and return its id."""
        return self.create_body(self.create_shape([part]))

    def place_body(
        self, body: int, position: Array, orientation: Sequence[float] = TO_Z_UP_QUATERNION
    ) -> None:
        """Move a body modelled with Y up to a Y-up `position`, and a Z-up quaternion."""
        z_up_position = (position[0], -position[2], position[1])
        self.resetBasePositionAndOrientation(body, z_up_position, orientation)

    def hide_body(self, body: int) -> None:
        """Move `body` out of sight, which is much faster than removing and recreating it."""
        self.resetBasePositionAndOrientation(body, HIDDEN_POSITION, TO_Z_UP_QUATERNION)
